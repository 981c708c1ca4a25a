"""The fast pass of the search for nearest centers: a tile of rows, one in each lane, against many centers.

A tile holds float32, or for wide rows pairs of 16-bit integers, of which x86 multiplies twice as many at a
time. Both are written in LLVM's portable vector types. Each lane computes on its own, so the vector width
changes no result.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from llvmlite import binding, ir
from numba import config
from numba.core import cgutils

from daskcluster.kernels.emitter import F32, F64, I16, I32, I64, Emitter, vectorized

_CHOSEN = getattr(config, "CPU_FEATURES", None)  # by NUMBA_CPU_NAME or NUMBA_CPU_FEATURES
FEATURES = (binding.get_host_cpu_features().flatten() if _CHOSEN is None else _CHOSEN).split(",")
_LANES = 16 if "+avx512f" in FEATURES else 8 if "+avx" in FEATURES else 4
PAIRS_PAY = ("+avx512vnni" if _LANES == 16 else "+avx2") in FEATURES

# 3 vectors of rows x 4 centers = 12 accumulators, which with their operands fill 16 registers.
TILE = 3 * _LANES
CENTER_BLOCK = 4
_FIRSTS = range(0, TILE, _LANES)
# A vector of integers is scaled to this length, so that each fits 16 bits and every product fits 32.
LENGTH = 32000
TINY = 1e-30  # a squared length below which float32 may underflow


@vectorized(_LANES)
def fill_tile(e: Emitter, values: Any, shift: Any, in_float32: Any, tile: Any) -> None:
    """`tile.values[f, t] = values[tile.rows[t], f] * tile.scales[t] - shift[f]`, and the squared norms.

    `in_float32` promises that float32 rows need no more than their own precision for that.
    """

    def fill(precision: ir.Type) -> None:
        for first in _FIRSTS:
            indices = [e.load(e.at(tile.rows.data, first + lane)) for lane in range(_LANES)]
            scale = e.fptrunc(e.read(e.at(tile.scales.data, first)), e.of(precision))
            norm = e.variable(e.of(F32)(None))
            with e.loop(shift.nitems) as feature:
                x = e.gather(values, [(index, feature.index) for index in indices])
                middle = e.splat(e.fptrunc(e.load(e.at(shift.data, feature.index)), precision))
                x = e.fptrunc(e.fsub(e.fmul(e.fpext(x, e.of(precision)), scale), middle), e.of(F32))
                e.write(x, e.at(tile.values.data, feature.index, TILE, first))
                e.store(e.llvm("fmuladd", x, x, e.load(norm)), norm)
            e.write(e.load(norm), e.at(tile.norms.data, first))

    if values.data.type.pointee == F64:
        fill(F64)
        return
    with e.if_else(in_float32) as branches:
        for branch, precision in zip(branches, (F32, F64), strict=True):
            with branch:
                fill(precision)


@vectorized(_LANES)
def pair_tile(e: Emitter, tile: Any, n_pairs: Any) -> None:
    """Round each row of a tile to whole `units` of its own, two features to a lane. `norms` follow suit."""
    magic = e.splat(F32(1.5 * 2**23))  # added to a small number, it leaves that one's integer in the low bits
    for first in _FIRSTS:
        length = e.llvm("sqrt", e.fadd(e.read(e.at(tile.norms.data, first)), e.splat(F32(TINY))))
        unit, per_unit = e.fdiv(length, e.splat(F32(LENGTH))), e.fdiv(e.splat(F32(LENGTH)), length)
        norm = e.variable(e.of(I32)(None))
        with e.loop(n_pairs) as pair:
            xs = (e.read(e.at(tile.values.data, pair.index, 2 * TILE, first + half)) for half in (0, TILE))
            low, high = (e.bitcast(e.llvm("fmuladd", x, per_unit, magic), e.of(I32)) for x in xs)
            both = e.or_(e.and_(low, e.splat(I32(2**16 - 1))), e.shl(high, e.splat(I32(16))))
            e.write(both, e.at(tile.values.data, pair.index, TILE, first))
            e.store(add_pair_products(e, both, both, e.load(norm)), norm)
        e.write(e.fmul(e.fmul(e.sitofp(e.load(norm), e.of(F32)), unit), unit), e.at(tile.norms.data, first))
        e.write(unit, e.at(tile.units.data, first))


def add_pair_products(e: Emitter, left: Any, right: Any, total: Any) -> Any:
    halves = Emitter(e.builder, 2 * e.lanes)
    products = e.mul(*(e.sext(e.bitcast(side, halves.of(I16)), halves.of(I32)) for side in (left, right)))
    masks = (e.of(I32)(list(range(start, halves.lanes, 2))) for start in (0, 1))
    return e.add(total, e.add(*(e.shuffle_vector(products, products, mask) for mask in masks)))


@vectorized(_LANES)
def score_tile(e: Emitter, panel: Any, chosen: Any, tile: Any, values: Any, ahead: Any) -> None:
    """Fill in `tile.scores`, a row for each of the `chosen` centers, and rank them."""
    ranking = _BlockRanking(e, tile)
    with _each_block(e, chosen, values, ahead) as (block, centers):
        sums = [list(map(e.variable, _bases(e, panel, tile, j))) for j in centers]
        with e.loop(e.unpack(panel.packed.shape)[1]) as feature:
            _add_products(e, panel, tile, feature.index, centers, sums, partial(e.llvm, "fmuladd"))
        ranking.enter(block, [list(map(e.load, totals)) for totals in sums])
    ranking.finish()


@vectorized(_LANES)
def score_pairs(e: Emitter, panel: Any, chosen: Any, tile: Any, values: Any, ahead: Any) -> None:
    """As `score_tile`, for a tile and centers in pairs of integers. The number of pairs must be even."""
    ranking = _BlockRanking(e, tile)
    with _each_block(e, chosen, values, ahead) as (block, centers):
        scores = []
        for half in (centers[:2], centers[2:]):  # a product needs a register here, so 12 sums do not fit
            sums = [[e.variable(e.of(I32)(None)) for _ in _FIRSTS] for _ in half]
            with e.loop(e.udiv(e.unpack(panel.packed.shape)[1], I64(2))) as step:
                for odd in (0, 1):
                    pair = e.add(e.mul(step.index, I64(2)), I64(odd))
                    _add_products(e, panel, tile, pair, half, sums, partial(add_pair_products, e))
            for j, totals in zip(half, sums, strict=True):
                unit = e.splat(e.load(e.at(panel.units.data, j)))
                products = [e.fmul(e.sitofp(e.load(total), e.of(F32)), unit) for total in totals]
                units = [e.read(e.at(tile.units.data, first)) for first in _FIRSTS]
                scores.append(
                    list(map(partial(e.llvm, "fmuladd"), products, units, _bases(e, panel, tile, j)))
                )
        ranking.enter(block, scores)
    ranking.finish()


@contextmanager
def _each_block(e: Emitter, chosen: Any, values: Any, ahead: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Loop over blocks of centers. The rows `ahead` are asked for bit by bit, lest anything wait."""
    n_blocks = e.udiv(chosen.nitems, I64(CENTER_BLOCK))
    with e.loop(n_blocks) as block:
        with cgutils.for_range_slice(e.builder, block.index, ahead.nitems, n_blocks) as (t, _):
            e.prefetch_row(values, e.load(e.at(ahead.data, t)))
        places = range(CENTER_BLOCK)
        yield block.index, [e.load(e.at(chosen.data, block.index, CENTER_BLOCK, place)) for place in places]


