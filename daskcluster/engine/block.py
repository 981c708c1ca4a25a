"""The rows that one task works on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from daskcluster.engine.source import as_matrix
from daskcluster.errors import InputError
from daskcluster.kernels.data import Data, as_data

CACHE_BYTES_PER_ROW = 8


@dataclass
class Block:
    """Runs of consecutive rows, and where in the whole data set each run starts.

    `cache` may hold anything that speeds up the next task and changes no result. It lives and dies with
    the block, so it needs no clean-up. Tasks `pop` an entry while they work on it, as one may run twice.
    """

    values: np.ndarray
    weights: np.ndarray | None
    cosine: bool
    starts: np.ndarray
    lengths: np.ndarray
    data: Data = field(init=False)
    cache: dict[Any, Any] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.data = as_data(self.values, self.weights, self.cosine)

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None, cosine: bool, start: int = 0) -> "Block":
        return cls(values, weights, cosine, np.array([start]), np.array([len(values)]))

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.values, self.weights, self.cosine, self.starts, self.lengths)

    @property
    def row_weights(self) -> np.ndarray:
        """What each row counts for in a fit."""
        return self.data.weights if self.data.weights.size else np.broadcast_to(1.0, len(self))

    def positions(self, rows: Any = None) -> np.ndarray:
        """Where the given rows of this block, or all of them, stand in the whole data set."""
        rows = np.arange(len(self)) if rows is None else rows
        if len(self.starts) == 1:
            return rows + self.starts[0]
        ends = np.cumsum(self.lengths)
        return rows + (self.starts - (ends - self.lengths))[np.searchsorted(ends, rows, side="right")]

    def points(self, rows: Any) -> np.ndarray:
        """The given rows as the algorithms see them: in float64, and of unit length under cosine."""
        points = self.values[rows].astype(np.float64)
        return points * self.data.factors[rows, None] if self.cosine else points

    def part(self, start: int, stop: int) -> "Block":
        """A view of some rows of a block of one run."""
        weights = None if self.weights is None else self.weights[start:stop]
        return Block.of(self.values[start:stop], weights, self.cosine, self.starts[0] + start)


@sizeof.register(Block)
def _block_bytes(block: Block) -> int:
    return sum(array.nbytes for array in block.data) + CACHE_BYTES_PER_ROW * len(block)


def make_block(
    chunks: Sequence[Any], starts: np.ndarray, lengths: np.ndarray, n_features: int, dtype: Any, cosine: bool
) -> Block:
    """Join chunks of a Source into one block. A lone chunk of floats is not copied."""
    pairs = [chunk if isinstance(chunk, tuple) else (chunk, None) for chunk in chunks]
    tables = [as_matrix(table, dtype) for table, _ in pairs]
    for table, start, length in zip(tables, starts, lengths, strict=True):
        if table.shape != (length, n_features):
            raise InputError(
                f"The chunk at row {start} has shape {table.shape}, not the {(int(length), n_features)} "
                "that was expected. The input must stay the same while it is clustered."
            )
    values = (
        tables[0]
        if len(tables) == 1
        else np.concatenate(tables, out=np.empty((sum(lengths), n_features), dtype))
    )
    weights = (
        None if pairs[0][1] is None else np.concatenate([weights for _, weights in pairs], dtype=np.float64)
    )
    if np.array_equal(starts[1:], (starts + lengths)[:-1]):
        return Block.of(values, weights, cosine, starts[0])
    return Block(values, weights, cosine, starts, lengths)
