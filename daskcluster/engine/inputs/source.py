"""Where data comes in: NumPy, pandas and Dask collections all become a Source."""

from collections.abc import Sequence
from dataclasses import dataclass

import dask
import numpy as np
from numpy.typing import DTypeLike

from daskcluster.engine.inputs.lazy import Data, count_rows, is_lazy, is_lazy_frame, is_xarray, whole_rows
from daskcluster.engine.inputs.matrix import as_matrix, column_names, float_type, held_type, require_numbers
from daskcluster.engine.inputs.order import require_fixed_order as require_fixed_order
from daskcluster.engine.inputs.sparse import is_sparse, take_census
from daskcluster.engine.inputs.weights import (
    from_one_frame,
    paired_by_position,
    paired_in_one_graph,
    weights_for,
)
from daskcluster.engine.scheduling import compute


@dataclass(frozen=True)
class Source:
    """Rows in order, not yet read.

    Each chunk is a table of numbers or a (table, weights or None) pair. Either there is one chunk, in
    memory, or each is a Dask `Delayed`. Known `lengths` save a pass over the input.
    """

    chunks: Sequence[Data]
    n_features: int
    dtype: DTypeLike
    lengths: Sequence[int] | None = None
    names: Sequence[str] | None = None
    n_stored: int | None = None  # the non-zeros, if the rows are sparse
    used_columns: np.ndarray | None = None  # those that hold any, if the rows are sparse and lazy

    def chunk_lengths(self) -> Sequence[int]:
        return count_rows(self.chunks) if self.lengths is None else self.lengths


def as_source(X: Data, sample_weight: Data = None) -> Source:
    names = column_names(X)
    if is_xarray(sample_weight):
        sample_weight = sample_weight.data
    if not is_lazy(X):
        values = as_matrix(X)
        weights = (
            None if sample_weight is None else weights_for(X if hasattr(X, "loc") else values, sample_weight)
        )
        return Source(
            [(values, weights)],
            values.shape[1],
            values.dtype,
            [values.shape[0]],
            names,
            getattr(values, "nnz", None),
        )
    n_stored = used = None
    if not is_lazy_frame(X):
        from daskcluster.engine.inputs.annotated import is_annotated  # imports dask.array, which is slow

        X = whole_rows(X)
        lengths = None if np.isnan(X.shape[0]) else X.chunks[0]
        # Optimizing would drop annotations, and the futures that tell where a persisted array (one layer) is.
        optimize = len(X.dask.layers) > 1 and not is_annotated(X)
        chunks = list(X.to_delayed(optimize_graph=optimize).ravel())
        n_features, dtype = X.shape[1], float_type(X.dtype) if is_sparse(X) else held_type(X.dtype, X.size)
        if is_sparse(X):
            lengths, n_stored, used = take_census(chunks, n_features)
    elif names is not None:
        require_numbers(X)
        chunks, n_features, dtype, lengths = X.to_delayed(), len(names), float_type(*X.dtypes), None
    else:
        chunks, lengths = X.to_delayed(), None
        n_features, dtype = _first_vector(chunks)
    if from_one_frame(X, sample_weight):
        chunks = paired_in_one_graph(X, sample_weight)
    elif sample_weight is not None:
        chunks, lengths = paired_by_position(X, chunks, lengths, sample_weight)
    return Source(chunks, n_features, dtype, lengths, names, n_stored, used)


def _first_vector(chunks: Sequence[Data]) -> tuple[int, np.dtype]:
    for chunk in chunks:
        (first,) = compute(dask.delayed(as_matrix)(chunk.head(1)))
        if len(first):
            return first.shape[1], first.dtype
    return 0, np.dtype(np.float64)
