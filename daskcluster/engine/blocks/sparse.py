"""Blocks of sparse rows, in SciPy's CSR format with sorted columns. SciPy is imported only for them."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from daskcluster.engine.blocks.base import ALL, Block, CenterIndex, Running, Selection
from daskcluster.engine.blocks.sparse_sums import SparseSums, in_label_order, limbs_of
from daskcluster.kernels import sparse, sparse_moves
from daskcluster.kernels.data import as_data
from daskcluster.kernels.simd import padded
from daskcluster.kernels.sums import Sums, bins_of
from daskcluster.kernels.transport import Costs

_FULL_COLUMN = 1 / 8  # of the centers; a column that more of them use is stored in full
_SURE_GAIN = {np.dtype(np.float64): 1e-12, np.dtype(np.float32): 1e-6}  # of a row's size, for a move
_FLOAT32_RANGE = 1e15
_SWEEPS_PER_ROUND = 4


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
        sizes = np.abs(self.values.data, dtype=np.float64)
        sizes[np.isnan(sizes)] = np.inf
        largest, smallest = np.zeros(self.n_features), np.full(self.n_features, np.inf)
        np.maximum.at(largest, self.values.indices, sizes)
        np.minimum.at(smallest, self.values.indices, sizes)
        return largest, smallest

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
        prices = np.zeros(k) if index.prices is None else index.prices - index.prices.min()
        labels, seconds = np.empty(len(self), np.int32), np.empty(len(self))
        sparse.nearest(self._rows, index.postings, prices, np.empty(padded(k)), labels, seconds)
        labels[self.zero_rows] = 0
        return labels, seconds

    def _all_squares(self, centers: np.ndarray) -> np.ndarray:
        out = np.empty((len(self), centers.shape[0]))
        sparse.all_squares(self._rows, postings_of(centers), np.empty(padded(out.shape[1])), out)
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

    def means(self, labels: np.ndarray, k: int, grid: np.ndarray) -> csr_array:
        """The exact means of those clusters that have weight."""
        sums = self._sums(labels.clip(0), k, grid, np.zeros(len(self)))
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

    def transfers(self, labels: np.ndarray, sums: Sums, anchors: np.ndarray) -> "SparseTransfers":
        return SparseTransfers(self._rows, self, labels, _totals(sums, anchors))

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


class SparseTransfers:
    """Hartigan's moves of a block's rows among clusters."""

    def __init__(
        self, rows: sparse.Csr, block: Block, labels: np.ndarray, totals: sparse_moves.Totals
    ) -> None:
        self._rows, self._weights, self._cosine = (
            rows,
            np.array(block.row_weights),
            block.geometry.unit_length,
        )
        self.labels, self._totals = labels.astype(np.int32), totals
        self._one_cluster = 0.0  # the worth of all rows in one

    @classmethod
    def among(cls, block: SparseBlock, k: int, labels: np.ndarray) -> "SparseTransfers":
        """For a search on this block alone: over the columns in use, and in float32 where that is enough."""
        rows, weights = block._rows, np.array(block.row_weights)
        used = np.bincount(block.values.indices, minlength=1) > 0
        rows = rows._replace(
            columns=(np.cumsum(used, dtype=np.uint32) - 1)[rows.columns], width=int(used.sum())
        )
        terms = rows.values * np.repeat(weights, np.diff(block.values.indptr))
        total, squares = np.square(np.bincount(rows.columns, terms)).sum(), (terms * rows.values).sum()
        tame = all(1 / _FLOAT32_RANGE < size < _FLOAT32_RANGE for size in (squares, weights.sum()))
        near_origin = total / weights.sum() < squares / 2
        table = np.zeros((rows.width, padded(k)), np.float32 if tame and near_origin else np.float64)
        totals = sparse_moves.Totals(table, np.zeros(k), np.zeros(k))
        sparse_moves.enter(rows, weights, labels.astype(np.int32), totals)
        transfers = cls(rows, block, labels, totals)
        transfers._one_cluster = 2 * np.sqrt(total) if transfers._cosine else total / weights.sum()
        return transfers

    @property
    def explained(self) -> float:
        """By how much the error lies below that of a single cluster. Only `among` knows that one."""
        _, norms, weights = self._totals
        worth = 2 * np.sqrt(norms.clip(0)) if self._cosine else norms[weights > 0] / weights[weights > 0]
        return float(worth.sum() - self._one_cluster)

    def between_squares(self) -> np.ndarray:
        """Per cluster, its weight times the squared distance from its mean to that of all rows."""
        table, norms, weights = self._totals
        mean = np.einsum("ij->i", table) / table.dtype.type(weights.sum())
        dots = np.einsum("i,ij->j", mean, table)[: len(weights)]
        return norms / np.where(weights > 0, weights, 1) - 2 * dots + weights * np.square(mean).sum()

    def renew(self, sums: Sums, anchors: np.ndarray) -> bool:
        self._totals = _totals(sums, anchors)
        return False  # a few sweeps gather too little rounding to hide a move

    @property
    def means(self) -> np.ndarray:
        table, _, weights = self._totals
        return np.divide(table.T[: len(weights)], np.where(weights > 0, weights, 1)[:, None], order="C")

    def sweep(self) -> int:
        return sum(self.gain_by_sweep() > 0 for _ in range(_SWEEPS_PER_ROUND))

    def gain_by_sweep(self) -> float:
        """Give every row one turn. Returns the fall in the sum of squared distances."""
        table = self._totals.table
        room = np.empty(table.shape[1], table.dtype), np.empty((2, len(self._totals.weights)))
        rule = self._cosine, _SURE_GAIN[table.dtype]
        return sparse_moves.hartigan_sweep(self._rows, self._weights, self.labels, self._totals, *rule, *room)


def _totals(sums: Sums, anchors: np.ndarray) -> sparse_moves.Totals:
    totals = sums.means(anchors) * sums.weights[:, None]
    norms = np.einsum("ij,ij->i", totals, totals)
    return sparse_moves.Totals(sparse_moves.as_table(totals), norms, sums.weights.copy())


def postings_of(centers: np.ndarray) -> sparse.Postings:
    by_center = compressed(centers)
    by_column, rows = by_center.T.tocsr(), _for_kernels(by_center)
    full = np.flatnonzero(np.diff(by_column.indptr) > _FULL_COLUMN * by_center.shape[0])
    slots = np.full(by_center.shape[1], -1, np.int32)
    slots[full] = np.arange(len(full))
    return sparse.Postings(
        rows,
        _for_kernels(by_column),
        slots,
        sparse_moves.as_table(by_column[full].toarray().T),
        _square_norms(rows),
    )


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
