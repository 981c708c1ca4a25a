"""The one pass over the input that precedes a fit: what each column holds, and each part's length."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.tables.cells.problems import BadCell
from daskcluster.tables.cells.reading import either
from daskcluster.tables.features.columns import ColumnProfile, profile_categories, profile_numbers
from daskcluster.tables.features.encoding import read_weights
from daskcluster.tables.sources.table import Batch, Part, Table
from daskcluster.tables.tasks import merged, over_parts


@dataclass(frozen=True)
class Questions:
    columns: Sequence[str]
    # The columns that may be features, and those of them that may be categories.
    likely: frozenset[str]
    categorical: frozenset[str]
    weight_column: str | None
    na_values: Sequence[str]
    missing: str
    histogram_bins: int = 0


class Extent(NamedTuple):
    """A part's rows. Which columns count is settled after the pass, so `incomplete` rests on a guess."""

    rows: int
    incomplete: int  # rows without a weight, or with a gap in a column of `counted`
    counted: frozenset[tuple[str, str]]  # (column, "number" or "category"), of those that have gaps
    uncounted: frozenset[tuple[str, str]]


@dataclass
class TableFacts:
    rows: int = 0
    profiles: dict[str, ColumnProfile] = field(default_factory=dict)
    extents: list[Extent] = field(default_factory=list)
    origins: list[tuple[str, int]] = field(default_factory=list)

    def place(self, row: int) -> str:
        """A row of the table as a user would look for it: in its file, counting from the first data row."""
        seen: dict[str, int] = {}
        for file, length in self.origins:
            if row < length:
                return f"data row {seen.get(file, 0) + row + 1:,} of {file}"
            seen[file] = seen.get(file, 0) + length
            row -= length
        raise IndexError(row)

    def refuse(self, column: str, *problems: str) -> None:
        """Raise for the first of these problems that the column has."""
        for problem in problems:
            if cell := self.profiles[column].problems.get(problem):
                kind = "missing" if problem == "no category" else problem
                raise BadCell(kind, column, cell, self.place(cell.row))


def survey_table(table: Table, questions: Questions) -> TableFacts:
    columns = list(dict.fromkeys([*questions.columns, *filter(None, [questions.weight_column])]))
    calls = ((part, _survey_part) for part in table.parts)
    survey: TableFacts = merged(
        over_parts("survey", calls, table.select(columns), questions), _merge
    ).compute()
    if not survey.rows:
        raise InputError(f"{table.name} has no rows of data. Check the step that wrote it.")
    if questions.weight_column:
        survey.refuse(questions.weight_column, "weight")
    return survey


def _survey_part(part: Part, schema: pa.Schema, questions: Questions) -> TableFacts:
    survey = TableFacts()
    for batch in part.read(schema):
        _extend(survey, _survey_batch(batch, questions))
    incomplete = sum(extent.incomplete for extent in survey.extents)
    counted = frozenset().union(*(extent.counted for extent in survey.extents))
    uncounted = frozenset().union(*(extent.uncounted for extent in survey.extents))
    survey.extents = [Extent(survey.rows, incomplete, counted, uncounted)]
    return survey


def _survey_batch(batch: Batch, questions: Questions) -> TableFacts:
    rows, markers = batch.rows, questions.na_values
    weights, incomplete, bad_weight = None, None, None
    if questions.weight_column:
        try:
            weights, incomplete = read_weights(rows, questions.weight_column, markers, questions.missing)
        except BadCell as error:
            bad_weight = error.cell  # Reported later, when the row's number in its file is known.
    profiles: dict[str, ColumnProfile] = {}
    counted, uncounted = set(), set()
    for name in questions.columns:
        column = rows[name]
        profile, missing = profile_numbers(column, weights, markers, questions.histogram_bins)
        gaps: dict[str, np.ndarray | None] = {"number": missing}
        guess = "number" if profile.numbers > profile.words else None
        if name in questions.categorical:
            gaps["category"] = profile_categories(profile, column, weights, markers)
            guess = guess or "category"
        for kind, mask in gaps.items():
            if mask is not None and questions.missing == "drop":
                if kind == guess and name in questions.likely:
                    incomplete = either(incomplete, mask)
                    counted.add((name, kind))
                else:
                    uncounted.add((name, kind))
        profiles[name] = profile
    if questions.weight_column:
        own = profiles.setdefault(questions.weight_column, ColumnProfile())
        if bad_weight:
            own.problems["weight"] = bad_weight
    count = 0 if incomplete is None else int(np.count_nonzero(incomplete))
    extent = Extent(rows.num_rows, count, frozenset(counted), frozenset(uncounted))
    return TableFacts(rows.num_rows, profiles, [extent], list(batch.origins))


def _extend(survey: TableFacts, other: TableFacts) -> None:
    for name, profile in other.profiles.items():
        survey.profiles.setdefault(name, ColumnProfile()).extend(profile, survey.rows)
    survey.rows += other.rows
    survey.extents += other.extents
    survey.origins += other.origins


def _merge(surveys: list[TableFacts]) -> TableFacts:
    whole = TableFacts()
    for survey in surveys:
        _extend(whole, survey)
    return whole
