"""What a metric is expected to hold: robust exponential smoothing with seasonal terms.

    x(t) = level + sum_k w_k table_k[slot_k(t)] + r(t)

As in Holt and Winters' method, each part moves towards what it failed to predict, but by a
winsorised error. A slot learns only once its visit is over, so w_k, the running regression of the
residual on term k, says how well the term predicts days that it has not seen.
"""

import math

from likely._arrays import Floats
from likely._kernels.jit import ordered_kernel
from likely._kernels.watch.layout import (
    DAY_OF_MONTH,
    DAY_OF_YEAR,
    KIND_OF_DAY,
    TERMS,
    TIME_OF_DAY,
    WEEKDAY,
    Record,
    Records,
)

SECONDS_IN_A_DAY = 86_400.0
SATURDAY, SUNDAY = 5, 6
CLIP = 3.0  # mean absolute residuals, or 2.4 deviations: no row teaches more than this
FIRST_ROWS = 8  # are not winsorised, since there is no scale yet
_DAYS_BETWEEN_VISITS = (1.0, 2.0, 7.0, 30.0, 365.0)
_DAYS_OF_EVIDENCE = (7.0, 21.0, 28.0, 180.0, 1100.0)  # behind each term's weight
_SLOT_RATE = 0.25  # a slot stands for its last four visits or so
_SCEPTICISM = 20.0  # rows of evidence that a term predicts nothing
_RUN_MEMORY = 12.0  # a new level is the mean of about this many of its latest rows
_UNSTEADY_SETTLES = 4  # a level that keeps moving is accepted this many times later
_RETURN_WITHIN = 0.35  # of a shift's size
_PROBATION = 2.5 * SECONDS_IN_A_DAY  # longer than a weekend
_HOURLY_ROWS, _HOURLY_DAYS = 80.0, 10.0  # an hour's own scale rests on at least as many
_LEAST_HOURLY, _MOST_HOURLY_GROWTH = 0.4, 2.0
_FIRST_HOURLY_ROWS = 40.0  # of belief that all hours are alike
_SCALE_PACE = 4.0  # times the level's: rough days and calm ones come in runs
_LARGEST_EXPONENT = 150.0


@ordered_kernel
def clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@ordered_kernel
def to_working(column: Record, value: float) -> float:
    if not column.is_logged:
        return value
    ratio = (value - column.origin) / column.floor
    return math.log(ratio) if ratio > 1 else ratio - 1


@ordered_kernel
def from_working(column: Record, x: float) -> float:
    if not column.is_logged:
        return x
    ratio = math.exp(min(x, _LARGEST_EXPONENT)) if x > 0 else x + 1
    return ratio * column.floor + column.origin


@ordered_kernel
def slot_of(plan: Record, term: int, day: Record, weekday: int, part_of_day: float) -> int:
    """The row of the table of all terms; -1 for a term that is not used."""
    slots, first = plan.slots[term], 0
    if not slots:
        return -1
    for earlier in range(term):
        first += plan.slots[earlier]
    if term == TIME_OF_DAY:
        place = part_of_day
    elif term == KIND_OF_DAY:
        place = ((weekday >= SATURDAY) + part_of_day) / 2
    elif term == WEEKDAY:
        place = (weekday + part_of_day) / 7
    else:
        place = ((day.of_month if term == DAY_OF_MONTH else day.of_year) + 0.5) / slots
    return first + min(int(place * slots), slots - 1)


@ordered_kernel
def end_visit(series: Records, tables: Floats, g: int, term: int, slot: int, age: float) -> None:
    """Learn from the rows that fell in a slot. What is far out twice running is learned whole."""
    visits = age / (_DAYS_BETWEEN_VISITS[term] * SECONDS_IN_A_DAY)
    rate = max(1 / (math.floor(visits) + 1 + (term != TIME_OF_DAY)), _SLOT_RATE)
    for j in range(series.shape[1]):
        s = series[g, j]
        rows = s.visit_rows[term]
        if not rows:
            continue
        error, limit = s.visit_sum[term] / rows - tables[g, slot, j, 0], CLIP * s.scale
        # What passed for a new level may be a weekend. A daily term would count a true one twice.
        whole = error + s.visit_shift[term] / rows if term >= WEEKDAY else error
        surplus, earlier = whole - clipped(whole, limit), tables[g, slot, j, 1]
        repeated = clipped(surplus, abs(earlier)) if surplus * earlier > 0 else 0.0
        tables[g, slot, j, 0] += rate * clipped(error, limit) + repeated
        tables[g, slot, j, 1] = surplus - repeated
        s.along[term] += rows * repeated**2
        s.size[term] += rows * repeated**2
        s.visit_sum[term] = s.visit_shift[term] = s.visit_rows[term] = 0


