"""Which items share a step with an item, or lie a few steps from it, for any range of items.

    links[i, j] = sum over steps s and lags k of steps[s, i] steps[s + k, j] fade^(|k| - 1) scale[j]

where s and s + k are steps of one user.
"""

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.factors.sparse import Rows, arrays_of
from likely._kernels.jit import ordered_kernel
from likely._kernels.lanes import prefetch
from likely._kernels.ranker.selection import BINS, largest

_FADE = 0.7  # for each further step between two items
_SLIGHT = 0.02  # of a row's largest link; those under it only cost time
_AHEAD = 4  # occurrences; each lies elsewhere in memory


@ordered_kernel
def _linked(
    item_starts: Ints, occurrences: Ints, amounts: Floats,
    step_starts: Ints, items: Ints, weights: Floats, owners: Ints,
    scale: Floats, reach: int, first: int, near: Ints, links: Floats,
) -> None:  # fmt: skip
    sums, sizes = np.zeros(len(scale), np.float32), np.empty(len(scale) + 1, np.float32)
    met, bins = np.empty(len(scale) + 1, np.int32), np.empty(BINS, np.int32)
    chosen, direction, last = (
        np.empty(near.shape[1] + 1, np.int32),
        np.sign(reach),
        len(amounts) - 1,
    )
    for row in range(len(near)):
        item, count = first + row, 0
        sums[item] = 1  # so that it is never met
        for entry in range(item_starts[item], item_starts[item + 1]):
            far, coming = occurrences[min(entry + 2 * _AHEAD, last)], min(entry + _AHEAD, last)
            prefetch(step_starts, far)
            prefetch(owners, far)
            prefetch(items, step_starts[occurrences[coming]])
            prefetch(weights, step_starts[occurrences[coming]])
            step, amount = np.int64(occurrences[entry]), amounts[entry]
            for _ in range(max(abs(reach), 1)):
                step += direction
                if not 0 <= step < len(owners) or owners[step] != owners[occurrences[entry]]:
                    break
                for at in range(np.uint64(step_starts[step]), np.uint64(step_starts[step + 1])):
                    other = np.uint32(items[at])
                    met[np.uint64(count)] = other
                    count += sums[other] == 0
                    sums[other] += amount * weights[at]
                amount *= np.float32(_FADE)
        sums[item], most = 0, np.float32(0)
        for at in range(count):
            other = np.uint32(met[at])
            sizes[at], sums[other] = sums[other] * scale[other], 0
            most = max(most, sizes[at])
        for at in range(largest(sizes, count, near.shape[1], chosen, bins)):
            if sizes[chosen[at]] >= _SLIGHT * most:
                near[row, at], links[row, at] = met[chosen[at]], sizes[chosen[at]]


def linked_items(
    by_item: Rows, steps: Rows, owners: Ints, scale: Floats, reach: int,
    start: int, stop: int, count: int,
) -> tuple[Ints, Floats]:  # fmt: skip
    """The `count` strongest links of each item from `start` to `stop`; a weight of 0 is none.

    `by_item` is `steps` transposed, and every weight is over 0. The lags run from 1 to `reach`,
    backwards if that is negative; a `reach` of 0 links the items of one step.
    """
    near = np.zeros((stop - start, count), np.int32)
    links = np.zeros((stop - start, count), np.float32)
    _linked(*arrays_of(by_item), *arrays_of(steps), owners, scale, reach, start, near, links)
    return near, links


@ordered_kernel
def keep_strongest(indptr: Ints, targets: Ints, weights: Floats, most: int) -> tuple[Ints, int]:
    """Cut each row to its `most` largest weights, in place. Returns the new starts and count."""
    starts, count = np.zeros_like(indptr), 0
    chosen, bins = np.empty(most + 1, np.int32), np.empty(BINS, np.int32)
    for row in range(len(indptr) - 1):
        sizes = np.abs(weights[indptr[row] : indptr[row + 1]])
        for at in chosen[: largest(sizes, len(sizes), most, chosen, bins)]:
            targets[count], weights[count] = targets[indptr[row] + at], weights[indptr[row] + at]
            count += 1
        starts[row + 1] = count
    return starts, count


@ordered_kernel
def place_rows(indptr: Ints, cells: Ints, starts: Ints, out: Ints) -> None:
    """Copy each row's cells to `out`, from that row's place in `starts` on."""
    for row in range(len(indptr) - 1):
        for at in range(indptr[row + 1] - indptr[row]):
            out[starts[row] + at] = cells[indptr[row] + at]
