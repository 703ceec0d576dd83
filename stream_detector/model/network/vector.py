"""A block of floats that lives in vector registers, for compiled code.

A block is ROWS rows of LANES floats. Every operation works element by element, so a row's result never
depends on its neighbours or on the processor. LLVM picks the instructions.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic


def _block_shape() -> tuple[int, int]:
    """The largest shape of which four blocks fit in the registers, with a few to spare."""
    features = numba.config.CPU_FEATURES
    features = (binding.get_host_cpu_features().flatten() if features is None else features).split(",")
    if "+avx512f" in features:
        return 6, 16
    return (3, 8) if "+avx" in features else (6, 4)


ROWS, LANES = _block_shape()

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_BLOCK = ir.ArrayType(_VECTOR, ROWS)
_INDEX = ir.IntType(64)


class _BlockType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Block")


Block = Any
"""For annotations: blocks exist only inside compiled code."""

_block = _BlockType()
register_model(_BlockType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BLOCK))


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    array, at, stride = arguments[:3]
    starts = [builder.add(at, builder.mul(stride, _INDEX(row))) for row in range(ROWS)]
    return [_address(context, builder, signature.args[0], array, start) for start in starts]


def _read(builder: Any, address: Any) -> Any:
    return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)


@intrinsic
def load(_: Any, array: Any, at: Any, stride: Any) -> Any:
    """Row r is the floats from `array[at + r * stride]`. A stride of 0 shares them among all rows."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments)
        return cgutils.pack_array(builder, [_read(builder, address) for address in addresses])

    return _block(array, types.int64, types.int64), build


@intrinsic
def spread(_: Any, array: Any, at: Any, stride: Any) -> Any:
    """Row r is the one float `array[at + r * stride]`, repeated."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments)
        return cgutils.pack_array(builder, [_splat(builder, builder.load(address)) for address in addresses])

    return _block(array, types.int64, types.int64), build


@intrinsic
def gather(_: Any, array: Any, at: Any, stride: Any, index: Any, first: Any) -> Any:
    """Row r is the floats from `array[at + index[first + r] * stride]`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, at, stride, index, first = arguments
        rows = []
        for row in range(ROWS):
            entry = _address(context, builder, signature.args[3], index, builder.add(first, _INDEX(row)))
            start = builder.add(at, builder.mul(builder.load(entry), stride))
            rows.append(_read(builder, _address(context, builder, signature.args[0], array, start)))
        return cgutils.pack_array(builder, rows)

    return _block(array, types.int64, types.int64, index, types.int64), build


@intrinsic
def store(_: Any, array: Any, at: Any, stride: Any, block: Any) -> Any:
    """The reverse of `load`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for row, address in enumerate(_addresses(context, builder, signature, arguments)):
            target = builder.bitcast(address, _VECTOR.as_pointer())
            builder.store(builder.extract_value(arguments[3], row), target, align=4)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64, _block), build


def _elementwise(apply: Callable[..., Any], *operands: Any) -> Any:
    """Type and build an operation whose operands are blocks, or numbers that stand for blocks."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def row_of(value: Any, kind: Any, row: int) -> Any:
            return builder.extract_value(value, row) if kind == _block else _splat(builder, value)

        given = list(zip(arguments, signature.args, strict=True))
        rows = [apply(builder, *(row_of(value, kind, row) for value, kind in given)) for row in range(ROWS)]
        return cgutils.pack_array(builder, rows)

    return _block(*(kind if kind == _block else types.float32 for kind in operands)), build


@intrinsic
def filled(_: Any, number: Any) -> Any:
    return _elementwise(lambda _, vector: vector, number)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once where the processor can."""

    def apply(builder: Any, *vectors: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(function, vectors)

    return _elementwise(apply, a, b, c)


def _define(operation: Any, apply: Callable[..., Any]) -> None:
    built = intrinsic(lambda _, a, b: _elementwise(apply, a, b))
    overload(operation, inline="always")(
        lambda a, b: (lambda a, b: built(a, b)) if _block in (a, b) else None
    )


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


@intrinsic
def where_above(_: Any, x: Any, limit: Any, yes: Any, no: Any) -> Any:
    def apply(builder: Any, x: Any, limit: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", x, limit), yes, no)

    return _elementwise(apply, x, limit, yes, no)
