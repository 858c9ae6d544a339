"""Rows from all over an input that is read in batches, to find its columns' formats and roles."""

import dataclasses
from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats
from likely.data.formats.sheet import Sheet, stacked
from likely.data.options import check_width

_CELLS, _FEWEST_ROWS, _MOST_ROWS = 1_000_000, 1000, 100_000
_MOST_BYTES = 2**24  # or long texts would make the sample the size of many batches
_RARE_CELLS = 50  # of a column that is mostly blank, or of words among numbers: enough to judge by


def sample_rows(columns: int) -> int:
    return max(_FEWEST_ROWS, min(_MOST_ROWS, _CELLS // max(columns, 1)))


def _rare_rows(frame: pl.DataFrame, drawn: Flags, taken: Counter[tuple[str, bool]]) -> Flags:
    """A few rows for what a random sample may miss: a column's values, or its words or numbers."""
    rare, most = np.zeros(frame.height, bool), sample_rows(frame.width)
    for cells in frame:
        has_digit = cells.str.contains("[0-9]") if cells.dtype == pl.String else None
        for digits in (True, False) if has_digit is not None else (True,):
            key = (cells.name, digits)
            if taken[key] >= _RARE_CELLS or np.count_nonzero(rare) >= most:
                continue
            fits = cells.is_not_null() if has_digit is None else has_digit == digits
            rows = fits.arg_true().to_numpy()
            taken[key] += len(rows)
            if np.count_nonzero(drawn[rows]) < _RARE_CELLS:
                rare[rows[:_RARE_CELLS]] = True
    return rare


def _rows_of(sheet: Sheet, rows: Flags) -> Sheet:
    frame = sheet.frame.filter(rows) if sheet.frame.width else sheet.frame
    # Text is copied, or a few cells would keep their whole batch in memory.
    frame = frame.with_columns(pl.col(pl.String) + "")
    return dataclasses.replace(sheet, frame=frame, lines=sheet.lines[rows], notes=[], odd_lines={})


def spread_sample(sheets: Iterable[Sheet], name: str) -> tuple[Sheet, float]:
    """With every column that any sheet has; and the share of all rows that it holds."""
    random, taken = np.random.default_rng(0), Counter[tuple[str, bool]]()
    sample: Sheet | None = None
    keys: Floats = np.zeros(0)  # the rows with the smallest stay; a rare row's is 0
    rate, total, size = 1.0, 0, 0
    for sheet in sheets:
        own = random.random(len(sheet.lines))
        total, size = total + len(own), size + int(sheet.frame.estimated_size())
        width = max(sheet.frame.width, sample.frame.width if sample else 0)
        affordable = max(_FEWEST_ROWS, total * _MOST_BYTES / max(size, 1))
        rate = min(rate, min(sample_rows(width), affordable) / max(total, 1))
        own[_rare_rows(sheet.frame, own < rate, taken)] = 0
        earlier = [_rows_of(sample, keys < rate)] if sample else []
        sample = stacked([*earlier, _rows_of(sheet, own < rate)], name)
        check_width(sample.frame.width, name)
        keys = np.concatenate([keys[keys < rate], own[own < rate]])
    assert sample is not None
    sample.frame = sample.frame.rechunk()
    return sample, rate
