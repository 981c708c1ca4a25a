"""Before and after the transport solver, on rows at hand: a few rows to stand for all, and the new means."""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.data import Data, factor_of, square_to, value_of, weight_of
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.simd import bits_of

# A row's place in the order is one integer: its label, the first bits of its margin, and its number.
_ROW_BITS, _MARGIN_BITS = 31, 20
_COARSER = 4


class Thinned(NamedTuple):
    """Rows by label and margin, each with the load of those that it stands for."""

    rows: np.ndarray
    labels: np.ndarray
    masses: np.ndarray
    totals: np.ndarray  # of the loads, per cluster


def thin(labels: np.ndarray, margins: np.ndarray, loads: np.ndarray, k: int, singly: int) -> Thinned:
    """Of each cluster, the `singly` rows nearest a boundary, then as many for 4 rows each, for 16, ..."""
    n = len(labels)
    keys = np.empty(n, np.int64)
    thinned = Thinned(keys, np.empty(n, np.int32), np.empty(n, np.int64), np.zeros(k, np.int64))
    mean_load = _as_keys(labels, margins, loads, keys, thinned.totals) // n
    keys.sort()
    count = _thin(loads, mean_load, singly, thinned)
    return Thinned(keys[:count], thinned.labels[:count], thinned.masses[:count], thinned.totals)


@kernel
def _as_keys(
    labels: np.ndarray, margins: np.ndarray, loads: np.ndarray, keys: np.ndarray, totals: np.ndarray
) -> int:
    total = 0
    for i in range(labels.size):
        leading = max(bits_of(margins[i]), 0) >> (63 - _MARGIN_BITS)
        keys[i] = (np.int64(labels[i]) << _MARGIN_BITS | leading) << _ROW_BITS | i
        totals[labels[i]] += loads[i]
        total += loads[i]
    return total


@kernel
def _thin(loads: np.ndarray, mean_load: int, singly: int, out: Thinned) -> int:
    """Overwrite the keys in `out.rows`. The row that fills a share stands for it, so chance follows load."""
    keys, count, taken, mass, share = out.rows, 0, 0, 0, 0
    for t in range(keys.size):
        label, row = keys[t] >> (_ROW_BITS + _MARGIN_BITS), keys[t] & (2**_ROW_BITS - 1)
        last = t + 1 == keys.size or keys[t + 1] >> (_ROW_BITS + _MARGIN_BITS) != label
        mass += loads[row]
        if mass >= share or last:
            out.rows[count], out.labels[count], out.masses[count] = row, label, mass
            count, taken, mass = count + 1, taken + 1, 0
            if last:
                taken, share = 0, 0
            elif taken == singly:
                taken, share = 0, _COARSER * max(share, mean_load)
    return count


@kernel
def add_rows(data: Data, labels: np.ndarray, anchors: np.ndarray, totals: np.ndarray) -> None:
    """Add up each cluster's weighted offsets from its anchor, their squared lengths, and the weights."""
    for i in range(labels.size):
        _add(data, np.uint64(i), np.uint64(labels[i]), 1.0, anchors, totals)


@kernel
def add_moves(
    data: Data,
    labels: np.ndarray,
    pieces: np.ndarray,
    loads: np.ndarray,
    anchors: np.ndarray,
    totals: np.ndarray,
) -> float:
    """Add the solver's moves to the totals of `add_rows`. Returns the variance, in rows, due to thinning."""
    variance = 0.0
    for piece in pieces:
        if piece.mass and piece.cluster != labels[piece.row]:
            i, times = np.uint64(piece.row), piece.mass / loads[piece.row]
            _add(data, i, np.uint64(labels[i]), -times, anchors, totals)
            _add(data, i, np.uint64(piece.cluster), times, anchors, totals)
            variance += times * max(times - 1, 0.0)
    return variance


@helper
def _add(data: Data, i: int, j: int, times: float, anchors: np.ndarray, totals: np.ndarray) -> None:
    weight, factor, d = times * weight_of(data, i), factor_of(data, i), anchors.shape[1]
    for f in range(d):
        totals[j, f] += weight * (value_of(data.values, i, f) * factor - anchors[j, f])
    totals[j, d] += weight * square_to(data, i, anchors, j)
    totals[j, d + 1] += weight
