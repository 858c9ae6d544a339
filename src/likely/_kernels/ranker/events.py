"""Users' events in order of time, and the pairs of a user and an item that they add up to.

A log is an array of `EVENT` with the events of each user together, oldest first, and an `indptr`
of where each user's begin.
"""

import math
from typing import Any

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.jit import ordered_kernel

Records = np.ndarray[Any, Any]

EVENT = np.dtype(
    [
        ("time", np.int64),
        ("user", np.int32),
        ("item", np.int32),
        ("value", np.float32),  # a count, or a rating (NaN for none)
        ("order", np.uint16),  # only tells an order from its neighbour in time; 0 for none
        ("kind", np.uint8),
        ("effect", np.uint8),
    ],
    align=True,
)
# The effect of an event, and the status of a pair, are sums of these.
HAD, SEEN, REFUSED, IN_CART = 1, 2, 4, 8
LIKED, NOT_LIKED = 1.0, 0.5
# What parts one step of a user from the next. Without any, a history is one bag of items.
NO_STEPS, BY_TIME, BY_ORDER = range(3)
_SHORT_RUN = 12  # insertion sorts so many faster than merging
_FEW_KEYS = 128  # up to here, comparing all pairs without a branch beats a sort
_PLACE = 0xFFFFFFFF


@ordered_kernel
def _precedes(a: Any, b: Any, settle_ties: bool, undated: int) -> bool:
    if a.time != b.time:
        return a.time < b.time
    if a.order != b.order or not settle_ties:
        return a.order < b.order
    if a.item != b.item:
        return a.item < b.item
    if a.effect != b.effect:
        return a.effect < b.effect
    return a.kind < b.kind if a.time == undated else (a.value, a.kind) < (b.value, b.kind)


@ordered_kernel
def sort_each(indptr: Ints, events: Records, settle_ties: bool, undated: int) -> None:
    """A stable merge sort of each user's events by time.

    With `settle_ties`, the order of the rows leaves no trace, but between undated values of a pair.
    """
    spare = events[:1].copy()
    for user in range(len(indptr) - 1):
        begin, end = indptr[user], indptr[user + 1]
        for run in range(begin, end, _SHORT_RUN):
            for at in range(run + 1, min(run + _SHORT_RUN, end)):
                spare[0], to = events[at], at
                while to > run and _precedes(spare[0], events[to - 1], settle_ties, undated):
                    events[to] = events[to - 1]
                    to -= 1
                events[to] = spare[0]
        width = _SHORT_RUN
        while width < end - begin:
            if len(spare) < width:
                spare = events[:width].copy()
            for left in range(begin, end - width, 2 * width):
                right, stop = left + width, min(left + 2 * width, end)
                if not _precedes(events[right], events[right - 1], settle_ties, undated):
                    continue
                for at in range(width):
                    spare[at] = events[left + at]
                taken, to = 0, left
                while taken < width:
                    if right < stop and _precedes(
                        events[right], spare[taken], settle_ties, undated
                    ):
                        events[to] = events[right]
                        right += 1
                    else:
                        events[to] = spare[taken]
                        taken += 1
                    to += 1
            width *= 2


@ordered_kernel
def grouped_by_user(events: Records, users: int) -> tuple[Ints, Records]:
    """A counting sort, which keeps the order of each user's events."""
    indptr, grouped = np.zeros(users + 2, np.int64), np.empty_like(events)
    for event in events:
        indptr[event.user + 2] += 1
    for user in range(users):
        indptr[user + 2] += indptr[user + 1]
    for at in range(len(events)):
        grouped[indptr[events[at].user + 1]] = events[at]
        indptr[events[at].user + 1] += 1
    return indptr[:-1], grouped


@ordered_kernel
def first_of(run: Records, user: int) -> int:
    """Where a user's events start in a run that is sorted by user."""
    low, high = 0, len(run)
    while low < high:
        middle = (low + high) // 2
        if run[middle].user < user:
            low = middle + 1
        else:
            high = middle
    return low


