"""One view of a table's cells, whatever holds them; and that view of Polars frames and arrays."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from likely.data.frames.dtypes import plain_cells
from likely.data.frames.values import Matrix, plain_matrix, series_of
from likely.data.names import kept_names

Rows = NDArray[np.intp]


@cache
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, count + 1))


def numbered_columns(count: int) -> list[str]:
    return list(_numbered(count))


@cache
def is_installed(module: str) -> bool:
    return find_spec(module) is not None


def to_kind(frame: pl.DataFrame, kind: str) -> Any:
    """A Polars frame as one of another library, such as "pandas", where that is installed."""
    backend: Any = "pyarrow" if kind == "arrow" else kind
    if kind == "polars" or not is_installed(backend):
        return frame
    import narwhals.stable.v2 as nw

    # Column by column, which needs none of Polars' threads and so works after a fork.
    if not is_installed("pyarrow"):
        return nw.from_dict({c.name: c.to_numpy() for c in frame}, backend=backend).to_native()
    import pyarrow as pa

    columns = pa.table([cells.to_arrow() for cells in frame], frame.columns)
    if kind in ("arrow", "pandas"):  # for one row, Narwhals would take longer than the score
        return columns if kind == "arrow" else columns.to_pandas(use_threads=False)
    return nw.from_arrow(columns, backend=backend).to_native()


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
    def __init__(self, frame: pl.DataFrame) -> None:
        self.native = self.frame = frame
        self.columns, self.height = frame.columns, frame.height

    def series(self, column: str) -> pl.Series:
        return plain_cells(self.frame.get_column(column))

    def plain_numbers(self, columns: Sequence[str]) -> Matrix | None:
        if self.height == 1:
            row = [self.frame.get_column(column).item() for column in columns]
            return plain_matrix([row], len(columns))
        chosen = [self.frame.get_column(column) for column in columns]
        dtypes = {type(cells.dtype) for cells in chosen}
        if not all(dtype.is_float() or dtype.is_integer() for dtype in dtypes):
            return None
        if dtypes != {pl.Float64}:
            chosen = [cells.cast(pl.Float64) for cells in chosen]
        matrix = np.empty((self.height, len(chosen)), order="F")
        for index, cells in enumerate(chosen):
            matrix[:, index] = cells.to_numpy()
        return matrix

    def take(self, rows: Rows) -> Source:
        places = pl.Series(rows, dtype=pl.get_index_type())
        # Column by column, which needs none of Polars' threads and so works after a fork.
        return PolarsSource(pl.DataFrame([cells.gather(places) for cells in self.frame]))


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
