"""What stored arrays and matrices share: rows x features of one type, as a single column of vectors."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from daskcluster.engine.inputs.matrix import float_type
from daskcluster.engine.inputs.sparse import as_csr
from daskcluster.errors import InputError
from daskcluster.tables.arrow import from_numpy
from daskcluster.tables.cells import sparse_vectors
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File

if TYPE_CHECKING:
    from scipy.sparse import sparray

COLUMN = "x"


@dataclass(frozen=True)
class RowRange:
    """Consecutive rows of a stored array. Each format adds its way to read them."""

    file: File
    size: int
    start: int
    stop: int

    @property
    def n_rows(self) -> int:
        return self.stop - self.start


def check(shape: tuple[int, ...], dtype: np.dtype, file: str) -> None:
    """Refuse what is not a matrix of numbers, a vector of them, or a vector of records."""
    if len(shape) not in ((1,) if dtype.names else (1, 2)) or 0 in shape[1:]:
        raise InputError(
            f"{file} has the shape {shape}, but rows x features is needed. Save it with reshape(len(x), -1)."
        )
    formats.refuse_too_wide(len(dtype.names or ()) or math.prod(shape[1:]), file)
    kinds = [dtype[name] for name in dtype.names] if dtype.names else [dtype]
    if not all(kind.kind in ("biufSUM" if dtype.names else "biuf") for kind in kinds):
        raise InputError(f"{file} holds {dtype}, not real numbers. Save it with astype(float).")


def check_sparse(shape: tuple[int, ...], dtype: np.dtype, file: str) -> None:
    if len(shape) != 2 or not shape[1] or dtype.kind not in "biuf":
        raise InputError(
            f"{file} holds {dtype} in the shape {shape}, but rows x features of real numbers are needed."
        )


def sparse_table(matrix: "sparray", file: str) -> pa.Table:
    check_sparse(matrix.shape, matrix.dtype, file)
    dtype = float_type(matrix.dtype)
    return pa.Table.from_arrays([sparse_vectors.from_rows(as_csr(matrix, dtype))], [COLUMN])


def row_bytes(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return math.prod(shape[1:]) * dtype.itemsize


def batch_rows(shape: tuple[int, ...], dtype: np.dtype) -> int:
    # Narrow integers grow to four bytes as features.
    return max(1, formats.BATCH_BYTES // (math.prod(shape[1:]) * max(4, dtype.itemsize)))


def part_rows(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return max(1, batch_rows(shape, dtype) * formats.PART_BYTES // formats.BATCH_BYTES)


def as_table(array: np.ndarray) -> pa.Table:
    if array.dtype.names:
        return pa.table({name: _flat(array[name]) for name in array.dtype.names})
    vectors = pa.FixedSizeListArray.from_arrays(_flat(array), math.prod(array.shape[1:]))
    return pa.Table.from_arrays([vectors], [COLUMN])


def _flat(array: np.ndarray) -> pa.Array:
    if array.dtype.kind not in "biuf":
        return pa.array(array.astype(str))
    return from_numpy((array.astype(np.float64) if array.itemsize > 8 else array).ravel())