@ordered_kernel
def learn_term(s: Record, plan: Record, term: int, rest: float, predicted: float) -> None:
    """`rest` is what the level and the earlier terms leave of the row."""
    s.visit_sum[term] += rest
    s.visit_shift[term] += s.shift
    s.visit_rows[term] += 1
    fading = plan.step / (_DAYS_OF_EVIDENCE[term] * SECONDS_IN_A_DAY)
    rest = clipped(rest, CLIP * s.scale + abs(predicted))
    s.along[term] += rest * predicted - fading * s.along[term]
    s.size[term] += predicted**2 - fading * s.size[term]


@ordered_kernel
def weigh_terms(s: Record) -> None:
    for term in range(TERMS):
        # A year has few visits, and noise in its table can only be told by more evidence.
        doubt = _SCEPTICISM * s.scale**2 * (2 if term == DAY_OF_YEAR else 1)
        evidence = s.size[term] + doubt
        s.weight[term] = min(max(s.along[term] / evidence, 0), 1) if evidence > 0 else 0


@ordered_kernel
def hourly_factor(s: Record, hour: int) -> float:
    # The residuals of rare counts are mostly 0, and say little of an hour.
    return 1.0 if s.variance < s.quantum**2 else max(s.hourly[hour], _LEAST_HOURLY)


@ordered_kernel
def learn_level(s: Record, plan: Record, hour: int, cell: Record) -> None:
    residual = s.residual = cell.residual
    if abs(s.run) > FIRST_ROWS:  # an incident is no part of the level, nor of the noise
        return
    # About the slow mean, or a drift would pass for noise and hide itself.
    size = abs(residual - s.slow * cell.spread)
    linked = abs(residual - cell.given * cell.spread)
    has_scale, factor = s.rows > FIRST_ROWS and s.linked_scale > 0, hourly_factor(s, hour)
    limit = CLIP * s.scale * factor if has_scale else math.inf
    s.level_rows += 1
    s.level += max(plan.level_rate, 1 / s.level_rows) * clipped(residual, limit)
    if has_scale:
        rows = min(
            s.rows / 24 + _FIRST_HOURLY_ROWS, max(_HOURLY_DAYS * 3600 / plan.step, _HOURLY_ROWS)
        )
        own = min(linked / s.linked_scale, _MOST_HOURLY_GROWTH * factor)
        s.hourly[hour] += (own - s.hourly[hour]) / rows
    most = 2 * limit + s.quantum * (s.variance < s.quantum**2)
    rate = max(plan.level_rate * _SCALE_PACE, 2 / (s.rows + 1))
    s.scale += rate * (min(size, most) - s.scale)
    s.linked_scale += rate * (min(linked, most) - s.linked_scale)


@ordered_kernel
def undoes_shift(s: Record, residual: float) -> bool:
    """Whether the metric is back at the level that it has lately left."""
    return abs(residual + s.shift) < _RETURN_WITHIN * abs(s.shift)


@ordered_kernel
def settled_shift(s: Record, plan: Record, residual: float, spread: float) -> float:
    """Follow a run of rows far out on one side. Once it is the new level: how far that is."""
    s.shift_rows += 1
    if s.shift_rows > max(_PROBATION / plan.step, _UNSTEADY_SETTLES * plan.settle):
        s.shift = 0
    limit = CLIP * spread
    if abs(residual) <= limit or residual * s.run < 0:
        s.run, s.run_from = 0, s.level
        return 0.0
    s.run += 1 if residual > 0 else -1
    s.run_mean += (residual - s.run_mean) / min(abs(s.run), _RUN_MEMORY)
    is_steady = abs(residual - s.run_mean) <= limit
    if abs(s.run) < plan.settle * (1 if is_steady else _UNSTEADY_SETTLES):
        return 0.0
    return float(s.run_mean)
