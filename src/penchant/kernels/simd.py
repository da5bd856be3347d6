"""A float32 vector as wide as the processor's registers, for use inside kernels.

The compiler's own vectoriser spends most of a 64-float loop on its set-up and its tail. With explicit
vectors and rows padded to a whole number of them, a kernel keeps its sums in registers for any number
of factors. LLVM maps the same code to AVX-512, AVX2 or NEON.

Vectors support `+ - * /`. Each function below is an intrinsic: callers omit its first argument.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

_FEATURES = numba.config.CPU_FEATURES
SIMD_WIDTH = 16 if "+avx512f" in (codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES) else 8

_CACHE_LINE = 64
_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_INT32 = ir.IntType(32)


def padded_zeros(rows: int, width: int) -> NDArray[np.float32]:
    """Zeros with each row padded to whole vectors, and no vector straddling two cache lines."""
    width = -(-width // SIMD_WIDTH) * SIMD_WIDTH
    memory = np.zeros(rows * width + _CACHE_LINE // 4, np.float32)
    skip = -memory.ctypes.data % _CACHE_LINE // 4
    return memory[skip : skip + rows * width].reshape(rows, width)


def padded(matrix: NDArray[np.floating], width: int = 0) -> NDArray[np.float32]:
    """A padded copy of `matrix`, with room for at least `width` columns."""
    copy = padded_zeros(len(matrix), max(width, matrix.shape[1]))
    copy[:, : matrix.shape[1]] = matrix
    return copy


class _LanesType(types.Type):
    pass


_lanes = _LanesType(f"float32x{SIMD_WIDTH}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda left, right: _lanes if left == right == _lanes else None)
    lower_builtin(symbol, _lanes, _lanes)(
        lambda _, builder, __, args: getattr(builder, instruction)(*args, flags=["contract"])
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """A pointer to the vector at `matrix[row, column]`, from a call's first three arguments."""
    matrix = context.make_array(signature.args[0])(context, builder, args[0])
    rows, width = cgutils.unpack_tuple(builder, matrix.shape)
    row, column = args[1:3]
    if numba.config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, row, rows)
        cgutils.do_boundscheck(context, builder, builder.add(column, column.type(SIMD_WIDTH - 1)), width)
    element = builder.gep(matrix.data, [builder.add(builder.mul(row, width), column)])
    return builder.bitcast(element, _VECTOR.as_pointer())


def _call(builder: Any, name: str, result: Any, args: list[Any], **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


def _prefetch(builder: Any, address: Any) -> None:
    to_read, keep_close, as_data = _INT32(0), _INT32(3), _INT32(1)
    _call(
        builder,
        "llvm.prefetch.p0",
        ir.VoidType(),
        [builder.bitcast(address, cgutils.voidptr_t), to_read, keep_close, as_data],
    )


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _lanes(matrix, types.intp, types.intp), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """`matrix[row, column : column + LANES] = vector`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args), align=4)

    return types.void(matrix, types.intp, types.intp, _lanes), generate


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start fetching a vector that will be loaded soon."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _prefetch(builder, _address(context, builder, signature, args))

    return types.void(matrix, types.intp, types.intp), generate


@intrinsic
def prefetch_entry(_: Any, array: Any, position: Any) -> Any:
    """Start fetching `array[position]`. A position out of range does no harm."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        _prefetch(builder, builder.gep(data, [args[1]]))

    return types.void(array, types.intp), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), args[0], _INT32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT32, SIMD_WIDTH)(None))

    return _lanes(types.float32), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        name, single = f"llvm.vector.reduce.fadd.v{SIMD_WIDTH}f32", ir.FloatType()
        return _call(builder, name, single, [single(-0.0), args[0]], fastmath=["reassoc"])

    return types.float32(_lanes), generate


@intrinsic
def at_least(_: Any, vector: Any, floor: Any) -> Any:
    """An integer whose bit n says that lane n of `vector` is at least that of `floor`."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *args), ir.IntType(SIMD_WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_lanes, _lanes), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit, for walking the result of `at_least`."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), generate
