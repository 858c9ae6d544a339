"""What particular programs write, and untidy text that must lose no row."""

import decimal
import gzip
import io
import json

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import likely
from likely.data.formats.content import zstd
from likely.data.formats.files import read_files, sheets_of
from likely.data.formats.sheet import Sheet
from likely.data.options import MAX_LINE_BYTES, Reading
from likely.data.sample import spread_sample


def read(path, size=None, dtypes=None):
    """Its cells, the line of each row, and the notes."""
    sheets = list(sheets_of(str(path), Reading(), size, dtypes))
    frame = pl.concat([sheet.frame for sheet in sheets], how="diagonal_relaxed")
    lines = [int(line) for sheet in sheets for line in sheet.lines]
    return frame, lines, [note for sheet in sheets for note in sheet.notes]


@pytest.mark.parametrize("size", [None, 300])
@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize(
    "titles",
    [
        {5: '"Heroes', 20: 'pipe 12"'},
        {5: '"Heroes', 6: 'pipe 12"'},
        {5: '"Heroes'},
        {5: '"Weird Al" live', 9: '3" x 4"', 59: '"'},
    ],
)
def test_stray_quotes_are_text_and_swallow_no_row(titles, separator, size, saved):
    rows = [(f"P{n}", titles.get(n, "pipe"), f"{n}.5") for n in range(60)]
    text = "".join(separator.join(row) + "\n" for row in [("item", "title", "price"), *rows])
    frame, lines, _ = read(saved(text), size)
    assert (frame.rows(), lines) == (rows, list(range(2, 62)))


def test_a_cell_whose_lines_have_a_rows_commas_is_still_one_cell(saved):
    address = "12 Main St, Apt 4\nSpringfield, IL"
    frame, lines, _ = read(saved("id,address,paid\n" + f'1,"{address}",3.5\n2,4" pipe,1\n' * 2))
    assert frame["address"].to_list() == [address, '4" pipe'] * 2 and lines == [2, 4, 5, 7]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text('a,"\n ', max_size=6), min_size=1, max_size=12), st.integers(150, 260))
def test_quoted_cells_survive_wherever_a_batch_ends(tmp_path_factory, cells, size):
    rows = pl.DataFrame({"n": range(30 + len(cells))}).cast(pl.String)
    rows = rows.with_columns(text=pl.Series(["a"] * 30 + [f"x{cell}x" for cell in cells]))
    rows.write_csv(path := tmp_path_factory.getbasetemp() / "quoted.csv")
    assert read(path, size)[0].equals(rows)


ANNOTATIONS = "#group,false,false,true,true,false,true\n#datatype,string,long\n#default,_result\n"


@pytest.mark.parametrize("size", [None, 120])
@pytest.mark.parametrize("annotations", [ANNOTATIONS, ""])
def test_influx_tables_with_different_tags_are_one_table(annotations, size, saved):
    text = "".join(
        f"{annotations},result,table,_start,_stop,_value,{tag}\n"
        + "".join(f",_result,{number},2025-01-01,2025-01-02,{n}.5,{tag}{n}\n" for n in range(4))
        + "\n"
        for number, tag in enumerate(["host", "disk"])
    )
    frame, lines, notes = read(saved(text.replace("\n", "\r\n")), size)
    assert frame.columns == ["_value", "host", "disk"]
    assert frame[3:5].rows() == [("3.5", "host3", None), ("0.5", None, "disk0")]
    assert lines == [n for n, line in enumerate(text.split("\n"), 1) if line[:3] == ",_r"]
    assert set(notes) == {
        "Skipped the columns result, table, _start and _stop of InfluxDB's query."
    }


def test_an_influx_export_that_broke_off_is_refused(saved):
    text = ",result,table,_value\n,,0,1\n\n#datatype,string,long\n,error,reference\n,timeout,576\n"
    with pytest.raises(likely.LikelyError, match="error of InfluxDB: timeout"):
        read(saved(text))


def test_orders_named_with_a_hash_are_no_comments(saved):
    frame, _, notes = read(saved("Name,Item,Paid\n#1001,mug,5\n#1001,cup\n#1002,,\n#1003,pot,2\n"))
    assert frame["Name"].to_list() == ["#1001", "#1001", "#1002", "#1003"]
    assert len(notes) == 1 and "fewer cells" in notes[0]


@pytest.mark.parametrize(
    ("last", "kept"),
    [
        ("Total,7,9", True),
        ("Tea pot,,", True),
        ("Total,12,30", False),
        ("Total,,", False),
        ("Source: Ann,,", False),
        ("\nTea pot,,", False),
    ],
)
def test_a_last_row_like_those_above_is_data(last, kept, saved):
    frame = read(saved(f"name,size,price\nBlue mug,5,10\nRed cup,7,20\n{last}\n"))[0]
    assert frame.height == 2 + kept


def test_an_unnamed_first_column_that_may_be_ids_is_kept(saved):
    assert read(saved(",x\n451,1.5\n17,2.5\n90,3.5\n"))[0]["index"].to_list() == ["451", "17", "90"]


def test_one_byte_from_windows_does_not_spoil_the_utf8_around_it(saved):
    frame, _, notes = read(saved("place,n\nZürich,1\n".encode() + "Café,2\n".encode("cp1252")))
    assert frame["place"].to_list() == ["Zürich", "Café"] and "cp1252" in notes[0]


