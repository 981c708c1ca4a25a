"""SPSS and Stata files. A labelled value is read as its code, and a declared missing value as missing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from daskcluster.storage.paths import missing_extra
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File, suffix_and_compression
from daskcluster.tables.sources.source import Files

_CELL_BYTES = 32  # as a Python object, which is how the library hands it over
_SAMPLE_ROWS = 100
_TIME_FORMAT = re.compile(r"%-?[td]|.*(DATE|TIME|YMDHMS)")
_TYPES = {"string": pa.string(), "float": pa.float32(), "double": pa.float64()}


@dataclass(frozen=True)
class RowRange:
    file: File
    size: int
    encoding: str | None
    schema: pa.Schema
    start: int
    limit: int  # 0 is no limit

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        cells, _ = _read(self.file, self.encoding, self.start, self.limit)
        yield pa.table({field.name: _array(cells[field.name]).cast(field.type) for field in self.schema})


def open_files(source: Files) -> formats.Opened:
    pieces, schemas, encoding = [], {}, source.request.options.encoding
    for file in source.files:
        sample, about = _read(file, encoding, 0, _SAMPLE_ROWS)
        kinds = {}
        for name, cells in sample.items():
            kinds[name] = _TYPES.get(about.readstat_variable_types[name], pa.int64())
            if _TIME_FORMAT.match(about.original_variable_types[name] or ""):
                kinds[name] = _array(cells).type if any(cell is not None for cell in cells) else pa.string()
        schemas[file.name] = schema = pa.schema(kinds)
        n_rows, row_bytes = _read(file, encoding, metadataonly=True)[1].number_rows, _CELL_BYTES * len(kinds)
        # Some programs write no count of rows, and then the file is one piece.
        for start, stop in formats.even_cuts(n_rows or 0, formats.PART_BYTES // row_bytes):
            pieces.append(
                RowRange(file, (stop - start) * row_bytes or file.size, encoding, schema, start, stop - start)
            )
    return formats.Opened(pieces, schemas)


def _array(cells: Sequence[object]) -> pa.Array:
    return pa.array([None if cell == "" else cell for cell in cells], from_pandas=True)


def _read(
    file: File, encoding: str | None, start: int = 0, limit: int = 0, metadataonly: bool = False
) -> tuple[dict[str, list[object]], Any]:
    try:
        import pyreadstat
    except ImportError:
        raise missing_extra(f"Reading {file.name}", "stats") from None
    read: Any = pyreadstat.read_dta if suffix_and_compression(file.path)[0] == ".dta" else pyreadstat.read_sav
    with file.open() as stream:
        cells, about = read(
            file.path if file.is_local else stream,
            metadataonly=metadataonly,
            encoding=encoding,
            row_offset=start,
            row_limit=limit,
            output_format="dict",
        )
    return cells, about
