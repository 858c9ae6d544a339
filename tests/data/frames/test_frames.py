"""Frames, arrays and records give the same cells, and get answers of their own kind."""

from datetime import datetime
from decimal import Decimal

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import likely
from likely.data.table import as_table

ROWS = [
    {"when": datetime(2025, 3, 3, 8), "host": "web", "id": 2**53 + 1, "cpu": 1.5, "up": True},
    {"when": datetime(2025, 3, 3, 9), "host": None, "id": 7, "cpu": None, "up": False},
]
KINDS = {
    "records": list,
    "columns": lambda rows: pl.DataFrame(rows).to_dict(as_series=False),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "pandas objects": lambda rows: pd.DataFrame(rows, dtype=object),
    "pandas categories": lambda rows: pd.DataFrame(rows).astype({"host": "category"}),
    "pandas index": lambda rows: pd.DataFrame(rows).set_index("when"),
    "arrow": pa.Table.from_pylist,
}


@pytest.mark.parametrize("repeats", [1, 600])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_frame_gives_the_same_cells(kind, repeats):
    table = as_table(KINDS[kind](ROWS * repeats)).take([0, 1])
    np.testing.assert_equal(table.numbers(["up", "CPU"]), [[1, 1.5], [0, np.nan]])
    assert table.labels("host").to_list() == ["web", None]
    assert table.texts("id").to_list() == ["9007199254740993", "7"]
    assert table.times("when").to_list() == [row["when"] for row in ROWS]
    assert list(table.kinds(ROWS[0]).values()) == ["time", "text", "number", "number", "boolean"]


@pytest.mark.parametrize(
    ("kind", "answer"),
    [("records", pl.DataFrame), ("pandas", pd.DataFrame), ("arrow", pa.Table)],
)
def test_answers_are_of_the_callers_kind_and_keep_a_column_of_the_same_name(kind, answer):
    joined = as_table(KINDS[kind](ROWS)).with_columns(pl.DataFrame({"cpu": [8, 9], "new": [1, 2]}))
    assert isinstance(joined, answer)
    assert as_table(joined).columns == ["when", "host", "id", "input_cpu", "up", "cpu", "new"]
    assert as_table(joined).numbers(["cpu", "input_cpu"])[0].tolist() == [8, 1.5]


def test_a_pandas_frame_keeps_its_index():
    frame = pd.DataFrame({"a": [1, 2]}, index=[5, 5])
    joined = as_table(frame).with_columns(pl.DataFrame({"b": [3, 4]}))
    assert joined.to_dict("split") == {
        "index": [5, 5],
        "columns": ["a", "b"],
        "data": [[1, 3], [2, 4]],
    }


def test_columns_of_a_text_file_that_were_read_come_back_typed(saved):
    table = as_table(saved("day;id;size;count\n13.04.2025;007;1,5;3\n14.04.2025;1.10;NA;4\n"))
    table.numbers(["size", "count"]), table.times("day")
    assert table.with_columns(pl.DataFrame({"new": [1, 2]})).rows() == [
        (datetime(2025, 4, 13), "007", 1.5, 3, 1),
        (datetime(2025, 4, 14), "1.10", None, 4, 2),
    ]


def test_one_row_may_be_a_dict_or_a_row_of_pandas():
    formats = as_table(ROWS).formats
    for row in (ROWS[0], pd.DataFrame(ROWS).iloc[0]):
        table = as_table(row, formats=formats)
        assert table.numbers(["cpu", "up"]).tolist() == [[1.5, 1]]
        assert table.times("when")[0] == ROWS[0]["when"]
    assert as_table(pd.DataFrame(ROWS)["cpu"], formats=formats).columns == ["cpu"]


def test_a_record_may_lack_a_key_but_a_frame_may_not_lack_a_column():
    np.testing.assert_equal(as_table({"A": 1}).numbers(["a", "b"]), [[1, np.nan]])
    with pytest.raises(likely.LikelyError, match=r"no column latency\. .* Did you mean latenzy"):
        as_table(pl.DataFrame({"latenzy": [1]})).numbers(["latency"])


def test_columns_that_differed_only_in_case_at_fit_do_not_stand_in_for_each_other():
    formats = as_table({"t": [1], "T": [2]}).formats
    with pytest.raises(likely.LikelyError, match="no column T"):
        as_table({"t": [1]}, formats=formats).numbers(["t", "T"])


def test_odd_values_in_records_become_text_or_numbers():
    rows = [{"a": Decimal("1.5"), "b": [1, "x"], "c": {"k": 1}, 4: 10**40, "e": np.float32(2)}]
    table = as_table(rows)
    assert table.numbers(["a", "4", "e"]).tolist() == [[1.5, 1e40, 2]]
    assert [table.texts(name)[0] for name in ("b", "c.k")] == ['[1, "x"]', "1"]
    assert as_table([{"id": 7}, {"id": "007"}]).texts("id").to_list() == ["7", "007"]


