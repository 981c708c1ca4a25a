"""Centers laid out for the fast pass of the search, with the bound on that pass's error."""

import math
from typing import NamedTuple

import numpy as np

from daskcluster.kernels.tiles import CENTER_BLOCK, LENGTH, PAIRS_PAY, TINY

# With fewer features or centers, rounding a tile to integers costs more than it saves.
_PAIRED_FEATURES, _PAIRED_CENTERS = 32, 16
_OUT_OF_REACH = 1e37


class Panel(NamedTuple):
    """Rows and centers are compared as `x * scale - shift`."""

    centers: np.ndarray
    prices: np.ndarray  # added to the squared distances
    packed: np.ndarray  # -2 * the centers, and a last one as padding; in float32, or in pairs of integers
    units: np.ndarray  # per center, what its integers count; empty if `packed` holds float32
    offsets: np.ndarray  # the centers' squared norms, plus prices
    everyone: np.ndarray  # `choice` of all centers
    shift: np.ndarray
    scale: float  # a power of two that brings the centers well inside the range of float32
    fits_float32: bool  # whether shift and scale do
    # A score is off by at most these shares of itself and of the row's squared norm, added.
    of_score: np.float32
    of_norm: np.float32


def as_panel(centers: np.ndarray, prices: np.ndarray | None = None, fine: bool = False) -> Panel:
    """`fine` asks for estimates in float32 even where integers would be faster."""
    centers = np.array(centers, dtype=np.float64, order="C")
    k, d = centers.shape
    prices = np.zeros(k) if prices is None else prices - prices.min()
    middle, scale, fits_float32 = _frame(centers, prices)
    paired = PAIRS_PAY and d >= _PAIRED_FEATURES and k >= _PAIRED_CENTERS and not fine
    padded = np.zeros((k + 1, d + -d % 4 * paired))
    np.subtract(centers, middle, out=padded[:k, :d])
    padded *= scale
    packed, units, norms, errors = (_in_pairs if paired else _in_float32)(padded)
    offsets = np.full(k + 1, _OUT_OF_REACH, np.float32)
    offsets[:k] = norms[:k] + prices * scale * scale
    everyone = choice(np.arange(k), k)
    return Panel(
        centers, prices, packed, units, offsets, everyone, middle * scale, scale, fits_float32, *errors
    )


def choice(some: np.ndarray, k: int) -> np.ndarray:
    """Some of k centers, as the search takes them: filled up to whole blocks with the padding."""
    return np.concatenate([some, np.full(-len(some) % CENTER_BLOCK, k)])


def _frame(centers: np.ndarray, prices: np.ndarray) -> tuple[np.ndarray, float, bool]:
    """The middle of the centers, their scale, and whether float32 holds both exactly."""
    some = centers[:: len(centers) // 32 + 1]
    middle = np.sort(some, axis=0)[len(some) // 2]  # a median, which one far center cannot drag away
    reach = max(np.abs(centers - middle).max(), math.sqrt(prices.max()))
    # Coarse steps, so that the scale seldom changes from one round to the next.
    scale = 2.0 ** min(32 - 8 * (math.frexp(reach)[1] // 8), 500)
    if 2.0**-64 < scale < 2.0**64 and np.abs(middle).max() < 2**12 * reach:
        return (middle * scale).astype(np.float32).astype(np.float64) / scale, scale, True
    return middle, scale, False


def _in_float32(centers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Values, their units, the squared norms of what they stand for, and the bound on the error."""
    # d + 5 roundings, each of 2^-24 of (|x| + |c|)^2 <= 5 |x|^2 + 5 |x - c|^2, and those of |x|^2 itself.
    errors = np.full(2, 6 * (centers.shape[1] + 8) * 2.0**-24, np.float32)
    return (-2 * centers).astype(np.float32), np.empty(0, np.float32), np.vecdot(centers, centers), errors


def _in_pairs(centers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    units = (np.sqrt(np.vecdot(centers, centers) + TINY) / LENGTH).astype(np.float32)
    counts = np.rint(centers / units[:, None])
    # Rounding moves a vector by at most `share` of its length. So a distance D is off by share (2 |x| + D),
    # and its square by share (2 D^2 + 4 D |x|) <= share (10 D^2 + |x|^2 / 2), besides terms of higher order.
    # The integers' products are exact; a dozen roundings in float32 remain.
    share = 0.52 * math.sqrt(centers.shape[1]) / LENGTH
    errors = np.array([10 * share, share / 2], np.float32) + 16 * share**2 + 64 * 2.0**-24
    norms = np.vecdot(counts, counts) * units * units
    return counts.astype(np.int16).view(np.float32), -2 * units, norms, errors
