"""The one pass over the input that precedes a fit: what each column holds, and each part's length."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskcluster.engine.scheduling import compute
from daskcluster.errors import InputError
from daskcluster.tables.arrow import value_type
from daskcluster.tables.cells.notation import Decision, Habits, Notation
from daskcluster.tables.cells.parsing import VECTOR_TYPE
from daskcluster.tables.cells.problems import BadCell, Cell
from daskcluster.tables.cells.reading import either
from daskcluster.tables.features.columns import ColumnProfile, profile_categories, profile_numbers
from daskcluster.tables.features.encoding import read_weights
from daskcluster.tables.passes.text_columns import TextFacts, read_text, text_names, with_columns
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
    verbatim: frozenset[str] = frozenset()  # the columns that are never read as numbers

    @property
    def read(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *filter(None, [self.weight_column])]))

    def markers_of(self, column: str) -> Sequence[str]:
        return self.na_values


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
    skipped: Counter[str] = field(default_factory=Counter)  # the rows that are no data, by the reason
    # Of the columns of text: what they hold, how they are read, and the first cell that does not fit that.
    text: dict[str, TextFacts] = field(default_factory=dict)
    decisions: dict[str, Decision] = field(default_factory=dict)
    strays: dict[str, Cell] = field(default_factory=dict)
    kinds: dict[str, pa.DataType] = field(default_factory=dict)  # each column's type; [1, 2] is a list here

    @property
    def notations(self) -> dict[str, Notation]:
        return {name: decision.notation for name, decision in self.decisions.items()}

    def require_one_notation(self, column: str) -> None:
        """Raise if a column of text has no single meaning as numbers or vectors."""
        notation, doubt = self.decisions.get(column, Decision("text"))
        if doubt:
            raise InputError(doubt)
        if cell := self.strays.get(column):
            raise BadCell("vector" if notation == "vector" else "word", column, cell, self.place(cell.row))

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
        if "word" in problems or "weight" in problems:
            self.require_one_notation(column)
        for problem in problems:
            if cell := self.profiles[column].problems.get(problem):
                kind = "missing" if problem == "no category" else problem
                raise BadCell(kind, column, cell, self.place(cell.row))


@dataclass(frozen=True)
class _Plan:
    """What all tasks share."""

    schema: pa.Schema
    questions: Questions
    habits: Habits
    text: list[str]  # the columns to parse
    notations: dict[str, Notation] | None = None  # None: each batch is read as its own cells suggest


def scan_table(table: Table, questions: Questions) -> TableFacts:
    """Answer the questions in one pass; in two if the whole input shows that a batch was misread."""
    # In a text file, any column may show the decimal mark, or hold numbers to be stored as such.
    schema = table.schema if table.untyped else table.select(questions.read)
    text = [name for name in text_names(schema) if name not in questions.verbatim]
    plan = _Plan(schema, questions, table.habits, text)
    scan = _scan(table, plan)
    if not scan.rows:
        raise InputError(f"{table.name} has no rows of data. Check the step that wrote it.")
    if any(notation not in scan.text[name].agrees_with for name, notation in scan.notations.items()):
        scan = _scan(table, replace(plan, notations=scan.notations))
    if questions.weight_column:
        scan.refuse(questions.weight_column, "weight")
    return scan


survey_table = scan_table


def _scan(table: Table, plan: _Plan) -> TableFacts:
    calls = ((part, _scan_part) for part in table.parts)
    scan: TableFacts = compute(merged(over_parts("scan", calls, plan), _merge))[0]
    scan.decisions = table.habits.decide({name: facts.evidence for name, facts in scan.text.items()})
    scan.kinds = {field.name: value_type(field.type) for field in table.schema}
    scan.kinds |= {name: VECTOR_TYPE for name, notation in scan.notations.items() if notation == "vector"}
    return scan


def _scan_part(part: Part, plan: _Plan) -> TableFacts:
    scan, questions = TableFacts(), plan.questions
    wanted = frozenset(questions.likely)
    for batch in part.read(plan.schema, scan.skipped):
        text = read_text(batch.rows, plan.text, plan.habits, questions.markers_of, wanted, plan.notations)
        facts = _scan_batch(batch, with_columns(batch.rows, text.parsed), questions)
        _extend(scan, replace(facts, text=text.facts, strays=text.strays))
    incomplete = sum(extent.incomplete for extent in scan.extents)
    counted = frozenset().union(*(extent.counted for extent in scan.extents))
    uncounted = frozenset().union(*(extent.uncounted for extent in scan.extents))
    scan.extents = [Extent(scan.rows, incomplete, counted, uncounted)]
    return scan


def _scan_batch(batch: Batch, rows: pa.Table, questions: Questions) -> TableFacts:
    markers = questions.na_values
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
            gaps["category"] = profile_categories(profile, batch.rows[name], weights, markers)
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


def _extend(scan: TableFacts, other: TableFacts) -> None:
    for name, profile in other.profiles.items():
        scan.profiles.setdefault(name, ColumnProfile()).extend(profile, scan.rows)
    for name, facts in other.text.items():
        scan.text[name] = scan.text[name] + facts if name in scan.text else facts
    for name, cell in other.strays.items():
        scan.strays.setdefault(name, Cell(scan.rows + cell.row, cell.value))
    scan.skipped += other.skipped
    scan.rows += other.rows
    scan.extents += other.extents
    scan.origins += other.origins


def _merge(scans: list[TableFacts]) -> TableFacts:
    whole = TableFacts()
    for scan in scans:
        _extend(whole, scan)
    return whole
