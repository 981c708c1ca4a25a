"""Clusters in float32, for the search among many centers, and the error by which it judges them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from daskcluster.kernels.data import Data, factor_of, value_of
from daskcluster.kernels.emitter import F32, I32, I64, Emitter, vectorized
from daskcluster.kernels.jit import helper

LANES = 16  # on every machine, so that sums are added up in one order
NONE = -1  # in place of a cluster
_FRAME_BITS = 40  # the largest value is scaled to 2^40: squares fit float32, with most room for small ones


class Frame(NamedTuple):
    """Rows as points in float32: `(row - shift) * scale`."""

    data: Data
    shift: np.ndarray
    scale: float
    curvature: float  # 1 / scale^2 under the cosine metric, else 0

    @classmethod
    def around(cls, data: Data, centers: np.ndarray, largest: float) -> "Frame":
        """A frame around the middle of `centers`, for them and for rows of values up to `largest`."""
        on_sphere = data.factors.size > 0
        largest = 1.0 if on_sphere else max(largest, centers.max(), -centers.min())
        scale = 2.0 ** min(_FRAME_BITS - math.frexp(largest)[1], 500)
        middle = np.median(centers[:: len(centers) // 64 + 1], axis=0)
        return cls(data, middle, scale, scale**-2 if on_sphere else 0.0)

    def new_points(self, count: int) -> np.ndarray:
        """Zeros, each row padded to whole vectors and aligned to a cache line."""
        return aligned(count, len(self.shift) + -len(self.shift) % LANES)

    def as_points(self, centers: np.ndarray) -> np.ndarray:
        points = self.new_points(len(centers))
        points[:, : len(self.shift)] = (centers - self.shift) * self.scale
        return points


class Clusters(NamedTuple):
    """A cluster of weight 0 is vacant."""

    means: np.ndarray
    weights: np.ndarray
    squares: np.ndarray  # the weighted sum of squared distances to the mean


def aligned(*shape: int) -> np.ndarray:
    """Zeros in float32 that start at a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + LANES, np.float32)
    start = -memory.__array_interface__["data"][0] // 4 % LANES
    return memory[start : start + size].reshape(shape)


@helper
def read_point(frame: Frame, i: int, points: np.ndarray, place: int) -> None:
    row, to, factor = np.uint64(i), np.uint64(place), factor_of(frame.data, i)
    for f in range(frame.shift.size):
        points[to, f] = (value_of(frame.data.values, row, f) * factor - frame.shift[f]) * frame.scale


@helper
def error_in(frame: Frame, weight: float, squares: float) -> float:
    """A cluster's error: `squares`, or under cosine the same sum around the mean scaled to unit length."""
    if frame.curvature == 0 or weight <= 0:
        return squares
    return 2 * squares / (1 + np.sqrt(max(1 - frame.curvature * squares / weight, 0.0)))


@helper
def change_of(frame: Frame, clusters: Clusters, j: int, weight: float, square: float) -> float:
    """The change in cluster j's error if a row at `square` from its mean joins. A negative weight leaves."""
    before, squares = clusters.weights[j], clusters.squares[j]
    added = square * weight * before / (before + weight)
    if frame.curvature == 0:
        return added
    return error_in(frame, before + weight, squares + added) - error_in(frame, before, squares)


def emit_square(e: Emitter, points: Any, i: Any, others: Any, j: Any) -> Any:
    """|points[i] - others[j]|^2, for rows of whole vectors."""
    _, width = e.unpack(points.shape)
    left, right = (e.element(a, e.sext(row, I64), I64(0)) for a, row in ((points, i), (others, j)))
    total = e.variable(e.of(F32)(None))
    with e.loop(e.udiv(width, I64(LANES))) as vector:
        gap = e.fsub(e.read(e.at(left, vector.index, LANES)), e.read(e.at(right, vector.index, LANES)))
        e.store(e.llvm("fmuladd", gap, gap, e.load(total)), total)
    return add_lanes(e, e.load(total))


square_between = vectorized(LANES, returns=types.float32)(emit_square)


def add_lanes(e: Emitter, sums: Any) -> Any:
    for half in (8, 4, 2, 1):
        halves = (Emitter(e.builder, half).of(I32)(list(range(first, first + half))) for first in (0, half))
        sums = e.fadd(*(e.shuffle_vector(sums, sums, lanes) for lanes in halves))
    return e.extract_element(sums, I32(0))
