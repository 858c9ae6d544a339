"""Daily and weekly seasonality, by backfitting kernel smoothers that are judged on left-out days.

    cycle(g, d, s) = loading_g * shared_family(g)(d, s) + own_g(d, s)

for the weekday d and the slot s of the day. Each curve is a sum of Nadaraya-Watson smooths of
what the earlier ones left, with a circular Gaussian kernel over the slots: first pooled over all
days, then over working days and weekends, then for each weekday. A step takes the bandwidth with
the lowest leave-one-day-out error, and is kept only if its slope on the left-out days passes a
t test with a standard error clustered by day.
"""

import dataclasses
import math
from functools import cache, cached_property

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.threads import in_parallel
from likely._model.records import record, require, require_array
from likely.anomaly.baseline.shrinkage import WHOLE, sums_by_family
from likely.anomaly.settings import DAY, HOUR
from likely.anomaly.stats.group_moments import padded, sums_by
from likely.data.ids import Ids

_WEEKEND = np.arange(7) >= 5
# Which weekdays share a curve: all, then working days and weekends, then none.
_POOLS = [np.ones((7, 7)), 1.0 * (_WEEKEND[:, None] == _WEEKEND), np.eye(7)]
# Bandwidths: a level, the broad day, a busy hour, a batch job, a single slot.
_ONE_SLOT = 1
_WIDTHS = [np.inf, 2.5 * HOUR, HOUR, HOUR / 3, _ONE_SLOT]
_NARROWEST = 0.6  # of a slot: a narrower kernel is the same as a single slot
_MOST_SLOTS = 288  # five minutes each
_MOST_WEEKS = 4  # later weeks are folded onto these, which bounds the work
_MOST_OWNERS = 1000  # bounds the size of the model
_ROWS_OF_AN_OWNER = 150  # about one for each hour of the week
_CELLS_AT_ONCE = 1 << 18  # stays in the cache
_MERGED_SLOTS = 3  # for a large fleet, slots of five or ten minutes are pooled in threes
_LEAST_GAIN = 0.003  # of the variance: less is not worth a curve
_DAYS_FOR_A_WEEK, _LEAST_GAIN_OF_ONE_WEEK = 13, 0.1  # a single weekend may differ by chance
_LEAST_LEFT = 0.02  # of the variance after a step, so that a perfect fit ends the search
_PRIOR_ROWS = 0.05  # shrinks a slot without neighbours to 0
_LOADING_PRIOR_ROWS = 10  # shrinks a group's loading to its own size
_T_CRITICAL, _T_FEW_DAYS = 3, 6  # t > 3 + 6 / dof is near Student's 0.1% point
_MONDAY = 3 * DAY  # the epoch was a Thursday
_EARLY = 60  # seconds by which a row may be stamped before its slot


def slots_in_a_day(clock: Floats) -> int:
    """As many as the rows can fill, down to five minutes each."""
    steps = np.diff(np.unique(np.rint(clock[np.isfinite(clock)] / 60))) * 60
    return int(np.clip(np.rint(DAY / np.median(steps)), 1, _MOST_SLOTS)) if len(steps) else 1


def _days_and_slots(clock: Floats, slots: int) -> tuple[Ints, Ints]:
    """Days count from a Monday. A row stamped a little early belongs to the coming slot."""
    steps = (np.where(clock == clock, clock, 0) + (_MONDAY + _EARLY)) * (slots / DAY)
    return np.divmod(np.floor(steps).astype(np.int64), slots)


@cache
def _smoothers(slots: int) -> list[Floats]:
    gaps = np.abs(np.arange(slots)[:, None] - np.arange(slots))
    seconds = np.minimum(gaps, slots - gaps) * (DAY / slots)
    widths = [w for w in _WIDTHS if w > _NARROWEST * DAY / slots or (w == _ONE_SLOT and slots > 1)]
    weights = [np.exp(-0.5 * (seconds / width) ** 2) for width in widths]
    return [np.where(w > 1e-4, w, 0).astype(np.float32) for w in weights]


def _significant_gain(guess: Floats, sums: Floats, counts: Floats) -> Floats:
    """The squared error that each owner's guess takes away; 0 if that could be chance.

    Whole days are the units of the test, since the rows of one day go together.
    """
    along = np.einsum("ods,ods->od", guess, sums)
    size = np.einsum("ods,ods,ods->od", guess, guess, counts)
    total, days = along.sum(axis=1), np.count_nonzero(size, axis=1)
    scatter = along - size * (total / np.maximum(size.sum(axis=1), 1e-30))[:, None]
    critical = _T_CRITICAL + _T_FEW_DAYS / np.maximum(days - 1, 0.1)
    clear = total > critical * np.sqrt(2 * (scatter**2).sum(axis=1))
    return np.where(clear & (days > 1), 2 * total - size.sum(axis=1), 0)


