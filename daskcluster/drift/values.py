"""Drift in one column: a level, category or term that changes its share, or numbers where there were few.

Among many features, such a change moves no cluster far enough to show in its region.
"""

from collections.abc import Iterator
from itertools import groupby
from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from daskcluster.drift.regions import FALSE_ALARMS, MOVEMENT, differ
from daskcluster.profiles.digest import Picks
from daskcluster.profiles.matrices import Matrix, exceeds, to_dense
from daskcluster.profiles.space import Space
from daskcluster.wording import number

SHARE_CHANGE, SHARE_RATIO = 0.05, 2
_RARE = 0.005  # a smaller share is not stored, and stands for any that is smaller
_TAIL = 0.01  # of the rows lie beyond each end of a number's usual range
_MOST_CELLS = 200_000  # of the sample that are read for the numbers' ranges
_FEWEST_RANGE_ROWS = 2000
_UNKNOWN = ""  # stands for every category that a model lacks; an empty cell is no category
_WHOLE = 1e-3  # a value farther from a whole number is a filled gap


class Values(NamedTuple):
    """What a sample of the rows holds, by column and in the input's units."""

    rows: float  # Kish's effective number
    shares: dict[str, dict[str, float]]  # of the rows, for each level, category or term that is not rare
    # A number's usual range, widened at each end by a part of its standard deviation; and the share beyond.
    ranges: dict[str, tuple[float, float, float]]

    @classmethod
    def of(cls, sample: Picks, space: Space) -> "Values":
        names, values, weights = _numbers(sample, space)
        ranges = {}
        if names and weights.any():
            rising = np.sort(values[weights > 0], axis=0)
            tail = int(_TAIL * len(rising))
            unit = np.maximum(np.maximum(abs(rising[0]), abs(rising[-1])), 1e-300)  # lest a square overflow
            margin = unit * (MOVEMENT * (rising / unit).std(axis=0) + 1e-6)
            with np.errstate(over="ignore"):
                low, high = np.nan_to_num([rising[tail] - margin, rising[-1 - tail] + margin])
            beyond = weights @ ((values < low) | (values > high)) / weights.sum()
            ranges = dict(
                zip(names, zip(low.tolist(), high.tolist(), beyond.tolist(), strict=True), strict=True)
            )
        return cls(_effective(sample.weights), _shares(sample, space), ranges)


def value_changes(then: Values, sample: Picks, space: Space) -> list[str]:
    """Each change that is both large and too large for chance, in words, largest first."""
    pairs = [*_share_pairs(then, sample, space), *_range_pairs(then, sample, space)]
    z = NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * max(len(pairs), 1)))
    changes = []
    for subject, old, new, old_rows, new_rows in pairs:
        share = float(np.clip(0.5, min(old, new), max(old, new)))  # of the two, the wider variation
        chance = z * sqrt(share * (1 - share) * (1 / max(old_rows, 1) + 1 / max(new_rows, 1)))
        # For a column of two values, the rarer tells the change.
        is_manifold = differ(old, new, SHARE_RATIO) or differ(1 - old, 1 - new, SHARE_RATIO)
        if is_manifold and abs(new - old) > max(SHARE_CHANGE, chance):
            changes.append((old - new, f"{subject} in {new:.0%} of the rows, against {old:.0%} before"))
    return [
        text for _, text in sorted(changes, key=lambda change: (change[0] > 0, -abs(change[0]), change[1]))
    ]


class _Pair(NamedTuple):
    subject: str
    old: float
    new: float
    old_rows: float
    new_rows: float


def _share_pairs(then: Values, sample: Picks, space: Space) -> Iterator[_Pair]:
    rows, kinds = _effective(sample.weights), dict(zip(space.columns, space.kinds, strict=True))
    for column, shares in _shares(sample, space).items():
        if (before := then.shares.get(column)) is None:  # an added feature is no change
            continue
        for value in {*shares, *before}:
            subject = f"{column!r} {'has' if kinds[column] == 'term' else 'is'} {value!r}"
            subject = f"{column!r} has none of the model's categories" if value == _UNKNOWN else subject
            yield _Pair(subject, before.get(value, 0), shares.get(value, 0), then.rows, rows)


def _range_pairs(then: Values, sample: Picks, space: Space) -> Iterator[_Pair]:
    names, values, weights = _numbers(sample, space)
    rows = _effective(weights)
    for name, column in zip(names, values.T, strict=True):
        if name in then.ranges and rows:
            low, high, before = then.ranges[name]
            share = weights @ ((column < low) | (column > high)) / weights.sum()
            ends = (number(end, high / 10 - low / 10) for end in (low, high))
            subject = "{!r} lies outside {} to {}".format(name, *ends)
            yield _Pair(subject, before, float(share), min(then.rows, _range_rows(len(names))), rows)


def _shares(sample: Picks, space: Space) -> dict[str, dict[str, float]]:
    weights = sample.weights / (sample.weights.sum() or 1)
    (marks,) = np.nonzero(space.of_kind("category", "flag", "term"))
    shares: dict[str, dict[str, float]] = {space.columns[feature]: {} for feature in marks}
    if len(marks):
        values = space.only(marks).to_input(sample.cells[:, marks])
        least = np.where(space.of_kind("term")[marks], 0, 1 - _WHOLE)
        found = weights @ exceeds(values, least)
        for feature, share in zip(marks[found >= _RARE], found[found >= _RARE].tolist(), strict=True):
            shares[space.columns[feature]][space.value_of(feature)] = round(share, 6)
        for column, share in _unknown_shares(values, weights, space.only(marks)):
            shares[column][_UNKNOWN] = round(share, 6)
    for feature in np.flatnonzero(space.of_kind("ordinal")).tolist():
        ranks = to_dense(space.only([feature]).to_input(sample.cells[:, [feature]]))[:, 0]
        shares[space.columns[feature]] = {
            level: round(share, 6)
            for rank, level in enumerate(space.levels[space.names[feature]], 1)
            if (share := float(weights @ (abs(ranks - rank) < _WHOLE))) >= _RARE
        }
    return shares


def _unknown_shares(values: Matrix, weights: np.ndarray, space: Space) -> Iterator[tuple[str, float]]:
    """Of the rows whose category has no feature, as where an earlier model labels them."""
    for column, run in groupby(np.flatnonzero(space.of_kind("category")).tolist(), space.columns.__getitem__):
        if (share := float(weights @ (values[:, list(run)].sum(axis=1) < _WHOLE))) >= _RARE:
            yield column, share


def _numbers(sample: Picks, space: Space) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The features that are numbers: their names, and their values and weights in some of the sample."""
    (features,) = np.nonzero(
        space.of_kind("number") & (space.metric != "cosine")
    )  # where size does not count
    step, numbers = len(sample.weights) // _range_rows(len(features)) + 1, space.only(features)
    values = numbers.to_input(to_dense(sample.cells[::step][:, features]))
    return list(numbers.names), values, sample.weights[::step]


def _range_rows(n_features: int) -> int:
    return max(_MOST_CELLS // max(n_features, 1), _FEWEST_RANGE_ROWS)


def _effective(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (np.square(weights).sum() or 1))
