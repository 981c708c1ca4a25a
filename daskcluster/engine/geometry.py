"""What the metric changes. Algorithms minimize squared Euclidean distances under either one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from daskcluster.engine import Metric

_WIDE = 2**13  # features; such centers are mostly those of sparse rows, and too large to copy


@dataclass(frozen=True)
class Geometry:
    """The Euclidean metric, which takes rows and centers as they are."""

    name: ClassVar[Metric] = "euclidean"
    unit_length: ClassVar[bool] = False  # whether rows and centers are scaled to it

    def centers(self, means: np.ndarray, fallback: np.ndarray) -> np.ndarray:
        """The best center for clusters with these means. `fallback` stands in where a mean gives none."""
        return means

    def distances(self, squares: np.ndarray) -> np.ndarray:
        """Squared Euclidean distances as distances in this metric."""
        return np.sqrt(squares)

    def convert(self, distances: np.ndarray) -> None:
        """Turn Euclidean distances into this metric's, in place."""

    def inertia(self, squares: float) -> float:
        """A sum of squared Euclidean distances as an inertia."""
        return squares

    def first_equal(self, centers: np.ndarray) -> np.ndarray:
        """For each center, the index of the first one that equals it."""
        firsts: dict[bytes, int] = {}
        if centers.shape[1] > _WIDE:
            keys = map(self._nonzeros, centers)
        else:
            keys = map(np.ndarray.tobytes, self._comparable(centers))
        return np.array([firsts.setdefault(key, j) for j, key in enumerate(keys)])

    def _nonzeros(self, center: np.ndarray) -> bytes:
        values = self._comparable(center[places := np.flatnonzero(center != 0)])
        return places[values != 0].tobytes() + values[values != 0].tobytes()

    def _comparable(self, values: np.ndarray) -> np.ndarray:
        return values + 0.0  # which turns -0 into 0


class _Cosine(Geometry):
    """Between vectors of unit length, 1 - cosine is half the squared distance."""

    name = "cosine"
    unit_length = True

    def centers(self, means: np.ndarray, fallback: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(means, axis=1, keepdims=True)
        lengths[np.abs(lengths - 1) < 2.0**-50] = 1  # so that scaling twice changes nothing
        return np.divide(means, lengths, out=fallback.copy(), where=lengths > 0)

    def distances(self, squares: np.ndarray) -> np.ndarray:
        return squares / 2

    def convert(self, distances: np.ndarray) -> None:
        distances *= distances
        distances /= 2

    def inertia(self, squares: float) -> float:
        return squares / 2

    def _comparable(self, values: np.ndarray) -> np.ndarray:
        return values.round(13) + 0.0  # scaled rows of one direction differ in the last digit


EUCLIDEAN = Geometry()
GEOMETRIES: dict[str, Geometry] = {each.name: each for each in (EUCLIDEAN, _Cosine())}
