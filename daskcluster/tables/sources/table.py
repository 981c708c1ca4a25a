"""Many files as one table, cut into parts that a task can read."""

import dataclasses
import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
from dask.delayed import Delayed

from daskcluster.errors import InputError
from daskcluster.tables.cells.notation import Habits
from daskcluster.tables.names import match_columns
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File, Paths
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.tables.sources.source import Files, Source, find_source

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Opening a file costs about as much as decoding this many bytes, so tiny files spread over tasks too.
_LEAST_PIECE_BYTES = 2**18


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a part, and where they come from."""

    rows: pa.Table
    # For each run of rows: its file's name and its length.
    origins: tuple[tuple[str, int], ...]
    # The columns of text that an earlier pass has parsed.
    parsed: Mapping[str, pa.Array] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Part:
    pieces: tuple[formats.Piece, ...]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @property
    def n_rows(self) -> int | None:
        """If the format states it."""
        lengths = [getattr(piece, "n_rows", None) for piece in self.pieces]
        return None if None in lengths else sum(filter(None, lengths))

    def read(self, schema: pa.Schema, skipped: Counter[str] | None = None) -> Iterator[Batch]:
        """The part's rows with the columns and types of `schema`, a bounded batch at a time.

        Rows that are no data, such as titles, are counted in `skipped` by the reason.
        """
        held: list[pa.Table] = []
        origins: list[tuple[str, int]] = []
        size, names = 0, schema.names
        for piece in self.pieces:
            for rows in piece.read(names):
                if skipped is not None:
                    skipped.update(formats.skipped_in(rows))
                if rows.num_rows:
                    held.append(_conform(rows, schema, piece.file))
                    origins.append((piece.file.name, rows.num_rows))
                    size += rows.get_total_buffer_size()
                if 2 * size >= formats.BATCH_BYTES:
                    yield Batch(pa.concat_tables(held), tuple(origins))
                    held, origins, size = [], [], 0
        if held:
            yield Batch(pa.concat_tables(held), tuple(origins))

    def read_numbers(self, schema: pa.Schema) -> Iterator[Batch]:
        """As `read`, for one who needs no text that has been parsed already."""
        return self.read(schema)


@dataclass(frozen=True)
class PendingPart:
    """A part that a task has yet to make, as from a partition of a Dask frame."""

    task: Delayed
    size: int = 0  # unknown


@dataclass(frozen=True)
class Table:
    title: str
    # The cells of text files and workbooks are strings here: only a whole column shows what it holds.
    schema: pa.Schema
    parts: tuple[Part | PendingPart, ...]
    notes: tuple[str, ...] = ()
    row_labels: tuple[str, ...] = ()
    files: tuple[File, ...] = ()
    in_memory: bool = False
    name: str = "The table"  # for messages
    untyped: bool = False  # whether its numbers come as text
    habits: Habits = dataclasses.field(default_factory=Habits)
    folder_keys: tuple[str, ...] = ()  # the columns that come from folders such as month=3
    sample_seed: int | None = None  # if given, a scan may draw the sample of a fit with this seed
    # One for each part, once a scan has kept their parsed rows.
    kept: list[Part | PendingPart] = dataclasses.field(default_factory=list, compare=False)

    @property
    def readable(self) -> Sequence[Part | PendingPart]:
        """The parts, in the form that is quickest to read."""
        return self.kept or self.parts

    def release(self) -> None:
        """Free the memory and disk that kept rows take. A later pass reads the input again."""
        self.kept.clear()

    def select(self, columns: Sequence[str]) -> pa.Schema:
        return pa.schema([self.schema.field(name) for name in columns])


def open_table(
    inputs: Paths, options: ReadOptions | None = None, ignore: str | None = None, markers: Sequence[str] = ()
) -> Table:
    """Find the input's files and columns. A result in `ignore`, the output folder, is not input."""
    return open_source(find_source(inputs, options, ignore, markers))


def open_source(source: Source) -> Table:
    opened = source.open()
    files = source.files if isinstance(source, Files) else []
    schema = _common_schema(opened.schemas)
    keys = [key for key in _partition_fields(opened.pieces) if key.name not in schema.names]
    return Table(
        _title(source.names),
        pa.schema([*schema, *keys]),
        _group(opened.pieces),
        tuple(opened.notes),
        tuple(opened.row_labels),
        tuple(files),
        name=source.names[0],
        untyped=source.untyped,
        habits=Habits(
            source.request.options.decimal if isinstance(source, Files) else None, opened.separator
        ),
        folder_keys=tuple(key.name for key in keys) if files else (),
    )


def _title(names: Sequence[str]) -> str:
    if len(names) == 1:
        return posixpath.basename(names[0])
    return f"{len(names):,} files in {posixpath.basename(posixpath.commonpath(names)) or 'several folders'}"


def _group(pieces: Sequence[formats.Piece]) -> tuple[Part, ...]:
    groups: list[list[formats.Piece]] = [[]]
    total = 0
    for piece in pieces:
        size = max(piece.size, _LEAST_PIECE_BYTES)
        if groups[-1] and total + size > formats.PART_BYTES:
            groups.append([])
            total = 0
        groups[-1].append(piece)
        total += size
    return tuple(Part(tuple(group)) for group in groups)


def _common_schema(schemas: dict[str, pa.Schema]) -> pa.Schema:
    """The first file's columns, each with a type that holds the values of every file."""
    (first, schema), *others = schemas.items()
    kinds = {field.name: field.type for field in schema}
    for name, other in others:
        for column, own in formats.same_columns(list(kinds), other.names, first, name).items():
            kind = other.field(own).type
            if (common := formats.common_type(kinds[column], kind)) is None:
                raise InputError(
                    f"Column {column!r} holds {kinds[column]} in {first} but {kind} in {name}. "
                    "Write the files with one type, or cluster them apart."
                )
            kinds[column] = common
    return pa.schema(kinds)


def _partition_fields(pieces: Sequence[formats.Piece]) -> list[pa.Field]:
    values: dict[str, set[str]] = {}
    for piece in pieces:
        for key, value in piece.file.partition:
            values.setdefault(key, set()).add(value)
    return [
        pa.field(key, pa.int64() if all(map(_is_integer, seen - {_HIVE_NULL})) else pa.string())
        for key, seen in values.items()
    ]


def _is_integer(text: str) -> bool:
    """Whether the text survives as a number, which 007 does not."""
    return text.removeprefix("-").isdecimal() and len(text) < 19 and str(int(text)) == text


def _conform(rows: pa.Table, schema: pa.Schema, file: formats.Origin) -> pa.Table:
    if rows.schema.equals(schema):
        return rows.replace_schema_metadata()
    own = match_columns(schema.names, rows.column_names)
    partition = dict(file.partition)
    columns = []
    for field in schema:
        if field.name in own:
            column = rows[own[field.name]]
        elif partition.get(field.name, _HIVE_NULL) != _HIVE_NULL:
            column = pa.repeat(partition[field.name], rows.num_rows)
        else:
            column = pa.nulls(rows.num_rows, field.type)
        try:
            columns.append(column if column.type == field.type else column.cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"Column {field.name!r} of {file.name} does not fit {field.type}, the type that the rest of "
                f"the input needs ({error}). Write the files with one type."
            ) from None
    return pa.Table.from_arrays(columns, schema=schema)
