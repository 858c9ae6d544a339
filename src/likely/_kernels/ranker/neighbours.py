"""Item-to-item weights: each item as a ridge regression on its nearest items.

Both steps work on any range of items, given columns scaled so that the penalised Gram matrix has
a unit diagonal.
"""

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.alignment import LANES, whole_lanes
from likely._kernels.factors.cholesky import back_substitute, empty_systems, factorise, row_start
from likely._kernels.factors.heap import EMPTY, best_first, offer
from likely._kernels.factors.sparse import Rows, arrays_of
from likely._kernels.jit import ordered_kernel
from likely._kernels.lanes import first_lane, load, prefetch, reaching, store, zeros

_SOUND = 0.4  # an exact system has no eigenvalue under 0.5
_TINY = np.float32(1e-30)


@ordered_kernel
def _nearest(
    item_starts: Ints, users: Ints, item_values: Floats,
    user_starts: Ints, items: Ints, user_values: Floats,
    first: int, heaps: Ints, sums: Floats,
) -> None:  # fmt: skip
    for row in range(len(heaps)):
        item, work, least = first + row, 0, _TINY
        for entry in range(item_starts[item], item_starts[item + 1]):
            user, value = users[entry], item_values[entry]
            prefetch(user_starts, users[min(entry + 8, len(users) - 1)])
            coming = users[min(entry + 3, len(users) - 1)]
            for line in range(user_starts[coming], user_starts[coming + 1] + LANES - 1, LANES):
                prefetch(items, line)
                prefetch(user_values, line)
            work += user_starts[user + 1] - user_starts[user]
            for other in range(np.uint64(user_starts[user]), np.uint64(user_starts[user + 1])):
                sums[np.uint32(items[other])] += value * user_values[other]
        sums[item] = 0
        if work * 16 > len(sums):  # cheaper to look at every sum than to find them again
            for block in range(0, len(sums), LANES):
                bits = reaching(load(sums, block), least)
                while bits:
                    near = block + first_lane(bits)
                    bits &= bits - 1
                    least = offer(heaps, row, sums[near], near, _TINY)
                store(sums, block, zeros(sums))
            continue
        for entry in range(item_starts[item], item_starts[item + 1]):
            user = users[entry]
            for other in range(np.uint64(user_starts[user]), np.uint64(user_starts[user + 1])):
                near = np.int64(np.uint32(items[other]))
                if sums[near] >= least:
                    least = offer(heaps, row, sums[near], near, _TINY)
                sums[near] = 0


def nearest_items(
    by_item: Rows, by_user: Rows, start: int, stop: int, count: int
) -> tuple[Ints, Floats]:
    """The `count` largest off-diagonal Gram entries of each item: where they are, and their size.

    Short rows end in place -1 and size 0.
    """
    heaps = np.full((stop - start, count), EMPTY)
    sums = np.zeros(whole_lanes(len(by_item.indptr) - 1), np.float32)
    _nearest(*arrays_of(by_item), *arrays_of(by_user), start, heaps, sums)
    return best_first(heaps)


@ordered_kernel
def _regress(
    near: Ints, gram: Floats, first: int, sizes: Ints, out: Floats,
    places: Ints, known: Floats, floors: Floats, lifts: Floats, systems: Floats, vector: Floats,
) -> None:  # fmt: skip
    most = near.shape[1]
    for group in range(0, len(out), LANES):
        lanes, size = min(LANES, len(out) - group), 0
        for lane in range(lanes):
            lifts[lane] = 0
            while size < sizes[group] and gram[first + group + lane, size] > 0:
                size += 1
        side, sound = row_start(size), False
        while not sound:
            for lane in range(lanes):
                item = first + group + lane
                for a in range(size):
                    places[near[item, a] + 1] = a
                    floors[a] = gram[near[item, a], most - 1] if near[item, a] >= 0 else 0
                places[0] = most  # the last column of `known` collects the non-neighbours
                for a in range(size):
                    other, floor = near[item, a], floors[a]
                    for line in range(0, most, LANES):
                        prefetch(near, near[item, min(a + 3, size - 1)] * most + line)
                        prefetch(gram, near[item, min(a + 3, size - 1)] * most + line)
                    for b in range(size):  # a pair in neither list gets its upper bound
                        known[a, b] = floor if floor < floors[b] else floors[b]
                    if other >= 0:
                        for n in range(most):
                            known[a, places[np.uint32(near[other, n] + 1)]] = gram[other, n]
                for a in range(size):
                    places[near[item, a] + 1] = most
                    at = row_start(a)
                    for b in range(a):
                        one, two = known[a, b], known[b, a]
                        systems[np.uint64(at + b), lane] = one if one > two else two
                    systems[at + a, lane] = 1 + lifts[lane]
                    systems[side + a, lane] = gram[item, a]
                    vector[a, lane] = 0
            factorise(systems, size, 0.01)
            back_substitute(systems, size, vector)

            # The bounds can leave a system near singular. Lift its diagonal, and solve it again.
            sound = True
            for lane in range(lanes):
                along, length, definite = 0.0, 0.0, True
                for a in range(size):
                    weight = out[group + lane, a] = vector[a, lane]
                    along += weight * gram[first + group + lane, a]
                    length += weight * weight
                    definite &= systems[row_start(a) + a, lane] > 0
                if not (definite and along >= _SOUND * length) and lifts[lane] < most:
                    lifts[lane] = 2 * lifts[lane] + 0.5
                    sound = False


def regress_on_nearest(
    near: Ints, gram: Floats, start: int, stop: int, sizes: Ints | None = None
) -> Floats:
    """The weights of each item's neighbours. `near` and `gram` are `nearest_items` of all items.

    With `sizes`, each run of LANES items uses only as many neighbours as its first item's size.
    """
    most = near.shape[1]
    out = np.zeros((stop - start, most), np.float32)
    sizes = np.full(len(out), most) if sizes is None else np.minimum(sizes, most)
    _regress(
        *(near, gram, start, sizes, out, np.full(len(near) + 1, most, np.uint8)),
        *(np.zeros((most, most + 1), np.float32), np.zeros(most, np.float32)),
        *(np.zeros(LANES), *empty_systems(most, np.float32)),
    )
    return out
