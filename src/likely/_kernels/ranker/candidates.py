"""For each user, a few hundred candidate items, and a row of features for each.

Candidates are the items most strongly linked to the user's, their own items, and the leading
sellers. A row depends on the user and the item alone, never on the other candidates.
"""

from typing import Any, NamedTuple

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.alignment import LANES
from likely._kernels.jit import ordered_kernel, uncounted_kernel
from likely._kernels.lanes import load, maximum, prefetch, store, total, zeros
from likely._kernels.ranker import profiles as profile
from likely._kernels.ranker.events import HAD, IN_CART, REFUSED
from likely._kernels.ranker.network import FEATURES
from likely._kernels.ranker.profiles import EVER, FIRST_OWN, HORIZONS, LAST, LATELY, Profiles
from likely._kernels.ranker.selection import largest

TASTE, FOLLOWS, PRECEDES, TOGETHER, TABLES = range(5)
INPUTS, SECOND_HOP = 4, 3  # a table has a lane for each weight of an entry, and one for this
TASTE_RANK, CONTEXT_RANK = 4 * LANES, 2 * LANES
NEW_ONLY, WITH_OWN, OWN_ONLY, GIVEN_ONLY = range(4)

# Where each feature lies in a row. The sums of links come first, and then the entry's own cells.
OWN = LANES - FIRST_OWN
LOW_RANK, LOW_RANK_LATELY, CONTEXT, LIKENESS = 28, 32, 33, 36
EVIDENCE, LIKING, DISLIKING, ACCLAIM = range(38, 42)
POPULARITY, TRENDS, AGE, ITEM_FACTS = 42, 43, 47, 48
USER, MAINSTREAM, TIMELINESS, STRONGEST, ONE = 51, 57, 58, 59, 63
ITEM_FACT_COUNT = 2

# How much each lane counts in choosing candidates, as a share of the user's best in that lane.
MIX = np.array(
    [[1.0, 1.0, 0.2, 0.4], [0.3, 1.0, 0.5, 0.3], [0.3, 0.7, 0.3, 0.2], [0.2, 1.0, 0.5, 0.3]],
    np.float32,
).ravel()
_SEEDS = 8  # the best of the first hop, whose own links make the second
_THIN = 20  # own items; with more, the first hop reaches enough
_MOST_EVIDENCE = 8.0  # the best new item has less; an own item's share of that has no bound
_RARE = 0.05  # of the mean item's sales; a share is read as at least this
_BACKING = 20.0  # sales' worth of the next longer horizon, which steady a horizon with few


def _gains() -> Floats:
    """A feature x is passed on as sign(x) log2(1 + gain |x|), so 1 / gain is what is slight."""
    gains = np.ones(FEATURES, np.float32)
    gains[:LANES] = gains[STRONGEST : STRONGEST + TABLES] = 500
    gains[LOW_RANK:CONTEXT] = 500
    gains[[OWN + cell for cell in (profile.FREQUENCY, profile.CLOSENESS, profile.LOYALTY)]] = 8
    gains[[OWN + cell for cell in (profile.OVERDUE, profile.INTENT)]] = 8
    gains[[USER + profile.ABSENCE, AGE]] = 300
    gains[[EVIDENCE, POPULARITY, MAINSTREAM, TIMELINESS]] = 30
    gains[TRENDS:AGE] = gains[ITEM_FACTS:USER] = 30
    return gains


