"""A workbook's table, as text that means what a CSV of the same sheet would."""

import io
import zlib
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl

from likely.data.formats.header import SAMPLE_ROWS, find_layout
from likely.data.formats.sheet import Sheet
from likely.data.formats.tidying import UnnamedColumns, tidy
from likely.data.formats.workbook.looks import Looks
from likely.data.formats.workbook.other_books import ods_looks, xls_looks
from likely.data.formats.workbook.xlsx import xlsx_looks
from likely.data.options import MAX_WORKBOOK_BYTES, Reading, reading_option
from likely.errors import LikelyError, counted, listed

_ZIPPED, _OLD = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
WORKBOOKS = (_ZIPPED, _OLD)
# The reader takes memory for every cell up to the last that is filled: 32 bytes each, twice.
_MOST_SPARSE_CELLS, _SPARSE = 8_000_000, 20
_DAMAGE = (BadZipFile, zlib.error, EOFError, ParseError, KeyError, ValueError, RuntimeError)


def _looks(data: bytes, name: str) -> dict[str, Looks]:
    if data.startswith(_OLD):
        return xls_looks(data)
    with ZipFile(io.BytesIO(data)) as book:
        if sum(part.file_size for part in book.infolist()) > MAX_WORKBOOK_BYTES:
            raise LikelyError(
                f"{name} unpacks to more than {MAX_WORKBOOK_BYTES // 2**20:,} MB, which is the "
                "limit for a workbook. Save the sheet as CSV."
            )
        parts = book.namelist()
        if "content.xml" in parts:
            return ods_looks(book)
        return xlsx_looks(book) if "xl/workbook.xml" in parts else {}


def _without_stray_cells(choices: list[str], looks: dict[str, Looks], name: str) -> list[str]:
    """The sheets that can be loaded. The fullest must be one of them."""
    own = {choice: looks.get(choice, Looks()) for choice in choices}
    fit = [
        choice
        for choice, found in own.items()
        if (found.last_row + 1) * (found.last_column + 1)
        <= max(_MOST_SPARSE_CELLS, _SPARSE * found.filled)
    ]
    fullest = max(own, key=lambda choice: own[choice].filled)
    if fullest not in fit:
        found = own[fullest]
        raise LikelyError(
            f"The sheet {fullest} of {name} has only {counted(found.filled, 'cell')}, yet reaches "
            f"to row {found.last_row + 1:,} and column {found.last_column + 1:,}. Delete the "
            "stray cells beyond the table; Ctrl+End leads there."
        )
    return fit


def _cells(book: Any, sheet: str) -> dict[int, pl.Series]:
    """Each column as text, by its place. The reader rounds numbers in text, so they come twice."""
    text, exact = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)
        for dtype in ("string", "float")
    )
    columns = {}
    for about, written, value in zip(
        text.selected_columns, text.to_polars(), exact.to_polars(), strict=True
    ):
        rounded = (written.cast(pl.Float64, strict=False) != value).fill_null(False)
        cells = value.cast(pl.String).zip_with(rounded, written)
        if cells.str.contains(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$").any():
            dates_only = not cells.str.contains(
                r"\d (?:[^0]|0[^0]|00:[^0]|00:0[^0]|00:00:0?[^0])"
            ).any()
            cells = cells.str.strip_suffix(" 00:00:00") if dates_only else cells
        columns[about.absolute_index] = cells.replace("", None)
    return columns


def _as_shown(columns: dict[int, pl.Series], looks: Looks) -> pl.DataFrame:
    """A cell that is merged over several rows stands in each of them."""
    schema = {"row": pl.Int64, "column": pl.Int64, "text": pl.String}
    for (column,), shown in pl.DataFrame(looks.shown, schema, orient="row").group_by("column"):
        columns[column] = columns[column].scatter(shown["row"], shown["text"])
    sources: dict[int, Any] = {}
    for first, last, column in looks.merged:
        if last > first and column in columns:
            if column not in sources:
                sources[column] = np.arange(len(columns[column]))
            sources[column][first : last + 1] = first
    return pl.DataFrame(
        [cells.gather(sources[c]) if c in sources else cells for c, cells in columns.items()]
    )


def _chosen_cells(data: bytes, name: str, asked: str | None) -> tuple[pl.DataFrame, list[str]]:
    import fastexcel

    try:
        looks, book = _looks(data, name), fastexcel.read_excel(data)
        if asked is not None and asked not in book.sheet_names:
            raise LikelyError(
                f"{name} has no sheet {asked}. Choose {listed(book.sheet_names, 20, 'or')}."
            )
        choices = _without_stray_cells([asked] if asked else book.sheet_names, looks, name)
        sizes = {}
        for choice in choices if len(choices) > 1 else ():
            sheet = book.load_sheet(choice, header_row=None, dtypes="string")
            if sheet.width and sheet.visible == "visible":
                sizes[choice] = sheet.width * sheet.height
        chosen = max(sizes, key=sizes.__getitem__, default=choices[0])
        cells = _as_shown(_cells(book, chosen), looks.get(chosen, Looks()))
    except LikelyError:
        raise
    except (*_DAMAGE, fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        raise LikelyError(
            f"{name} is damaged, locked with a password, or not a workbook. Save it again."
        ) from error
    if len(sizes) < 2:
        return cells, []
    other = next(choice for choice in sizes if choice != chosen)
    return cells, [
        f"Read the largest sheet of {name}, {chosen}. For another, use "
        f"{reading_option('sheet', other)}."
    ]


def read_workbook(data: bytes, name: str, reading: Reading) -> Sheet:
    """The sheet that the user names, else the visible one with the most cells."""
    cells, notes = _chosen_cells(data, name, reading.sheet)
    layout = find_layout(cells.head(SAMPLE_ROWS).fill_null("").rows(), reading.header, name)
    cells.columns = layout.names
    lines = np.arange(layout.first_row, cells.height) + 1
    sheet = tidy(cells.slice(layout.first_row), lines, layout, lines[-1:])
    UnnamedColumns(layout, name).settle(sheet)
    sheet.unit, sheet.notes = "row", sheet.notes + notes
    sheet.options = ("sheet", "header")
    return sheet
