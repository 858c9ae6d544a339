"""The structured arrays that the watcher's kernels share. Their fields are saved by name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]
Record = Any  # one element of such an array; in a kernel, its fields are attributes

# The seasonal terms, in the order in which each is taken from what the ones before it leave.
TIME_OF_DAY, KIND_OF_DAY, WEEKDAY, DAY_OF_MONTH, DAY_OF_YEAR = range(5)
TERMS = 5

# Views of one metric. The first three are in its own units, the others in deviations.
VALUE, RECENT, LASTING, RESIDUAL, LINKED, SLOW = range(6)
VIEWS = 6
HIGH, LOW = 0, 1  # a view's tail is number 2 * view + side
PEAKS = 8  # the highest blocks that a tail keeps; 16 and 32 follow real series more slowly

# Signals of one row, each with a threshold of its own. FLAGGED is the fitted detector's flag.
EXTREME, UNEXPECTED, TOGETHER, SUDDEN, FLAGGED = range(5)
SIGNALS, MEASURED = 5, 4
BINS = 288  # of the histogram of a signal's peaks

JUDGED, EMPTY, SEEN = range(3)  # what became of a row

# What the kernels report.
FROZE, WENT_BLANK, CAME_BACK, MOVED = range(4)  # of a metric
OPENED, WORSENED, CLOSED, FELL_SILENT, RETURNED, GONE = range(4, 10)  # of a group
NEWS = 10  # the place of a row's notes on metrics among the others
STEP_OVER = 11  # all that can open at this time has opened
Note = tuple[int, int, int, int, float, float, float]  # row, what, group, column, three numbers


def _struct(*numbers: str, **others: Any) -> np.dtype[np.void]:
    return np.dtype([*((name, np.float64) for name in numbers), *others.items()], align=True)


PLAN = _struct(
    "step",  # seconds between a group's rows
    "level_rate",  # the weight of a new row in the level
    "long_rate",  # and in what is remembered for weeks
    "peak_decay",  # of the remembered peaks, in each block
    "budget",  # false incidents in a second
    "first_day",  # of the calendar
    block=np.int64,  # rows
    settle=np.int64,  # rows after which a new level is the normal one
    is_series=np.int64,  # else rows are events, and only the fitted detector judges them
    slots=(np.int64, TERMS),  # of each seasonal term; 0 if it is not used
    share=(np.float64, MEASURED),  # of the budget
    least=(np.float64, MEASURED),  # threshold
)

COLUMN = _struct(
    "origin",  # with `floor`, as in `Scales`
    "floor",
    "least_change",
    "least_share",  # of the expected value
    is_logged=np.bool_,
    is_counter=np.bool_,
    pages=(np.uint8, 2),  # on each side
)

DAY = _struct(weekday=np.int16, of_month=np.int16, of_year=np.int16, is_holiday=np.bool_)

MUTE = _struct("start", "end", group=np.int64, column=np.int64)  # -1 for all

SERIES = _struct(
    "rows",
    # On the working scale.
    "level",
    "level_rows",  # that it rests on
    "scale",  # the mean size of a residual
    "linked_scale",  # and of what the links leave of it
    "residual",  # of the row before
    "run",  # rows in a row that are far out on one side; negative below
    "run_mean",
    "run_from",  # the level when the run began
    "shift",  # the latest change of level, while it may still be undone
    "shift_rows",
    "slow",
    "slow_before",  # the rows that are wild
    "leeway",  # by which a newcomer's first row may differ from the level that it inherits
    # In the metric's own units.
    "offset",  # the first value, and the changes of level since
    "mean",  # less the offset
    "variance",
    "recent",
    "recent_scale",
    "lasting",
    "previous",
    "quantum",  # the smallest step seen
    "total",  # a counter's last reading, and its time
    "total_at",
    "repeats",  # the share of rows that equal the one before
    "same",  # rows in a row that do
    "blanks",
    "tolerated_rows",
    "tolerated_run",
    is_count=np.bool_,  # small and whole, so that one more is no news
    is_stuck=np.bool_,
    is_wild=np.bool_,
    blocks=np.int32,
    in_block=np.int32,
    longest_same=(np.float32, 2),
    longest_blank=(np.float32, 2),
    tolerated=(np.float64, 2),  # the departure on each side that feedback has accepted
    hourly=(np.float32, 48),  # their relative size in each hour of a working day, then of a weekend
    visit_sum=(np.float64, TERMS),  # of the rows in the slot that each term is in
    visit_shift=(np.float64, TERMS),
    visit_rows=(np.float32, TERMS),
    along=(np.float64, TERMS),  # the sums of a regression of the residual on the term
    size=(np.float64, TERMS),
    weight=(np.float32, TERMS),
    peaks=(np.float32, (2 * VIEWS, PEAKS)),
    highest=(np.float32, 2 * VIEWS),  # in the block so far
    edge=(np.float32, 2 * VIEWS),
    sharpness=(np.float32, 2 * VIEWS),  # 1 / unit
)

GROUP = _struct(
    "rows",
    "age",  # seconds that the cycles have been learned for
    "seen",  # the time of its latest row
    "reported",  # and of its latest row with a value
    "step",
    longest_gap=(np.float64, 2),
    slot=(np.int64, TERMS),
    joint_mean=(np.float64, 2),  # of TOGETHER and SUDDEN
    joint_highest=(np.float64, 2),
    joint_peaks=(np.float32, (2, PEAKS)),
)

CELL = _struct(
    "value", "residual", "gap", "expected", "centre", "spread", "z", "before", "given", "carried"
)

VERDICT = _struct(
    "patience",  # seconds without a row after which the group is silent
    "step",
    status=np.int32,
    has_news=np.bool_,
    score=(np.float64, SIGNALS),
    seen_in=(np.int32, SIGNALS),  # the view
    column=(np.int32, SIGNALS),
    value=(np.float64, SIGNALS),
    centre=(np.float64, SIGNALS),  # what was expected, and how closely, on the working scale
    spread=(np.float64, SIGNALS),
    partner=np.int64,  # the metric that a LINKED view rests on most
    opened=np.float64,  # when the incident that the row is part of began; else NaN
)

ALARM = _struct(
    "reported",
    "patience",
    "step",
    "opened",  # NaN without an open incident
    "hot_at",  # the time of the incident's latest row
    "hot_rows",
    "calm_rows",
    "worst",  # its highest signal, over the threshold
    column=np.int64,  # at fault when it opened
    is_used=np.bool_,
    is_silent=np.bool_,
    highest=(np.float64, MEASURED),  # in the window so far
)

FLEET = _struct(
    "latest",  # the time of the latest row
    "now",  # the latest time at which silence was judged
    "resumed",  # when rows last came again after none had come at all
    "tick",  # the number of the step that `latest` is in
    "allowed",  # false incidents in the time that the histogram covers
    "due",  # groups that have not yet reported in this tick
    "live",
    is_waiting=np.bool_,  # something has opened since the last STEP_OVER
    threshold=(np.float64, SIGNALS),
    counts=(np.float64, (MEASURED, BINS)),
)
