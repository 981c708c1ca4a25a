"""Sums that do not depend on the order of addition, and so not on chunks, threads or workers.

Each term is split into limbs that lie on fixed grids, coarse enough that no sum of them is ever rounded
(pre-rounding, after Demmel and Nguyen, "Parallel Reproducible Summation", 2015). A term can therefore be
taken out again without a trace. Squared distances, whose range is not known beforehand, are added as
integers, in one bin per exponent.
"""

import math
from typing import NamedTuple

import numpy as np

from daskcluster.kernels.data import Data, factor_of, square_to, weight_of
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.simd import add_in_limbs, bits_of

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
    _bin_all(np.array(terms, np.float64), bins)
    return bins


def total_of(bins: np.ndarray) -> float:
    used = np.flatnonzero(bins)
    return math.fsum(bins.take(used) * _BIN_VALUES.take(used))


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
        return Sums(*(whole - out + new for whole, out, new in zip(self, left, joined, strict=True)))

    def means(self, previous: np.ndarray) -> np.ndarray:
        """Each cluster's mean, or its row of `previous` if it has no weight. Exact for equal rows."""
        weights, totals = self.weights[:, None], self.limbs[:, :, :-1]
        divisors = np.where(weights > 0, weights, 1)
        # Long division: the quotient's first 20 bits leave an exact remainder, which gives the others.
        leading = ((totals.sum(axis=1) / divisors).view(np.int64) & -(2**33)).view(np.float64)
        remainder = sum(totals.swapaxes(0, 1), -leading * weights)
        return np.where(weights > 0, leading + remainder / divisors, previous)


class Ledger(NamedTuple):
    """Sums, with all that it takes to enter a row in them."""

    sums: Sums
    grid: np.ndarray
    anchors: np.ndarray

    @classmethod
    def open(cls, anchors: np.ndarray, grid: np.ndarray) -> "Ledger":
        return cls(Sums.zero(len(anchors), grid), grid, np.array(anchors, np.float64, order="C"))

    def reanchored(self, anchors: np.ndarray, data: Data, labels: np.ndarray) -> "Ledger":
        """The same rows with their distances measured anew, to other anchors."""
        ledger = self._replace(anchors=np.array(anchors, np.float64, order="C"))
        ledger.sums.squares[:] = 0
        _measure_all(data, labels, ledger.anchors, ledger.sums.squares)
        return ledger


def sums_of(data: Data, labels: np.ndarray, anchors: np.ndarray, grid: np.ndarray) -> Sums:
    """The sums of rows whose clusters are given."""
    ledger = Ledger.open(anchors, grid)
    _enter_all(data, np.array(labels, np.int32), ledger)
    return ledger.sums


@helper
def enter(data: Data, i: int, j: int, sign: int, ledger: Ledger) -> None:
    """Add row i to cluster j, or with a sign of -1 take it out."""
    grid, limbs, weight = ledger.grid, ledger.sums.limbs, weight_of(data, i)
    _add_square(weight * square_to(data, i, ledger.anchors, j), sign, ledger.sums.squares)
    add_in_limbs(data.values, i, sign * weight * factor_of(data, i), grid, limbs, j)
    cluster, last, rest = np.uint64(j), np.uint64(grid.shape[1] - 1), sign * weight
    ledger.sums.sizes[cluster] += sign
    for limb in range(grid.shape[0] if data.weights.size else 1):
        part = (rest + grid[limb, last]) - grid[limb, last]
        limbs[cluster, limb, last] += part
        rest -= part


@helper
def _add_square(square: float, sign: int, squares: np.ndarray) -> None:
    bits = bits_of(square)
    exponent = (bits >> 52) & 2047
    mantissa = (bits & (2**52 - 1)) | (2**52 if exponent else 0)
    squares[exponent, 0] += sign * (mantissa & (2**_HALF - 1))
    squares[exponent, 1] += sign * (mantissa >> _HALF)


@kernel
def _bin_all(terms: np.ndarray, bins: np.ndarray) -> None:
    for i in range(terms.size):
        _add_square(terms[i], np.int64(1), bins)


@kernel
def _measure_all(data: Data, labels: np.ndarray, anchors: np.ndarray, squares: np.ndarray) -> None:
    for i in range(labels.size):
        _add_square(
            weight_of(data, i) * square_to(data, i, anchors, np.int64(labels[i])), np.int64(1), squares
        )


@kernel
def _enter_all(data: Data, labels: np.ndarray, ledger: Ledger) -> None:
    for i in range(labels.size):
        enter(data, i, np.int64(labels[i]), np.int64(1), ledger)
