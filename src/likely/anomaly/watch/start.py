"""A watcher that has run through the history, so that it is ready for the row after."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from likely.anomaly.columns.observations import Observations
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import WEEK, Settings
from likely.anomaly.watch.pager import Pager
from likely.anomaly.watch.plan import columns_for, plan_for
from likely.anomaly.watch.roster import Roster
from likely.anomaly.watch.rows import in_order, instants
from likely.anomaly.watch.state import GroupStates, new_fleet
from likely.anomaly.watch.watcher import Watcher

# Of a history too large to keep, the end is run through: these bounds hold a fit's time down.
_MOST_CELLS, _LEAST_BLOCKS, _LONGEST = 4_000_000, 12, 5 * WEEK


def new_watcher(model: AnomalyModel, settings: Settings) -> Watcher:
    plan, columns = plan_for(model, settings), columns_for(model, settings)
    usual = float((plan["budget"] * plan["step"])[0]) if plan["is_series"][0] else None
    pager, states = Pager(" / ".join(model.schema.by), usual), GroupStates.empty(plan, len(columns))
    return Watcher(plan, columns, settings.holidays, new_fleet(plan), states, Roster(), pager)


def learn(watcher: Watcher, model: AnomalyModel, pieces: Iterable[Observations]) -> Watcher:
    for rows in filter(len, pieces):
        watcher.take(model, rows, 1, learn_only=True)
    watcher.forget_incidents()
    return watcher


def from_memory(model: AnomalyModel, settings: Settings, before: float = np.inf) -> Watcher:
    """From the rows that the model keeps, which are all of a history of moderate size."""
    schema, rows, watcher = model.schema, model.memory.observations, new_watcher(model, settings)
    if rows.times is None:
        return watcher
    values = rows.numbers.copy()
    for j, name in enumerate(schema.measurements):
        if name in schema.transforms:
            values[:, j] = schema.transforms[name].inverse(values[:, j])
        elif name in schema.counters:
            values[:, j] = np.nan
    rows = dataclasses.replace(rows, numbers=values)
    rows = rows.take(instants(rows) < before) if before < np.inf else rows
    return learn(watcher, model, [in_order(rows)])


def needs_the_history(model: AnomalyModel) -> bool:
    """Whether the rows that the model keeps are too few to start a watcher from."""
    return model.schema.clock is not None and bool(
        model.schema.counters or not model.memory.is_whole
    )


def history_since(watcher: Watcher, model: AnomalyModel) -> float:
    """The time from which a new watcher of series runs through the history."""
    affordable = _MOST_CELLS / (model.info.rows_per_second * len(watcher.columns))
    least = _LEAST_BLOCKS * watcher.plan["block"][0] * watcher.step
    span = np.inf if model.memory.is_whole else max(min(affordable, _LONGEST), least)
    return float(np.nanmax(instants(model.memory.observations)) - span)
