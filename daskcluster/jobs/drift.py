"""Whether the rows have changed since a previous result, and which clusters show it.

Two fits of one population can differ a great deal where clusters overlap, so their difference proves
nothing. The verdict instead sorts both days' rows into the same regions, one around each previous center,
and compares those. A change counts when it is both large and too large for chance.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from daskcluster.jobs.profile import Profile, Regions, nearest, radii
from daskcluster.report.digest import Digest
from daskcluster.report.space import Space

MOVEMENT = 0.25  # In spreads.
SHARE_RATIO = 1.25
SPREAD_RATIO = 1.25
FALSE_ALARMS = 0.001  # The chance per run that each kind of test is allowed, split among the clusters.
FEWEST_ROWS = 5  # With fewer on either day, a region's mean and spread say nothing.


def measure_drift(previous: Profile, digest: Digest, space: Space, ids: np.ndarray) -> dict[str, Any]:
    """Compare today's labelled rows with a previous result: the `drift` entry of summary.json.

    `ids` are those of the digest's clusters, whether from a refit or from the previous model itself.
    """
    shared = previous.shared_features(space)
    anchors = previous.points
    centers = previous.locate(space.to_input(digest.means), space)
    homes, gaps = (column[:, 0] for column in nearest(centers[:, shared], anchors[:, shared], 1))
    spreads = _spreads_in(previous, digest, space)
    changed = np.zeros(len(anchors), bool)
    if shared.all():
        points = previous.locate(space.to_input(digest.sample.cells), space)
        regions = Regions.of(points, digest.sample.weights, nearest(points, anchors, 1)[0][:, 0], anchors)
        changed = _changed(previous, regions)
    remote = _remote(previous, gaps, digest.sizes)

    unmatched = {cluster: index for index, cluster in enumerate(previous.ids.tolist())}
    previous_shares = previous.sizes / previous.sizes.sum()
    shares, units = digest.shares, _units(previous)
    clusters = []
    for index, cluster in enumerate(np.asarray(ids).tolist()):
        old = unmatched.pop(cluster, None)
        if old is None:
            changes = ["is new"] if changed[homes[index]] or remote[index] else []
            clusters.append(_entry(cluster, "new", changes, shares[index], 0))
            continue
        entry = _entry(cluster, "kept", [], shares[index], previous_shares[old])
        if digest.weights[index] > 0:
            entry["movement"] = float(np.linalg.norm((centers[index] - anchors[old])[shared]) / units[old])
            entry["spread_ratio"] = (
                float(spreads[index] / previous.radii[old]) if _has_spread(previous)[old] else None
            )
        if changed[old] or remote[index]:
            entry["changes"] = _changes(entry)
            entry["drifted"] = bool(entry["changes"])
        clusters.append(entry)
    for cluster, old in unmatched.items():
        clusters.append(
            _entry(cluster, "vanished", ["vanished"] if changed[old] else [], 0, previous_shares[old])
        )
    clusters.sort(key=lambda entry: entry["cluster"])

    lost = [name for name, found in zip(previous.space.names, shared, strict=True) if not found]
    detected = bool(changed.any() or remote.any() or lost)
    return {
        "detected": detected,
        "verdict": _verdict(detected, clusters, lost),
        "new": [entry["cluster"] for entry in clusters if entry["status"] == "new"],
        "vanished": [entry["cluster"] for entry in clusters if entry["status"] == "vanished"],
        "clusters": clusters,
    }


def _changed(previous: Profile, now: Regions) -> np.ndarray:
    """Which regions hold other rows than they did."""
    then = previous.regions
    z = NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * len(then.counts)))
    fewest = np.minimum(then.counts, now.counts)
    # Student's t in place of z, by the first term of its Cornish-Fisher expansion.
    t = z * (1 + (z**2 + 1) / (4 * np.maximum(fewest - 1, 1)))
    old_rows, new_rows = np.maximum(then.counts - 1, 1e-9), np.maximum(now.counts - 1, 1e-9)

    movement = np.linalg.norm(now.shifts - then.shifts, axis=1)
    noise = np.sqrt(then.variances / old_rows + now.variances / new_rows)
    moved = movement > np.maximum(MOVEMENT * _units(previous), t * noise)

    old, new = then.variances * then.counts / old_rows, now.variances * now.counts / new_rows
    noise = np.hypot(then.variance_errors, now.variance_errors)
    floor = (MOVEMENT * _units(previous)) ** 2
    stretched = _differ(old, new, SPREAD_RATIO**2) & (abs(new - old) > np.maximum(t * noise, floor))

    # The arcsine gives every share, however small, the same variance.
    angle = abs(np.arcsin(np.sqrt(now.shares)) - np.arcsin(np.sqrt(then.shares)))
    noise = np.sqrt(_share_variance(then) + _share_variance(now))
    resized = _differ(then.shares, now.shares, SHARE_RATIO) & (angle > z * noise)
    return resized | ((moved | stretched) & (fewest >= FEWEST_ROWS))


def _share_variance(regions: Regions) -> np.ndarray:
    squared_weights = regions.shares**2 / np.maximum(regions.counts, 1)
    overall = squared_weights.sum() or np.inf
    return np.maximum(overall, regions.shares / np.maximum(regions.counts, 1)) / 4


def _remote(previous: Profile, gaps: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Which clusters lie where no previous row did. This finds groups too small to show in the sample."""
    # In one population, the m farthest rows of both days are all today's with chance (today's share)^m.
    todays_share = sizes.sum() / (sizes.sum() + previous.sizes.sum())
    return (gaps > 2 * previous.reach + _rounding(previous)) & (todays_share**sizes < FALSE_ALARMS)


