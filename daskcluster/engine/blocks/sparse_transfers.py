"""Hartigan's moves of sparse rows among clusters."""

from typing import NamedTuple, Self

import numpy as np

from daskcluster.kernels import sparse_moves, sparse_rows
from daskcluster.kernels.sparse import Csr
from daskcluster.kernels.sparse_moves import Totals
from daskcluster.kernels.sparse_simd import new_table
from daskcluster.kernels.sums import Sums

_SURE_GAIN = {np.dtype(np.float64): 1e-12, np.dtype(np.float32): 1e-6}  # of a row's size, for a move
_FLOAT32_RANGE = 1e9
_SWEEPS_PER_ROUND = 4
_FAR = 100  # a cluster whose squared norm is this many times the median would drag the mean away


class SparseTransfers:
    """A block's rows in clusters. A row labelled -1 has none yet."""

    def __init__(
        self, rows: Csr, weights: np.ndarray, cosine: bool, labels: np.ndarray, totals: Totals
    ) -> None:
        self._rows, self._weights, self._cosine = rows, weights, cosine
        self.labels, self.totals = labels.astype(np.int32), totals

    def renew(self, sums: Sums, anchors: np.ndarray) -> bool:
        self.totals = totals_of(sums, anchors)
        return False  # a few sweeps gather too little rounding to hide a move

    @property
    def means(self) -> np.ndarray:
        table, _, weights = self.totals
        return np.divide(table.T[: len(weights)], np.where(weights > 0, weights, 1)[:, None], order="C")

    def sweep(self) -> int:
        return sum(self.gain_by_sweep() > 0 for _ in range(_SWEEPS_PER_ROUND))

    def gain_by_sweep(self) -> float:
        """Give every row one turn. Returns the fall in the sum of squared distances."""
        table = self.totals.table
        room = new_table(3, table.shape[1], table.dtype)
        rule = self._cosine, _SURE_GAIN[table.dtype]
        return sparse_moves.hartigan_sweep(
            self._rows, self._weights, self.labels, self.totals, *rule, room[0], room[1:]
        )


def totals_of(sums: Sums, anchors: np.ndarray) -> Totals:
    totals = sums.means(anchors) * sums.weights[:, None]
    return Totals(sparse_moves.as_table(totals), np.einsum("ij,ij->i", totals, totals), sums.weights.copy())


class Shuffled(NamedTuple):
    """Rows for a search on them alone: over the columns in use, and in float32 where that is enough."""

    rows: Csr
    weights: np.ndarray
    cosine: bool
    total_norm: np.ndarray  # the squared norm of the rows' weighted sum
    squares: float  # the weighted sum of their squared norms

    @classmethod
    def of(cls, rows: Csr, weights: np.ndarray, cosine: bool, order: np.ndarray) -> Self:
        squares = sparse_rows.column_totals(rows, weights, total := np.zeros(rows.width))
        sizes = squares, weights.sum(), weights.min(where=weights > 0, initial=1)
        tame = all(1 / _FLOAT32_RANGE < size < _FLOAT32_RANGE for size in sizes)
        near_origin = (total_norm := np.square(total).sum(keepdims=True))[0] / weights.sum() < squares / 2
        values = np.empty(len(rows.values), np.float32 if tame and near_origin else np.float64)
        copy = Csr(np.zeros_like(rows.starts), np.empty_like(rows.columns), values, 0)
        width = sparse_rows.rearrange(rows, order, np.full(rows.width, -1, np.int32), copy)
        return cls(copy._replace(width=width), weights[order], cosine, total_norm, squares)

    def partition(self, k: int, labels: np.ndarray) -> SparseTransfers:
        totals = Totals(new_table(self.rows.width, k, self.rows.values.dtype), np.zeros(k), np.zeros(k))
        transfers = SparseTransfers(self.rows, self.weights, self.cosine, labels, totals)
        sparse_moves.enter(self.rows, self.weights, transfers.labels, totals)
        return transfers

    def error(self, totals: Totals) -> float:
        """The sum of squared distances, once every row has a cluster."""
        return self._error(totals.norms, totals.weights)

    @property
    def spread(self) -> float:
        """The error of a single cluster."""
        return self._error(self.total_norm, self.weights.sum(keepdims=True))

    def _error(self, norms: np.ndarray, weights: np.ndarray) -> float:
        if self.cosine:
            return float(2 * (self.squares - np.sqrt(norms.clip(0)).sum()))
        return float(self.squares - (norms[weights > 0] / weights[weights > 0]).sum())


def between_squares(totals: Totals) -> np.ndarray:
    """Per cluster, its weight times the squared distance from its mean to that of all ordinary clusters."""
    table, norms, weights = totals
    k, mean_norms = len(weights), norms.clip(0) / np.where(weights > 0, weights, 1) ** 2
    ordinary = mean_norms <= _FAR * np.quantile(
        mean_norms, 0.5, weights=weights.clip(0), method="inverted_cdf"
    )
    mean = np.einsum("ij,j->i", table[:, :k], (ordinary / weights[ordinary].sum()).astype(table.dtype))
    return weights * (mean_norms + np.square(mean).sum()) - 2 * np.einsum("i,ij->j", mean, table)[:k]