@pytest.mark.parametrize("size", [None, 500])
@pytest.mark.parametrize(
    ("line", "typed"),
    [
        *((line, True) for line in ("a,NA,1", "a,,", "", "a,2", "Subtotal,1,2", '"a,b","2",""')),
        *((line, False) for line in ("a,n/a,1", "name,x,y", "# 1, 2, 3, 4")),
    ],
)
def test_numbers_parsed_at_once_are_those_of_the_text(line, typed, size, saved):
    rows = "".join(f"a,{n}.25,-{n}e-3\n" for n in range(100))
    path = saved(f"name,x,y\nNA,NA,1\n{rows}{line}\n{rows}Total,1e9,1\n")
    numbers = dict.fromkeys("xy", pl.Float64)
    (fast, *fast_rest), (text, *text_rest) = read(path, size, lambda _: numbers), read(path, size)
    assert (fast["x"].dtype == pl.Float64) == typed
    assert fast.cast(numbers, strict=False).equals(text.cast(numbers, strict=False))
    assert fast_rest == text_rest and fast["name"][0] == "NA"


@pytest.mark.parametrize("copies", [1, 3000])
def test_json_values_are_exact_whatever_the_size_of_the_file(copies, saved):
    lines = '{"id": 9007199254740993, "x": NaN, "a": {"b": 1}}\n{"id": 1.5, "x": 2.0, "a": 3}\n'
    frame = read(saved(lines * copies))[0]
    assert frame[:2].to_dicts() == [
        {"id": "9007199254740993", "x": None, "a.b": 1, "a": None},
        {"id": "1.5", "x": 2.0, "a.b": None, "a": 3},
    ]


def test_a_dotted_key_and_a_nested_one_are_one_column(saved):
    assert read(saved('{"a.b": 1}\n{"a": {"b": 2}}\n'))[0].to_dict()["a.b"].to_list() == [1, 2]


def keyed(rows, keys):
    return "".join(json.dumps({"counts": {f"user{n % keys}": 1}}) + "\n" for n in range(rows))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: keyed(21_000, 21_000), "the limit is 20,000"),
        (lambda: keyed(8000, 8000), "nearly all blank"),
        (lambda: ",".join(f"c{n}" for n in range(2000)) + "\n" * 10**6, "nearly all blank"),
        (lambda: '{"a": "' + "x," * MAX_LINE_BYTES + '"}', "more than 4 MB"),
        (lambda: '{"a": 1}\n{"a": [' + "1," * MAX_LINE_BYTES + "1]}\n", "more than 4 MB"),
        (lambda: '{"a": 1}\n' + '{"a":' * 50_000 + "1" + "}" * 50_000, "line 2 is not valid"),
    ],
    ids=["keys", "sparse keys", "empty lines", "long text", "long line", "deep"],
)
def test_a_small_file_that_would_take_all_the_memory_is_refused(content, cause, saved):
    with pytest.raises(likely.LikelyError, match=cause):
        read(saved(content()))


def test_a_packed_document_is_refused_once_it_passes_the_limit(saved, monkeypatch):
    monkeypatch.setattr("likely.data.formats.content.MAX_UNPACKED_BYTES", 10_000)
    document = json.dumps([{"a": 1}] * 2000)
    assert read(saved(document))[0].height == 2000
    with pytest.raises(likely.LikelyError, match="must be read whole"):
        read(saved(gzip.compress(document.encode())))


def test_parquet_batches_are_sized_by_their_text(tmp_path):
    rows = pl.DataFrame({"n": range(20_000)}).with_columns(body=pl.format("{}" + "x" * 200, "n"))
    rows.write_parquet(path := tmp_path / "log.parquet")
    sheets = list(sheets_of(str(path), Reading(), 2**20))
    assert max(sheet.frame.estimated_size() for sheet in sheets) < 2**21
    assert pl.concat(sheet.frame for sheet in sheets).equals(rows)


def test_a_sample_of_long_texts_is_no_larger_than_a_batch():
    rows = pl.DataFrame({"n": range(4000)}).with_columns(body=pl.format("{}" + "x" * 2000, "n"))
    sample, _ = spread_sample((Sheet.of_frame(rows) for _ in range(6)), "log")
    assert 2**23 < sample.frame.estimated_size() < 1.1 * 2**24


def test_parquet_structs_and_text_in_bytes_read_as_json_does(tmp_path):
    rows = [{"host": "wéb", "cpu": {"user": 1.5, "core": {"first": 2}}}]
    frame = pl.DataFrame(rows)
    frame.with_columns(pl.col("host").cast(pl.Binary)).write_parquet(tmp_path / "rows.parquet")
    frame.write_ndjson(tmp_path / "rows.jsonl")
    assert read(tmp_path / "rows.parquet")[0].equals(read(tmp_path / "rows.jsonl")[0])


def test_arrow_streams_and_zstandard_are_read(saved):
    rows = pl.DataFrame({"a": ["x", "y"], "b": ["1", "2"]})
    rows.write_ipc_stream(stream := io.BytesIO())
    for content in (stream.getvalue(), zstd.compress(rows.write_csv().encode())):
        assert read_files(str(saved(content)), Reading()).frame.equals(rows)


def test_a_parquet_type_that_cannot_be_read_is_not_called_damage(tmp_path):
    wide = pa.array([decimal.Decimal("1.5")], pa.decimal256(50, 2))
    pq.write_table(pa.table({"amount": wide}), path := tmp_path / "rows.parquet")
    with pytest.raises(likely.LikelyError, match="type that cannot be read"):
        read(path)
