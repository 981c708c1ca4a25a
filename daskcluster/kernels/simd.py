"""The inner loops that Numba cannot vectorize by itself, in LLVM's portable vector types.

LLVM lowers them to whatever the host has (SSE, AVX, NEON). Each lane computes on its own, so the vector
width changes no result.
"""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils

from daskcluster.kernels.emitter import F32, F64, I32, I64, Emitter, vectorized

_CHOSEN = getattr(config, "CPU_FEATURES", None)  # by NUMBA_CPU_NAME or NUMBA_CPU_FEATURES
_FEATURES = binding.get_host_cpu_features().flatten() if _CHOSEN is None else _CHOSEN
_LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx," in _FEATURES else 4

# 3 vectors of rows x 4 centers = 12 accumulators, which with their operands fill 16 registers.
_VECTORS = 3
CENTER_BLOCK = 4
TILE = _VECTORS * _LANES
COLUMN_BLOCK = 8


@vectorized(_LANES)
def fill_tile(e: Emitter, values: Any, rows: Any, scales: Any, shift: Any, tile: Any, norms: Any) -> None:
    """`tile[f, t] = values[rows[t], f] * scales[t] - shift[f]` in float32, and each row's squared norm."""
    for first in range(0, TILE, _LANES):
        indices = [e.load(e.at(rows.data, first + lane)) for lane in range(_LANES)]
        scale = e.read(e.at(scales.data, first))
        norm = e.variable(e.of(F32)(None))
        with e.loop(shift.nitems) as feature:
            x = e.pack([e.load(e.element(values, index, feature.index)) for index in indices])
            x = e.fmul(e.fpext(x, e.of(F64)), scale)
            x = e.fptrunc(e.fsub(x, e.splat(e.load(e.at(shift.data, feature.index)))), e.of(F32))
            e.write(x, e.at(tile.data, feature.index, TILE, first))
            e.store(e.llvm("fmuladd", x, x, e.load(norm)), norm)
        e.write(e.load(norm), e.at(norms.data, first))


class _Ranking:
    """Per lane, the two lowest scores so far and the index of the lowest."""

    def __init__(self, e: Emitter) -> None:
        infinity = e.bitcast(e.splat(F32(float("inf"))), e.of(I32))
        self._e = e
        self.best, self.second, self.label = map(e.variable, (infinity, infinity, e.of(I32)(None)))

    def enter(self, scores: Any, index: Any) -> None:
        e, best = self._e, self._e.load(self.best)
        # Indices only grow, so a mask and a maximum do the work of a blend, on more ports.
        wins = e.and_(e.sext(e.icmp_signed("<", scores, best), e.of(I32)), e.splat(index))
        e.store(e.llvm("smax", e.load(self.label), wins), self.label)
        e.store(e.llvm("smin", e.load(self.second), e.llvm("smax", best, scores)), self.second)
        e.store(e.llvm("smin", best, scores), self.best)


