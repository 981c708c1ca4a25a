"""The two stages of Hartigan and Wong's algorithm (Applied Statistics 28, AS 136, 1979), with weights.

A row moves when what its cluster saves by losing it exceeds what another pays for taking it. The
optimal-transfer stage tries every cluster that has changed since the row's last turn (the live set); the
quick-transfer stage tries only the row's runner-up. One shortcut is added, which changes no move: a quick
turn is skipped while bounds on its two distances show that it cannot gain.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.columns import as_columns
from daskcluster.kernels.data import Data, read_row, square_to, weight_of
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.simd import COLUMN_BLOCK, squared_distance, squared_distances

# A move must gain more than rounding errors could explain, or near-duplicates swap forever.
_SURE_GAIN = 1e-12
_NOISE = 2.0**-49


class Partition(NamedTuple):
    """Clusters of rows, some or all of which are at hand. The kernels change it in place."""

    # Per row at hand
    labels: np.ndarray
    runners_up: np.ndarray
    own_bounds: np.ndarray  # plus its cluster's `travel`: at least the distance to its mean
    other_bounds: np.ndarray  # less the runner-up's `travel`: at most the distance to that mean
    # Per cluster
    means: np.ndarray
    columns: np.ndarray  # the means again, for `squared_distances`
    weights: np.ndarray
    lengths: np.ndarray  # of the means
    changed: np.ndarray  # the clock at its last change
    marks: np.ndarray  # the means when this sweep began
    marked_travel: np.ndarray  # the length of the path through all the marks so far
    travel: np.ndarray  # that, plus the way from the last mark to the mean
    # The number of turns so far, and at the start of the last optimal-transfer sweep
    clock: np.ndarray
    point: np.ndarray
    squares: np.ndarray


def new_partition(labels: np.ndarray, means: np.ndarray, weights: np.ndarray) -> Partition:
    (k, d), n = means.shape, len(labels)
    columns = as_columns(means)
    return Partition(
        labels=np.array(labels, np.uint32),
        runners_up=np.array((labels + 1) % k, np.uint32),
        own_bounds=np.full(n, np.inf),
        other_bounds=np.zeros(n),
        means=means.copy(),
        columns=columns,
        weights=weights.copy(),
        lengths=np.linalg.norm(means, axis=1),
        changed=np.zeros(k, np.int64),
        marks=means.copy(),
        marked_travel=np.zeros(k),
        travel=np.zeros(k),
        clock=np.array([0, -n]),
        point=np.empty(d),
        squares=np.empty(len(columns) * COLUMN_BLOCK),
    )


def renew_means(p: Partition, means: np.ndarray, weights: np.ndarray) -> bool:
    """Replace the running means, which gather rounding, by exact ones. Returns whether that mattered."""
    shifts = np.linalg.norm(means - p.means, axis=1)
    scales = p.lengths + np.linalg.norm(means[:, None] - means[None, :8], axis=2).mean(axis=1)
    off = (shifts > 1e-10 * scales) | (np.abs(weights - p.weights) > 1e-10 * weights)
    p.changed[off] = p.clock[0]
    p.means[:], p.columns[:], p.weights[:] = means, as_columns(means), weights
    p.lengths[:] = np.linalg.norm(means, axis=1)
    return bool(off.any())


@kernel
def optimal_transfer(data: Data, p: Partition) -> int:
    """Give every row a turn at every live cluster. Returns the number of moves."""
    n, cosine = p.labels.size, data.factors.size > 0
    start, last_start = p.clock[0], p.clock[1]
    p.clock[0], p.clock[1] = start + n, start
    _mark(p)
    moves = 0
    for i in range(n):
        own, weight = p.labels[i], weight_of(data, i)
        read_row(data, i, p.point)
        # A change to the row's own cluster makes every other worth another try.
        other = p.runners_up[i]
        if p.changed[own] >= last_start + i:
            squared_distances(p.point, p.columns, p.squares)
        else:
            for j in range(p.weights.size):
                live = p.changed[j] >= last_start + i or j in (np.int64(own), np.int64(other))
                p.squares[j] = square_to(data, i, p.means, j) if live else np.inf
        lowest = _change(p, other, p.squares[other], weight, cosine)
        for j in range(p.weights.size):
            # Without a division, this rules out nearly all clusters.
            hopeful = cosine or p.squares[j] * weight * p.weights[j] < lowest * (p.weights[j] + weight)
            if hopeful and j != own and p.squares[j] < np.inf:
                cost = _change(p, j, p.squares[j], weight, cosine)
                if cost < lowest:
                    other, lowest = np.uint32(j), cost
        p.runners_up[i] = other
        moves += _take_turn(p, i, weight, p.squares[own], p.squares[other], start + i, cosine)
    return moves


@kernel
def quick_transfer(data: Data, p: Partition) -> None:
    """Give the rows turns at their runners-up, until a whole sweep moves none."""
    n, cosine = p.labels.size, data.factors.size > 0
    labels, runners_up, own_bounds, other_bounds = p.labels, p.runners_up, p.own_bounds, p.other_bounds
    weights, travel = p.weights, p.travel
    # On many rows the runners-up go stale long before the moves end; fresh ones save a quarter of the time.
    for _ in range(1000 if n < 2**16 else 12):
        start, moves = p.clock[0], 0
        p.clock[0] += n
        _mark(p)
        for i in range(n):
            own, other, weight = labels[i], runners_up[i], weight_of(data, i)
            near = (own_bounds[i] + travel[own]) ** 2
            far = max(other_bounds[i] - travel[other], 0.0) ** 2
            if cosine:
                safe = _change(p, own, near, -weight, True) + _change(p, other, far, weight, True) > 0
            else:  # the same test, without its divisions
                safe = near * weights[own] * (weights[other] + weight) < far * weights[other] * (
                    weights[own] - weight
                )
            if not safe:
                read_row(data, i, p.point)
                near, far = square_to(data, i, p.means, own), square_to(data, i, p.means, other)
                moves += _take_turn(p, i, weight, near, far, start + i, cosine)
        if not moves:
            break


@helper
def _change(p: Partition, j: int, square: float, weight: float, cosine: bool) -> float:
    """By how much cluster j's error changes if it takes a row, or with a negative weight loses one."""
    if not cosine:
        return square * (weight * p.weights[j] / (p.weights[j] + weight))
    # The error is 2 (weight - length of the sum), and the new length follows from the row's distance.
    aligned = p.weights[j] * p.lengths[j] + weight
    deficit = p.weights[j] * weight * (square - (1 - p.lengths[j]) ** 2)
    length = np.sqrt(max(aligned**2 - deficit, 0.0))
    return 2 * (deficit / (aligned + length) if aligned > 0 else aligned - length)


