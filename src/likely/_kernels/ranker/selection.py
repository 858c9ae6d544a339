"""About the largest of many numbers, by a histogram of their leading bits.

Numbers within 4% of each other count as equal, and the earlier ones win. That is close enough to
choose candidates by, and several times as fast as a heap, since no branch depends on the data.
"""

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.jit import uncounted_kernel

BINS = 512
_DROPPED_BITS = 19  # leaves 16 bins for each doubling


@uncounted_kernel
def largest(values: Floats, count: int, most: int, chosen: Ints, bins: Ints) -> int:
    """Put the places of up to `most` of the first `count` values in `chosen`, and say how many.

    Only values over 0 are taken. `chosen` has room for one more, and `bins` for BINS.
    """
    bits, top = values.view(np.int32), 0
    for at in range(count):
        top = max(top, bits[at])
    cut, spare = BINS - 1, 0
    if count > most:
        bins[:] = 0
        for at in range(count):
            bins[np.uint64(min((top - bits[at]) >> _DROPPED_BITS, BINS - 1))] += 1
        cut, spare = 0, most
        while cut < BINS - 1 and bins[cut] <= spare:
            cut, spare = cut + 1, spare - bins[cut]
    else:
        spare = most
    found = 0
    for at in range(count):
        place = min((top - bits[at]) >> _DROPPED_BITS, BINS - 1)
        is_tied = (place == cut) & (spare > 0)
        chosen[np.uint64(found)] = at
        found += ((place < cut) | is_tied) & (bits[at] > 0)
        spare -= is_tied & (bits[at] > 0)
    return found
