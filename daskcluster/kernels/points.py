"""Vectors rounded for a quick search: to float32, or to one byte for each feature.

Bytes take a quarter of the memory, and processors with VNNI multiply them four times as fast. Their products
are exact, so every processor gets the same ones.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from daskcluster.kernels.emitter import F32, I16, I32, I64, Emitter, vectorized
from daskcluster.kernels.frame import LANES, Frame, add_lanes, aligned, emit_square, read_point
from daskcluster.kernels.jit import kernel
from daskcluster.kernels.simd import prefetch_row
from daskcluster.kernels.tiles import FEATURES, TINY, add_pair_products

BYTES_PAY = "+avx512vnni" in FEATURES
FEWEST_BYTES = 32  # with fewer features, rounding to bytes saves too little
# A point's terms: what its bytes count, their sum, its squared length, and a bound on its error's square
UNIT, TOTAL, NORM, NOISE = range(4)
_I8, _LARGEST_BYTE = ir.IntType(8), 127
_AHEAD = 4  # rows, for prefetching


class Points(NamedTuple):
    values: np.ndarray  # rows of whole vectors: of float32, or of int32 that each hold four signed bytes
    terms: np.ndarray
    n_features: int

    @classmethod
    def room_for(cls, count: int, n_features: int, in_bytes: bool) -> "Points":
        words = words_for(n_features, in_bytes)
        values = aligned(count, words + -words % LANES)
        return cls(
            values.view(np.int32) if in_bytes else values, np.zeros((count, 4), np.float32), n_features
        )

    @classmethod
    def of_rows(cls, frame: Frame, rows: np.ndarray, in_bytes: bool) -> "Points":
        points = cls.room_for(len(rows), len(frame.shift), in_bytes)
        round_rows(frame, rows, np.arange(len(rows)), points, frame.new_points(1))
        return points

    @classmethod
    def of_floats(cls, floats: np.ndarray, n_features: int, in_bytes: bool) -> "Points":
        points = cls.room_for(len(floats), n_features, in_bytes)
        round_floats(floats, np.arange(len(floats)), points)
        return points

    @property
    def in_bytes(self) -> bool:
        return self.values.dtype == np.int32


def words_for(n_features: int, in_bytes: bool) -> int:
    return -(-n_features // 4) if in_bytes else n_features


@kernel
def round_rows(frame: Frame, rows: np.ndarray, places: np.ndarray, points: Points, room: np.ndarray) -> None:
    for t in range(rows.size):
        prefetch_row(frame.data.values, rows[min(t + _AHEAD, rows.size - 1)])
        read_point(frame, rows[t], room, 0)
        round_point(room, 0, points, places[t])


@kernel
def round_floats(floats: np.ndarray, some: np.ndarray, points: Points) -> None:
    for i in some:
        round_point(floats, i, points, i)


def holds_bytes(array: Any) -> bool:
    return bool(array.data.type.pointee == I32)


def term(e: Emitter, points: Any, i: Any, which: int) -> Any:
    return e.at(points.terms.data, e.sext(i, I64), 4, which)


def _row(e: Emitter, array: Any, i: Any, element: ir.Type | None = None) -> Any:
    start = e.element(array, e.sext(i, I64), I64(0))
    return start if element is None else e.bitcast(start, element.as_pointer())


def _each_vector(e: Emitter, array: Any, *rows: Any) -> Iterator[list[Any]]:
    """Emit a loop over as many vectors as a row of `array` has. Yields their addresses in `rows`."""
    with e.loop(e.udiv(e.unpack(array.shape)[1], I64(LANES))) as vector:
        yield [e.at(row, vector.index, LANES) for row in rows]


@vectorized(LANES)
def round_point(e: Emitter, floats: Any, i: Any, points: Any, place: Any) -> None:
    """`points[place]` = `floats[i]`."""
    source, squares = _row(e, floats, i), e.variable(e.of(F32)(None))
    if not holds_bytes(points.values):
        for start, target in _each_vector(e, floats, source, _row(e, points.values, place)):
            e.write(x := e.read(start), target)
            e.store(e.llvm("fmuladd", x, x, e.load(squares)), squares)
        noise = e.fmul(add_lanes(e, e.load(squares)), F32(2.0**-46))
        e.store(e.fadd(noise, F32(TINY)), term(e, points, place, NOISE))
        return
    largest = e.variable(e.bitcast(e.splat(F32(TINY)), e.of(I32)))  # as integers, so that NaN is the largest
    for (start,) in _each_vector(e, floats, source):
        e.store(e.llvm("smax", e.load(largest), e.bitcast(e.llvm("fabs", e.read(start)), e.of(I32))), largest)
    unit = e.fdiv(e.bitcast(e.llvm("vector.reduce.smax", e.load(largest)), F32), F32(_LARGEST_BYTE))
    per_unit, magic = e.splat(e.fdiv(F32(1), unit)), e.splat(F32(1.5 * 2**23))  # see `tiles.pair_tile`
    totals, norms = (e.variable(e.of(I32)(None)) for _ in range(2))
    for start, target in _each_vector(e, floats, source, _row(e, points.values, place, _I8)):
        shifted = e.llvm("fmuladd", x := e.read(start), per_unit, magic)
        counts = e.sub(e.bitcast(shifted, e.of(I32)), e.bitcast(magic, e.of(I32)))
        e.write(e.trunc(counts, e.of(_I8)), target)
        gap = e.llvm("fmuladd", e.fsub(magic, shifted), e.splat(unit), x)
        e.store(e.llvm("fmuladd", gap, gap, e.load(squares)), squares)
        e.store(e.add(e.load(totals), counts), totals)
        e.store(e.add(e.load(norms), e.mul(counts, counts)), norms)
    total, norm = (e.sitofp(e.llvm("vector.reduce.add", e.load(each)), F32) for each in (totals, norms))
    norm = e.fmul(e.fmul(norm, unit), unit)
    # The noise also covers float32's rounding of these sums, and of the few steps in `square_of_product`.
    noise = e.fadd(e.fmul(add_lanes(e, e.load(squares)), F32(1.01)), e.fmul(norm, F32(2.0**-24)))
    for which, value in (UNIT, unit), (TOTAL, total), (NORM, norm), (NOISE, e.fadd(noise, F32(TINY))):
        e.store(value, term(e, points, place, which))


def _each_unrounded(e: Emitter, points: Any, i: Any, floats: Any, *rows: Any) -> Iterator[list[Any]]:
    """As `_each_vector`, but the addresses follow a vector of point i in float32."""
    in_bytes, unit = holds_bytes(points.values), e.splat(e.load(term(e, points, i, UNIT)))
    for start, *others in _each_vector(e, floats, _row(e, points.values, i, _I8 if in_bytes else F32), *rows):
        yield [e.fmul(e.sitofp(e.read(start), e.of(F32)), unit) if in_bytes else e.read(start), *others]


@vectorized(LANES)
def unround(e: Emitter, points: Any, i: Any, floats: Any, place: Any) -> None:
    """`floats[place]` = point i."""
    for x, target in _each_unrounded(e, points, i, floats, _row(e, floats, place)):
        e.write(x, target)


@vectorized(LANES, returns=types.float32)
def add_offset(e: Emitter, points: Any, i: Any, share: Any, means: Any, j: Any, total: Any) -> Any:
    """Add a `share` of the offset from `means[j]` to point i to `total`. Returns the offset's square."""
    squares, share = e.variable(e.of(F32)(None)), e.splat(e.fptrunc(share, F32))
    for x, mean, target in _each_unrounded(e, points, i, means, _row(e, means, j), total.data):
        gap = e.fsub(x, e.read(mean))
        e.write(e.llvm("fmuladd", gap, share, e.read(target)), target)
        e.store(e.llvm("fmuladd", gap, gap, e.load(squares)), squares)
    return add_lanes(e, e.load(squares))


