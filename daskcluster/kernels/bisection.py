"""The split of weighted points in two that lowers their error most, as far as 2-means finds it.

Each of five starts is the best cut across a direction: that of the farthest point, the first two principal
axes, and their two diagonals.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.simd import dot, squared_distance

_FEW = 6  # up to this many points, every split is tried
_N_AXES = 5
_POWER_STEPS = 6
_BINS = 64  # of the places along an axis; a cut lies between two of them
_MOST_ROUNDS = 50


class _Part(NamedTuple):
    """The points to split, and room to work in."""

    offsets: np.ndarray  # from their mean, on a scale of about 1
    weights: np.ndarray  # which add up to 1
    places: np.ndarray  # along an axis
    side: np.ndarray  # 0 or 1 for each point
    axes: np.ndarray
    means: np.ndarray  # of both sides
    bins: np.ndarray  # each with its weight, and its weighted sum of places


class Bisector:
    def __init__(self, points: np.ndarray, weights: np.ndarray) -> None:
        self._points, self._weights = np.asarray(points, np.float64), np.asarray(weights, np.float64)
        n, d = points.shape
        axes, means, bins = np.empty((_N_AXES, d)), np.empty((2, d)), np.empty((_BINS, 2))
        self._room = np.empty(n), np.empty(n, np.uint8), axes, means, bins

    def __call__(self, members: np.ndarray) -> tuple[float, np.ndarray]:
        """By how much the best split of two or more points lowers the error, and one side of it as a mask."""
        part = _Part(self._points.take(members, 0), self._weights[members], *self._room)
        best = np.empty(len(members), bool)
        return _bisect(part, best), best


@kernel
def _bisect(p: _Part, best: np.ndarray) -> float:
    n, most = len(best), 0.0
    for i in range(n):
        best[i] = i < n // 2
    unit = _standardize(p)
    if not unit:
        return most
    if n > _FEW:
        _choose_axes(p)
    for attempt in range(_N_AXES if n > _FEW else 2 ** (n - 1) - 1):
        if n > _FEW:
            _cut_across(p, attempt)
        else:
            for i in range(n):
                p.side[i] = (attempt + 1) >> i & 1
        for _ in range(_MOST_ROUNDS):
            gain = _gain(p)
            if gain > most:
                most = gain
                for i in range(n):
                    best[i] = p.side[i] == 1
            if n <= _FEW or not gain or not _reassign(p):
                break
    return most * unit


@helper
def _standardize(p: _Part) -> float:
    """Turn the points into offsets and scale the weights. Returns the error's unit: 0 for equal points."""
    (n, d), heaviest, total, reach = p.offsets.shape, 0, 0.0, 0.0
    for i in range(n):
        total += p.weights[i]
        heaviest = i if p.weights[i] > p.weights[heaviest] else heaviest
    origin, mean = p.means[0], p.means[1]
    for f in range(d):
        origin[f], mean[f] = p.offsets[heaviest, f], 0
    for i in range(n):
        p.weights[i] /= total
        for f in range(d):
            p.offsets[i, f] = offset = p.offsets[i, f] - origin[f]
            mean[f] += p.weights[i] * offset
            reach = abs(offset) if abs(offset) > reach else reach
    for i in range(n):
        for f in range(d):
            p.offsets[i, f] = (p.offsets[i, f] - mean[f]) / reach
    return reach * total * reach


@helper
def _choose_axes(p: _Part) -> None:
    """Both principal axes come by power iteration, from the point farthest from what is already known."""
    (n, d), axes = p.offsets.shape, p.axes
    for a in range(1, 3):
        farthest, most = 0, 0.0
        for i in range(n):
            square = dot(p.offsets, i, p.offsets, i) - (p.places[i] ** 2 if a == 2 else 0)
            if square > most:
                farthest, most = i, square
        for f in range(d):
            axes[a, f] = p.offsets[farthest, f]
            if a == 1:
                axes[0, f] = axes[1, f]
        for step in range(_POWER_STEPS + 1):
            if step:
                _pull(p, a)
            overlap = dot(axes, a, axes, 1) if a == 2 else 0
            for f in range(d):
                axes[a, f] -= overlap * axes[1, f]
            length = np.sqrt(dot(axes, a, axes, a)) or 1.0
            for f in range(d):
                axes[a, f] /= length
            _project(p, a)
    for f in range(d):
        axes[3, f], axes[4, f] = axes[1, f] + axes[2, f], axes[1, f] - axes[2, f]


@helper
def _project(p: _Part, a: int) -> float:
    """Place the points along an axis. Returns the largest distance from the mean."""
    reach = 0.0
    for i in range(len(p.weights)):
        p.places[i] = place = dot(p.offsets, i, p.axes, a)
        reach = abs(place) if abs(place) > reach else reach
    return reach


@helper
def _pull(p: _Part, a: int) -> None:
    """Multiply an axis by the covariance, given the places along it."""
    n, d = p.offsets.shape
    for f in range(d):
        p.axes[a, f] = 0
    for i in range(n):
        pull = p.weights[i] * p.places[i]
        for f in range(d):
            p.axes[a, f] += pull * p.offsets[i, f]


@helper
def _cut_across(p: _Part, a: int) -> None:
    """Set the sides to the best split of the places along an axis."""
    reach = _project(p, a) or 1.0
    for b in range(_BINS):
        p.bins[b, 0] = p.bins[b, 1] = 0
    for i in range(len(p.weights)):
        p.side[i] = np.uint8((p.places[i] / reach + 1) * (_BINS - 1) / 2)
        p.bins[p.side[i], 0] += p.weights[i]
        p.bins[p.side[i], 1] += p.weights[i] * p.places[i]
    cut, most, weight, moment = _BINS // 2, 0.0, 0.0, 0.0
    for b in range(_BINS - 1):
        weight, moment = weight + p.bins[b, 0], moment + p.bins[b, 1]
        gain = moment * moment / (weight * (1 - weight))
        if 0 < weight < 1 and gain > most:
            cut, most = b, gain
    for i in range(len(p.weights)):
        p.side[i] = p.side[i] > cut


@helper
def _gain(p: _Part) -> float:
    """Find the means of both sides. Returns by how much they lower the error."""
    (n, d), left, right = p.offsets.shape, 0.0, 0.0
    for f in range(d):
        p.means[0, f] = p.means[1, f] = 0
    for i in range(n):
        side, weight = p.side[i], p.weights[i]
        left, right = left + weight * (1 - side), right + weight * side
        for f in range(d):
            p.means[side, f] += weight * p.offsets[i, f]
    if not (left and right):
        return 0.0
    for f in range(d):
        p.means[0, f] /= left
        p.means[1, f] /= right
    return left * right * squared_distance(p.means, 0, 1.0, p.means, 1)


@helper
def _reassign(p: _Part) -> bool:
    """Put each point on the side of the nearer mean. Returns whether any moved."""
    boundary, moved = 0.0, False
    for f in range(p.offsets.shape[1]):  # the first mean gives way to the direction between the two
        way = p.means[1, f] - p.means[0, f]
        boundary += way * (p.means[1, f] + p.means[0, f]) / 2
        p.means[0, f] = way
    for i in range(len(p.weights)):
        side = dot(p.offsets, i, p.means, 0) > boundary
        moved |= side != p.side[i]
        p.side[i] = side
    return moved
