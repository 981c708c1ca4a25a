"""JSON Lines, and a JSON array of records. Nested records become columns named a.b."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from daskcluster.engine import scheduling
from daskcluster.errors import InputError
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File
from daskcluster.tables.sources.formats import lines
from daskcluster.tables.sources.source import Files
from daskcluster.tables.tasks import tasks
from daskcluster.wording import free_name

# Any record may bring a new key, so finding the columns takes a pass.
# Of an input up to this many parts, that pass keeps the rows, so that they are parsed only once.
_HELD_PARTS = 12
_STRING = rb'("(?:[^"\\]++|\\.)*+")'
# Python writes these for numbers, although JSON has no such words.
_NOT_FINITE = re.compile(_STRING + rb"|(-?)(NaN|Infinity)")
# Polars gives the keys of a larger record in an order that differs from run to run.
_MOST_ORDERED_KEYS = 32

Keys = tuple[str, ...]  # those that lead to a value, the outermost first


class _Parsed(NamedTuple):
    types: pl.Schema
    n_rows: int
    columns: dict[Keys, pa.Array]
    has_rows: bool = True  # else the columns are empty, and only show their types


@dataclass(frozen=True)
class Records:
    file: File
    size: int
    encoding: str
    span: lines.Span
    # A document (an array, or indented records) has no line at which it can be cut.
    is_document: bool
    # From the first pass: the columns' names, and each block's types, with which parsing is twice as fast.
    names: Mapping[Keys, str] = field(default_factory=dict)
    types: tuple[pl.Schema, ...] = ()

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return (_as_table(block, self.names) for block in self.blocks())

    def blocks(self) -> Iterator[_Parsed]:
        types = iter(self.types)
        for text, _, _ in lines.read_blocks(self.file, self.encoding, self.span, self._find_start):
            if text and not text.isspace():
                frame = self._parse(text, next(types, None))
                columns = dict(_flat(frame))
                if not self.names and len(columns) > _MOST_ORDERED_KEYS:
                    columns = {keys: columns[keys] for keys in _as_written(list(columns), text)}
                yield _Parsed(frame.schema, frame.height, columns)

    def _find_start(self, window: bytes) -> int | None:
        return None if self.is_document else window.find(b"\n") + 1 or None

    def _parse(self, text: bytes, types: pl.Schema | None) -> pl.DataFrame:
        if b"NaN" in text or b"Infinity" in text:
            text = _NOT_FINITE.sub(lambda m: m[1] or (b"null" if m[3] == b"NaN" else b'"%sinf"' % m[2]), text)
        if not self.is_document:
            text = text.replace(b"\r", b"\n")
        elif text.lstrip().startswith(b"{"):
            text = b"[%s]" % text.lstrip().replace(b"\n{", b",{")
        read = pl.read_json if self.is_document else pl.read_ndjson
        try:
            return read(text, schema=types, infer_schema_length=None)
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0][:200]
            place = "" if self.is_document else f" at the line {_first_bad_line(text)[:120]!r}"
            raise InputError(
                f"Cannot read {self.file.name} as JSON records{place} ({cause}). It must hold one record a "
                'line, such as {"age": 31}, or an array of them, and no key may mix single values, lists and '
                "records."
            ) from None


def _first_bad_line(text: bytes) -> str:
    """Found by halving, as the parser does not tell."""
    records = list(filter(bytes.strip, text.split(b"\n")))

    def fails(last: int) -> bool:
        with suppress(pl.exceptions.PolarsError):
            pl.read_ndjson(b"\n".join(records[: last + 1]), infer_schema_length=None)
            return False
        return True

    return records[bisect_left(range(len(records) - 1), True, key=fails)].decode()


def open_files(source: Files) -> formats.Opened:
    pieces, notes, given = [], [], source.request.options.encoding
    for file in source.files:
        encoding = given or lines.encoding_of(file)
        notes += lines.encoding_notes(file, encoding, given)
        is_document = lines.read_head(file, encoding).text.lstrip().startswith((b"[", b"{\n", b"{\r"))
        spans = {None: lines.decoded_size(file)} if is_document else lines.spans(file, encoding)
        pieces += [Records(file, size, encoding, span, is_document) for span, size in spans.items()]
    hold = sum(piece.size for piece in pieces) <= _HELD_PARTS * formats.PART_BYTES
    parsed = scheduling.compute(*tasks("columns", (partial(_first_pass, piece, hold) for piece in pieces)))
    found = list(zip(pieces, parsed, strict=True))
    kinds: dict[Keys, pa.DataType] = {}
    for piece, blocks in found:
        for block in blocks:
            _widen(kinds, block, piece.file)
    names = _names(kinds, source.files[0])
    ready: list[formats.Piece] = []
    for piece, blocks in found:
        if all(block.has_rows for block in blocks):
            ready += [formats.Held(piece.file, _as_table(block, names)) for block in blocks]
        else:
            ready.append(replace(piece, names=names, types=tuple(block.types for block in blocks)))
    schema = pa.schema({name: kinds[keys] for keys, name in names.items()})
    return formats.Opened(ready, {source.files[0].name: schema}, [*notes[:1], *lines.uncut_notes(ready)])


def _first_pass(piece: Records, hold: bool) -> list[_Parsed]:
    """The piece's blocks, with their rows as long as these take about the room that was expected."""
    blocks, room = [], 2 * piece.size if hold else -1
    for block in piece.blocks():
        room -= sum(column.nbytes for column in block.columns.values())
        types_only = {keys: pa.nulls(0, column.type) for keys, column in block.columns.items()}
        blocks.append(block if room >= 0 else block._replace(columns=types_only, has_rows=False))
    return blocks


