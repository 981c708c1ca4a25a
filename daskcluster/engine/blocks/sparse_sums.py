"""The exact sums of sparse rows. They take memory for the columns that each cluster uses, and no others."""

import numpy as np
from scipy.sparse import csr_array

from daskcluster.kernels.sparse import Csr, sum_in_limbs
from daskcluster.kernels.sums import Sums, leading_bits


class SparseSums(Sums):
    """`limbs` is a sparse matrix with k rows for each limb in turn. The weights are its last column."""

    @property
    def weights(self) -> np.ndarray:
        limbs: csr_array = self.limbs
        places = np.flatnonzero(limbs.indices == limbs.shape[1] - 1)
        rows = np.searchsorted(limbs.indptr, places, side="right") - 1
        return np.bincount(rows, limbs.data[places], limbs.shape[0]).reshape(-1, len(self.sizes)).sum(axis=0)

    def means(self, previous: np.ndarray) -> np.ndarray:
        """As for dense rows, to the last digit. The means are sparse if `previous` is."""
        means = self.sparse_means()
        if not isinstance(previous, np.ndarray):
            return (means + csr_array(previous * (self.weights <= 0)[:, None])).sorted_indices()
        dense, empty = means.toarray(), self.weights <= 0
        dense[empty] = previous[empty]
        return dense

    def sparse_means(self) -> csr_array:
        k, weights = len(self.sizes), self.weights
        limbs = [self.limbs[first : first + k, :-1] for first in range(0, self.limbs.shape[0], k)]
        divisors = np.where(weights > 0, weights, np.inf)
        leading = _by_row(np.divide, sum(limbs[1:], limbs[0]), divisors)
        leading.data = leading_bits(leading.data)
        remainder = sum(limbs, _by_row(np.multiply, leading, -weights))
        return leading + _by_row(np.divide, remainder, divisors)


def limbs_of(
    rows: Csr, factors: np.ndarray, weights: np.ndarray, labels: np.ndarray, k: int, grid: np.ndarray
) -> csr_array:
    """The `limbs` of rows times `factors`."""
    room, n_limbs = min(len(rows.values) + k, k * (rows.width + 1)), len(grid)
    sums = Csr(np.zeros(k + 1, np.int64), np.empty(room, np.int32), np.zeros((room, n_limbs)), rows.width + 1)
    members = in_label_order(labels, k), np.cumsum(np.bincount(labels, minlength=k))
    sum_in_limbs(rows, factors, weights, *members, grid.T.copy(), np.full(sums.width, -1), sums)
    count = sums.starts[-1]
    starts = np.append(0, sums.starts[1:] + count * np.arange(n_limbs)[:, None])
    columns = np.tile(sums.columns[:count], n_limbs)
    return csr_array((sums.values[:count].T.ravel(), columns, starts), (n_limbs * k, sums.width))


def in_label_order(labels: np.ndarray, k: int) -> np.ndarray:
    return np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable")  # a radix sort, for short types


def _by_row(operation: np.ufunc, matrix: csr_array, numbers: np.ndarray) -> csr_array:
    data = operation(matrix.data, np.repeat(numbers, np.diff(matrix.indptr)))
    return csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
