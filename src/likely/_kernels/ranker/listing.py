"""From scored candidates to lists: the best of them, the rules on a whole list, and the reasons."""

from typing import Any

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.alignment import LANES
from likely._kernels.factors.heap import offer
from likely._kernels.jit import ordered_kernel, uncounted_kernel
from likely._kernels.lanes import load, prefetch, total, zeros
from likely._kernels.ranker.candidates import INPUTS, MIX, TABLES, TASTE_RANK, TOGETHER, Table
from likely._kernels.ranker.events import HAD, IN_CART
from likely._kernels.ranker.profiles import EVER, IS_RECENT, LAST, LATELY, STRENGTH, Profiles

BY_CONTEXT, BY_ATTRIBUTES, UNEXPLAINED = range(TABLES, TABLES + 3)
_CLOSE = np.array([0.5, 0.3], np.float32)  # cosines worth a mention: of context, and of attributes
_SLIGHT = 0.05  # of the first reason; a smaller one is no reason


@ordered_kernel
def offer_candidates(starts: Ints, items: Ints, scores: Floats, heaps: Ints) -> None:
    floor = np.float32(-np.inf)
    for user in range(len(heaps)):
        least = floor
        for at in range(starts[user], starts[user + 1]):
            if scores[at] >= least:
                least = offer(heaps, user, scores[at], np.int64(items[at]), floor)


@uncounted_kernel
def _note(sizes: Floats, reasons: Ints, place: int, size: Any, item: int) -> bool:
    """Put an item among a place's reasons, largest first. Says whether it is the first."""
    rank = reasons.shape[1]
    while rank and size > sizes[place, rank - 1]:
        rank -= 1
        if rank + 1 < reasons.shape[1]:
            sizes[place, rank + 1], reasons[place, rank + 1] = (
                sizes[place, rank],
                reasons[place, rank],
            )
        sizes[place, rank], reasons[place, rank] = size, item
    return rank == 0


@uncounted_kernel
def _cosine(vectors: Floats, first: int, one: int, other: int) -> float:
    width, product = vectors.shape[1], zeros(vectors)
    for k in range(first, width * (max(one, other) < len(vectors)), LANES):
        product += load(vectors, one * width + k) * load(vectors, other * width + k)
    return total(product)


@uncounted_kernel
def _add_links(table: Table, row: int, weight: Any, slots: Ints, shares: Floats) -> int:
    """Add a row's links to the `shares` of the listed items, and say how many there were."""
    hits = 0
    if row + 1 < len(table.indptr):
        targets = table.targets
        for link in range(np.uint64(table.indptr[row]), np.uint64(table.indptr[row + 1])):
            slot = slots[np.uint32(targets[link])]
            if slot:
                shares[slot - 1, row % TABLES] += weight * table.weights[link]
                hits += 1
    return hits


@uncounted_kernel
def _can_be_named(profiles: Profiles, entry: int, least_liked: float) -> bool:
    if profiles.statuses[entry] & HAD and profiles.entries[entry, STRENGTH] <= least_liked:
        return False
    return profiles.entries[entry, EVER] > 0


