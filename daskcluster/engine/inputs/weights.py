"""Pairing each row with its `sample_weight`."""

from collections.abc import Sequence

import dask
import numpy as np

from daskcluster.engine.inputs.lazy import Data, count_rows, is_lazy, is_lazy_frame
from daskcluster.engine.inputs.matrix import unmasked
from daskcluster.engine.inputs.order import IndexHash, require_fixed_order, require_same_order
from daskcluster.engine.scheduling import compute, strings_unconverted
from daskcluster.errors import InputError


def weights_for(X: Data, weights: Data) -> np.ndarray:
    """The weights of a table in memory."""
    require_fixed_order(weights, "X", "sample_weight")
    weights = compute(weights)[0] if is_lazy(weights) else weights
    if _has_index(X) and _has_index(weights) and not X.index.equals(weights.index):
        require_same_order(IndexHash.of(X), IndexHash.of(weights))
    return _one_per_row(weights, X.shape[0])


def from_one_frame(X: Data, weights: Data) -> bool:
    """Whether both derive from one Dask frame, partition by partition."""
    if not (is_lazy_frame(X) and is_lazy_frame(weights) and weights.ndim == 1):
        return False
    with strings_unconverted():
        joined = (X if X.ndim == 2 else X.to_frame()).assign(_weight=weights)
    return "Align" not in type(joined.expr).__name__


def paired_in_one_graph(X: Data, weights: Data) -> list[Data]:
    """(partition, weights) chunks. One graph reads and shuffles the frame once, so the two stay together."""
    with strings_unconverted():
        return X.map_partitions(_pair, weights, meta=X._meta, enforce_metadata=False).to_delayed()


def paired_by_position(
    X: Data, chunks: Sequence[Data], lengths: Sequence[int] | None, weights: Data
) -> tuple[list[Data], Sequence[int]]:
    """(chunk, weights) chunks and their lengths, for weights that may be chunked in any other way."""
    import dask.array as da

    is_scalar = np.ndim(weights) == 0
    if not is_scalar:
        require_fixed_order(X, "sample_weight")
        require_fixed_order(weights, "X", "sample_weight")
    if _has_index(X) and _has_index(weights):
        parts = weights.to_delayed() if is_lazy(weights) else [weights]
        of_rows, of_weights = compute(
            *([dask.delayed(IndexHash.of)(chunk) for chunk in each] for each in (chunks, parts))
        )
        require_same_order(IndexHash.joined(of_rows), IndexHash.joined(of_weights))
        lengths = [part.length for part in of_rows]
    lengths = count_rows(chunks) if lengths is None else lengths
    if is_scalar or not is_lazy(weights):
        weights = da.from_array(_one_per_row(weights, sum(lengths)), chunks=(tuple(lengths),), name=False)
    elif is_lazy_frame(weights):
        weights = weights.astype(np.float64).to_dask_array()
    else:
        weights = weights.map_blocks(_as_floats, meta=np.empty((0,) * weights.ndim))
    if np.isnan(weights.shape[0]):
        weights = weights.copy().compute_chunk_sizes()
    _require_shape(weights.shape, sum(lengths))
    pairs = zip(chunks, weights.rechunk((tuple(lengths),)).to_delayed(), strict=True)
    return [dask.delayed(pair) for pair in pairs], lengths


def _has_index(value: Data) -> bool:
    return hasattr(value, "loc") and hasattr(value, "index")


def _pair(partition: Data, weights: Data) -> tuple[Data, np.ndarray]:
    return partition, weights_for(partition, weights)


def _as_floats(weights: Data) -> np.ndarray:
    if hasattr(weights, "iloc"):
        return weights.to_numpy(np.float64, na_value=np.nan)
    return np.asarray(unmasked(weights), dtype=np.float64)


def _one_per_row(weights: Data, n_rows: int) -> np.ndarray:
    weights = _as_floats(weights)
    if weights.ndim:
        _require_shape(weights.shape, n_rows)
    return np.broadcast_to(weights, n_rows)


def _require_shape(shape: tuple[int, ...], n_rows: int) -> None:
    if shape != (n_rows,):
        raise InputError(f"sample_weight has shape {shape} for {n_rows} rows; give one weight per row.")
