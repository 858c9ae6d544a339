"""A workbook's cells mean what they show."""

import zipfile
from datetime import datetime

import pandas as pd
import pytest
import xlsxwriter
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P

import likely
from likely.data.formats.workbook.looks import writer_for
from likely.data.table import as_table

HEADER = ["host", "scrap", "code", "took"]
FORMATS = ["0.0%", "0000", "[h]:mm:ss"]
STORED = [[0.1234, 451, 1.5], [0.07, 12345, 90 / 86_400], [1.0, 7, 0.25]]
SHOWN = [
    ("web", "12.34%", "0451", "36:00:00"),
    ("web", "7%", "12345", "00:01:30"),
    ("web", "100%", "0007", "06:00:00"),
]


def write_xlsx(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 2, HEADER)
        sheet.merge_range(2, 2, 4, 2, "web")
        for column, (cells, code) in enumerate(
            zip(zip(*STORED, strict=True), FORMATS, strict=True)
        ):
            sheet.write_column(2, 3 + column, cells, style := book.add_format({"num_format": code}))
        sheet.write_formula(4, 5, "=1/4", style, 0.25)


def write_xls(path):
    sheet = (book := xlwt.Workbook()).add_sheet("rows")
    for column, name in enumerate(HEADER):
        sheet.write(1, 2 + column, name)
    sheet.write_merge(2, 4, 2, 2, "web")
    for row, cells in enumerate(STORED):
        for column, (cell, code) in enumerate(zip(cells, FORMATS, strict=True)):
            sheet.write(2 + row, 3 + column, cell, xlwt.easyxf(num_format_str=code))
    book.save(path)


def ods_cell(text, **stored):
    (cell := TableCell(**({"valuetype": "string"} | stored))).addElement(P(text=text))
    return cell


def save_ods(path, rows):
    book, table = OpenDocumentSpreadsheet(), Table(name="rows")
    for cells in rows:
        table.addElement(row := TableRow())
        for cell in cells:
            row.addElement(cell)
    book.spreadsheet.addElement(table)
    book.save(str(path))


def write_ods(path):
    rows = [[TableCell()], [TableCell(), *map(ods_cell, HEADER)]]
    for (share, code, _), (_, percent, padded, took) in zip(STORED, SHOWN, strict=True):
        host = CoveredTableCell() if len(rows) > 2 else ods_cell("web", numberrowsspanned=3)
        cells = [
            ods_cell(percent, valuetype="percentage", value=share),
            ods_cell(padded, valuetype="float", value=code),
            ods_cell(took, valuetype="time", timevalue="PT{}H{}M{}S".format(*took.split(":"))),
        ]
        rows.append([TableCell(), host, *cells])
    save_ods(path, rows)


@pytest.mark.parametrize("write", [write_xlsx, write_xls, write_ods])
def test_merged_percent_padded_and_duration_cells_are_read_as_shown(write, tmp_path):
    write(path := tmp_path / "book")
    table = as_table(path)
    assert (table.columns, table.frame.rows()) == (HEADER, SHOWN)
    assert table.place(0) == "book, row 3"


@pytest.mark.parametrize(
    ("code", "value", "shown"),
    [
        ("0.00%;[Red]-0.00%", -0.005, "-0.5%"),
        ("00000\\-0000", 21340001.0, "02134-0001"),
        ("mm:ss.0", 1.5 / 86_400, "00:00:01.500"),
        ("[$-409]h:mm AM/PM", 0.75, "18:00:00"),
        *((code, 12.0, None) for code in ('0"%"', "0\\%", "0", "0.00", "#,##0", "yyyy-mm-dd h:mm")),
    ],
)
def test_only_a_format_that_changes_a_meaning_is_applied(code, value, shown):
    write = writer_for(code)
    assert (write and write(value)) == shown


def test_the_merged_index_of_a_pandas_frame_stands_in_each_row(tmp_path):
    times = [datetime(2025, 3, 3, hour) for hour in (1, 2, 3)]
    rows = pd.DataFrame({"host": ["a"] * 3 + ["b"] * 3, "time": times * 2, "cpu": range(6)})
    rows.set_index(["host", "time"]).to_excel(path := tmp_path / "book.xlsx")
    assert as_table(path).frame["host"].to_list() == rows["host"].tolist()


def test_a_stray_cell_far_from_the_table_is_refused_before_it_takes_the_memory(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        (sheet := book.add_worksheet()).write_column(0, 0, ["a", 1, 2])
        sheet.write(1_048_575, 16_383, "x")
    with pytest.raises(likely.LikelyError, match="row 1,048,576 and column 16,384"):
        as_table(path)
    save_ods(path, [[TableCell(numbercolumnsrepeated=16_000), ods_cell("x")] for _ in range(600)])
    with pytest.raises(likely.LikelyError, match="stray cells"):
        as_table(path)


def test_a_far_cell_that_is_only_formatted_or_on_another_sheet_does_no_harm(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        (sheet := book.add_worksheet()).write_column(0, 0, ["a", 1, 2])
        sheet.write_blank(1_048_575, 16_383, None, book.add_format({"num_format": "0%"}))
        (other := book.add_worksheet()).write(1_048_575, 16_383, "x")
        other.write(0, 0, "x")
    assert as_table(path).frame.rows() == [("1",), ("2",)]


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("likely.data.formats.workbook.cells.MAX_WORKBOOK_BYTES", 2**20)
    write_xlsx(path := tmp_path / "book.xlsx")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/padding.xml", " " * 2**20)
    with pytest.raises(likely.LikelyError, match="unpacks to more than 1 MB"):
        as_table(path)
