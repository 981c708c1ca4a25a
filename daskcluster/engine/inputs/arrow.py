"""Arrow and Polars tables and columns, as the NumPy or pandas objects that hold the same numbers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.engine.inputs.lazy import Data
from daskcluster.engine.inputs.matrix import float_type, not_numbers
from daskcluster.errors import InputError


def is_arrow(X: object) -> bool:
    exports = ("__arrow_c_stream__", "__arrow_c_array__", "collect_schema")
    return any(hasattr(type(X), name) for name in exports) and not isinstance(X, pd.DataFrame | pd.Series)


def from_arrow(X: Data) -> np.ndarray | pd.DataFrame:
    """A lone list column gives a plain matrix. Beside others, its items are features named like `v[0]`."""
    if hasattr(X, "collect_schema"):  # Polars, eager or lazy
        X = X.lazy().collect().to_arrow()
    if not hasattr(X, "schema"):
        column = pa.chunked_array(X if hasattr(X, "__arrow_c_stream__") else [pa.array(X)])
        return _values(column, getattr(X, "name", "") or "X")
    table = pa.table(X)
    columns = [_values(column, name) for name, column in zip(table.column_names, table.columns, strict=True)]
    if len(columns) == 1 and columns[0].ndim == 2:
        return columns[0]
    names = [
        f"{name}[{item}]" if values.ndim == 2 else name
        for name, values in zip(table.column_names, columns, strict=True)
        for item in range(values.shape[1] if values.ndim == 2 else 1)
    ]
    # Each column is written to consecutive memory, as pandas holds it.
    matrix = np.empty((table.num_rows, len(names)), float_type(*(each.dtype for each in columns)), order="F")
    if columns:
        np.concatenate([each[:, None] if each.ndim == 1 else each for each in columns], axis=1, out=matrix)
    return pd.DataFrame(matrix, columns=names, copy=False)


def _values(column: pa.ChunkedArray, name: str) -> np.ndarray:
    """A column of numbers as a vector, and one of lists as a matrix."""
    if isinstance(column.type, pa.BaseExtensionType):  # such as a tensor
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)
    if not isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return _numbers(column, name)
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    width = int(lengths.max(initial=0))
    if (lengths != width).any():
        row = int(lengths.argmin())
        raise InputError(
            f"Column {name!r} has {lengths[row]} values in row {row} (counting from 0) but {width} in row "
            f"{lengths.argmax()}; every vector must be present, and of one length."
        )
    return _numbers(pc.list_flatten(column), name).reshape(len(column), width)


def _numbers(column: pa.ChunkedArray, name: str) -> np.ndarray:
    kind = column.type
    if pa.types.is_boolean(kind) or pa.types.is_null(kind):
        column = column.cast(pa.float32())
    elif pa.types.is_decimal(kind):
        column = column.cast(pa.float64())
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        raise not_numbers(name, kind)
    return column.to_numpy()  # nulls become NaN; a single chunk without them is not copied
