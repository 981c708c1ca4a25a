"""Each row's nearest center: a fast pass in float32, and an exact one for its close calls.

The fast pass expands |x - c|^2 into |x|^2 - 2 x.c + |c|^2, around the middle of the centers. Its rounding
error has a known bound. Where that bound leaves the winner in doubt, the contenders are measured by direct
subtraction in float64, and ties go to the lowest index. So labels are those of exact arithmetic on float64
distances, at any offset and scale.
"""

import math
from typing import NamedTuple

import numpy as np

from daskcluster.kernels.data import Data, factor_of, square_to
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.simd import CENTER_BLOCK, TILE, fill_tile, score_tile

NO_LABEL = -1  # for a row with no finite distance
_UNDERFLOW = np.float32(1e-30)


class Panel(NamedTuple):
    """Centers, laid out for the search."""

    centers: np.ndarray
    prices: np.ndarray  # added to the squared distances
    packed: np.ndarray  # -2 * (centers * scale - shift), as blocks x features x CENTER_BLOCK
    offsets: np.ndarray  # the squared norms of the same, plus prices; infinite for the padding
    shift: np.ndarray
    scale: float  # a power of two that brings the centers well inside the range of float32
    rounding: np.float32  # a score is off by at most rounding * (itself + the row's squared norm)


class Tile(NamedTuple):
    """Working memory for the search of TILE rows. The caller sets `rows`, and reads the last three."""

    rows: np.ndarray
    scales: np.ndarray
    values: np.ndarray
    norms: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    lowest: np.ndarray  # 2 x TILE, scaled: the estimated squared distances to the two nearest centers
    gaps: np.ndarray  # scaled: at least this much lies between the distances to those two


