"""Sparse matrices at the door."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import dask
import numpy as np

from daskcluster.engine.inputs.lazy import Data
from daskcluster.engine.reduction import merge_in_tree
from daskcluster.engine.scheduling import compute
from daskcluster.errors import InputError
from daskcluster.kernels.sparse_rows import column_order

MOST_SPARSE_FEATURES = 2**24
_MERGED_AT_ONCE = 16


class Census(NamedTuple):
    """What lazy sparse chunks hold."""

    lengths: list[int]
    n_stored: int
    used_columns: np.ndarray


def is_sparse(X: Data) -> bool:
    """Whether X is a sparse matrix or array, or a Dask array of such chunks."""
    return hasattr(type(getattr(X, "_meta", X)), "tocsr")


def as_csr(chunk: Data, dtype: np.dtype) -> Data:
    """Rows with rising columns, none twice and no stored zeros. The caller's matrix is never changed."""
    from scipy.sparse import csr_array

    if chunk.ndim != 2 or chunk.dtype.kind not in "biuf":
        raise ValueError(f"it is a sparse array of {chunk.dtype}, with shape {chunk.shape}")
    require_sparse_width(chunk.shape[1])
    rows = csr_array(chunk.tocsr())
    rows.check_format()  # the kernels trust the indices
    if not rows.has_sorted_indices:  # as scikit-learn's TF-IDF leaves them
        order, columns = column_order(rows.indptr, rows.indices)
        rows = csr_array((rows.data[order], columns, rows.indptr), rows.shape)
    if not (rows.has_canonical_format and rows.data.all()):
        rows = rows.copy()
        rows.sum_duplicates()  # in their own type, as the dense form has them: True twice is True
        rows.eliminate_zeros()
    return csr_array((rows.data.astype(dtype, copy=False), rows.indices, rows.indptr), rows.shape)


def require_sparse_width(n_features: int) -> None:
    if n_features > MOST_SPARSE_FEATURES:
        raise InputError(
            f"The input has {n_features:,} features, above the limit of {MOST_SPARSE_FEATURES:,} for "
            "sparse rows. Drop the unused columns, or hash into fewer."
        )


def columns_in_use(rows: Data) -> np.ndarray:
    """The columns of a CSR or NumPy array that hold anything but 0."""
    if isinstance(rows, np.ndarray):
        return np.flatnonzero(rows.any(axis=0))
    used = np.zeros(rows.shape[1], bool)
    used[rows.indices] = True
    return np.flatnonzero(used)


def take_census(chunks: Sequence[Data], n_features: int) -> Census:
    """It takes a pass."""
    require_sparse_width(n_features)
    parts = [dask.delayed(_census_of)(chunk) for chunk in chunks]
    return compute(*merge_in_tree(parts, dask.delayed(_joined), _MERGED_AT_ONCE))[0]


def _census_of(chunk: Data) -> Census:
    rows = as_csr(chunk, np.dtype(np.float64))
    return Census([rows.shape[0]], rows.nnz, columns_in_use(rows))


def _joined(parts: list[Census]) -> Census:
    lengths, counts, columns = zip(*parts, strict=True)
    return Census(reduce(list.__add__, lengths), sum(counts), np.unique(np.concatenate(columns)))
