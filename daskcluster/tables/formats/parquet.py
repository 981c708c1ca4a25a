"""Parquet, cut at row groups."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from daskcluster.tables import formats
from daskcluster.tables.arrow import without_empty_rows
from daskcluster.tables.files import File
from daskcluster.tables.names import distinct_names, match_columns
from daskcluster.tables.options import ReadOptions

_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
# A slice of a row group must decode the rows before it, so only groups well over a part's size are sliced.
_WHOLE_GROUP_PARTS = 3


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
            position = 0
            for batch in parquet.iter_batches(
                batch_size=max(1, (self.stop - self.start) * formats.BATCH_BYTES // max(1, self.size)),
                row_groups=list(self.groups),
                columns=wanted if full and wanted and names == distinct_names(names) else None,
                use_threads=False,
            ):
                first, position = position, position + len(batch)
                if position > self.start:
                    skip = max(0, self.start - first)
                    rows = pa.Table.from_batches([batch.slice(skip, self.stop - first - skip)])
                    rows = rows.rename_columns(distinct_names(rows.column_names))
                    yield rows if full else without_empty_rows(rows)
                if position >= self.stop:
                    break


def open_files(files: Sequence[File], options: ReadOptions) -> formats.Opened:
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
    return formats.Opened(pieces, schemas, row_labels=[name for name in index if isinstance(name, str)])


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
        rows, size = group.num_rows, _decoded_size(group)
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
    fields = zip(schema, distinct_names(schema.names), strict=True)
    return pa.schema([field.with_name(name) for field, name in fields], schema.metadata), pieces


def _decoded_size(group: pq.RowGroupMetaData) -> int:
    # The footer's own total counts encoded bytes, which a dictionary makes far fewer.
    chunks = map(group.column, range(group.num_columns))
    return sum(
        max(chunk.total_uncompressed_size, chunk.num_values * _VALUE_BYTES.get(chunk.physical_type, 8))
        for chunk in chunks
    )


def _has_full_column(group: pq.RowGroupMetaData) -> bool:
    """Whether the footer rules out empty rows, so that finding them needs no other column read."""
    statistics = (group.column(index).statistics for index in range(group.num_columns))
    return any(s is not None and s.has_null_count and s.null_count == 0 for s in statistics)
