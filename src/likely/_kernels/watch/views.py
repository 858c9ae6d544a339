"""The views of one cell, and the sums over a row's cells, as `signals` defines them."""

import math

from likely._arrays import Floats
from likely._kernels.jit import ordered_kernel
from likely._kernels.watch.forecast import CLIP, FIRST_ROWS, clipped, from_working
from likely._kernels.watch.layout import (
    EXTREME,
    HIGH,
    LASTING,
    LINKED,
    LOW,
    RECENT,
    RESIDUAL,
    SLOW,
    TOGETHER,
    UNEXPECTED,
    VALUE,
    Record,
)
from likely._kernels.watch.peaks import WARM_BLOCKS, insert_peak, peaks_in_use

_RECENT_RATE = 0.011  # a half-life of 64 rows
_LASTING_ROWS, _SLOW_ROWS = 16.0, 64.0
_WILD, _WILD_RATIO = 2.0, 1.4  # the excess, and the ratio, of a row that is an incident by itself
_PLAIN = 3.0  # the score of a cell that is plainly out by itself
_LEAST_RATIO = 0.45  # a lower one is far under any threshold
# A record value is none if the forecast foresaw all but this share of it, or this many residuals.
_FORESEEN, _FORESEEN_RESIDUALS = 0.35, 2.5
_LEAST_LINKED_SHARE = 0.1  # of a residual, that the links are taken to leave
_HOLIDAY = 0.25  # of its score: a holiday is like no other day
_LEARNED_UNITS = 4.0  # beyond the highest peak, of which the means and the variance take notice
_NOISES = 2.0  # a metric's part in the joint signals is measured by these, and its whole deviation
_LARGEST_TERM = 400.0  # of z squared
_LEAST_JOINT_EDGE = 0.1


@ordered_kernel
def _blame(verdict: Record, signal: int, view: int, j: int, cell: Record) -> None:
    verdict.seen_in[signal], verdict.column[signal] = view, j
    verdict.value[signal], verdict.centre[signal] = cell.value, cell.centre
    verdict.spread[signal] = cell.spread


@ordered_kernel
def _matters(s: Record, column: Record, gap: float, expected: float) -> bool:
    """Whether the operator wants to hear of such a departure."""
    side, size = HIGH if gap > 0 else LOW, abs(gap)
    if not column.pages[side] or size < max(
        column.least_change, column.least_share * abs(expected)
    ):
        return False
    return not (size < s.tolerated[side] and s.tolerated_run <= s.tolerated_rows)


@ordered_kernel
def _excess(s: Record, view: int, v: float, learns: bool) -> float:
    if learns:
        s.highest[2 * view] = max(s.highest[2 * view], v)
        s.highest[2 * view + 1] = max(s.highest[2 * view + 1], -v)
    high = (v - s.edge[2 * view]) * s.sharpness[2 * view]
    return float(max(high, (-v - s.edge[2 * view + 1]) * s.sharpness[2 * view + 1]))


@ordered_kernel
def judge_views(
    s: Record, plan: Record, column: Record, cell: Record, j: int, is_holiday: bool, verdict: Record
) -> bool:
    """Raise the row's signals to this cell's. Says whether its departure matters at all."""
    learns = abs(s.run) <= plan.block and not is_holiday and s.rows >= FIRST_ROWS
    s.in_block += learns
    change, linked = cell.value - s.recent, cell.z - cell.given
    # The way back from a departure is not a second one.
    afresh = linked + cell.carried
    linked = clipped(linked, 2 * abs(afresh)) if linked * afresh > 0 else 0.0
    share = max(s.linked_scale / s.scale, _LEAST_LINKED_SHARE) if s.scale > 0 else 1.0
    value = _excess(s, VALUE, cell.value - s.offset, learns)
    recent = _excess(s, RECENT, change, learns)
    residual = _excess(s, RESIDUAL, cell.z, learns)
    given = _excess(s, LINKED, linked / share, learns)
    is_over = residual < 0 and (recent < 0 or change * s.lasting < 0)
    if s.is_wild and is_over:  # it must not linger in the means
        s.lasting, s.slow, s.is_wild = 0.0, s.slow_before, False
    elif (
        not s.is_wild
        and s.blocks >= WARM_BLOCKS
        and (residual > _WILD_RATIO - 1 or min(value, recent) > _WILD)
    ):
        s.is_wild, s.slow_before = True, s.slow
    s.tolerated_run = s.tolerated_run + 1 if max(residual, recent) > 0 else 0
    matters = _matters(s, column, cell.gap, cell.expected)
    if not is_holiday and (matters or not s.tolerated_rows or not s.tolerated_run):
        s.lasting += (cell.gap - s.lasting) / _LASTING_ROWS
        s.slow += (clipped(cell.z, CLIP) - s.slow) / _SLOW_ROWS
    lasting, slow = _excess(s, LASTING, s.lasting, learns), _excess(s, SLOW, s.slow, learns)
    residual, given, slow = residual + 1, given + 1, slow + 1
    is_usual = max(value, recent, lasting) <= 0 and max(residual, given, slow) < _LEAST_RATIO
    # A metric that has never moved has no spread to excuse a cycle borrowed from its peers.
    if not s.quantum and cell.value == s.previous:
        return False
    if s.blocks < WARM_BLOCKS or is_usual:
        return matters

    foreseen = abs(cell.gap) < _FORESEEN * abs(change) or abs(cell.z) < _FORESEEN_RESIDUALS
    if foreseen or not matters:
        value = recent = 0.0
    if not s.is_count:  # a Gaussian's surprise grows with the square, and a count's does not
        residual, given = residual**2, given**2
    scores = (value, recent, lasting, residual * matters, given, slow**2)
    for k in range(len(scores)):
        view, signal, score = k, EXTREME if k < RESIDUAL else UNEXPECTED, scores[k]
        score *= _HOLIDAY if is_holiday else 1.0
        if score <= verdict.score[signal]:
            continue
        # That a cell is far out by itself is a plainer reason than its links.
        if view == LINKED and residual > _PLAIN and matters:
            view = RESIDUAL
        centre, spread, gap = cell.centre, cell.spread, s.lasting
        if view == LINKED:
            centre += cell.given * spread
            gap = cell.value - from_working(column, centre)
            spread *= share
        elif view == SLOW:
            gap = from_working(column, centre + s.slow * spread) - cell.expected
        is_mean = view in (LASTING, SLOW)
        if (is_mean or view == LINKED) and not _matters(s, column, gap, cell.expected):
            continue
        verdict.score[signal] = score
        _blame(verdict, signal, view, j, cell)
        verdict.centre[signal], verdict.spread[signal] = centre, spread
        if is_mean and not s.is_wild:
            verdict.value[signal] = cell.expected + gap
        elif is_mean:
            verdict.seen_in[signal] = RESIDUAL
    return matters


