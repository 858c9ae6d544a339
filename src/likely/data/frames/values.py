"""Python's own values as columns."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

NO_CONVERSION = (TypeError, ValueError, OverflowError, RuntimeError, pl.exceptions.PolarsError)
_PLAIN = {float, int, bool, type(None), np.float64, np.int64}
_DTYPES: dict[type, Any] = {str: pl.String(), float: pl.Float64(), int: pl.Int64()}
_DECIMAL_DIGITS = 18  # on each side of the point; Polars holds 38 in all


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | Decimal):
        return value != value
    return type(value).__name__ in ("NAType", "NaTType")  # pandas' own


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    elif type(value).__name__ == "Period":  # pandas' month or quarter stands for its start
        value = value.to_timestamp()
    value = value.item() if isinstance(value, np.generic) else value
    return None if _is_missing(value) else value


def series_of(name: str, values: list[Any]) -> pl.Series:
    """Python values in their own type if they share one, else as text."""
    if len(values) == 1 and type(values[0]) is str and values[0].isascii():
        return pl.Series(name, values)
    types = set(map(type, values)) - {type(None)}
    if types != {str} and types != {int}:
        values = list(map(_plain, values))
        types = set(map(type, values)) - {type(None)}
    if not _fit_their_type(types, values):
        types = set()
    try:
        if types == {int, float} and all(abs(v) < 2**53 for v in values if type(v) is int):
            return pl.Series(name, values, pl.Float64)
        if len(types) == 1 and (only := next(iter(types))) is not dict and _is_flat(only, values):
            series = pl.Series(name, values, _DTYPES.get(only))
            if only in _DTYPES or series.dtype != pl.Object:
                return series
    except NO_CONVERSION:
        pass
    return pl.Series(name, [None if v is None else written(v) for v in values], pl.String)


def _fit_their_type(types: set[type], values: list[Any]) -> bool:
    """Polars would turn a time at a bare offset into UTC, and cannot hold every decimal."""
    if len(types) != 1 or not issubclass(next(iter(types)), datetime | Decimal):
        return True
    present = [value for value in values if value is not None]
    if isinstance(present[0], Decimal):
        return all(
            value.is_finite()
            and max(value.adjusted(), -value.as_tuple().exponent) < _DECIMAL_DIGITS
            for value in present
        )
    zone = present[0].tzinfo
    is_named = zone in (None, UTC) or isinstance(zone, ZoneInfo)
    return is_named and all(value.tzinfo == zone for value in present)


def _is_flat(only: type, values: list[Any]) -> bool:
    """Lists of anything but one plain type would be bent to a common one."""
    if only not in (list, tuple):
        return True
    inner = {type(item) for value in values if value for item in value}
    return len(inner) <= 1 and inner <= _DTYPES.keys()


def written(value: object) -> str:
    text = json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)
    return text.encode(errors="replace").decode()


def plain_matrix(rows: list[list[Any]], width: int) -> Matrix | None:
    if {type(value) for row in rows for value in row} <= _PLAIN:
        with suppress(OverflowError):
            return np.array(rows, np.float64).reshape(len(rows), width)
    return None