def _fit_curves(sums: Floats, counts: Floats, squares: Floats) -> tuple[Floats, Floats, Flags]:
    """From owners x days x slots: each owner's week, and each day as the other days predict it.

    Each step smooths what is left, at the width that predicts best. Last comes whether any
    step found a daily, and a weekly, pattern.
    """
    owners, days, slots = sums.shape
    weekday, smoothers = np.arange(days) % 7, _smoothers(slots)
    weeks, predicted = np.zeros((owners, 7, slots), np.float32), np.zeros_like(sums)
    mass, found = [counts @ smoother for smoother in smoothers], np.zeros(2, bool)
    for stage, pool in enumerate(_POOLS):
        own = pool[:, weekday].astype(np.float32)
        others, active = own[weekday] - np.eye(days, dtype=np.float32), np.arange(owners)
        widths = range(stage == 0, len(smoothers))  # one level for all days is no cycle
        is_sure = not stage or counts.any(axis=(0, 2)).sum() >= _DAYS_FOR_A_WEEK
        least = _LEAST_GAIN if is_sure else _LEAST_GAIN_OF_ONE_WEEK
        while len(active) and len(widths):
            left = sums[active] - weeks[active][:, weekday] * counts[active]
            unexplained = sums[active] - predicted[active] * counts[active]
            smoothed = [left @ smoothers[w] for w in widths]
            guesses = [
                others @ near / (others @ mass[w][active] + _PRIOR_ROWS)
                for w, near in zip(widths, smoothed, strict=True)
            ]
            gains = np.array(
                [_significant_gain(guess, unexplained, counts[active]) for guess in guesses]
            )
            best, gain = gains.argmax(axis=0), gains.max(axis=0)
            taken = gain > least * squares[active] + 1e-9 * counts[active].sum(axis=(1, 2))
            for k, w in enumerate(widths):
                chosen = taken & (best == k)
                near = own @ smoothed[k][chosen]
                weeks[active[chosen]] += near / (own @ mass[w][active[chosen]] + _PRIOR_ROWS)
                predicted[active[chosen]] += guesses[k][chosen]
                found |= np.array([w > 0, stage > 0]) & chosen.any()
            active = active[taken]
            squares[active] = np.maximum(
                squares[active] - gain[taken], _LEAST_LEFT * squares[active]
            )
    return weeks, predicted, found


