"""One module per file format. Each has `open_files(source: Files) -> Opened` and loads when needed."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from daskcluster.engine.ranges import equal_ranges
from daskcluster.engine.rows import MOST_FEATURES
from daskcluster.errors import InputError
from daskcluster.tables.arrow import is_number, is_text, value_type
from daskcluster.tables.names import match_columns
from daskcluster.wording import counted, listing

# Decoded bytes. A part is one task, and one chunk of the fit; a batch is what a task holds at a time.
PART_BYTES = 48 * 2**20
BATCH_BYTES = 16 * 2**20
_SKIPPED = b"daskcluster.skipped"


class Origin(Protocol):
    """Where rows come from, such as a file."""

    @property
    def name(self) -> str: ...

    @property
    def partition(self) -> tuple[tuple[str, str], ...]:
        """Columns that have one value in all these rows, and that they do not hold themselves."""


class Piece(Protocol):
    """Consecutive rows of one file. Picklable, so that a worker can read them.

    One that knows its length without reading has it as `n_rows`.
    """

    @property
    def file(self) -> Origin: ...

    @property
    def size(self) -> int:
        """About how many bytes the rows take once decoded."""

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """The rows in batches, with at least those of `columns` that it has."""


@dataclass(frozen=True)
class Opened:
    pieces: Sequence[Piece]
    # The columns of each file whose header has been read.
    schemas: dict[str, pa.Schema]
    notes: Sequence[str] = ()
    # Columns that label the rows rather than describe them, such as a pandas index.
    row_labels: Sequence[str] = ()
    # Of the first text file: between semicolons, 1.234 may well be a thousand.
    separator: str = ""


@dataclass(frozen=True)
class Held:
    """A piece whose rows were read when the input was opened, and travel with it."""

    file: Origin
    rows: pa.Table

    @property
    def size(self) -> int:
        return int(self.rows.nbytes)

    @property
    def n_rows(self) -> int:
        return int(self.rows.num_rows)

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        yield self.rows


def with_skipped(rows: pa.Table, skipped: Counter[str]) -> pa.Table:
    """The rows, carrying how many others were skipped beside them, by the reason."""
    return rows.replace_schema_metadata({_SKIPPED: json.dumps(skipped)}) if skipped.total() else rows


def skipped_in(rows: pa.Table) -> Counter[str]:
    return Counter(json.loads((rows.schema.metadata or {}).get(_SKIPPED, "{}")))


def skipped_notes(skipped: Counter[str]) -> list[str]:
    return [f"Skipped {counted(count, 'row')} {reason}." for reason, count in skipped.items() if count]


def refuse_too_wide(n_columns: int, name: str) -> None:
    if n_columns > MOST_FEATURES:
        raise InputError(
            f"{name} has {n_columns:,} columns, above the limit of {MOST_FEATURES:,}. "
            "Leave some out, or reduce them first, as with PCA."
        )


def even_cuts(total: int, most: int) -> list[tuple[int, int]]:
    """The fewest near-equal ranges that cover range(total) and hold at most `most` each."""
    return equal_ranges(total, max(1, -(-total // max(1, most))))


def without_views(schema: pa.Schema) -> pa.Schema:
    """With plain types in place of string and binary views, at any depth: Arrow cannot select their rows."""
    return pa.schema(list(map(_without_views, schema)), schema.metadata)


def _without_views(field: pa.Field) -> pa.Field:
    kind = field.type
    inner = [_without_views(kind.field(position)) for position in range(kind.num_fields)]
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return field.with_type(pa.large_string() if is_text(kind) else pa.large_binary())
    if pa.types.is_dictionary(kind):  # Polars' categories
        values = _without_views(field.with_type(kind.value_type)).type
        return field.with_type(pa.dictionary(kind.index_type, values, kind.ordered))
    # A list view stays: its rows can be selected, and Arrow's cast of one loses values.
    is_list_view = pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)
    if is_list_view or all(each == kind.field(position) for position, each in enumerate(inner)):
        return field
    if pa.types.is_map(kind):
        return field.with_type(pa.map_(*inner[0].type))
    return field.with_type(pa.struct(inner) if pa.types.is_struct(kind) else pa.large_list(inner[0]))


def same_columns(names: Sequence[str], others: Sequence[str], file: str, other_file: str) -> dict[str, str]:
    """Pair the columns of two files, which may differ in order and spelling but in nothing else."""
    pairs = match_columns(names, others)
    lacking = [name for name in names if name not in pairs]
    extra = sorted(set(others) - set(pairs.values()))
    if lacking or extra:
        difference = f"lacks {listing(lacking)}" if lacking else f"also has {listing(extra)}"
        raise InputError(
            f"{other_file} does not have the columns of {file}: it {difference}. "
            "Give the files the same columns, or leave that one out."
        )
    return pairs


def common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """A type that holds the values of both, if there is one."""
    if one == other:
        return one
    one, other = value_type(one), value_type(other)
    if all(is_text(kind) or is_number(kind) or pa.types.is_boolean(kind) for kind in (one, other)):
        if is_text(one) or is_text(other):
            return pa.large_string()
        if is_number(one) != is_number(other):
            return one if is_number(one) else other
    try:
        pair = [pa.schema({"column": kind}) for kind in (one, other)]
        return pa.unify_schemas(pair, promote_options="permissive").field(0).type
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None
