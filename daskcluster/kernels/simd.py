"""The inner loops that Numba cannot vectorize by itself, in LLVM's portable vector types.

LLVM lowers them to whatever the host has (SSE, AVX, NEON). Each lane computes on its own, so the vector
width changes no result.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

_FEATURES = (
    config.CPU_FEATURES if config.CPU_FEATURES is not None else binding.get_host_cpu_features().flatten()
)
_LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx," in _FEATURES else 4

# 3 vectors of rows x 4 centers = 12 accumulators, which with their operands fill 16 registers.
_VECTORS = 3
CENTER_BLOCK = 4
TILE = _VECTORS * _LANES
COLUMN_BLOCK = 8

_F32, _F64, _I32, _I64 = ir.FloatType(), ir.DoubleType(), ir.IntType(32), ir.IntType(64)


class _Emitter:
    """LLVM's instruction builder, with shorthands for vectors of one length."""

    def __init__(self, builder: ir.IRBuilder, lanes: int) -> None:
        self.builder = builder
        self.lanes = lanes

    def __getattr__(self, instruction: str) -> Any:
        return getattr(self.builder, instruction)

    def of(self, element: ir.Type) -> ir.VectorType:
        return ir.VectorType(element, self.lanes)

    def at(self, pointer: Any, index: Any, times: int = 1, plus: int = 0) -> Any:
        """The address of `pointer[index * times + plus]`."""
        index = _I64(index) if isinstance(index, int) else index
        return self.gep(pointer, [self.add(self.mul(index, _I64(times)), _I64(plus))])

    def read(self, pointer: Any) -> Any:
        return self.load(self.bitcast(pointer, self.of(pointer.type.pointee).as_pointer()), align=4)

    def write(self, vector: Any, pointer: Any) -> None:
        self.store(vector, self.bitcast(pointer, vector.type.as_pointer()), align=4)

    def pack(self, scalars: list[Any]) -> Any:
        vector = self.of(scalars[0].type)(ir.Undefined)
        for lane, scalar in enumerate(scalars):
            vector = self.insert_element(vector, scalar, _I32(lane))
        return vector

    def splat(self, scalar: Any) -> Any:
        vector = self.pack([scalar])
        return self.shuffle_vector(vector, vector, self.of(_I32)(None))

    def variable(self, value: Any) -> Any:
        return cgutils.alloca_once_value(self.builder, value)

    def loop(self, count: Any) -> Any:
        return cgutils.for_range(self.builder, count)

    def llvm(self, name: str, *vectors: Any) -> Any:
        """Call one of LLVM's portable operations, such as `smin` or `vector.reduce.fmin`."""
        kind = vectors[0].type
        result = kind.element if name.startswith("vector.reduce") else kind
        signature = ir.FunctionType(result, [kind] * len(vectors))
        full_name = f"llvm.{name}.v{self.lanes}{kind.element.intrinsic_name}"
        return self.call(cgutils.get_or_insert_function(self.module, signature, full_name), vectors)


def _vectorized(lanes: int, returns: Any = types.void) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function that emits instructions into one that kernels call with its other arguments."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, packed: Any) -> Any:
            arguments = [
                context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(
                    signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True
                )
            ]
            return emit(_Emitter(builder, lanes), *arguments) or context.get_dummy_value()

        def typed(_: Any, *arguments: Any) -> Any:
            return returns(types.StarArgTuple.from_types(arguments)), generate

        typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typed)

    return decorate


@_vectorized(_LANES)
def fill_tile(e: _Emitter, values: Any, rows: Any, scales: Any, shift: Any, tile: Any, norms: Any) -> None:
    """`tile[f, t] = values[rows[t], f] * scales[t] - shift[f]` in float32, and each row's squared norm."""
    row_stride, column_stride = cgutils.unpack_tuple(e.builder, values.strides)
    base = e.bitcast(values.data, cgutils.voidptr_t)
    for first in range(0, TILE, _LANES):
        indices = [e.load(e.at(rows.data, first + lane)) for lane in range(_LANES)]
        starts = [e.gep(base, [e.mul(index, row_stride)]) for index in indices]
        scale = e.read(e.at(scales.data, first))
        norm = e.variable(e.of(_F32)(None))
        with e.loop(shift.nitems) as feature:
            offset = e.mul(feature.index, column_stride)
            x = e.pack([e.load(e.bitcast(e.gep(start, [offset]), values.data.type)) for start in starts])
            x = e.fmul(e.fpext(x, e.of(_F64)), scale)
            x = e.fptrunc(e.fsub(x, e.splat(e.load(e.at(shift.data, feature.index)))), e.of(_F32))
            e.write(x, e.at(tile.data, feature.index, TILE, first))
            e.store(e.llvm("fmuladd", x, x, e.load(norm)), norm)
        e.write(e.load(norm), e.at(norms.data, first))


