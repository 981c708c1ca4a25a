"""What a result remembers of its clusters, so that a later run can be compared with it."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from daskcluster.errors import InputError
from daskcluster.report.digest import Digest
from daskcluster.report.moments import Groups, Moments
from daskcluster.report.space import Space

FORMAT = 1
PAIRS_PER_BLOCK = 1 << 20


def nearest(points: np.ndarray, centers: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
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
    """The spreads as Euclidean lengths: between unit vectors, the squared distance is 2 (1 - cosine)."""
    return np.sqrt(2 * np.maximum(digest.spreads, 0)) if digest.metric == "cosine" else digest.spreads


@dataclass(frozen=True, eq=False)
class Regions:
    """Figures of the sampled rows that lie nearest to each of a profile's centers."""

    counts: np.ndarray  # Kish's effective number of rows, as weights make an average less certain.
    shares: np.ndarray  # Of the weight.
    shifts: np.ndarray  # From the center to the rows' mean.
    variances: np.ndarray  # The mean squared distance from that mean.
    variance_errors: np.ndarray  # The standard error of the above.

    @classmethod
    def of(
        cls, points: np.ndarray, weights: np.ndarray, labels: np.ndarray, centers: np.ndarray
    ) -> "Regions":
        def total(per_row: np.ndarray) -> np.ndarray:
            return np.bincount(labels, per_row, len(centers))

        moments = Moments.of(points, weights, labels, centers, Groups.of(labels, len(centers)))
        variances = moments.variances.sum(axis=1)
        residuals = points - (centers + moments.shifts)[labels]
        surprises = weights * (np.einsum("ij,ij->i", residuals, residuals) - variances[labels])
        squared_weights = total(weights**2)
        return cls(
            counts=moments.weights**2 / np.where(squared_weights > 0, squared_weights, 1),
            shares=moments.weights / (moments.weights.sum() or 1),
            shifts=moments.shifts,
            variances=variances,
            variance_errors=moments.average(np.sqrt(total(surprises**2))),
        )


@dataclass(frozen=True, eq=False)
class Profile:
    """Arrays have one entry per cluster. Centers are in the input's units, lengths in `space`'s."""

    space: Space
    ids: np.ndarray
    sizes: np.ndarray
    centers: np.ndarray
    radii: np.ndarray
    reach: float  # The distance of the row farthest from its center.
    regions: Regions

    @classmethod
    def of(cls, digest: Digest, space: Space, ids: np.ndarray) -> "Profile":
        centers = space.to_input(digest.means)
        anchors, points = space.to_points(centers), space.to_points(space.to_input(digest.sample.cells))
        labels = nearest(points, anchors, 1)[0][:, 0]
        reach = float(digest.farthest.distances.max(initial=0))
        return cls(
            space,
            np.asarray(ids),
            digest.sizes,
            centers,
            radii(digest),
            (2 * reach) ** 0.5 if space.metric == "cosine" else reach,
            Regions.of(points, digest.sample.weights, labels, anchors),
        )

    @property
    def points(self) -> np.ndarray:
        return self.space.to_points(self.centers)

    def locate(self, values: np.ndarray, space: Space) -> np.ndarray:
        """Place another run's rows, given in the input's units, among this profile's points."""
        return self.space.to_points(self.space.adopt(values, space))

    def shared_features(self, space: Space) -> np.ndarray:
        """Which of this profile's features another run has too; a category that it lacks is known to be 0."""
        known = self.space.indicators | set(space.names)
        return np.array([name in known for name in self.space.names])

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "features": list(self.space.names),
            "offset": np.asarray(self.space.offset).tolist(),
            "scale": np.asarray(self.space.scale).tolist(),
            "metric": self.space.metric,
            "indicators": sorted(self.space.indicators),
            "ids": self.ids.tolist(),
            "sizes": self.sizes.tolist(),
            "centers": self.centers.tolist(),
            "radii": self.radii.tolist(),
            "reach": self.reach,
            "regions": {field.name: getattr(self.regions, field.name).tolist() for field in fields(Regions)},
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Profile":
        if stored.get("format") != FORMAT:
            raise InputError(
                f"The result's cluster profile has format {stored.get('format')}, and this version of "
                f"daskcluster reads format {FORMAT}; use the version that wrote it."
            )
        space = Space(
            tuple(stored["features"]),
            np.array(stored["offset"]),
            np.array(stored["scale"]),
            stored["metric"],
            frozenset(stored["indicators"]),
        )
        return cls(
            space,
            np.array(stored["ids"]),
            np.array(stored["sizes"]),
            np.array(stored["centers"]),
            np.array(stored["radii"]),
            stored["reach"],
            Regions(**{name: np.array(values) for name, values in stored["regions"].items()}),
        )
