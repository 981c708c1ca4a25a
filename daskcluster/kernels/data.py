"""Rows as kernels see them, and the survey of their magnitudes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from daskcluster.kernels.emitter import Emitter, vectorized
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.simd import squared_distance

ABSENT = np.empty(0)
# Numba has no float16. As a record, its bits cannot be mistaken for an integer.
_HALF = np.dtype([("bits", np.uint16)])
_LONG_COLUMN = 2**15  # rows, from which a call for each column pays


class Data(NamedTuple):
    """Read-only rows in the user's own memory, with any strides. Kernels read a value by `value_of`."""

    values: np.ndarray  # float64, float32, float16 (see `for_kernels`), int8 or uint8
    weights: np.ndarray  # or ABSENT, when every row weighs 1
    factors: np.ndarray  # what scales each row to unit length (0 for a zero row), or ABSENT


def for_kernels(values: np.ndarray) -> np.ndarray:
    view = values.view(_HALF) if values.dtype == np.float16 else values.view()
    view.flags.writeable = False  # to Numba a writeable array is another type, and another compilation
    return view


def as_numbers(values: np.ndarray) -> np.ndarray:
    """Undo `for_kernels`, for arithmetic in NumPy."""
    return values.view(np.float16) if values.dtype == _HALF else values


def as_data(values: np.ndarray, weights: np.ndarray | None = None, cosine: bool = False) -> Data:
    """Wrap rows without copying them. Under the cosine metric, zero rows lose their weight."""
    values = for_kernels(values)
    weights = ABSENT if weights is None else np.require(weights, np.float64, ["C", "W", "A"])
    if not cosine:
        return Data(values, weights, ABSENT)
    factors = np.empty(len(values))
    _invert_lengths(values, factors)
    if not factors.all():
        weights = (factors != 0) * (weights if weights.size else 1.0)
    return Data(values, weights, factors)


def magnitudes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per column, the largest absolute value (infinite if any is not finite) and the smallest above 0."""
    n, d = values.shape
    if d > 1 and n >= _LONG_COLUMN and values.strides[0] == values.itemsize:  # by columns, as pandas has them
        largest, smallest = np.hstack([magnitudes(values[:, f : f + 1]) for f in range(d)])
        return largest, smallest
    # Short rows are laid side by side, so that the loop over a row is long enough to vectorize.
    side_by_side = max(512 // d, 1) if values.flags.c_contiguous else 1
    whole = n - n % side_by_side
    floats = np.float64 if values.dtype == np.float64 else np.float32
    largest, smallest = (np.full(side_by_side * d, start, floats) for start in (0, np.inf))
    for part in (values[:whole].reshape(-1, side_by_side * d), values[whole:]):
        if len(part):
            _magnitudes(part, largest, smallest, np.array([np.inf], floats))
    return largest.reshape(-1, d).max(axis=0).astype(float), smallest.reshape(-1, d).min(axis=0).astype(float)


def value_of(values: np.ndarray, i: int | np.integer, f: int | np.integer) -> float:
    """`values[i, f]`: a float64 if they are, else a float32."""
    return as_numbers(values)[i, f]


@overload(value_of, inline="always")
def _value_of(values: Any, i: Any, f: Any) -> Callable[..., Any]:
    def of_half(values: Any, i: Any, f: Any) -> Any:
        return _read_half(values, np.int64(i), np.int64(f))

    def of_integer(values: Any, i: Any, f: Any) -> Any:
        return np.float32(values[i, f])

    def of_float(values: Any, i: Any, f: Any) -> Any:
        return values[i, f]

    if isinstance(values.dtype, types.Record):
        return of_half
    return of_integer if isinstance(values.dtype, types.Integer) else of_float


@vectorized(1, returns=types.float32)
def _read_half(e: Emitter, values: Any, i: Any, f: Any) -> Any:
    return e.read_half(values, i, f)


@helper
def weight_of(data: Data, i: int) -> float:
    return data.weights[i] if data.weights.size else 1.0


@helper
def factor_of(data: Data, i: int) -> float:
    return data.factors[i] if data.factors.size else 1.0


@helper
def square_to(data: Data, i: int, centers: np.ndarray, j: int) -> float:
    """The squared distance from row i to center j."""
    return squared_distance(data.values, np.int64(i), factor_of(data, i), centers, j)


@helper
def read_row(data: Data, i: int, point: np.ndarray) -> None:
    factor = factor_of(data, i)
    for f in range(data.values.shape[1]):
        point[f] = value_of(data.values, i, f) * factor


@kernel
def _invert_lengths(values: np.ndarray, factors: np.ndarray) -> None:
    for i in range(values.shape[0]):
        total = 0.0
        for f in range(values.shape[1]):
            total += np.float64(value_of(values, i, f)) ** 2
        factors[i] = 0.0 if total == 0 else 1.0 / np.sqrt(total) if total < np.inf else np.nan


@kernel
def _magnitudes(values: np.ndarray, largest: np.ndarray, smallest: np.ndarray, limit: np.ndarray) -> None:
    infinity = limit[0]  # in the values' own type, which keeps the loop in that type
    for i in range(values.shape[0]):
        for f in range(values.shape[1]):
            size, high, low = abs(value_of(values, i, f)), largest[f], smallest[f]
            size = size if size < infinity else infinity
            largest[f] = size if size > high else high
            size = size if size > 0 else infinity
            smallest[f] = size if size < low else low
