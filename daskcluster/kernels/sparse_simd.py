"""The loops over clusters that sparse rows need, in LLVM's portable vector types.

A table holds one vector per cluster as a column, so that each non-zero of a row reads one run of memory.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from daskcluster.kernels.emitter import I32, I64, Emitter, vectorized

LANES = 16
ROWS_AHEAD = 8  # to prefetch
_ALIGNMENT = 64  # bytes; a vector that straddles two cache lines costs two reads


def padded(length: int) -> int:
    """The length of a table's rows."""
    return length + -length % (2 * LANES)


def new_table(n_rows: int, k: int, dtype: type | np.dtype = np.float64) -> np.ndarray:
    size = n_rows * padded(k) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(n_rows, padded(k))


def _weighted_sum(e: Emitter, table: Any, rows: Any, i: Any, out: Any, place: Callable[[Any], Any]) -> None:
    first, end = (e.load(e.at(rows.starts.data, i, plus=plus)) for plus in (0, 1))
    with e.loop(e.udiv(out.nitems, I64(e.lanes))) as block:
        total = e.variable(e.of(out.data.type.pointee)(None))
        some = e.at(table.data, block.index, e.lanes)
        with e.loop(e.sub(end, first)) as step:
            column, value = (e.load(e.at(each.data, e.add(first, step.index))) for each in rows[1:3])
            vector = e.read(e.at(some, e.mul(place(e.zext(column, I64)), out.nitems)))
            e.store(e.fadd(e.load(total), e.fmul(vector, e.splat(value))), total)
        e.write(e.load(total), e.at(out.data, block.index, e.lanes))


@vectorized(2 * LANES)
def row_times_table(e: Emitter, rows: Any, i: Any, table: Any, out: Any) -> None:
    """`out = rows[i] @ table`, all of one type."""
    _weighted_sum(e, table, rows, i, out, lambda column: column)


@vectorized(2 * LANES)
def row_times_slots(e: Emitter, rows: Any, i: Any, slots: Any, table: Any, out: Any) -> None:
    """`out = rows[i] @ table[slots]`."""
    _weighted_sum(e, table, rows, i, out, lambda column: e.zext(e.load(e.at(slots.data, column)), I64))


@vectorized(1)
def prefetch_sparse_row(e: Emitter, rows: Any, i: Any) -> None:
    """Ask for the start of a row, which the processor cannot foresee where rows are read out of order."""
    first = e.load(e.at(rows.starts.data, i))
    for address in (
        e.at(rows.columns.data, first),
        e.at(rows.values.data, first),
        e.at(rows.values.data, first, plus=8),
    ):
        e.prefetch(address)


def _argmax(e: Emitter, like: Any, count: Any, skipped: Any, term: Callable[[Any], Any]) -> Any:
    """The first of `count` places but `skipped` where `term(block)` is highest; -1 if none is above -inf."""
    best = e.variable(e.splat(like.data.type.pointee(float("-inf"))))
    places, lanes = e.variable(e.splat(I32(-1))), e.pack([I32(lane) for lane in range(e.lanes)])
    with e.loop(e.udiv(e.add(count, I64(e.lanes - 1)), I64(e.lanes))) as block:
        here, values = (
            e.add(lanes, e.splat(e.trunc(e.mul(block.index, I64(e.lanes)), I32))),
            term(block.index),
        )
        allowed = e.and_(
            e.icmp_signed("<", here, e.splat(e.trunc(count, I32))),
            e.icmp_signed("!=", here, e.splat(e.trunc(skipped, I32))),
        )
        wins = e.and_(allowed, e.fcmp_ordered(">", values, e.load(best)))
        e.store(e.select(wins, values, e.load(best)), best)
        e.store(e.select(wins, here, e.load(places)), places)
    highest = e.llvm("vector.reduce.fmax", e.load(best))
    highest.fastmath.add("nnan")
    is_highest = e.fcmp_ordered("==", e.load(best), e.splat(highest))
    return e.sext(e.llvm("vector.reduce.umin", e.select(is_highest, e.load(places), e.splat(I32(-1)))), I64)


@vectorized(LANES, returns=types.int64)
def lowest(e: Emitter, scores: Any, count: Any, skipped: Any) -> Any:
    """The first argmin of `scores[:count]` without `skipped`, or -1 if none is below infinity."""
    return _argmax(e, scores, count, skipped, lambda block: e.fneg(e.read(e.at(scores.data, block, LANES))))


@vectorized(LANES)
def expand_squares(e: Emitter, norm: Any, norms: Any, prices: Any, dots: Any) -> None:
    """`dots = norm + norms - 2 * dots + prices`."""
    with e.loop(e.udiv(dots.nitems, I64(LANES))) as block:
        others, price, dot = (e.read(e.at(each.data, block.index, LANES)) for each in (norms, prices, dots))
        squares = e.fsub(e.fadd(e.splat(norm), others), e.fadd(dot, dot))
        e.write(e.fadd(squares, price), e.at(dots.data, block.index, LANES))


def _best_gain(gain: Callable[..., Any]) -> Any:
    def emit(e: Emitter, dots: Any, terms: Any, k: Any, own: Any, weight: Any, square: Any) -> Any:
        weight, square = (e.splat(e.fptrunc(each, dots.data.type.pointee)) for each in (weight, square))

        def term(block: Any) -> Any:
            dot, first, second = (
                e.read(e.at(start, block, LANES))
                for start in (dots.data, terms.data, e.at(terms.data, dots.nitems))
            )
            return gain(e, e.fadd(e.fmul(e.fadd(weight, weight), dot), square), weight, first, second)

        return _argmax(e, dots, k, own, term)

    emit.__name__, emit.__doc__ = gain.__name__, gain.__doc__
    return vectorized(LANES, returns=types.int64)(emit)


@_best_gain
def best_by_distance(e: Emitter, rise: Any, weight: Any, total: Any, mean_norm: Any) -> Any:
    """The other cluster that gains most by a row. `terms` are each one's weight and |sum|^2 / weight."""
    return e.fdiv(e.fsub(rise, e.fmul(weight, mean_norm)), e.fadd(total, weight))


@_best_gain
def best_by_angle(e: Emitter, rise: Any, weight: Any, length: Any, norm: Any) -> Any:
    """The same under cosine, where `terms` are each cluster's |sum| and |sum|^2."""
    return e.fdiv(rise, e.fadd(e.llvm("sqrt", e.llvm("fabs", e.fadd(norm, rise))), length))


@vectorized(LANES)
def count_lower(e: Emitter, keys: Any, first: Any, count: Any, ranks: Any) -> None:
    """For each of `count` keys from `first`, how many of them are lower. It reads up to LANES past them."""
    own = e.at(keys.data, first)
    with e.loop(e.udiv(e.add(count, I64(LANES - 1)), I64(LANES))) as block:
        some, lower = e.read(e.at(own, block.index, LANES)), e.variable(e.of(I32)(None))
        with e.loop(count) as other:
            is_lower = e.icmp_signed("<", e.splat(e.load(e.at(own, other.index))), some)
            e.store(e.sub(e.load(lower), e.sext(is_lower, e.of(I32))), lower)
        e.write(e.load(lower), e.at(ranks.data, block.index, LANES))
