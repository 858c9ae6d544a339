"""One table, saved in the ways that people save it, must always read as the same table."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likely
from likely.data.batches import batches
from likely.data.options import MAX_COLUMNS, MAX_LINE_BYTES
from likely.data.table import as_table

TRUTH = pl.DataFrame(
    {
        "when": [datetime(2025, 3, 10 + row, 8, 5 * row) for row in range(12)],
        "id": ["007", "7", "0451", "12"] * 3,
        "place": ["Café", 'Pier 4", north', "Zürich"] * 4,
        "load": [1234.5 + 0.25 * row for row in range(11)] + [None],
        "errors": list(range(12)),
    }
)
HEADER = TRUTH.columns
ROWS = [["" if cell is None else str(cell) for cell in row] for row in TRUTH.rows()]


def written(rows=ROWS, header=HEADER, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(
        [header, *rows]
    )
    return text.getvalue()


def changed(column, change):
    index = HEADER.index(column)
    return [[*row[:index], change(row[index]), *row[index + 1 :]] for row in ROWS]


def dated(form):
    return changed("when", lambda cell: datetime.fromisoformat(cell).strftime(form))


def loaded(change):
    return changed("load", lambda cell: cell and change(float(cell)))


def swap_marks(text):
    return text.translate(str.maketrans(",.", ".,"))


def zipped(text):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("inner.csv", text)
    return packed.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"sheet{number}")
        for row in rows:
            sheet.append(row)
    book.save(packed := io.BytesIO())
    return packed.getvalue()


def binary(write):
    write(packed := io.BytesIO())
    return packed.getvalue()


PLAIN = written()
LINES = PLAIN.splitlines(keepends=True)
RECORDS = json.loads(TRUTH.write_json())
CELLS = [HEADER, *TRUTH.rows()]
PANDAS = TRUTH.to_pandas()

VARIANTS = {
    "plain": PLAIN,
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "double colons": "".join("::".join(row) + "\n" for row in [HEADER, *ROWS]),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "separator at each line's end": PLAIN.replace("\n", ",\n"),
    "sep line": "sep=;\n" + written(delimiter=";"),
    "crlf, bom and a blank last line": "\ufeff" + PLAIN.replace("\n", "\r\n") + "\r\n",
    "cr": PLAIN.replace("\n", "\r"),
    "cr cr lf": PLAIN.replace("\n", "\r\r\n"),
    "no final line end": PLAIN.rstrip(),
    "cp1252": PLAIN.encode("cp1252"),
    "utf-16": written(delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": PLAIN.encode("utf-16-le"),
    "decomposed accents": PLAIN.replace("é", "e\u0301"),
    "zero bytes": PLAIN.replace("Café", "Café\0"),
    "code fence": f"```csv\n{PLAIN}```\n",
    "title": "Weekly export\n\n" + PLAIN,
    "title in cells": "Weekly export,,,,\nMade by:,ops,,,\n,,,,\n" + PLAIN,
    "comments": "# made by ops\n" + "".join([*LINES[:5], "# restarted\n", *LINES[5:]]),
    "a comment with commas and a quote": LINES[0] + '# a, b, c, d, e, f, "g\n' + "".join(LINES[1:]),
    "two header rows": "Details,,,Values,\n" + PLAIN,
    "units row": "".join([LINES[0], ",,,kW,count\n", *LINES[1:]]),
    "one unit in the units row": "".join([LINES[0], ",,,kW,\n", *LINES[1:]]),
    "empty rows": "".join([*LINES[:4], "\n", ",,,,\n", "  \n", *LINES[4:]]),
    "repeated header": "".join([*LINES[:6], LINES[0], *LINES[6:]]),
    "totals row": PLAIN + "Total,,,13593.25,66\n",
    "subtotals": "".join([*LINES[:6], "Subtotal,,,1,2\n", *LINES[6:], "Grand total,,,3,4\n"]),
    "ruled lines": "".join([LINES[0], "----,--,-----,----,------\n", *LINES[1:], "=======\n"]),
    "markdown": "".join(f"| {' | '.join(row)} |\n" for row in [HEADER, ["---"] * 5, *ROWS]),
    "ids as formulas": written(changed("id", '="{}"'.format)),
    "closing remark": PLAIN + "\n12 rows selected\n",
    "row numbers": PANDAS.to_csv(),
    "header one name short": LINES[0] + "".join(f"{n},{x}" for n, x in enumerate(LINES[1:])),
    "header in capitals, with spaces": written(header=[f" {n.upper()} " for n in HEADER]),
    "decimal commas": written(loaded(lambda v: swap_marks(str(v))), delimiter=";"),
    "quoted decimal commas": written(loaded(lambda v: swap_marks(str(v)))),
    "thousands commas": written(loaded(lambda v: f"{v:,}")),
    "thousands points": written(loaded(lambda v: swap_marks(f"{v:,}")), delimiter=";"),
    "thousands spaces": written(loaded(lambda v: f"{v:,}".replace(",", "\u202f"))),
    "exponents": written(loaded(lambda v: f"{v:E}")),
    "currency": written(loaded(lambda v: f"${v:,.2f}")),
    "units in cells": written(loaded(lambda v: f"{v} kW")),
    "full-width digits": written(changed("load", lambda c: c.replace("1", "\uff11"))),
    "blank as n/a": written(changed("load", lambda cell: cell or "N/A")),
    "blank as an error": written(changed("load", lambda cell: cell or "#DIV/0!")),
    "category in capitals": PLAIN.replace("Zürich", "ZÜRICH ", 1),
    "day first": written(dated("%d/%m/%Y %H:%M")),
    "month first": written(dated("%m/%d/%Y %I:%M:%S %p")),
    "dots": written(dated("%d.%m.%y %H:%M")),
    "month's name": written(dated("%a, %d %b %Y %H:%M:%S")),
    "utc": written(dated("%Y-%m-%dT%H:%M:%SZ")),
    "gzip": gzip.compress(PLAIN.encode()),
    "bzip2": bz2.compress(PLAIN.encode(), 1),
    "xz": lzma.compress(PLAIN.encode()),
    "zip": zipped(PLAIN),
    "json lines": TRUTH.write_ndjson(),
    "json lines with crlf and gaps": TRUTH.write_ndjson().replace("\n", "\r\n\r\n"),
    "json lines under a remark": "// export\n" + TRUTH.write_ndjson(),
    "json array": json.dumps(RECORDS, indent=2),
    "json in an object": json.dumps({"count": 12, "rows": RECORDS}),
    "json columns": json.dumps(TRUTH.to_dict(as_series=False), default=str),
    "json lists": json.dumps(CELLS, default=str),
    "json with numbers as text": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS]),
    **{
        f"json from pandas by {orient}": PANDAS.to_json(orient=orient, date_format="iso")
        for orient in ("columns", "index", "split")
    },
    "parquet": binary(TRUTH.write_parquet),
    "arrow": binary(TRUTH.write_ipc),
    "workbook": workbook(CELLS),
    "workbook with notes": workbook([["Read me"]], [["Export"], [], *CELLS, ["Total", None, 1]]),
    "workbook with a margin": workbook([[], *([None, *row] for row in CELLS)]),
}
VARIANTS["space after the separator"] = "".join(
    ", ".join(written([], [cell]).strip() for cell in row) + "\n" for row in [HEADER, *ROWS]
)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_way_to_save_a_table_reads_the_same(variant, saved):
    path = saved(VARIANTS[variant], "table.zip" if variant == "zip" else "table.csv")
    for table in (as_table(path), *batches(path)):
        assert len(table.columns) == len(HEADER)
        assert_frame_equal(table.typed(HEADER), TRUTH, check_dtypes=False)
        assert table.typed(HEADER)["load"].dtype.is_float()


@pytest.mark.parametrize(
    ("variant", "said"),
    [
        ("title", "1 line above the table"),
        ("empty rows", "3 empty rows in .* line 5"),
        ("totals row", "1 totals row"),
        ("units row", "line of units"),
        ("cp1252", "not UTF-8"),
        ("row numbers", "numbers the rows"),
        ("workbook with notes", "largest sheet"),
        ("category in capitals", '"ZÜRICH" as "Zürich"'),
    ],
)
def test_what_is_skipped_or_guessed_is_said(variant, said, saved):
    table = as_table(saved(VARIANTS[variant]))
    table.typed()
    assert pl.Series(table.notes, dtype=pl.String).str.contains(said).any(), table.notes


def test_a_clean_file_has_no_notes(saved):
    assert as_table(saved(PLAIN)).notes == []


def test_ids_stay_as_written(saved):
    ids = ["007", "7", "NA", "1.10", "1.1", "9007199254740993", "null"]
    table = as_table(saved("user,rating\n" + "".join(f"{name},5\n" for name in ids)))
    assert table.texts("user").to_list() == ids


def test_a_category_named_total_is_kept(saved):
    table = as_table(saved("brand,litres\nTotal,5\nShell,6\nEsso,2\nTotal,7\n"))
    assert table.height == 4


@pytest.mark.parametrize(
    "rows",
    [
        ["NA,NA,NA", *["1,2,3"] * 5],
        ["web,err,err", *["web,2,3"] * 5],
        [*["1,2,3"] * 5, "---,---,3", "1,2,3"],
        [*["1,mug,3"] * 5, "2,Sum,5"],
        [*["1,2,3"] * 5, "-,-,-", "1,2,3"],
    ],
)
def test_odd_rows_of_data_are_not_taken_for_units_totals_or_rules(rows, saved):
    assert as_table(saved("\n".join(["a,b,c", *rows]))).height == len(rows)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("id,400,410,420\ns1,0.5,0.6,0.7\ns2,0.5,0.6,0.8\n", True),
        ("0,1,2\n5,6,7\n8,9,9\n", True),
        ("user,item\nann,mug\nbob,mug\n", True),
        ("ann,mug\nbob,cup\ncy,mug\n", False),
        ("1,2,4\n1,3,3.5\n2,3,2.5\n", False),
    ],
)
def test_a_header_is_told_from_a_row(text, named, saved):
    assert as_table(saved(text)).named == named


@pytest.mark.parametrize("rows", [2, 5000])
def test_objects_within_objects_are_columns(rows, saved):
    line = json.dumps({"host": "a", "cpu": {"user": 1.5, "core": {"first": 2}}}) + "\n"
    table = as_table(saved(line * rows))
    assert table.numbers(["cpu.user", "cpu.core.first"]).tolist() == [[1.5, 2]] * rows


def test_a_word_in_the_first_row_is_an_error_and_not_a_unit(saved):
    table = as_table(saved("user,item,rating\nu0,a1,five\n" + "u1,a2,4\n" * 9))
    with pytest.raises(likely.LikelyError, match='line 2: "five" in column rating'):
        table.numbers(["rating"])


def test_rows_without_a_header_take_the_names_seen_at_fit(saved):
    formats = as_table(saved(PLAIN)).formats
    table = as_table(saved("".join(LINES[1:]), "tail.csv"), formats=formats)
    assert_frame_equal(table.typed(), TRUTH)
    assert "as at fit" in table.notes[0]


def test_line_numbers_count_titles_blank_lines_and_cells_that_span_lines(saved):
    text = 'Title\n\nname,size\n"two\nlines",1\n\nb,2\nc,3\nd,4\ne,5O\n'
    with pytest.raises(likely.LikelyError, match='line 10: "5O" in column size is not a number'):
        as_table(saved(text)).numbers(["size"])


def test_a_folder_and_a_glob_read_as_one_table(saved, tmp_path):
    saved("".join(LINES[:7]), "days/1.csv")
    saved(gzip.compress("".join([LINES[0].upper(), *LINES[7:]]).encode()), "days/2.csv.gz")
    saved("Not a table", "days/README.txt")
    saved("old", "days/1.csv.bak")
    assert_frame_equal(as_table(tmp_path / "days").typed(), TRUTH)
    assert as_table(f"{tmp_path}/days/*.csv*z").place(0).endswith("2.csv.gz, line 2")


def test_files_of_a_folder_must_share_their_columns(saved, tmp_path):
    saved("a,b\n1,2\n", "days/1.csv")
    saved("a,c\n1,2\n", "days/2.csv")
    with pytest.raises(likely.LikelyError, match="do not both have b and c"):
        as_table(tmp_path / "days")


def test_options_settle_what_a_file_does_not_show(saved):
    path = saved("1,234~03/04/2025~東京\n2,345~04/04/2025~大阪\n".encode("shift_jis"))
    options = {"encoding": "shift_jis", "separator": "~", "header": False}
    table = likely.read_table(path, decimal=",", day_first=True, **options)
    assert table.typed().row(0) == (1.234, datetime(2025, 4, 3), "東京")
    assert likely.read_table(saved(workbook(CELLS, [["a"], [1]])), sheet="sheet1").columns == ["a"]


@pytest.mark.parametrize(
    ("variant", "option"),
    [
        ("plain", {"sheet": "March"}),
        ("parquet", {"separator": ";"}),
        ("json lines", {"header": False}),
        ("workbook", {"encoding": "cp1250"}),
    ],
)
def test_an_option_that_the_format_has_no_use_for_is_refused(variant, option, saved):
    with pytest.raises(likely.LikelyError, match=f"has no use for {next(iter(option))}="):
        likely.read_table(saved(VARIANTS[variant]), **option)


def test_a_workbook_keeps_every_digit(saved):
    values = [0.1 + 0.2, 1e-12, 123456789.123456, 3.0]
    table = as_table(saved(workbook([["x", "y"], *([value, 1] for value in values)])))
    assert table.numbers(["x"])[:, 0] == pytest.approx(values, rel=1e-15, abs=0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\n\n", "is empty"),
        ("a,b,a\n1,2,3\n", "more than one column named a"),
        ("a,b\n" + "1,2\n" * 5 + "1,2,3\n", "line 7 has more cells"),
        ('{"a": 1}\n{"a": }\n', "line 2 is not valid JSON"),
        ('{"a": 1}\n{"a": 2}\n[3]\n', "line 3 is not a row"),
        ('[{"a": 1},]', "not valid JSON"),
        ("[[" * 50_000, "not valid JSON"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4, "not a table"),
        (VARIANTS["parquet"][:200], "damaged or cut short"),
        (VARIANTS["gzip"][:60], "damaged or cut short"),
        (VARIANTS["workbook"][:900], "damaged, locked"),
        (",".join(f"c{n}" for n in range(MAX_COLUMNS + 1)), "the limit is 20,000"),
        (json.dumps([{f"c{n}": 1} for n in range(MAX_COLUMNS + 1)]), "the limit is 20,000"),
        ("a,b\n1," + "2" * MAX_LINE_BYTES + "\n", "more than 4 MB"),
        (gzip.compress(b"1" * 3 * MAX_LINE_BYTES, 1, mtime=0), "more than 4 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(content, cause, saved):
    path = saved(content)
    for read in (as_table, lambda path: list(batches(path))):
        with pytest.raises(likely.LikelyError, match=cause):
            read(path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("gone.csv", "No such file"),
        ("gone/*.csv", "no table in"),
        ("a,b\n1,2", "in place of a path"),
    ],
)
def test_a_path_that_leads_to_no_table_is_named(source, cause):
    with pytest.raises(likely.LikelyError, match=cause):
        as_table(source)
