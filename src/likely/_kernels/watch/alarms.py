"""From the groups' verdicts to the fleet's alarms, under one budget.

Each signal has a fading histogram of the groups' peaks, one for each window of time. Its threshold
is the lowest t above which no more peaks have come than its share of the budget allows.

Real incidents are among those peaks. So where the counts below t fall steeply, by a ratio q from
one span of bins to the next, the normal tail is carried on instead, as a power law:

    false peaks above t = (peaks in the span below t) q / (1 - q)

What lies above that is taken for real, and a bad week does not deafen the next.
"""

import math

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.jit import ordered_kernel
from likely._kernels.watch import layout
from likely._kernels.watch.absence import LEAST_PATIENCE, rows_to_give_up
from likely._kernels.watch.layout import BINS, MEASURED, Note, Record, Records

_LOWEST, _BIN_RATIO = 0.05, 1.04  # the bins reach from 0.05 to 4,000
_SPAN = 9  # bins, or a factor of 1.4
_STEEP, _PEAKS_FOR_A_SLOPE = 0.35, 40  # a Gaussian's tail falls by 0.2, and a heavy one by over 0.5
# EXTREME has a sound threshold from the start, which only so many peaks too many can raise.
_SLACK = (9.0, 0.0, 0.0, 0.0)
# The others rest on counts alone, so they keep a margin until the counts cover enough periods of
# the budget. After so many, it has fallen to a factor of 2.
_PERIODS_TO_TRUST = (0.0, 14.0, 7.0, 7.0)
_FEW, _UNMISTAKABLE = 3, 8.0  # so many times as high as all but a few peaks is an incident anyway
_MEMORY, _LEAST_PERIODS = 28 * 86_400.0, 26  # seconds, and periods of the budget
_AT_ONCE, _TIMES_THE_BUDGET = 5, 4  # groups that count in a window; more would be one page
_STAYS_HOT = 0.7  # of the threshold
_PLAINLY_OUT = 3.0  # of UNEXPECTED
CALM_ROWS, _CALM_STEPS = 3, 12  # either ends an incident
# So soon after an incident, a new one must be worse, or this many times the threshold.
_ECHO_ROWS, _NO_ECHO, _NO_ECHO_ELSEWHERE = 24, 3.0, 1.5  # in its column, and in another


@ordered_kernel
def _bin_of(peak: float) -> int:
    return int(min(math.log(peak / _LOWEST) / math.log(_BIN_RATIO), BINS - 1))


@ordered_kernel
def threshold_for(counts: Floats, least: float, allowed: float, margin: float) -> float:
    first, by_rank = _bin_of(least), math.inf
    above, tail, fall = counts[first:].sum(), math.inf, 1.0
    for b in range(first, BINS):
        level = max(_LOWEST * _BIN_RATIO**b, least)
        if above <= allowed or b == BINS - 1:
            by_rank = min(by_rank, level * margin)
        if level >= by_rank:
            break
        middle = max(b - _SPAN, 0)
        lower, upper = counts[max(middle - _SPAN, 0) : middle].sum(), counts[middle:b].sum()
        ratio = (upper + 2) / (lower + 2)  # two peaks more in each, as few say little
        tail *= fall
        if lower > _PEAKS_FOR_A_SLOPE and ratio < _STEEP:
            beyond = (upper + 1) * ratio / (1 - ratio)
            if beyond < tail:
                tail, fall = beyond, ratio ** (1 / _SPAN)
        if tail <= allowed:
            return float(level)
        above -= counts[b]
    return float(by_rank)