def as_panel(centers: np.ndarray, prices: np.ndarray | None = None) -> Panel:
    centers = np.array(centers, dtype=np.float64, order="C")
    k, d = centers.shape
    prices = np.zeros(k) if prices is None else prices - prices.min()
    some = centers[:: k // 32 + 1]
    middle = np.sort(some, axis=0)[len(some) // 2]  # a median, which one far center cannot drag away
    shifted = centers - middle
    reach = max(np.abs(shifted).max(), math.sqrt(prices.max()))
    # Coarse steps, so that the scale seldom changes from one round to the next.
    scale = 2.0 ** min(32 - 8 * (math.frexp(reach)[1] // 8), 500)
    padded = np.zeros((k + -k % CENTER_BLOCK, d))
    np.multiply(shifted, scale, out=padded[:k])
    offsets = np.full(len(padded), np.inf, np.float32)
    offsets[:k] = np.square(padded[:k]).sum(axis=1) + prices * scale * scale
    packed = np.ascontiguousarray((-2 * padded).reshape(-1, CENTER_BLOCK, d).transpose(0, 2, 1), np.float32)
    # d + 5 roundings, each of 2^-24 of (|x| + |c|)^2 <= 5 |x|^2 + 5 |x - c|^2, and those of |x|^2 itself.
    return Panel(centers, prices, packed, offsets, middle * scale, scale, np.float32(6 * (d + 8) * 2.0**-24))


def new_tile(panel: Panel) -> Tile:
    d = len(panel.shift)
    return Tile(
        rows=np.zeros(TILE, np.int64),
        scales=np.full(TILE, panel.scale),
        values=_aligned(d),
        norms=np.empty(TILE, np.float32),
        scores=_aligned(len(panel.offsets)),
        labels=np.empty(TILE, np.int32),
        lowest=np.empty((2, TILE), np.float32),
        gaps=np.empty(TILE, np.float32),
    )


def _aligned(length: int) -> np.ndarray:
    """A length x TILE array none of whose vectors straddles two cache lines."""
    memory = np.empty(length * TILE + 16, np.float32)
    start = -memory.__array_interface__["data"][0] % 64 // 4
    return memory[start : start + length * TILE].reshape(length, TILE)


def nearest(data: Data, panel: Panel) -> np.ndarray:
    """Each row's nearest center."""
    labels = np.empty(len(data.values), np.int32)
    _nearest(data, panel, new_tile(panel), labels, np.empty(0))
    return labels


def two_nearest(data: Data, panel: Panel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest center, the squared distance to it, and an estimate of that to the runner-up.

    The estimate includes the runner-up's price, less the lowest price; the distance includes none.
    """
    labels, seconds = np.empty(len(data.values), np.int32), np.empty(len(data.values))
    _nearest(data, panel, new_tile(panel), labels, seconds)
    return labels, distances_to(data, panel.centers, labels), seconds


def distances_to(data: Data, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The squared distance from each row to the center that its label names."""
    distances = np.empty(len(labels))
    _distances_to(data, np.array(centers, np.float64, order="C"), np.array(labels, np.int32), distances)
    return distances


@kernel
def search_tile(data: Data, panel: Panel, tile: Tile, count: int) -> None:
    """Find the nearest centers of the first `count` of `tile.rows`. The others must be valid rows too."""
    if data.factors.size:
        for t in range(TILE):
            tile.scales[t] = data.factors[tile.rows[t]] * panel.scale
    fill_tile(data.values, tile.rows, tile.scales, panel.shift, tile.values, tile.norms)
    score_tile(tile.values, tile.norms, panel.packed, panel.offsets, tile.scores, tile.labels, tile.lowest)
    lowest, norms, gaps, rounding = tile.lowest, tile.norms, tile.gaps, panel.rounding
    for t in range(gaps.size):
        at_most = lowest[0, t] + error_of_score(lowest[0, t], norms[t], rounding)
        at_least = lowest[1, t] - error_of_score(lowest[1, t], norms[t], rounding)
        gaps[t] = np.sqrt(at_least) - np.sqrt(at_most)
    for t in range(count):
        if not gaps[t] > 0:  # also where an overflow or a negative root has left a NaN
            _settle(data, panel, tile, t)


@helper
def error_of_score(score: np.float32, norm: np.float32, rounding: np.float32) -> np.float32:
    return rounding * (score + norm) + _UNDERFLOW


@helper
def _settle(data: Data, panel: Panel, tile: Tile, t: int) -> None:
    """Decide a close call exactly, among the centers that the fast pass could not rule out."""
    at_most = tile.lowest[0, t] + error_of_score(tile.lowest[0, t], tile.norms[t], panel.rounding)
    label, best, second = NO_LABEL, np.inf, np.inf
    for j in range(panel.centers.shape[0]):
        value = tile.scores[j, t] - error_of_score(tile.scores[j, t], tile.norms[t], panel.rounding)
        if value > at_most:
            value = value / panel.scale**2 if value < np.inf else np.inf
        else:
            value = square_to(data, tile.rows[t], panel.centers, j) + panel.prices[j]
        if value < best:
            label, best, second = j, value, best
        elif value < second:
            second = value
    tile.labels[t] = label if factor_of(data, tile.rows[t]) else 0  # a zero row has no direction
    tile.lowest[0, t] = best * panel.scale**2
    tile.lowest[1, t] = second * panel.scale**2
    tile.gaps[t] = (np.sqrt(second) * (1 - 1e-6) - np.sqrt(best)) * panel.scale


@kernel
def _nearest(data: Data, panel: Panel, tile: Tile, labels: np.ndarray, seconds: np.ndarray) -> None:
    for start in range(0, labels.size, TILE):
        count = min(TILE, labels.size - start)
        for t in range(count):
            tile.rows[t] = start + t
        search_tile(data, panel, tile, count)
        for t in range(count):
            labels[start + t] = tile.labels[t]
        if seconds.size:
            for t in range(count):
                seconds[start + t] = tile.lowest[1, t] * (1 / panel.scale**2)


@kernel
def _distances_to(data: Data, centers: np.ndarray, labels: np.ndarray, distances: np.ndarray) -> None:
    for i in range(labels.size):
        distances[i] = square_to(data, i, centers, labels[i])
