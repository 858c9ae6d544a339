"""Folders and globs: every file is read or named, and their columns make one table."""

import gzip
import json
import warnings

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likely
from likely.data.batches import batches
from likely.data.formats.files import paths_in, read_files, sheets_of
from likely.data.options import Reading
from likely.data.table import as_table


def logged(*numbers):
    return "".join(json.dumps({"n": number, "host": "a"}) + "\n" for number in numbers)


def test_rotated_logs_are_read_from_the_oldest_on(saved, tmp_path):
    saved(logged(7, 8), "logs/app.jsonl")
    saved(logged(5, 6), "logs/app.jsonl.1")
    saved(gzip.compress(logged(3, 4).encode()), "logs/app.jsonl.2.gz")
    saved(logged(1, 2), "logs/app.jsonl.10")
    table = as_table(tmp_path / "logs")
    assert table.frame["n"].to_list() == list(range(1, 9)) and not table.notes


def test_a_log_that_was_rotated_by_date_has_its_header_only_once(saved, tmp_path):
    saved("n,host\n1,a\n2,b\n", "logs/app.log-20250101")
    saved("3,a\n4,b\n", "logs/app.log-20250102")
    saved("5,a\n6,b\n", "logs/app.log")
    table = as_table(tmp_path / "logs")
    assert table.frame["n"].to_list() == list("123456")
    assert table.notes == ["The files that have no header are read under that of the first."]


def test_each_file_is_read_or_named(saved, tmp_path):
    for number, name in enumerate(["a.jsonl", "b.json", "c.txt", "part-00000"]):
        saved(logged(number, number), f"logs/{name}")
    others = {"about.json": '{"host": "a"}', "notes.txt": "Ask Ann", "a.jsonl.bak": logged(9)}
    others |= {"_late.jsonl": logged(9), "new.jsonl": "", "plot.png": "\x89PNG", "README": "Hi"}
    for name, content in (others | {"_SUCCESS": "", ".a.jsonl.crc": "x"}).items():
        saved(content, f"logs/{name}")
    table = as_table(tmp_path / "logs")
    assert table.frame["n"].to_list() == [0, 0, 1, 1, 2, 2, 3, 3]
    [note] = table.notes
    assert "Skipped 7 files" in note and all(name in note for name in others)


@pytest.mark.parametrize("size", [None, 64])
def test_a_column_that_the_first_file_lacks_is_blank_there(size, saved, tmp_path):
    saved("host,cpu\n" + "a,1\n" * 40, "days/1.csv")
    saved("CPU,Host,queue\n" + "2,b,7\n" * 40, "days/2.csv")
    sheets = list(sheets_of(str(tmp_path / "days"), Reading(), size))
    assert (len(sheets) > 1) == bool(size)
    rows = pl.concat(sheet.frame for sheet in sheets).rows()
    assert rows == [("a", "1", None)] * 40 + [("b", "2", "7")] * 40
    assert "Not every file has queue" in sheets[0].notes[0]


def test_two_tables_that_share_an_id_are_not_one(saved, tmp_path):
    saved("item,title,genre\n1,Up,film\n", "shop/items.csv")
    saved("user,item,rating\n7,1,5\n", "shop/ratings.csv")
    with pytest.raises(likely.LikelyError, match="not parts of one table"):
        as_table(tmp_path / "shop")


@pytest.mark.parametrize("below", ["", "/*/*/*.parquet"])
def test_partition_columns_come_from_the_folders(below, tmp_path):
    rows = pd.DataFrame(
        {"n": range(6), "host": ["a/b", "web 1", None] * 2, "day": ["007"] * 3 + ["8"] * 3}
    )
    rows.to_parquet(tmp_path / "metrics", partition_cols=["host", "day"])
    source = f"{tmp_path}/metrics{below}"
    for frame in (as_table(source).frame, pl.concat(b.frame for b in batches(source, size=8))):
        assert_frame_equal(frame.sort("n"), pl.from_pandas(rows))


@pytest.mark.parametrize("below", ["", "/*.parquet"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/1", "Hudi"),
        ("metadata/1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_with_a_log_of_deleted_files_is_refused(log, kind, below, saved, tmp_path):
    (tmp_path / "lake").mkdir()
    saved("{}", f"lake/{log}")
    pl.DataFrame({"n": [1]}).write_parquet(tmp_path / "lake/part-0.parquet")
    with pytest.raises(likely.LikelyError, match=f"table of {kind}"):
        as_table(f"{tmp_path}/lake{below}")


WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "headless.csv": lambda rows, path: rows.reverse()[:, ::-1].write_csv(
        path, include_header=False
    ),
    "numbered.csv": lambda rows, path: rows.to_pandas().to_csv(path),
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
    "sparse.parquet": lambda rows, path: rows.filter(rows["n"] // 4 != 2).write_parquet(path),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_small_files_read_together_as_they_do_alone(ending, tmp_path):
    rows = pl.DataFrame({"name": ["two\nlines", "plain", 'a 4" pipe'] * 10, "n": range(30)})
    for number, part in enumerate(rows.iter_slices(4)):
        WRITERS[ending](part, tmp_path / f"{number}.{ending}")
    whole, alone = as_table(tmp_path), list(map(as_table, paths_in(str(tmp_path))))
    assert_frame_equal(whole.frame, pl.concat(table.frame for table in alone))
    places = [table.place(row) for table in alone for row in range(table.height)]
    assert [whole.place(row) for row in range(whole.height)] == places
    assert len(list(batches(tmp_path))) == 1


def test_each_small_file_has_an_end_of_its_own(saved, tmp_path):
    for day in "123":
        saved(f"day,n\n{day},1\n{day},2\nTotal,3", f"days/{day}.csv")
    sheet = read_files(str(tmp_path / "days"), Reading())
    assert sheet.frame["day"].to_list() == list("112233")
    assert sheet.notes == ["Skipped 3 totals rows in the folder (first: 1.csv, line 4)."]


def test_a_bad_line_among_small_files_is_named_in_its_own(saved, tmp_path):
    for day in "123":
        saved("day,n\n" + "1,2\n" * 4 + ("1,2,3\n" if day == "2" else ""), f"days/{day}.csv")
    with pytest.raises(likely.LikelyError, match=r"2\.csv, line 6 has more cells"):
        as_table(tmp_path / "days")


@pytest.mark.parametrize("below", ["", "/*.csv", "/t.csv"])
def test_no_folder_is_named_in_a_model(below, saved, tmp_path):
    text = "x,y\n" + "".join(f"{n % 7}.5,{n % 11}.25\n" for n in range(60)) + "\n"
    saved(text, "secret_client/t.csv")
    saved("?", "secret_client/notes.md")
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        model = likely.AnomalyDetector("independent").fit(f"{tmp_path}/secret_client{below}")
    model.save(path := tmp_path / "model.likely")
    assert any("1 empty row" in str(warning.message) for warning in said)
    assert b"secret_client" not in path.read_bytes()