def test_nested_columns_read_as_text():
    frame = pl.DataFrame({"list": [["a", "b"], None], "struct": [{"k": 1}, None]})
    deep = pl.DataFrame({"lists": [[[1], []], None]})
    assert as_table(deep).texts("lists").to_list() == ["[[1],[]]", None]
    maps = pa.table({"map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int64()))})
    assert '"k"' in as_table(maps).texts("map")[0]
    assert as_table(frame).labels("list").to_list() == ["a|b", None]
    assert as_table(frame).texts("struct").to_list() == ['{"k":1}', None]


def test_ids_that_pandas_turned_into_floats_are_digits():
    assert as_table(pd.DataFrame({"id": [7, None]})).texts("id").to_list() == ["7", None]


def test_an_array_has_numbered_columns_and_is_not_copied():
    array = np.arange(6.0).reshape(2, 3)
    table = as_table(array)
    assert (table.columns, table.named) == (["x1", "x2", "x3"], False)
    assert np.shares_memory(table.numbers(table.columns), array)
    assert as_table([[1, 2], [3, None]]).numbers(["x2"])[0, 0] == 2
    assert np.isnan(as_table(np.ma.masked_equal(array, 0)).numbers(["x1"])[0, 0])


def test_rows_that_are_taken_keep_their_place():
    with pytest.raises(likely.LikelyError, match="row 2:"):
        as_table({"a": ["1", "2", "x"]}).take(slice(1, None)).take([1]).numbers(["a"])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.zeros(3), "reshape"),
        (None, "Expected a table"),
        (np.zeros((2, 2), complex), "Complex"),
        (scipy.sparse.dok_array((2, 2)), "toarray"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column named a"),
    ],
)
def test_what_is_no_table_is_refused(data, cause):
    with pytest.raises(likely.LikelyError, match=cause):
        as_table(data)


def as_pandas(frame, path):
    return frame


def as_arrow(frame, path):
    return pa.table(frame)


def as_records(frame, path):
    return frame.to_dict("records")


def as_parquet(frame, path):
    frame.to_parquet(path / "table.parquet")
    return path / "table.parquet"


def as_dict_of_series(frame, path):
    return dict(frame.items())


CARRIERS = [as_pandas, as_arrow, as_records, as_parquet, as_dict_of_series]


@pytest.mark.parametrize("rows", [2, 200])
@pytest.mark.parametrize("offset", ["+05:30", "-03:30", "+08:00", "+05:45"])
@pytest.mark.parametrize("carrier", CARRIERS)
def test_times_at_a_bare_offset_keep_it(carrier, offset, rows, tmp_path):
    times = pd.to_datetime([f"2025-07-01T12:00:00{offset}"] * (rows - 1) + [None])
    table = as_table(carrier(pd.DataFrame({"t": times, "x": 1.0}), tmp_path))
    assert table.times("t", local=True).to_list()[-2:] == [datetime(2025, 7, 1, 12), None]
    assert table.times("t")[0] == times[0].tz_convert(None)


@pytest.mark.parametrize("rows", [2, 200])
@pytest.mark.parametrize("frequency", ["M", "Q", "Q-NOV", "Y", "Y-JUN", "W", "W-WED", "D", "h"])
@pytest.mark.parametrize("carrier", CARRIERS[:4])
def test_a_period_stands_for_its_start(carrier, frequency, rows, tmp_path):
    periods = pd.Series([*pd.period_range("2019-05-17", periods=rows - 1, freq=frequency), None])
    periods = periods.astype(f"period[{frequency}]")
    table = as_table(carrier(pd.DataFrame({"p": periods}), tmp_path))
    assert table.kinds() == {"p": "time"}
    assert table.times("p").to_list() == [*periods.dt.start_time[:-1], None]


@pytest.mark.parametrize("rows", [3, 300])
@pytest.mark.parametrize("edges", [[0, 30, 99], [0.5, 30.25, 99]])
@pytest.mark.parametrize("carrier", CARRIERS)
def test_bands_are_categories_as_pandas_writes_them(carrier, edges, rows, tmp_path):
    bands = pd.Series(pd.cut([20, 50, 60] * (rows // 3), edges))
    if carrier is as_parquet:  # pyarrow cannot write intervals as categories
        bands = bands.astype(bands.cat.categories.dtype)
    table = as_table(carrier(pd.DataFrame({"band": bands}), tmp_path))
    assert table.labels("band").to_list() == [str(band) for band in bands]


def test_times_in_a_zone_of_dateutil_keep_their_clock():
    noon = datetime(2025, 7, 1, 12, tzinfo=dateutil.tz.tzoffset(None, 19_800))
    assert as_table([{"t": noon}]).times("t", local=True)[0] == noon.replace(tzinfo=None)


def test_decimals_of_any_size_are_numbers():
    cells = [Decimal("1.5"), Decimal("NaN"), None, Decimal("Infinity"), Decimal("1e40")]
    for count in (2, 4, 5):
        found = as_table(pd.DataFrame({"d": cells[:count]})).numbers(["d"])[:, 0]
        np.testing.assert_equal(found, [1.5, np.nan, np.nan, np.inf, 1e40][:count])
    wide = pa.table({"d": pa.array([Decimal("2.5")], pa.decimal256(50, 2))})
    assert as_table(wide).numbers(["d"])[0, 0] == 2.5


def test_an_arrow_table_comes_back_with_its_own_types():
    table = pa.table({"name": ["a"], "span": pa.array([None], pa.month_day_nano_interval())})
    joined = as_table(table).with_columns(pl.DataFrame({"new": [1]}))
    assert joined.select(["name", "span"]).equals(table)


def test_an_option_that_only_a_file_can_take_is_refused_and_the_others_hold():
    with pytest.raises(likely.LikelyError, match="separator=';' says how to read a file"):
        likely.read_table(ROWS, separator=";")
    table = likely.read_table(likely.read_table({"x": ["1,234"]}), decimal=",")
    assert table.numbers(["x"])[0, 0] == 1.234
