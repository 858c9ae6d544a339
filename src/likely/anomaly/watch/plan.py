"""What is settled before the first row: the pace, the scales and the operator's rules."""

import math
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from likely._kernels.watch import layout
from likely._kernels.watch.layout import Records
from likely.anomaly.baseline.monthly import DAYS_IN_A_MONTH
from likely.anomaly.columns.counters import counters_among, steps_within_groups
from likely.anomaly.columns.schema import Schema
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import DAY, HOUR, PERIODS, Settings
from likely.anomaly.watch.calendar import DAYS_IN_A_YEAR, holidays_of
from likely.data.names import folded
from likely.errors import LikelyError, listed, option

_SIDES = {"high": (True, False), "low": (False, True), "both": (True, True)}
_MOST_TIES = 0.05  # of a series' rows may share their time with another of their group
_ROWS_OF_AN_IRREGULAR_SERIES = 100  # in each group; with fewer, rows are events such as payments
_REGULAR_SHARE, _JITTER = 0.6, 0.25  # of the gaps lie within this share of the step
_BLOCK, _BLOCK_ROWS = 2 * HOUR, (12, 24)
_SETTLE, _SETTLE_ROWS = 3 * HOUR, (12, 1000)
_LEVEL_HALF_LIFE, _LEAST_LEVEL_ROWS = 2 * DAY, 96
_MEMORY, _MEMORY_BLOCKS = 28 * DAY, (200, 1700)
_MOST_SLOTS, _LEAST_SLOTS, _SLOTS_IN_ALL = 1440, 24, 16_000_000  # of a day; for all series
# Of EXTREME, UNEXPECTED, TOGETHER and SUDDEN. The shares pass 1, since the signals mostly alert
# together, and since many of the peaks that they count are real.
_SHARES_OF_ONE, _SHARES_OF_MANY = (0.3, 1.0, 0.0, 0.0), (0.1, 0.35, 0.5, 1.25)
# The least threshold of EXTREME grows with the log of all series' blocks in a period of the budget.
_LEAST_EXCESS, _EXCESS_SLOPE, _LEAST_OF_ANY_BUDGET = 0.45, 0.3, 1.0
_RARE, _FURTHER_SLOPE = 4.5, 0.5  # past 90 blocks, it grows nearly as an exponential tail asks
_LEAST_OF_THE_OTHERS = 0.5, 0.3, 0.3


def _column_named(schema: Schema, name: str, given: object) -> int:
    names = [folded(column) for column in schema.measurements]
    if given in schema.measurements:
        return schema.measurements.index(str(given))
    if folded(str(given)) not in names:
        raise LikelyError(
            f"{option(name)} names {given}, which is no measurement of this model. Give one of "
            f"{listed(schema.measurements, last='or')}."
        )
    return names.index(folded(str(given)))


def column_named(schema: Schema, given: object) -> int:
    return _column_named(schema, "column", given)


def _by_column(schema: Schema, name: str, given: Any) -> Iterable[tuple[int, Any]]:
    """One value stands for every column."""
    if isinstance(given, Mapping):
        return [(_column_named(schema, name, key), value) for key, value in given.items()]
    return [] if given is None else [(j, given) for j in range(len(schema.measurements))]


def _least_change(given: object) -> tuple[float, float]:
    text = repr(float(given)) if isinstance(given, Real) else str(given).strip()
    found = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) *(%?)", text)
    if not found or isinstance(given, bool):
        raise LikelyError(
            f"{option('min_change')} has {given!r}, which is no size. Give a number in the "
            "column's own units, such as 5, or a share of the expected value, such as 10%."
        )
    return (0.0, float(found[1]) / 100) if found[2] else (float(found[1]), 0.0)


def rules_for(schema: Schema, settings: Settings) -> Records:
    """The columns with `direction` and `min_change`. Raises if an option is wrong."""
    columns = np.zeros(len(schema.measurements), layout.COLUMN)
    columns["pages"], columns["floor"] = True, 1
    for j, side in _by_column(schema, "direction", settings.direction):
        if str(side).lower() not in _SIDES:
            raise LikelyError(f"{option('direction')} has {side!r}. Give high, low or both.")
        columns["pages"][j] = _SIDES[side.lower()]
    for j, size in _by_column(schema, "min_change", settings.min_change):
        columns["least_change"][j], columns["least_share"][j] = _least_change(size)
    if settings.holidays is not None:
        holidays_of(settings.holidays, range(0))
    return columns


