"""Weighted means and variances per cluster, in a form that adds up over parts."""

from dataclasses import dataclass

import numpy as np

BLOCK_CELLS = 1 << 16  # A block of float64 and its temporaries stay in the second-level cache.


@dataclass(frozen=True, eq=False)
class Groups:
    """Rows sorted by cluster, with their order kept within each."""

    order: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, n_clusters: int) -> "Groups":
        # NumPy sorts 8- and 16-bit integers by radix, ten times faster than wider ones.
        narrow = labels.astype(np.min_scalar_type(n_clusters))
        return cls(np.argsort(narrow, kind="stable"), np.bincount(labels, minlength=n_clusters))

    @property
    def starts(self) -> np.ndarray:
        """Where each cluster that has rows begins in `order`."""
        return (np.cumsum(self.sizes) - self.sizes)[self.sizes > 0]


@dataclass(frozen=True, eq=False)
class ClusterMoments:
    """Sums of the rows' offsets from their centers: small numbers, whose squares lose no digits."""

    sizes: np.ndarray
    weights: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        weights: np.ndarray | None,
        labels: np.ndarray,
        centers: np.ndarray,
        groups: Groups,
    ) -> "ClusterMoments":
        sums, squares = np.zeros(centers.shape), np.zeros(centers.shape)
        step = max(BLOCK_CELLS // centers.shape[1], 1)
        for start in range(0, len(labels), step):
            rows = groups.order[start : start + step]
            own = labels[rows]
            firsts = np.flatnonzero(np.diff(own, prepend=-1))
            offsets = values.take(rows, axis=0) - centers.take(own, axis=0)
            weighted = offsets if weights is None else offsets * weights[rows, None]
            sums[own[firsts]] += np.add.reduceat(weighted, firsts)
            weighted *= offsets
            squares[own[firsts]] += np.add.reduceat(weighted, firsts)
        totals = groups.sizes if weights is None else np.bincount(labels, weights, len(centers))
        return cls(groups.sizes, totals.astype(np.float64), sums, squares)

    def __add__(self, other: "ClusterMoments") -> "ClusterMoments":
        return ClusterMoments(
            self.sizes + other.sizes,
            self.weights + other.weights,
            self.sums + other.sums,
            self.squares + other.squares,
        )

    def average(self, totals: np.ndarray) -> np.ndarray:
        """Divide per-cluster totals by the clusters' weights; 0 for a cluster without weight."""
        return (totals.T / np.where(self.weights > 0, self.weights, np.inf)).T

    @property
    def shifts(self) -> np.ndarray:
        """Each cluster's mean, less its center."""
        return self.average(self.sums)

    @property
    def variances(self) -> np.ndarray:
        mean_squares = self.average(self.squares)
        variances = mean_squares - self.shifts**2
        # What is left of a constant feature is rounding.
        return np.where(variances > 1e-12 * mean_squares, variances, 0)