_GAINS = _gains()
_FIRST_HALF = (np.arange(LANES) < LANES // 2).astype(np.float32)
_ONE_BITS, _BITS_IN_A_DOUBLING = np.int32(0x3F800000), np.float32(2**23)


class Table(NamedTuple):
    """Sparse rows by source; row `item * TABLES + table` holds that table's links from the item."""

    indptr: Ints
    targets: Ints
    weights: Floats


class Space(NamedTuple):
    """The first six have a row for each item and a few more. `slots` and `sums` are left zeroed."""

    slots: Ints
    met: Ints
    sums: Floats
    evidence: Floats
    keys: Floats
    chosen: Ints
    bins: Ints
    inputs: Floats  # twice the lanes, so that a table's can be read from any offset
    best: Floats  # in each lane
    common: Floats  # the features that all of a user's candidates share


@uncounted_kernel
def _walk(
    table: Table, row: int, inputs: Floats, offset: int, slots: Ints, met: Ints, sums: Floats,
    count: int,
) -> int:  # fmt: skip
    """Add a row's links, times the lanes of `inputs` at `offset`, to the sums of their targets."""
    if row + 1 >= len(table.indptr):
        return count
    targets, weights, lanes = table.targets, table.weights, load(inputs, offset)
    for link in range(np.uint64(table.indptr[row]), np.uint64(table.indptr[row + 1])):
        target = np.uint32(targets[link])
        slot = np.int64(slots[target])
        met[np.uint64(count + 1)] = target
        count += slot == 0
        slot += count * (slot == 0)
        slots[target] = slot
        store(sums, slot * LANES, load(sums, slot * LANES) + lanes * weights[link])
    return count


@uncounted_kernel
def _weigh(sums: Floats, first: int, count: int, best: Floats, evidence: Floats) -> None:
    """Each slot's lanes as shares of the best from `first` on, mixed."""
    top = zeros(sums)
    for slot in range(first, count + 1):
        top = maximum(top, load(sums, slot * LANES))
    store(best, 0, top)
    mix = load(MIX, 0) / (top + 1e-4)
    for slot in range(1, count + 1):
        evidence[slot] = total(load(sums, slot * LANES) * mix)


@uncounted_kernel
def _follow_links(profiles: Profiles, user: int, fitted: Table, later: Table, space: Space) -> int:
    """Give a slot to the user's items, from 1 on, and to all that they reach. Returns the last."""
    begin, end, items = profiles.indptr[user], profiles.indptr[user + 1], profiles.items
    slots, met, sums, own = space.slots, space.met, space.sums, end - begin
    inputs, best, middle = space.inputs, space.best, LANES - INPUTS
    inputs[:] = 0
    for entry in range(begin, end):
        slots[items[entry]], met[entry - begin + 1] = entry - begin + 1, items[entry]
        prefetch(fitted.indptr, items[entry] * TABLES)
    count = own
    for entry in range(begin, end):
        coming = min(items[min(entry + 2, end - 1)] * TABLES, len(fitted.indptr) - 1)
        for line in range(fitted.indptr[coming], fitted.indptr[coming] + 6 * LANES, LANES):
            prefetch(fitted.targets, line)
            prefetch(fitted.weights, line)
        if profiles.entries[entry, EVER] == 0:
            continue
        for cell in (EVER, LATELY, LAST):
            inputs[middle + cell] = profiles.entries[entry, cell]
        for table in range(TABLES if profiles.entries[entry, profile.IS_RECENT] else 1):
            row, offset = items[entry] * TABLES + table, middle - table * INPUTS
            count = _walk(fitted, row, inputs, offset, slots, met, sums, count)
            count = _walk(later, row, inputs, offset, slots, met, sums, count)
    _weigh(sums, own + 1, count, best, space.evidence)
    if own > _THIN:
        return count
    inputs[:] = 0
    reached = space.evidence[own + 1 :]
    seeds = space.chosen[: largest(reached, count - own, _SEEDS, space.chosen, space.bins)]
    whole = 0.0
    for seed in seeds:
        whole += reached[seed]
    for seed in seeds:
        inputs[middle + SECOND_HOP] = reached[seed] / whole
        for table in range(TABLES):
            row, offset = met[own + 1 + seed] * TABLES + table, middle - table * INPUTS
            count = _walk(fitted, row, inputs, offset, slots, met, sums, count)
    _weigh(sums, own + 1, count, best, space.evidence)
    return count


@uncounted_kernel
def _choose(
    profiles: Profiles, user: int, count: int, space: Space, allowed: Flags, leading: Ints,
    given: Ints, repeats: int, quotas: tuple[int, int, int], out: Ints,
) -> int:  # fmt: skip
    """Put the candidates in `out`, and say how many."""
    begin, own = profiles.indptr[user], profiles.indptr[user + 1] - profiles.indptr[user]
    slots, met, keys, chosen = space.slots, space.met, space.keys, space.chosen
    most_linked, most_own, fewest_leading = quotas
    found = 0
    if repeats == GIVEN_ONLY:
        for item in given:
            out[found] = item
            found += 1
        return found
    for entry in range(own):
        status, cells = profiles.statuses[begin + entry], profiles.entries[begin + entry]
        is_open = (repeats != NEW_ONLY) if status & HAD else (repeats != OWN_ONLY)
        is_open &= allowed[met[entry + 1]] and not status & (REFUSED | IN_CART)
        habit = cells[profile.HABIT] * (1 + cells[profile.STRENGTH]) + cells[profile.INTENT]
        keys[entry] = (habit + space.evidence[entry + 1] / 8 + 1e-3) * is_open
    for at in range(largest(keys, own, most_own, chosen, space.bins)):
        out[found] = met[chosen[at] + 1]
        found += 1
    if repeats == OWN_ONLY:
        return found
    for at in range(count - own):
        keys[at] = space.evidence[own + 1 + at] * allowed[np.uint32(met[own + 1 + at])]
    linked = largest(keys, count - own, most_linked, chosen, space.bins)
    keys[: count - own] = 0
    for at in range(linked):
        out[found], keys[chosen[at]] = met[own + 1 + chosen[at]], 1
        found += 1
    offered, added = 0, linked
    for at in range(len(given) + len(leading)):
        if offered >= fewest_leading and added >= most_linked:
            break
        item = given[at] if at < len(given) else leading[at - len(given)]
        slot, counts = slots[item], at >= len(given)
        offered += counts and not 0 < slot <= own
        if slot == 0 or (slot > own and keys[slot - own - 1] == 0):
            out[found] = item
            found, added = found + 1, added + counts
    return found


@uncounted_kernel
def _sum_vectors(
    profiles: Profiles, user: int, vectors: Floats, scales: Floats, out: Floats
) -> None:
    """A row of `out` for each weight of an entry. `scales` turns a taste vector into a source."""
    width = vectors.shape[1]
    out[:] = 0
    for entry in range(profiles.indptr[user], profiles.indptr[user + 1]):
        item = profiles.items[entry]
        for k in range(0, width * (item < len(vectors)), LANES):
            part = load(vectors, item * width + k)
            part *= scales[item] if k < TASTE_RANK and len(scales) else np.float32(1)
            for cell in (EVER, LATELY, LAST):
                at = cell * width + k
                store(out, at, load(out, at) + part * profiles.entries[entry, cell])


@uncounted_kernel
def _dot(left: Floats, a: int, right: Floats, b: int, size: int) -> float:
    product = zeros(left)
    for k in range(0, size, LANES):
        product += load(left, a + k) * load(right, b + k)
    return total(product)


@uncounted_kernel
def steadied(sales: Floats, item: int, totals: Floats, horizon: int, longer: float) -> float:
    """An item's share of the sales at a horizon, given its share at the next longer one."""
    backing = _BACKING if horizon else 1e-9
    return (max(sales[item, horizon], 0.0) + backing * longer) / (totals[horizon] + backing)


@ordered_kernel
def current_shares(sales: Floats, totals: Floats, horizon: int) -> Floats:
    shares = np.empty(len(sales), np.float32)
    for item in range(len(sales)):
        share = 0.0
        for each in range(horizon + 1):
            share = steadied(sales, item, totals, each, share)
        shares[item] = share
    return shares


@uncounted_kernel
def describe(
    profiles: Profiles, first: int, last: int, fitted: Table, later: Table,
    vectors: Floats, scales: Floats, facts: Floats, directions: Floats,
    sales: Floats, totals: Floats, ages: Floats, span: float, breadth: float,
    liking: Floats, appeal: Floats,
    allowed: Flags, leading: Ints, given_starts: Ints, given: Ints, repeats: int,
    quotas: tuple[int, int, int], space: Space, mine: Floats, alike: Floats,
    starts: Ints, items: Ints, rows: Floats,
) -> None:  # fmt: skip
    """The candidates of the users from `first` to `last`: `starts`, `items`, and their `rows`.

    `items` is filled from `starts[first]` on, and `rows` from 0. `breadth` is the number of items
    that a mean share is shared among. The last row of `facts` is for the items past the others,
    and that of `liking` for a user of no particular taste. `mine` and `alike` are space for three
    rows of `vectors` and of `directions`.
    """
    width, traits, rated = vectors.shape[1], directions.shape[1], appeal.shape[1]
    best, common, sums = space.best, space.common, space.sums
    for user in range(first, last):
        begin, own = profiles.indptr[user], profiles.indptr[user + 1] - profiles.indptr[user]
        count = _follow_links(profiles, user, fitted, later, space)
        forced, out = given[given_starts[user] : given_starts[user + 1]], items[starts[user] :]
        found = _choose(
            profiles, user, count, space, allowed, leading, forced, repeats, quotas, out
        )
        starts[user + 1] = starts[user] + found
        _sum_vectors(profiles, user, vectors, scales, mine)
        _sum_vectors(profiles, user, directions, scales[:0], alike)

        common[MAINSTREAM] = common[TIMELINESS] = 0
        for entry in range(begin, begin + own):
            item: Any = profiles.items[entry]
            weight = profiles.entries[entry, EVER]
            ever = steadied(sales, item, totals, 0, 0.0)
            now = steadied(sales, item, totals, 2, ever)
            common[MAINSTREAM] += weight * np.sqrt(ever * breadth)
            common[TIMELINESS] += weight * (now * breadth + _RARE) / (ever * breadth + _RARE)
        for cell in range(profile.USER_CELLS):
            common[USER + cell] = profiles.users[user, cell]
        for table in range(TABLES):
            common[STRONGEST + table] = best[table * INPUTS + LATELY]
        common[ONE] = 1

        for at in range(found):
            item = np.int64(out[at])
            row = starts[user] - starts[first] + at
            coming, slot = np.int64(out[min(at + 4, found - 1)]), space.slots[item]
            prefetch(sales, coming * HORIZONS)
            for k in range(0, width, LANES):
                prefetch(vectors, coming * width + k)
            for k in range(0, traits, LANES):
                prefetch(directions, coming * traits + k)
            store(rows, row * FEATURES, load(sums, slot * LANES))
            for k in range(LANES, FEATURES, LANES):
                store(rows, row * FEATURES + k, load(common, k))
            if 0 < slot <= own:
                for cell in range(FIRST_OWN, profile.ENTRY_CELLS):
                    rows[row, OWN + cell] = profiles.entries[begin + slot - 1, cell]
            rows[row, EVIDENCE] = min(space.evidence[slot], _MOST_EVIDENCE)
            if item < len(vectors):
                cell = item * width
                product = load(vectors, cell) * load(mine, 0)
                rows[row, LOW_RANK] = total(product * load(_FIRST_HALF, 0))
                rows[row, LOW_RANK + 1] = total(product)
                product += load(vectors, cell + LANES) * load(mine, LANES)
                rows[row, LOW_RANK + 2] = total(product)
                for k in range(2 * LANES, TASTE_RANK, LANES):
                    product += load(vectors, cell + k) * load(mine, k)
                rows[row, LOW_RANK + 3] = total(product)
                rows[row, LOW_RANK_LATELY] = _dot(vectors, cell, mine, LATELY * width, TASTE_RANK)
                for weight in (EVER, LATELY, LAST):
                    rows[row, CONTEXT + weight] = _dot(
                        vectors, cell + TASTE_RANK, mine, weight * width + TASTE_RANK, CONTEXT_RANK
                    )
            for weight in range(2 * (traits > 0)):
                rows[row, LIKENESS + weight] = _dot(
                    directions, item * traits, alike, weight * traits, traits
                )
            if rated:
                margin = _dot(liking, user * rated, appeal, item * rated, rated)
                rows[row, LIKING], rows[row, DISLIKING] = margin, min(margin, 0)
                rows[row, ACCLAIM] = _dot(
                    liking, (len(liking) - 1) * rated, appeal, item * rated, rated
                )
            share = steadied(sales, item, totals, 0, 0.0)
            rows[row, POPULARITY] = usual = share * breadth + _RARE
            for horizon in range(1, HORIZONS):
                share = steadied(sales, item, totals, horizon, share)
                rows[row, TRENDS + horizon - 1] = (share * breadth + _RARE) / usual
            rows[row, AGE] = min(ages[item] / span, 1.0) if span else 1.0
            for fact in range(ITEM_FACT_COUNT):
                rows[row, ITEM_FACTS + fact] = facts[min(item, len(facts) - 1), fact]
        for slot in range(1, count + 1):
            space.slots[np.uint32(space.met[slot])] = 0
            store(sums, slot * LANES, zeros(sums))
        _compress(rows[starts[user] - starts[first] : starts[user + 1] - starts[first]])


@uncounted_kernel
def _compress(rows: Floats) -> None:
    """By `_GAINS`. A float's bits are its logarithm, but for a straight line in each doubling."""
    for row in range(len(rows)):
        for k in range(FEATURES):
            value = rows[row, k] * _GAINS[k]
            bits = np.float32(np.float32(1) + abs(value)).view(np.int32)
            size = np.float32(np.int32(bits - _ONE_BITS)) / _BITS_IN_A_DOUBLING
            rows[row, k] = size if value > 0 else -size
