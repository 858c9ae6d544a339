"""The best items for each user, without ever holding a users x items table.

    score = (history @ links + taste @ vectors.T) * sqrt(Phi(liking @ appeal.T))

Any of the three parts may have no columns. Every sum has one fixed order, so a user's scores do
not depend on who else is in the batch.
"""

import math
import threading
from typing import NamedTuple

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.alignment import LANES, aligned_zeros, whole_lanes
from likely._kernels.factors.heap import offer
from likely._kernels.factors.sparse import Rows, arrays_of
from likely._kernels.jit import ordered_kernel
from likely._kernels.lanes import first_lane, load, prefetch, reaching, spread, store, total, zeros

_TOGETHER = 4  # users who share each pass over the item vectors
_1, _2, _3 = np.uint64(1), np.uint64(2), np.uint64(3)
_scratch = threading.local()


class Panels(NamedTuple):
    """Item vectors in blocks of one to a lane, and the longest of each block."""

    blocks: Floats  # blocks x factors x lanes
    reach: Floats


def panels_of(vectors: Floats) -> Panels:
    count, size = whole_lanes(len(vectors)), vectors.shape[1]
    whole = np.zeros((count, size), np.float32)
    whole[: len(vectors)] = vectors
    blocks = aligned_zeros((count // LANES, size, LANES))
    blocks[:] = whole.reshape(count // LANES, LANES, size).transpose(0, 2, 1)
    lengths = np.sqrt(np.einsum("ij,ij->i", whole, whole)) * np.float32(1.001)  # above rounding
    return Panels(blocks, lengths.reshape(-1, LANES).max(axis=1))


def barrier(allowed: Flags, bonus: Floats | float = 0.0) -> Floats:
    """What `offer_items` adds to each score: an allowed item's bonus, else minus infinity."""
    added = np.full(whole_lanes(len(allowed)), -np.inf, np.float32)
    np.copyto(added[: len(allowed)], bonus, where=allowed)
    return added


@ordered_kernel
def _offer_items(
    starts: Ints, items: Ints, entries: Floats, own: float,
    link_starts: Ints, targets: Ints, links: Floats,
    user_vectors: Floats, blocks: Floats, reach: Floats, liking: Floats, appeal: Floats,
    barred: Floats, places: Ints, first_item: int, floor: float,
    heaps: Ints, sums: Floats, tile: Floats, least: Floats, lengths: Floats,
) -> None:  # fmt: skip
    size, width, stride = blocks.shape[1], user_vectors.shape[1], sums.shape[1]
    first_block = first_item // LANES
    for group in range(0, len(heaps), _TOGETHER):
        users = min(_TOGETHER, len(heaps) - group)
        for slot in range(users):
            user, row = group + slot, sums[slot]
            for entry in range(starts[user], starts[user + 1]):
                item, value = items[entry], entries[entry]
                coming = link_starts[
                    min(items[min(entry + 2, len(items) - 1)], len(link_starts) - 1)
                ]
                for line in range(coming, coming + 6 * LANES, LANES):
                    prefetch(targets, line)
                    prefetch(links, line)
                if item + 1 < len(link_starts):
                    begin, end = np.uint64(link_starts[item]), np.uint64(link_starts[item + 1])
                    fours = end - ((end - begin) & np.uint64(3))
                    for link in range(begin, fours, np.uint64(4)):  # a row's targets are distinct
                        p, q = np.uint32(targets[link]), np.uint32(targets[link + _1])
                        r, s = np.uint32(targets[link + _2]), np.uint32(targets[link + _3])
                        row[p], row[q], row[r], row[s] = (
                            row[p] + value * links[link],
                            row[q] + value * links[link + _1],
                            row[r] + value * links[link + _2],
                            row[s] + value * links[link + _3],
                        )
                    for link in range(fours, end):
                        row[np.uint32(targets[link])] += value * links[link]
                if item >= first_block * LANES:
                    sums[slot, item] += value * own
            squares = 0.0
            for k in range(size):
                squares += user_vectors[user, k] * user_vectors[user, k]
            lengths[slot], least[slot] = math.sqrt(squares), floor

        for block in range(first_block, len(blocks)):
            # Popular items come first, so the bar rises early and most blocks cannot reach it.
            at, hopeful = block * LANES, 0
            for slot in range(users):
                linked = load(sums, slot * stride + at) + load(barred, at)
                store(sums, slot * stride + at, zeros(sums))
                store(tile, slot * LANES, linked)
                hopeful |= reaching(linked + lengths[slot] * reach[block], least[slot])
            if not hopeful:
                continue
            a = b = c = d = zeros(tile)
            row_a, row_b = group * width, (group + min(1, users - 1)) * width
            row_c, row_d = (group + min(2, users - 1)) * width, (group + users - 1) * width
            for k in range(size):
                column = load(blocks, (block * size + k) * LANES)
                a += column * spread(user_vectors, row_a + k)
                b += column * spread(user_vectors, row_b + k)
                c += column * spread(user_vectors, row_c + k)
                d += column * spread(user_vectors, row_d + k)
            store(tile, 0, load(tile, 0) + a)
            store(tile, LANES, load(tile, LANES) + b)
            store(tile, 2 * LANES, load(tile, 2 * LANES) + c)
            store(tile, 3 * LANES, load(tile, 3 * LANES) + d)
            for slot in range(users):
                user, bits = group + slot, reaching(load(tile, slot * LANES), least[slot])
                while bits:
                    lane = first_lane(bits)
                    bits &= bits - 1
                    score = tile[slot, lane]
                    if appeal.shape[1]:
                        margin = zeros(appeal)
                        for k in range(0, appeal.shape[1], LANES):
                            liked = load(liking, user * appeal.shape[1] + k)
                            margin += liked * load(appeal, (at + lane) * appeal.shape[1] + k)
                        chance = 0.5 * math.erfc(-total(margin) * math.sqrt(0.5))
                        score = np.float32(score * math.sqrt(chance))
                    place = np.int64(places[at + lane])
                    least[slot] = offer(heaps, user, score, place, np.float32(floor))


def offer_items(
    heaps: Ints,
    history: Rows,
    links: Rows,
    user_vectors: Floats,
    panels: Panels,
    barred: Floats,
    places: Ints,
    *,
    liking: Floats,
    appeal: Floats,
    own: float,
    floor: float,
    first_item: int = 0,
) -> None:
    """Offer each user's heap the items whose first two parts add up to `floor` or more.

    An item is keyed by its entry in `places`. No link may point before `first_item`. A user's
    own items gain `own` times their entry, so minus infinity hides them.
    """
    sums = getattr(_scratch, "sums", None)  # the kernel leaves it zeroed, ready for the next call
    if sums is None or sums.shape[1] < len(barred):
        sums = _scratch.sums = aligned_zeros((_TOGETHER, len(barred)))
    space = np.zeros((_TOGETHER + 2, LANES), np.float32)
    _offer_items(
        *(*arrays_of(history), own, *arrays_of(links), user_vectors, *panels, liking, appeal),
        *(barred, places, first_item, floor, heaps, sums, space, space[-2], space[-1]),
    )


@ordered_kernel
def fill_in_order(
    starts: Ints, items: Ints, hide_seen: bool, order: Ints, lists: Ints, taken: Ints
) -> None:
    """Fill the empty slots (-1) at the end of each list from `order`. `taken` is zeroed space."""
    length = lists.shape[1]
    for user in range(len(lists)):
        slot = 0
        while slot < length and lists[user, slot] >= 0:
            taken[lists[user, slot]] = user + 1
            slot += 1
        if slot < length and hide_seen:
            for entry in range(starts[user], starts[user + 1]):
                taken[items[entry]] = user + 1
        for at in range(len(order)):
            if slot == length:
                break
            if taken[order[at]] != user + 1:
                lists[user, slot] = order[at]
                slot += 1
