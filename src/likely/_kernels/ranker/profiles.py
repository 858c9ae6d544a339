"""What a history says of its user, and of each item in it, as the ranker's inputs.

An entry of a profile is one of the user's items. Its first cells are its weights as a source of
links, each of which sums to 1 over the user: in the whole history, lately, and in the last step.
"""

import math
from typing import NamedTuple

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.jit import ordered_kernel
from likely._kernels.ranker.events import HAD, IN_CART, NO_STEPS, REFUSED, SEEN, Records

EVER, LATELY, LAST, IS_RECENT = range(4)
FIRST_OWN = 4
OWNED, TIMES, FADED_TIMES, FREQUENCY, HABIT, CLOSENESS, RECENCY, RECENT_TIMES = range(4, 12)
STRENGTH, OVERDUE, INTENT, LOYALTY = range(12, 16)
ENTRY_CELLS = 16
STEPS, DISTINCT, LAST_SIZE, REPEAT_SHARE, ABSENCE, HAS_CART, USER_CELLS = range(7)
FIRST_TIME, LAST_TIME, LAST_KIND = range(3)
HORIZONS = 5  # the columns of sales: all time, and then ever shorter half-lives

_FADE, _SLOW_FADE = 0.75, 0.95  # for each step since: a few steps' memory, and a habit's
_RECENT_EVENTS, _RECENT_STEPS = 12, 4  # of items before both, only links by taste are worth a walk
_NEAR, _SEASON = 0.003, 0.1  # of the history's span: as good as now, and a purchase's half-life
_REMEMBERED = 256  # steps; past these both fades are as good as 0
_FADES = (_FADE ** np.arange(_REMEMBERED)).astype(np.float32)
_SLOW_FADES = (_SLOW_FADE ** np.arange(_REMEMBERED)).astype(np.float32)
_FADES[_FADES < 1e-9] = 0  # subnormal products are slow


class Profiles(NamedTuple):
    indptr: Ints
    items: Ints
    statuses: Ints
    entries: Floats  # x ENTRY_CELLS
    users: Floats  # x USER_CELLS
    moments: Ints  # for each entry: FIRST_TIME and LAST_TIME that it was had, and LAST_KIND


