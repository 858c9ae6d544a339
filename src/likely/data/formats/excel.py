"""Excel and OpenDocument workbooks."""

from typing import Any

import numpy as np
import polars as pl

from likely.data.formats.header import find_layout
from likely.data.formats.sheet import Sheet
from likely.data.formats.tidying import spare_columns, tidy
from likely.data.options import Reading, reading_option
from likely.errors import LikelyError, listed


def _cells(book: Any, sheet: str) -> pl.DataFrame:
    """Every cell as text. The reader rounds numbers in its text, so those are read again."""
    text, exact = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
        for dtype in ("string", "float")
    )
    columns = []
    for written, value in zip(text, exact, strict=True):
        rounded = (written.cast(pl.Float64, strict=False) != value).fill_null(False)
        cells = value.cast(pl.String).zip_with(rounded, written)
        if cells.str.contains(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$").any():
            dates_only = not cells.str.contains(
                r"\d (?:[^0]|0[^0]|00:[^0]|00:0[^0]|00:00:0?[^0])"
            ).any()
            cells = cells.str.strip_suffix(" 00:00:00") if dates_only else cells
        columns.append(cells.replace("", None))
    return pl.DataFrame(columns)


def read_workbook(data: bytes, name: str, reading: Reading) -> Sheet:
    """The sheet that the user names, else the visible one with the most cells."""
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        if reading.sheet is not None and reading.sheet not in book.sheet_names:
            raise LikelyError(
                f"{name} has no sheet {reading.sheet}. Choose {listed(book.sheet_names, 20, 'or')}."
            )
        choices = [reading.sheet] if reading.sheet else book.sheet_names
        sizes = {}
        if len(choices) > 1:
            sheets = [book.load_sheet(c, header_row=None, dtypes="string") for c in choices]
            sizes = {
                s.name: s.width * s.height for s in sheets if s.width and s.visible == "visible"
            }
        chosen = max(sizes, key=sizes.__getitem__, default=choices[0])
        cells = _cells(book, chosen)
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        raise LikelyError(
            f"{name} is damaged, locked with a password, or not a workbook. Save it again."
        ) from error
    layout = find_layout(cells.head(200).fill_null("").rows(), reading.header, name)
    cells.columns = layout.names
    lines = np.arange(layout.first_row, cells.height) + 1
    sheet = tidy(cells.slice(layout.first_row), lines, layout, name)
    spare, said = spare_columns(sheet.frame, layout, name)
    sheet.frame, sheet.notes, sheet.unit = (
        sheet.frame.drop(spare),
        layout.notes + said + sheet.notes,
        "row",
    )
    if len(sizes) > 1:
        other = next(choice for choice in sizes if choice != chosen)
        sheet.notes.append(
            f"Read the largest sheet of {name}, {chosen}. For another, use "
            f"{reading_option('sheet', other)}."
        )
    return sheet
