"""All that the kernels remember, as arrays over the groups."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.watch import layout
from likely._kernels.watch.layout import Records
from likely._kernels.watch.peaks import NOTHING
from likely._model.records import require, require_array

_WIDEST_LINKED = 64  # the links between metrics cost the square of their number
_GROWTH = 1.25
Fields = dict[str, Any]


def fields_of(array: Records) -> Fields:
    """For a model file, which knows a field by its name and not by its place."""
    return {name: array[name] for name in array.dtype.names or ()}


def from_fields(fields: Fields, dtype: np.dtype[np.void], *shape: int) -> Records:
    array = np.zeros(shape, dtype)
    for name, cells in fields_of(array).items():
        require_array(fields[name], cells.dtype, *cells.shape)
        cells[...] = fields[name]
    return array


def new_fleet(plan: Records) -> Records:
    fleet = np.zeros(1, layout.FLEET)
    fleet[["latest", "now", "resumed", "tick"]] = (-np.inf,) * 4
    fleet["threshold"] = [*plan["least"][0], 1]
    return fleet


def _first_slots(plan: Records) -> Ints:
    slots = plan["slots"][0]
    return np.where(slots > 0, np.cumsum(slots) - slots, -1)


@dataclass
class GroupStates:
    """The first axis of each array is the group's number."""

    groups: Records
    alarms: Records
    series: Records  # x metrics
    tables: Floats  # x slots x metrics x (the term, and the last surplus)
    links: Floats  # x metrics x metrics

    @classmethod
    def empty(cls, plan: Records, width: int, count: int = 0) -> Self:
        width = width if plan["is_series"][0] else 0
        linked = width if width <= _WIDEST_LINKED else 0
        return cls(
            np.zeros(count, layout.GROUP),
            np.zeros(count, layout.ALARM),
            np.zeros((count, width), layout.SERIES),
            np.zeros((count, plan["slots"].sum(), width, 2), np.float32),
            np.zeros((count, linked, linked), np.float32),
        )

    def make_room(self, count: int) -> None:
        if count > len(self.groups):
            count = max(count, int(_GROWTH * len(self.groups)))
            for field in dataclasses.fields(self):
                old = getattr(self, field.name)
                new = np.zeros((count, *old.shape[1:]), old.dtype)
                new[: len(old)] = old
                setattr(self, field.name, new)

    def clear(self, numbers: Ints, plan: Records) -> None:
        group, alarm = np.zeros((), layout.GROUP), np.zeros((), layout.ALARM)
        group["seen"] = group["reported"] = alarm["reported"] = -np.inf
        group["step"], group["slot"] = plan["step"][0], _first_slots(plan)
        alarm["opened"] = np.nan
        series = np.zeros((), layout.SERIES)
        series["previous"] = series["total"] = np.nan
        series["hourly"], series["peaks"], series["highest"] = 1, NOTHING, NOTHING
        self.groups[numbers], self.alarms[numbers], self.series[numbers] = group, alarm, series
        self.tables[numbers] = self.links[numbers] = 0

    def inherit(self, heir: int, donor: int, leeway: Floats) -> None:
        """A cleared group takes over what another has learned, but nothing that it is in."""
        for array in (self.groups, self.series, self.tables, self.links):
            array[heir] = array[donor]
        self.groups["seen"][heir] = self.groups["reported"][heir] = -np.inf
        series = self.series[heir]
        for name in ("run", "shift", "same", "blanks", "lasting", "slow", "is_stuck", "is_wild"):
            series[name] = 0
        series["total"], series["leeway"] = np.nan, leeway

    def saved(self, count: int) -> Fields:
        arrays = {
            field.name: getattr(self, field.name)[:count] for field in dataclasses.fields(self)
        }
        return {name: fields_of(a) if a.dtype.names else a for name, a in arrays.items()}

    @classmethod
    def restored(cls, saved: Fields, plan: Records, width: int, count: int) -> Self:
        """Checks all that the kernels take for an index."""
        states = cls.empty(plan, width)
        for field in dataclasses.fields(states):
            like, stored = getattr(states, field.name), saved[field.name]
            if like.dtype.names:
                stored = from_fields(stored, like.dtype, count, *like.shape[1:])
            require_array(stored, like.dtype, count, *like.shape[1:])
            setattr(states, field.name, stored)
        first, slot = _first_slots(plan), states.groups["slot"]
        last = first + np.maximum(plan["slots"][0] - 1, 0)
        require(((first <= slot) & (slot <= last)).all(), "a seasonal slot")
        return states
