"""The looks of OpenDocument workbooks and of Excel's old ones."""

import io
import re
from xml.etree import ElementTree
from zipfile import ZipFile

from likely.data.formats.workbook.looks import Looks, as_duration, as_percent, writer_for

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_SPAN_OF_TIME = re.compile(r"(-?)PT(\d+)H(\d+)M([\d.]+)S")
_MOST_COPIES = 2**20  # of one cell, by the rows and columns that repeat it: a whole column's


def _shown_in_ods(cell: ElementTree.Element) -> str | None:
    kind = cell.get(f"{_OFFICE}value-type")
    if kind == "percentage":
        return as_percent(float(cell.get(f"{_OFFICE}value", "nan")))
    if kind == "time" and (span := _SPAN_OF_TIME.fullmatch(cell.get(f"{_OFFICE}time-value", ""))):
        hours = int(span[2]) + int(span[3]) / 60 + float(span[4]) / 3600
        return as_duration(-hours / 24 if span[1] else hours / 24)
    text = "".join(cell.itertext()) if kind == "float" else ""
    return text if re.fullmatch(r"0\d+(-\d+)*", text) else None


def _add_ods_row(looks: Looks, cells: ElementTree.Element, row: int, height: int) -> None:
    column = 0
    for cell in cells:
        width = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        if cell.get(f"{_OFFICE}value-type"):
            looks.filled += 1
            looks.last_row = row + height - 1
            looks.last_column = max(looks.last_column, column + width - 1)
            if (text := _shown_in_ods(cell)) and width * height <= _MOST_COPIES:
                columns = range(column, column + width)
                looks.shown += [(r, c, text) for r in range(row, row + height) for c in columns]
            if span := cell.get(f"{_TABLE}number-rows-spanned"):
                looks.merged.append((row, row + int(span) - 1, column))
        column += width


def ods_looks(book: ZipFile) -> dict[str, Looks]:
    found, looks, row = {}, Looks(), 0
    with book.open("content.xml") as xml:
        for _, element in ElementTree.iterparse(xml):
            if element.tag == f"{_TABLE}table-row":
                height = int(element.get(f"{_TABLE}number-rows-repeated", 1))
                _add_ods_row(looks, element, row, height)
                row += height
                element.clear()
            elif element.tag == f"{_TABLE}table":
                found[element.get(f"{_TABLE}name", "")], looks, row = looks, Looks(), 0
    return found


def xls_looks(data: bytes) -> dict[str, Looks]:
    """Their extent is left out: a sheet of this format is too small to fill the memory."""
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except Exception as error:  # it has no error of its own for a file that is cut short
        raise ValueError("not a workbook") from error
    formats = {key: found.format_str or "" for key, found in book.format_map.items()}
    writers = [writer_for(formats.get(style.format_key, "")) for style in book.xf_list]
    found = {}
    for sheet in book.sheets():
        merged = [(top, below - 1, left) for top, below, left, _ in sheet.merged_cells]
        found[sheet.name] = looks = Looks(merged=merged)
        for row, cells in enumerate(sheet.get_rows() if any(writers) else ()):
            for column, cell in enumerate(cells):
                write = isinstance(cell.value, float) and writers[cell.xf_index]
                if write and (text := write(cell.value)):
                    looks.shown.append((row, column, text))
    return found
