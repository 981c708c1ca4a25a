"""Tasks on rows chosen by position, which are brought together from whichever blocks hold them."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from daskcluster.engine.blocks import Block, as_block, stack
from daskcluster.engine.geometry import Geometry

T = TypeVar("T")


class Selected(NamedTuple):
    """The input of one task."""

    positions: np.ndarray  # rising, and at least one
    weights: np.ndarray  # in place of the rows' own
    args: tuple[object, ...]


class Piece(NamedTuple):
    positions: np.ndarray
    values: np.ndarray
    geometry: Geometry


def pieces_of(blocks: Sequence[Block], positions: np.ndarray) -> list[Piece]:
    """Copies of the rows at `positions` that these blocks hold."""
    pieces = []
    for block in blocks:
        held = block.positions()
        rows = np.flatnonzero(
            np.isin(held, positions[slice(*np.searchsorted(positions, [held[0], held[-1] + 1]))])
        )
        pieces.append(Piece(held[rows], block.take(rows), block.geometry))
    return pieces


def apply(
    function: Callable[..., T], weights: np.ndarray, args: tuple[object, ...], *lists: list[Piece]
) -> T:
    """Call `function` on the pieces as one block, in row order."""
    return function(joined([piece for pieces in lists for piece in pieces], weights), *args)


def joined(pieces: list[Piece], weights: np.ndarray) -> Block:
    order = np.argsort(np.concatenate([piece.positions for piece in pieces]))
    return as_block(stack([piece.values for piece in pieces], order), weights, pieces[0].geometry)


def in_waves(tasks: Sequence[Selected], most_rows: int, most_tasks: int) -> Iterator[list[Selected]]:
    """Up to `most_tasks` consecutive tasks with at most `most_rows` between them, or one alone."""
    wave: list[Selected] = []
    for task in tasks:
        if len(wave) == most_tasks or (
            wave and sum(len(each.positions) for each in [*wave, task]) > most_rows
        ):
            yield wave
            wave = []
        wave.append(task)
    yield wave
