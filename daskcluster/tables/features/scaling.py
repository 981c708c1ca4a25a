"""From a column's profile to its feature's center and spread."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from daskcluster.tables.features.columns import ColumnProfile
from daskcluster.tables.features.kinds import (
    FLAG_WORDS,
    Category,
    Coordinates,
    Feature,
    Flag,
    Number,
    Ordinal,
    Scaling,
    Vector,
    compress,
    is_numeral,
    word_key,
)
from daskcluster.tables.features.options import Scale
from daskcluster.tables.features.statistics import Distribution, Moments, RoundedCounts, stable

# A tail is heavy if the sizes of the values other than 0 are more skewed than an exponential distribution,
# and the largest is many times the median. Lower limits compress more; bounded scores such as a pixel's
# brightness then lose by it.
_HEAVY_SKEWNESS = 2
_HEAVY_REACH = 10
# A deviation of this many rounding errors, or fewer, is that of a constant.
_ROUNDING_NOISE = 4


def measured(
    feature: Feature, profile: ColumnProfile, scale: Scale, earlier: Feature | None
) -> Feature | None:
    """The feature, fitted to its column; None if that has no values. It keeps the scaling of `earlier`."""
    earlier = earlier if _is_alike(earlier, feature) else None
    if isinstance(feature, Category):
        return _one_hot(
            feature, profile, earlier.scaling if earlier else "mismatch" if scale == "auto" else "none"
        )
    dimensions = _dimensions(feature, profile)
    if not dimensions or not all(each.moments.weight for each in dimensions):
        return None
    if isinstance(feature, Coordinates):
        return _on_the_globe(
            feature, dimensions, earlier.scaling if earlier else "none" if scale == "none" else "standard"
        )
    if isinstance(feature, Number):
        low, high = profile.lowest.value, -profile.highest.value
        wide = isinstance(low, int) and max(-low, high) > 2**53
        unit = max(profile.units, default="") or feature.unit
        feature = replace(
            feature, origin=int(low) if wide else 0, unit=unit, knee=feature.knee if earlier else 0.0
        )
    # Whole numbers have no rounding errors, as long as their type can tell each from the next.
    exact = profile.whole and not isinstance(feature, Vector)
    exact = exact and profile.precision * max(-profile.lowest.value, -profile.highest.value) <= 1
    precision = 0 if exact else profile.precision
    if earlier:
        feature = replace(feature, scaling=earlier.scaling)
    elif scale == "auto":
        feature = _with_auto_scaling(feature, dimensions[0], precision)
    else:
        feature = replace(feature, scaling=scale)
    return _scaled(feature, dimensions, precision, earlier)


def _is_alike(earlier: Feature | None, feature: Feature) -> bool:
    """Whether an earlier feature's way of scaling applies. A flag that never varied may have been none."""
    if isinstance(earlier, Number) and isinstance(feature, Number):
        return earlier.knee == feature.knee and not (isinstance(earlier, Flag) and earlier.mean[0] in (0, 1))
    if isinstance(earlier, Ordinal) and isinstance(feature, Ordinal):
        return earlier.levels == feature.levels
    return type(earlier) is type(feature)


def _is_constant(mean: float, deviation: float, precision: float) -> bool:
    return deviation <= _ROUNDING_NOISE * precision * abs(mean)


def _dimensions(feature: Feature, profile: ColumnProfile) -> list[Distribution]:
    """Words that stand for numbers get their distribution from the counts of their spellings."""
    if not (isinstance(feature, Ordinal) or (isinstance(feature, Flag) and profile.words)):
        return profile.dimensions
    codes = feature.ranks if isinstance(feature, Ordinal) else FLAG_WORDS
    counts = _merged(profile.categories or Counter(), numeric=True)[0]
    known = sorted(counts.keys() & codes.keys())
    values, weights = np.array([codes[key] for key in known]), np.array([float(counts[key]) for key in known])
    return [Distribution.of(values, weights, bins=len(known) + 1)]


def _with_auto_scaling(feature: Feature, distribution: Distribution, precision: float) -> Feature:
    if isinstance(feature, Vector):
        return replace(feature, scaling="none")
    if _is_constant(*distribution.moments.mean_and_deviation(feature.origin), precision):
        return replace(feature, scaling="standard")
    levels = feature.levels if isinstance(feature, Ordinal) else distribution.levels or ()
    if len(levels) == 2:
        return replace(feature, scaling="two-valued")
    if isinstance(feature, Number) and distribution.rounded and not feature.origin:
        knee = _knee_of_heavy_tail(distribution.rounded)
        return replace(feature, scaling="compressed" if knee else "standard", knee=knee)
    return replace(feature, scaling="standard")


