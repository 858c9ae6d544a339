"""A vector of 64 bytes as a value inside kernels: 16 float32 lanes, or 8 float64.

LLVM splits it into whatever registers the machine has. Every lane takes the same steps in the
same order, so a result never depends on which lane, or which batch, held its row.
Lanes add, subtract, multiply and divide with each other and with scalars.
Offsets count cells from the start of a C-ordered array, whatever its shape.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANE_BYTES = 64


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, LANE_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        cell = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(cell, lanes.count))


def _cell(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]], inbounds=True)


def _shuffled(builder: Any, vector: Any, places: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), places)
    return builder.shuffle_vector(vector, vector, mask)


def _widened(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if kind == lanes:
        return value
    empty = ir.Constant(context.get_value_type(lanes), None)
    scalar = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return _shuffled(builder, first, [0] * lanes.count)


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        place = builder.bitcast(_cell(context, builder, signature, arguments), vector.as_pointer())
        return builder.load(place, align=1, typ=vector)

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = _cell(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(cell, arguments[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, Lanes(array.dtype)), emit


@intrinsic
def spread(typing: Any, array: Any, offset: Any) -> Any:
    """One cell of the array, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_cell(context, builder, signature, arguments))
        return _widened(context, builder, value, array.dtype, signature.return_type)

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def zeros(typing: Any, array: Any) -> Any:
    """Zero in every lane, of the array's type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Lanes(array.dtype)(array), emit


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        name = f"llvm.fmuladd.v{a.count}f{a.dtype.bitwidth}"
        kind = ir.FunctionType(vector, [vector] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return a(a, a, a), emit


def _define_arithmetic(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda left, right: next((t for t in (left, right) if isinstance(t, Lanes)), None)

    @lower_builtin(operation, Lanes, Lanes)
    @lower_builtin(operation, Lanes, types.Number)
    @lower_builtin(operation, types.Number, Lanes)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        sides = [_widened(context, builder, *pair, signature.return_type) for pair in pairs]
        return getattr(builder, instruction)(*sides)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)


@intrinsic
def lane_count(typing: Any, array: Any) -> Any:
    """How many of the array's cells fill the lanes; a constant to the compiler."""
    count = Lanes(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes, always in the same order."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while half := vector.type.count // 2:
            low, high = (_shuffled(builder, vector, [*range(a, a + half)]) for a in (0, half))
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return lanes.dtype(lanes), emit


@intrinsic
def inverse_root(typing: Any, lanes: Any, least: Any) -> Any:
    """1 / sqrt(lanes), and 0 in the lanes that do not exceed `least`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = values[0].type, f"llvm.sqrt.v{lanes.count}f{lanes.dtype.bitwidth}"
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        ones = ir.Constant(kind, [1.0] * lanes.count)
        inverse = builder.fdiv(ones, builder.call(root, values[:1]))
        return builder.select(builder.fcmp_ordered(">", *values), inverse, ir.Constant(kind, None))

    return lanes(lanes, least), emit


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return left(left, left), emit


@intrinsic
def reaching(typing: Any, lanes: Any, least: Any) -> Any:
    """An integer with a bit set for each lane that is at least `least`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered(
            ">=", values[0], _widened(context, builder, values[1], least, lanes)
        )
        return builder.zext(builder.bitcast(flags, ir.IntType(lanes.count)), ir.IntType(64))

    return types.int64(lanes, least), emit


@intrinsic
def first_lane(typing: Any, bits: Any) -> Any:
    """The lowest lane among those that `reaching` set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring a cell's cache line in. It reads nothing, so any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        place = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [place.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return types.void(array, types.intp), emit
