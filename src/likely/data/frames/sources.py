"""One view of the cells of Polars and pandas frames, arrays and lists of dicts."""

import json
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from likely.data.names import kept_names
from likely.data.options import check_width
from likely.errors import LikelyError, listed

Matrix = NDArray[np.float64]
Rows = NDArray[np.intp]

_FEW_CELLS = 2000  # up to here, Python's own loops beat a call for each column
_PLAIN = {float, int, bool, type(None), np.float64, np.int64}
_DTYPES: dict[type, Any] = {str: pl.String(), float: pl.Float64(), int: pl.Int64()}
_NO_CONVERSION = (TypeError, ValueError, OverflowError, RuntimeError, pl.exceptions.PolarsError)


@cache
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, count + 1))


def numbered_columns(count: int) -> list[str]:
    return list(_numbered(count))


@cache
def _installed(module: str) -> bool:
    return module in sys.modules or find_spec(module) is not None


def _is_missing(value: Any) -> bool:
    if isinstance(value, float):
        return value != value
    return type(value).__name__ in ("NAType", "NaTType")  # pandas' own


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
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
    try:
        if types == {int, float} and all(abs(v) < 2**53 for v in values if type(v) is int):
            return pl.Series(name, values, pl.Float64)
        if len(types) == 1 and (only := next(iter(types))) is not dict and _is_flat(only, values):
            series = pl.Series(name, values, _DTYPES.get(only))
            if only in _DTYPES or series.dtype != pl.Object:
                return series
    except _NO_CONVERSION:
        pass
    return pl.Series(name, [None if v is None else _written(v) for v in values], pl.String)


def _is_flat(only: type, values: list[Any]) -> bool:
    """Lists of anything but one plain type would be bent to a common one."""
    if only not in (list, tuple):
        return True
    inner = {type(item) for value in values if value for item in value}
    return len(inner) <= 1 and inner <= _DTYPES.keys()


def _written(value: object) -> str:
    text = json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)
    return text.encode(errors="replace").decode()


def _plain_matrix(rows: list[list[Any]], width: int) -> Matrix | None:
    if {type(value) for row in rows for value in row} <= _PLAIN:
        with suppress(OverflowError):
            return np.array(rows, np.float64).reshape(len(rows), width)
    return None


class Source(ABC):
    kind = "polars"  # of the frames that answer it
    named = True
    records = False
    has_time_index = False  # without a name
    columns: list[str]
    height: int
    native: Any
    hidden: Sequence[str] = ()  # found by name, but not among the columns

    @abstractmethod
    def series(self, column: str) -> pl.Series: ...

    @cached_property
    def _converted(self) -> dict[str, pl.Series]:
        return {}

    def cells(self, column: str) -> pl.Series:
        """As `series`, but converted once."""
        if (cells := self._converted.get(column)) is None:
            cells = self._converted[column] = self.series(column)
        return cells

    @abstractmethod
    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        """The columns, if they are stored as numbers already."""

    @abstractmethod
    def take(self, rows: Rows) -> "Source": ...

    def with_index_named(self, name: str) -> "Source":
        return self

    @cached_property
    def frame(self) -> pl.DataFrame:
        return pl.DataFrame([self.series(column) for column in self.columns])

    def joined(self, added: pl.DataFrame) -> Any:
        """The caller's own table, then these columns."""
        own = self.frame
        for name, kept in kept_names(self.columns, added.columns).items():
            own = own.rename({name: kept}) if kept else own.drop(name)
        return to_kind(own.hstack(added.get_columns()) if own.width else added, self.kind)


class PolarsSource(Source):
    def __init__(self, frame: pl.DataFrame, kind: str = "polars") -> None:
        self.native = self.frame = frame
        self.columns, self.height, self.kind = frame.columns, frame.height, kind

    def series(self, column: str) -> pl.Series:
        return self.frame.get_column(column)

    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        if self.height == 1:
            row = [self.frame.get_column(column).item() for column in columns]
            return _plain_matrix([row], len(columns))
        chosen = [self.frame.get_column(column) for column in columns]
        if not all(cells.dtype.is_float() or cells.dtype.is_integer() for cells in chosen):
            return None
        matrix = np.empty((self.height, len(chosen)), order="F")
        for index, cells in enumerate(chosen):
            matrix[:, index] = cells.cast(pl.Float64).to_numpy()
        return matrix

    def take(self, rows: Rows) -> Source:
        places = pl.Series(rows, dtype=pl.get_index_type())
        # Column by column, which needs none of Polars' threads and so works after a fork.
        return PolarsSource(pl.DataFrame([cells.gather(places) for cells in self.frame]), self.kind)


class ArraySource(Source):
    named = False

    def __init__(self, array: NDArray[Any]) -> None:
        self.native, self.height = array, len(array)
        self.columns = numbered_columns(array.shape[1])

    def series(self, column: str) -> pl.Series:
        values = self.native[:, int(column[1:]) - 1]
        if values.dtype == object:
            return series_of(column, values.tolist())
        return pl.Series(column, values, nan_to_null=True)

    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        if self.native.dtype.kind not in "fiub":
            return None
        if columns == self.columns:
            return self.native.astype(np.float64, copy=False)
        return self.native[:, [int(c[1:]) - 1 for c in columns]].astype(np.float64, copy=False)

    def take(self, rows: Rows) -> Source:
        return ArraySource(self.native[rows])


