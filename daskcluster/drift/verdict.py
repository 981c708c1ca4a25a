"""Whether the rows have changed since a previous result, and which clusters show it.

Two fits of one population can differ a great deal where clusters overlap, so their difference proves
nothing. The verdict instead sorts both days' rows into the same regions, one around each previous center,
and compares those. A change counts when it is both large and too large for chance.
"""

from typing import Any

import numpy as np

from daskcluster.drift.baseline import Baseline, radii, with_direction
from daskcluster.drift.coverage import Coverage, coverage_changes
from daskcluster.drift.distances import closest_centers
from daskcluster.drift.records import ClusterDrift, Drift, Status
from daskcluster.drift.regions import (
    FALSE_ALARMS,
    FEWEST_ROWS,
    MOVEMENT,
    SHARE_RATIO,
    SPREAD_RATIO,
    changed_regions,
    differ,
)
from daskcluster.drift.values import value_changes
from daskcluster.profiles.digest import Digest
from daskcluster.profiles.matrices import lengths
from daskcluster.profiles.space import Space

BEYOND_REACH = 1.5


def measure_drift(
    previous: Baseline, digest: Digest, space: Space, ids: np.ndarray, coverage: Coverage
) -> Drift:
    """Compare today's labelled rows with a previous result: the `drift` entry of summary.json.

    `ids` are those of the digest's clusters, whether from a refit or from the previous model itself. The
    digest must have been made with `previous.stretch(space)`.
    """
    lost = [previous.space.names[feature] for feature in np.flatnonzero(~previous.shared_features(space))]
    centers = previous.among_shared(previous.locate(space.to_input(digest.means), space), space)
    anchors, units = previous.among_shared(previous.points, space), _units(previous)
    homes, gaps = (column[:, 0] for column in closest_centers(centers, anchors, 1))
    changed = np.zeros(len(units), bool) if lost else _changed_regions(previous, digest, space)
    # A group too small to show in the sample can still have been given a cluster.
    remote = _is_beyond(previous, gaps) & _are_many(previous, digest, digest.sizes)

    unmatched = {cluster: old for old, cluster in enumerate(previous.ids.tolist())}
    shares, previous_shares = digest.shares.tolist(), (previous.sizes / previous.sizes.sum()).tolist()
    spreads = radii(digest) if space.metric == "cosine" else np.sqrt(digest.moments.variances)
    ancestors = [unmatched.get(cluster, 0) for cluster in np.asarray(ids).tolist()]
    movements, had_spread = lengths(centers - anchors[ancestors]) / units[ancestors], _has_spread(previous)
    entries = []
    for index, cluster in enumerate(np.asarray(ids).tolist()):
        old = unmatched.pop(cluster, None)
        if old is None:
            entries.append(_entry(cluster, "new", changed[homes[index]] or remote[index], 0.0, shares[index]))
            continue
        movement = ratio = None
        if digest.weights[index] > 0:
            movement = float(movements[index])
            ratio = float(spreads[index] / previous.radii[old]) if had_spread[old] else None
        suspect = changed[old] or changed[homes[index]] or remote[index]
        entries.append(_entry(cluster, "kept", suspect, previous_shares[old], shares[index], movement, ratio))
    for cluster, old in unmatched.items():
        entries.append(_entry(cluster, "vanished", changed[old], previous_shares[old], 0.0))
    entries.sort(key=lambda entry: entry["cluster"])

    amounts = list(coverage_changes(previous.coverage, coverage))
    values = value_changes(previous.values, digest.sample, space) if previous.values else []
    moved = bool(changed.any() or remote.any())
    detected = bool(moved or lost or amounts or values)
    return {
        "detected": detected,
        "verdict": _verdict(entries, lost, amounts, values, moved)
        if detected
        else "No drift: any change is small, or within chance.",
        "new": [entry["cluster"] for entry in entries if entry["status"] == "new"],
        "vanished": [entry["cluster"] for entry in entries if entry["status"] == "vanished"],
        "clusters": entries,
    }


