"""Random swaps (Fränti, 2018) on a few thousand weighted points, with no return to Python between trials.

A trial moves one center to a far point and lets the centers settle: a round of Lloyd finds the points near a
boundary, and Hartigan's rule moves those between their two nearest clusters until none gains.
"""

from typing import Any, NamedTuple

import numpy as np

from daskcluster.kernels.columns import as_columns
from daskcluster.kernels.emitter import F64, I32, Emitter, vectorized
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.simd import COLUMN_BLOCK

_NEAR = 1.7  # a point is near a boundary if its second squared distance is within this ratio of its first
_SWEEPS = 8  # of those points, between rounds of Lloyd
_PATIENCE = 3  # a trial is given up if so many more rounds like its last would not make it the best
_SURE_GAIN = 1e-9  # relative


class Points(NamedTuple):
    """Points with positive weights, and working memory."""

    values: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    labels: np.ndarray  # 2 x points: the nearest center, and the second
    squares: np.ndarray  # 2 x points: the squared distances to those
    near: np.ndarray
    odds: np.ndarray  # running totals of the points' errors
    totals: np.ndarray  # per cluster: weighted offsets from its center, and the weight
    utilities: np.ndarray  # per cluster: the rise in error if its center were removed

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, k: int) -> "Points":
        return cls._with_memory(np.array(values, order="C"), as_columns(values), np.array(weights), k)

    def twin(self) -> "Points":
        """The same points, for another thread."""
        return self._with_memory(self.values, self.columns, self.weights, len(self.totals))

    @classmethod
    def _with_memory(cls, values: np.ndarray, columns: np.ndarray, weights: np.ndarray, k: int) -> "Points":
        (n, d), pairs = values.shape, (2, len(columns) * COLUMN_BLOCK)
        per_point = np.empty(pairs, np.uint32), np.empty(pairs), np.empty(n, np.uint32), np.empty(n)
        return cls(values, columns, weights, *per_point, np.empty((k, d + 1)), np.empty(k))


@kernel
def try_swaps(p: Points, best: np.ndarray, trial: np.ndarray, draws: np.ndarray, rounds: int) -> float:
    """Improve `best` by one trial for each row of three uniform `draws`. Returns its error."""
    settle(p, best, rounds, np.inf)
    k, lowest = len(best), _appraise(p, best)
    for t in range(len(draws) if lowest > 0 else 0):
        one, other = int(draws[t, 0] * k), int(draws[t, 1] * k)
        removed = one if p.utilities[one] < p.utilities[other] else other
        far = min(np.searchsorted(p.odds, draws[t, 2] * p.odds[-1]), p.odds.size - 1)
        _copy(best, trial)
        _copy(p.values[far : far + 1], trial[removed : removed + 1])
        if settle(p, trial, rounds, lowest) < lowest * (1 - _SURE_GAIN):
            # That error came by subtraction, which one huge value can spoil.
            if _appraise(p, trial) < lowest:
                _copy(trial, best)
            lowest = _appraise(p, best)
    return lowest


@kernel
def settle(p: Points, centers: np.ndarray, rounds: int, rival: float) -> float:
    """Lower the error of `centers`, and return it. Gives up once the error of a `rival` is out of reach."""
    error, d = np.inf, centers.shape[1]
    for number in range(rounds):
        before, n_near = error, 0
        _two_nearest(p, centers)
        error = 0.0
        for j in range(len(centers)):
            for f in range(d + 1):
                p.totals[j, f] = 0
        for i in range(p.weights.size):
            a, weight = p.labels[0, i], p.weights[i]
            for f in range(d):
                p.totals[a, f] += weight * (p.values[i, f] - centers[a, f])
            p.totals[a, d] += weight
            error += weight * p.squares[0, i]
            p.near[n_near] = i
            n_near += p.squares[1, i] < _NEAR * p.squares[0, i]
        for j in range(len(centers)):
            for f in range(d if p.totals[j, d] else 0):
                shift = p.totals[j, f] / p.totals[j, d]
                centers[j, f] += shift
                error -= shift * p.totals[j, f]
        for _ in range(_SWEEPS):
            gain = _sweep(p, centers, n_near)
            error -= gain
            if not gain:
                break
        if not before - error > _SURE_GAIN * error or (
            number and error - _PATIENCE * (before - error) > rival
        ):
            break
    return error


@helper
def _sweep(p: Points, centers: np.ndarray, n_near: int) -> float:
    gain, d = 0.0, centers.shape[1]
    for i in p.near[:n_near]:
        a, b, weight = p.labels[0, i], p.labels[1, i], p.weights[i]
        left, joined, own, other = p.totals[a, d] - weight, p.totals[b, d] + weight, 0.0, 0.0
        for f in range(d):
            own += (p.values[i, f] - centers[a, f]) ** 2
            other += (p.values[i, f] - centers[b, f]) ** 2
        own, other = own * p.totals[a, d], other * p.totals[b, d]
        if own * joined > other * left * (1 + _SURE_GAIN) and left > _SURE_GAIN * weight:
            gain += weight * (own / left - other / joined)
            for f in range(d):
                centers[a, f] -= (p.values[i, f] - centers[a, f]) * (weight / left)
                centers[b, f] += (p.values[i, f] - centers[b, f]) * (weight / joined)
            p.totals[a, d], p.totals[b, d], p.labels[0, i], p.labels[1, i] = left, joined, b, a
    return gain


@kernel
def _appraise(p: Points, centers: np.ndarray) -> float:
    """Fill in the odds and the utilities. Returns the error."""
    _two_nearest(p, centers)
    for j in range(len(centers)):
        p.utilities[j] = 0
    total = 0.0
    for i in range(p.weights.size):
        p.odds[i] = total = total + p.weights[i] * p.squares[0, i]
        p.utilities[p.labels[0, i]] += p.weights[i] * (p.squares[1, i] - p.squares[0, i])
    return total


@helper
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for j in range(source.shape[0]):
        for f in range(source.shape[1]):
            target[j, f] = source[j, f]


@vectorized(COLUMN_BLOCK)
def _two_nearest(e: Emitter, p: Any, centers: Any) -> None:
    """Fill `p.labels` and `p.squares`, for a block of points at a time."""
    (n_blocks, d, _), (k, _) = e.unpack(p.columns.shape), e.unpack(centers.shape)
    with e.loop(n_blocks) as block:
        points = e.at(p.columns.data, e.mul(block.index, d), COLUMN_BLOCK)
        squares = [e.variable(e.splat(F64(float("inf")))) for _ in range(2)]
        labels = [e.variable(e.of(I32)(None)) for _ in range(2)]
        with e.loop(k) as center:
            total = e.variable(e.of(F64)(None))
            with e.loop(d) as f:
                value = e.splat(e.load(e.element(centers, center.index, f.index)))
                gap = e.fsub(e.read(e.at(points, f.index, COLUMN_BLOCK)), value)
                e.store(e.fadd(e.load(total), e.fmul(gap, gap)), total)
            wins = [e.fcmp_ordered("<", e.load(total), e.load(each)) for each in squares]
            for (first, second), new in (
                (squares, e.load(total)),
                (labels, e.splat(e.trunc(center.index, I32))),
            ):
                e.store(e.select(wins[0], e.load(first), e.select(wins[1], new, e.load(second))), second)
                e.store(e.select(wins[0], new, e.load(first)), first)
        for rank, at in enumerate([block.index, e.add(block.index, n_blocks)]):
            e.write(e.load(squares[rank]), e.at(p.squares.data, at, COLUMN_BLOCK))
            e.write(e.load(labels[rank]), e.at(p.labels.data, at, COLUMN_BLOCK))
