"""Arithmetic, comparison and storage for `Lanes`.

Importing this module lets lanes add, subtract, multiply and divide with each other and with
scalars, which are spread over every lane.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable
from numpy.typing import DTypeLike

from likely._kernels.jit import Floats
from likely._kernels.lanes import LANE_BYTES, Lanes

LANES = LANE_BYTES // 4  # of float32; rows of this many fill whole lanes of float64 too


def whole_lanes(count: int) -> int:
    return -(-count // LANES) * LANES


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Floats:
    """Zeros that start on a cache line, so that no load straddles two, unless they are few."""
    if math.prod(shape) <= 8 * LANES:
        return np.zeros(shape, dtype)
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + LANE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % LANE_BYTES)


def padded(rows: Floats, dtype: DTypeLike | None = None) -> Floats:
    """`rows` in whole lanes. Many are also aligned, or each would take two cache lines."""
    dtype = dtype or rows.dtype
    if rows.shape[1] % LANES == 0 and (rows.size < 2**20 or rows.ctypes.data % LANE_BYTES == 0):
        return np.ascontiguousarray(rows, dtype)
    wide = aligned_zeros((len(rows), whole_lanes(rows.shape[1])), dtype)
    wide[:, : rows.shape[1]] = rows
    return wide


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
