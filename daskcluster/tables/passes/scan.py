"""The one pass over the input that precedes a fit: what each column holds, and each part's length."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.tables.arrow import value_type
from daskcluster.tables.cells.notation import Decision, Habits, Notation
from daskcluster.tables.cells.parsing import VECTOR_TYPE
from daskcluster.tables.cells.problems import BadCell, Cell
from daskcluster.tables.documents.cells import counted_cells
from daskcluster.tables.features.columns import ColumnProfile
from daskcluster.tables.features.questions import Questions, profile_batch
from daskcluster.tables.passes.keeping import Allowance, Keeper, compute_keeping
from daskcluster.tables.passes.sampling import Draw, Drawn
from daskcluster.tables.passes.text_columns import TextFacts, read_text, text_names, with_columns
from daskcluster.tables.sources.table import Part, Table
from daskcluster.tables.tasks import over_parts, reduce_parts


class Extent(NamedTuple):
    """A part's rows. Which columns are features is settled only after the pass."""

    rows: int
    with_gaps: frozenset[str]  # the columns that have a missing value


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
    draw: Draw | None = None
    sample: list[Drawn] = field(default_factory=list)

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
    allowance: Allowance
    draw: Draw | None
    notations: dict[str, Notation] | None = None  # None: each batch is read as its own cells suggest


def scan_table(table: Table, questions: Questions) -> TableFacts:
    """Answer the questions in one pass; in two if the whole input shows that a batch was misread."""
    # In a text file, any column may show the decimal mark, or hold numbers to be stored as such.
    examined = table.schema if table.untyped else table.select(questions.read)
    text = [name for name in text_names(examined) if name not in {*questions.verbatim, questions.documents}]
    allowance = Allowance.of(table)
    draw = None if allowance or table.in_memory or questions.weight_column else Draw.of(table)
    plan = _Plan(table.schema if allowance else examined, questions, table.habits, text, allowance, draw)
    scan = _scan(table, plan)
    if not scan.rows:
        raise InputError(f"{table.name} has no rows of data. Check the step that wrote it.")
    if any(notation not in scan.text[name].agrees_with for name, notation in scan.notations.items()):
        scan = _scan(table, replace(plan, notations=scan.notations))
    if questions.weight_column:
        scan.refuse(questions.weight_column, "weight")
    return scan


def _scan(table: Table, plan: _Plan) -> TableFacts:
    scan_part = _scan_part if plan.allowance else _facts_of_part
    calls = [(part, partial(scan_part, i)) for i, part in enumerate(table.readable)]
    if plan.allowance:
        scan = compute_keeping(table, over_parts("scan", calls, plan), _merge)
    else:
        scan = reduce_parts("scan", calls, _merge, plan)
    if plan.draw and plan.draw.starts == tuple(accumulate((each.rows for each in scan.extents), initial=0)):
        scan.draw = plan.draw
    scan.decisions = table.habits.decide({name: facts.evidence for name, facts in scan.text.items()})
    scan.kinds = {field.name: value_type(field.type) for field in table.schema}
    scan.kinds |= {name: VECTOR_TYPE for name, notation in scan.notations.items() if notation == "vector"}
    return scan


def _facts_of_part(number: int, part: Part, plan: _Plan) -> TableFacts:
    return _scan_part(number, part, plan)[0]


def _scan_part(number: int, part: Part, plan: _Plan) -> tuple[TableFacts, Part]:
    scan, questions, keeper = TableFacts(), plan.questions, Keeper(part, plan.allowance)
    wanted = frozenset(questions.columns)
    for batch in part.read(plan.schema, scan.skipped):
        text = read_text(batch.rows, plan.text, plan.habits, questions.markers.of, wanted, plan.notations)
        if name := questions.documents:
            cells = pa.chunked_array([batch.parsed[name]]) if name in batch.parsed else batch.rows[name]
            text.parsed[name] = counted_cells(cells, questions.markers.of(name))
        profiles = profile_batch(with_columns(batch.rows, text.parsed), batch.rows, questions)
        facts = TableFacts(batch.rows.num_rows, profiles, origins=list(batch.origins))
        if plan.draw:
            start = plan.draw.starts[number] + scan.rows
            facts.sample.append(plan.draw.from_rows(batch.rows.select(questions.read), start))
        _extend(scan, replace(facts, text=text.facts, strays=text.strays))
        keeper.add(batch, {name: text.parsed[name] for name in questions.read if name in text.parsed})
    with_gaps = frozenset(name for name, each in scan.profiles.items() if each.missing or each.no_category)
    scan.extents = [Extent(scan.rows, with_gaps)]
    return scan, keeper.kept(scan.skipped)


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
    scan.sample += other.sample


def _merge(scans: list[TableFacts]) -> TableFacts:
    whole = TableFacts()
    for scan in scans:
        _extend(whole, scan)
    return whole