@ordered_kernel
def _close_window(fleet: Record, plan: Record, alarms: Records) -> None:
    seconds = plan.block * plan.step
    kept = math.exp(-seconds / max(_MEMORY, _LEAST_PERIODS / plan.budget))
    fleet.allowed = fleet.allowed * kept + plan.budget * seconds
    for signal in range(MEASURED):
        if not plan.share[signal]:
            continue
        found, counts = np.zeros(BINS), fleet.counts[signal]
        for g in range(len(alarms)):
            if alarms[g].highest[signal] > _LOWEST:
                found[_bin_of(alarms[g].highest[signal])] += 1
            alarms[g].highest[signal] = 0
        room = _AT_ONCE + _TIMES_THE_BUDGET * plan.budget * seconds
        for b in range(BINS - 1, -1, -1):
            counts[b] = counts[b] * kept + min(found[b], room)
            room -= min(found[b], room)
        allowed = plan.share[signal] * fleet.allowed + _SLACK[signal]
        margin = 1 + (_PERIODS_TO_TRUST[signal] / (fleet.allowed + 1)) ** 3
        least = plan.least[signal]
        most = _UNMISTAKABLE * threshold_for(counts, least, allowed + _FEW, 1.0)
        fleet.threshold[signal] = min(threshold_for(counts, least, allowed, margin), most)


@ordered_kernel
def _close(alarm: Record, row: int, g: int, notes: list[Note]) -> None:
    notes.append((row, layout.CLOSED, g, -1, alarm.opened, alarm.hot_at, alarm.hot_rows))
    alarm.opened = math.nan


@ordered_kernel
def _end_step(fleet: Record, row: int, notes: list[Note]) -> None:
    if fleet.is_waiting:
        notes.append((row, layout.STEP_OVER, -1, -1, fleet.live, 0.0, 0.0))
        fleet.is_waiting = False


@ordered_kernel
def _excused_until(mutes: Records, g: int, now: float) -> float:
    until = -math.inf
    for k in range(len(mutes)):
        m = mutes[k]
        if m.start <= now and m.column < 0 and m.group in (-1, g):
            until = max(until, m.end)
    return until


@ordered_kernel
def _call_the_roll(
    fleet: Record,
    plan: Record,
    alarms: Records,
    mutes: Records,
    now: float,
    row: int,
    notes: list[Note],
) -> None:
    _end_step(fleet, row, notes)
    fleet.now, fleet.live = max(fleet.now, now), 0
    for g in range(len(alarms)):
        alarm = alarms[g]
        if not alarm.is_used:
            continue
        if alarm.opened == alarm.opened and now - alarm.hot_at > _CALM_STEPS * max(
            alarm.step, (alarm.reported - alarm.hot_at) / 2
        ):
            _close(alarm, row, g, notes)
        excused = _excused_until(mutes, g, now)
        is_late = (
            plan.is_series and now - max(alarm.reported, fleet.resumed, excused) > alarm.patience
        )
        if alarm.is_silent and now - alarm.reported > rows_to_give_up(plan.step) * plan.step:
            notes.append((row, layout.GONE, g, -1, alarm.reported, now, 0.0))
            alarm.is_used = alarm.is_silent = False
        elif is_late and not alarm.is_silent:
            notes.append((row, layout.FELL_SILENT, g, -1, alarm.reported, now, alarm.step))
            alarm.is_silent = fleet.is_waiting = True
        elif alarm.is_silent and excused >= now:
            notes.append((row, layout.RETURNED, g, -1, alarm.reported, now, 0.0))
            alarm.is_silent = False
        fleet.live += alarm.is_used and not alarm.is_silent
    _end_step(fleet, row, notes)


@ordered_kernel
def call_the_roll(
    fleets: Records, plans: Records, alarms: Records, mutes: Records, now: float
) -> list[Note]:
    """Note the groups that are silent at `now`, though no row has come."""
    notes = [(0, 0, 0, 0, 0.0, 0.0, 0.0) for _ in range(0)]
    _call_the_roll(fleets[0], plans[0], alarms, mutes, now, 0, notes)
    return notes


@ordered_kernel
def _advance(
    fleet: Record,
    plan: Record,
    alarms: Records,
    mutes: Records,
    time: float,
    row: int,
    notes: list[Note],
) -> None:
    if time - fleet.latest > LEAST_PATIENCE * plan.step:  # the gap was the input's, not a group's
        fleet.resumed = time
    fleet.latest, tick = time, np.floor(time / plan.step)
    if tick > fleet.tick:
        if plan.is_series and tick // plan.block > fleet.tick // plan.block:
            _close_window(fleet, plan, alarms)
        fleet.tick = tick
        _call_the_roll(fleet, plan, alarms, mutes, time, row, notes)
        fleet.due = fleet.live