@helper
def _take_turn(p: Partition, i: int, weight: float, near: float, far: float, now: int, cosine: bool) -> int:
    """Move the row in `p.point` to its runner-up if that gains, and renew its bounds. 1 if it moved."""
    own, other = p.labels[i], p.runners_up[i]
    to_own, to_other = np.sqrt(near), np.sqrt(far)
    # A bound holds from where the mean is now, which lies this far from its mark.
    p.own_bounds[i] = to_own + p.travel[own] - 2 * p.marked_travel[own]
    p.other_bounds[i] = to_other - p.travel[other] + 2 * p.marked_travel[other]
    if own == other or p.weights[own] <= weight * (1 + 1e-9):
        return 0
    to_own = max(to_own * (1 - _SURE_GAIN) - _NOISE * p.lengths[own], 0.0)
    to_other += _NOISE * p.lengths[other]
    gain = -_change(p, own, to_own**2, -weight, cosine) - _change(p, other, to_other**2, weight, cosine)
    if not gain > (_SURE_GAIN * weight if cosine else 0.0):
        return 0
    for side in range(2):
        _shift(p, other if side else own, weight if side else -weight, now)
    p.labels[i], p.runners_up[i], p.own_bounds[i] = other, own, np.inf
    return 1


@helper
def _shift(p: Partition, j: int, weight: float, now: int) -> None:
    p.weights[j] += weight
    step, length, way = weight / p.weights[j], 0.0, 0.0
    block, lane = j // np.uint32(COLUMN_BLOCK), j % np.uint32(COLUMN_BLOCK)
    for f in range(p.point.size):
        mean = p.means[j, f] + (p.point[f] - p.means[j, f]) * step
        p.means[j, f] = p.columns[block, f, lane] = mean
        length += mean**2
        way += (mean - p.marks[j, f]) ** 2
    p.lengths[j], p.travel[j], p.changed[j] = np.sqrt(length), p.marked_travel[j] + np.sqrt(way), now


@kernel
def _mark(p: Partition) -> None:
    for j in range(p.weights.size):
        p.marked_travel[j] += np.sqrt(squared_distance(p.means, j, 1.0, p.marks, j))
        p.travel[j] = p.marked_travel[j]
        for f in range(p.point.size):
            p.marks[j, f] = p.means[j, f]