def _knee_of_heavy_tail(counts: RoundedCounts) -> float:
    """The lower quartile of the sizes, if compressing from there at least halves their skewness; else 0.

    Zeros are left aside: a column can be skewed merely for being 0 in most rows.
    """
    sizes = np.abs(counts.values)
    order = np.argsort(sizes)[np.count_nonzero(sizes == 0) :]
    if not len(order):
        return 0.0
    sizes, weights = sizes[order], counts.weights[order]
    ends = np.cumsum(weights)
    # The nudge keeps a quantile that falls between two values from turning on the weights' last bits.
    quartile, median = sizes[np.searchsorted(ends, np.array([0.25, 0.5]) * ends[-1] * (1 - 1e-12))].tolist()
    if sizes[-1] < _HEAVY_REACH * median:
        return 0.0
    before, after = _skewness(sizes / sizes[-1], weights), _skewness(compress(sizes, quartile), weights)
    return quartile if before > _HEAVY_SKEWNESS and after < before / 2 else 0.0


def _skewness(values: np.ndarray, weights: np.ndarray) -> float:
    deviations = values - np.average(values, weights=weights)
    return float(
        np.average(deviations**3, weights=weights) / np.average(deviations**2, weights=weights) ** 1.5
    )


def _scaled(
    feature: Feature, dimensions: list[Distribution], precision: float, earlier: Feature | None
) -> Feature:
    rows = []
    for index, each in enumerate(dimensions):
        moments = each.moments
        if feature.scaling == "compressed" and each.rounded:
            moments = Moments.of(feature.encode(each.rounded.values), each.rounded.weights)
        mean, deviation = moments.mean_and_deviation(feature.origin)
        center, spread = mean, deviation
        if feature.scaling == "robust" and each.histogram:
            low, median, high = (each.histogram.quantile(share) for share in (0.25, 0.5, 0.75))
            # Where most rows share one value, the quartiles meet and say nothing of the spread.
            center, spread = median - feature.origin, high - low or deviation
        if feature.scaling == "none" or (feature.scaling == "two-valued" and isinstance(feature, Flag)):
            center, spread = 0.0, 1.0
        elif feature.scaling == "two-valued" and earlier:
            center, spread = earlier.center[0] + (earlier.origin - feature.origin), earlier.spread[0]
        elif _is_constant(mean, deviation, precision):
            spread = (
                earlier.spread[index]
                if earlier and earlier.width == len(dimensions)
                else max(1.0, abs(mean) if deviation else 0)
            )
        elif feature.scaling == "two-valued" and each.levels:
            low, high = sorted(each.levels)
            center, spread = float(low - feature.origin), min(float(high - low), np.finfo(float).max.item())
        rows.append((center, spread, mean))
    centers, spreads, means = zip(*rows, strict=True)
    return replace(feature, center=centers, spread=spreads, mean=means)


def _on_the_globe(feature: Coordinates, dimensions: list[Distribution], scaling: Scaling) -> Coordinates:
    """All directions share one spread, with which the pair varies as much as two standardized columns."""
    means, deviations = zip(*(each.moments.mean_and_deviation(0) for each in dimensions), strict=True)
    spread = 1.0 if scaling == "none" else math.hypot(*deviations) / math.sqrt(2) or 1.0
    return replace(feature, center=means, spread=(spread,) * 3, mean=means, scaling=scaling)


def _one_hot(feature: Category, profile: ColumnProfile, scaling: Scaling) -> Category | None:
    """Rows of two categories differ in two dimensions. "mismatch" puts them 1 apart, as a flag does."""
    numeric = not profile.is_text
    weights, shown = _merged(profile.categories or Counter(), numeric)
    if not weights:
        return None
    keys, total = sorted(weights), weights.total()
    if numeric and all(map(is_numeral, keys)):
        keys.sort(key=float)
    return replace(
        feature,
        center=(0.0,) * len(keys),
        spread=(math.sqrt(2) if scaling == "mismatch" else 1.0,) * len(keys),
        mean=tuple(stable(weights[key] / total) for key in keys),
        scaling=scaling,
        categories=tuple(shown[key] for key in keys),
        numeric=numeric,
    )


def _merged(spellings: Counter[str], numeric: bool) -> tuple[Counter[str], dict[str, str]]:
    """The weight of each value, and how to show it: as a plain number, or in its commonest spelling."""
    weights: Counter[str] = Counter()
    shown: dict[str, str] = {}
    for spelling in sorted(spellings, key=lambda text: (-spellings[text], text)):
        key = word_key(spelling, numeric)
        weights[key] += spellings[spelling]
        shown.setdefault(key, spelling if key == word_key(spelling, numeric=False) else key)
    return weights, shown
