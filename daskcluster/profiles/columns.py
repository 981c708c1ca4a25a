"""Each cluster's values in the input's own columns, clustered or not: means, shares, medians and ranges.

Means and shares are added up over all rows. Quantiles and histograms come from a sample of each cluster.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from daskcluster.profiles.whole_numbers import whole_or_half
from daskcluster.wording import number

QUANTILES = (0.05, 0.5, 0.95)
_BINS = 24
_TAIL = 0.005  # the share of the rows, at each end, that a histogram's range leaves out
_LONG_TAIL = 12  # a range over this many times the interquartile range is drawn on a log-like scale
_MOST_STRETCH = 1e6
_SCALING_ERROR = 2e-6  # of the largest value


class NumberTotals(NamedTuple):
    """Per cluster, over the rows that have a value."""

    weights: np.ndarray
    sums: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, labels: np.ndarray, weights: np.ndarray, k: int) -> "NumberTotals":
        """`values` has NaN where one is missing."""
        present = np.isfinite(values)
        if not present.all():
            values, labels, weights = values[present], labels[present], weights[present]
        return cls(np.bincount(labels, weights, k), np.bincount(labels, weights * values, k))

    @property
    def means(self) -> np.ndarray:
        """Of each cluster, and last of all rows. NaN where there is no value."""
        with np.errstate(invalid="ignore"):
            return np.append(self.sums, self.sums.sum()) / np.append(self.weights, self.weights.sum())


class Sampled(NamedTuple):
    """One column's values in a sample of each cluster, weighted to stand for all rows."""

    values: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class NumberProfile:
    """Arrays have a row for each cluster, and a last one for all rows."""

    name: str
    clustered: bool
    means: np.ndarray
    quantiles: np.ndarray  # a column for each of QUANTILES
    resolution: float  # how much the values vary within a cluster, which tells the digits worth showing
    separation: float  # the part of the variance that lies between the clusters
    sample: Sampled  # by rising value
    levels: Sequence[str] = ()  # the words that 1, 2, 3... stand for

    @classmethod
    def of(
        cls, name: str, clustered: bool, means: np.ndarray, sample: Sampled, levels: Sequence[str] = ()
    ) -> "NumberProfile":
        usable = np.flatnonzero(np.isfinite(sample.values) & (sample.weights > 0))
        order = usable[np.argsort(sample.values[usable])]
        values, labels, weights = sample = Sampled(*(array[order] for array in sample))
        k = len(means) - 1
        quantiles = np.vstack([_quantiles(sample, k, QUANTILES), _overall_quantiles(sample, QUANTILES)])
        if _are_whole(values):
            quantiles = np.round(2 * quantiles) / 2
        if not len(values) or values[0] == values[-1]:
            return cls(name, clustered, means, quantiles, 0, 0, sample, levels)
        unit = max(abs(values[0]), abs(values[-1]))  # so that no square overflows
        values = values / unit - values[len(values) // 2] / unit
        own = NumberTotals.of(values, labels, weights, k).means
        within, total = (np.average((values - mean) ** 2, weights=weights) for mean in (own[labels], own[-1]))
        spread = float(np.sqrt(within or total) * unit)
        return cls(
            name,
            clustered,
            means,
            quantiles,
            spread,
            float(1 - within / total) if total else 0,
            sample,
            levels,
        )

    @cached_property
    def is_whole(self) -> bool:
        return _are_whole(self.sample.values)

    def text(self, quantile: float) -> str:
        if self.levels:
            return self.levels[int(np.clip(round(quantile), 1, len(self.levels))) - 1]
        return whole_or_half(quantile) if self.is_whole else number(quantile, self.resolution)

    def histograms(self, clusters: Sequence[int]) -> np.ndarray:
        """For each of these clusters and then for all rows, the shares in bins that they have in common."""
        values, labels, weights = self.sample
        low, first, third, high = _overall_quantiles(self.sample, (_TAIL, 0.25, 0.75, 1 - _TAIL))[0] / 2
        if not high > low:
            return np.zeros((len(clusters) + 1, 1))
        places = (np.clip(values / 2, low, high) - low) / (high - low)
        # Few whole numbers get a bin each, as unequal numbers of them per bin would draw a comb.
        whole = high - low < _BINS and self.is_whole
        if (high - low) / _LONG_TAIL > third - first > 0 and not whole:
            stretch = 4 * min((high - low) / (third - first), _MOST_STRETCH)
            places = np.arcsinh(stretch * places) / np.arcsinh(stretch)
        count = round(2 * (high - low)) + 1 if whole else _BINS
        bins = np.minimum(places * count, count - 1).astype(int)
        chosen = [*(labels == cluster for cluster in clusters), slice(None)]
        counts = np.array([np.bincount(bins[rows], weights[rows], count) for rows in chosen])
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)


@dataclass(frozen=True, eq=False)
class CategoryProfile:
    name: str
    clustered: bool
    categories: list[str]
    shares: np.ndarray  # a row for each cluster and a last one for all rows, and a column per category
    separation: float  # the part of the variance of the `telling` category that lies between the clusters
    telling: int  # the category that differs most among the clusters; of two, the rarer

    @classmethod
    def of(cls, name: str, clustered: bool, weights: dict[str, np.ndarray]) -> "CategoryProfile":
        """`weights` has each category's weight in each cluster."""
        categories = sorted(weights, key=natural_order)
        table = np.column_stack([weights[category] for category in categories])
        table = np.vstack([table, table.sum(axis=0)])
        totals = table.sum(axis=1)
        with np.errstate(invalid="ignore"):
            shares = table / totals[:, None]
            between = totals[:-1] @ np.nan_to_num(shares[:-1] - shares[-1]) ** 2 / totals[-1]
            separations = np.nan_to_num(between / (shares[-1] * (1 - shares[-1])), posinf=0)
        telling = int(shares[-1].argmin() if len(categories) == 2 else between.argmax())
        return cls(name, clustered, categories, shares, float(separations[telling]), telling)


ColumnProfile = NumberProfile | CategoryProfile


def natural_order(text: str) -> list[str | int]:
    """A key that sorts "2 rooms" before "10 rooms"."""
    return [
        int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]+)", text.casefold()))
    ]


def _are_whole(rising: np.ndarray) -> bool:
    """Whether the values are whole numbers, but for the rounding of their scaling, which may be float32's."""
    if not len(rising) or not (largest := max(abs(rising[0]), abs(rising[-1]))) > 0.5 or largest > 2**52:
        return False
    return bool(abs(rising - rising.round()).max() <= min(_SCALING_ERROR * largest, 0.01))


def _overall_quantiles(sample: Sampled, shares: Sequence[float]) -> np.ndarray:
    return _quantiles(sample._replace(labels=np.zeros_like(sample.labels)), 1, shares)


def _quantiles(sample: Sampled, k: int, shares: Sequence[float]) -> np.ndarray:
    """Per cluster, the values with these shares of the weight below them; midway, if between two values."""
    order = np.argsort(sample.labels.astype(np.min_scalar_type(k)), kind="stable")
    values, labels, weights = (array[order] for array in sample)
    totals, found = np.bincount(labels, weights, k), np.full((k, len(shares)), np.nan)
    (present,) = np.nonzero(totals)
    # Each cluster's weights are scaled to add up to 1, so the n-th cluster spans n to n + 1.
    ends, targets = np.cumsum(weights / totals[labels]), np.arange(len(present))[:, None] + shares
    found[present] = sum(values[np.searchsorted(ends, targets + nudge)] / 2 for nudge in (-1e-9, 1e-9))
    return found