@ordered_kernel
def gathered(runs: tuple[Records, ...], users: Ints) -> tuple[Ints, Records, Ints]:
    """The log of these users, and how many of each one's events came after the first run."""
    indptr, later = np.zeros(len(users) + 1, np.int64), np.zeros(len(users), np.int64)
    firsts = np.empty((len(users), len(runs)), np.int64)
    for row in range(len(users)):
        count = 0
        for number in range(len(runs)):
            run = runs[number]
            at = firsts[row, number] = first_of(run, users[row])
            while at < len(run) and run[at].user == users[row]:
                at += 1
            count += at - firsts[row, number]
            later[row] += (at - firsts[row, number]) * (number > 0)
        indptr[row + 1] = indptr[row] + count
    events, to = np.empty(indptr[-1], runs[0].dtype), 0
    for row in range(len(users)):
        for number in range(len(runs)):
            run, at = runs[number], firsts[row, number]
            while at < len(run) and run[at].user == users[row]:
                events[to] = run[at]
                at, to = at + 1, to + 1
        if later[row]:
            sort_each(indptr[row : row + 2], events, False, 0)
    return indptr, events, later


@ordered_kernel
def have_events(runs: tuple[Records, ...], users: Ints) -> Flags:
    found = np.zeros(len(users), np.bool_)
    for run in runs:
        for row in range(len(users) if len(run) else 0):
            at = first_of(run, users[row])
            found[row] |= at < len(run) and run[at].user == users[row]
    return found


@ordered_kernel
def merged_runs(older: Records, newer: Records) -> Records:
    """Two runs that are sorted by user, as one."""
    both, taken, to = np.empty(len(older) + len(newer), older.dtype), 0, 0
    for at in range(len(newer) + 1):
        while taken < len(older) and (at == len(newer) or older[taken].user <= newer[at].user):
            both[to] = older[taken]
            taken, to = taken + 1, to + 1
        if at < len(newer):
            both[to] = newer[at]
            to += 1
    return both


@ordered_kernel
def stamp(
    events: Records, undated: int, now: int, reach: float, doubted: int, patience: int
) -> tuple[int, int]:
    """Give each undated event the next instant, in order. Returns the new `now` and `doubted`.

    A time more than `reach` ahead is taken for a slip, and so for undated, until `patience` of
    them have come in a row.
    """
    for event in events:
        is_far = event.time != undated and float(event.time) - now > reach
        doubted = doubted + 1 if is_far else 0
        if event.time == undated or 0 < doubted < patience:
            event.time = now + 1
        now = max(now, event.time)
    return now, doubted


@ordered_kernel
def opens_step(events: Records, at: int, steps: int) -> bool:
    """Whether an event is of another step than the one before it, which is the same user's."""
    event, before = events[at], events[at - 1]
    if steps == BY_ORDER and (event.order or before.order):
        return event.order != before.order
    return steps != NO_STEPS and event.time != before.time


@ordered_kernel
def steps_ago(indptr: Ints, events: Records, steps: int) -> Ints:
    """For each event, how many steps its user has taken since."""
    ago = np.zeros(len(events), np.int32)
    for user in range(len(indptr) - 1):
        for at in range(indptr[user + 1] - 1, indptr[user], -1):
            ago[at - 1] = ago[at] + opens_step(events, at, steps)
    return ago


@ordered_kernel
def _sort_keys(keys: Ints, spare: Ints) -> None:
    """Of distinct keys. A few are placed by counting the smaller ones, and more by Shell's sort."""
    if len(keys) <= len(spare):
        for at in range(len(keys)):
            spare[at] = keys[at]
        for at in range(len(keys)):
            key, rank = spare[at], 0
            for other in range(len(keys)):
                rank += spare[other] < key
            keys[rank] = key
        return
    gap = 1
    while gap < len(keys) // 4:
        gap = 3 * gap + 1
    while gap:
        for at in range(gap, len(keys)):
            key, to = keys[np.uint64(at)], at
            while to >= gap and keys[np.uint64(to - gap)] > key:
                keys[np.uint64(to)] = keys[np.uint64(to - gap)]
                to -= gap
            keys[np.uint64(to)] = key
        gap //= 3


