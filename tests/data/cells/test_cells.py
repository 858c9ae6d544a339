"""Cells as numbers, times and categories."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import likely
from likely.data.table import as_table


def column(*cells, name="x", formats=None):
    return as_table(pl.DataFrame({name: cells}, strict=False), formats=formats)


def numbers(*cells, **named):
    table = column(*cells, **named)
    return table.numbers(table.columns)[:, 0].tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2", "1.234,5", "1,234"], [1.5, 2, 1234.5, 1.234]),
        (["1.5", "1,234", "12,34,567.5"], [1.5, 1234, 1234567.5]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["1'234.5", "1 234.5", " 7 "], [1234.5, 1234.5, 7]),
        (["(5.5)", "\u22125", "+5", "-$5.25", "7-"], [-5.5, -5, 5, -5.25, -7]),
        (["12.5%", "7 %"], [12.5, 7]),
        (["1e3", "inf", "-Infinity"], [1000, np.inf, -np.inf]),
        (["Yes", "no", "TRUE", "n/a"], [1, 0, 1, np.nan]),
        (["1", "NA", "?", "-", "null", "#N/A", " "], [1] + [np.nan] * 6),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    np.testing.assert_equal(numbers(*cells), expected)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,234", "5"], r"row 0: .1,234. .* ambiguous.* decimal=','"),
        (["1.5", "2.5", "1,5"], "row 2: .* with '.' as the decimal mark"),
        (["1", "12,5O"], 'row 1: "12,5O" in column x is not a number'),
        (["1", "1 2"], "not a number"),
        (["1", "10²"], "not a number"),
        (["1", "12 s"], "not a number"),
        (["$1.5", "€2.5"], r"row 1: .* is not in \$"),
    ],
)
def test_a_doubtful_number_is_refused_with_its_place(cells, cause):
    with pytest.raises(likely.LikelyError, match=cause):
        numbers(*cells)


def test_scoring_reads_the_decimal_mark_that_fit_saw():
    (history := column("1,5", "2,25")).numbers(["x"])
    assert numbers("1,234", formats=history.formats) == [1.234]
    assert numbers("1.234", formats=history.formats) == [1234]
    assert numbers("1.5", "1.234", formats=history.formats) == [1.5, 1.234]


def test_a_file_with_semicolons_does_not_take_a_point_for_granted(saved):
    with pytest.raises(likely.LikelyError, match="ambiguous"):
        as_table(saved("a;b\n1.234;1\n2.345;2\n")).numbers(["a"])
    assert as_table(saved("a;b\n1.234;1,5\n2.345;2\n")).numbers(["a"])[0, 0] == 1234


def test_a_unit_must_be_the_one_seen_at_fit_or_in_the_name():
    history = column("12 ms", "15.5 ms", "9 ms")
    assert history.kinds() == {"x": "number"}
    history.numbers(["x"])
    assert numbers("7ms", "8", formats=history.formats) == [7, 8]
    assert numbers("7 mm", name="length_mm") == [7]
    with pytest.raises(likely.LikelyError, match='"2 kg"'):
        numbers("2 kg", formats=history.formats)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2.5"] * 10 + ["five"], "number"),
        (["007", "12", "13"], "text"),
        (["9007199254740993", "1"], "text"),
        (["1.5"] * 30 + ["05"], "number"),
        (["4G", "5G", "5G"], "text"),
        (["3 apples", "2 pears", "1 fig"], "text"),
        (["10.0.0.1", "10.0.0.2"], "text"),
        (["true", "False", "NA"], "boolean"),
        (["yes", "no", "maybe"], "text"),
        (["3 April 2025", "2025-04-04"], "time"),
        (["NA", "?", "-"], "empty"),
    ],
)
def test_the_kind_of_a_column_of_text(cells, kind, saved):
    path = saved("x,n\n" + "".join(f"{cell},1\n" for cell in cells))
    assert as_table(path).kinds(["x"]) == {"x": kind}


def test_in_a_typed_frame_digits_stored_as_text_are_text():
    assert as_table({"code": ["1", "2"], "size": [1, 2]}).kinds()["code"] == "text"
    assert as_table({"code": ["1", "2"], "size": ["1", "2"]}).kinds()["code"] == "number"


MOMENT = datetime(2025, 4, 13, 14, 30)
EPOCH = int(MOMENT.replace(tzinfo=UTC).timestamp())


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(
    "cell",
    [
        *("2025-04-13 14:30", "2025-04-13T14:30:00.000Z", "2025/4/13 14:30:00", "20250413T143000"),
        *("2025-04-13T16:30:00+02:00", "2025-04-13 10:00:00 -0430", "2025-04-13 16:30 CEST"),
        *("13/04/2025 14:30", "4/13/25 2:30 PM", "13.04.2025, 14:30", "April 13th, 2025 2:30pm"),
        *("Sun Apr 13 14:30:00 UTC 2025", "13/Apr/2025:14:30:00 +0000", "13-Apr-25 14:30"),
        *(EPOCH, EPOCH * 1000, EPOCH * 10**6, EPOCH * 10**9, float(EPOCH), str(EPOCH)),
        *(45760 + 14.5 / 24, 20250413143000, MOMENT, MOMENT.replace(tzinfo=UTC)),
    ],
    ids=str,
)
def test_times_as_people_write_them(cell, rows):
    assert column(*[cell] * rows).times("x").to_list() == [MOMENT] * rows


def test_local_times_are_the_clock_on_the_wall_across_a_change_of_clocks():
    table = column("2025-03-30T01:30:00+01:00", "2025-03-30T03:30:00+02:00")
    assert table.times("x").diff()[1] == timedelta(hours=1)
    assert table.times("x", local=True).dt.hour().to_list() == [1, 3]
    assert table.zone("x") == "UTC"


def test_the_order_of_day_and_month_is_shown_or_learned_or_asked_for():
    history = column("03/04/2025", "13/04/2025")
    assert history.times("x")[0] == datetime(2025, 4, 3)
    assert column("05/04/2025", formats=history.formats).times("x")[0] == datetime(2025, 4, 5)
    with pytest.raises(likely.LikelyError, match=r"ambiguous.*day_first=True"):
        column("03/04/2025", "05/04/2025").times("x")


@pytest.mark.parametrize("cell", ["soon", "2025-02-30", "2025-04-13 25:00", "12:30"])
def test_a_bad_time_is_refused_with_its_place(cell):
    with pytest.raises(likely.LikelyError, match=r"row 300: .* is not a date or time"):
        column(*["2025-04-13 14:30"] * 300, cell).times("x")


def test_blank_times_and_dates():
    assert column(None, "2025-04-13", "n/a").times("x").to_list()[::2] == [None, None]
    assert column(date(2025, 4, 13)).times("x")[0] == datetime(2025, 4, 13)
    assert column(None).times("x").to_list() == [None]


ZONES = st.none() | st.integers(-700, 700).map(lambda minutes: timezone(timedelta(minutes=minutes)))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=ZONES))
def test_one_time_reads_as_it_does_among_many(moment):
    one, many = column(moment.isoformat()), column(*[moment.isoformat()] * 200)
    for local in (False, True):
        assert one.times("x", local=local)[0] == many.times("x", local=local)[0]
    assert one.zone("x") == many.zone("x")


@pytest.mark.parametrize("repeats", [1, 100])
def test_a_category_has_one_spelling(repeats):
    cells = ["Home Office"] * 8 + ["HOME OFFICE", " home\xa0office.", "n/a", "None", None]
    expected = ["Home Office"] * 10 + [None, "None", None]
    assert column(*cells * repeats).labels("x").to_list() == expected * repeats


def test_a_category_is_spelled_as_at_fit_whatever_the_other_rows():
    (history := column("pass", "pass", "fail", "pass")).labels("x")
    others = [f"kind {number}" for number in range(2000)]
    for rows in (["PASS"], ["PASS"] * 500, ["PASS", *others]):
        assert column(*rows, formats=history.formats).labels("x")[0] == "pass"


def test_titles_are_trimmed_but_not_merged():
    titles = ["It", "IT", " Up ", "n/a", *(f"Film {number}" for number in range(2000))]
    for rows in (titles[:6], titles):
        assert column(*rows).labels("x").to_list()[:4] == ["It", "IT", "Up", None]


def test_na_beside_other_regions_is_a_region():
    history = column("NA", "EU", "APAC")
    assert history.labels("x")[0] == "NA"
    assert column("NA", formats=history.formats).labels("x")[0] == "NA"
    assert column("NA", "red").labels("x")[0] is None
