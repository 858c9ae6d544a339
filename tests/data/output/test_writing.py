import csv
import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likely
from likely.data.output.writing import write_table
from likely.data.table import as_table

FRAME = pl.DataFrame(
    {
        "id": ["007", "7", "1.10"],
        "title": ['Crème brûlée, 4" wide', "Poster <b>sale</b>", "two\nlines"],
        "score": [0.1 + 0.2, None, -1e-300],
        "flag": [True, False, True],
        "when": [datetime(2025, 3, 3, 8, 30)] * 3,
    }
)
FORMULAS = ["=SUM(1,2) mug", "+A1", "-1+1", "@cmd", "\t=1", " =1", "{=1}", "<r><t>x</t></r>"]
NUMBERS = ["-5", "+4915", "-1.5e3", "-"]


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "tsv", "json", "jsonl", "parquet", "xlsx"])
def test_what_is_written_in_batches_reads_back_whole(ending, tmp_path):
    write_table(iter([FRAME[:0], FRAME[:1], FRAME[1:]]), path := tmp_path / f"out.{ending}")
    assert_frame_equal(as_table(path).typed(), FRAME, rel_tol=1e-15, abs_tol=0)
    assert list(tmp_path.iterdir()) == [path]


def cells_of(path):
    with path.open(newline="") as file:
        return [row[0] for row in csv.reader(file)]


def test_formulas_in_csv_become_text_and_are_counted(tmp_path):
    frame = pl.DataFrame({"=name": FORMULAS[:6] + NUMBERS})
    with pytest.warns(likely.LikelyWarning, match="7 cells .* exact=True"):
        write_table(frame, path := tmp_path / "out.csv")
    assert cells_of(path) == [f"'{cell}" for cell in ["=name", *FORMULAS[:6]]] + NUMBERS
    write_table(frame, path, exact=True)
    assert cells_of(path) == ["=name", *frame["=name"]]


def test_a_workbook_stores_text_as_text(tmp_path):
    write_table(pl.DataFrame({"=name": FORMULAS + NUMBERS}), path := tmp_path / "out.xlsx")
    cells = [row[0] for row in openpyxl.load_workbook(path).active]
    assert [cell.value for cell in cells] == ["=name", *FORMULAS, *NUMBERS]
    assert {cell.data_type for cell in cells} == {"s"}


@pytest.mark.parametrize("ending", ["json", "xlsx"])
def test_long_ids_keep_every_digit(ending, tmp_path):
    write_table(pl.DataFrame({"id": [2**53 + 1, 7], "n": 1}), path := tmp_path / f"out.{ending}")
    assert as_table(path).frame["id"].to_list() == ["9007199254740993", "7"]


def test_json_is_valid_with_no_rows_and_with_no_number(capsys):
    write_table(iter([]), format="json")
    assert json.loads(capsys.readouterr().out) == []
    write_table(pl.DataFrame({"x": [float("nan"), float("inf")]}), format="json")
    assert json.loads(capsys.readouterr().out) == [{"x": None}] * 2


def test_lists_and_zones_are_written_to_csv_as_text(capsys):
    write_table(pl.DataFrame({"tags": [["a", "b"]], "when": [datetime(2025, 3, 3, tzinfo=UTC)]}))
    assert capsys.readouterr().out == "tags,when\na|b,2025-03-03 00:00:00+00:00\n"


def test_a_table_is_aligned_and_cannot_command_the_terminal(capsys):
    write_table(pl.DataFrame({"name": ["東京", "\x1b[2J"], "n": [5, 100]}), format="table")
    assert capsys.readouterr().out == "name    n\n東京    5\n\ufffd[2J  100\n"


def test_later_batches_are_fitted_to_the_first_header(capsys):
    with pytest.warns(likely.LikelyWarning, match="Left c out"):
        write_table([pl.DataFrame({"a": [1], "b": [2]}), pl.DataFrame({"c": [3], "b": [4]})])
    assert capsys.readouterr().out == "a,b\n1,2\n,4\n"


@pytest.mark.parametrize("stop", [likely.LikelyError, KeyboardInterrupt])
@pytest.mark.parametrize("ending", ["csv", "json", "parquet", "xlsx"])
def test_a_failure_half_way_leaves_the_old_file_and_nothing_else(ending, stop, saved, tmp_path):
    def frames():
        yield FRAME
        raise stop

    with pytest.raises(stop):
        write_table(frames(), path := saved("old", f"out.{ending}"))
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")
@pytest.mark.parametrize("format", ["csv", "json", "parquet", "xlsx"])
def test_a_full_disk_is_an_error_that_says_so(format):
    with pytest.raises((likely.LikelyError, OSError), match="No space"):
        write_table(FRAME, "/dev/full", format)


def test_what_a_format_cannot_hold_or_a_name_does_not_show_is_refused(tmp_path):
    with pytest.raises(likely.LikelyError, match="32,767 characters"):
        write_table(pl.DataFrame({"a": ["x" * 40_000]}), tmp_path / "out.xlsx")
    with pytest.raises(likely.LikelyError, match="Cannot tell a format"):
        write_table(FRAME, tmp_path / "out.pdf")


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "jsonl", "parquet", "xlsx"])
def test_a_column_that_comes_late_is_in_the_file(ending, tmp_path):
    parts = [{"a": ["two\nlines"], "b": ["007"]}, {"b": ["x"], "c": ["y"]}, {"a": ["z"]}]
    write_table(map(pl.DataFrame, parts), path := tmp_path / f"out.{ending}")
    expected = [("two\nlines", "007", None), (None, "x", "y"), ("z", None, None)]
    assert likely.read_table(path, header=True).frame.rows() == expected
    assert list(tmp_path.iterdir()) == [path]


def test_a_workbook_holds_infinity_as_a_word_and_a_long_decimal_whole(tmp_path):
    long = pl.Series([10**19 + 1], dtype=pl.Int128).cast(pl.Decimal(20, 0))
    write_table(pl.DataFrame({"x": [-float("inf")], "id": long}), path := tmp_path / "out.xlsx")
    assert list(openpyxl.load_workbook(path).active.values)[1] == ("-inf", str(10**19 + 1))


def test_a_narrow_terminal_still_says_which_group_an_incident_is_in(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr(sys.stdout.buffer, "isatty", lambda: True)
    event = {"event": "open", "incident": "0" * 12, "group": "web-07", "kind": "spike"}
    with pytest.warns(likely.LikelyWarning, match="No room for kind"):
        write_table(pl.DataFrame([event | {"reason": "x" * 60}]), format="table")
    assert "web-07" in capsys.readouterr().out


def test_a_narrow_terminal_gives_the_reason_of_a_list_in_words(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys.stdout.buffer, "isatty", lambda: True)
    row = {"user": "007", "rank": 1, "because": "Spaghetti; Penne", "why": "bought 12 times"}
    with pytest.warns(likely.LikelyWarning, match="No room for because"):
        write_table(pl.DataFrame([row]), format="table")
    assert "bought 12 times" in capsys.readouterr().out