def _flat(frame: pl.DataFrame, outer: Keys = ()) -> Iterator[tuple[Keys, pa.Array]]:
    for column in frame:
        if column.dtype == pl.Struct:
            yield from _flat(column.struct.unnest(), (*outer, column.name))
        else:
            # Arrow has no integer that wide; as text, a hash keeps its digits.
            yield (
                (*outer, column.name),
                (column.cast(pl.String) if column.dtype == pl.Int128 else column).to_arrow(),
            )


def _as_written(columns: list[Keys], text: bytes) -> list[Keys]:
    """In the order in which the text first has their keys."""
    unseen, places = {key for keys in columns for key in keys}, {}
    for string in re.finditer(_STRING + rb"\s*(:?)", text):
        if string[2] and (key := json.loads(string[1])) in unseen:
            places[key] = string.start()
            unseen.remove(key)
            if not unseen:
                break
    return sorted(columns, key=lambda keys: [places.get(key, len(text)) for key in keys])


def _widen(kinds: dict[Keys, pa.DataType], block: _Parsed, file: File) -> None:
    for keys, column in block.columns.items():
        if (common := formats.common_type(kinds.get(keys, column.type), column.type)) is None:
            raise _mixed(keys, file)
        kinds[keys] = common


def _names(kinds: dict[Keys, pa.DataType], file: File) -> dict[Keys, str]:
    """Each column's name, with the keys of a nested record side by side in the order first seen."""
    if not kinds:
        raise InputError(f"{file.name} is empty. Check the step that wrote it.")
    formats.refuse_too_wide(len(kinds), file.name)
    seen: dict[Keys, int] = {}
    places = {keys: [seen.setdefault(keys[: n + 1], len(seen)) for n in range(len(keys))] for keys in kinds}
    records = {keys[:n] for keys in kinds for n in range(1, len(keys))}
    for keys in records.intersection(kinds):
        if kinds[keys] != pa.null():
            raise _mixed(keys, file)
    names: dict[str, Keys] = {}
    for keys in sorted((keys for keys in kinds if keys not in records), key=len):
        names[free_name(".".join(keys), names)] = keys
    return {keys: name for name, keys in sorted(names.items(), key=lambda pair: places[pair[1]])}


def _as_table(block: _Parsed, names: Mapping[Keys, str]) -> pa.Table:
    absent = pa.nulls(block.n_rows)
    return pa.Table.from_arrays([block.columns.get(keys, absent) for keys in names], list(names.values()))


def _mixed(keys: Keys, file: File) -> InputError:
    return InputError(
        f"The key {'.'.join(keys)!r} in {file.name} mixes single values, lists or records. "
        "Give it one kind of value."
    )
