"""Bringing a bounded number of rows to one process: those with the lowest keys."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from daskcluster.engine.blocks import Block, as_block, stack
from daskcluster.engine.geometry import Geometry


class _Part(NamedTuple):
    keys: np.ndarray
    positions: np.ndarray
    weights: np.ndarray
    chances: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Picked:
    """The `size` rows with the lowest keys so far, ties going to the earlier row. `+` merges two picks."""

    parts: list[_Part]
    size: int
    geometry: Geometry

    def __add__(self, other: Self) -> Self:
        both = replace(self, parts=self.parts + other.parts)
        overfull = sum(len(part.keys) for part in both.parts) > self.size
        return replace(self, parts=[both._sorted]) if overfull else both

    @cached_property
    def _sorted(self) -> _Part:
        *columns, tables = zip(*self.parts, strict=True)
        keys, positions, weights, chances = map(np.concatenate, columns)
        order = np.argsort(keys)
        if not np.diff(keys[order]).all():
            order = np.lexsort((positions, keys))
        kept = order[: self.size]
        self.parts[:] = [
            _Part(
                keys[kept], positions[kept], weights[kept], chances[kept], stack(tables, order)[: self.size]
            )
        ]
        return self.parts[0]

    @property
    def keys(self) -> np.ndarray:
        return self._sorted.keys

    @property
    def positions(self) -> np.ndarray:
        return self._sorted.positions

    @property
    def block(self) -> Block:
        """The rows by rising key, as a data set of their own."""
        return self._as_block(self._sorted.weights)

    def _as_block(self, weights: np.ndarray) -> Block:
        return as_block(
            self._sorted.values[: len(weights)], None if (weights == 1).all() else weights, self.geometry
        )


class Drawn(Picked):
    """A priority sample (Duffield, Lund and Thorup, 2007), whose weights make up for the rows left out."""

    @property
    def block(self) -> Block:
        """The rows; in random order if their chances were equal. One extra row gives the threshold."""
        rows, size = self._sorted, self.size - 1
        cutoff = rows.keys[size] if len(rows.keys) > size else 1.0
        return self._as_block(rows.weights[:size] / np.minimum(rows.chances[:size] * cutoff, 1))


def pick(block: Block, keys: np.ndarray, size: int, below: float = np.inf) -> Picked:
    """The `size` rows with positive weight whose keys are lowest, among those with keys under `below`."""
    return Picked([_lowest(block, keys, size, below, 1.0)], size, block.geometry)


def draw(block: Block, chances: np.ndarray | float, size: int, seed: int) -> Drawn:
    """Each row with its own chance, or with a smaller one in proportion if that gives more than `size`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        keys = block.uniforms(seed) / chances
    return Drawn([_lowest(block, keys, size + 1, 1.0, chances)], size + 1, block.geometry)


def _lowest(block: Block, keys: np.ndarray, size: int, below: float, chances: np.ndarray | float) -> _Part:
    wanted = keys < below
    rows = np.flatnonzero(wanted & (block.row_weights > 0) if block.is_weighted else wanted)
    if len(rows) > size:
        rows = rows[keys[rows] <= np.partition(keys[rows], size - 1)[size - 1]]
        rows = rows[np.argsort(keys[rows], kind="stable")[:size]]
    chances = np.broadcast_to(chances, len(block))[rows]
    return _Part(keys[rows], block.positions(rows), block.row_weights[rows], chances, block.take(rows))


def expected(size: int) -> float:
    """How many rows to aim for, so that a draw seldom has to be cut down to `size`."""
    return max(size - 2 * size**0.5, size / 2)
