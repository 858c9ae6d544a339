"""Which source holds whatever a caller passes as a table."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from likely.data.frames.records import RecordSource
from likely.data.frames.sources import ArraySource, PolarsSource, Source
from likely.data.frames.values import series_of
from likely.errors import LikelyError


def source_of(data: Any, known_columns: Sequence[str] = ()) -> Source:
    """A pandas Series is a column, or a row if its index names some of the `known_columns`."""
    if type(data) is np.ndarray:
        return _array_source(data, data)
    if isinstance(data, list | tuple) and all(isinstance(row, dict | Mapping) for row in data):
        return RecordSource(data)
    library = type(data).__module__.partition(".")[0]
    if library == "scipy":
        raise LikelyError("A sparse matrix is not supported here. Make it dense with .toarray().")
    if isinstance(data, dict | Mapping):
        if not all(map(_is_column, data.values())):
            return RecordSource([data])
        if len({len(values) for values in data.values()}) > 1:
            raise LikelyError("The columns of the table differ in length. Give each every row.")
        columns = [
            series_of(str(name), list(v))
            if isinstance(v, list | tuple)
            else _column_of(str(name), v)
            for name, v in data.items()
        ]
        return PolarsSource(pl.DataFrame(columns))
    if isinstance(data, list | tuple):
        return _array_source(np.asarray(data, object), data)
    if isinstance(data, pl.DataFrame):
        return PolarsSource(data)
    if isinstance(data, pl.LazyFrame | pl.Series):
        return PolarsSource(data.collect() if isinstance(data, pl.LazyFrame) else data.to_frame())
    return _other_source(data, library, known_columns)


def _other_source(data: Any, library: str, known_columns: Sequence[str]) -> Source:
    from likely.data.frames.foreign import PandasSource, frame_source

    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        return PandasSource(data)
    if pandas and isinstance(data, pandas.Series | pandas.Index):
        if isinstance(data, pandas.Series) and len(data) < 2 * len(known_columns) + 20:
            row = dict(zip(data.index.tolist(), data.tolist(), strict=True))
            if known_columns and not row.keys().isdisjoint(known_columns):
                return RecordSource([row], kind="pandas")
        return PandasSource(data.to_frame())
    if library == "pyspark":  # it has an Arrow stream, which would collect every row
        raise LikelyError(
            "This takes no Spark frame, since all its rows would come to the driver. On Spark, use "
            "fit, update, annotate, incidents or recommend (for pandas-on-Spark, on .to_spark()); "
            "or bring a part that fits in memory, as with .limit(100_000).toArrow()."
        )
    if source := frame_source(data):
        return source
    if hasattr(data, "__arrow_c_stream__"):
        cells = pl.Series(data)
        return PolarsSource(cells.struct.unnest() if cells.dtype == pl.Struct else cells.to_frame())
    return _array_source(np.asarray(data, None if hasattr(data, "__array__") else object), data)


def _column_of(name: str, values: Any) -> pl.Series:
    if not type(values).__module__.startswith("pandas") or not hasattr(values, "to_frame"):
        return pl.Series(name, values)
    return source_of(values.to_frame(name=name)).series(name)


def _is_column(values: object) -> bool:
    return isinstance(values, (list, tuple, range, pl.Series)) or getattr(values, "ndim", 0) == 1


def _array_source(array: NDArray[Any], given: object) -> Source:
    if array.dtype.names:
        return PolarsSource(pl.DataFrame(array))
    if array.ndim != 2:
        raise LikelyError(
            f"Expected a table, but got a {type(given).__name__} with {array.ndim} dimensions. "
            "Give a path, a frame, a list of dicts, or a 2-D array. Reshape your data with "
            "reshape(-1, 1) for one column, or reshape(1, -1) for one row."
        )
    if array.dtype.kind == "c":
        raise LikelyError("Complex data not supported. Give real and imaginary parts as columns.")
    if isinstance(given, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(given), np.nan, array)
    return ArraySource(array)
