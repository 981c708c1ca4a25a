"""Bringing a bounded number of rows to one process: those with the lowest keys."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from daskcluster.engine.block import Block
from daskcluster.kernels.draws import uniforms


class _Part(NamedTuple):
    keys: np.ndarray
    positions: np.ndarray
    weights: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Picked:
    """The `size` rows with the lowest keys so far, ties going to the earlier row. Picks add up."""

    parts: list[_Part]
    size: int
    cosine: bool

    def __add__(self, other: "Picked") -> "Picked":
        both = Picked(self.parts + other.parts, self.size, self.cosine)
        overfull = sum(len(part.keys) for part in both.parts) > self.size
        return Picked([both._sorted], self.size, self.cosine) if overfull else both

    @cached_property
    def _sorted(self) -> _Part:
        whole = _Part(*map(np.concatenate, zip(*self.parts, strict=True)))
        order = np.argsort(whole.keys)
        if not np.diff(whole.keys[order]).all():
            order = np.lexsort((whole.positions, whole.keys))
        return _Part(*(field.take(order[: self.size], axis=0) for field in whole))

    @property
    def keys(self) -> np.ndarray:
        return self._sorted.keys

    @property
    def positions(self) -> np.ndarray:
        return self._sorted.positions

    @property
    def block(self) -> Block:
        """The rows by rising key, as a data set of their own."""
        weights = self._sorted.weights
        return Block.of(self._sorted.values, None if (weights == 1).all() else weights, self.cosine)


def pick(
    block: Block, keys: np.ndarray, size: int, below: float = np.inf, chances: np.ndarray | float = 1.0
) -> Picked:
    """Rows of any weight whose keys are lowest, and `below`. Their weights are divided by `chances`."""
    wanted = keys < below
    rows = np.flatnonzero(wanted & (block.data.weights > 0) if block.data.weights.size else wanted)
    if len(rows) > size:
        rows = rows[keys[rows] <= np.partition(keys[rows], size - 1)[size - 1]]
        rows = rows[np.argsort(keys[rows], kind="stable")[:size]]
    weights = block.row_weights[rows] / np.minimum(np.broadcast_to(chances, len(block))[rows], 1)
    values = block.values.take(rows, axis=0) if block.values.flags.c_contiguous else block.values[rows]
    return Picked(
        [_Part(keys[rows], block.positions(rows), weights, np.ascontiguousarray(values))], size, block.cosine
    )


def draw(block: Block, chances: np.ndarray | float, size: int, seed: int) -> Picked:
    """Each row with its own chance, weighted up by that chance's inverse, in random order."""
    with np.errstate(divide="ignore"):
        keys = uniforms(block.positions(), seed) / np.minimum(chances, 1)
    return pick(block, keys, size, below=1, chances=chances)


def expected(size: int) -> float:
    """How many rows to aim for, so that a draw seldom has more than `size`."""
    return max(size - 2 * size**0.5, size / 2)