@ordered_kernel
def add_joint_terms(s: Record, cell: Record, j: int, joint: Floats, verdict: Record) -> None:
    """`joint` has a row for each signal: the sum, its largest term, and that term's z squared."""
    unit = _NOISES * s.recent_scale + math.sqrt(s.variance) + s.quantum
    if unit <= 0:
        return
    change = abs(cell.value - s.recent)
    # The step back from a spike is not a second one.
    moves = min(abs(cell.gap), change), min(abs(cell.value - s.previous), 2 * change)
    for k in range(2):
        square = (moves[k] / unit) ** 2
        term = math.log1p(min(square, _LARGEST_TERM))
        joint[k, 0] += term
        if square > joint[k, 2]:
            joint[k, 1], joint[k, 2] = term, square
            _blame(verdict, TOGETHER + k, RESIDUAL, j, cell)


@ordered_kernel
def judge_joint(
    group: Record, plan: Record, joint: Floats, is_holiday: bool, verdict: Record
) -> None:
    """Each sum above its mean, in units of how far the group's peaks have been above it."""
    blocks = group.rows // plan.block - WARM_BLOCKS
    if blocks < 0:
        return
    used = peaks_in_use(blocks)
    for k in range(2):
        total, centre = joint[k, 0] - joint[k, 1], group.joint_mean[k]
        peak = group.joint_peaks[k, used - 1]
        if blocks >= WARM_BLOCKS and total > centre:
            score = (total - centre) / (max(peak - centre, 0) + _LEAST_JOINT_EDGE)
            verdict.score[TOGETHER + k] = score * (_HOLIDAY if is_holiday else 1.0)
        rate = max(plan.long_rate, 1 / (group.rows + 1 - WARM_BLOCKS * plan.block))
        group.joint_mean[k] += rate * (total - centre)
        group.joint_highest[k] = max(group.joint_highest[k], total)
        if (group.rows + 1) % plan.block == 0:
            insert_peak(group.joint_peaks, k, group.joint_highest[k], centre, plan.peak_decay)
            group.joint_highest[k] = 0


@ordered_kernel
def learn_views(s: Record, plan: Record, cell: Record) -> None:
    s.rows += 1
    step = abs(cell.value - s.previous)
    if step > 0 and not 0 < s.quantum < step:
        s.quantum = step
    s.previous = cell.value
    change, away = cell.value - s.recent, cell.value - s.offset - s.mean
    if s.blocks >= WARM_BLOCKS and s.variance > 0:
        tail = 2 * RECENT + (change < 0)
        limit = s.peaks[tail, 0] + _LEARNED_UNITS / s.sharpness[tail]
        change, away = clipped(change, limit), clipped(away, limit + abs(away - change))
        s.lasting = clipped(s.lasting, 2 * limit + abs(cell.value - cell.gap - s.recent))
    rate = max(_RECENT_RATE, 1 / s.rows)
    s.recent += rate * change
    if abs(s.run) <= FIRST_ROWS:
        most = 2 * CLIP * s.recent_scale + s.quantum if s.rows > FIRST_ROWS else math.inf
        s.recent_scale += rate * (min(abs(change), most) - s.recent_scale)
    rate = max(plan.long_rate, 1 / s.rows)
    s.mean += rate * away
    s.variance += rate * (away**2 - s.variance)


@ordered_kernel
def restart_views(s: Record, column: Record, cycle: float, shift: float, value: float) -> None:
    """The level has moved by `shift`, and `value` is the first to be judged by the new one."""
    before = from_working(column, s.level + cycle)
    s.level += shift
    after = from_working(column, s.level + cycle)
    s.offset += after - before
    s.level_rows = FIRST_ROWS
    s.recent, s.previous, s.is_wild = after, value, False
    s.residual = s.lasting = s.slow = s.run = s.shift = s.shift_rows = 0
