"""Keeping the best few of many scores.

A score and a place are packed into one integer key: the larger key has the higher score or, at
equal scores, the earlier place. A heap is a row of keys whose first is its smallest.
"""

from typing import Any

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.jit import ordered_kernel

EMPTY = np.iinfo(np.int64).min
_MAGNITUDE = 0x7FFFFFFF
_PLACES = 0xFFFFFFFF


@ordered_kernel
def offer(heaps: Ints, row: int, score: float, place: Any, floor: Any) -> Any:
    """Put a key in the place of the row's smallest, if it is larger.

    Returns the score that a later offer must reach, which is at least `floor`.
    """
    bits = np.int64(np.float32(score).view(np.int32))
    key = (bits ^ (bits >> 31 & _MAGNITUDE)) << 32 | _PLACES - place
    size, at = heaps.shape[1], 0
    if key > heaps[row, 0]:
        while 2 * at + 1 < size:
            child = 2 * at + 1
            child += heaps[row, np.uint64(min(child + 1, size - 1))] < heaps[row, np.uint64(child)]
            if heaps[row, np.uint64(child)] >= key:
                break
            heaps[row, np.uint64(at)] = heaps[row, np.uint64(child)]
            at = child
        heaps[row, np.uint64(at)] = key
    key = heaps[row, 0]
    least = np.int32(key >> 32 ^ (key >> 63 & _MAGNITUDE)).view(np.float32)  # NaN for EMPTY
    return least if least > floor else floor


def best_first(heaps: Ints) -> tuple[Ints, Floats]:
    """The places and scores of each row, in order. An empty slot has place -1 and score 0."""
    keys = np.sort(heaps, axis=1)[:, ::-1]
    bits = (keys >> 32).astype(np.int32)
    scores = (bits ^ (bits >> 31 & _MAGNITUDE)).view(np.float32)
    scores[keys == EMPTY] = 0
    return ~keys.astype(np.int32), scores
