"""What a result remembers of its clusters, so that a later run can be compared with it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from daskcluster.drift.coverage import Coverage
from daskcluster.drift.distances import MANY_CENTERS, closest_centers
from daskcluster.drift.regions import Regions
from daskcluster.drift.values import Values
from daskcluster.profiles.digest import Digest
from daskcluster.profiles.matrices import Matrix, lengths
from daskcluster.profiles.space import Space
from daskcluster.storage.model_file import Record, require

_PER_CLUSTER = ("ids", "sizes", "centers", "radii")


def radii(digest: Digest) -> np.ndarray:
    return _lengths(digest.spreads, digest.metric)


def _lengths(distances: np.ndarray, metric: str) -> np.ndarray:
    """Distances as Euclidean lengths: between unit vectors, the squared length is 2 (1 - cosine)."""
    return np.sqrt(2 * np.maximum(distances, 0)) if metric == "cosine" else distances


def with_direction(points: Matrix, weights: np.ndarray, metric: str) -> np.ndarray:
    """The weights, but under the cosine metric 0 for a point of length 0, which is near to no center."""
    return weights * (lengths(points) > 0) if metric == "cosine" else weights


def _as_if_new(points: Matrix, centers: Matrix, digest: Digest) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest center and its distance, had the row not pulled that center towards itself.

    Tomorrow's rows get no such favour. Without this, small clusters would always seem to lose rows.
    """
    if len(digest.sizes) > MANY_CENTERS:  # regions then have too few sampled rows for that to show
        return digest.sample.labels, _lengths(digest.sample.distances, digest.metric)
    labels, distances = closest_centers(points, centers, min(2, len(digest.sizes)))
    own, weights = labels[:, 0], digest.sample.weights
    total = digest.weights[own]
    alone = total - weights <= 1e-9 * total
    if digest.metric == "cosine":
        # A center is the direction of its rows' sum, whose length is the sum of their cosines.
        length, cosines = total * (1 - digest.spreads[own]), 1 - distances[:, 0] ** 2 / 2
        rest = np.sqrt(np.maximum(length**2 - 2 * weights * length * cosines + weights**2, 0))
        without = _lengths(1 - (length * cosines - weights) / np.where(rest > 0, rest, np.inf), "cosine")
    else:
        without = distances[:, 0] * total / np.where(alone, 1, total - weights)
    distances[:, 0] = np.where(alone, np.inf, without)
    best = np.arange(len(labels)), distances.argmin(axis=1)
    return labels[best], np.nan_to_num(distances[best], posinf=0)


@dataclass(frozen=True, eq=False)
class Baseline:
    """Arrays have one entry per cluster. Centers are in the input's units, lengths in `space`'s."""

    space: Space
    ids: np.ndarray
    sizes: np.ndarray
    centers: Matrix
    radii: np.ndarray
    reach: float  # The distance of the row farthest from its center.
    regions: Regions  # Of the sampled rows that lie nearest to each center.
    coverage: Coverage
    values: Values | None = None  # Format 1 lacks them.

    @classmethod
    def of(cls, digest: Digest, space: Space, ids: np.ndarray, coverage: Coverage) -> "Baseline":
        centers = space.to_input(digest.means)
        anchors, points = space.to_points(centers), space.to_points(space.to_input(digest.sample.cells))
        labels, distances = _as_if_new(points, anchors, digest)
        farthest = _lengths(digest.farthest.distances, space.metric)
        return cls(
            space,
            np.asarray(ids),
            digest.sizes,
            centers,
            radii(digest),
            float(max(farthest.max(initial=0), distances.max(initial=0))),
            Regions.of(points, with_direction(points, digest.sample.weights, space.metric), labels, anchors),
            coverage,
            Values.of(digest.sample, space),
        )

    @cached_property
    def points(self) -> Matrix:
        return self.space.to_points(self.centers)

    def locate(self, values: Matrix, space: Space) -> Matrix:
        """Place another run's rows, given in the input's units, among this baseline's points."""
        return self.space.to_points(self.space.adopt(values, space))

    def shared_features(self, space: Space) -> np.ndarray:
        """Which of this baseline's features another run has too; a category or term that it lacks is 0."""
        may_lack = self.space.optional if space.of_kind("term").any() else self.space.of_kind("category")
        return may_lack | (self.space.positions_in(space) >= 0)

    def among_shared(self, points: Matrix, space: Space) -> Matrix:
        """Points of this baseline, with only the features that another run has too."""
        shared = self.shared_features(space)
        return points if shared.all() else points[:, np.flatnonzero(shared)]

    def stretch(self, space: Space) -> np.ndarray | None:
        """The factors that take lengths along another run's features to this baseline's scaling."""
        found = space.positions_in(self.space)
        factors = space.scale / np.where(found >= 0, self.space.scale[found], np.inf)
        return None if space.metric == "cosine" or (factors == 1).all() else factors

    def reordered(self, order: np.ndarray) -> "Baseline":
        arrays = {name: getattr(self, name)[order] for name in _PER_CLUSTER}
        return replace(self, regions=self.regions.reordered(order), **arrays)

    def to_record(self) -> Record:
        """All but the space, which follows from the features."""
        return {name: getattr(self, name) for name in _PER_CLUSTER} | {
            "reach": self.reach,
            "regions": vars(self.regions),
            "coverage": self.coverage._asdict(),
            "values": self.values and self.values._asdict(),
        }

    @classmethod
    def from_record(cls, record: Record, space: Space) -> "Baseline":
        arrays, regions = (
            {name: record[name] for name in _PER_CLUSTER},
            Regions.from_record(record["regions"]),
        )
        per_region = [array for array in vars(regions).values() if array is not regions.shifts]
        require(len({array.shape[0] for array in [*arrays.values(), *per_region]}) == 1)
        require(len(regions.shifts) == regions.judged.sum())
        return cls(
            space,
            **arrays,
            reach=record["reach"],
            regions=regions,
            coverage=Coverage(**record["coverage"]),
            values=Values(**record["values"]) if record.get("values") else None,
        )