def _changed_regions(previous: Baseline, digest: Digest, space: Space) -> np.ndarray:
    anchors, points = previous.points, previous.locate(space.to_input(digest.sample.cells), space)
    weights = with_direction(points, digest.sample.weights, previous.space.metric)
    labels, distances = (column[:, 0] for column in closest_centers(points, anchors, 1))
    changed = changed_regions(previous.regions, points, weights, labels, anchors, _units(previous))
    strangers = labels[_is_beyond(previous, distances) & (weights > 0)]
    if _are_many(previous, digest, len(strangers)):
        changed[strangers] = True
    return changed


def _is_beyond(previous: Baseline, distances: np.ndarray) -> np.ndarray:
    """Whether a point so far from the nearest previous center lies where no previous row did."""
    return distances > BEYOND_REACH * previous.reach + _rounding(previous)


def _are_many(previous: Baseline, digest: Digest, count: Any) -> Any:
    """Whether `count` rows beyond all the previous ones are too many for chance, in any distribution."""
    # In one population, the m farthest rows of both days are all today's with chance (today's share)^m.
    todays_share = digest.sizes.sum() / (digest.sizes.sum() + previous.sizes.sum())
    return (count >= FEWEST_ROWS) & (todays_share**count < FALSE_ALARMS)


def _rounding(previous: Baseline) -> float:
    """A length that rounding to float32 could account for."""
    return 1e-6 * (float(np.median(lengths(previous.points))) or 1)


def _has_spread(previous: Baseline) -> np.ndarray:
    return previous.radii > _rounding(previous)


def _units(previous: Baseline) -> np.ndarray:
    """The length in which each cluster's movement is told: its spread, or the typical one if it has none."""
    typical = np.sqrt(np.average(previous.radii**2, weights=previous.sizes))
    return np.where(_has_spread(previous), previous.radii, max(typical, 100 * _rounding(previous)))


def _entry(
    cluster: int,
    status: Status,
    suspect: bool,
    previous_share: float,
    share: float,
    movement: float | None = None,
    spread_ratio: float | None = None,
) -> ClusterDrift:
    """One cluster's figures. They count as drift only if the rows around it changed, making it `suspect`."""
    changes = []
    if suspect and status != "kept":
        changes.append("is new" if status == "new" else "vanished")
    elif suspect:
        if movement is not None and movement > MOVEMENT:
            changes.append(f"moved by {movement:.2f} spreads")
        if differ(previous_share, share, SHARE_RATIO):
            changes.append(f"went from {previous_share:.1%} to {share:.1%} of the rows")
        if spread_ratio is not None and differ(1, spread_ratio, SPREAD_RATIO):
            changes.append(f"has {spread_ratio:.2f} times its spread")
    return {
        "cluster": cluster,
        "status": status,
        "drifted": bool(changes),
        "changes": changes,
        "share": share,
        "previous_share": previous_share,
        "movement": movement,
        "spread_ratio": spread_ratio,
    }


def _verdict(
    entries: list[ClusterDrift], lost: list[str], amounts: list[str], values: list[str], moved: bool
) -> str:
    if lost:
        return f"Drift: {lost[0]!r} is no longer a feature, so the rows cannot be compared."
    # A new or moved group is the cause, and its neighbours' changes the effect, so it comes first.
    drifted = sorted(
        (entry for entry in entries if entry["drifted"]),
        key=lambda entry: (entry["status"] == "kept", -(entry["movement"] or 0)),
    )
    phrases = [f"cluster {entry['cluster']} {' and '.join(entry['changes'])}" for entry in drifted]
    if moved and not phrases:
        phrases = ["the rows fall differently around the previous centers"]
    told = [
        *_first_few(amounts, "columns changed in their missing values"),
        *_first_few(phrases, "clusters changed"),
        *_first_few(values, "values changed their share"),
    ]
    return f"Drift: {'; '.join(told)}."


def _first_few(phrases: list[str], others: str) -> list[str]:
    return phrases if len(phrases) <= 4 else [*phrases[:3], f"{len(phrases) - 3} more {others}"]