def _bases(e: Emitter, panel: Any, tile: Any, j: Any) -> list[Any]:
    """The scores of center j, but for the products."""
    offset = e.splat(e.load(e.at(panel.offsets.data, j)))
    return [e.fadd(e.read(e.at(tile.norms.data, first)), offset) for first in _FIRSTS]


def _add_products(
    e: Emitter,
    panel: Any,
    tile: Any,
    feature: Any,
    centers: list[Any],
    sums: list[Any],
    add: Callable[..., Any],
) -> None:
    """One step of the dot products of every row with some centers."""
    xs = [e.read(e.at(tile.values.data, feature, TILE, first)) for first in _FIRSTS]
    for j, totals in zip(centers, sums, strict=True):
        c = e.splat(e.load(e.element(panel.packed, j, feature)))
        for x, total in zip(xs, totals, strict=True):
            e.store(add(x, c, e.load(total)), total)


class _Ranking:
    """Per lane, the two lowest scores so far and the index of the lowest.

    Scores are compared as integers, which orders non-negative floats alike and leaves the floating-point
    units to the products. Two negative scores may swap; they are within rounding of each other.
    """

    def __init__(self, e: Emitter) -> None:
        infinity = e.bitcast(e.splat(F32(float("inf"))), e.of(I32))
        self._e = e
        self.best, self.second, self.label = map(e.variable, (infinity, infinity, e.of(I32)(None)))

    def enter(self, scores: list[Any], index: Any) -> None:
        """Enter the lowest of `scores`."""
        e, best = self._e, self._e.load(self.best)
        score = reduce(partial(e.llvm, "smin"), [e.bitcast(each, e.of(I32)) for each in scores])
        # Indices only grow, so a mask and a maximum do the work of a blend, on more ports.
        wins = e.and_(e.sext(e.icmp_signed("<", score, best), e.of(I32)), e.splat(index))
        e.store(e.llvm("smax", e.load(self.label), wins), self.label)
        e.store(e.llvm("smin", e.load(self.second), e.llvm("smax", best, score)), self.second)
        e.store(e.llvm("smin", best, score), self.best)


class _BlockRanking:
    """Ranks blocks of centers by their best, and in the end the centers within each row's best block."""

    def __init__(self, e: Emitter, tile: Any) -> None:
        self._e, self._tile, self._scores = e, tile, tile.scores.data
        self._blocks = [_Ranking(e) for _ in _FIRSTS]

    def enter(self, block: Any, scores: list[list[Any]]) -> None:
        """Keep and rank a block's scores, which come by center and then by vector of rows."""
        e, start = self._e, self._e.mul(block, I64(CENTER_BLOCK))
        for first, ranking, *vectors in zip(_FIRSTS, self._blocks, *scores, strict=True):
            for j, vector in enumerate(vectors):
                e.write(vector, e.at(self._scores, start, TILE, j * TILE + first))
            ranking.enter(vectors, e.trunc(start, I32))

    def finish(self) -> None:
        e, labels, lowest = self._e, self._tile.labels, self._tile.lowest
        for first, blocks in zip(_FIRSTS, self._blocks, strict=True):
            starts, within = e.load(blocks.label), _Ranking(e)
            cells = [
                e.at(self._scores, e.zext(e.extract_element(starts, I32(lane)), I64), TILE, first + lane)
                for lane in range(_LANES)
            ]
            for j in range(CENTER_BLOCK):
                within.enter([e.pack([e.load(e.at(cell, j * TILE)) for cell in cells])], I32(j))
            second = e.llvm("smin", e.load(within.second), e.load(blocks.second))
            e.write(e.add(starts, e.load(within.label)), e.at(labels.data, first))
            e.write(e.load(within.best), e.at(lowest.data, first))
            e.write(second, e.at(lowest.data, TILE + first))
