"""Centers laid out for the fast pass of the search, with the bound on that pass's error."""

import math
from typing import NamedTuple

import numpy as np

from daskcluster.kernels.tiles import CENTER_BLOCK, LENGTH, PAIRS_PAY, TINY

# With fewer features or centers, rounding a tile to integers costs more than it saves.
_PAIRED_FEATURES, _PAIRED_CENTERS = 32, 16
_OUT_OF_REACH = 1e37

# Values, their units, the squared norms of what they stand for, and the bound on the error.
_Packing = tuple[np.ndarray, np.ndarray, np.ndarray, tuple[float, float]]


class Panel(NamedTuple):
    """The centers, packed for `kernels.tiles`. Rows and centers are compared as `x * scale - shift`."""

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
    middle, is_float32 = _middle_of(centers)
    paired = PAIRS_PAY and d >= _PAIRED_FEATURES and k >= _PAIRED_CENTERS and not fine
    shifted = np.zeros((k + 1, d + -d % 4 * paired))
    np.subtract(centers, middle, out=shifted[:k, :d])
    norms = np.vecdot(shifted, shifted)
    # Coarse steps, so that the scale seldom changes from one round to the next.
    scale = 2.0 ** min(32 - 8 * (math.frexp((norms[:k] + prices).max())[1] // 16), 480)
    packed, units, offsets, errors = (_in_pairs if paired else _in_float32)(shifted, norms * scale**2, scale)
    offsets[:k] += prices * scale**2
    offsets[k] = _OUT_OF_REACH
    return Panel(
        centers,
        prices,
        packed,
        units,
        offsets.astype(np.float32),
        choice(np.arange(k), k),
        middle * scale,
        scale,
        is_float32 and 2.0**-32 < scale < 2.0**64,
        *map(np.float32, errors),
    )


def choice(some: np.ndarray, k: int) -> np.ndarray:
    """Some of k centers, as the search takes them: filled up to whole blocks with the padding."""
    return np.concatenate([some, np.full(-len(some) % CENTER_BLOCK, k)])


def _middle_of(centers: np.ndarray) -> tuple[np.ndarray, bool]:
    """A median, which one far center cannot drag away, and whether it could be rounded to float32."""
    some = np.sort(centers[:: len(centers) // 32 + 1], axis=0)
    middle = some[len(some) // 2]
    if np.abs(middle).max() < min(2**12 * (some[-1] - some[0]).max(), 2.0**60):
        return middle.astype(np.float32).astype(np.float64), True
    return middle, False


def _in_float32(centers: np.ndarray, norms: np.ndarray, scale: float) -> _Packing:
    # d + 5 roundings, each of 2^-24 of (|x| + |c|)^2 <= 5 |x|^2 + 5 |x - c|^2, and those of |x|^2 itself.
    error = 6 * (centers.shape[1] + 8) * 2.0**-24
    return (centers * (-2 * scale)).astype(np.float32), np.empty(0, np.float32), norms, (error, error)


def _in_pairs(centers: np.ndarray, norms: np.ndarray, scale: float) -> _Packing:
    units = (np.sqrt(norms + TINY) / LENGTH).astype(np.float32)
    counts = centers * (scale / units.astype(np.float64))[:, None]
    np.rint(counts, out=counts)
    # Rounding moves a vector by at most `share` of its length. So a distance D is off by share (2 |x| + D),
    # and its square by share (2 D^2 + 4 D |x|) <= share (10 D^2 + |x|^2 / 2), besides terms of higher order.
    # The integers' products are exact; a dozen roundings in float32 remain.
    share = 0.52 * math.sqrt(centers.shape[1]) / LENGTH
    rest = 16 * share**2 + 64 * 2.0**-24
    norms = np.vecdot(counts, counts) * units * units
    return counts.astype(np.int16).view(np.float32), -2 * units, norms, (10 * share + rest, share / 2 + rest)
