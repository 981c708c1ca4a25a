"""Blocks of sparse rows, in SciPy's CSR format with sorted columns. SciPy is imported only for them."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from daskcluster.engine.blocks.base import ALL, Block, CenterIndex, Running, Selection
from daskcluster.engine.blocks.sparse_sums import SparseSums, in_label_order, limbs_of
from daskcluster.engine.blocks.sparse_transfers import Shuffled, SparseTransfers, totals_of
from daskcluster.kernels import sparse, sparse_moves, sparse_rows
from daskcluster.kernels.data import as_data
from daskcluster.kernels.sparse_simd import new_table, padded
from daskcluster.kernels.sums import Sums, bins_of
from daskcluster.kernels.transport import Costs

_FULL_COLUMN = 1 / 8  # of the centers; a column that more of them use is stored in full
_TIES_KEPT = 8


class SparseBlock(Block):
    values: csr_array

    @property
    def n_stored(self) -> int:
        return int(self.values.nnz)

    @property
    def nbytes(self) -> int:
        return self.values.data.nbytes + self.values.indices.nbytes + self.values.indptr.nbytes

    @cached_property
    def factors(self) -> np.ndarray:
        if not self.geometry.unit_length:
            return np.empty(0)
        norms = _square_norms(_for_kernels(self.values))
        with np.errstate(divide="ignore"):
            return np.select([norms == 0, norms < np.inf], [0, 1 / np.sqrt(norms)], np.nan)

    @cached_property
    def _rows(self) -> sparse.Csr:
        return _for_kernels(self.scaled())

    def take(self, rows: np.ndarray) -> csr_array:
        return self.values[rows]

    def scaled(self, rows: Selection = ALL) -> csr_array:
        values = self.values if rows is ALL else self.values[rows]
        return _times(values, self.factors[rows] if self.geometry.unit_length else None)

    def points(self, rows: Selection = ALL) -> np.ndarray:
        return self.scaled(rows).toarray()

    def distinct(self, rows: np.ndarray) -> np.ndarray:
        some, firsts = self.scaled(rows), dict[bytes, int]()
        for place, (start, stop) in enumerate(zip(some.indptr, some.indptr[1:], strict=False)):
            firsts.setdefault(some.indices[start:stop].tobytes() + some.data[start:stop].tobytes(), place)
        return np.array([*firsts.values()], np.int64)

    def magnitudes(self) -> tuple[np.ndarray, np.ndarray]:
        out = np.tile([0, np.inf], (self.n_features, 1))
        sparse_rows.column_magnitudes(_for_kernels(self.values), out)
        return out[:, 0], out[:, 1]

    def column(self, number: int) -> np.ndarray:
        return self.values[:, [number]].toarray()[:, 0]

    def _nearest(self, index: CenterIndex) -> np.ndarray:
        return self._search(index)[0]

    def two_nearest(
        self, centers: np.ndarray, prices: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        labels, seconds = self._search(index := CenterIndex(centers, prices))
        return labels, self._squares(index.postings.by_center, labels), seconds

    def _search(self, index: CenterIndex) -> tuple[np.ndarray, np.ndarray]:
        k = index.centers.shape[0]
        prices, scores = new_table(2, k)
        prices[:k] = 0 if index.prices is None else index.prices - index.prices.min()
        labels, seconds = np.empty(len(self), np.int32), np.empty(len(self))
        sparse.nearest(
            self._rows, index.postings, prices, scores, labels, seconds, np.empty(_TIES_KEPT, np.int64)
        )
        labels[self.zero_rows] = 0
        return labels, seconds

    def _all_squares(self, centers: np.ndarray) -> np.ndarray:
        out = np.empty((len(self), centers.shape[0]))
        sparse.all_squares(self._rows, postings_of(centers), *new_table(2, out.shape[1]), out)
        return out

    def _euclidean_distances(self, centers: np.ndarray, out: np.ndarray) -> None:
        np.sqrt(self._all_squares(centers), out=out)

    def squares(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self._squares(_for_kernels(compressed(centers)), labels)

    def _squares(self, centers: sparse.Csr, labels: np.ndarray) -> np.ndarray:
        labels, out = labels.astype(np.int32), np.empty(len(self))
        by_label = in_label_order(labels, len(centers.starts))
        sparse.squares_to(self._rows, centers, labels, by_label, np.zeros(self.n_features), out)
        return out

    def sums(self, labels: np.ndarray, anchors: np.ndarray, grid: np.ndarray) -> SparseSums:
        return self._sums(labels, anchors.shape[0], grid, self.squares(anchors, labels))

    def figures(self, labels: np.ndarray, index: CenterIndex, grid: np.ndarray) -> SparseSums:
        """`sums` without the columns, for the sizes, the weights and the error."""
        weights, k = np.array(self.row_weights), index.centers.shape[0]
        limbs = limbs_of(_for_kernels(csr_array((len(self), 0))), weights, weights, labels, k, grid[:, -1:])
        squares = self._squares(index.postings.by_center, labels)
        return SparseSums(np.bincount(labels, minlength=k), limbs, bins_of(weights * squares))

    def shuffled(self, order: np.ndarray) -> Shuffled:
        return Shuffled.of(self._rows, np.array(self.row_weights), self.geometry.unit_length, order)

    def rounded_means(self, labels: np.ndarray, k: int) -> np.ndarray:
        """`means`, dense and several times as fast, but with the rounding of a plain sum."""
        totals = np.bincount(labels, self.row_weights, k)
        shares, places = self.row_weights / totals.clip(1e-300)[labels], (np.cumsum(totals > 0) - 1).clip(0)
        means = np.zeros((places[-1] + 1, self.n_features))
        sparse_rows.add_to_centers(self._rows, shares, places[labels], means)
        return means

    def means(self, labels: np.ndarray, k: int, grid: np.ndarray) -> csr_array:
        """The exact means of those clusters that have weight."""
        sums = self._sums(labels, k, grid, np.zeros(len(self)))
        return sums.sparse_means()[sums.weights > 0].sorted_indices()

    def _sums(self, labels: np.ndarray, k: int, grid: np.ndarray, squares: np.ndarray) -> SparseSums:
        weights = np.array(self.row_weights)
        factors = weights * self.factors if self.geometry.unit_length else weights
        limbs = limbs_of(_for_kernels(self.values), factors, weights, labels, k, grid)
        return SparseSums(np.bincount(labels, minlength=k), limbs, bins_of(weights * squares))

    def best_seed(self, rows: np.ndarray, squares: np.ndarray) -> tuple[int, np.ndarray]:
        trials = np.minimum(self._all_squares(self.scaled(rows)), squares[:, None])
        best = (trials * self.row_weights[:, None]).sum(axis=0).argmin()
        return rows[best], trials[:, best]

    def assignment(self, n_clusters: int, grid: np.ndarray) -> "_Assignment":
        return _Assignment(self, grid)

    def transfers(self, labels: np.ndarray, sums: Sums, anchors: np.ndarray) -> SparseTransfers:
        weights, cosine = np.array(self.row_weights), self.geometry.unit_length
        return SparseTransfers(self._rows, weights, cosine, labels, totals_of(sums, anchors))

    def absorb(self, stream: Running, half_life: float) -> Running:
        if not isinstance(stream, sparse_moves.ScaledStream):
            stream = sparse_moves.ScaledStream.of(stream)
        weights = np.array(self.row_weights)
        return sparse_moves.absorb(self._rows, weights, stream, half_life, self.geometry.unit_length)

    def costs(self, centers: np.ndarray, tilts: np.ndarray) -> Costs:
        return Costs(
            as_data(np.empty((0, 1))), np.zeros((len(centers), 1)), tilts, self._all_squares(centers)
        )


class _Assignment:
    """Keeps no bounds: in many dimensions they would spare few rows."""

    def __init__(self, block: SparseBlock, grid: np.ndarray) -> None:
        # Not the block itself, whose cache holds this: such a cycle would outlive the fit.
        self._block, self._grid = block.reweighted(block.weights), grid
        self._index: CenterIndex | None = None
        self.labels = np.empty(0, np.int32)

    def follow(self, index: CenterIndex) -> None:
        if not self._index or (index is not self._index and (self._index.compressed != index.compressed).nnz):
            self.labels = self._block.nearest(index)
        self._index = index

    def sums(self, anchors: np.ndarray, keep: bool) -> Sums:
        assert self._index is not None
        own = anchors is self._index.centers
        return self._block.sums(self.labels, self._index.compressed if own else anchors, self._grid)


def postings_of(centers: np.ndarray) -> sparse.Postings:
    rows, (k, d) = _for_kernels(compressed(centers)), centers.shape
    sparse_rows.count_columns(rows, counts := np.zeros(d, np.uint64))
    is_full = counts > (_FULL_COLUMN * k if k > padded(1) else 0)
    slots, counts[is_full] = np.cumsum(is_full, dtype=np.uint32) * is_full, 0
    starts = np.append(np.uint64(0), counts.cumsum())
    lists = sparse.Csr(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1]), k)
    full, norms = new_table(int(is_full.sum()) + 1, k), new_table(1, k)[0]
    sparse_rows.transpose(rows, slots, full, starts.copy(), lists)
    sparse.square_norms(rows, norms[:k])
    return sparse.Postings(rows, lists, slots, full, norms)


def compressed(centers: np.ndarray) -> csr_array:
    """Centers in the format of rows."""
    if not isinstance(centers, np.ndarray):
        return centers if centers.has_sorted_indices else centers.sorted_indices()
    (k, d), places = centers.shape, np.flatnonzero(centers != 0)  # several times as fast as SciPy's own way
    return csr_array(
        (centers.take(places), places % d, np.searchsorted(places, d * np.arange(k + 1))), (k, d)
    )


def _times(values: csr_array, factors: np.ndarray | None) -> csr_array:
    """Each row times its factor, in float64."""
    data = np.asarray(values.data, np.float64)
    data = data if factors is None else data * np.repeat(factors, np.diff(values.indptr))
    return csr_array((data, values.indices, values.indptr), values.shape)


def _for_kernels(matrix: csr_array) -> sparse.Csr:
    """One type for all input, so that each kernel is compiled once."""
    columns = np.require(matrix.indices, np.int32, ["C", "W", "A"]).view(np.uint32)
    values = np.require(matrix.data, np.float64, ["C", "W", "A"])
    return sparse.Csr(matrix.indptr.astype(np.uint64), columns, values, int(matrix.shape[1]))


def _square_norms(rows: sparse.Csr) -> np.ndarray:
    sparse.square_norms(rows, norms := np.empty(len(rows.starts) - 1))
    return norms
