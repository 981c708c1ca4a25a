"""The table of the input's columns by cluster: a histogram or the shares of categories in each cell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskcluster.profiles.columns import CategoryProfile, ColumnProfile, NumberProfile
from daskcluster.wording import number

MOST_COLUMNS = 40
MOST_CATEGORIES = 6
_BAR_HEIGHT = 100  # in the units of the drawing


class NumberCell(NamedTuple):
    median: str
    range: str
    mean: str
    outline: str  # of the histogram, as an SVG path
    bins: int


class Row(NamedTuple):
    """A cell for each cluster shown, and a last one for all rows."""

    name: str
    category: str | None
    numbers: list[NumberCell | None]
    shares: list[float | None]


def distribution_rows(columns: Sequence[ColumnProfile], clusters: Sequence[int]) -> list[Row]:
    """The columns that separate the clusters most, in the order given."""
    strongest = sorted(columns, key=lambda column: -column.separation)[:MOST_COLUMNS]
    rows = []
    for column in filter(strongest.__contains__, columns):
        if isinstance(column, NumberProfile):
            rows.append(Row(column.name, None, _number_cells(column, clusters), []))
        else:
            rows += _category_rows(column, clusters)
    return rows


def _number_cells(column: NumberProfile, clusters: Sequence[int]) -> list[NumberCell | None]:
    cells: list[NumberCell | None] = []
    for cluster, shares in zip([*clusters, -1], column.histograms(clusters), strict=True):
        if np.isnan(column.quantiles[cluster]).any():
            cells.append(None)
            continue
        low, median, high = (column.text(value) for value in column.quantiles[cluster])
        tops = _BAR_HEIGHT * (1 - shares / (shares.max() or 1))
        outline = f"M0 {_BAR_HEIGHT}{''.join(f'V{top:.0f}h1' for top in tops)}V{_BAR_HEIGHT}"
        mean = number(column.means[cluster], column.resolution)
        cells.append(NumberCell(median, f"{low} to {high}", mean, outline, len(shares)))
    return cells


def _category_rows(column: CategoryProfile, clusters: Sequence[int]) -> list[Row]:
    shares = column.shares[[*clusters, -1]]
    largest = np.argsort(-np.nan_to_num(shares).max(axis=0), kind="stable")[:MOST_CATEGORIES]
    # One of two categories tells the other.
    shown = [column.telling] if len(column.categories) == 2 else sorted(largest)
    return [
        Row(
            column.name,
            column.categories[i],
            [],
            [None if np.isnan(share) else share for share in shares[:, i]],
        )
        for i in shown
    ]
