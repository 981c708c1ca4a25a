"""The one door by which data comes in: NumPy, pandas and Dask collections all become a Source."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskcluster.errors import InputError

_WEIGHT_COLUMN = "daskcluster weight"


@dataclass(frozen=True)
class Source:
    """Rows in order, not yet read.

    Each chunk is a table of numbers or a (table, weights or None) pair. Either there is one chunk, in
    memory, or each is a Dask `Delayed`. Known `lengths` save a pass over the input.
    """

    chunks: Sequence[Any]
    n_features: int
    dtype: Any
    lengths: Sequence[int] | None = None
    names: Sequence[str] | None = None


def is_lazy(value: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(value)


def column_names(X: Any) -> list[str] | None:
    return [str(name) for name in X.columns] if hasattr(X, "columns") and X.ndim == 2 else None


def float_type(*dtypes: Any) -> np.dtype:
    """float32 if it holds every value of these types exactly, else float64."""
    plain = [getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes]
    narrow = all(isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32) for dtype in plain)
    return np.dtype(np.float32 if narrow else np.float64)


def as_matrix(chunk: Any, dtype: Any = None) -> np.ndarray:
    """An array, a DataFrame or a Series of vectors as a 2-D array of floats, with no copy of a large one."""
    try:
        if hasattr(chunk, "columns"):
            _require_numbers(chunk)
            chunk = _objects_as_numbers(chunk)
            chunk = chunk.to_numpy(dtype or float_type(*chunk.dtypes), na_value=np.nan)
        elif hasattr(chunk, "iloc"):
            chunk = np.stack(chunk.to_list()) if len(chunk) else np.empty((0, 0))
        if np.ma.isMaskedArray(chunk):
            chunk = np.ma.filled(chunk.astype(float_type(chunk.dtype)), np.nan)
        chunk = np.asarray(chunk)
        if chunk.dtype.kind in "cmM":
            raise ValueError(f"its type is {chunk.dtype}")
        # Each memory layout is compiled for anew, which only a large array is worth.
        chunk = np.asarray(chunk, dtype or float_type(chunk.dtype), "C" if chunk.size <= 2**20 else "K")
        chunk = np.require(chunk, requirements="A")
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"The input is not a table of real numbers: {error}.") from error
    if chunk.ndim != 2:
        raise InputError(
            f"The input must be rows x features, but its shape is {chunk.shape}. "
            "Reshape your data, with reshape(-1, 1) or to_frame(), if it is a single feature."
        )
    return chunk


def _objects_as_numbers(frame: Any) -> Any:
    for position in np.flatnonzero(frame.dtypes == np.dtype(object)):
        try:
            frame = frame.copy(deep=False)
            frame.isetitem(position, frame.iloc[:, position].astype("Float64"))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Column {frame.columns[position]!r} does not hold real numbers: {error}."
            ) from error
    return frame


def _require_numbers(frame: Any) -> None:
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf" and dtype != np.dtype(object):
            raise InputError(f"Column {name!r} holds {dtype}, not real numbers; select the numeric columns.")


def as_source(X: Any, sample_weight: Any = None) -> Source:
    names = column_names(X)
    if not is_lazy(X):
        values = as_matrix(X)
        weights = None if sample_weight is None else _as_weights(sample_weight, len(values))
        return Source([(values, weights)], values.shape[1], values.dtype, [len(values)], names)
    if sample_weight is not None and is_shuffled(X):
        if names is None or not (is_lazy(sample_weight) and hasattr(sample_weight, "index")):
            require_fixed_order(X, "sample_weight")
        # One frame is shuffled once, so the weights stay with their rows.
        weighted = as_source(X.assign(**{_WEIGHT_COLUMN: sample_weight}))
        chunks = [sys.modules["dask"].delayed(_split_weights)(chunk) for chunk in weighted.chunks]
        return Source(chunks, X.shape[1], float_type(*X.dtypes), None, names)
    if hasattr(X, "chunks"):
        X = whole_rows(X)
        lengths = None if np.isnan(X.shape[0]) else X.chunks[0]
        # Optimizing a persisted array, which is one layer, would drop the futures that tell where it is.
        chunks = list(X.to_delayed(optimize_graph=len(X.dask.layers) > 1).ravel())
        n_features, dtype = X.shape[1], float_type(X.dtype)
    elif names is not None:
        _require_numbers(X)
        chunks, n_features, dtype, lengths = X.to_delayed(), len(names), float_type(*X.dtypes), None
    else:
        chunks, lengths = X.to_delayed(), None
        n_features, dtype = _first_vector(chunks)
    if sample_weight is not None:
        chunks, lengths = _with_weights(chunks, lengths, sample_weight)
    return Source(chunks, n_features, dtype, lengths, names)


def is_shuffled(X: Any) -> bool:
    """Whether X is a Dask frame whose rows come in another order each time that it is computed."""
    steps = X.optimize(fuse=False).expr.walk() if is_lazy(X) and hasattr(X, "divisions") else ()
    return any(re.search("DiskShuffle|P2P", type(step).__name__) for step in steps)


def require_fixed_order(X: Any, purpose: str) -> None:
    if is_shuffled(X):
        raise InputError(
            "X comes from a shuffle (as by merge, set_index or sort_values), so the order of its rows "
            f"varies, which {purpose} cannot follow. Call persist() on the frame first."
        )


def _split_weights(frame: Any) -> tuple[Any, np.ndarray]:
    return frame.drop(columns=_WEIGHT_COLUMN), as_matrix(frame[[_WEIGHT_COLUMN]])[:, 0]


def whole_rows(X: Any) -> Any:
    """A Dask array whose every chunk holds all the columns."""
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise InputError(f"The input must be rows x a known number of features, but its shape is {X.shape}.")
    return X.rechunk({1: -1})


def count_rows(chunks: Sequence[Any]) -> list[int]:
    """The lengths of lazy chunks, at the price of a pass."""
    import dask

    return list(dask.compute(*[dask.delayed(_length)(chunk) for chunk in chunks]))


def _length(chunk: Any) -> int:
    return len(chunk[0] if isinstance(chunk, tuple) else chunk)


def _first_vector(chunks: Sequence[Any]) -> tuple[int, np.dtype]:
    import dask

    for chunk in chunks:
        first = dask.delayed(as_matrix)(chunk.head(1)).compute()
        if len(first):
            return first.shape[1], first.dtype
    return 0, np.dtype(np.float64)


def _as_weights(weights: Any, n_rows: int) -> np.ndarray:
    weights = np.asarray(weights, dtype=np.float64)
    if weights.ndim and weights.shape != (n_rows,):
        raise InputError(
            f"sample_weight has shape {weights.shape} for {n_rows} rows; give one weight per row."
        )
    return np.broadcast_to(weights, n_rows)


def _with_weights(chunks: Sequence[Any], lengths: Any, weights: Any) -> tuple[list[Any], Sequence[int]]:
    """Pair chunks with weights by row position: two selections of one frame may be partitioned unalike."""
    import dask
    import dask.array as da

    lengths = count_rows(chunks) if lengths is None else lengths
    if not is_lazy(weights):
        weights = da.from_array(_as_weights(weights, sum(lengths)), chunks=(tuple(lengths),), name=False)
    elif not hasattr(weights, "chunks"):
        weights = weights.astype(np.float64).to_dask_array()
    if np.isnan(weights.shape[0]):
        weights = weights.copy().compute_chunk_sizes()
    if weights.shape != (sum(lengths),):
        raise InputError(
            f"sample_weight has shape {weights.shape} for {sum(lengths)} rows; give one weight per row."
        )
    pairs = zip(chunks, weights.rechunk((tuple(lengths),)).to_delayed(), strict=True)
    return [dask.delayed(pair) for pair in pairs], lengths
