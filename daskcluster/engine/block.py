"""The rows that one task works on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from daskcluster.engine.inputs.source import as_matrix
from daskcluster.errors import InputError
from daskcluster.kernels.data import Data, as_data

CACHE_BYTES_PER_ROW = 8
MOST_ROWS = 2**18  # a task's temporary arrays are as long as its block
_JOINED_BYTES = 2**23  # a block costs 100 us a round, besides its arithmetic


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
    cache: dict[Any, Any] = field(init=False, default_factory=dict)

    @cached_property
    def data(self) -> Data:
        return as_data(self.values, self.weights, self.cosine)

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

    def split(self, most_rows: int) -> list["Block"]:
        """Equal views of at most `most_rows` rows, or this block itself if it has several runs."""
        count = -(-len(self) // most_rows)
        if count <= 1 or len(self.starts) > 1:
            return [self]
        return [self.part(len(self) * i // count, len(self) * (i + 1) // count) for i in range(count)]


@sizeof.register(Block)
def _block_bytes(block: Block) -> int:
    return block.values.nbytes + len(block) * (
        CACHE_BYTES_PER_ROW + 8 * block.cosine + 8 * (block.weights is not None)
    )


def make_blocks(
    chunks: Sequence[Any], starts: np.ndarray, lengths: np.ndarray, n_features: int, dtype: Any, cosine: bool
) -> list[Block]:
    """Chunks of a Source as blocks. Small ones are joined; others, if they hold floats, are not copied."""
    blocks, first = [], 0
    most_rows = _JOINED_BYTES // (n_features * np.dtype(dtype).itemsize)
    while first < len(chunks):
        some = slice(first, first + max(int(np.searchsorted(np.cumsum(lengths[first:]), most_rows)), 1))
        blocks += _join(chunks[some], starts[some], lengths[some], n_features, dtype, cosine).split(MOST_ROWS)
        first = some.stop
    return blocks


def _join(
    chunks: Sequence[Any], starts: np.ndarray, lengths: np.ndarray, n_features: int, dtype: Any, cosine: bool
) -> Block:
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