@_vectorized(_LANES)
def score_tile(
    e: _Emitter, tile: Any, norms: Any, packed: Any, offsets: Any, scores: Any, labels: Any, lowest: Any
) -> None:
    """`scores[j, t] = norms[t] + offsets[j] + tile[:, t] . center j`; each row's two lowest, and the argmin.

    Scores are compared as integers, which orders non-negative floats alike and leaves the floating-point
    units to the products. Two negative scores may swap; they are within rounding of each other.
    """
    n_blocks, n_features, _ = cgutils.unpack_tuple(e.builder, packed.shape)
    firsts = range(0, TILE, _LANES)
    infinity = e.bitcast(e.splat(_F32(float("inf"))), e.of(_I32))
    ranks = [[e.variable(start) for start in (infinity, infinity, e.of(_I32)(None))] for _ in firsts]
    with e.loop(n_blocks) as block:
        block_start = e.mul(block.index, _I64(CENTER_BLOCK))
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
        for j in range(CENTER_BLOCK):
            index = e.splat(e.add(e.trunc(block_start, _I32), _I32(j)))
            for first, total, (best, second, label) in zip(firsts, sums[j], ranks, strict=True):
                e.write(e.load(total), e.at(scores.data, block_start, TILE, j * TILE + first))
                new, old = e.bitcast(e.load(total), e.of(_I32)), e.load(best)
                # Indices only grow, so a mask and a maximum do the work of a blend, on more ports.
                wins = e.and_(e.sext(e.icmp_signed("<", new, old), e.of(_I32)), index)
                e.store(e.llvm("smax", e.load(label), wins), label)
                e.store(e.llvm("smin", e.load(second), e.llvm("smax", old, new)), second)
                e.store(e.llvm("smin", old, new), best)
    for first, (best, second, label) in zip(firsts, ranks, strict=True):
        e.write(e.load(label), e.at(labels.data, first))
        e.write(e.load(best), e.at(lowest.data, first))
        e.write(e.load(second), e.at(lowest.data, TILE + first))


@_vectorized(4, returns=types.float64)
def squared_distance(e: _Emitter, point: Any, centers: Any, j: Any) -> Any:
    """|point - centers[j]|^2 in float64, added up in the same order on every machine."""
    center = e.at(centers.data, e.mul(e.sext(j, _I64), point.nitems))
    n_vectors = e.lshr(point.nitems, _I64(2))
    lanes = e.variable(e.of(_F64)(None))
    with e.loop(n_vectors) as vector:
        gap = e.fsub(e.read(e.at(point.data, vector.index, 4)), e.read(e.at(center, vector.index, 4)))
        e.store(e.fadd(e.load(lanes), e.fmul(gap, gap)), lanes)
    a, b, c, d = (e.extract_element(e.load(lanes), _I32(lane)) for lane in range(4))
    total = e.variable(e.fadd(e.fadd(a, c), e.fadd(b, d)))
    with e.loop(e.and_(point.nitems, _I64(3))) as rest:
        feature = e.add(e.shl(n_vectors, _I64(2)), rest.index)
        gap = e.fsub(e.load(e.at(point.data, feature)), e.load(e.at(center, feature)))
        e.store(e.fadd(e.load(total), e.fmul(gap, gap)), total)
    return e.load(total)


@_vectorized(COLUMN_BLOCK, returns=types.int64)
def squared_distances(e: _Emitter, point: Any, columns: Any, out: Any) -> Any:
    """`out[j] = |point - center j|^2` in float64, for centers stored as columns. Returns the first argmin."""
    n_blocks, _, _ = cgutils.unpack_tuple(e.builder, columns.shape)
    best, best_block = e.variable(e.splat(_F64(float("inf")))), e.variable(e.of(_I64)(None))
    with e.loop(n_blocks) as block:
        centers = e.at(columns.data, e.mul(block.index, point.nitems), COLUMN_BLOCK)
        total = e.variable(e.of(_F64)(None))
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
    lanes = e.pack([_I32(lane) for lane in range(COLUMN_BLOCK)])
    indices = e.add(e.mul(e.trunc(e.load(best_block), e.of(_I32)), e.splat(_I32(COLUMN_BLOCK))), lanes)
    return e.zext(e.llvm("vector.reduce.umin", e.select(is_lowest, indices, e.splat(_I32(-1)))), _I64)


@_vectorized(1, returns=types.int64)
def bits_of(e: _Emitter, value: Any) -> Any:
    """The 64 bits of a float64."""
    return e.bitcast(value, _I64)
