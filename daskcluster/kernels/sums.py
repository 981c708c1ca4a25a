"""Sums that do not depend on the order of addition, and so not on chunks, threads or workers.

Each term is split into parts (limbs) on fixed grids, coarse enough that no sum of them is ever rounded
(pre-rounding, after Demmel and Nguyen, "Parallel Reproducible Summation", 2015). A term can therefore be
taken out again without a trace. Squared distances, whose range is not known beforehand, are added as
integers, in one bin per exponent.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from daskcluster.kernels.data import Data, factor_of, square_to, weight_of
from daskcluster.kernels.jit import kernel
from daskcluster.kernels.nearest import distances_to
from daskcluster.kernels.simd import add_in_limbs, bits_of, prefetch_row

_AHEAD = 16  # rows to prefetch
_SLAB = 256  # clusters, added at once so that temporary arrays stay small
_HALF = 26  # a mantissa is added in two halves, which leaves room for 2^36 rows
_LEADING = -(2**33)  # masks all but the first 20 bits of a mantissa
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
    return (numbers.view(np.int64) & _LEADING).view(np.float64)


@dataclass(frozen=True, eq=False)
class TouchedLimbs:
    """The limbs of only those clusters that have rows. To NumPy, they are those of all clusters."""

    touched: np.ndarray  # per cluster, whether it has a row of `values`
    values: np.ndarray

    def __array__(self, dtype: None = None, copy: None = None) -> np.ndarray:
        return self.values if self.touched.all() else self._spread_over(np.ones_like(self.touched))

    def __add__(self, other: "TouchedLimbs | np.ndarray") -> "TouchedLimbs | np.ndarray":
        if not isinstance(other, TouchedLimbs):
            return other + np.asarray(self)
        touched = self.touched | other.touched
        values, places = self._spread_over(touched), np.flatnonzero(other.touched[touched])
        for first in range(0, len(places), _SLAB):
            values[places[first : first + _SLAB]] += other.values[first : first + _SLAB]
        return TouchedLimbs(touched, values)

    def __sizeof__(self) -> int:
        return self.touched.nbytes + self.values.nbytes

    def _spread_over(self, touched: np.ndarray) -> np.ndarray:
        values = np.zeros((np.count_nonzero(touched), *self.values.shape[1:]))
        values[self.touched[touched]] = self.values
        return values


class Sums(NamedTuple):
    """What Lloyd's map step adds up. Sums of different rows add field by field."""

    sizes: np.ndarray  # rows per cluster
    limbs: np.ndarray  # clusters x limbs x (the weighted features, then the weight); or TouchedLimbs
    squares: np.ndarray  # the weighted squared distances of the rows to their clusters' anchors, in bins

    @classmethod
    def zero(cls, k: int, grid: np.ndarray) -> "Sums":
        return cls(np.zeros(k, np.int64), np.zeros((k, *grid.shape)), np.zeros((2048, 2), np.int64))

    @property
    def weights(self) -> np.ndarray:
        return np.asarray(self.limbs)[:, :, -1].sum(axis=1)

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
        means = np.array(previous, np.float64, order="C")
        _divide(np.require(self.limbs, requirements=["C", "W"]), means)
        return means

    def for_all_clusters(self) -> "Sums":
        """The same sums, in the form that is quickest to read."""
        return self._replace(limbs=np.asarray(self.limbs)) if isinstance(self.limbs, TouchedLimbs) else self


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
        self._enter_at(clusters, data, rows, clusters, sign)

    def _enter_at(
        self, places: np.ndarray, data: Data, rows: np.ndarray, clusters: np.ndarray, sign: int
    ) -> None:
        squares = np.empty(len(rows))
        _enter(data, rows, clusters, places, sign, self, squares)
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


def touched_sums(data: Data, labels: np.ndarray, anchors: np.ndarray, grid: np.ndarray) -> Sums:
    """`sums_of`, whose limbs take memory and travel only for the clusters that have rows."""
    touched = np.bincount(labels, minlength=len(anchors)) > 0
    sums = Sums.zero(int(touched.sum()), grid)._replace(sizes=np.zeros(len(anchors), np.int64))
    ledger = Ledger(sums, grid, np.require(anchors, np.float64, ["C", "W"]))
    places = (np.cumsum(touched, dtype=np.int32) - 1)[labels]
    ledger._enter_at(places, data, np.arange(len(labels)), labels, 1)
    return sums._replace(limbs=cast(np.ndarray, TouchedLimbs(touched, sums.limbs)))


@kernel
def _enter(
    data: Data,
    rows: np.ndarray,
    clusters: np.ndarray,
    places: np.ndarray,
    sign: int,
    ledger: Ledger,
    squares: np.ndarray,
) -> None:
    """Update sizes, and the limbs at `places`. Weighted squared distances to the anchors go to `squares`."""
    grid, limbs, last = ledger.grid, ledger.sums.limbs, np.uint64(ledger.grid.shape[1] - 1)
    for t in range(rows.size):
        prefetch_row(data.values, rows[np.uint64(min(t + _AHEAD, rows.size - 1))])
        i, j, place = np.uint64(rows[t]), np.uint64(clusters[t]), np.uint64(places[t])
        weight = weight_of(data, i)
        squares[t] = weight * square_to(data, i, ledger.anchors, j)
        rest = sign * weight
        add_in_limbs(data.values, i, rest * factor_of(data, i), grid, limbs, place)
        ledger.sums.sizes[j] += sign
        if data.weights.size:
            for limb in range(grid.shape[0]):
                part = (rest + grid[limb, last]) - grid[limb, last]
                limbs[place, limb, last] += part
                rest -= part
        else:
            limbs[place, 0, last] += rest


@kernel
def _divide(limbs: np.ndarray, means: np.ndarray) -> None:
    """Long division: a quotient's first 20 bits leave an exact remainder, which gives the others."""
    for j in range(len(limbs)):
        weight = 0.0
        for limb in range(limbs.shape[1]):
            weight += limbs[j, limb, -1]
        for f in range(means.shape[1] if weight > 0 else 0):
            total = limbs[j, 0, f]
            for limb in range(1, limbs.shape[1]):
                total += limbs[j, limb, f]
            leading = np.int64(bits_of(total / weight) & _LEADING).view(np.float64)
            remainder = -leading * weight
            for limb in range(limbs.shape[1]):
                remainder += limbs[j, limb, f]
            means[j, f] = leading + remainder / weight


@kernel
def _add_to_bins(terms: np.ndarray, sign: int, bins: np.ndarray) -> None:
    for i in range(terms.size):
        bits = bits_of(terms[i])
        exponent = (bits >> 52) & 2047
        mantissa = (bits & (2**52 - 1)) | (2**52 if exponent else 0)
        bins[exponent, 0] += sign * (mantissa & (2**_HALF - 1))
        bins[exponent, 1] += sign * (mantissa >> _HALF)
