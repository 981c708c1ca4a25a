"""A sparse matrix as SciPy's `save_npz` writes it. It is compressed, so a task reads a whole file."""

from collections.abc import Iterator, Sequence
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, load_npz

from daskcluster.errors import InputError
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File
from daskcluster.tables.sources.formats import arrays, npy
from daskcluster.tables.sources.source import Files

_ROW_BYTES = 25  # what a vector takes in Arrow, besides its non-zeros


class Matrix(arrays.RowRange):
    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        with self.file.open() as stream:
            rows = csr_array(load_npz(stream))
            rows.check_format()
        for start, stop in formats.even_cuts(self.n_rows, self.n_rows * formats.BATCH_BYTES // self.size):
            yield arrays.sparse_table(rows[start:stop], self.file.name)


def open_files(source: Files) -> formats.Opened:
    pieces, schemas = [], {}
    for file in source.files:
        piece, schemas[file.name] = _inspect(file)
        pieces.append(piece)
    return formats.Opened(pieces, schemas)


def _inspect(file: File) -> tuple[Matrix, pa.Schema]:
    with file.open() as stream, ZipFile(stream) as archive:
        if not {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
            raise InputError(
                f"{file.name} holds no sparse matrix, as scipy.sparse.save_npz writes one. Save dense rows "
                "with numpy.save, as a .npy file."
            )
        shape = tuple(np.lib.format.read_array(archive.open("shape.npy")).tolist())
        dtype = npy.read_header(archive.open("data.npy"))[2]
        size = sum(entry.file_size for entry in archive.infolist())
    arrays.check_sparse(shape, dtype, file.name)
    schema = arrays.sparse_table(csr_array((0, shape[1]), dtype=dtype), file.name).schema
    return Matrix(file, size + _ROW_BYTES * shape[0], 0, shape[0]), schema