def _curves_by_owner(
    values: Floats,
    owner: Ints,
    owners: int,
    when: tuple[Ints, Ints, int],
    pooled: bool,
    n_jobs: int | None,
) -> tuple[Floats, Floats, Flags]:
    """Owners x 7 x slots x columns, and each row's value as other days predict it.

    `when` is the rows' days and slots, and the number of slots. Days four weeks apart count as
    one. With `pooled`, the owner WHOLE takes every row.
    """
    day, slot, slots = when
    days = 7 * int(np.clip(np.ptp(day) // 7 + 1, 1, _MOST_WEEKS))
    merged = (
        _MERGED_SLOTS
        if slots % (_MOST_SLOTS // 2) == 0 and owners * days * slots > _CELLS_AT_ONCE
        else 1
    )
    shape = owners, days, slots // merged
    cell = (owner.astype(np.int64) * days + day % days) * shape[2] + slot // merged

    def fit_column(column: Floats) -> tuple[Floats, Floats, Flags]:
        present = ~np.isnan(column)
        column = np.where(present, column, 0)
        totals = (np.bincount(cell, part, math.prod(shape)) for part in (column, present))
        sums, counts = (total.astype(np.float32).reshape(shape) for total in totals)
        squares = np.bincount(owner, column**2, owners).astype(float)
        for part in (sums, counts, squares) if pooled else ():
            part[WHOLE] = part.sum(axis=0)
        step = max(1, _CELLS_AT_ONCE // 8 // (days * shape[2]))
        parts = (slice(first, first + step) for first in range(0, owners, step))
        weeks, guesses, found = zip(
            *(_fit_curves(sums[p], counts[p], squares[p]) for p in parts), strict=True
        )
        week = np.concatenate(weeks).repeat(merged, axis=2)
        return week, np.concatenate(guesses).reshape(-1)[cell], np.any(found, axis=0)

    weeks, predicted, found = zip(*in_parallel(fit_column, list(values.T), n_jobs), strict=True)
    return np.stack(weeks, axis=3), np.column_stack(predicted).astype(float), np.any(found, axis=0)


@record("anomaly.cycle")
class Cycle:
    """A group's cycle is its family's times a loading, plus its own if it has shown one."""

    shared: Floats  # families x 7 x slots x columns
    usual_loading: Floats  # families x columns
    owners: Ids  # the groups with enough rows to speak for themselves
    loading: Floats
    own_curve: Ints  # each owner's place in `curves`; the first curve is flat
    curves: Floats
    daily: bool
    weekly: bool

    @cached_property
    def _own_curve(self) -> Ints:
        return padded(self.own_curve)

    @cached_property
    def _loadings(self) -> Floats:
        return np.concatenate([self.loading, self.usual_loading])

    def at(self, clock: Floats, owner: Ints, family: Ints) -> Floats:
        """Rows x columns; 0 for a row without a time."""
        day, slot = _days_and_slots(clock, self.shared.shape[2])
        day %= 7
        loading = self._loadings[np.where(owner < 0, len(self.owners) + family, owner)]
        values = loading * self.shared[family, day, slot]
        if len(self.curves) > 1:
            values += self.curves[self._own_curve[owner], day, slot]
        values[clock != clock] = 0
        return values

    def flattened(self) -> "Cycle":
        return dataclasses.replace(self, shared=0 * self.shared, curves=0 * self.curves)

    def check(self) -> None:
        require(self.shared.ndim == 4 and self.shared.shape[1:] == self.curves.shape[1:], "a cycle")
        require_array(self.loading, np.float64, len(self.owners), self.shared.shape[3])
        require_array(self.usual_loading, np.float64, len(self.shared), self.shared.shape[3])
        require_array(self.own_curve, np.int64, len(self.owners), below=len(self.curves))


def fit_cycle(
    values: Floats,
    clock: Floats,
    names: Ids,
    codes: Ints,
    family: Ints,
    families: int,
    n_jobs: int | None,
) -> tuple[Cycle, Floats] | None:
    """The cycle of values about their group's level, and each row's as other days predict it.

    `codes` numbers each row's group, and `family` each group's family.
    """
    slots, groups = slots_in_a_day(clock), len(names)
    day, slot = _days_and_slots(clock, slots)
    timed = np.isfinite(clock) & (codes >= 0)
    if not timed.any() or not values.size:
        return None
    day[~timed], values = day[timed][0], np.where(timed[:, None], values, np.nan)
    rows = np.bincount(codes[timed], minlength=groups)
    first, last = np.full(groups, day.max()), np.full(groups, day.min())
    np.minimum.at(first, codes[timed], day[timed])
    np.maximum.at(last, codes[timed], day[timed])
    large = np.flatnonzero((rows >= min(_ROWS_OF_AN_OWNER, len(codes) / 2)) & (last - first >= 2))
    large = np.sort(large[np.argsort(-rows[large], kind="stable")[:_MOST_OWNERS]])
    owner_of = np.full(groups + 1, -1)
    owner_of[large] = np.arange(len(large))
    owner, row_family = owner_of[codes], padded(family)[codes]

    present, known = ~np.isnan(values), np.where(np.isnan(values), 0, values)
    squares, cells = sums_by(codes, groups, known**2), sums_by(codes, groups, present)
    pooled = [sums_by_family(family, families, part) for part in (squares, cells)]
    usual = np.sqrt(pooled[0] / np.maximum(pooled[1], 1))
    sizes = np.concatenate([np.sqrt(squares / np.maximum(cells, 1))[large], usual])
    sizes[sizes == 0] = 1
    place = np.where(owner < 0, len(large) + row_family, owner)
    shared, predicted, found = _curves_by_owner(
        values / sizes[place], row_family, families, (day, slot, slots), pooled=True, n_jobs=n_jobs
    )
    along = sums_by(owner, len(large), predicted * known)
    size = sums_by(owner, len(large), predicted**2 * present)
    loading = (along + _LOADING_PRIOR_ROWS * sizes[: len(large)]) / (size + _LOADING_PRIOR_ROWS)
    predicted *= np.concatenate([loading, usual])[place]

    curves, own_curve = np.zeros_like(shared[:1]), np.zeros(len(large), np.int64)
    if len(large) and groups > 1:
        theirs = np.flatnonzero(owner >= 0)
        rest = (values - predicted)[theirs] / sizes[owner[theirs]]
        own, added, seen = _curves_by_owner(
            rest,
            owner[theirs],
            len(large),
            (day[theirs], slot[theirs], slots),
            pooled=False,
            n_jobs=n_jobs,
        )
        predicted[theirs] += added * sizes[owner[theirs]]
        has_own, found = own.any(axis=(1, 2, 3)), found | seen
        own_curve[has_own] = np.arange(has_own.sum()) + 1
        own = own[has_own] * sizes[: len(large)][has_own, None, None].astype(np.float32)
        curves = np.concatenate([curves, own])
    if not found.any():
        return None
    owners = Ids(names.values.gather(large), len(large))
    cycle = Cycle(shared, usual, owners, loading, own_curve, curves, bool(found[0]), bool(found[1]))
    return cycle, predicted * timed[:, None]
