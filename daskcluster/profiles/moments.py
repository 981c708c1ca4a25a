"""Weighted means and variances of clusters, in a form that adds up over parts."""

from dataclasses import dataclass

import numpy as np

from daskcluster.kernels.offsets import add_offsets
from daskcluster.profiles.matrices import Matrix, is_sparse, scale_rows, scattered, to_sparse, with_entries

_ROUNDING = 1e-12  # of a mean square; a smaller variance is what rounding leaves of a constant


@dataclass(frozen=True, eq=False)
class ClusterMoments:
    """Sums of the rows' offsets from their centers: small numbers, whose squares lose no digits.

    Sparse rows are measured from the origin instead, so that their sums stay sparse.
    """

    sizes: np.ndarray
    weights: np.ndarray
    sums: Matrix  # a row for each of the `present` clusters, so that they are never larger than the rows
    feature_squares: np.ndarray  # per feature, over all clusters
    cluster_squares: np.ndarray  # per cluster, over all features, each multiplied by its stretch
    stretch: np.ndarray | None

    @classmethod
    def of(
        cls,
        values: Matrix,
        weights: np.ndarray,
        labels: np.ndarray,
        centers: np.ndarray,
        stretch: np.ndarray | None = None,
    ) -> "ClusterMoments":
        """`stretch` has a factor for each feature, which gives the scaling of the clusters' `variances`."""
        k, width = centers.shape
        sizes = np.bincount(labels, minlength=k)
        slots, n_present = np.cumsum(sizes > 0) - 1, int(np.count_nonzero(sizes))
        if is_sparse(values):
            members = scattered(weights, slots[labels], np.arange(len(labels)), (n_present, len(labels)))
            sums, squares = members @ values, members @ _squared(values)
        else:
            sums, squares = np.zeros((n_present, width)), np.zeros((n_present, width))
            rows = _for_kernel(values, np.result_type(values, np.float32))
            given = _for_kernel(weights), _for_kernel(labels, np.int32), _for_kernel(centers)
            add_offsets(rows, *given, slots, sums, squares)
        cluster_squares = np.zeros(k)
        cluster_squares[sizes > 0] = _across(squares, stretch)
        totals = np.bincount(labels, weights, k).astype(np.float64)
        return cls(sizes, totals, sums, squares.sum(axis=0), cluster_squares, stretch)

    @property
    def present(self) -> np.ndarray:
        """The clusters that have rows."""
        return np.flatnonzero(self.sizes)

    def __add__(self, other: "ClusterMoments") -> "ClusterMoments":
        sizes = self.sizes + other.sizes
        present = np.flatnonzero(sizes)
        ours, theirs = (
            _spread(each.sums, present.searchsorted(each.present), len(present)) for each in (self, other)
        )
        return ClusterMoments(
            sizes,
            self.weights + other.weights,
            ours + theirs,
            self.feature_squares + other.feature_squares,
            self.cluster_squares + other.cluster_squares,
            self.stretch,
        )

    def average(self, totals: np.ndarray) -> np.ndarray:
        """Divide per-cluster totals by the clusters' weights; 0 for a cluster without weight."""
        return totals / np.where(self.weights > 0, self.weights, np.inf)

    @property
    def shifts(self) -> Matrix:
        """For each of the `present` clusters, the mean offset."""
        return scale_rows(self.sums, self.average(np.ones(len(self.sizes)))[self.present])

    def means(self, centers: np.ndarray) -> Matrix:
        """Each cluster's mean, or its center if it has no weight."""
        shifts = _spread(self.shifts, self.present, len(centers))
        if not is_sparse(shifts):
            return np.add(shifts, centers, out=shifts)
        (empty,) = np.nonzero(self.weights == 0)
        return shifts + _spread(to_sparse(centers[empty]), empty, len(centers))

    @property
    def variances(self) -> np.ndarray:
        """Per cluster, the mean squared distance from its mean."""
        mean_squares, shifts = self.average(self.cluster_squares), np.zeros(len(self.sizes))
        shifts[self.present] = _across(_squared(self.shifts), self.stretch)
        return _variance(mean_squares, shifts)

    @property
    def mean_squares(self) -> np.ndarray:
        """Per feature, of the offsets."""
        return self.feature_squares / (self.weights.sum() or 1)

    @property
    def within(self) -> np.ndarray:
        """Per feature, the variance within the clusters."""
        factors = self.average(np.ones(len(self.sizes)))[self.present] / (self.weights.sum() or 1)
        return _variance(self.mean_squares, _squares_down(self.sums, factors))


def _variance(mean_squares: np.ndarray, squared_means: np.ndarray) -> np.ndarray:
    variances = mean_squares - squared_means
    return np.where(variances > _ROUNDING * mean_squares, variances, 0)


def _squared(rows: Matrix) -> Matrix:
    return with_entries(rows, np.square(rows.data, dtype=np.float64)) if is_sparse(rows) else np.square(rows)


def _squares_down(rows: Matrix, factors: np.ndarray) -> np.ndarray:
    """Per column, the sum of its squares, each times its row's factor."""
    return factors @ _squared(rows) if is_sparse(rows) else np.einsum("i,ij,ij->j", factors, rows, rows)


def _across(squares: Matrix, stretch: np.ndarray | None) -> np.ndarray:
    return squares @ (np.ones(squares.shape[1]) if stretch is None else np.square(stretch))


def _spread(rows: Matrix, places: np.ndarray, count: int) -> Matrix:
    """`count` rows, which are these at their `places` and zeros elsewhere."""
    if len(places) == count:
        return rows
    if is_sparse(rows):
        return scattered(np.ones(len(places)), places, np.arange(len(places)), (count, len(places))) @ rows
    spread = np.zeros((count, rows.shape[1]))
    spread[places] = rows
    return spread


def _for_kernel(array: np.ndarray, dtype: np.dtype | type = np.float64) -> np.ndarray:
    """To Numba each layout is another type, and another compilation."""
    view = np.require(array, dtype, ["C", "A"]).view()
    view.flags.writeable = False
    return view
