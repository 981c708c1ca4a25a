"""The test of drift: two samples of rows, sorted into the same regions, compared region by region."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from daskcluster.kernels.draws import uniforms
from daskcluster.profiles.matrices import Matrix, is_sparse, scattered
from daskcluster.profiles.moments import ClusterMoments

MOVEMENT = 0.25  # In spreads.
SHARE_RATIO = 1.25
SPREAD_RATIO = 1.25
FALSE_ALARMS = 0.001  # The chance per run that each kind of test is allowed, split among the regions.
SELECTION = 1.5  # Centers are fitted to their rows' noise, which adds to the error of those rows' mean.
FEWEST_ROWS = 5  # With fewer in either sample, a region's mean and spread say nothing.
# Of the sketch of sparse rows. Stored regions depend on both.
_SKETCH_WIDTH, _SKETCH_SEED = 128, 3


@dataclass(frozen=True, eq=False)
class Regions:
    """Figures of the rows in each region."""

    counts: np.ndarray  # Kish's effective number of rows, as weights make an average less certain.
    shares: np.ndarray  # Of the weight.
    shifts: np.ndarray  # From the region's center to the rows' mean; only for the regions that are `judged`.
    variances: np.ndarray  # The mean squared distance from that mean.
    roughness: np.ndarray  # The standard deviation of those squared distances.

    @classmethod
    def of(cls, points: Matrix, weights: np.ndarray, labels: np.ndarray, centers: Matrix) -> "Regions":
        points, centers = _sketched(points), _sketched(centers)
        moments = ClusterMoments.of(points, weights, labels, centers)
        variances, shifts, present = moments.variances, moments.shifts, moments.present
        residuals = points - centers[labels] - shifts[present.searchsorted(labels)]
        surprises = np.einsum("ij,ij->i", residuals, residuals) - variances[labels]
        squared_weights = np.bincount(labels, weights**2, len(centers))
        counts = moments.weights**2 / np.where(squared_weights > 0, squared_weights, 1)
        return cls(
            counts=counts,
            shares=moments.weights / (moments.weights.sum() or 1),
            shifts=shifts[counts[present] >= FEWEST_ROWS],
            variances=variances,
            roughness=np.sqrt(moments.average(np.bincount(labels, weights * surprises**2, len(centers)))),
        )

    @classmethod
    def from_record(cls, record: dict[str, np.ndarray]) -> "Regions":
        regions = cls(**record)
        has_all = len(regions.shifts) == len(regions.counts)  # as in format 1
        return replace(regions, shifts=regions.shifts[regions.judged]) if has_all else regions

    @property
    def judged(self) -> np.ndarray:
        return self.counts >= FEWEST_ROWS

    def shifts_of(self, regions: np.ndarray) -> np.ndarray:
        return self.shifts[(np.cumsum(self.judged) - 1)[regions]]

    def reordered(self, order: np.ndarray) -> "Regions":
        others = {name: array[order] for name, array in vars(self).items() if name != "shifts"}
        return Regions(**others, shifts=self.shifts_of(order[self.judged[order]]))

    @property
    def share_errors(self) -> np.ndarray:
        """1 / the effective number of rows behind each share; a region of heavy rows has fewer."""
        local = self.shares / np.maximum(self.counts, 1)
        return np.maximum(local, (self.shares @ local) or 1)


def _sketched(points: Matrix) -> np.ndarray:
    """Sparse points are added up into a few columns with random signs, which about keeps their distances.

    This is the count sketch of Charikar, Chen and Farach-Colton (2002).
    """
    if not is_sparse(points):
        return points
    features = np.arange(points.shape[1])
    signs = np.where(uniforms(features, _SKETCH_SEED) < 0.5, -1.0, 1.0)
    return (
        points @ scattered(signs, features, features % _SKETCH_WIDTH, (len(signs), _SKETCH_WIDTH))
    ).toarray()


def changed_regions(
    then: Regions,
    points: Matrix,
    weights: np.ndarray,
    labels: np.ndarray,
    centers: Matrix,
    units: np.ndarray,
) -> np.ndarray:
    """Which regions differ from `then` in share, mean or spread, both by much and by more than chance.

    `units` gives the length that counts as one spread in each region.
    """
    points, centers = _sketched(points), _sketched(centers)
    now = Regions.of(points, weights, labels, centers)
    z = NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * len(centers)))
    # Here and below, both samples are credited with the wider one's variation: a small one misses tails.
    share = np.clip(0.5, np.minimum(then.shares, now.shares), np.maximum(then.shares, now.shares))
    chance = z * np.sqrt(share * (1 - share) * (then.share_errors + now.share_errors))
    resized = differ(then.shares, now.shares, SHARE_RATIO) & (abs(now.shares - then.shares) > chance)

    old_rows, new_rows = np.maximum(then.counts, 2), np.maximum(now.counts, 2)
    # Student's t in place of z, by the first term of its Cornish-Fisher expansion.
    t = z * (1 + (z**2 + 1) / (4 * (old_rows + new_rows - 2)))
    error = np.sqrt(1 / old_rows + 1 / new_rows)
    old, new = then.variances * old_rows / (old_rows - 1), now.variances * new_rows / (new_rows - 1)

    chance = t * error * np.maximum(then.roughness, now.roughness)
    stretched = differ(old, new, SPREAD_RATIO**2) & (
        abs(new - old) > np.maximum(chance, (MOVEMENT * units) ** 2)
    )

    # A mean's error is about `radius * error` long. That length varies only as much as the rows do along
    # one direction, which with many features is far less than their radius.
    judged = then.judged & now.judged
    steps, movement = now.shifts_of(judged) - then.shifts_of(judged), np.zeros(len(centers))
    movement[judged] = np.linalg.norm(steps, axis=1)
    directions = steps / np.where(movement > 0, movement, 1)[judged, None]
    offsets, rows = np.zeros(len(labels)), judged[labels]
    own = directions[(np.cumsum(judged) - 1)[labels[rows]]]
    offsets[rows] = np.einsum("ij,ij->i", points[rows] - centers[labels[rows]], own)
    along = Regions.of(offsets[:, None], weights, labels, np.zeros((len(centers), 1))).variances
    along = np.sqrt(along + np.maximum(old - now.variances, 0))
    radius = np.sqrt(np.maximum(old, new))
    chance = error * np.minimum(t * radius, SELECTION * radius + t * along)
    moved = movement > np.maximum(chance, MOVEMENT * units)
    return resized | ((moved | stretched) & judged)


def differ(old: Any, new: Any, ratio: float) -> Any:
    return np.maximum(old, new) > ratio * np.minimum(old, new)
