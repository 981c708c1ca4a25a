"""What the scan finds out about columns of text, and how it hands them on meanwhile."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from daskcluster.tables.arrow import is_text, plain_array, value_type
from daskcluster.tables.cells.notation import Evidence, Habits, Notation, examine
from daskcluster.tables.cells.parsing import exact_styles, number_types, parse
from daskcluster.tables.cells.problems import Cell, first_cell

Markers = Callable[[str], Sequence[str]]  # of missing values, by column


@dataclass(frozen=True)
class TextFacts:
    evidence: Evidence
    agrees_with: frozenset[Notation]  # the notations that every batch was read in keeping with
    types: frozenset[str]  # see `number_types`
    styles: frozenset[str]  # see `exact_styles`
    plain: bool  # whether every cell is a number as a program would write it, or missing

    def __add__(self, other: "TextFacts") -> "TextFacts":
        return TextFacts(
            self.evidence + other.evidence,
            self.agrees_with & other.agrees_with,
            self.types & other.types,
            self.styles & other.styles,
            self.plain and other.plain,
        )

    def stored_type(self, only_copied: bool) -> pa.DataType | None:
        """The type in Parquet, if not text. A column that is only copied must keep even its spelling."""
        if not self.types or not self.evidence.cells or (only_copied and not self.styles):
            return None
        return pa.int64() if "int64" in self.types else pa.float64()


class TextBatch(NamedTuple):
    facts: dict[str, TextFacts]
    parsed: dict[str, pa.Array]
    strays: dict[str, Cell]  # the first cell that does not have its column's notation


def text_names(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if is_text(value_type(field.type))]


def read_text(
    rows: pa.Table,
    names: Sequence[str],
    habits: Habits,
    markers: Markers,
    wanted: Collection[str],
    decided: Mapping[str, Notation] | None = None,
) -> TextBatch:
    """Parse columns of text by the `decided` notations, or else by those that these rows suggest.

    The `wanted` columns may be clustered on; the others are only copied.
    """
    cells = {name: plain_array(rows[name]) for name in names}
    examined = {name: examine(cells[name], markers(name)) for name in names}
    if decided is None:
        decisions = habits.decide({name: each.evidence for name, each in examined.items()})
        decided = {name: decision.notation for name, decision in decisions.items()}
    batch = TextBatch({}, {}, {})
    for name, (evidence, plain) in examined.items():
        parsed, strays = parse(cells[name], decided[name], markers(name), plain)
        batch.parsed[name] = parsed
        if strays is not None:
            batch.strays[name] = first_cell(rows[name], strays)
        empty = cells[name].null_count == len(parsed) and decided[name] != "vector"
        batch.facts[name] = TextFacts(
            evidence,
            evidence.read_alike("text" if empty else decided[name]),
            frozenset() if evidence.flagged else number_types(cells[name], parsed),
            # Printing floats costs more than parsing them, and most of the wanted ones will be features.
            exact_styles(cells[name], parsed, floats_too=name not in wanted),
            plain is not None and not markers(name),  # which may look like formulas
        )
    return batch


def with_columns(rows: pa.Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    """The rows with these columns in place of their own."""
    if not columns:
        return rows
    pairs = zip(rows.column_names, rows.columns, strict=True)
    return pa.table({name: columns.get(name, own) for name, own in pairs})
