"""The time column: instants for the order of rows, and the local clock for their cycles."""

import dataclasses
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely._model.records import record, require
from likely.anomaly.settings import DAY
from likely.data.cells.calendar.zones import SECOND, is_zone
from likely.data.cells.formats import ColumnFormat, TableFormat
from likely.data.cells.times import Times, on_clock, shown
from likely.data.table import Table, as_table
from likely.errors import LikelyError, option

_LONGEST_GAP = 10  # in usual steps; in a longer one, nothing was being measured


@record("anomaly.clock")
class Clock:
    """Reads later tables on the clock of the history, however their times are written."""

    column: str
    format: ColumnFormat

    def check(self) -> None:
        require(type(self.format) is ColumnFormat, "the clock")

    @property
    def zone(self) -> str | None:
        """A named zone; "UTC" for offsets and epoch numbers; None for bare times."""
        return self.format.zone

    def read(self, table: Table, column: str) -> Floats:
        """Rows x 2: seconds since 1970 in UTC, and on the local clock."""
        return np.column_stack(table.clock(column, self.format)) / SECOND

    def instant(self, value: Any) -> float:
        """Of one time, written in any way that a cell of the column may be."""
        table = as_table(
            {self.column: value}, formats=TableFormat(formats={self.column: self.format})
        )
        instants = self.read(table, self.column)[:, 0]
        if len(instants) != 1 or np.isnan(instants[0]):
            raise LikelyError(f"{value!r} is not one time. Give one such as 2025-04-03 14:30.")
        return float(instants[0])

    def local(self, instants: Floats) -> Floats:
        """What the local clock shows at these instants."""
        if self.zone is None:
            return instants
        named = self.format.shown_in if self.zone == "UTC" else ""
        form = dataclasses.replace(self.format, zone=named) if named else self.format
        return on_clock(Times(instants * SECOND, np.zeros(len(instants))), form)[1] / SECOND

    def shown(self, instants: Floats) -> pl.Series:
        """Instants as the history would write them: bare if it did, else in its zone."""
        return shown(self.column, np.rint(instants * SECOND), self.format)


def find_clock(table: Table, column: str, zone: str | None) -> Clock:
    if zone is not None and not (isinstance(zone, str) and is_zone(zone)):
        raise LikelyError(f"{option('time_zone', zone)} is unknown. Give one like Europe/Berlin.")
    form = table.format_of(column, "time")
    if form.kind == "empty":
        raise LikelyError(f"The time column {column} is empty. Fill it, or drop {option('time')}.")
    if zone is None:
        return Clock(column, form)
    is_bare = form.zone is None
    if is_bare and zone != "UTC":
        table.notes.append(
            f"The times in {column} have no offset, so they are taken as UTC, and cycles follow "
            f"{zone}. If they are local times already, drop {option('time_zone')}."
        )
    changes: dict[str, Any] = {"offsets": [0.0], "shown_in": "", "bare_is_utc": is_bare}
    return Clock(column, dataclasses.replace(form, zone=zone, **changes))


def rows_per_second(instants: Floats) -> float:
    """Over the time that the rows cover: a long gap counts as a day, or as ten usual steps."""
    steps = np.diff(np.unique(instants[np.isfinite(instants)]))
    if not len(steps):
        return np.nan
    usual = float(np.median(steps))
    return len(instants) / (np.minimum(steps, max(DAY, _LONGEST_GAP * usual)).sum() + usual)
