"""Applying a model to any kind of input, lazily where the input is lazy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.model import Fit
from daskcluster.engine.blocks.base import row_width
from daskcluster.engine.inputs.checksums import Checksums, changed_input
from daskcluster.engine.inputs.lazy import (
    Data,
    Names,
    Output,
    is_lazy,
    is_lazy_frame,
    is_xarray,
    label_in_order,
    map_chunks,
    relabel,
)
from daskcluster.engine.inputs.masks import NO_LABEL
from daskcluster.engine.inputs.matrix import as_matrix, column_names, float_type
from daskcluster.engine.inputs.order import is_shuffled, require_fixed_order
from daskcluster.engine.threads import in_parallel, shares
from daskcluster.errors import InputError
from daskcluster.wording import counted

# Of a matrix, the position of its first row and the columns' names. The last two serve error messages.
RowFunction = Callable[[np.ndarray, int, Sequence[str] | None], np.ndarray]

_SHARE_ROWS = 2**16  # what one thread takes at a time
_CODE_RANGE = 2**24  # a sum of such codes over 2**39 rows fits in int64


def map_rows(function: RowFunction, X: Data, n_features: int, columns: Names) -> Data:
    """`function` over the rows of X: one value each under one name, or one for each of several names."""
    if not is_lazy(X):
        return _on_threads(function, _matrix(X, n_features), column_names(X))
    dtype = float_type(*X.dtypes) if hasattr(X, "columns") else float_type(X.dtype)
    output = Output(columns, function(np.empty((0, n_features), dtype), 0, None).dtype)
    return map_chunks(partial(_on_chunk, function, n_features), X, output)


def split_columns(both: Data) -> tuple[Data, Data]:
    """Distances and labels, which were computed side by side so that lazy ones share their work."""
    n = len(both.columns) // 2 if is_lazy_frame(both) else both.shape[-1] // 2
    if is_lazy_frame(both):
        ranks = {n + rank: rank for rank in range(n)}
        return both[list(range(n))], both[list(ranks)].rename(columns=ranks).astype(np.int32)
    distances, labels = both[..., :n], both[..., n:]
    return distances, (labels.fillna(NO_LABEL) if is_xarray(both) else labels).astype(np.int32)


def require_width(n_features: int, fitted: int) -> None:
    if n_features != fitted:
        raise InputError(f"X has {counted(n_features, 'feature')}, but the model was fitted on {fitted}.")


def _unchanged(labels: Data) -> Data:
    return labels


class Prepared(NamedTuple):
    """An estimator's input as a NumPy, pandas or Dask table."""

    X: Data
    weights: Data = None
    arrange: Callable[[Data], Data] = _unchanged  # gives the labels of X the form of the caller's input


@dataclass(frozen=True)
class FittedRows:
    """The input of a fit, to be labelled now or later. By then its source may have changed."""

    X: Data
    checksums: Checksums | None  # None for rows in memory that are labelled at once
    arrange: Callable[[Data], Data]

    def labels(self, fit: Fit) -> Data:
        """The labels that `fit` gave these rows. Computing them raises an error if the rows have changed."""
        X, n_features = self.X, fit.model.centers.shape[1]
        if not is_lazy(X):
            values = _matrix(X, n_features)
            if self.checksums:
                self.checksums.verify(values, 0)
            return _on_threads(lambda part, start, _: fit.predict(part, start), values, None)
        assert self.checksums
        if not is_shuffled(X):
            return label_in_order(partial(_label_verified, fit, self.checksums), X)
        if fit.exceptions is not None and len(fit.exceptions[0]):
            require_fixed_order(X, "labels_")
        return _with_sizes_verified(map_rows(fit.model.predict, X, n_features, "cluster"), fit.sizes)


def _label_verified(fit: Fit, checksums: Checksums, chunk: Data, start: int) -> np.ndarray:
    values = _matrix(chunk, fit.model.centers.shape[1])
    checksums.verify(values, start)
    return fit.predict(values, start)


def _with_sizes_verified(labels: Data, sizes: np.ndarray) -> Data:
    """The check for rows without positions. It waits for all of them, as their shuffle does anyway."""
    codes = np.random.default_rng(0).integers(_CODE_RANGE, size=len(sizes))
    verify, total = partial(_unless_changed, int(codes @ sizes)), relabel(labels, codes).sum()
    apply = labels.map_partitions if is_lazy_frame(labels) else labels.map_blocks
    return apply(verify, total, meta=labels._meta)


def _unless_changed(expected: int, labels: Data, total: int) -> Data:
    if total != expected:
        raise changed_input()
    return labels


def _matrix(chunk: Data, n_features: int) -> np.ndarray:
    values = as_matrix(chunk)
    if not values.shape[0]:
        return np.empty((0, n_features), values.dtype)
    require_width(values.shape[1], n_features)
    return values


def _on_chunk(function: RowFunction, n_features: int, chunk: Data, start: int) -> np.ndarray:
    return function(_matrix(chunk, n_features), start, column_names(chunk))


def _on_threads(function: RowFunction, values: np.ndarray, names: Sequence[str] | None) -> np.ndarray:
    n_rows = values.shape[0]
    width = row_width(n_rows, values.shape[1], getattr(values, "nnz", None))
    ranges = shares(n_rows, width, max(8, n_rows // _SHARE_ROWS))
    if len(ranges) == 1:
        return function(values, 0, names)
    empty = function(values[:0], 0, names)
    out = np.empty((n_rows, *empty.shape[1:]), empty.dtype)

    def fill(rows: tuple[int, int]) -> None:
        out[slice(*rows)] = function(values[slice(*rows)], rows[0], names)

    in_parallel(fill, ranges)
    return out
