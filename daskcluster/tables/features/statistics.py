"""Summaries of a column's numbers that merge, and come out the same however the rows are split."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from daskcluster.kernels.tabular import count_rounded, power_sums

# Sums within a batch differ in their last bits with where the batch ends. Rounding the results to this
# many bits of the spread hides that, so that one table gives one scaling in any set of files.
_STABLE_BITS = 32
_LONG = 2**14  # values, from which a column is worth loading compiled loops for
_SIGN = np.int64(-(2**63))


@dataclass(frozen=True)
class Moments:
    """Weighted sums of the powers 0, 1 and 2, as exact fractions so that merging loses nothing."""

    weight: Fraction = Fraction(0)
    total: Fraction = Fraction(0)
    squares: Fraction = Fraction(0)

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None) -> "Moments":
        # Around one of the values, a large offset costs no digits.
        pivot = values[0 if weights is None else weights.argmax()].item()
        unit = 1.0
        with np.errstate(over="ignore"):
            plain = _is_long_and_plain(values, weights)
            sums = power_sums(values, pivot) if plain else _power_sums(offsets(values, pivot), weights)
        if not 1e-200 < sums[1] < 1e200 and (size := float(np.abs(values).max())):
            # Squares of extreme sizes overflow or vanish, but not in units of the largest value.
            unit = math.ldexp(1, math.frexp(size)[1] - 1)
            sums = _power_sums(values / np.float64(unit) - pivot / unit, weights)
        weight = Fraction(len(values) if weights is None else weights.sum().item())
        first, second = Fraction(sums[0]) * Fraction(unit), Fraction(sums[1]) * Fraction(unit) ** 2
        exact = Fraction(pivot)
        return cls(weight, first + weight * exact, second + 2 * exact * first + weight * exact**2)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.weight + other.weight, self.total + other.total, self.squares + other.squares)

    def mean_and_deviation(self, origin: int) -> tuple[float, float]:
        """The mean, counted from `origin`, and the standard deviation."""
        mean = self.total / self.weight
        variance = self.squares / self.weight - mean**2
        if variance <= 0:
            return float(mean - origin), 0.0
        half = (variance.numerator.bit_length() - variance.denominator.bit_length()) // 2
        deviation = stable(math.ldexp(math.sqrt(variance / Fraction(4) ** half), half))
        step = Fraction(2) ** (math.frexp(deviation)[1] - _STABLE_BITS)
        return float(round((mean - origin) / step) * step), deviation


def _is_long_and_plain(values: np.ndarray, weights: np.ndarray | None) -> bool:
    return weights is None and len(values) >= _LONG and values.dtype in (np.float32, np.float64)


def _power_sums(deviations: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    with np.errstate(over="ignore", invalid="ignore"):
        weighted = deviations if weights is None else deviations * weights
        return weighted.sum().item(), np.multiply(weighted, deviations, out=deviations).sum().item()


def stable(value: float) -> float:
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(math.ldexp(fraction, _STABLE_BITS)), exponent - _STABLE_BITS)


def offsets(values: np.ndarray, origin: float) -> np.ndarray:
    """values - origin as new float64; 64-bit integers are subtracted first, as a float holds 53 bits."""
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8 and isinstance(origin, int) and origin:
        high = (values >> 32).astype(np.float64) - (origin >> 32)
        return high * 2.0**32 + ((values & 0xFFFFFFFF).astype(np.float64) - (origin & 0xFFFFFFFF))
    return np.subtract(values, origin, dtype=np.float64)


@dataclass(frozen=True)
class Histogram:
    """Weights by value, for quantiles. Exact while the distinct values fit in `capacity` bins.

    Beyond that, the values lose the fewest last bits that make them fit. That number depends on the set of
    values alone, so any order of merging gives the same bins.
    """

    keys: np.ndarray
    weights: np.ndarray
    dropped_bits: int
    capacity: int

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None, capacity: int) -> "Histogram":
        bits = np.add(values, 0.0, dtype=np.float64).view(np.int64)
        keys = np.where(bits < 0, _SIGN - bits, bits)  # Integers in the order of the floats.
        if weights is None:
            return cls._fitted(np.sort(keys), np.ones(len(keys)), 0, capacity)
        order = np.argsort(keys, kind="stable")
        return cls._fitted(keys[order], weights[order], 0, capacity)

    @classmethod
    def _fitted(cls, keys: np.ndarray, weights: np.ndarray, dropped: int, capacity: int) -> "Histogram":
        # Neighbours stay apart as long as their highest differing bit is kept.
        differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
        more = 0
        if len(differences) >= capacity:
            more = int(np.partition(differences, -capacity)[-capacity]).bit_length()
        starts = np.flatnonzero(np.concatenate([[True], differences >> np.uint64(more) != 0]))
        return cls(keys[starts] >> more, np.add.reduceat(weights, starts), dropped + more, capacity)

    def __add__(self, other: "Histogram") -> "Histogram":
        dropped = max(self.dropped_bits, other.dropped_bits)
        keys = np.concatenate([side.keys >> (dropped - side.dropped_bits) for side in (self, other)])
        order = np.argsort(keys, kind="stable")
        weights = np.concatenate([self.weights, other.weights])
        return self._fitted(keys[order], weights[order], dropped, self.capacity)

    def quantile(self, share: float) -> float:
        """The value with that share of the weight below it; midway, if that falls between two values."""
        ends = np.cumsum(self.weights)
        target = share * ends[-1]
        sides = []
        for nudge in (1 - 1e-12, 1 + 1e-12):
            index = int(np.searchsorted(ends, target * nudge))
            within = min(1.0, max(0.0, 1 - (ends[index] - target) / self.weights[index]))
            width = 2**self.dropped_bits
            key = int(self.keys[index]) * width + int(round(within, 6) * (width - 1))
            sides.append(math.copysign(np.int64(abs(key)).view(np.float64), key))
        return sides[0] / 2 + sides[1] / 2


@dataclass(frozen=True)
class RoundedCounts:
    """Weights by value, with each value rounded to five significant bits, so by 3% at most.

    That is enough to see a distribution's shape. Unlike a `Histogram`, it takes no sorting.
    """

    keys: np.ndarray  # the top 16 bits of a float64
    weights: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None) -> "RoundedCounts":
        if _is_long_and_plain(values, weights):
            count_rounded(values, counts := np.zeros(2**16, np.int64))
            return cls._found(counts, 0)
        keys = values.astype(np.float64, copy=False).view(np.uint64) + np.uint64(2**47)
        keys >>= np.uint64(48)
        return cls._summed(keys.view(np.int64), weights)

    @classmethod
    def _summed(cls, keys: np.ndarray, weights: np.ndarray | None) -> "RoundedCounts":
        least = int(keys.min()) if len(keys) < 2**16 else 0  # spares a short column the empty bins
        return cls._found(np.bincount(keys - least if least else keys, weights), least)

    @classmethod
    def _found(cls, totals: np.ndarray, least: int) -> "RoundedCounts":
        found = np.flatnonzero(totals != 0)
        return cls((found + least).astype(np.uint16), totals[found].astype(np.float64))

    def __add__(self, other: "RoundedCounts") -> "RoundedCounts":
        keys = np.concatenate([self.keys, other.keys], dtype=np.int64)
        return self._summed(keys, np.concatenate([self.weights, other.weights]))

    @property
    def values(self) -> np.ndarray:
        # The largest floats round up to infinity.
        return np.nan_to_num((self.keys.astype(np.uint64) << np.uint64(48)).view(np.float64))


@dataclass(frozen=True)
class Distribution:
    """What a scaling needs to know of one dimension. The parts that it does not need are None."""

    moments: Moments = Moments()
    levels: frozenset[float] | None = frozenset()  # the distinct values; None if there are more than two
    histogram: Histogram | None = None
    rounded: RoundedCounts | None = None

    @classmethod
    def of(
        cls, values: np.ndarray, weights: np.ndarray | None, bins: int = 0, rounded: bool = False
    ) -> "Distribution":
        if not len(values):
            return cls()
        return cls(
            Moments.of(values, weights),
            _two_levels(values),
            Histogram.of(values, weights, bins) if bins else None,
            RoundedCounts.of(values, weights) if rounded else None,
        )

    def __add__(self, other: "Distribution") -> "Distribution":
        if not (self.moments.weight and other.moments.weight):
            return self if self.moments.weight else other
        levels = self.levels and other.levels and self.levels | other.levels
        return Distribution(
            self.moments + other.moments,
            levels if levels and len(levels) <= 2 else None,
            self.histogram and other.histogram and self.histogram + other.histogram,
            self.rounded and other.rounded and self.rounded + other.rounded,
        )


def _two_levels(values: np.ndarray) -> frozenset[float] | None:
    if len(set(values[:16].tolist())) > 2:  # which settles it for ordinary measurements
        return None
    low, high = values.min(), values.max()
    return frozenset({low.item(), high.item()}) if ((values == low) | (values == high)).all() else None
