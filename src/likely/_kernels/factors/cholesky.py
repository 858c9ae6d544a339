"""Several small symmetric systems solved at once, one in each lane.

A system is stored as its lower triangle, row by row, followed by one more row that holds the
right-hand side. Entry (i, j) of lane n is `systems[row_start(i) + j, n]`.
"""

import numpy as np
from numpy.typing import DTypeLike

from likely._arrays import Floats
from likely._kernels.alignment import aligned_zeros
from likely._kernels.jit import ordered_kernel
from likely._kernels.lanes import LANE_BYTES, inverse_root, lane_count, load, store


def empty_systems(size: int, dtype: DTypeLike) -> tuple[Floats, Floats]:
    """Space for the systems, and for their solutions."""
    cells, lanes = (size + 1) * (size + 2) // 2, LANE_BYTES // np.dtype(dtype).itemsize
    space = aligned_zeros((cells + size, lanes), dtype)
    return space[:cells], space[cells:]


@ordered_kernel
def row_start(row: int) -> int:
    return row * (row + 1) >> 1


@ordered_kernel
def factorise(systems: Floats, size: int, tolerance: float) -> None:
    """Overwrite A = L L' with L, and the right-hand side b with inv(L) b.

    The diagonal gets 1 / L[j, j]. Where a pivot is under `tolerance` times its first value it
    gets 0, which leaves that coefficient out of the solution.
    """
    step = lane_count(systems)
    for j in range(size):
        top, column = row_start(j) * step, j * step
        first = pivot = load(systems, top + column)
        for m in range(0, column, step):
            pivot -= load(systems, top + m) * load(systems, top + m)
        scale = inverse_root(pivot, first * tolerance)
        store(systems, top + column, scale)
        for i in range(j + 1, size + 1, 4):  # past the end, the last row is worked out again
            a, b = row_start(i) * step, row_start(min(i + 1, size)) * step
            c, d = row_start(min(i + 2, size)) * step, row_start(min(i + 3, size)) * step
            rest_a, rest_b = load(systems, a + column), load(systems, b + column)
            rest_c, rest_d = load(systems, c + column), load(systems, d + column)
            for m in range(0, column, step):
                shared = load(systems, top + m)
                rest_a -= shared * load(systems, a + m)
                rest_b -= shared * load(systems, b + m)
                rest_c -= shared * load(systems, c + m)
                rest_d -= shared * load(systems, d + m)
            store(systems, a + column, rest_a * scale)
            store(systems, b + column, rest_b * scale)
            store(systems, c + column, rest_c * scale)
            store(systems, d + column, rest_d * scale)


@ordered_kernel
def back_substitute(systems: Floats, size: int, vector: Floats) -> None:
    """Overwrite `vector` (size x lanes) with inv(L') (inv(L) b + vector): for 0, the solution."""
    step = lane_count(systems)
    side = row_start(size) * step
    for m in range(0, size * step, step):
        store(vector, m, load(vector, m) + load(systems, side + m))
    for j in range(size - 1, -1, -1):
        top = row_start(j) * step
        solved = load(vector, j * step) * load(systems, top + j * step)
        store(vector, j * step, solved)
        for m in range(0, j * step, step):
            store(vector, m, load(vector, m) - solved * load(systems, top + m))
