"""NumPy's .npy, read by byte ranges and never unpickled."""

import ast
import math
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from daskcluster.errors import InputError
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.formats import arrays
from daskcluster.tables.sources.source import Files

_MOST_HEADER_BYTES = 2**22  # enough for as many named fields as there may be columns


class RowRange(arrays.RowRange):
    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        with self.file.open() as stream:
            shape, fortran, dtype = read_header(stream)
            data, step = stream.tell(), arrays.batch_rows(shape, dtype)

            def values(first: int, count: int) -> np.ndarray:
                stream.seek(data + first * dtype.itemsize)
                return np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)

            width = math.prod(shape[1:])
            for start in range(self.start, self.stop, step):
                count = min(step, self.stop - start)
                if fortran and width > 1:
                    block = np.stack([values(c * shape[0] + start, count) for c in range(width)], axis=1)
                else:
                    block = values(start * width, count * width).reshape(count, *shape[1:])
                yield arrays.as_table(block)


def open_files(source: Files) -> formats.Opened:
    files = source.files
    pieces, schemas = [], {}
    for file in files:
        with file.open() as stream:
            shape, _, dtype = read_header(stream)
            data_bytes = file.size - stream.tell()
        arrays.check(shape, dtype, file.name)
        row_bytes = arrays.row_bytes(shape, dtype)
        if data_bytes < shape[0] * row_bytes:
            raise InputError(
                f"{file.name} is truncated: it has {data_bytes:,} of its {shape[0] * row_bytes:,} bytes of "
                "data. Copy or save it again."
            )
        schemas[file.name] = arrays.as_table(np.empty((0, *shape[1:]), dtype)).schema
        for start, stop in formats.even_cuts(shape[0], arrays.part_rows(shape, dtype)):
            pieces.append(RowRange(file, (stop - start) * row_bytes, start, stop))
    return formats.Opened(pieces, schemas)


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the type. NumPy has no public reader for version 3."""
    major, _ = npy.read_magic(stream)
    if major < 3:
        return (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(
            stream, _MOST_HEADER_BYTES
        )
    length = min(int.from_bytes(stream.read(4), "little"), _MOST_HEADER_BYTES)
    header = ast.literal_eval(stream.read(length).decode())
    return header["shape"], header["fortran_order"], npy.descr_to_dtype(header["descr"])
