"""What is absent: a gap in time, a blank or an unchanged value that outlasts any that is usual.

Usual is the second longest so far, so that one outage is not learned and a habit is.
"""

import math

from likely._arrays import Floats
from likely._kernels.jit import ordered_kernel
from likely._kernels.watch.layout import CAME_BACK, FROZE, WENT_BLANK, Record

NO_NEWS = -1
LEAST_PATIENCE = 3.5  # steps: two lost rows are no outage
_TIMES_THE_USUAL = 2.0
_TIMES_THE_USUAL_RUN = 3.0
_LEAST_BLANKS, _LEAST_SAME = 5, 12  # rows
_MOST_REPEATS = 0.25  # then 12 equal rows in a row come by chance once in 17 million
_ROWS_TO_KNOW = 48
_STEP_RATE = 0.02
_MOST_STEP_GROWTH = 1.5
GIVEN_UP_AFTER = 7 * 86_400.0  # seconds; what has been absent for so long is gone for good
_LEAST_ROWS_TO_GIVE_UP = 30


@ordered_kernel
def note_length(longest: Floats, length: float, fading: float) -> None:
    """`longest` holds the two longest, which fade with each row that passes."""
    kept = max(1 - fading, 0.5)
    first, second = longest[0] * kept, longest[1] * kept
    longest[0], longest[1] = max(first, length), max(second, min(first, length))


@ordered_kernel
def note_gap(group: Record, plan: Record, time: float) -> float:
    """Learn a group's pace, and give the seconds without a row after which it is silent."""
    gap = time - group.reported
    group.reported = time
    if 0 < gap < math.inf:
        group.age += min(gap, LEAST_PATIENCE * group.step)
        rate = max(_STEP_RATE, 1 / (group.rows + 1))
        most = gap if group.rows == 1 else _MOST_STEP_GROWTH * group.step
        group.step += rate * (min(gap, most) - group.step)
        note_length(group.longest_gap, gap, plan.long_rate / 4)
    usual = group.longest_gap[0 if group.rows < _ROWS_TO_KNOW else 1]
    return float(max(LEAST_PATIENCE * group.step, _TIMES_THE_USUAL * usual))


@ordered_kernel
def rows_to_give_up(step: float) -> float:
    return max(GIVEN_UP_AFTER / step, _LEAST_ROWS_TO_GIVE_UP)


@ordered_kernel
def note_absence(s: Record, plan: Record, value: float, last: float) -> int:
    """Count the rows that are blank, or equal to `last`. Says if the metric stuck or came back."""
    is_blank, is_same = value != value, value == last
    if is_blank:
        s.blanks += 1
    elif s.blanks:
        note_length(s.longest_blank, s.blanks, 0.0)
        s.blanks = 0
    if is_same:
        s.same += 1
    elif s.same and not is_blank:
        note_length(s.longest_same, s.same, 0.0)
        s.same = 0
    if s.is_stuck:
        is_gone = max(s.blanks, s.same) > rows_to_give_up(plan.step)
        if (is_blank or s.same) and not is_gone:
            return NO_NEWS
        if is_gone:
            (s.longest_blank if is_blank else s.longest_same)[:] = math.inf
        s.is_stuck = False
        return CAME_BACK
    if is_blank:
        usual = _TIMES_THE_USUAL_RUN * s.longest_blank[1]
        s.is_stuck = s.rows > _ROWS_TO_KNOW and s.blanks > max(_LEAST_BLANKS - 1, usual)
        return WENT_BLANK if s.is_stuck else NO_NEWS
    s.repeats += max(plan.long_rate, 1 / (s.rows + 1)) * (is_same - s.repeats)
    if s.same >= _LEAST_SAME and s.rows > _ROWS_TO_KNOW and s.repeats < _MOST_REPEATS:
        s.is_stuck = s.same > _TIMES_THE_USUAL_RUN * s.longest_same[1]
    return FROZE if s.is_stuck else NO_NEWS


@ordered_kernel
def rate_of(s: Record, total: float, time: float) -> float:
    """A counter's increase in a second. NaN across a reset, since it is not known when that was."""
    rate = (total - s.total) / (time - s.total_at)
    s.total, s.total_at = total, time
    return float(rate) if rate >= 0 else math.nan
