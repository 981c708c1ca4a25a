"""Applying a function to each chunk of a Dask array or partition of a Dask frame, without computing it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import dask
import numpy as np

from daskcluster.engine.scheduling import compute, strings_unconverted
from daskcluster.engine.shared import sent_once
from daskcluster.errors import InputError

# NumPy, pandas, Polars, Arrow, xarray and Dask objects, which share no type or protocol.
Data: TypeAlias = Any
Names: TypeAlias = str | Sequence[str | int]  # of one value per row, or of several
Dims: TypeAlias = str | Sequence[str] | None  # of an xarray cube


def is_lazy(value: object) -> bool:
    return dask.is_dask_collection(value)


def is_lazy_frame(value: object) -> bool:
    """Whether this is a Dask DataFrame or Series."""
    return is_lazy(value) and hasattr(value, "map_partitions")


def is_xarray(value: object) -> bool:
    return hasattr(type(value), "dims") and hasattr(type(value), "coords")


def whole_rows(X: Data) -> Data:
    """A Dask array whose every chunk holds all the columns."""
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise InputError(f"The input must be rows x a known number of features, but its shape is {X.shape}.")
    return X.rechunk({1: -1})


def count_rows(chunks: Sequence[Data]) -> list[int]:
    """The lengths of lazy chunks. It takes a pass."""
    return list(compute(*[dask.delayed(_length)(chunk) for chunk in chunks]))


def _length(chunk: Data) -> int:
    return np.shape(chunk[0] if isinstance(chunk, tuple) else chunk)[0]


@dataclass(frozen=True)
class Output:
    """What a function gives per row: one value, named by a string, or one value for each of several names."""

    names: Names = "cluster"
    dtype: type | np.dtype = np.int32

    @property
    def empty(self) -> np.ndarray:
        return np.empty(0 if isinstance(self.names, str) else (0, len(self.names)), self.dtype)

    def on_index(self, values: np.ndarray, partition: Data) -> Data:
        import pandas as pd

        if isinstance(self.names, str):
            return pd.Series(values, partition.index, name=self.names, copy=False)
        return pd.DataFrame(values, partition.index, self.names, copy=False)


LABELS = Output()


def map_chunks(function: Callable[[Data, int], np.ndarray], X: Data, output: Output = LABELS) -> Data:
    """Lazy `function(chunk, start)`: a Dask array, or a Series or DataFrame on the index of a frame.

    `start` is the position of the chunk's first row where Dask knows it, and else 0.
    """
    if is_lazy_frame(X):
        return _map_partitions(partial(_on_partition, output), X, output, sent_once(function))
    from daskcluster.engine.inputs.annotated import keeping_annotations

    X, meta = whole_rows(X), output.empty
    shape = {"drop_axis": 1} if meta.ndim == 1 else {"chunks": (X.chunks[0], (meta.shape[1],))}
    return keeping_annotations(X.map_blocks(_on_block, sent_once(function), meta=meta, **shape))


def label_in_order(
    function: Callable[[Data, int], np.ndarray], X: Data, counted: Callable[[Data], np.ndarray] | None = None
) -> Data:
    """`map_chunks` for labels that need the true `start`. `counted(partition)` marks the rows that count.

    Rows are counted within the labels' own graph, as Dask may partition a frame differently in each graph.
    """
    if is_lazy_frame(X):
        marks = Output("count", np.int64)
        counts = map_chunks(partial(_marks, counted), X, marks)
        return _map_partitions(_on_counted_partition, X, LABELS, counts, counts.cumsum(), sent_once(function))
    if not np.isnan(X.shape[0]):
        return map_chunks(function, X)
    import dask.array as da

    from daskcluster.engine.inputs.annotated import keeping_annotations

    X = whole_rows(X)
    lengths = X.map_blocks(_block_length, drop_axis=1, chunks=((1,) * X.numblocks[0],), dtype=np.int64)
    labels = da.blockwise(
        _on_counted_block,
        "i",
        *(X, "ij"),
        *(lengths.cumsum(axis=0), "i"),
        *(sent_once(function), None),
        concatenate=True,
        align_arrays=False,
        meta=LABELS.empty,
        adjust_chunks={"i": X.chunks[0]},
    )
    return keeping_annotations(labels)


def relabel(labels: Data, numbers: np.ndarray) -> Data:
    """`numbers[labels]`, as lazy as the labels are. In a map, -1 stays -1."""
    if is_xarray(labels):
        return labels.copy(
            deep=False, data=relabel(labels.data, np.append(numbers, -1).astype(numbers.dtype))
        )
    if is_lazy_frame(labels):
        return map_chunks(partial(_look_up, numbers), labels, Output(labels.name, numbers.dtype))
    if not is_lazy(labels):
        return numbers[labels]
    from daskcluster.engine.inputs.annotated import keeping_annotations

    return keeping_annotations(labels.map_blocks(partial(np.take, numbers), meta=numbers[:0]))


def _map_partitions(function: Callable[..., Data], frame: Data, output: Output, *beside: Data) -> Data:
    with strings_unconverted():
        return frame.map_partitions(function, *beside, meta=output.on_index(output.empty, frame._meta))


def _on_block(
    block: Data, function: Callable[[Data, int], np.ndarray], block_info: Data = None
) -> np.ndarray:
    start = block_info[0]["array-location"][0][0]
    return function(block, 0 if np.isnan(start) else int(start))


def _on_counted_block(
    block: Data, end: np.ndarray, function: Callable[[Data, int], np.ndarray]
) -> np.ndarray:
    return function(block, int(end[0]) - block.shape[0])


def _on_partition(output: Output, partition: Data, function: Callable[[Data, int], np.ndarray]) -> Data:
    if not len(partition):
        return output.on_index(output.empty, partition)
    try:
        return output.on_index(function(partition, 0), partition)
    except InputError as error:
        first = partition.index[:1].tolist()[0]
        raise InputError(f"In the partition that begins at index {first!r}: {error.message}") from None


def _on_counted_partition(
    partition: Data, counts: Data, totals: Data, function: Callable[[Data, int], np.ndarray]
) -> Data:
    labels = function(partition, int(totals.iloc[0] - counts.iloc[0])) if len(partition) else LABELS.empty
    return LABELS.on_index(labels, partition)


def _marks(counted: Callable[[Data], np.ndarray] | None, partition: Data, _start: int) -> np.ndarray:
    return np.ones(len(partition), np.int64) if counted is None else counted(partition).astype(np.int64)


def _block_length(block: np.ndarray) -> np.ndarray:
    return np.array([block.shape[0]])


def _look_up(numbers: np.ndarray, labels: Data, _start: int) -> np.ndarray:
    return numbers[labels.to_numpy()]