@ordered_kernel
def fill_profiles(
    indptr: Ints, events: Records, places: Ints, ago: Ints, kind_weights: Floats,
    starts: Ints, items: Ints, strengths: Floats, statuses: Ints,
    steps: int, implicit: bool, now: int, span: float,
) -> tuple[Floats, Floats, Ints]:  # fmt: skip
    """`starts` to `statuses` are the pairs of this log. Without a clock, `span` is 0."""
    entries = np.zeros((len(items), ENTRY_CELLS), np.float32)
    users = np.zeros((len(indptr) - 1, USER_CELLS), np.float32)
    moments = np.zeros((len(items), 3), np.int64)
    for user in range(len(users)):
        at, end = indptr[user], indptr[user + 1]
        if at == end:
            continue
        count, latest = ago[at] + 1, float(events[end - 1].time)
        recent = max(ago[max(end - _RECENT_EVENTS, at)], _RECENT_STEPS - 1)
        today, taken, ever, lately, last = max(float(now), latest), 0.0, 1e-9, 1e-9, 1e-9
        for entry in range(starts[user], starts[user + 1]):
            while events[places[at]].item != items[entry]:
                at += 1
            newest, oldest, touched, time, faded, in_last = -1, 0, 0, 0.0, 0.0, 0.0
            seen = 0.0
            while at < end and events[places[at]].item == items[entry]:
                event, since = events[places[at]], ago[places[at]]
                fade = _FADES[min(since, _REMEMBERED - 1)]
                at += 1
                if event.effect & REFUSED:
                    continue
                touched, time, moments[entry, LAST_KIND] = since, float(event.time), event.kind
                weight = 1.0
                if event.effect & SEEN or not statuses[entry] & HAD:
                    weight = kind_weights[event.kind]
                    entries[entry, INTENT] += weight * fade
                    seen = max(seen, weight)
                elif since == newest:
                    continue  # another line of the same order
                else:
                    if newest < 0:
                        oldest, moments[entry, FIRST_TIME] = since, event.time
                    newest, moments[entry, LAST_TIME] = since, event.time
                    entries[entry, INTENT] = 0
                    entries[entry, TIMES] += 1
                    entries[entry, FADED_TIMES] += fade
                    entries[entry, HABIT] += _SLOW_FADES[min(since, _REMEMBERED - 1)]
                    if span:
                        age = max(today - time, 0.0) / span
                        entries[entry, RECENT_TIMES] += np.exp2(-min(age / _SEASON, 30.0))
                faded += weight * fade
                in_last = max(in_last, weight * (since == 0))
            if statuses[entry] & REFUSED:
                continue
            times, strength = entries[entry, TIMES], strengths[entry]
            # Without an order of events to tell the three weights apart, the values do.
            keenness = strength**2 if times and (steps == NO_STEPS or not implicit) else 1.0
            repeats = math.sqrt(times) if steps != NO_STEPS and implicit else 1.0
            entries[entry, EVER] = strength * repeats if times else seen
            entries[entry, LATELY], entries[entry, LAST] = faded * keenness, in_last
            entries[entry, IS_RECENT] = touched <= recent
            entries[entry, OWNED], entries[entry, STRENGTH] = times > 0, strength
            entries[entry, FREQUENCY], entries[entry, CLOSENESS] = times / count, 1 / (1 + touched)
            entries[entry, LOYALTY] = max(times - 1, 0) / max(oldest, 1)
            if span:
                entries[entry, RECENCY] = 1 / (max(today - time, 0.0) / span + _NEAR)
                first, final = float(moments[entry, FIRST_TIME]), float(moments[entry, LAST_TIME])
                if final > first:  # the time since, in the user's usual gaps
                    usual = (final - first) / (times - 1) + _NEAR * span
                    entries[entry, OVERDUE] = (today - final) / usual
            ever, lately = ever + entries[entry, EVER], lately + entries[entry, LATELY]
            last, taken = last + in_last, taken + max(times, 1)
            users[user, DISTINCT] += 1
            if statuses[entry] & IN_CART:
                users[user, HAS_CART] = 1
        for entry in range(starts[user], starts[user + 1]):
            entries[entry, EVER] /= ever
            entries[entry, LATELY] /= lately
            entries[entry, LAST] /= last
        users[user, STEPS], users[user, LAST_SIZE] = count, last
        users[user, REPEAT_SHARE] = 1 - users[user, DISTINCT] / taken if taken else 0
        users[user, ABSENCE] = min((today - latest) / span, 1.0) if span else 0
    return entries, users, moments


@ordered_kernel
def sale_weights(
    indptr: Ints, events: Records, places: Ints, kind_weights: Floats, gap: float
) -> Floats:
    """What each event adds to its item's sales.

    One user's repeats count as far as they lie `gap` apart, so that nobody makes a trend alone.
    """
    weights = np.zeros(len(events))
    for user in range(len(indptr) - 1):
        for at in range(indptr[user], indptr[user + 1]):
            event = events[places[at]]
            if event.effect & REFUSED:
                continue
            weight = 1.0 if event.effect & HAD else kind_weights[event.kind]
            before = events[places[max(at - 1, 0)]]
            if at > indptr[user] and (before.item, before.effect) == (event.item, event.effect):
                weight *= -math.expm1((float(before.time) - float(event.time)) / gap)
            weights[places[at]] = weight
    return weights


@ordered_kernel
def add_fading(sums: Floats, items: Ints, weights: Floats, ages: Floats, rates: Floats) -> None:
    """sums[item, k] += weight * 2 ** -(rates[k] * age)"""
    for at in range(len(items)):
        for k in range(len(rates)):
            halvings = rates[k] * ages[at]
            if halvings < 60:  # past that it is lost in rounding
                sums[items[at], k] += weights[at] * np.exp2(-halvings)


@ordered_kernel
def fading(sums: Floats, factors: Floats) -> Floats:
    """`sums * factors`, which NumPy is slow to broadcast over rows so short."""
    out = np.empty_like(sums)
    for item in range(len(sums)):
        for k in range(HORIZONS):
            out[item, k] = sums[item, k] * factors[k]
    return out
