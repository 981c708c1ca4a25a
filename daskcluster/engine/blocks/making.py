"""From arrays and chunks to blocks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daskcluster.engine.blocks.base import MOST_ROWS, Block
from daskcluster.engine.blocks.dense import DenseBlock
from daskcluster.engine.geometry import EUCLIDEAN, Geometry
from daskcluster.engine.inputs.matrix import as_matrix
from daskcluster.errors import InputError

_JOINED_BYTES = 2**23  # smaller chunks are joined, as a block costs 100 us a round besides its arithmetic


def as_block(
    values: np.ndarray, weights: np.ndarray | None = None, geometry: Geometry = EUCLIDEAN, start: int = 0
) -> Block:
    """Consecutive rows, the first of which has position `start`. They are not copied."""
    place = np.array([start]), np.array(values.shape[:1])
    if isinstance(values, np.ndarray):
        return DenseBlock(values, weights, geometry, *place)
    from daskcluster.engine.blocks.sparse import SparseBlock

    return SparseBlock(values, weights, geometry, *place)


def stack(tables: Sequence[np.ndarray], order: np.ndarray | None = None) -> np.ndarray:
    """The rows of several blocks' `values` as one table, rearranged by the permutation `order`."""
    if not all(isinstance(table, np.ndarray) for table in tables):
        from scipy.sparse import csr_array, vstack

        stacked = vstack([csr_array(table) for table in tables], format="csr")
        return stacked if order is None else stacked[order]
    ends = np.cumsum([len(table) for table in tables])
    values = np.empty((ends[-1], tables[0].shape[1]), np.result_type(*{table.dtype for table in tables}))
    if order is None:
        return np.concatenate(tables, out=values)
    # Rows go straight to their places: a second array of this size would cost more than the copying.
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    for table, end in zip(tables, ends, strict=True):
        values[places[end - len(table) : end]] = table
    return values


def make_blocks(
    chunks: Sequence[object],
    starts: np.ndarray,
    lengths: np.ndarray,
    n_features: int,
    dtype: np.dtype,
    geometry: Geometry,
    width: int,
) -> list[Block]:
    """Chunks of a Source as blocks. Small ones are joined; others, if they hold floats, are not copied."""
    blocks, first = [], 0
    most_rows = _JOINED_BYTES // (width * dtype.itemsize)
    while first < len(chunks):
        some = slice(first, first + max(int(np.searchsorted(np.cumsum(lengths[first:]), most_rows)), 1))
        blocks += _join(chunks[some], starts[some], lengths[some], n_features, dtype, geometry).split(
            MOST_ROWS
        )
        first = some.stop
    return blocks


def _join(
    chunks: Sequence[object],
    starts: np.ndarray,
    lengths: np.ndarray,
    n_features: int,
    dtype: np.dtype,
    geometry: Geometry,
) -> Block:
    pairs = [chunk if isinstance(chunk, tuple) else (chunk, None) for chunk in chunks]
    tables = [as_matrix(table, dtype) for table, _ in pairs]
    for table, start, length in zip(tables, starts, lengths, strict=True):
        if table.shape != (length, n_features):
            raise InputError(
                f"The chunk at row {start} has shape {table.shape}, not the {(int(length), n_features)} "
                "that was expected. The input must stay the same while it is clustered."
            )
    values = tables[0] if len(tables) == 1 else stack(tables)
    weights = (
        None if pairs[0][1] is None else np.concatenate([weights for _, weights in pairs], dtype=np.float64)
    )
    block = as_block(values, weights, geometry, starts[0])
    consecutive = np.array_equal(starts[1:], (starts + lengths)[:-1])
    return block if consecutive else replace(block, starts=starts, lengths=lengths)
