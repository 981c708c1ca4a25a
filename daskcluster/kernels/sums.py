"""Sums that do not depend on the order of addition, and so not on chunks, threads or workers.

Each term is split into parts (limbs) on fixed grids, coarse enough that no sum of them is ever rounded
(pre-rounding, after Demmel and Nguyen, "Parallel Reproducible Summation", 2015). A term can therefore be
taken out again without a trace. Squared distances, whose range is not known beforehand, are added as
integers, in one bin per exponent.
"""

import math
from typing import NamedTuple

import numpy as np

from daskcluster.kernels.data import Data, factor_of, square_to, weight_of
from daskcluster.kernels.jit import kernel
from daskcluster.kernels.nearest import distances_to
from daskcluster.kernels.simd import add_in_limbs, bits_of, prefetch_row

_AHEAD = 16  # rows to prefetch
_HALF = 26  # a mantissa is added in two halves, which leaves room for 2^36 rows
_BIN_VALUES = np.ldexp(1.0, np.minimum(np.maximum(np.arange(2048), 1)[:, None] - 1075 + [0, _HALF], 1000))


def make_grid(largest: np.ndarray, smallest: np.ndarray, digits: int, n_terms: int) -> np.ndarray:
    """Per limb and column, the constant whose addition rounds a term to that limb's grid.

    There are enough limbs for all `digits` of a column's smallest term.
    """
    headroom = max(int(n_terms).bit_length(), 2)
    bits = 52 - headroom
    top = np.frexp(largest)[1]
    span = np.where(largest > 0, top - np.frexp(np.minimum(smallest, largest))[1], 0)
    n_limbs = -(-(span.max() + digits) // bits)
    return np.ldexp(1.5, np.maximum(top + headroom - bits * np.arange(n_limbs)[:, None], -1020))


def bins_of(terms: np.ndarray) -> np.ndarray:
    """The exact sum of non-negative terms, as an array that adds to others of its kind."""
    bins = np.zeros(_BIN_VALUES.shape, np.int64)
    _add_to_bins(np.require(terms, np.float64, ["C", "W"]), 1, bins)
    return bins


def total_of(bins: np.ndarray) -> float:
    used = np.flatnonzero(bins != 0)
    return math.fsum(bins.take(used) * _BIN_VALUES.take(used))


def leading_bits(numbers: np.ndarray) -> np.ndarray:
    """The numbers cut to their first 20 bits."""
    return (numbers.view(np.int64) & -(2**33)).view(np.float64)


class Sums(NamedTuple):
    """What Lloyd's map step adds up. Sums of different rows add field by field."""

    sizes: np.ndarray  # rows per cluster
    limbs: np.ndarray  # clusters x limbs x (the weighted features, then the weight)
    squares: np.ndarray  # the weighted squared distances of the rows to their clusters' anchors, in bins

    @classmethod
    def zero(cls, k: int, grid: np.ndarray) -> "Sums":
        return cls(np.zeros(k, np.int64), np.zeros((k, *grid.shape)), np.zeros((2048, 2), np.int64))

    @property
    def weights(self) -> np.ndarray:
        return self.limbs[:, :, -1].sum(axis=1)

    @property
    def error(self) -> float:
        return total_of(self.squares)

    def error_above(self, limit: float) -> float:
        """The part of `error` that comes from rows whose own is above about `limit`."""
        first_bin = math.frexp(limit)[1] + 1023 if limit else 0
        return total_of(self.squares * (np.arange(len(self.squares)) >= first_bin)[:, None])

    def after_move(self, left: "Sums", joined: "Sums") -> "Sums":
        """These sums once some rows have `left` their clusters and `joined` others."""
        return type(self)(*(whole - out + new for whole, out, new in zip(self, left, joined, strict=True)))

    def means(self, previous: np.ndarray) -> np.ndarray:
        """Each cluster's mean, or its row of `previous` if it has no weight. Exact for equal rows."""
        weights, totals = self.weights[:, None], self.limbs[:, :, :-1]
        divisors = np.where(weights > 0, weights, 1)
        # Long division: the quotient's first 20 bits leave an exact remainder, which gives the others.
        leading = leading_bits(totals.sum(axis=1) / divisors)
        remainder = sum(totals.swapaxes(0, 1), -leading * weights)
        return np.where(weights > 0, leading + remainder / divisors, previous)


class Ledger(NamedTuple):
    """Sums, with the grid and the anchors needed to add or remove a row."""

    sums: Sums
    grid: np.ndarray
    anchors: np.ndarray

    @classmethod
    def open(cls, anchors: np.ndarray, grid: np.ndarray) -> "Ledger":
        return cls(Sums.zero(len(anchors), grid), grid, np.array(anchors, np.float64, order="C"))

    def enter(self, data: Data, rows: np.ndarray, clusters: np.ndarray, sign: int = 1) -> None:
        """Add rows to their clusters, or with a sign of -1 take them out."""
        squares = np.empty(len(rows))
        _enter(data, rows, clusters, sign, self, squares)
        _add_to_bins(squares, sign, self.sums.squares)

    def reanchored(self, anchors: np.ndarray, data: Data, labels: np.ndarray) -> "Ledger":
        """The same rows with their distances measured anew, to other anchors."""
        squares = distances_to(data, anchors, labels)
        bins = bins_of(squares * data.weights if data.weights.size else squares)
        return Ledger(self.sums._replace(squares=bins), self.grid, np.array(anchors, np.float64, order="C"))


def sums_of(data: Data, labels: np.ndarray, anchors: np.ndarray, grid: np.ndarray) -> Sums:
    """The sums of rows whose clusters are given."""
    ledger = Ledger.open(anchors, grid)
    ledger.enter(data, np.arange(len(labels)), np.array(labels, np.int32))
    return ledger.sums


@kernel
def _enter(
    data: Data, rows: np.ndarray, clusters: np.ndarray, sign: int, ledger: Ledger, squares: np.ndarray
) -> None:
    """Update sizes and limbs. The rows' weighted squared distances to the anchors go to `squares`."""
    grid, limbs, last = ledger.grid, ledger.sums.limbs, np.uint64(ledger.grid.shape[1] - 1)
    for t in range(rows.size):
        prefetch_row(data.values, rows[np.uint64(min(t + _AHEAD, rows.size - 1))])
        i, j = np.uint64(rows[t]), np.uint64(clusters[t])
        weight = weight_of(data, i)
        squares[t] = weight * square_to(data, i, ledger.anchors, j)
        rest = sign * weight
        add_in_limbs(data.values, i, rest * factor_of(data, i), grid, limbs, j)
        ledger.sums.sizes[j] += sign
        if data.weights.size:
            for limb in range(grid.shape[0]):
                part = (rest + grid[limb, last]) - grid[limb, last]
                limbs[j, limb, last] += part
                rest -= part
        else:
            limbs[j, 0, last] += rest


@kernel
def _add_to_bins(terms: np.ndarray, sign: int, bins: np.ndarray) -> None:
    for i in range(terms.size):
        bits = bits_of(terms[i])
        exponent = (bits >> 52) & 2047
        mantissa = (bits & (2**52 - 1)) | (2**52 if exponent else 0)
        bins[exponent, 0] += sign * (mantissa & (2**_HALF - 1))
        bins[exponent, 1] += sign * (mantissa >> _HALF)
