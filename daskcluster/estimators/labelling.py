"""Applying a model to any kind of input, lazily where the input is lazy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from daskcluster.engine.source import as_matrix, is_lazy, whole_rows
from daskcluster.engine.threads import in_parallel, shares
from daskcluster.errors import InputError

RowFunction = Callable[[np.ndarray, int, Sequence[str] | None], np.ndarray]

_SHARE_ROWS = 2**16


def map_rows(function: RowFunction, X: Any, n_features: int, columns: Sequence[str] | str) -> Any:
    """`function(values, start, names)` over the rows of X: one label each, or one number per column."""
    apply = _Applied(function, n_features, columns)
    if not is_lazy(X):
        return apply.on_threads(X)
    if not hasattr(X, "chunks"):
        import dask

        # Else Dask would turn a column of vectors into text.
        with dask.config.set({"dataframe.convert-string": False}):
            return X.map_partitions(apply.to_partition, meta=apply.to_partition(X._meta))
    X = whole_rows(X)
    meta = apply(np.empty((0, n_features), X.dtype))
    shape = {"drop_axis": 1} if meta.ndim == 1 else {"chunks": (X.chunks[0], (meta.shape[1],))}
    return X.map_blocks(apply.to_block, meta=meta, **shape)


def require_width(n_features: int, fitted: int) -> None:
    if n_features != fitted:
        raise InputError(f"X has {n_features} features, but the model was fitted on {fitted}.")


class _Applied:
    def __init__(self, function: RowFunction, n_features: int, columns: Sequence[str] | str) -> None:
        self._function, self._n_features, self._columns = function, n_features, columns

    def __call__(self, chunk: Any, start: int = 0) -> np.ndarray:
        return self._function(self._matrix(chunk), start, _names(chunk))

    def _matrix(self, chunk: Any) -> np.ndarray:
        values = as_matrix(chunk)
        if len(values):
            require_width(values.shape[1], self._n_features)
        return values.reshape(len(values), self._n_features)

    def on_threads(self, X: Any) -> np.ndarray:
        values, names = self._matrix(X), _names(X)
        ranges = shares(len(values), self._n_features, max(8, len(values) // _SHARE_ROWS))
        if len(ranges) == 1:
            return self._function(values, 0, names)
        empty = self._function(values[:0], 0, names)
        out = np.empty((len(values), *empty.shape[1:]), empty.dtype)

        def fill(rows: tuple[int, int]) -> None:
            out[slice(*rows)] = self._function(values[slice(*rows)], rows[0], names)

        in_parallel(fill, ranges)
        return out

    def to_block(self, block: np.ndarray, block_info: Any = None) -> np.ndarray:
        start = block_info[0]["array-location"][0][0]
        return self(block, 0 if np.isnan(start) else int(start))

    def to_partition(self, partition: Any) -> Any:
        import pandas as pd

        if isinstance(self._columns, str):
            return pd.Series(self(partition), partition.index, name=self._columns)
        return pd.DataFrame(self(partition), partition.index, self._columns)


def _names(chunk: Any) -> list[str] | None:
    return [str(name) for name in chunk.columns] if hasattr(chunk, "columns") else None
