"""Applying a model to any kind of input, lazily where the input is lazy."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from daskcluster.engine.inputs.source import as_matrix, column_names, is_lazy, require_fixed_order, whole_rows
from daskcluster.engine.threads import in_parallel, shares
from daskcluster.errors import InputError
from daskcluster.wording import counted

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


def label_by_position(function: Callable[[np.ndarray, int], np.ndarray], X: Any, n_features: int) -> Any:
    """`map_rows` for fitted rows whose labels depend on `start`, even where the chunks' lengths are unknown.

    Those lengths are counted within the labels' own graph: Dask may partition a frame anew in each graph.
    """
    require_fixed_order(X, "labels_")
    apply = _Applied(partial(_without_names, function), n_features, "cluster")
    if not is_lazy(X) or (hasattr(X, "chunks") and not np.isnan(X.shape[0])):
        return map_rows(apply.function, X, n_features, "cluster")
    import dask
    import dask.array as da

    if not hasattr(X, "chunks"):
        with dask.config.set({"dataframe.convert-string": False}):
            counts = X.map_partitions(_ones, meta=_ones(X._meta)).cumsum()
            return X.map_partitions(apply.to_counted_partition, counts, meta=apply.to_partition(X._meta))
    X, meta = whole_rows(X), np.empty(0, np.int32)
    ends = X.map_blocks(_length, drop_axis=1, chunks=((1,) * X.numblocks[0],), dtype=np.int64).cumsum(axis=0)
    return da.blockwise(
        apply.to_counted_block,
        "i",
        X,
        "ij",
        ends,
        "i",
        concatenate=True,
        align_arrays=False,
        meta=meta,
        adjust_chunks={"i": X.chunks[0]},
    )


def relabel(labels: Any, numbers: np.ndarray) -> Any:
    """`numbers[labels]`, as lazy as the labels are."""
    if not is_lazy(labels):
        return numbers[labels]
    if hasattr(labels, "chunks"):
        return labels.map_blocks(partial(np.take, numbers), meta=numbers[:0])
    return labels.map_partitions(partial(_relabel_series, numbers), meta=labels._meta)


def _relabel_series(numbers: np.ndarray, labels: pd.Series) -> pd.Series:
    return pd.Series(numbers[labels.to_numpy()], labels.index, name=labels.name)


def _without_names(function: Callable[..., np.ndarray], values: np.ndarray, start: int, _: Any) -> np.ndarray:
    return function(values, start)


def _ones(partition: Any) -> pd.Series:
    return pd.Series(1, partition.index, np.int64)


def _length(block: np.ndarray) -> np.ndarray:
    return np.array([len(block)])


def require_width(n_features: int, fitted: int) -> None:
    if n_features != fitted:
        raise InputError(f"X has {counted(n_features, 'feature')}, but the model was fitted on {fitted}.")


class _Applied:
    def __init__(self, function: RowFunction, n_features: int, columns: Sequence[str] | str) -> None:
        self.function, self._n_features, self._columns = function, n_features, columns

    def __call__(self, chunk: Any, start: int = 0) -> np.ndarray:
        return self.function(self._matrix(chunk), start, column_names(chunk))

    def _matrix(self, chunk: Any) -> np.ndarray:
        values = as_matrix(chunk)
        if len(values):
            require_width(values.shape[1], self._n_features)
        return values.reshape(len(values), self._n_features)

    def on_threads(self, X: Any) -> np.ndarray:
        values, names = self._matrix(X), column_names(X)
        ranges = shares(len(values), self._n_features, max(8, len(values) // _SHARE_ROWS))
        if len(ranges) == 1:
            return self.function(values, 0, names)
        empty = self.function(values[:0], 0, names)
        out = np.empty((len(values), *empty.shape[1:]), empty.dtype)

        def fill(rows: tuple[int, int]) -> None:
            out[slice(*rows)] = self.function(values[slice(*rows)], rows[0], names)

        in_parallel(fill, ranges)
        return out

    def to_block(self, block: np.ndarray, block_info: Any = None) -> np.ndarray:
        start = block_info[0]["array-location"][0][0]
        return self(block, 0 if np.isnan(start) else int(start))

    def to_counted_block(self, block: np.ndarray, end: np.ndarray) -> np.ndarray:
        return self(block, int(end[0]) - len(block))

    def to_partition(self, partition: Any, start: int = 0) -> Any:
        try:
            result = self(partition, start)
        except InputError as error:
            raise InputError(
                f"In the partition that begins at index {partition.index[0]!r}: {error}"
            ) from None
        if isinstance(self._columns, str):
            return pd.Series(result, partition.index, name=self._columns, copy=False)
        return pd.DataFrame(result, partition.index, self._columns, copy=False)

    def to_counted_partition(self, partition: Any, counts: pd.Series) -> Any:
        return self.to_partition(partition, int(counts.iloc[0]) - 1 if len(counts) else 0)
