"""The short path for one dict, which spares a live feed the making of a table."""

import math
import re
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from likely.anomaly.columns.clock import Clock
from likely.anomaly.columns.schema import KEY_SEPARATOR, Schema

EXACT = 2**53  # a larger whole number does not fit in a float
_EPOCH = datetime(1970, 1, 1)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?")


def plain_times(clock: Clock, cell: Any) -> tuple[float, float] | None:
    if type(cell) is str and _ISO.fullmatch(cell):
        try:
            cell = datetime.fromisoformat(cell)
        except ValueError:
            return None
    if not isinstance(cell, datetime) or cell != cell:
        return None
    if cell.tzinfo is None:
        if clock.zone is not None:
            return None
        seconds = datetime.__sub__(cell, _EPOCH).total_seconds()
        return seconds, seconds
    if clock.zone is None or any(clock.format.offsets) or clock.format.shown_in:
        return None
    offset = cell.astimezone(UTC if clock.zone == "UTC" else ZoneInfo(clock.zone)).utcoffset()
    return cell.timestamp(), cell.timestamp() + (offset.total_seconds() if offset else 0)


def plain_row(
    schema: Schema, row: dict[Any, Any]
) -> tuple[str, tuple[float, float], list[float]] | None:
    """The group, the times and the values; None unless every cell is plain."""
    if schema.clock is None or schema.features or schema.categories or schema.often_infinite:
        return None
    try:
        keys, values = [row[name] for name in schema.by], [row[name] for name in schema.columns]
        times = plain_times(schema.clock, row[schema.clock.column])
    except KeyError:
        return None
    for j, value in enumerate(values):
        if value is None:
            values[j] = math.nan
        elif not (isinstance(value, float) or (type(value) is int and abs(value) < EXACT)):
            return None
    if times is None or any(type(key) not in (str, int) for key in keys):
        return None
    return KEY_SEPARATOR.join(map(str, keys)), times, values
