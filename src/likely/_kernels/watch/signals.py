"""Judge each row by its group's earlier rows, then learn from it. No group reads another's state.

With g the distance from what was expected, c the distance from the recent mean, and d the step
from the row before, a row has four signals:

    EXTREME     the largest excess of any metric's value, c, or running mean of g
    UNEXPECTED  the largest squared ratio of any g in deviations: alone, given the others and
                its own last one, or as a slow mean
    TOGETHER    sum of log(1 + min(g, c)^2 / s^2) over the metrics, without its largest term
    SUDDEN      the same of d

The logarithm, a Cauchy density, lets several metrics that move a little outweigh one that is wild.
"""

import math

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.jit import kernel, ordered_kernel
from likely._kernels.watch import layout
from likely._kernels.watch.absence import NO_NEWS, note_absence, note_gap, rate_of
from likely._kernels.watch.forecast import (
    SATURDAY,
    SECONDS_IN_A_DAY,
    SUNDAY,
    clipped,
    end_visit,
    from_working,
    hourly_factor,
    learn_level,
    learn_term,
    settled_shift,
    slot_of,
    to_working,
    undoes_shift,
    weigh_terms,
)
from likely._kernels.watch.layout import Note, Record, Records
from likely._kernels.watch.peaks import QUANTUM_SPREAD, WARM_BLOCKS, close_block
from likely._kernels.watch.views import (
    add_joint_terms,
    judge_joint,
    judge_views,
    learn_views,
    restart_views,
)

_LARGEST = 1e18  # so that sums of squares fit the tables' precision
_EARLY = 0.25  # of a step: a row stamped this early belongs to the coming slot
_LEAST_SPREAD = 0.03  # of the metric's whole deviation
_LINK_RATE, _LINK_CLIP = 0.1, 10.0
_LINK_DAMPING = (
    10.0  # added to each z squared, so that small rows do not teach as much as large ones
)


@ordered_kernel
def _is_muted(mutes: Records, time: float, g: int, j: int) -> bool:
    for k in range(len(mutes)):
        m = mutes[k]
        if m.start <= time <= m.end and m.group in (-1, g) and m.column in (-1, j):
            return True
    return False


@kernel
def _given_the_others(links: Floats, g: int, z: Floats, cells: Records) -> None:
    """Regress each residual on the row's others and on its own last one, by normalised LMS."""
    width, norm = len(z), len(z) * _LINK_DAMPING
    for k in range(width):
        norm += z[k] * z[k]
    for j in range(width):
        cell, own = cells[j], z[j]
        if cell.value != cell.value:
            continue
        z[j], given = cell.before, np.float32(0)
        for k in range(width):
            given += links[g, j, k] * z[k]
        cell.given, cell.carried = given, links[g, j, j] * cell.before
        if abs(own) < _LINK_CLIP:
            error = np.float32(_LINK_RATE * (own - given) / (norm + cell.before**2))
            for k in range(width):
                links[g, j, k] += error * z[k]
        z[j] = own


@ordered_kernel
def _partner(links: Floats, g: int, j: int, z: Floats, cells: Records) -> int:
    """The metric that moved the expectation of metric j most; j itself for its last row."""
    partner, most = j, 0.0
    for k in range(links.shape[1]):
        part = abs(links[g, j, k] * (cells[j].before if k == j else z[k]))
        if part > most:
            partner, most = k, part
    return partner


@ordered_kernel
def _fill(cell: Record, s: Record, column: Record, x: float, centre: float, hour: int) -> None:
    cell.residual, cell.centre, cell.expected = x - centre, centre, from_working(column, centre)
    cell.gap, cell.given, cell.carried = cell.value - cell.expected, 0.0, 0.0
    least = max(_LEAST_SPREAD * math.sqrt(s.variance), QUANTUM_SPREAD * s.quantum)
    if column.is_logged:
        least /= max(cell.expected - column.origin, column.floor)
    cell.spread = max(s.scale * hourly_factor(s, hour), least)
    cell.z = cell.residual / cell.spread if cell.spread > 0 else 0.0
    cell.before = clipped(s.residual / cell.spread, _LINK_CLIP) if cell.spread > 0 else 0.0