@ordered_kernel
def by_item(indptr: Ints, events: Records) -> Ints:
    """The places of each user's events, by item and then by time."""
    keys, spare = np.empty(len(events), np.int64), np.empty(_FEW_KEYS, np.int64)
    for user in range(len(indptr) - 1):
        for at in range(indptr[user], indptr[user + 1]):
            keys[at] = np.int64(events[at].item) << 32 | at
        _sort_keys(keys[indptr[user] : indptr[user + 1]], spare)
    for at in range(len(keys)):
        keys[at] &= _PLACE
    return keys


@ordered_kernel
def _rank_counts(values: Floats, strengths: Floats, keys: Ints, spare: Ints) -> None:
    """0.5 to 1.5, by each count's mid-rank among those over 0."""
    count, least, most = 0, np.inf, 0.0
    for at in range(len(values)):
        if values[at] > 0:
            keys[count] = np.int64(np.float32(values[at]).view(np.int32)) << 32 | at
            count, least, most = count + 1, min(least, values[at]), max(most, values[at])
    if least < most:
        _sort_keys(keys[:count], spare)
    first = 0
    for end in range(1, count + 1):
        if end == count or keys[end] >> 32 != keys[first] >> 32:
            for at in range(first, end):
                strengths[keys[at] & _PLACE] = 0.5 + (first + end) / 2 / count
            first = end


@ordered_kernel
def merge_pairs(
    indptr: Ints, events: Records, places: Ints, implicit: bool, like: float, wanted: int
) -> tuple[Ints, Ints, Floats, Floats, Ints]:
    """A sparse row for each user: its start, and the items, values, strengths and statuses.

    Counts add up, but never to under 0, and of ratings the latest holds. A return of all that was
    bought is a refusal, which stands until the item is had again. Only pairs with a status in
    `wanted` are kept. `places` is `by_item`.
    """
    starts, size, count = np.zeros(len(indptr), np.int64), len(events), 0
    items, statuses = np.empty(size, np.int32), np.empty(size, np.uint8)
    values, strengths = np.empty(size, np.float32), np.zeros(size, np.float32)
    keys, spare = np.empty(0, np.int64), np.empty(_FEW_KEYS, np.int64)
    for user in range(len(indptr) - 1):
        at, end = indptr[user], indptr[user + 1]
        while at < end:
            item, value, status = events[places[at]].item, 0.0, 0
            while at < end and events[places[at]].item == item:
                event = events[places[at]]
                at += 1
                if event.effect & REFUSED:
                    if implicit:
                        value = max(value + min(event.value, 0.0), 0.0)
                    if value == 0 or not implicit:
                        status |= REFUSED
                elif event.effect & SEEN or math.isnan(event.value):
                    status |= SEEN
                elif event.value > 0 or not implicit:
                    status = status & ~REFUSED | event.effect
                    value = value + event.value if implicit else event.value
                if implicit and value == 0:
                    status &= ~HAD
            if status & wanted:
                items[count], values[count], statuses[count] = item, value, status
                if status & HAD and not implicit:
                    strengths[count] = LIKED if values[count] >= np.float32(like) else NOT_LIKED
                count += 1
        first, starts[user + 1] = starts[user], count
        if implicit:
            keys = keys if len(keys) >= count - first else np.empty(2 * (count - first), np.int64)
            _rank_counts(values[first:count], strengths[first:count], keys, spare)
    return starts, items[:count], values[:count], strengths[:count], statuses[:count]
