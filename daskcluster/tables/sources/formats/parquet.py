"""Parquet, cut at row groups."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq

from daskcluster.tables.names import distinct_names, match_columns
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File
from daskcluster.tables.sources.formats import typed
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
    # The name and the values, for these rows, of an index that pandas has stored as a range.
    index: tuple[str, range] | None = None

    @property
    def n_rows(self) -> int:
        return self.stop - self.start

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        position = 0
        with _open(self.file) as parquet:
            names = parquet.schema_arrow.names
            wanted = list(match_columns(columns, names).values())
            if not wanted or names != distinct_names(names):
                wanted = names
            wide = len(wanted) > _COLUMNS_AT_ONCE and len(set(wanted)) == len(wanted)
            for rows in self._by_columns(parquet, wanted) if wide else self._by_rows(parquet, wanted):
                yield typed.with_index(typed.plain(rows), self.index, position)
                position += rows.num_rows

    def _rows_in(self, size: int) -> int:
        return max(1, self.n_rows * size // max(1, self.size))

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
    with ThreadPoolExecutor(1 if files[0].is_local else 16) as pool:
        last = None
        for file, (schema, cut) in zip(files, pool.map(_inspect, files), strict=True):
            if last is None or not schema.equals(last):
                schemas[file.name] = last = schema
            pieces += cut
    first = schemas[files[0].name]
    notes = [
        f"{piece.file.name} has row groups of gigabytes, which are slow to read in parts. "
        "Row groups of about 100 MB would be several times faster."
        for piece in pieces
        if piece.start > 10 * piece.n_rows
    ]
    return formats.Opened(
        pieces, schemas, notes[:1], [name for name in typed.row_labels(first) if name in first.names]
    )


@contextmanager
def _open(file: File) -> Iterator[pq.ParquetFile]:
    local = file.is_local
    # Arrow's own file reads without Python's lock. The buffer keeps a huge row group from loading whole.
    with (
        file.open() as stream,
        pq.ParquetFile(
            pa.OSFile(file.path) if local else stream,
            pre_buffer=False,
            buffer_size=2**16 if local else 2**22,
            page_checksum_verification=True,
            # Nanoseconds would overflow at Spark's and Hive's 9999-12-31.
            coerce_int96_timestamp_unit="us",
        ) as parquet,
    ):
        yield parquet


def _inspect(file: File) -> tuple[pa.Schema, list[RowGroups]]:
    with _open(file) as parquet:
        formats.refuse_too_wide(parquet.metadata.num_columns, file.name)
        stored, footer = parquet.schema_arrow, parquet.metadata
    pieces: list[RowGroups] = []
    for number in range(footer.num_row_groups):
        group, alone = footer.row_group(number), range(number, number + 1)
        rows, size = (
            group.num_rows,
            sum(_decoded_size(group.column(c)) for c in range(group.num_columns)),
        )
        last = pieces[-1] if pieces else None
        if size > _WHOLE_GROUP_PARTS * formats.PART_BYTES:
            for start, stop in formats.even_cuts(rows, rows * 2 * formats.PART_BYTES // size):
                pieces.append(RowGroups(file, size * (stop - start) // rows, alone, start, stop))
        elif last and last.start == 0 and last.size + size <= formats.PART_BYTES:
            pieces[-1] = RowGroups(
                file, last.size + size, range(last.groups.start, number + 1), 0, last.stop + rows
            )
        else:
            pieces.append(RowGroups(file, size, alone, 0, rows))
    schema = typed.plain_schema(stored, file.name)
    if index := typed.range_index(stored, footer.num_rows):
        name, values = index
        schema = schema.insert(0, pa.field(name, pa.int64()))
        for place, piece in enumerate(pieces):
            pieces[place], values = replace(piece, index=(name, values)), values[piece.n_rows :]
    return schema, pieces


def _decoded_size(chunk: pq.ColumnChunkMetaData) -> int:
    # The footer's own figure counts encoded bytes, which a dictionary makes far fewer.
    width = _VALUE_BYTES.get(chunk.physical_type, 8)
    if chunk.physical_type == "BYTE_ARRAY" and (ends := chunk.statistics) and ends.has_min_max:
        width += (len(ends.min_raw) + len(ends.max_raw)) // 2
    return int(max(chunk.total_uncompressed_size, chunk.num_values * width))