@ordered_kernel
def judge_rows(
    values: Floats,
    times: Floats,
    codes: Ints,
    plans: Records,
    columns: Records,
    calendar: Records,
    mutes: Records,
    groups: Records,
    series: Records,
    tables: Floats,
    links: Floats,
    verdicts: Records,
    forecasts: Floats,
) -> list[Note]:
    """Fill `verdicts`, and note the metrics that stick, come back or move to a new level.

    `forecasts`, unless it is empty, gets the value, centre and spread of each cell that is judged.
    """
    plan, width = plans[0], series.shape[1]
    cells, z = np.empty(width, layout.CELL), np.empty(width, np.float32)
    slots, rest_slots = np.empty(layout.TERMS, np.int64), np.empty(layout.TERMS, np.int64)
    joint, notes = np.empty((2, 3)), [(0, 0, 0, 0, 0.0, 0.0, 0.0) for _ in range(0)]
    for i in range(len(codes)):
        g, time, verdict = codes[i], times[i, 0], verdicts[i]
        group, verdict.has_news = groups[g], False
        for signal in range(layout.MEASURED):
            verdict.score[signal] = 0
        if time < group.seen or (time == group.seen and plan.is_series):
            verdict.status = layout.SEEN
            continue
        group.seen, verdict.status = time, layout.EMPTY if width else layout.JUDGED
        for j in range(width):
            if values[i, j] == values[i, j]:
                verdict.status = layout.JUDGED
        if verdict.status == layout.EMPTY:
            continue
        verdict.patience, verdict.step = note_gap(group, plan, time), group.step
        group.rows += 1
        if not width:
            continue

        days = (times[i, 1] + min(_EARLY * plan.step, 60)) / SECONDS_IN_A_DAY
        day, part = calendar[int(math.floor(days) - plan.first_day)], days % 1
        hour = min(int(24 * part), 23) if plan.step < SECONDS_IN_A_DAY else 0
        hour += 24 * (day.weekday >= SATURDAY)
        for term in range(layout.TERMS):
            slots[term] = slot_of(plan, term, day, day.weekday, part)
            if day.is_holiday:
                rest_slots[term] = slot_of(plan, term, day, SUNDAY, part)
            if slots[term] != group.slot[term]:
                end_visit(series, tables, g, term, group.slot[term], group.age)
                group.slot[term] = slots[term]

        for j in range(width):
            s, column, cell, value = series[g, j], columns[j], cells[j], values[i, j]
            cell.value, z[j] = math.nan, 0
            if len(mutes) and _is_muted(mutes, time, g, j):
                s.total = math.nan
                continue
            if value == value:
                value = clipped(value, _LARGEST)
            news = note_absence(s, plan, value, s.total if column.is_counter else s.previous)
            if news != NO_NEWS:
                notes.append((i, news, int(g), j, value, max(s.blanks, s.same + 1), 0.0))
                verdict.has_news = True
            if column.is_counter and value == value:
                value = rate_of(s, value, time)
            if s.is_stuck or value != value:
                continue
            cell.value, x = value, to_working(column, value)
            cycle = at_rest = 0.0
            for term in range(layout.TERMS):
                if slots[term] >= 0:
                    predicted = tables[g, slots[term], j, 0]
                    if day.is_holiday:
                        at_rest += s.weight[term] * tables[g, rest_slots[term], j, 0]
                    elif s.rows:
                        learn_term(s, plan, term, x - s.level - cycle, predicted)
                    cycle += s.weight[term] * predicted
            if not s.rows:
                s.level, s.offset, s.recent, s.previous = x - cycle, value, value, value
            elif s.leeway:  # a newcomer may differ as much as its family's members do
                moved = clipped(x - s.level - cycle, s.leeway)
                restart_views(s, column, cycle, moved, value)
                s.leeway = s.level_rows = 0
            if undoes_shift(s, x - s.level - cycle):
                restart_views(s, column, cycle, -s.shift, value)
            if day.is_holiday:  # some holidays are kept and some are not
                cycle = min(max(x - s.level, min(cycle, at_rest)), max(cycle, at_rest))
            _fill(cell, s, column, x, s.level + cycle, hour)
            z[j] = clipped(cell.z, _LINK_CLIP)
            if len(forecasts):
                forecasts[i, j, 0] = value
                if s.blocks >= WARM_BLOCKS:
                    forecasts[i, j, 1], forecasts[i, j, 2] = cell.centre, cell.spread
        if links.shape[1]:
            _given_the_others(links, g, z, cells)

        joint[:] = 0
        for j in range(width):
            s, column, cell = series[g, j], columns[j], cells[j]
            if cell.value != cell.value:
                continue
            matters = judge_views(s, plan, column, cell, j, day.is_holiday, verdict)
            if width > 1 and matters and s.blocks >= WARM_BLOCKS:
                add_joint_terms(s, cell, j, joint, verdict)
            learn_views(s, plan, cell)
            if not day.is_holiday:
                learn_level(s, plan, hour, cell)
                shift = settled_shift(s, plan, cell.residual, cell.spread)
                if shift:
                    before = from_working(column, cell.centre - s.level + s.run_from)
                    after = from_working(column, cell.centre + shift)
                    if s.quantum:  # else only its forecast has moved
                        notes.append((i, layout.MOVED, int(g), j, before, after, 0.0))
                        verdict.has_news = True
                    whole = shift + s.level - s.run_from
                    restart_views(s, column, cell.centre - s.level, shift, cell.value)
                    s.shift = whole
            if s.in_block >= plan.block:
                close_block(s, plan)
                weigh_terms(s)
        if width > 1:
            judge_joint(group, plan, joint, day.is_holiday, verdict)
        if verdict.score[layout.UNEXPECTED] and verdict.seen_in[layout.UNEXPECTED] == layout.LINKED:
            verdict.partner = _partner(links, g, verdict.column[layout.UNEXPECTED], z, cells)
    return notes
