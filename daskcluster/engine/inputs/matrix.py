"""One chunk in memory as a matrix that kernels can read. A masked or missing value becomes NaN."""

import numpy as np
from numpy.typing import DTypeLike

from daskcluster.engine.inputs.lazy import Data
from daskcluster.engine.inputs.sparse import as_csr, is_sparse
from daskcluster.errors import InputError

# The kernels are compiled anew for each memory layout and type, which pays only for arrays larger than this.
_MOST_VALUES_CONVERTED = 2**20
_FLOAT_TYPES = np.dtype(np.float64), np.dtype(np.float32)
_NARROW_TYPES = tuple(map(np.dtype, (np.float16, np.int8, np.uint8)))


def column_names(X: Data) -> list[str] | None:
    return [str(name) for name in X.columns] if hasattr(X, "columns") and X.ndim == 2 else None


def float_type(*dtypes: object) -> np.dtype:
    """float32 if it holds every value of these types exactly, else float64."""
    plain = [getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes]
    narrow = all(isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32) for dtype in plain)
    return np.dtype(np.float32 if narrow else np.float64)


def held_type(dtype: np.dtype, n_values: float) -> np.dtype:
    """The type in which so many values are held: their own if it is narrow, as quantized embeddings are."""
    is_small = n_values <= _MOST_VALUES_CONVERTED  # not if their number is unknown, which Dask gives as NaN
    return dtype if dtype in _NARROW_TYPES and not is_small else float_type(dtype)


def as_matrix(chunk: Data, dtype: DTypeLike | None = None) -> np.ndarray:
    """An array, a DataFrame or a Series of vectors as a 2-D array, with no copy of a large one.

    A narrow `dtype` is kept only by a chunk that has it. Any other becomes float32, which can hold NaN.
    """
    if dtype is None and _is_ready(chunk):  # the checks below would take as long as labelling a row
        return chunk
    floats = None if dtype is None else float_type(np.dtype(dtype))
    try:
        if not isinstance(chunk, np.ndarray) and is_sparse(chunk):
            return as_csr(chunk, floats or float_type(chunk.dtype))
        if hasattr(chunk, "columns"):
            require_numbers(chunk)
            chunk = _objects_as_numbers(chunk)
            chunk = chunk.to_numpy(floats or float_type(*chunk.dtypes), na_value=np.nan)
        elif hasattr(chunk, "iloc"):
            chunk = np.stack(unmasked(chunk.to_list())) if len(chunk) else np.empty((0, 0))
        chunk = np.require(np.asarray(unmasked(chunk)), requirements="A")
        if chunk.dtype.kind in "cmM":
            raise ValueError(f"its type is {chunk.dtype}")
        if dtype is None or chunk.dtype != dtype:
            dtype = floats or held_type(chunk.dtype, chunk.size)
        chunk = chunk.astype(dtype, "C" if chunk.size <= _MOST_VALUES_CONVERTED else "K", copy=False)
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


def _is_ready(chunk: Data) -> bool:
    return (
        type(chunk) is np.ndarray and chunk.ndim == 2 and chunk.dtype in _FLOAT_TYPES and chunk.flags.carray
    )


def unmasked(values: Data) -> Data:
    """A masked array, or a list of them, with NaN where masked. NumPy's conversions would drop the mask."""
    if isinstance(values, list | tuple) and np.ma.MaskedArray in set(map(type, values)):
        return [unmasked(row) for row in values]
    if not np.ma.isMaskedArray(values):
        return values
    if not np.ma.is_masked(values) or values.dtype.kind in "cmM":  # those types are refused anyway
        return values.data
    filled, shown = np.full(values.shape, np.nan, float_type(values.dtype)), ~values.mask
    filled[shown] = values.data[shown]
    return filled


def require_numbers(frame: Data) -> None:
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf" and dtype != np.dtype(object):
            raise not_numbers(name, dtype)


def not_numbers(column: object, kind: object) -> InputError:
    return InputError(f"Column {column!r} holds {kind}, not real numbers; select the numeric columns.")


def _objects_as_numbers(frame: Data) -> Data:
    for position in np.flatnonzero(frame.dtypes == np.dtype(object)):
        try:
            frame = frame.copy(deep=False)
            frame.isetitem(position, frame.iloc[:, position].astype("Float64"))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Column {frame.columns[position]!r} does not hold real numbers: {error}."
            ) from error
    return frame
