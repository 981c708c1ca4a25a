"""The columns that are not clustered on: which to describe, and their sums by cluster."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.pipeline.recipe import Recipe
from daskcluster.profiles.columns import CategoryProfile, ColumnProfile, NumberProfile, NumberTotals, Sampled
from daskcluster.tables.arrow import is_text, plain_array, value_type
from daskcluster.tables.cells.parsing import parse
from daskcluster.tables.cells.reading import Numbers, category_key, count_true, read_categories, read_numbers
from daskcluster.tables.features.defaults import describable
from daskcluster.tables.features.kinds import is_scalar
from daskcluster.tables.names import match_columns, select_columns
from daskcluster.tables.passes.chunks import Reading
from daskcluster.tables.passes.dataset import Dataset
from daskcluster.wording import mention

_PROBE_ROWS = 1024  # of a batch, enough to tell that a column holds free text or no numbers
_MOST_DEFAULT_COLUMNS = 50
MOST_CATEGORIES, _MOST_DEFAULT_CATEGORIES = 500, 50
# Of clusters x columns, or x one column's categories, that are profiled unless the caller names them.
MOST_PROFILE_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Tally:
    """One column that is not clustered. Only the whole of it tells whether it holds numbers or categories."""

    numbers: int
    words: int
    totals: NumberTotals
    sampled: np.ndarray
    categories: dict[str, np.ndarray] | None  # each spelling's weight per cluster; None if they are too many

    def merge(self, later: "Tally", most_categories: int) -> "Tally":
        categories = None
        if self.categories is not None and later.categories is not None:
            categories = self.categories | {
                spelling: self.categories.get(spelling, 0) + weights
                for spelling, weights in later.categories.items()
            }
        return Tally(
            self.numbers + later.numbers,
            self.words + later.words,
            NumberTotals(*np.add(self.totals, later.totals)),
            np.concatenate([self.sampled, later.sampled]),
            categories if len(categories or ()) <= most_categories else None,
        )


class Described(NamedTuple):
    """The columns to profile without clustering on them."""

    names: Sequence[str]
    most_categories: int
    categorical: Sequence[str]  # those whose numbers are categories
    is_default: bool
    reading: Reading

    def for_clusters(self, k: int) -> "Described":
        if not self.is_default:
            return self
        room = MOST_PROFILE_CELLS // k
        return self._replace(names=self.names[:room], most_categories=min(self.most_categories, room))

    def numbers(self, column: pa.ChunkedArray, name: str) -> Numbers:
        cells, markers = plain_array(column), self.reading.features.na_values.of(name)
        if is_text(cells.type):
            notation = self.reading.notations.get(name, ".")
            cells = parse(cells, "text" if notation == "vector" else notation, markers).column
        return read_numbers(cells, markers)

    def tally(
        self, rows: pa.Table, name: str, labels: np.ndarray, weights: np.ndarray, sampled: np.ndarray, k: int
    ) -> Tally:
        column, markers = rows[name], self.reading.features.na_values.of(name)
        probe, categories = column.slice(0, _PROBE_ROWS), None
        is_category = name in self.categorical or pa.types.is_boolean(value_type(column.type))
        may_be_words = is_category or is_text(value_type(column.type))
        if may_be_words and len(read_categories(probe, markers)[0]) <= 2 * self.most_categories:
            spellings, positions = read_categories(column, markers)
            if len(spellings) <= 2 * self.most_categories:
                cells = np.bincount((positions + 1) * k + labels, weights, (len(spellings) + 1) * k)
                categories = dict[str, np.ndarray]()
                for spelling, own in zip(spellings, cells.reshape(-1, k)[1:], strict=True):
                    if own.any():
                        categories[spelling] = categories.get(spelling, 0) + own
        words = self.numbers(probe, name).words
        if is_category or (words is not None and 2 * words.sum() > len(probe)):
            nothing = NumberTotals(np.zeros(k), np.zeros(k))
            return Tally(0, len(column), nothing, np.full(len(sampled), np.nan), categories)
        numbers = self.numbers(column, name)
        values = (
            numbers.values if numbers.absent is None else np.where(numbers.absent, np.nan, numbers.values)
        )
        n_numbers, n_words = len(values) - count_true(numbers.absent), count_true(numbers.words)
        totals = NumberTotals.of(values, labels, weights, k)
        return Tally(n_numbers, n_words, totals, values[sampled].astype(np.float64), categories)

    def profiles(self, tallies: dict[str, Tally], sample: Sampled, n_rows: int) -> list[ColumnProfile]:
        found = (self._profile(name, tally, sample, n_rows) for name, tally in tallies.items())
        return sorted(filter(None, found), key=_reading_order)

    def _profile(self, name: str, tally: Tally, sample: Sampled, n_rows: int) -> ColumnProfile | None:
        """None for a column that is empty, or holds free text."""
        if tally.numbers > tally.words:
            return NumberProfile.of(name, False, tally.totals.means, sample._replace(values=tally.sampled))
        spellings = tally.categories or {}
        if not spellings or len(spellings) > min(self.most_categories, max(n_rows // 2, 2)):
            return None
        # Spellings of one category are shown as the commonest of them.
        usage = Counter({spelling: spellings[spelling].sum() for spelling in sorted(spellings)})
        shown: dict[str, str] = {}
        weights: dict[str, np.ndarray] = {}
        for spelling, _ in usage.most_common():
            category = shown.setdefault(category_key(spelling), spelling)
            weights[category] = weights.get(category, 0) + spellings[spelling]
        return CategoryProfile.of(name, False, weights)


def described_columns(data: Dataset, recipe: Recipe) -> Described:
    options = recipe.profile
    categorical = select_columns(recipe.features.categorical, data.table.schema.names, mention("categorical"))
    if options.describe is None:
        keys = match_columns([options.key], data.table.schema.names).values() if options.key else ()
        names = [name for name in describable(data.table, data.features) if name not in keys]
        return Described(
            names[:_MOST_DEFAULT_COLUMNS], _MOST_DEFAULT_CATEGORIES, categorical, True, data.reading
        )
    names = select_columns(options.describe, data.table.schema.names, mention("describe"))
    for name in names:
        if not is_scalar(kind := value_type(data.table.schema.field(name).type)):
            raise InputError(
                f"{mention('describe')} takes numbers and categories, but {name!r} holds {kind}."
            )
    return Described(
        [name for name in names if name not in data.features.columns],
        MOST_CATEGORIES,
        categorical,
        False,
        data.reading,
    )


def _reading_order(profile: ColumnProfile) -> tuple[bool, float]:
    """What one figure tells comes first, as outcomes are such; then by how much the clusters differ."""
    return isinstance(profile, CategoryProfile) and len(profile.categories) > 2, -profile.separation
