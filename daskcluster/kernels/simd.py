"""The loops along one row that Numba cannot vectorize by itself, in LLVM's portable vector types.

LLVM lowers them to whatever the host has (SSE, AVX, NEON), with the same result on each.
"""

from collections.abc import Callable, Iterator
from typing import Any

from numba import types

from daskcluster.kernels.emitter import F64, I32, I64, Emitter, vectorized

COLUMN_BLOCK = 8


def _along_row(e: Emitter, values: Any) -> Iterator[tuple[Emitter, Any]]:
    """Emit two loops over the features: one by whole vectors, and one by single lanes over the rest."""
    _, n_features = e.unpack(values.shape)
    rest = e.urem(n_features, I64(e.lanes))
    with e.loop(e.udiv(n_features, I64(e.lanes))) as vector:
        yield e, e.mul(vector.index, I64(e.lanes))
    with e.loop(rest) as feature:
        yield Emitter(e.builder, 1), e.add(e.sub(n_features, rest), feature.index)


def _sum_along_row(e: Emitter, values: Any, term: Callable[[Emitter, Any], Any]) -> Any:
    """The sum of a term for each feature, added up in the same order on every machine."""
    totals = {lanes: e.variable(Emitter(e.builder, lanes).of(F64)(None)) for lanes in (4, 1)}
    for v, f in _along_row(e, values):
        v.store(v.fadd(v.load(totals[v.lanes]), term(v, f)), totals[v.lanes])
    a, b, c, d = (e.extract_element(e.load(totals[4]), I32(lane)) for lane in range(4))
    return e.fadd(e.fadd(e.fadd(a, c), e.fadd(b, d)), e.extract_element(e.load(totals[1]), I32(0)))


@vectorized(4, returns=types.float64)
def squared_distance(e: Emitter, values: Any, i: Any, factor: Any, centers: Any, j: Any) -> Any:
    """|values[i] * factor - centers[j]|^2 in float64."""

    def square(v: Emitter, f: Any) -> Any:
        gap = v.fsub(
            v.fmul(v.read_row(values, i, f), v.splat(factor)), v.read_row(centers, e.zext(j, I64), f)
        )
        return v.fmul(gap, gap)

    return _sum_along_row(e, values, square)


@vectorized(4, returns=types.float64)
def dot(e: Emitter, values: Any, i: Any, others: Any, j: Any) -> Any:
    """values[i] . others[j] in float64."""
    return _sum_along_row(e, values, lambda v, f: v.fmul(v.read_row(values, i, f), v.read_row(others, j, f)))


@vectorized(4)
def add_in_limbs(e: Emitter, values: Any, i: Any, factor: Any, grid: Any, limbs: Any, j: Any) -> None:
    """Round `values[i] * factor` to each row of `grid` in turn, and add those parts to `limbs[j]`."""
    n_limbs, width = e.unpack(grid.shape)
    totals = e.at(limbs.data, e.mul(j, grid.nitems))
    for v, f in _along_row(e, values):
        rest = v.variable(v.fmul(v.read_row(values, i, f), v.splat(factor)))
        with v.loop(n_limbs) as limb:
            at = v.add(v.mul(limb.index, width), f)
            magic = v.read(v.at(grid.data, at))
            part = v.fsub(v.fadd(v.load(rest), magic), magic)
            v.store(v.fsub(v.load(rest), part), rest)
            v.write(v.fadd(v.read(v.at(totals, at)), part), v.at(totals, at))


@vectorized(COLUMN_BLOCK, returns=types.int64)
def squared_distances(e: Emitter, point: Any, columns: Any, out: Any) -> Any:
    """`out[j] = |point - center j|^2` in float64, for centers stored as columns. Returns the first argmin."""
    n_blocks, _, _ = e.unpack(columns.shape)
    best, best_block = e.variable(e.splat(F64(float("inf")))), e.variable(e.of(I64)(None))
    with e.loop(n_blocks) as block:
        centers = e.at(columns.data, e.mul(block.index, point.nitems), COLUMN_BLOCK)
        total = e.variable(e.of(F64)(None))
        with e.loop(point.nitems) as feature:
            x = e.splat(e.load(e.at(point.data, feature.index)))
            gap = e.fsub(x, e.read(e.at(centers, feature.index, COLUMN_BLOCK)))
            e.store(e.fadd(e.load(total), e.fmul(gap, gap)), total)
        e.write(e.load(total), e.at(out.data, block.index, COLUMN_BLOCK))
        wins = e.fcmp_ordered("<", e.load(total), e.load(best))
        e.store(e.select(wins, e.load(total), e.load(best)), best)
        e.store(e.select(wins, e.splat(block.index), e.load(best_block)), best_block)
    lowest = e.llvm("vector.reduce.fmin", e.load(best))
    lowest.fastmath.add("nnan")
    is_lowest = e.fcmp_ordered("==", e.load(best), e.splat(lowest))
    lanes = e.pack([I32(lane) for lane in range(COLUMN_BLOCK)])
    indices = e.add(e.mul(e.trunc(e.load(best_block), e.of(I32)), e.splat(I32(COLUMN_BLOCK))), lanes)
    return e.zext(e.llvm("vector.reduce.umin", e.select(is_lowest, indices, e.splat(I32(-1)))), I64)


@vectorized(1)
def prefetch_row(e: Emitter, values: Any, i: Any) -> None:
    """Ask for a row to be brought into the cache."""
    e.prefetch_row(values, i)


@vectorized(1, returns=types.int64)
def bits_of(e: Emitter, value: Any) -> Any:
    """The 64 bits of a float64."""
    return e.bitcast(value, I64)
