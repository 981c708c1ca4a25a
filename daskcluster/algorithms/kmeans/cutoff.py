"""The distance beyond which a given share of the weight lies: an exact quantile, in bounded memory.

Non-negative floats sort as their bits do. So each pass counts the weight in equal ranges of bits, and the
next looks only within the range that holds the quantile, until its rows are few enough to gather.
"""

import math

import numpy as np

from daskcluster.engine.blocks import Block
from daskcluster.engine.rows import Rows

_BITS_PER_PASS = 16
_FEW_ROWS, _MOST_GATHERED = 2**14, 2**20  # distances to sort: without counting first, and after it


def find_cutoff(rows: Rows, centers: np.ndarray, share: float) -> float:
    """The least distance to the nearest center that at most `share` of the weight exceeds."""
    # Weights are counted in whole units, so that their sums are exact in any order.
    units = 2.0 ** (52 - math.frexp(rows.survey.weight)[1])
    allowed = share * rows.survey.weight * units * (1 + 1e-12)  # 0.29 * 100 must not fall short of 29
    prefix, free_bits, few = 0, 63, rows.n_rows <= _FEW_ROWS
    while not few:
        shift = max(free_bits - _BITS_PER_PASS, 0)
        counts, weights = rows.map_reduce(_histogram, centers, units, prefix, free_bits, shift)
        place = _last_kept(weights, allowed)
        allowed -= weights[place + 1 :].sum()
        prefix, free_bits = (prefix << (free_bits - shift)) + place, shift
        if not free_bits:
            return float(np.int64(prefix).view(np.float64))
        few = counts[place] <= _MOST_GATHERED
    parts = rows.map_reduce(_within, centers, units, prefix, free_bits)
    bits, weights = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(bits)
    return float(bits[order[_last_kept(weights[order], allowed)]].view(np.float64))


def _last_kept(weights: np.ndarray, allowed: float) -> int:
    """The last place that must stay, if weights up to `allowed` are taken off the end."""
    taken = int(np.searchsorted(np.cumsum(weights[::-1]), allowed, side="right"))
    return max(len(weights) - 1 - taken, 0)


def _within(
    block: Block, centers: np.ndarray, units: float, prefix: int, free_bits: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The bits and weights of the distances that begin with `prefix`."""
    bits = block.distances(centers, block.nearest(centers)).view(np.int64)
    rows = np.flatnonzero((bits >> free_bits == prefix) & (block.row_weights > 0))
    return [(bits[rows], np.rint(block.row_weights[rows] * units))]


def _histogram(
    block: Block, centers: np.ndarray, units: float, prefix: int, free_bits: int, shift: int
) -> tuple[np.ndarray, np.ndarray]:
    ((bits, weights),), n_bins = _within(block, centers, units, prefix, free_bits), 2 ** (free_bits - shift)
    bins = (bits >> shift) % n_bins
    return np.bincount(bins, minlength=n_bins), np.bincount(bins, weights, n_bins)
