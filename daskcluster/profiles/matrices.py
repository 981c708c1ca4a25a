"""Operations that are written one way for a NumPy array, and another for sparse rows in CSR format."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix: TypeAlias = "np.ndarray | csr_array"

_SLAB_CELLS = 1 << 18  # a slab of float64 and its temporaries stay in the cache


def is_sparse(rows: Matrix) -> bool:
    return not isinstance(rows, np.ndarray)


def to_dense(rows: Matrix) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def to_sparse(rows: Matrix) -> "csr_array":
    from daskcluster.engine.blocks.sparse import compressed  # not at the top: SciPy is slow to import

    return compressed(rows)


def scattered(
    entries: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> "csr_array":
    """The sparse matrix with these entries, of which those in one place are added."""
    from scipy.sparse import csr_array

    return csr_array((entries, (rows, columns)), shape)


def moved_columns(rows: Matrix, sources: np.ndarray, targets: np.ndarray, width: int) -> "csr_array":
    """Sparse rows of that width, whose columns `targets` are the columns `sources` of `rows`."""
    return to_sparse(rows) @ scattered(np.ones(len(sources)), sources, targets, (rows.shape[1], width))


def row_of_entries(rows: "csr_array") -> np.ndarray:
    return np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))


def scale_rows(rows: Matrix, factors: np.ndarray) -> Matrix:
    if isinstance(rows, np.ndarray):
        return rows * factors[:, None]
    return with_entries(rows, rows.data * factors[row_of_entries(rows)])


def scale_columns(rows: "csr_array", factors: np.ndarray) -> "csr_array":
    return with_entries(rows, rows.data * factors[rows.indices])


def with_entries(rows: "csr_array", entries: np.ndarray) -> "csr_array":
    return type(rows)((entries, rows.indices.copy(), rows.indptr), rows.shape)


def squared_lengths(rows: Matrix) -> np.ndarray:
    if isinstance(rows, np.ndarray):
        return np.einsum("ij,ij->i", rows, rows)
    return np.bincount(row_of_entries(rows), np.square(rows.data), rows.shape[0]).astype(np.float64)


def lengths(rows: Matrix) -> np.ndarray:
    return np.sqrt(squared_lengths(rows))


def exceeds(rows: Matrix, limits: np.ndarray) -> Matrix:
    """Whether each value is above its column's limit, which is not negative."""
    if isinstance(rows, np.ndarray):
        return rows > limits
    return with_entries(rows, rows.data > limits[rows.indices])


def slabs(rows: Matrix) -> Iterator[tuple[slice, np.ndarray]]:
    """A few rows at a time, dense, with their places."""
    step = max(_SLAB_CELLS // max(rows.shape[1], 1), 1)
    for start in range(0, rows.shape[0], step):
        yield slice(start, start + step), to_dense(rows[start : start + step])