@ordered_kernel
def _judge(
    fleet: Record,
    plan: Record,
    alarm: Record,
    verdict: Record,
    time: float,
    i: int,
    g: int,
    notes: list[Note],
) -> None:
    is_open = alarm.opened == alarm.opened
    worst, signal = 0.0, 0
    for k in range(layout.SIGNALS):
        ratio = verdict.score[k] / fleet.threshold[k]
        if ratio > worst:
            worst, signal = ratio, k
    if worst > 1 and signal in (layout.TOGETHER, layout.SUDDEN):
        for k in (layout.EXTREME, layout.UNEXPECTED):  # one metric is the plainer reason
            signal = k if verdict.score[k] > fleet.threshold[k] else signal
    alarm.calm_rows += 1
    is_elsewhere = signal <= layout.UNEXPECTED and verdict.column[signal] != alarm.column
    clear = min(alarm.worst, _NO_ECHO_ELSEWHERE if is_elsewhere else _NO_ECHO)
    is_echo = plan.is_series and alarm.calm_rows <= _ECHO_ROWS and worst <= clear
    if not is_open and not is_echo:
        for k in range(MEASURED):
            alarm.highest[k] = max(alarm.highest[k], verdict.score[k])
        if worst > 1:
            notes.append((i, layout.OPENED, g, signal, time, fleet.live, worst))
            fleet.is_waiting, alarm.column = True, verdict.column[signal]
            alarm.opened, alarm.worst, alarm.hot_rows, is_open = time, worst, 0, True
    if not is_open:
        return
    if worst > alarm.worst:
        notes.append((i, layout.WORSENED, g, signal, alarm.opened, 0.0, worst))
        alarm.worst = worst
    # However strict the budget, an incident goes on while its rows are plainly out.
    worst = max(worst, verdict.score[layout.UNEXPECTED] / _PLAINLY_OUT)
    if worst > 1:
        alarm.hot_at, verdict.opened = time, alarm.opened
        alarm.hot_rows += 1
    if worst > _STAYS_HOT:
        alarm.calm_rows = 0
    elif alarm.calm_rows >= CALM_ROWS:
        _close(alarm, i, g, notes)


@ordered_kernel
def raise_alarms(
    times: Floats,
    codes: Ints,
    verdicts: Records,
    fleets: Records,
    plans: Records,
    alarms: Records,
    mutes: Records,
) -> list[Note]:
    """Note each incident that opens, worsens or closes. The first two name their signal."""
    fleet, plan = fleets[0], plans[0]
    notes = [(0, 0, 0, 0, 0.0, 0.0, 0.0) for _ in range(0)]
    for i in range(len(codes)):
        g, time, verdict = int(codes[i]), times[i, 0], verdicts[i]
        alarm, verdict.opened = alarms[g], math.nan
        if verdict.status != layout.SEEN and time > fleet.latest:
            _advance(fleet, plan, alarms, mutes, time, i, notes)
        if verdict.status != layout.JUDGED:
            continue
        if alarm.is_used and not alarm.is_silent:
            fleet.due -= alarm.reported < fleet.tick * plan.step <= time
        if alarm.is_silent and fleet.now - time <= verdict.patience:
            notes.append((i, layout.RETURNED, g, -1, alarm.reported, time, 0.0))
            alarm.is_silent = False
        alarm.reported, alarm.patience, alarm.step = time, verdict.patience, verdict.step
        alarm.is_used = True
        if verdict.has_news:
            notes.append((i, layout.NEWS, g, -1, time, fleet.live, 0.0))
            fleet.is_waiting = True
        _judge(fleet, plan, alarm, verdict, time, i, g, notes)
        if fleet.due <= 0:
            _end_step(fleet, i, notes)
    return notes