def columns_for(model: AnomalyModel, settings: Settings) -> Records:
    schema, scales = model.schema, model.baseline.scales
    columns = rules_for(schema, settings)
    counters = {*schema.counters, *counters_among(schema, model.memory.observations)}
    columns["is_counter"] = [name in counters for name in schema.measurements]
    if scales is not None:
        columns["is_logged"] = scales.logged & is_as_fitted(schema, columns)
        columns["origin"], columns["floor"] = scales.origin, scales.floor
    return columns


def is_as_fitted(schema: Schema, columns: Records) -> Any:
    """Whether the fit saw the very numbers that are watched, so that its cycles hold for them."""
    is_transformed = np.array([name in schema.transforms for name in schema.measurements], bool)
    return ~(columns["is_counter"] | is_transformed)


def _pace(model: AnomalyModel) -> tuple[float, bool, int]:
    """The usual step, whether the rows are series, and the number of groups."""
    rows, rate = model.memory.observations, min(model.memory.rate, 1)
    codes = rows.group_codes()
    groups = len(np.unique(codes))
    if rows.times is None:
        return math.inf, False, groups
    gaps = steps_within_groups(codes, rows.times[:, 0], rows.times[:, :1])[0][:, 0]
    mean_step = np.nan_to_num(groups / model.info.rows_per_second, nan=DAY)
    if not (gaps > 0).any():
        return float(mean_step), False, groups
    # In a sample, only the share `rate` of the gaps are single steps.
    step = float(np.quantile(gaps[gaps > 0], rate / 2))
    is_regular = np.mean(np.abs(gaps / step - 1) < _JITTER) > _REGULAR_SHARE * rate
    is_long = len(rows) / rate > _ROWS_OF_AN_IRREGULAR_SERIES * groups
    if np.mean(gaps == 0) > _MOST_TIES * rate or not (is_regular or is_long):
        return max(step, mean_step / 4), False, groups
    return step, bool(model.schema.measurements), groups


def _slots(step: float, series: int) -> list[int]:
    """Of each seasonal term. A large fleet gets fewer, so that its state stays in bounds."""
    most = int(np.clip(_SLOTS_IN_ALL // series // 24 * 24, _LEAST_SLOTS, _MOST_SLOTS))
    daily = int(np.clip(round(DAY / step), 1, most))
    coarse = min(daily, 48 if most >= 288 else 24)
    is_slow = step >= HOUR and most >= 288
    yearly = DAYS_IN_A_YEAR if is_slow else 0
    if step > 2 * DAY:
        return [0, 0, 0, 0, 52 if step < 10 * DAY else 12]
    return [daily if daily > 1 else 0, 2 * coarse, 7 * coarse, DAYS_IN_A_MONTH, yearly]


def plan_for(model: AnomalyModel, settings: Settings) -> Records:
    step, is_series, groups = _pace(model)
    plan, width = np.zeros(1, layout.PLAN), len(model.schema.measurements)
    block = int(np.clip(_BLOCK / step, *_BLOCK_ROWS))
    blocks = np.clip(_MEMORY / step / block, *_MEMORY_BLOCKS)
    plan["step"], plan["is_series"], plan["block"] = step, is_series, block
    plan["settle"] = np.clip(_SETTLE / step, *_SETTLE_ROWS)
    plan["level_rate"] = math.log(2) / max(_LEVEL_HALF_LIFE / step, _LEAST_LEVEL_ROWS)
    plan["long_rate"], plan["peak_decay"] = 1 / (blocks * block), 0.5 ** (0.5 / blocks)
    plan["budget"], plan["least"] = 1, 1
    if not is_series:
        return plan
    amount, period = settings.budget.amount, settings.budget.period
    budget = amount / PERIODS[period] if period else amount * model.info.rows_per_second
    rarity = math.log(max(groups * width / (budget * block * step), 1))
    excess = max(_LEAST_EXCESS + _EXCESS_SLOPE * rarity, _LEAST_OF_ANY_BUDGET)
    excess += _FURTHER_SLOPE * max(rarity - _RARE, 0)
    plan["budget"], plan["slots"] = budget, _slots(step, groups * width)
    plan["share"] = _SHARES_OF_ONE if width == 1 else _SHARES_OF_MANY
    plan["least"] = [excess, *_LEAST_OF_THE_OTHERS]
    return plan