@vectorized(_LANES)
def score_tile(
    e: Emitter, tile: Any, norms: Any, packed: Any, offsets: Any, scores: Any, labels: Any, lowest: Any
) -> None:
    """`scores[j, t] = norms[t] + offsets[j] + tile[:, t] . center j`; each row's two lowest, and the argmin.

    Scores are compared as integers, which orders non-negative floats alike and leaves the floating-point
    units to the products. Two negative scores may swap; they are within rounding of each other.
    """
    n_blocks, n_features, _ = e.unpack(packed.shape)
    firsts = range(0, TILE, _LANES)
    rankings = [_Ranking(e) for _ in firsts]
    with e.loop(n_blocks) as block:
        block_start = e.mul(block.index, I64(CENTER_BLOCK))
        centers = e.at(packed.data, e.mul(block_start, n_features))
        sums = []
        for j in range(CENTER_BLOCK):
            offset = e.splat(e.load(e.at(offsets.data, block_start, plus=j)))
            sums.append([e.variable(e.fadd(e.read(e.at(norms.data, first)), offset)) for first in firsts])
        with e.loop(n_features) as feature:
            xs = [e.read(e.at(tile.data, feature.index, TILE, first)) for first in firsts]
            for j in range(CENTER_BLOCK):
                c = e.splat(e.load(e.at(centers, feature.index, CENTER_BLOCK, j)))
                for x, total in zip(xs, sums[j], strict=True):
                    e.store(e.llvm("fmuladd", x, c, e.load(total)), total)
        for first, ranking, *totals in zip(firsts, rankings, *sums, strict=True):
            for j, total in enumerate(totals):
                e.write(e.load(total), e.at(scores.data, block_start, TILE, j * TILE + first))
            block_best = reduce(
                partial(e.llvm, "smin"), [e.bitcast(e.load(total), e.of(I32)) for total in totals]
            )
            ranking.enter(block_best, e.trunc(block_start, I32))
    # So far whole blocks were ranked, by their best. Now for the centers within each row's best block.
    for first, ranking in zip(firsts, rankings, strict=True):
        starts = e.load(ranking.label)
        cells = [
            e.at(scores.data, e.zext(e.extract_element(starts, I32(lane)), I64), TILE, first + lane)
            for lane in range(_LANES)
        ]
        within = _Ranking(e)
        for j in range(CENTER_BLOCK):
            within.enter(
                e.bitcast(e.pack([e.load(e.at(cell, j * TILE)) for cell in cells]), e.of(I32)), I32(j)
            )
        e.write(e.add(starts, e.load(within.label)), e.at(labels.data, first))
        e.write(e.load(within.best), e.at(lowest.data, first))
        e.write(
            e.llvm("smin", e.load(within.second), e.load(ranking.second)), e.at(lowest.data, TILE + first)
        )


def _along_row(e: Emitter, values: Any) -> Iterator[tuple[Emitter, Any]]:
    """Emit two loops over the features: one by whole vectors, and one by single lanes over the rest."""
    _, n_features = e.unpack(values.shape)
    rest = e.urem(n_features, I64(e.lanes))
    with e.loop(e.udiv(n_features, I64(e.lanes))) as vector:
        yield e, e.mul(vector.index, I64(e.lanes))
    with e.loop(rest) as feature:
        yield Emitter(e.builder, 1), e.add(e.sub(n_features, rest), feature.index)


@vectorized(4, returns=types.float64)
def squared_distance(e: Emitter, values: Any, i: Any, factor: Any, centers: Any, j: Any) -> Any:
    """|values[i] * factor - centers[j]|^2 in float64, added up in the same order on every machine."""
    totals = {lanes: e.variable(Emitter(e.builder, lanes).of(F64)(None)) for lanes in (4, 1)}
    for v, f in _along_row(e, values):
        gap = v.fsub(
            v.fmul(v.read_row(values, i, f), v.splat(factor)), v.read_row(centers, e.zext(j, I64), f)
        )
        v.store(v.fadd(v.load(totals[v.lanes]), v.fmul(gap, gap)), totals[v.lanes])
    a, b, c, d = (e.extract_element(e.load(totals[4]), I32(lane)) for lane in range(4))
    return e.fadd(e.fadd(e.fadd(a, c), e.fadd(b, d)), e.extract_element(e.load(totals[1]), I32(0)))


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
    start = e.bitcast(e.element(values, i, I64(0)), cgutils.voidptr_t)
    prefetch = cgutils.get_or_insert_function(
        e.module, ir.FunctionType(ir.VoidType(), [start.type, I32, I32, I32]), "llvm.prefetch.p0"
    )
    with e.loop(e.add(e.udiv(e.mul(e.unpack(values.shape)[1], values.itemsize), I64(64)), I64(1))) as line:
        e.call(prefetch, [e.at(start, line.index, 64), I32(0), I32(3), I32(1)])


@vectorized(1, returns=types.int64)
def bits_of(e: Emitter, value: Any) -> Any:
    """The 64 bits of a float64."""
    return e.bitcast(value, I64)