@ordered_kernel
def find_reasons(
    profiles: Profiles, fitted: Table, later: Table, vectors: Floats, directions: Floats,
    least_liked: float, lists: Ints, slots: Ints, reasons: Ints, grounds: Ints,
) -> None:  # fmt: skip
    """For each listed item, the user's items that link to it most, or else are most like it.

    `grounds` gets the table of the first reason, or one of the two after those. Only items of a
    strength over `least_liked`, or merely seen, are named. `slots` is zeroed space.
    """
    length, cells = lists.shape[1], profiles.entries
    sizes = np.zeros((length, reasons.shape[2]), np.float32)
    shares = np.zeros((length, TABLES), np.float32)
    for user in range(len(lists)):
        named, begin, end = reasons[user], profiles.indptr[user], profiles.indptr[user + 1]
        sizes[:] = 0
        for place in range(length):
            if lists[user, place] >= 0:
                slots[lists[user, place]] = place + 1
        for entry in range(begin, end):
            coming = min(profiles.items[min(entry + 2, end - 1)] * TABLES, len(fitted.indptr) - 1)
            for line in range(fitted.indptr[coming], fitted.indptr[coming] + 6 * LANES, LANES):
                prefetch(fitted.targets, line)
            if not _can_be_named(profiles, entry, least_liked):
                continue
            item, hits = profiles.items[entry], 0
            for table in range(TABLES if cells[entry, IS_RECENT] else 1):
                row, weight = item * TABLES + table, np.float32(0)
                for cell in (EVER, LATELY, LAST):
                    weight += MIX[table * INPUTS + cell] * cells[entry, cell]
                hits += _add_links(fitted, row, weight, slots, shares)
                hits += _add_links(later, row, weight, slots, shares)
            for place in range(length if hits else 0):
                size, strongest = np.float32(0), 0
                for table in range(TABLES):
                    size += shares[place, table]
                    if shares[place, table] > shares[place, strongest]:
                        strongest = table
                if profiles.statuses[entry] & IN_CART and shares[place, TOGETHER] > 0:
                    strongest = TOGETHER
                if size > 0 and _note(sizes, named, place, size, item):
                    grounds[user, place] = strongest
                for table in range(TABLES):
                    shares[place, table] = 0
        for place in range(length):
            target = lists[user, place]
            if target < 0:
                continue
            slots[target] = 0
            for way in range(2):
                for entry in range(begin, end if sizes[place, 0] == 0 else begin):
                    item = profiles.items[entry]
                    if item == target or not _can_be_named(profiles, entry, least_liked):
                        continue
                    if way:
                        cosine = _cosine(directions, 0, item, target)
                    else:
                        cosine = _cosine(vectors, TASTE_RANK, item, target)
                    size = cosine * (cells[entry, EVER] + cells[entry, LATELY])
                    if cosine >= _CLOSE[way] and _note(sizes, named, place, size, item):
                        grounds[user, place] = BY_CONTEXT + way
            for rank in range(1, reasons.shape[2]):
                if sizes[place, rank] < _SLIGHT * sizes[place, 0]:
                    named[place, rank] = -1


@ordered_kernel
def arrange(
    lists: Ints, main: int, quotas: Ints, is_novel: Flags, groups: Ints, caps: Ints,
    barred_starts: Ints, barred: Ints, picks: Ints,
) -> None:  # fmt: skip
    """Choose places of each long list for its row of `picks`, which starts as -1.

    A list's first `main` places are its best items. Those after are novel ones, which are picked
    only to bring the novel items up to its quota, and come last. `groups[rule, item]` is an item's
    group, or -1; no group may have more than `caps[rule]` items. Barred items are never picked.
    """
    length, rules = picks.shape[1], len(caps)
    taken, counts = np.zeros(groups.shape[1], np.int32), np.zeros(groups.shape, np.int32)
    reserved = np.empty(length, np.int64)

    def take(item: int, mark: int) -> bool:
        if item < 0 or taken[item] == mark:
            return False
        for rule in range(rules):
            if groups[rule, item] >= 0 and counts[rule, groups[rule, item]] >= caps[rule]:
                return False
        taken[item] = mark
        for rule in range(rules):
            counts[rule, max(groups[rule, item], 0)] += groups[rule, item] >= 0
        return True

    for user in range(len(lists)):
        row, mark, count, extra, natural = lists[user], user + 1, 0, 0, 0
        for at in range(barred_starts[user], barred_starts[user + 1]):
            taken[barred[at]] = mark
        for place in range(min(main, length - quotas[user])):
            if row[place] >= 0 and is_novel[row[place]]:
                natural += 1
                taken[row[place]] = -mark if taken[row[place]] != mark else mark
        for place in range(main, len(row)):
            is_free = row[place] >= 0 and taken[row[place]] != -mark
            if is_free and extra + natural < quotas[user] and take(row[place], mark):
                reserved[extra], extra = place, extra + 1
        for place in range(main):
            if count + extra < length and take(row[place], mark):
                picks[user, count], count = place, count + 1
        for at in range(extra):
            picks[user, count + at] = reserved[at]
        for at in range(count + extra):
            for rule in range(rules):
                counts[rule, max(groups[rule, row[picks[user, at]]], 0)] = 0
