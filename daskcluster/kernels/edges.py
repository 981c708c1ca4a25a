"""The transport solver's loops over all edges of one node, whose arrays are padded to whole vectors."""

from typing import Any

from numba import types

from daskcluster.kernels.emitter import F64, I32, I64, Emitter, vectorized
from daskcluster.kernels.simd import COLUMN_BLOCK


def _blocks(e: Emitter, array: Any) -> Any:
    return e.loop(e.udiv(array.nitems, I64(COLUMN_BLOCK)))


def _numbers(e: Emitter, block: Any) -> Any:
    lanes = e.pack([I32(lane) for lane in range(COLUMN_BLOCK)])
    return e.add(e.splat(e.trunc(e.mul(block.index, I64(COLUMN_BLOCK)), I32)), lanes)


def _lower(e: Emitter, block: Any, values: Any, offers: Any, owners: Any, owner: Any) -> Any:
    """Lower a block of `values` to `offers`, and note the `owner` of each that is taken."""
    value, mark = (e.at(array.data, block.index, COLUMN_BLOCK) for array in (values, owners))
    taken = e.fcmp_ordered("<", offers, known := e.read(value))
    e.write(lowered := e.select(taken, offers, known), value)
    e.write(e.select(taken, e.splat(e.trunc(owner, I32)), e.read(mark)), mark)
    return lowered


@vectorized(COLUMN_BLOCK)
def offer(
    e: Emitter, squares: Any, own: Any, tilt: Any, a: Any, piece: Any, losses: Any, movers: Any
) -> None:
    """Make a piece of a the mover to each b where it loses less: `squares[b] - own + (b - a) tilt`."""
    with _blocks(e, squares) as block:
        apart = e.sitofp(e.sub(_numbers(e, block), e.splat(e.trunc(a, I32))), e.of(F64))
        rise = e.fsub(e.read(e.at(squares.data, block.index, COLUMN_BLOCK)), e.splat(own))
        _lower(e, block, losses, e.fadd(rise, e.fmul(apart, e.splat(tilt))), movers, piece)


@vectorized(COLUMN_BLOCK, returns=types.int64)
def relax(e: Emitter, a: Any, so_far: Any, losses: Any, prices: Any, search: Any) -> Any:
    """Shorten paths by way of node a, which lies `so_far`. Returns the nearest open node, or -1."""
    zero, price = e.of(F64)(None), e.splat(e.load(e.at(prices.data, a)))
    least, nearest = e.variable(e.splat(F64(float("inf")))), e.variable(e.splat(I32(-1)))
    with _blocks(e, prices) as block:
        loss, other_price, closed = (
            e.read(e.at(array.data, block.index, COLUMN_BLOCK)) for array in (losses, prices, search.closed)
        )
        step = e.fadd(loss, e.fsub(other_price, price))
        length = e.fadd(e.splat(so_far), e.select(e.fcmp_ordered(">", step, zero), step, zero))
        length = e.fadd(_lower(e, block, search.lengths, length, search.parents, a), closed)
        wins = e.fcmp_ordered("<", length, e.load(least))
        e.store(e.select(wins, length, e.load(least)), least)
        e.store(e.select(wins, _numbers(e, block), e.load(nearest)), nearest)
    lowest = e.llvm("vector.reduce.fmin", e.load(least))
    lowest.fastmath.add("nnan")
    is_lowest = e.fcmp_ordered("==", e.load(least), e.splat(lowest))
    return e.sext(e.llvm("vector.reduce.umin", e.select(is_lowest, e.load(nearest), e.splat(I32(-1)))), I64)
