"""Arrays whose rows fill whole lanes and start on a cache line."""

import math

import numpy as np
from numpy.typing import DTypeLike

from likely._arrays import Floats
from likely._kernels.lanes import LANE_BYTES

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
