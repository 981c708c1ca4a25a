"""What a result remembers of its clusters, so that a later run can be compared with it."""

from dataclasses import dataclass, replace

import numpy as np

from daskcluster.drift.coverage import Coverage
from daskcluster.drift.regions import Regions
from daskcluster.profiles.digest import Digest
from daskcluster.profiles.space import Space
from daskcluster.storage.model_file import Record, require

PAIRS_PER_BLOCK = 1 << 20
_PER_CLUSTER = ("ids", "sizes", "centers", "radii")


def closest_centers(points: np.ndarray, centers: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's `count` nearest centers and the distances to them, nearest first."""
    # The dot-product form of the distance is accurate only near the origin.
    origin = np.median(centers, axis=0)
    points, centers = points - origin, centers - origin
    half_squares = np.einsum("ij,ij->i", centers, centers) / 2
    found = np.empty((len(points), count), np.int64)
    step = max(PAIRS_PER_BLOCK // len(centers), 1)
    for start in range(0, len(points), step):
        scores = points[start : start + step] @ centers.T
        scores -= half_squares
        for rank in range(count):
            found[start : start + step, rank] = best = scores.argmax(axis=1)
            scores[np.arange(len(best)), best] = -np.inf
    return found, np.column_stack([np.linalg.norm(points - centers[rank], axis=1) for rank in found.T])


def radii(digest: Digest) -> np.ndarray:
    return _lengths(digest.spreads, digest.metric)


def _lengths(distances: np.ndarray, metric: str) -> np.ndarray:
    """Distances as Euclidean lengths: between unit vectors, the squared length is 2 (1 - cosine)."""
    return np.sqrt(2 * np.maximum(distances, 0)) if metric == "cosine" else distances


def _as_if_new(
    points: np.ndarray, weights: np.ndarray, centers: np.ndarray, cluster_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest center and its distance, had the row not pulled that center towards itself.

    Tomorrow's rows get no such favour. Without this, small clusters would always seem to lose rows.
    """
    labels, distances = closest_centers(points, centers, min(2, len(centers)))
    total = cluster_weights[labels[:, 0]]
    others = total - weights
    alone = others <= 1e-9 * total
    distances[:, 0] = np.where(alone, np.inf, distances[:, 0] * total / np.where(alone, 1, others))
    best = np.arange(len(points)), distances.argmin(axis=1)
    return labels[best], np.nan_to_num(distances[best], posinf=0)


@dataclass(frozen=True, eq=False)
class Baseline:
    """Arrays have one entry per cluster. Centers are in the input's units, lengths in `space`'s."""

    space: Space
    ids: np.ndarray
    sizes: np.ndarray
    centers: np.ndarray
    radii: np.ndarray
    reach: float  # The distance of the row farthest from its center.
    regions: Regions  # Of the sampled rows that lie nearest to each center.
    coverage: Coverage

    @classmethod
    def of(cls, digest: Digest, space: Space, ids: np.ndarray, coverage: Coverage) -> "Baseline":
        centers = space.to_input(digest.means)
        anchors, points = space.to_points(centers), space.to_points(space.to_input(digest.sample.cells))
        labels, distances = _as_if_new(points, digest.sample.weights, anchors, digest.weights)
        farthest = _lengths(digest.farthest.distances, space.metric)
        return cls(
            space,
            np.asarray(ids),
            digest.sizes,
            centers,
            radii(digest),
            float(max(farthest.max(initial=0), distances.max(initial=0))),
            Regions.of(points, digest.sample.weights, labels, anchors),
            coverage,
        )

    @property
    def points(self) -> np.ndarray:
        return self.space.to_points(self.centers)

    def locate(self, values: np.ndarray, space: Space) -> np.ndarray:
        """Place another run's rows, given in the input's units, among this baseline's points."""
        return self.space.to_points(self.space.adopt(values, space))

    def shared_features(self, space: Space) -> np.ndarray:
        """Which of this baseline's features another run has too; a category that it lacks is 0."""
        known = self.space.indicators | set(space.names)
        return np.array([name in known for name in self.space.names])

    def reordered(self, order: np.ndarray) -> "Baseline":
        regions = Regions(**{name: array[order] for name, array in vars(self.regions).items()})
        return replace(self, regions=regions, **{name: getattr(self, name)[order] for name in _PER_CLUSTER})

    def to_record(self) -> Record:
        """All but the space, which follows from the features."""
        return {name: getattr(self, name) for name in _PER_CLUSTER} | {
            "reach": self.reach,
            "regions": vars(self.regions),
            "coverage": self.coverage._asdict(),
        }

    @classmethod
    def from_record(cls, record: Record, space: Space) -> "Baseline":
        arrays = {name: record[name] for name in _PER_CLUSTER}
        require(len({len(array) for array in [*arrays.values(), *record["regions"].values()]}) == 1)
        regions, coverage = Regions(**record["regions"]), Coverage(**record["coverage"])
        return cls(space, **arrays, reach=record["reach"], regions=regions, coverage=coverage)