class PandasSource(Source):
    kind = "pandas"

    def __init__(self, frame: Any) -> None:
        self.native, self.height = frame, len(frame)
        self.columns = list(map(str, frame.columns.tolist()))
        self.hidden = [name for name in frame.index.names if isinstance(name, str)]
        self._positions = {column: index for index, column in enumerate(self.columns)}
        if len(self._positions) < len(self.columns):
            repeated = [name for name, count in Counter(self.columns).items() if count > 1]
            raise LikelyError(
                f"The table has more than one column named {listed(repeated)}. Rename them."
            )

    @cached_property
    def _cells(self) -> NDArray[Any]:
        return self.native.to_numpy()

    def series(self, column: str) -> pl.Series:
        if column in self._positions:
            label = self.native.columns[self._positions[column]]
            values = self.native[label]
        else:
            values = self.native.index.get_level_values(column).to_series()
        dtype = values.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            return pl.Series(column, values.to_numpy(), nan_to_null=True)
        series = None
        by_arrow = self.height > 20 or dtype.kind == "M"
        if by_arrow and dtype.name != "object" and _installed("pyarrow"):
            with suppress(*_NO_CONVERSION):
                series = pl.Series(column, values)
        if series is None:
            series = series_of(column, values.tolist())
        return series.cast(pl.String).cast(pl.Categorical) if dtype.name == "category" else series

    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        if not self._positions.keys() >= set(columns):
            return None
        positions = [self._positions[column] for column in columns]
        if self.height * len(self.columns) <= _FEW_CELLS:
            cells = self._cells[:, positions]
            if cells.dtype.kind in "fiub":
                return cells.astype(np.float64, copy=False)
            return _plain_matrix(cells.tolist(), len(columns)) if cells.dtype == object else None
        chosen = self.native if columns == self.columns else self.native.iloc[:, positions]
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in chosen.dtypes):
            return chosen.to_numpy(np.float64)
        return None

    def take(self, rows: Rows) -> Source:
        return PandasSource(self.native.iloc[rows])

    def joined(self, added: pl.DataFrame) -> Any:
        own, new = self.native, to_kind(added, "pandas")
        new.index = own.index
        for name, kept in kept_names(self.columns, added.columns).items():
            own = own.rename(columns={name: kept}) if kept else own.drop(columns=name)
        return sys.modules["pandas"].concat([own, new], axis=1)


class RecordSource(Source):
    records = True

    def __init__(
        self,
        records: Sequence[Mapping[Any, Any]],
        columns: list[str] | None = None,
        kind: str = "polars",
    ) -> None:
        if not columns and any(dict in map(type, record.values()) for record in records):
            records = [dict(_flattened(record)) for record in records]
        self.columns = columns or list({key: None for record in records for key in record})
        check_width(len(self.columns), "The table")
        if not all(type(key) is str and key.isascii() for key in self.columns):
            records = [{_written(key): cell for key, cell in row.items()} for row in records]
            self.columns = list(dict.fromkeys(map(_written, self.columns)))
        self.native, self.height, self.kind = records, len(records), kind

    def series(self, column: str) -> pl.Series:
        return series_of(column, [record.get(column) for record in self.native])

    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        rows = [[record.get(column) for column in columns] for record in self.native]
        return _plain_matrix(rows, len(columns))

    def take(self, rows: Rows) -> Source:
        return RecordSource([self.native[row] for row in rows], self.columns, self.kind)

    @cached_property
    def frame(self) -> pl.DataFrame:
        if self.height == 1 and all(map(_is_simple, self.native[0].values())):
            with suppress(*_NO_CONVERSION):
                if (whole := pl.DataFrame([dict(self.native[0])])).columns == self.columns:
                    return whole  # a fifth of the time of a call for each column
        return pl.DataFrame([self.series(column) for column in self.columns])


def _flattened(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`{"cpu": {"user": 1}}` has the column cpu.user."""
    for key, value in record.items():
        if type(value) is dict and prefix.count(".") < 10:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _is_simple(value: Any) -> bool:
    kind = type(value)
    return kind is str or (kind in (int, float, bool) and abs(value) < 2**53)


def to_kind(frame: pl.DataFrame, kind: str) -> Any:
    """A Polars frame as a "polars", "pandas" or "arrow" one, where that library is installed."""
    if kind == "arrow" and _installed("pyarrow"):
        return frame.to_arrow()
    if kind != "pandas" or not _installed("pandas"):
        return frame
    import pandas as pd

    convert = pl.Series.to_pandas if _installed("pyarrow") else pl.Series.to_numpy
    return pd.DataFrame({cells.name: convert(cells) for cells in frame}, copy=False)