def _spreads_in(previous: Profile, digest: Digest, space: Space) -> np.ndarray:
    """Today's spreads, measured with the previous scaling."""
    if space.metric == "cosine":
        return radii(digest)
    scales = dict(zip(previous.space.names, previous.space.scale, strict=True))
    ratios = space.scale / np.array([scales.get(name, np.inf) for name in space.names])
    return np.sqrt(digest.moments.variances @ ratios**2)


def _rounding(previous: Profile) -> float:
    """A length that rounding to float32 could account for."""
    return 1e-6 * (float(np.linalg.norm(previous.points, axis=1).max()) or 1)


def _has_spread(previous: Profile) -> np.ndarray:
    return previous.radii > _rounding(previous)


def _units(previous: Profile) -> np.ndarray:
    """The length in which each cluster's movement is told: its spread, or the typical one if it has none."""
    typical = np.sqrt(np.average(previous.radii**2, weights=previous.sizes))
    return np.where(_has_spread(previous), previous.radii, max(typical, 100 * _rounding(previous)))


def _differ(old: Any, new: Any, ratio: float) -> Any:
    return np.maximum(old, new) > ratio * np.minimum(old, new)


def _entry(
    cluster: int, status: str, changes: list[str], share: float, previous_share: float
) -> dict[str, Any]:
    return {
        "cluster": cluster,
        "status": status,
        "drifted": bool(changes),
        "changes": changes,
        "share": float(share),
        "previous_share": float(previous_share),
        "movement": None,
        "spread_ratio": None,
    }


def _changes(entry: dict[str, Any]) -> list[str]:
    changes = []
    if entry["movement"] is not None and entry["movement"] > MOVEMENT:
        changes.append(f"moved by {entry['movement']:.2f} spreads")
    if _differ(entry["previous_share"], entry["share"], SHARE_RATIO):
        changes.append(f"went from {entry['previous_share']:.1%} to {entry['share']:.1%} of the rows")
    if entry["spread_ratio"] is not None and _differ(1, entry["spread_ratio"], SPREAD_RATIO):
        changes.append(f"has {entry['spread_ratio']:.2f} times its spread")
    return changes


def _verdict(detected: bool, clusters: list[dict[str, Any]], lost: list[str]) -> str:
    if not detected:
        return "No drift: any change in the rows is small, or within chance."
    if lost:
        return f"Drift: {lost[0]!r} is no longer a feature, so the rows cannot be compared with the previous ones."
    drifted = [
        f"cluster {entry['cluster']} {' and '.join(entry['changes'])}"
        for entry in clusters
        if entry["drifted"]
    ]
    if len(drifted) > 4:
        drifted[3:] = [f"{len(drifted) - 3} more clusters changed"]
    return f"Drift: {'; '.join(drifted) or 'the rows fall differently around the previous centers'}."
