"""Which rows may have changed cluster, now that the centers have moved.

Each row keeps one bound: how much farther its second nearest center is than its nearest. By the triangle
inequality a round narrows that gap by at most its own center's move plus the largest other move (Hamerly,
"Making k-means even faster", 2010). While the gap stays above 0, the row is not even read. When a few of
many centers move much farther than the rest, those few are measured, so that their moves do not count.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.data import Data, square_to
from daskcluster.kernels.jit import kernel
from daskcluster.kernels.nearest import Tile, error_of_score, new_tile, search_next
from daskcluster.kernels.panel import Panel, choice
from daskcluster.kernels.tiles import TILE

_ROUND_DOWN = np.float32(1 - 2.0**-22)


class Bounds(NamedTuple):
    labels: np.ndarray
    gaps: np.ndarray  # in the panel's scale


def rows_in_doubt(data: Data, before: Panel, panel: Panel, bounds: Bounds) -> np.ndarray:
    """Narrow the gaps by what the move from one panel to the next may have cost. Returns rows with none."""
    if before.scale != panel.scale:
        return np.arange(len(bounds.labels))
    moves = np.linalg.norm((panel.centers - before.centers) * panel.scale, axis=1)
    fast = _worth_measuring(moves, panel.centers.shape[1])
    if_slow = bounds.gaps.copy() if len(fast) else None
    _subtract(bounds.gaps, _losses(moves, moves), bounds.labels)
    if if_slow is not None:
        slow_moves = moves.copy()
        slow_moves[fast] = 0
        _subtract(if_slow, _losses(moves, slow_moves), bounds.labels)
        rows = np.flatnonzero((bounds.gaps <= 0) & (if_slow > 0))
        _measure(data, panel, choice(fast, len(moves)), new_tile(panel), rows, if_slow, bounds)
    return np.flatnonzero(bounds.gaps <= 0)


def _worth_measuring(moves: np.ndarray, n_features: int) -> np.ndarray:
    """The fastest centers, if they are a small part of a search's work and the others move half as far."""
    if len(moves) < 64 or len(moves) * n_features < 2**12:
        return np.empty(0, np.int64)
    order = np.argsort(-moves)
    count = min(len(moves) // 12, int(np.count_nonzero(moves > 0.03 * moves.max())))
    return order[: count if moves[order[count]] < moves.max() / 2 else 0]


def _losses(own_moves: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Per cluster, its own move plus the largest of another's."""
    second, first = np.sort(np.append(moves, 0))[-2:]
    others = np.where(moves == first, second, first)
    return np.minimum((own_moves + others) * (1 + 1e-6), 1e38).astype(np.float32)


@kernel
def _subtract(gaps: np.ndarray, losses: np.ndarray, labels: np.ndarray) -> None:
    for i in range(gaps.size):
        gaps[i] = (gaps[i] - losses[np.uint32(labels[i])]) * _ROUND_DOWN


@kernel
def _measure(
    data: Data,
    panel: Panel,
    fast: np.ndarray,
    tile: Tile,
    rows: np.ndarray,
    if_slow: np.ndarray,
    bounds: Bounds,
) -> None:
    """Renew the gaps of `rows`: those to the `fast` centers are measured, and `if_slow` bounds the others."""
    for first in range(0, rows.size, TILE):
        for t in range(search_next(data, panel, fast, tile, rows[first:], TILE)):
            row = tile.rows[t]
            own = np.int64(bounds.labels[row])
            score = tile.lowest[1 if fast[tile.labels[t]] == own else 0, t]
            other = np.sqrt(score - error_of_score(score, tile.norms[t], panel))
            gap = other * (1 - 1e-6) - np.sqrt(square_to(data, row, panel.centers, own)) * panel.scale
            bounds.gaps[row] = min(if_slow[row], gap) if gap > 0 else 0
