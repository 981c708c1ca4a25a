"""Each row's nearest center: a fast pass in low precision, and an exact one for its close calls.

The fast pass expands |x - c|^2 into |x|^2 - 2 x.c + |c|^2, around the middle of the centers. Its rounding
error has a known bound. Where that bound leaves the winner in doubt, the contenders are measured by direct
subtraction in float64, and ties go to the lowest index. So labels are those of exact arithmetic on float64
distances, at any offset and scale.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.data import Data, factor_of, square_to
from daskcluster.kernels.frame import aligned
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.panel import Panel, as_panel
from daskcluster.kernels.tiles import TILE, TINY, fill_tile, pair_tile, score_pairs, score_tile

NO_LABEL = -1  # for a row with no finite distance
_FORESEEN_BYTES = 32 * TILE  # row-major rows that lie this close together need no prefetching


class Tile(NamedTuple):
    """Working memory for the search of TILE rows. The caller reads `rows` and the last three."""

    rows: np.ndarray
    scales: np.ndarray
    values: np.ndarray
    norms: np.ndarray
    units: np.ndarray
    scores: np.ndarray
    labels: np.ndarray  # places among the chosen centers
    lowest: np.ndarray  # 2 x TILE, scaled: the estimated squared distances to the two nearest centers
    gaps: np.ndarray  # scaled: at least this much lies between the distances to those two


def new_tile(panel: Panel) -> Tile:
    return Tile(
        rows=np.zeros(TILE, np.int64),
        scales=np.full(TILE, panel.scale),
        values=aligned(len(panel.shift) + 3, TILE),  # pairs are padded with zeros
        norms=np.empty(TILE, np.float32),
        units=np.empty(TILE, np.float32),
        scores=aligned(len(panel.everyone), TILE),
        labels=np.empty(TILE, np.int32),
        lowest=np.empty((2, TILE), np.float32),
        gaps=np.empty(TILE, np.float32),
    )


def nearest(data: Data, panel: Panel) -> np.ndarray:
    """Each row's nearest center."""
    labels = np.empty(len(data.values), np.int32)
    _nearest(data, panel, new_tile(panel), np.arange(len(labels)), labels, np.empty(0))
    return labels


def two_nearest(
    data: Data, centers: np.ndarray, prices: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest center, the squared distance to it, and an estimate of that to the runner-up.

    The estimate includes the runner-up's price, less the lowest price; the distance includes none.
    """
    panel = as_panel(centers, prices, fine=True)
    labels, seconds = np.empty(len(data.values), np.int32), np.empty(len(data.values))
    _nearest(data, panel, new_tile(panel), np.arange(len(labels)), labels, seconds)
    return labels, distances_to(data, panel.centers, labels), seconds


def distances_to(data: Data, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The squared distance from each row to the center that its label names."""
    distances = np.empty(len(labels))
    _distances_to(data, np.array(centers, np.float64, order="C"), np.array(labels, np.int32), distances)
    return distances


@helper
def search_next(
    data: Data, panel: Panel, chosen: np.ndarray, tile: Tile, rows: np.ndarray, count: int
) -> int:
    """Search up to `count` leading `rows`, while the next ones arrive from memory. Returns how many."""
    count = min(count, rows.size)
    for t in range(count):
        tile.rows[t] = rows[t]
    ahead = rows[count : count + TILE]
    row_stride, column_stride = data.values.strides
    span = (ahead[-1] - ahead[0]) * row_stride if ahead.size else 0
    if row_stride >= column_stride and 0 < span < _FORESEEN_BYTES:
        ahead = ahead[:0]
    _search_tile(data, panel, chosen, tile, count, ahead)
    return count


@kernel
def _search_tile(
    data: Data, panel: Panel, chosen: np.ndarray, tile: Tile, count: int, ahead: np.ndarray
) -> None:
    """Find the nearest `chosen` center of the first `count` of `tile.rows`. The others must be rows too."""
    if data.factors.size:
        for t in range(TILE):
            tile.scales[t] = data.factors[tile.rows[t]] * panel.scale
    fill_tile(data.values, panel.shift, panel.fits_float32 and not data.factors.size, tile)
    if panel.units.size:
        pair_tile(tile, panel.packed.shape[1])
        score_pairs(panel, chosen, tile, data.values, ahead)
    else:
        score_tile(panel, chosen, tile, data.values, ahead)
    norms, lowest, gaps = tile.norms, tile.lowest, tile.gaps
    doubts = np.int32(0)
    for t in range(gaps.size):
        at_most = lowest[0, t] + error_of_score(lowest[0, t], norms[t], panel)
        at_least = lowest[1, t] - error_of_score(lowest[1, t], norms[t], panel)
        gaps[t] = gap = np.sqrt(at_least) - np.sqrt(at_most)
        doubts = np.int32(doubts + (not gap > 0))  # also where an overflow or a negative root has left a NaN
    for t in range(count if doubts else 0):
        if not gaps[t] > 0:
            _settle(data, panel, chosen, tile, t)


@helper
def error_of_score(score: np.float32, norm: np.float32, panel: Panel) -> np.float32:
    return panel.of_score * abs(score) + panel.of_norm * norm + np.float32(TINY)


@helper
def _settle(data: Data, panel: Panel, chosen: np.ndarray, tile: Tile, t: int) -> None:
    """Decide a close call exactly, among the centers that the fast pass could not rule out."""
    norm = tile.norms[t]
    at_most = tile.lowest[0, t] + error_of_score(tile.lowest[0, t], norm, panel)
    ruled_out = (at_most + error_of_score(np.float32(0), norm, panel)) / (1 - 1.01 * panel.of_score)
    label, best, second, other = NO_LABEL, np.inf, np.inf, np.float32(np.inf)
    for place in range(chosen.size):
        j, score = chosen[place], tile.scores[place, t]
        if score > ruled_out:
            other = min(other, score)
        elif j < panel.prices.size:
            value = square_to(data, tile.rows[t], panel.centers, j) + panel.prices[j]
            if value < best:
                label, best, second = place, value, best
            elif value < second:
                second = value
    if other < np.inf:
        second = min(second, (other - error_of_score(other, norm, panel)) / panel.scale**2)
    tile.labels[t] = label if factor_of(data, tile.rows[t]) else 0  # a zero row has no direction
    tile.lowest[0, t] = best * panel.scale**2
    tile.lowest[1, t] = second * panel.scale**2
    tile.gaps[t] = (np.sqrt(second) * (1 - 1e-6) - np.sqrt(best)) * panel.scale


@kernel
def _nearest(
    data: Data, panel: Panel, tile: Tile, rows: np.ndarray, labels: np.ndarray, seconds: np.ndarray
) -> None:
    for start in range(0, labels.size, TILE):
        count = search_next(data, panel, panel.everyone, tile, rows[start:], TILE)
        for t in range(count):
            labels[start + t] = tile.labels[t]
        if seconds.size:
            for t in range(count):
                seconds[start + t] = tile.lowest[1, t] * (1 / panel.scale**2)


@kernel
def _distances_to(data: Data, centers: np.ndarray, labels: np.ndarray, distances: np.ndarray) -> None:
    for i in range(labels.size):
        distances[i] = square_to(data, i, centers, labels[i])
