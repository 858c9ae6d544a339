"""Results as an xlsx workbook."""

import io
import math
from collections.abc import Iterable
from typing import Any

import polars as pl
import polars.selectors as cs

from likely.data.output.columns import flat, long_numbers_as_text
from likely.errors import LikelyError

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767
_EXACT_IN_EXCEL = 10**15
_COLUMN_WIDTH = 18  # characters: a date with its time


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any = None) -> int:
    """Whatever it looks like, text is stored as text."""
    if text.startswith("<r>"):  # XlsxWriter would take it for its own markup
        return int(sheet.write_rich_string(row, column, "<", "r", text[2:]))
    return int(sheet.write_string(row, column, text, style))


def _write_float(sheet: Any, row: int, column: int, value: float, style: Any = None) -> int:
    """A workbook has no infinity, so it gets the word."""
    if math.isinf(value):
        return int(sheet.write_string(row, column, str(value), style))
    return int(sheet.write_number(row, column, value, style))


def _as_one(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    kept, rows = [], 0
    for frame in map(flat, frames):
        kept.append(frame)
        rows += frame.height
        long = any(
            (cells.str.len_chars() > _CELL_LENGTH).any() for cells in frame.select(cs.string())
        )
        if rows > _SHEET_ROWS or frame.width > _SHEET_COLUMNS or long:
            raise LikelyError(
                f"A workbook holds {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns and "
                f"{_CELL_LENGTH:,} characters in a cell. Write to a .csv or .parquet file."
            )
    whole = long_numbers_as_text(pl.concat(kept, how="diagonal_relaxed"), _EXACT_IN_EXCEL)
    return whole.with_columns(
        cs.datetime(time_zone="*").dt.to_string("iso"), cs.float().fill_nan(None)
    )


def workbook_of(frames: Iterable[pl.DataFrame], scratch: str) -> memoryview:
    """Its rows wait in the folder `scratch`, so a full disk raises OSError."""
    import xlsxwriter

    whole, packed = _as_one(frames), io.BytesIO()
    settings = {
        "constant_memory": True,
        "tmpdir": scratch,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
        "use_zip64": True,
    }
    book = xlsxwriter.Workbook(packed, settings)
    sheet = book.add_worksheet()
    sheet.add_write_handler(str, _write_text)
    sheet.add_write_handler(float, _write_float)
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, whole.width - 1, _COLUMN_WIDTH)
    sheet.write_row(0, 0, whole.columns, book.add_format({"bold": True}))
    for index, row in enumerate(whole.iter_rows(), 1):
        sheet.write_row(index, 0, row)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from error  # the OSError that it wraps
    return packed.getbuffer()
