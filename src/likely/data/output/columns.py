"""Columns as text, for formats that cannot hold their type."""

import polars as pl
import polars.selectors as cs

from likely.data.cells.categories import as_text


def flat(frame: pl.DataFrame) -> pl.DataFrame:
    """For a format whose cells are only text, numbers and times."""
    others = (pl.Binary, pl.Duration, pl.Object, pl.Categorical, pl.Enum, pl.Extension)
    names = [name for name, dtype in frame.schema.items() if dtype.is_nested() or dtype in others]
    return frame.with_columns(as_text(frame[name]) for name in names)


def long_numbers_as_text(frame: pl.DataFrame, limit: int) -> pl.DataFrame:
    """Exact numbers from `limit` on, which the format's readers would round to a float."""
    exact = frame.select(cs.integer() | cs.decimal())
    long = [cells for cells in exact if (cells.cast(pl.Float64).abs() >= limit).any()]
    return frame.with_columns(cells.cast(pl.String) for cells in long)
