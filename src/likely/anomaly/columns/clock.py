"""The time column: instants for the order of rows, and the local clock for their cycles."""

import zoneinfo

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely._model.records import record
from likely.anomaly.settings import DAY, HOUR
from likely.data.table import Table
from likely.errors import LikelyError, option

_LONGEST_GAP = 10  # in usual steps; in a longer one, nothing was being measured


def _seconds(times: pl.Series) -> Floats:
    return times.cast(pl.Int64).to_numpy() / 1e6


@record("anomaly.clock")
class Clock:
    """Reads later tables on the clock of the history, however their times are written."""

    column: str
    zone: str | None  # a named zone; "UTC" for offsets and epoch numbers; None for bare times
    offsets: Floats  # from UTC, that the history showed; the commonest first

    def read(self, table: Table, column: str) -> Floats:
        instants = table.times(column)
        utc = local = _seconds(instants)
        if self.offsets.any() or self.zone != "UTC":
            local = utc if table.zone(column) is None else self._local(table, column, instants)
        return np.column_stack([utc, local])

    def _local(self, table: Table, column: str, instants: pl.Series) -> Floats:
        if self.zone not in (None, "UTC"):
            zoned = instants.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
            return _seconds(zoned.dt.replace_time_zone(None))
        utc, written = _seconds(instants), _seconds(table.times(column, local=True))
        if self.zone is None:
            return written
        # An hour from a known offset is a clock change; anything else is another way to write it.
        offsets = np.rint(written - utc)
        gaps = np.abs(offsets[:, None] - self.offsets).min(axis=1)
        known = (gaps == 0) | ((gaps <= HOUR) & (offsets != 0))
        return np.where(known, written, utc + self.offsets[0])


def find_clock(table: Table, column: str, zone: str | None) -> Clock:
    if zone is not None and zone not in zoneinfo.available_timezones():
        raise LikelyError(f"{option('time_zone', zone)} is unknown. Give one like Europe/Berlin.")
    instants = table.times(column)
    if not instants.count():
        raise LikelyError(f"The time column {column} is empty. Fill it, or drop {option('time')}.")
    offsets = np.rint(_seconds(table.times(column, local=True)) - _seconds(instants))
    seen, counts = np.unique(offsets[np.isfinite(offsets)], return_counts=True)
    seen = np.zeros(1) if zone else seen[np.argsort(-counts, kind="stable")]
    return Clock(column, zone or table.zone(column), seen)


def rows_per_second(instants: Floats) -> float:
    """Over the time that the rows cover: a long gap counts as a day, or as ten usual steps."""
    steps = np.diff(np.unique(instants[np.isfinite(instants)]))
    if not len(steps):
        return np.nan
    usual = float(np.median(steps))
    return len(instants) / (np.minimum(steps, max(DAY, _LONGEST_GAP * usual)).sum() + usual)
