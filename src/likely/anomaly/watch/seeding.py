"""A group's seasonal tables start from the cycle that the fit found, where it found one."""

import numpy as np
import polars as pl

from likely._arrays import Floats, Ints
from likely._kernels.watch.forecast import SATURDAY
from likely._kernels.watch.layout import DAY_OF_MONTH, KIND_OF_DAY, TIME_OF_DAY, WEEKDAY, Records
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import DAY, WEEK
from likely.anomaly.watch.plan import is_as_fitted
from likely.anomaly.watch.state import GroupStates

_A_MONDAY = 4 * DAY
_CELLS_AT_ONCE = 1_000_000
_AGE = 4 * WEEK  # a fitted cycle counts as this much watching, so that one day does not undo it
_EVIDENCE = 4.0  # weeks of it, behind each term's weight


def _terms(week: Floats, coarse: int) -> list[Floats]:
    """Split groups x 7 x slots x metrics into the tables of the day, its kind and the weekday."""
    week = week - week.mean(axis=(1, 2), keepdims=True)
    slots = week.shape[2]
    daily = week.mean(axis=1) if slots > 1 else week[:, 0, :0]
    starts = np.arange(coarse) * slots // coarse
    rest = np.add.reduceat(week - daily[:, None] if slots > 1 else week, starts, axis=2)
    rest /= np.diff(starts, append=slots)[:, None]
    kinds = np.stack([rest[:, :SATURDAY].mean(axis=1), rest[:, SATURDAY:].mean(axis=1)], axis=1)
    rest -= kinds[:, (np.arange(7) >= SATURDAY).astype(int)]
    return [daily, *(part.reshape(len(week), -1, week.shape[3]) for part in (kinds, rest))]


def _seed_term(states: GroupStates, numbers: Ints, term: int, table: Floats, plan: Records) -> None:
    """`table` is groups x slots x metrics."""
    first, size = plan["slots"][0, :term].sum(), (table**2).sum(axis=1) / max(table.shape[1], 1)
    states.tables[numbers, first : first + table.shape[1], :, 0] = table
    for name in ("along", "size"):
        states.series[name][numbers, :, term] = size * _EVIDENCE * WEEK / plan["step"][0]
    states.series["weight"][numbers, :, term] = size > 0


def seed_cycles(
    states: GroupStates,
    numbers: Ints,
    names: list[str],
    model: AnomalyModel,
    plan: Records,
    columns: Records,
) -> None:
    effects, slots, step = model.baseline.by, plan["slots"][0], plan["step"][0]
    if not plan["is_series"][0]:
        return
    usable = is_as_fitted(model.schema, columns)
    counts = np.ix_(numbers, model.baseline.counted[usable[model.baseline.counted]])
    states.series["is_count"][counts], states.series["quantum"][counts] = True, 1
    if model.baseline.monthly and slots[DAY_OF_MONTH]:
        monthly = model.baseline.monthly
        owners = monthly.names.find(pl.Series(names))
        table = monthly.effects[owners[owners >= 0]] * usable
        _seed_term(states, numbers[owners >= 0], DAY_OF_MONTH, table, plan)
    if effects is None or effects.cycle is None or not slots[WEEKDAY]:
        return
    daily = max(slots[TIME_OF_DAY], 1)
    middle = max(DAY / daily - step, 0) / 2  # of the rows in a slot
    clock = _A_MONDAY + np.arange(7 * daily) * (DAY / daily) + middle
    size = max(_CELLS_AT_ONCE // (len(clock) * len(columns)), 1)
    for first in range(0, len(numbers), size):
        some, keys = numbers[first : first + size], pl.Series(names[first : first + size])
        cells = keys.gather(np.arange(len(some)).repeat(len(clock)))
        centre = effects.expected(cells, np.tile(clock, len(some)))[0].centre * usable
        terms = _terms(centre.reshape(len(some), 7, daily, -1), slots[KIND_OF_DAY] // 2)
        for term, table in enumerate(terms):
            _seed_term(states, some, term, table, plan)
    states.groups["age"][numbers] = _AGE
