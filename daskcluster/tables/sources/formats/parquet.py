"""Parquet, cut at row groups."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from daskcluster.tables.arrow import without_empty_rows
from daskcluster.tables.names import distinct_names, match_columns
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File
from daskcluster.tables.sources.source import Files

_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
# A slice of a row group must decode the rows before it, so only groups well over a part's size are sliced.
_WHOLE_GROUP_PARTS = 3
_COLUMNS_AT_ONCE = 128


@dataclass(frozen=True)
class RowGroups:
    """Rows `start` to `stop` of some consecutive row groups."""

    file: File
    size: int
    groups: range
    start: int
    stop: int

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        with _open(self.file) as parquet:
            names = parquet.schema_arrow.names
            full = all(_has_full_column(parquet.metadata.row_group(group)) for group in self.groups)
            wanted = list(match_columns(columns, names).values())
            if not (full and wanted and names == distinct_names(names)):
                wanted = names
            wide = len(wanted) > _COLUMNS_AT_ONCE and len(set(wanted)) == len(wanted)
            for rows in self._by_columns(parquet, wanted) if wide else self._by_rows(parquet, wanted):
                rows = rows.rename_columns(distinct_names(rows.column_names))
                if any(map(pa.types.is_string_view, rows.schema.types)):
                    rows = rows.cast(_usable(rows.schema))
                yield rows if full else without_empty_rows(rows)

    def _rows_in(self, size: int) -> int:
        return max(1, (self.stop - self.start) * size // max(1, self.size))

    def _by_rows(self, parquet: pq.ParquetFile, columns: list[str]) -> Iterator[pa.Table]:
        position = 0
        for batch in parquet.iter_batches(
            self._rows_in(formats.BATCH_BYTES),
            list(self.groups),
            None if columns == parquet.schema_arrow.names else columns,
            use_threads=False,
        ):
            first, position = position, position + len(batch)
            if position > self.start:
                skip = max(0, self.start - first)
                yield pa.Table.from_batches([batch.slice(skip, self.stop - first - skip)])
            if position >= self.stop:
                break

    def _by_columns(self, parquet: pq.ParquetFile, columns: list[str]) -> Iterator[pa.Table]:
        """The reader holds a page of each column, up to 1 MB, so thousands of them cannot be open at once."""
        arrays: dict[str, pa.ChunkedArray] = {}
        for start in range(0, len(columns), _COLUMNS_AT_ONCE):
            batches = list(self._by_rows(parquet, columns[start : start + _COLUMNS_AT_ONCE]))
            if not batches:
                return
            some = pa.concat_tables(batches).combine_chunks()
            arrays.update(zip(some.column_names, some.columns, strict=True))
        rows = pa.table(arrays)
        # Larger batches than usual, as each costs some time per column.
        for start, stop in formats.even_cuts(rows.num_rows, self._rows_in(formats.PART_BYTES)):
            yield rows.slice(start, stop - start)


def open_files(source: Files) -> formats.Opened:
    files = source.files
    pieces: list[RowGroups] = []
    schemas: dict[str, pa.Schema] = {}
    # Threads hide the wait for remote footers; for local ones they only contend.
    with ThreadPoolExecutor(1 if isinstance(files[0].fs, LocalFileSystem) else 16) as pool:
        last = None
        for file, (schema, cut) in zip(files, pool.map(_inspect, files), strict=True):
            if last is None or not schema.equals(last):
                schemas[file.name] = last = schema
            pieces += cut
    index = (schemas[files[0].name].pandas_metadata or {}).get("index_columns", [])
    notes = [
        f"{piece.file.name} has row groups of gigabytes, which are slow to read in parts. "
        "Row groups of about 100 MB would be several times faster."
        for piece in pieces
        if piece.start > 10 * (piece.stop - piece.start)
    ]
    return formats.Opened(pieces, schemas, notes[:1], [name for name in index if isinstance(name, str)])


@contextmanager
def _open(file: File) -> Iterator[pq.ParquetFile]:
    local = isinstance(file.fs, LocalFileSystem)
    # Arrow's own file reads without Python's lock. The buffer keeps a huge row group from loading whole.
    with (
        file.open() as stream,
        pq.ParquetFile(
            pa.OSFile(file.path) if local else stream,
            pre_buffer=False,
            buffer_size=2**16 if local else 2**22,
            page_checksum_verification=True,
        ) as parquet,
    ):
        yield parquet


def _inspect(file: File) -> tuple[pa.Schema, list[RowGroups]]:
    with _open(file) as parquet:
        schema, footer = parquet.schema_arrow, parquet.metadata
    pieces: list[RowGroups] = []
    for index in range(footer.num_row_groups):
        group = footer.row_group(index)
        rows, size = group.num_rows, sum(_decoded_size(group.column(c)) for c in range(group.num_columns))
        last = pieces[-1] if pieces else None
        if size > _WHOLE_GROUP_PARTS * formats.PART_BYTES:
            for start, stop in formats.even_cuts(rows, rows * 2 * formats.PART_BYTES // size):
                pieces.append(
                    RowGroups(file, size * (stop - start) // rows, range(index, index + 1), start, stop)
                )
        elif last and last.start == 0 and last.size + size <= formats.PART_BYTES:
            groups = range(last.groups.start, index + 1)
            pieces[-1] = RowGroups(file, last.size + size, groups, 0, last.stop + rows)
        else:
            pieces.append(RowGroups(file, size, range(index, index + 1), 0, rows))
    return _usable(schema), pieces


def _usable(schema: pa.Schema) -> pa.Schema:
    """With distinct names, and without string views, in which Arrow cannot select rows."""
    named = zip(formats.without_views(schema), distinct_names(schema.names), strict=True)
    return pa.schema([field.with_name(name) for field, name in named], schema.metadata)


def _decoded_size(chunk: pq.ColumnChunkMetaData) -> int:
    # The footer's own figure counts encoded bytes, which a dictionary makes far fewer.
    width = _VALUE_BYTES.get(chunk.physical_type, 8)
    if chunk.physical_type == "BYTE_ARRAY" and (ends := chunk.statistics) is not None and ends.has_min_max:
        width += (len(ends.min_raw) + len(ends.max_raw)) // 2
    return int(max(chunk.total_uncompressed_size, chunk.num_values * width))


def _has_full_column(group: pq.RowGroupMetaData) -> bool:
    """Whether the footer rules out empty rows, so that finding them needs no other column read."""
    statistics = (group.column(index).statistics for index in range(group.num_columns))
    return any(s is not None and s.has_null_count and s.null_count == 0 for s in statistics)