def add_byte_products(e: Emitter, left: Any, right: Any, total: Any) -> Any:
    """Add the products of each lane's four bytes. A whole sum must begin at the `bias` of the right point."""
    if BYTES_PAY:  # the instruction takes its left bytes as unsigned, so 128 is added to each
        signature = ir.FunctionType(total.type, [total.type] * 3)
        instruction = cgutils.get_or_insert_function(e.module, signature, "llvm.x86.avx512.vpdpbusd.512")
        return e.call(instruction, [total, e.xor(left, e.splat(I32(0x80808080 - 2**32))), right])
    halves = Emitter(e.builder, 2 * LANES)
    eight, sides = halves.splat(I16(8)), [e.bitcast(side, halves.of(I16)) for side in (left, right)]
    for high_bytes in (sides, [e.shl(side, eight) for side in sides]):
        total = add_pair_products(e, e.ashr(high_bytes[0], eight), e.ashr(high_bytes[1], eight), total)
    return total


def bias(e: Emitter, points: Any, i: Any) -> Any:
    return e.mul(e.fptosi(e.load(term(e, points, i, TOTAL)), I32), I32(-128 if BYTES_PAY else 0))


def square_of_product(e: Emitter, product: Any, units: list[Any], norms: list[Any]) -> Any:
    """The squared distances between points in bytes, from their products and both sides' terms."""
    twice = e.fmul(e.fmul(units[0], e.splat(F32(-2))), units[1])
    return e.llvm("fmuladd", e.sitofp(product, e.of(F32)), twice, e.fadd(*norms))


@vectorized(LANES, returns=types.float32)
def square_of_points(e: Emitter, points: Any, i: Any, others: Any, j: Any) -> Any:
    """|points[i] - others[j]|^2. It can be a little below 0."""
    if not holds_bytes(points.values):
        return emit_square(e, points.values, i, others.values, j)
    total, one = e.variable(e.of(I32)(None)), Emitter(e.builder, 1)
    for left, right in _each_vector(e, points.values, _row(e, others.values, j), _row(e, points.values, i)):
        e.store(add_byte_products(e, e.read(left), e.read(right), e.load(total)), total)
    product = one.splat(e.add(e.llvm("vector.reduce.add", e.load(total)), bias(e, points, i)))
    units, norms = (
        [one.read(term(e, *side, which)) for side in ((points, i), (others, j))] for which in (UNIT, NORM)
    )
    return e.extract_element(square_of_product(one, product, units, norms), I32(0))
