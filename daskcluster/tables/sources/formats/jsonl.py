"""JSON Lines, and a JSON array of records. Nested records become columns named a.b."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from daskcluster.errors import InputError
from daskcluster.tables.arrow import without_empty_rows
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File
from daskcluster.tables.sources.formats import lines
from daskcluster.tables.sources.source import Files
from daskcluster.tables.tasks import tasks


@dataclass(frozen=True)
class Records:
    file: File
    size: int
    encoding: str
    span: tuple[int, int] | None
    # A document (an array, or indented records) has no line at which it can be cut.
    document: bool

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        find_start = (lambda window: None) if self.document else _after_line_break
        for block, _, _ in lines.read_blocks(self.file, self.encoding, self.span, find_start):
            if block.strip():
                rows = _parse_regular(block) or _parse_irregular(block.decode(), self.file.name)
                while any(pa.types.is_struct(field.type) for field in rows.schema):
                    rows = rows.flatten()
                yield without_empty_rows(rows)


def open_files(source: Files) -> formats.Opened:
    files, options = source.files, source.request.options
    pieces = []
    for file in files:
        size = lines.decoded_size(file)
        head, encoding = lines.read_head(file, options.encoding)
        document = head.lstrip().startswith(("[", "{\n", "{\r"))
        for span in [None] if document else lines.byte_ranges(file, encoding):
            pieces.append(Records(file, span[1] - span[0] if span else size, encoding, span, document))
    # There is no header: any record may bring a new key, so finding the columns takes a pass.
    kinds: dict[str, pa.DataType] = {}
    found = dask.compute(*tasks("columns", (partial(_columns, piece) for piece in pieces)))
    for piece, own in zip(pieces, found, strict=True):
        _widen(kinds, own, piece.file)
    if not kinds:
        raise InputError(f"{files[0].name} is empty. Check the step that wrote it.")
    return formats.Opened(pieces, {files[0].name: pa.schema(kinds)}, lines.uncut_notes(pieces))


def _columns(piece: Records) -> dict[str, pa.DataType]:
    kinds: dict[str, pa.DataType] = {}
    for rows in piece.read(()):
        _widen(kinds, {field.name: field.type for field in rows.schema}, piece.file)
    return kinds


def _widen(kinds: dict[str, pa.DataType], others: dict[str, pa.DataType], file: File) -> None:
    for name, kind in others.items():
        if (common := formats.common_type(kinds.get(name, kind), kind)) is None:
            raise _mixed(name, file.name)
        kinds[name] = common


def _mixed(key: str, file: str) -> InputError:
    return InputError(
        f"The key {key!r} in {file} mixes single values, lists or records. Give it one kind of value."
    )


def _after_line_break(window: bytes) -> int | None:
    return window.find(b"\n") + 1 or None


def _parse_regular(block: bytes) -> pa.Table | None:
    """Arrow's fast parser, for lines of records in which each key keeps to one type."""
    if not block.lstrip().startswith(b"{"):
        return None
    read = partial(
        pyarrow.json.read_json,
        read_options=pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
    )
    try:
        rows = read(pa.BufferReader(block))
        # Arrow takes text that looks like a date for one, which would change how it is written back.
        schema = pa.schema({field.name: _dates_as_text(field.type) for field in rows.schema})
        if schema != rows.schema:
            rows = read(
                pa.BufferReader(block), parse_options=pyarrow.json.ParseOptions(explicit_schema=schema)
            )
    except pa.ArrowInvalid:
        return None
    # Arrow rounds an integer beyond 64 signed bits, such as a hash, to a float.
    floats = (column for column in rows.columns if pa.types.is_floating(column.type))
    return None if any((pc.max(pc.abs(column)).as_py() or 0) >= 2**63 for column in floats) else rows


def _dates_as_text(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _dates_as_text(field.type) for field in kind})
    if pa.types.is_list(kind):
        return pa.list_(_dates_as_text(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _parse_irregular(text: str, file: str) -> pa.Table:
    """Python's parser, which reads an array, and lets a key hold numbers and words such as "NA"."""
    try:
        if text.lstrip().startswith("["):
            records = json.loads(text)
        else:
            records = [json.loads(line) for line in text.split("\n") if line.strip()]
    except json.JSONDecodeError as error:
        near = error.doc[max(0, error.pos - 40) : error.pos + 20].strip()
        raise InputError(
            f"{file} is not valid JSON near {near!r}: {error.msg}. Mend it to hold one record a line."
        ) from None
    for record in records:
        if not isinstance(record, dict):
            raise InputError(f'{file} holds {json.dumps(record)[:60]}, not a record such as {{"age": 31}}.')
    records = [dict(_flat(record)) for record in records]
    keys = dict.fromkeys(key for record in records for key in record)
    return pa.table({key: _column([record.get(key) for record in records], key, file) for key in keys})


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _column(values: list[Any], key: str, file: str) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        if any(isinstance(value, list) for value in values):
            raise _mixed(key, file) from None
        return pa.array([v if v is None or isinstance(v, str) else json.dumps(v) for v in values])
