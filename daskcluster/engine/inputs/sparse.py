"""Sparse matrices at the door."""

from collections.abc import Sequence

import dask
import numpy as np

from daskcluster.engine.inputs.lazy import Data
from daskcluster.engine.scheduling import compute


def is_sparse(X: Data) -> bool:
    """Whether X is a sparse matrix or array, or a Dask array of such chunks."""
    return hasattr(type(getattr(X, "_meta", X)), "tocsr")


def as_csr(chunk: Data, dtype: np.dtype) -> Data:
    """Rows with rising columns, none twice and no stored zeros. The caller's matrix is never changed."""
    from scipy.sparse import csr_array

    if chunk.ndim != 2 or chunk.dtype.kind not in "biuf":
        raise ValueError(f"it is a sparse array of {chunk.dtype}, with shape {chunk.shape}")
    rows = csr_array(chunk.tocsr())
    rows.check_format()  # the kernels trust the indices
    rows = csr_array((rows.data.astype(dtype, copy=False), rows.indices, rows.indptr), rows.shape)
    if not (rows.has_canonical_format and rows.data.all()):
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    return rows


def count_stored(chunks: Sequence[Data]) -> tuple[list[int], int]:
    """The lengths of lazy sparse chunks, and their non-zeros in all. It takes a pass."""
    lengths, counts = zip(*compute(*map(dask.delayed(_count), chunks)), strict=True)
    return list(lengths), sum(counts)


def _count(chunk: Data) -> tuple[int, int]:
    return chunk.shape[0], as_csr(chunk, np.dtype(np.float64)).nnz
