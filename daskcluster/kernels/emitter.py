"""Shorthands for writing loops in LLVM's portable vector types, as functions that kernels can call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

F32, F64 = ir.FloatType(), ir.DoubleType()
I16, I32, I64 = map(ir.IntType, (16, 32, 64))
_HALF_SIGN, _HALF_INFINITY = 0x8000, 0x7C00
_CACHE_LINE = 64


class Emitter:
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
        index = I64(index) if isinstance(index, int) else index
        return self.gep(pointer, [self.add(self.mul(index, I64(times)), I64(plus))])

    def read(self, pointer: Any) -> Any:
        element = pointer.type.pointee
        align = min(element.width // 8, 4) if isinstance(element, ir.IntType) else 4
        return self.load(self.bitcast(pointer, self.of(element).as_pointer()), align=align)

    def write(self, vector: Any, pointer: Any) -> None:
        self.store(vector, self.bitcast(pointer, vector.type.as_pointer()), align=4)

    def pack(self, scalars: list[Any]) -> Any:
        vector = self.of(scalars[0].type)(ir.Undefined)
        for lane, scalar in enumerate(scalars):
            vector = self.insert_element(vector, scalar, I32(lane))
        return vector

    def splat(self, scalar: Any) -> Any:
        vector = self.pack([scalar])
        return self.shuffle_vector(vector, vector, self.of(I32)(None))

    def variable(self, value: Any) -> Any:
        return cgutils.alloca_once_value(self.builder, value)

    @contextmanager
    def loop(self, count: Any) -> Iterator[Any]:
        """A loop that stays as written. Unrolled, it would compile slower, and start slower on short rows."""
        with cgutils.for_range(self.builder, count) as loop:
            yield loop
            last_block = self.builder.block
        hint = self.module.add_metadata([ir.MetaDataString(self.module, "llvm.loop.unroll.disable")])
        identity = ir.MDValue(self.module, [], name=str(len(self.module.metadata)))
        identity.operands = (identity, hint)  # LLVM wants a loop's node to begin with itself
        last_block.terminator.set_metadata("llvm.loop", identity)

    def unpack(self, values: Any) -> list[Any]:
        return cgutils.unpack_tuple(self.builder, values)

    def _strides(self, array: Any) -> tuple[Any, Any]:
        row_stride, column_stride = self.unpack(array.strides)
        if array._fe_type.layout == "C":
            column_stride = I64(2 if _holds_halves(array) else array._fe_type.dtype.bitwidth // 8)
        return row_stride, column_stride

    def element(self, array: Any, row: Any, column: Any) -> Any:
        """The address of `array[row, column]`, whatever the strides."""
        row_stride, column_stride = self._strides(array)
        offset = self.add(self.mul(row, row_stride), self.mul(column, column_stride))
        address = self.gep(self.bitcast(array.data, cgutils.voidptr_t), [offset])
        return self.bitcast(address, I16.as_pointer() if _holds_halves(array) else array.data.type)

    def gather(self, array: Any, places: list[tuple[Any, Any]]) -> Any:
        """A vector of `array[row, column]` for these places: float64 if the array is, else float32."""
        return self._as_floats(self.pack([self.load(self.element(array, *each)) for each in places]), array)

    def _as_floats(self, stored: Any, array: Any) -> Any:
        if _holds_halves(array):
            return self._from_halves(stored)
        if isinstance(stored.type.element, ir.IntType):
            return (self.sitofp if array._fe_type.dtype.signed else self.uitofp)(stored, self.of(F32))
        return stored

    def read_half(self, array: Any, row: Any, column: Any) -> Any:
        """One float16 as a float32. It is no vector, so LLVM can vectorize a loop around it."""
        return self._from_halves(self.load(self.element(array, row, column)))

    def _from_halves(self, stored: Any) -> Any:
        """float16 to float32 by hand, as not every processor has an instruction for it."""
        is_vector = isinstance(stored.type, ir.VectorType)
        whole, real = (self.of(I32), self.of(F32)) if is_vector else (I32, F32)
        bits = self.zext(stored, whole)
        size, sign = self.and_(bits, whole(_HALF_SIGN - 1)), self.and_(bits, whole(_HALF_SIGN))
        moved = self.or_(self.shl(size, whole(13)), self.shl(sign, whole(16)))
        # The digits are now in place. The exponents' biases differ by 112.
        value = self.fmul(self.bitcast(moved, real), real(2.0**112))
        not_finite = self.bitcast(self.or_(moved, whole(0xFF << 23)), real)
        return self.select(self.icmp_signed("<", size, whole(_HALF_INFINITY)), value, not_finite)

    def read_row(self, array: Any, row: Any, column: Any) -> Any:
        """`array[row, column : column + lanes]` in float64."""
        if array._fe_type.layout == "C":
            vector = self._as_floats(self.read(self.element(array, row, column)), array)
        else:
            vector = self.gather(array, [(row, self.add(column, I64(lane))) for lane in range(self.lanes)])
        return self.fpext(vector, self.of(F64))

    def prefetch_row(self, array: Any, row: Any) -> None:
        """Ask for each cache line of a row: in a column-major array, one for every feature."""
        start = self.bitcast(self.element(array, row, I64(0)), cgutils.voidptr_t)
        (_, n_features), (_, stride) = self.unpack(array.shape), self._strides(array)
        step = self.select(self.icmp_signed(">", stride, I64(_CACHE_LINE)), stride, I64(_CACHE_LINE))
        with self.loop(self.add(self.sdiv(self.mul(n_features, stride), step), I64(1))) as line:
            self.prefetch(self.at(start, self.mul(line.index, step)))

    def prefetch(self, pointer: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = cgutils.get_or_insert_function(self.module, signature, "llvm.prefetch.p0")
        self.call(function, [self.bitcast(pointer, cgutils.voidptr_t), I32(0), I32(3), I32(1)])

    def llvm(self, name: str, *vectors: Any) -> Any:
        """Call one of LLVM's portable operations, such as `smin` or `vector.reduce.fmin`."""
        kind = vectors[0].type
        result = kind.element if name.startswith("vector.reduce") else kind
        signature = ir.FunctionType(result, [kind] * len(vectors))
        full_name = f"llvm.{name}.v{self.lanes}{kind.element.intrinsic_name}"
        return self.call(cgutils.get_or_insert_function(self.module, signature, full_name), vectors)


def _holds_halves(array: Any) -> bool:
    """Whether these are the records in which `data.for_kernels` wraps float16."""
    return isinstance(array._fe_type.dtype, types.Record)


def _opened(context: Any, builder: ir.IRBuilder, kind: Any, value: Any) -> Any:
    """An argument with its parts at hand: an array's `data` and `shape`, or a tuple's members."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value)
    if not isinstance(kind, types.NamedTuple):
        return value
    return kind.instance_class(*_members(context, builder, kind, value))


def _members(context: Any, builder: ir.IRBuilder, kind: Any, value: Any) -> list[Any]:
    return list(map(partial(_opened, context, builder), kind, cgutils.unpack_tuple(builder, value)))


def vectorized(lanes: int, returns: Any = types.void) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function that emits instructions into one that kernels call with its other arguments."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, packed: Any) -> Any:
            arguments = _members(context, builder, signature.args[0], packed[0])
            return emit(Emitter(builder, lanes), *arguments) or context.get_dummy_value()

        def typed(_: Any, *arguments: Any) -> Any:
            return returns(types.StarArgTuple.from_types(arguments)), generate

        typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typed)

    return decorate
