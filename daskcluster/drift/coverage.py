"""Drift in how much data there is: the number of rows, and each column's missing values.

Neither shows in the clusters, as gaps are filled with means and shares ignore the total.
"""

from collections.abc import Iterator, Mapping
from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

from daskcluster.drift.regions import FALSE_ALARMS, differ
from daskcluster.wording import counted

ROWS_RATIO = 2
MISSING_CHANGE = 0.05  # in a column's share of missing values


class Coverage(NamedTuple):
    rows: int
    # Per clustered column, the rows with a missing value. None if they were not counted.
    missing: Mapping[str, int] | None


def coverage_changes(then: Coverage, now: Coverage) -> Iterator[str]:
    """Each change that is both large and too large for chance, in words."""
    z = NormalDist().inv_cdf(1 - FALSE_ALARMS / 2)
    if differ(then.rows, now.rows, ROWS_RATIO) and abs(now.rows - then.rows) > z * sqrt(then.rows + now.rows):
        yield f"the input has {counted(now.rows, 'row')}, against {then.rows:,} before"
    columns = now.missing or {}
    z = NormalDist().inv_cdf(1 - FALSE_ALARMS / (2 * max(len(columns), 1)))
    for column, gaps in columns.items():
        if then.missing is None:
            if gaps == now.rows:  # a column that was clustered had values
                yield f"{column!r} is missing in every row"
            continue
        before = then.missing.get(column, gaps * then.rows / now.rows)  # a new feature is no change
        old, new, pooled = before / then.rows, gaps / now.rows, (before + gaps) / (then.rows + now.rows)
        chance = z * sqrt(pooled * (1 - pooled) * (1 / then.rows + 1 / now.rows))
        if abs(new - old) > max(MISSING_CHANGE, chance):
            yield f"{column!r} is missing in {new:.0%} of the rows, against {old:.0%} before"
