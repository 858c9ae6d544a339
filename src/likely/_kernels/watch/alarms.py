"""From the groups' verdicts to the fleet's alarms, under one budget.

Each signal has a fading histogram of the groups' peaks, one for each window of time. Its threshold
is the lowest t for which

    peaks in (t, 2t] - peaks in (2t, 4t]  <=  its share of the false incidents allowed so far

The normal tail falls steeply, while real incidents come in every size. So the second term takes
the real ones out of the first, and a bad week does not deafen the next.
"""

import math

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.jit import ordered_kernel
from likely._kernels.watch import layout
from likely._kernels.watch.absence import LEAST_PATIENCE, rows_to_give_up
from likely._kernels.watch.layout import BINS, MEASURED, Note, Record, Records

_LOWEST, _BIN_RATIO = 0.05, 1.04  # the bins reach from 0.05 to 125
_OCTAVE = 18  # bins
_MOST_REAL = 8.0  # times the budget: more peaks than that are not all real
_SLACK = 1.0  # one peak too many is no proof that the budget is overspent
_MEMORY, _LEAST_PERIODS = 28 * 86_400.0, 12  # seconds, and false incidents
_AT_ONCE = 3  # groups that count in a window beyond the budget's; more would be one page
_STAYS_HOT = 0.6  # of the threshold
CALM_ROWS, _CALM_STEPS = 3, 12  # either ends an incident
_ECHO_ROWS, _ECHO_LIMIT = 24, 3.0  # so soon after, only a worse or a clear one is new


@ordered_kernel
def _is_too_low(counts: Floats, b: int, allowed: float, most: float) -> bool:
    near = far = every = 0.0
    for k in range(b, BINS - 1):
        every += counts[k]
        near += counts[k] * (k < b + _OCTAVE)
        far += counts[k] * (b + _OCTAVE <= k < b + 2 * _OCTAVE)
    return near - far > allowed or every > most


@ordered_kernel
def _close_window(fleet: Record, plan: Record, alarms: Records) -> None:
    seconds = plan.block * plan.step
    kept = math.exp(-seconds / max(_MEMORY, _LEAST_PERIODS / plan.budget))
    fleet.allowed = fleet.allowed * kept + plan.budget * seconds
    for signal in range(MEASURED):
        found, counts = np.zeros(BINS), fleet.counts[signal]
        for g in range(len(alarms)):
            peak = alarms[g].highest[signal]
            if peak > _LOWEST:
                found[int(min(math.log(peak / _LOWEST) / math.log(_BIN_RATIO), BINS - 1))] += 1
            alarms[g].highest[signal] = 0
        room = _AT_ONCE + 4 * plan.budget * seconds
        for b in range(BINS - 1, -1, -1):
            counts[b] = counts[b] * kept + min(found[b], room)
            room -= min(found[b], room)
        b = int(math.log(plan.least[signal] / _LOWEST) / math.log(_BIN_RATIO))
        allowed = plan.share[signal] * fleet.allowed + _SLACK
        while b < BINS - 1 and _is_too_low(counts, b, allowed, _MOST_REAL * (fleet.allowed + 1)):
            b += 1
        fleet.threshold[signal] = max(_LOWEST * _BIN_RATIO**b, plan.least[signal])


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
    is_echo = plan.is_series and alarm.calm_rows <= _ECHO_ROWS
    if not is_open and not (is_echo and worst <= min(alarm.worst, _ECHO_LIMIT)):
        for k in range(MEASURED):
            alarm.highest[k] = max(alarm.highest[k], verdict.score[k])
        if worst > 1:
            notes.append((i, layout.OPENED, g, signal, time, fleet.live, worst))
            fleet.is_waiting = True
            alarm.opened, alarm.worst, alarm.hot_rows, is_open = time, worst, 0, True
    if not is_open:
        return
    if worst > alarm.worst:
        notes.append((i, layout.WORSENED, g, signal, alarm.opened, 0.0, worst))
        alarm.worst = worst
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
