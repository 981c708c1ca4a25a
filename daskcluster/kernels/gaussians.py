"""The two steps of EM for a Gaussian mixture, on tiles of rows that are turned so that a vector spans rows.

All that the M-step needs of a component is the sum of u u', where u = sqrt(weight x responsibility) x
(row - anchor, 1). Each product is added by one fused multiply-add to a large constant, which rounds it to a
fixed grid, so the sums do not depend on their order (see sums.py) and cost no more than plain ones. The grid
follows from a bound on each entry of u. The caller guesses the bounds, and learns whether they held.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from daskcluster.kernels.data import Data, weight_of
from daskcluster.kernels.emitter import F64, I32, I64, Emitter, vectorized
from daskcluster.kernels.jit import helper, kernel

MOST_SQUARE = 1e250  # a squared Mahalanobis distance is cut off here, as is one that is not a number
LEAST_BOUND = 1e-130

_TILE = 128  # rows
_STRIDE = _TILE + 8  # keeps a tile's columns from competing for the same lines of the cache
_LANES, _WIDE = 8, 32
_SQUARE = 4  # features that are worked on together
_BITS = 46  # of a product at its bounds; a lane's sum over a tile stays below 2^51
_ROUNDER = 1.5 * 2.0 ** (52 - _BITS)
_BATCH = 2 ** (62 - _BITS)  # rows whose sum fits an int64
_HALF = 32
_NEAR_ZERO = 1e-150  # stands for 0, whose odd neighbour is subnormal and slow
_LEAST_EXPONENT = -150.0
_NO_LABELS = np.empty(0, np.int32)


class Gaussians(NamedTuple):
    """Weighted components as the kernels take them."""

    means: np.ndarray  # components x padded features
    # Factors of the precisions: upper triangles (one for each component, or one for all), or single rows.
    factors: np.ndarray
    offsets: np.ndarray  # the logarithm of each component's weighted density at its mean


def as_gaussians(weights: np.ndarray, means: np.ndarray, factors: np.ndarray) -> Gaussians:
    """`factors` are triangular matrices, or as a table the diagonals of diagonal ones."""
    full = factors.ndim == 3
    diagonals = np.diagonal(factors, axis1=1, axis2=2) if full else factors
    offsets = np.log(np.maximum(weights, np.finfo(float).tiny)) + np.log(diagonals).sum(axis=1)
    factors = _padded(_padded(factors).swapaxes(1, 2)).swapaxes(1, 2) if full else _padded(factors)[:, None]
    return Gaussians(
        _padded(means), np.ascontiguousarray(factors), offsets - means.shape[1] / 2 * math.log(2 * math.pi)
    )


def _padded(array: np.ndarray, filler: float = 0.0) -> np.ndarray:
    d = array.shape[-1]
    padded = np.full((*array.shape[:-1], d + -d % _SQUARE), filler, np.float64)
    padded[..., :d] = array
    return padded


class _Tile(NamedTuple):
    """Room for the work on some rows. Each array has a column for each row."""

    values: np.ndarray  # per feature
    shares: np.ndarray  # per component: log densities, then the roots of the densities over the highest
    entries: np.ndarray  # of one component's u, per feature
    figures: np.ndarray  # the lines below
    scales: np.ndarray  # a single line: what turns a row's shares into the last entry of u


# The total is that of the densities over the highest, and the root is the last entry of u.
_LOG_DENSITY, _LABEL, _TOTAL, _ROOT, _ODD_ROOT = range(5)


def _tile(k: int, width: int) -> _Tile:
    heights = np.array([width, k, width, 5, 1])
    memory = np.zeros(heights.sum() * _STRIDE + _LANES)
    aligned = memory[-memory.ctypes.data // 8 % _LANES :][: heights.sum() * _STRIDE].reshape(-1, _STRIDE)
    values, shares, entries, figures, (scales,) = np.split(aligned, heights.cumsum()[:-1])
    return _Tile(values, shares, entries, figures, scales)


class Judged(NamedTuple):
    """What a mixture says of each row."""

    labels: np.ndarray
    log_densities: np.ndarray
    probabilities: np.ndarray  # of the label alone, or of every component


def judge(data: Data, gaussians: Gaussians, every_component: bool = False) -> Judged:
    n, k = len(data.values), len(gaussians.means)
    judged = Judged(np.empty(n, np.int32), np.empty(n), np.empty((n, k if every_component else 1)))
    _judge(data, gaussians, _tile(*gaussians.means.shape), judged)
    return judged


class Frame(NamedTuple):
    """What the moments are measured from, and on which grid."""

    anchors: np.ndarray  # components x features
    bounds: np.ndarray  # components x (features + 1): powers of two
    full: bool  # whether products of different features are wanted


@dataclass(frozen=True)
class Moments:
    """Sums of u u' in steps of their grids. Those of different rows add up."""

    # The high and the low half of: components x (a line of products with the last entry, then the squares
    # as one line or the products as a lower triangle) x (padded features + 1)
    steps: np.ndarray
    largest: np.ndarray  # the largest magnitude of each entry of u; past its bound, the sums are void

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.steps + other.steps, np.maximum(self.largest, other.largest))

    def totals(self, frame: Frame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per component: its weight, the sum of its rows' gaps to the anchor, and that of their products."""
        (high, low), d = self.steps, frame.anchors.shape[1]
        sums = np.ldexp((high + (low >> _HALF)) * 2.0**_HALF + (low & (2**_HALF - 1)), -_BITS)
        bounds, unit = frame.bounds[:, :-1], frame.bounds[:, -1]
        if frame.full:
            lower = np.tril(sums[:, 1 : d + 1, :d]) * bounds[:, :, None] * bounds[:, None]
            products = lower + np.tril(lower, -1).swapaxes(1, 2)
        else:
            products = sums[:, 1, :d] * bounds**2
        return sums[:, 0, -1] * unit**2, sums[:, 0, :d] * bounds * unit[:, None], products


def sum_moments(data: Data, shared_by: Gaussians | np.ndarray, frame: Frame) -> tuple[Moments, np.ndarray]:
    """The moments of rows that are shared out by a mixture, with their log densities, or else by labels."""
    anchors, (k, d) = _padded(frame.anchors), frame.anchors.shape
    n, width = len(data.values), anchors.shape[1]
    padded = Frame(anchors, np.hstack([_padded(frame.bounds[:, :-1], 1), frame.bounds[:, -1:]]), frame.full)
    if isinstance(shared_by, Gaussians):
        gaussians, labels = shared_by, _NO_LABELS
    else:
        gaussians, labels = Gaussians(anchors, anchors[:, None].copy(), np.zeros(k)), shared_by
    steps = np.zeros((2, k, 1 + (width if frame.full else 1), width + 1), np.int64)
    largest, log_densities, tile = np.zeros((k, width + 1, _LANES)), np.zeros(n), _tile(k, width)
    for start in range(0, n, _BATCH):
        batch = np.zeros_like(steps[0])
        stop = min(start + _BATCH, n)
        _sum_moments(data, start, stop, gaussians, labels, padded, tile, batch, largest, log_densities)
        steps[0] += batch >> _HALF
        steps[1] += batch & (2**_HALF - 1)
    return Moments(steps, largest.max(axis=2)[:, [*range(d), width]]), log_densities


def _at(e: Emitter, array: Any, line: Any, vector: Any) -> Any:
    """The address of a vector of rows in one of a tile's arrays."""
    return e.at(e.at(array.data, line, _STRIDE), vector, e.lanes)


def _scalar(e: Emitter, array: Any, line: Any, column: Any) -> Any:
    return e.splat(e.load(e.element(array, line, column)))


def _accumulate(e: Emitter, total: Any, left: Any, right: Any) -> None:
    e.store(e.llvm("fma", left, right, e.load(total)), total)


def _larger(e: Emitter, left: Any, right: Any) -> Any:
    return e.select(e.fcmp_ordered(">", left, right), left, right)


def _write_log_density(e: Emitter, gaussians: Any, j: Any, square: Any, to: Any) -> None:
    most = e.splat(F64(MOST_SQUARE))
    square = e.select(e.fcmp_ordered("<", square, most), square, most)
    e.write(e.llvm("fma", square, e.splat(F64(-0.5)), e.splat(e.load(e.at(gaussians.offsets.data, j)))), to)


@vectorized(_WIDE)
def _log_densities_diagonal(e: Emitter, gaussians: Any, j: Any, tile: Any) -> None:
    _, width = e.unpack(gaussians.means.shape)
    with e.loop(I64(_TILE // e.lanes)) as rows:
        square = e.variable(e.of(F64)(None))
        with e.loop(width) as f:
            mean = _scalar(e, gaussians.means, j, f.index)
            factor = e.load(e.at(e.at(gaussians.factors.data, e.mul(j, width)), f.index))
            whitened = e.fmul(e.fsub(e.read(_at(e, tile.values, f.index, rows.index)), mean), e.splat(factor))
            _accumulate(e, square, whitened, whitened)
        _write_log_density(e, gaussians, j, e.load(square), _at(e, tile.shares, j, rows.index))


@vectorized(_WIDE)
def _log_densities_full(e: Emitter, gaussians: Any, j: Any, which: Any, tile: Any) -> None:
    _, width = e.unpack(gaussians.means.shape)
    factor = e.at(gaussians.factors.data, e.mul(which, e.mul(width, width)))
    with e.loop(I64(_TILE // e.lanes)) as rows:
        square = e.variable(e.of(F64)(None))
        with e.loop(e.udiv(width, I64(_SQUARE))) as group:
            first = e.mul(group.index, I64(_SQUARE))
            whitened = [e.variable(e.of(F64)(None)) for _ in range(_SQUARE)]
            with e.loop(e.add(first, I64(_SQUARE))) as f:
                mean = _scalar(e, gaussians.means, j, f.index)
                gap = e.fsub(e.read(_at(e, tile.values, f.index, rows.index)), mean)
                for g, total in enumerate(whitened):
                    entry = e.load(e.at(factor, e.add(e.mul(f.index, width), first), plus=g))
                    _accumulate(e, total, gap, e.splat(entry))
            for total in whitened:
                _accumulate(e, square, e.load(total), e.load(total))
        _write_log_density(e, gaussians, j, e.load(square), _at(e, tile.shares, j, rows.index))


def _polynomial(e: Emitter, x: Any, coefficients: list[float]) -> Any:
    total = e.splat(F64(coefficients[-1]))
    for coefficient in reversed(coefficients[:-1]):
        total = e.llvm("fma", total, x, e.splat(F64(coefficient)))
    return total


def _log(e: Emitter, x: Any) -> Any:
    """log(x) for x >= 1: of the nearest power of two, and of the rest by the series of artanh."""
    one = e.splat(F64(1))
    bits, one_bits, shift = e.bitcast(x, e.of(I64)), e.bitcast(one, e.of(I64)), e.splat(I64(52))
    power = e.lshr(e.sub(e.bitcast(e.fmul(x, e.splat(F64(math.sqrt(2)))), e.of(I64)), one_bits), shift)
    rest = e.bitcast(e.sub(bits, e.shl(power, shift)), e.of(F64))
    ratio = e.fdiv(e.fsub(rest, one), e.fadd(rest, one))
    series = e.fmul(ratio, _polynomial(e, e.fmul(ratio, ratio), [2 / odd for odd in range(1, 21, 2)]))
    return e.llvm("fma", e.sitofp(power, e.of(F64)), e.splat(F64(math.log(2))), series)


def _exp(e: Emitter, x: Any) -> Any:
    """exp(x) for x <= 0, to the last digit or two and alike on every machine; 0 where it is negligible."""

    def constant(value: float) -> Any:
        return e.splat(F64(value))

    wanted, rounder = e.fcmp_ordered(">", x, constant(_LEAST_EXPONENT)), constant(1.5 * 2**52)
    x = e.select(wanted, x, constant(0))
    rounded = e.llvm("fma", x, constant(1 / math.log(2)), rounder)
    rest = e.llvm("fma", e.fsub(rounded, rounder), constant(-math.log(2)), x)
    series = _polynomial(e, rest, [1 / math.factorial(power) for power in range(13)])
    doublings = e.shl(e.bitcast(rounded, e.of(I64)), e.splat(I64(52)))
    return e.select(wanted, e.bitcast(e.add(e.bitcast(series, e.of(I64)), doublings), e.of(F64)), constant(0))


@vectorized(_WIDE)
def _share_out(e: Emitter, tile: Any) -> None:
    """From the components' log densities to each row's own, its label and its shares."""
    k, _ = e.unpack(tile.shares.shape)
    with e.loop(I64(_TILE // e.lanes)) as rows:
        highest, label, total = (e.variable(e.splat(F64(start))) for start in (-math.inf, 0, 0))
        with e.loop(k) as j:
            own = e.read(_at(e, tile.shares, j.index, rows.index))
            wins = e.fcmp_ordered(">", own, e.load(highest))
            e.store(e.select(wins, own, e.load(highest)), highest)
            e.store(e.select(wins, e.splat(e.sitofp(j.index, F64)), e.load(label)), label)
        with e.loop(k) as j:
            place = _at(e, tile.shares, j.index, rows.index)
            root = _exp(e, e.fmul(e.fsub(e.read(place), e.load(highest)), e.splat(F64(0.5))))
            e.write(root, place)
            _accumulate(e, total, root, root)
        log_density = e.fadd(e.load(highest), _log(e, e.load(total)))
        for line, figure in ((_LOG_DENSITY, log_density), (_LABEL, e.load(label)), (_TOTAL, e.load(total))):
            e.write(figure, _at(e, tile.figures, line, rows.index))


@vectorized(_LANES)
def _finish_scales(e: Emitter, tile: Any) -> None:
    """From the rows' weights to their scales."""
    with e.loop(I64(_TILE // e.lanes)) as rows:
        place, total = _at(e, tile.scales, 0, rows.index), e.read(_at(e, tile.figures, _TOTAL, rows.index))
        e.write(e.llvm("sqrt", e.fdiv(e.read(place), total)), place)


def _product(e: Emitter, left: Any, right: Any) -> Any:
    return e.llvm("fma", left, right, e.splat(F64(_NEAR_ZERO)))


def _odd(e: Emitter, number: Any) -> Any:
    """The number with its last bit set, as one factor of every summed product must be.

    The product then has too many digits to fall midway between two points of a grid. There the rounding
    would go to the even sum, and so depend on what was added before.
    """
    return e.bitcast(e.or_(e.bitcast(number, e.of(I64)), e.splat(I64(1))), e.of(F64))


class _GridSum:
    """Emits the sum over a tile of the products of two entries of a component's u."""

    def __init__(self, e: Emitter, frame: Any, j: Any, f: Any, g: Any) -> None:
        left, right = (e.load(e.element(frame.bounds, j, entry)) for entry in (f, g))
        self._e, self._rounder = e, e.fmul(e.fmul(left, F64(_ROUNDER)), right)
        self._total = e.variable(e.splat(self._rounder))

    def add(self, left: Any, right: Any) -> None:
        _accumulate(self._e, self._total, left, right)

    def enter(self, steps: Any, line: Any, column: Any) -> None:
        e = self._e
        bits = e.llvm("vector.reduce.add", e.bitcast(e.load(self._total), e.of(I64)))
        count = e.sub(bits, e.mul(e.bitcast(self._rounder, I64), I64(e.lanes)))
        place = e.element(steps, line, column)
        e.store(e.add(e.load(place), count), place)


def _largest_at(e: Emitter, largest: Any, f: Any) -> Any:
    """Where each lane keeps the largest magnitude so far of an entry of u."""
    return e.at(largest.data, f, e.lanes)


@vectorized(_LANES)
def _add_weight(e: Emitter, frame: Any, j: Any, tile: Any, steps: Any, largest: Any) -> None:
    """Work out the last entry of u, and add its square."""
    _, last = e.unpack(frame.anchors.shape)
    weight, seen = _GridSum(e, frame, j, last, last), e.variable(e.read(_largest_at(e, largest, last)))
    with e.loop(I64(_TILE // e.lanes)) as rows:
        share, scale = e.read(_at(e, tile.shares, j, rows.index)), _at(e, tile.scales, 0, rows.index)
        root = e.fmul(share, e.read(scale))
        odd = _odd(e, _product(e, share, e.read(scale)))
        e.write(odd, _at(e, tile.figures, _ODD_ROOT, rows.index))
        e.write(root, _at(e, tile.figures, _ROOT, rows.index))
        weight.add(odd, root)
        e.store(_larger(e, root, e.load(seen)), seen)
    weight.enter(steps, I64(0), last)
    e.write(e.load(seen), _largest_at(e, largest, last))


def _prefetch(e: Emitter, values: Any, row: Any, column: Any) -> None:
    address = e.bitcast(e.element(values, row, column), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
    e.call(
        cgutils.get_or_insert_function(e.module, signature, "llvm.prefetch.p0"),
        [address, I32(0), I32(2), I32(1)],
    )


def _add_features(
    e: Emitter, frame: Any, j: Any, tile: Any, steps: Any, largest: Any, values: Any, ahead: Any, full: bool
) -> None:
    """Work out the other entries and add their products with the last. Keep them, or add their squares.

    Meanwhile some rows of `values` from `ahead` on are fetched, a little at a time so that nothing waits.
    """
    _, last = e.unpack(frame.anchors.shape)
    with e.loop(e.udiv(last, I64(_SQUARE))) as group:
        features = [e.add(e.mul(group.index, I64(_SQUARE)), I64(i)) for i in range(_SQUARE)]
        anchors = [_scalar(e, frame.anchors, j, f) for f in features]
        gaps = [_GridSum(e, frame, j, f, last) for f in features]
        squares = [_GridSum(e, frame, j, f, f) for f in features]
        seen = [e.variable(e.read(_largest_at(e, largest, f))) for f in features]
        with e.loop(I64(_TILE // e.lanes)) as rows:
            _prefetch(e, values, e.add(ahead, rows.index), features[0])
            root, odd_root = (e.read(_at(e, tile.figures, line, rows.index)) for line in (_ROOT, _ODD_ROOT))
            for i, f in enumerate(features):
                entry = _product(e, e.fsub(e.read(_at(e, tile.values, f, rows.index)), anchors[i]), root)
                magnitude = _odd(e, e.llvm("fabs", entry))
                gaps[i].add(entry, odd_root)
                e.store(_larger(e, magnitude, e.load(seen[i])), seen[i])
                if full:
                    e.write(_odd(e, entry), _at(e, tile.entries, f, rows.index))
                else:
                    squares[i].add(magnitude, magnitude)
        for i, f in enumerate(features):
            gaps[i].enter(steps, I64(0), f)
            e.write(e.load(seen[i]), _largest_at(e, largest, f))
            if not full:
                squares[i].enter(steps, I64(1), f)


@vectorized(_LANES)
def _add_squares(
    e: Emitter, frame: Any, j: Any, tile: Any, steps: Any, largest: Any, values: Any, ahead: Any
) -> None:
    _add_features(e, frame, j, tile, steps, largest, values, ahead, full=False)


@vectorized(_LANES)
def _add_products(
    e: Emitter, frame: Any, j: Any, tile: Any, steps: Any, largest: Any, values: Any, ahead: Any
) -> None:
    _add_features(e, frame, j, tile, steps, largest, values, ahead, full=True)
    _, width = e.unpack(frame.anchors.shape)
    with e.loop(e.udiv(width, I64(_SQUARE))) as down, e.loop(e.add(down.index, I64(1))) as across:
        fs, gs = (
            [e.add(e.mul(loop.index, I64(_SQUARE)), I64(i)) for i in range(_SQUARE)]
            for loop in (down, across)
        )
        sums = [[_GridSum(e, frame, j, f, g) for g in gs] for f in fs]
        with e.loop(I64(_TILE // e.lanes)) as rows:
            lefts, rights = ([e.read(_at(e, tile.entries, f, rows.index)) for f in some] for some in (fs, gs))
            for line, left in zip(sums, lefts, strict=True):
                for total, right in zip(line, rights, strict=True):
                    total.add(left, right)
        for line, f in zip(sums, fs, strict=True):
            for total, g in zip(line, gs, strict=True):
                total.enter(steps, e.add(f, I64(1)), g)


@vectorized(_LANES)
def _load(e: Emitter, values: Any, first: Any, count: Any, tile: Any) -> None:
    """Turn `count` rows into the tile. The last of them fills it up."""
    (_, n_features), last = e.unpack(values.shape), e.sub(count, I64(1))
    with e.loop(I64(_TILE // e.lanes)) as rows:
        places = [e.add(e.mul(rows.index, I64(e.lanes)), I64(lane)) for lane in range(e.lanes)]
        lines = [e.add(first, e.select(e.icmp_signed("<", t, last), t, last)) for t in places]
        with e.loop(n_features) as f:
            column = e.gather(values, [(line, f.index) for line in lines])
            e.write(e.fpext(column, e.of(F64)), _at(e, tile.values, f.index, rows.index))


@helper
def _expect(gaussians: Gaussians, tile: _Tile) -> None:
    for j in range(len(gaussians.means)):
        if gaussians.factors.shape[1] == 1:
            _log_densities_diagonal(gaussians, j, tile)
        else:
            _log_densities_full(gaussians, j, min(j, len(gaussians.factors) - 1), tile)
    _share_out(tile)


@kernel
def _judge(data: Data, gaussians: Gaussians, tile: _Tile, judged: Judged) -> None:
    n, n_columns = judged.probabilities.shape
    for first in range(0, n, _TILE):
        count = min(_TILE, n - first)
        _load(data.values, first, count, tile)
        _expect(gaussians, tile)
        for t in range(count):
            judged.labels[first + t] = tile.figures[_LABEL, t]
            judged.log_densities[first + t] = tile.figures[_LOG_DENSITY, t]
            for j in range(n_columns):
                root = tile.shares[j, t] if n_columns > 1 else 1.0
                judged.probabilities[first + t, j] = root * root / tile.figures[_TOTAL, t]


@kernel
def _sum_moments(
    data: Data,
    start: int,
    stop: int,
    gaussians: Gaussians,
    labels: np.ndarray,
    frame: Frame,
    tile: _Tile,
    steps: np.ndarray,
    largest: np.ndarray,
    log_densities: np.ndarray,
) -> None:
    for first in range(start, stop, _TILE):
        count = min(_TILE, stop - first)
        _load(data.values, first, count, tile)
        if labels.size:
            tile.figures[_TOTAL] = 1
            for t in range(count):
                for j in range(len(steps)):
                    tile.shares[j, t] = labels[first + t] == j
        else:
            _expect(gaussians, tile)
            for t in range(count):
                log_densities[first + t] = tile.figures[_LOG_DENSITY, t]
        for t in range(_TILE):
            tile.scales[t] = weight_of(data, first + t) if t < count else 0.0
        _finish_scales(tile)
        for j in range(len(steps)):
            _add_weight(frame, j, tile, steps[j], largest[j])
            ahead = first + _TILE + j * _TILE // len(steps)
            if frame.full:
                _add_products(frame, j, tile, steps[j], largest[j], data.values, ahead)
            else:
                _add_squares(frame, j, tile, steps[j], largest[j], data.values, ahead)
