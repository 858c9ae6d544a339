"""Units, status words, numeric times, clocks, spellings and ids, at fit and in later tables."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import likely
from likely.data.cells.calendar.zones import offsets_at, offsets_of_local
from likely.data.cells.formats import ColumnFormat
from likely.data.cells.numbers import parse_numbers
from likely.data.table import as_table


def table_of(cells, name="x", formats=None):
    return as_table(pl.DataFrame({name: cells}, strict=False), formats=formats)


def read(how, history, later=None, name="x", **options):
    """The history's cells, or the later ones by the history's format."""

    def cells(table):
        if how == "numbers":
            return table.numbers([name])[:, 0].tolist()
        return getattr(table, how)(name, **options).to_list()

    found = cells(table := table_of(history, name))
    return found if later is None else cells(table_of(later, name, table.formats))


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", ["987 MiB", "512 MiB", "1.5 GiB"], [987, 512, 1536]),
        ("x", ["850 ms", "1.10 s", "900 ms", "2 min", "40 µs"], [850, 1100, 900, 120_000, 0.04]),
        ("x", ["1,5 kW", "900 W", "2,25 kW"], [1.5, 0.9, 2.25]),
        ("x", ["12 kb/s", "1.5 Mb/s", "30 kb/s"], [12, 1500, 30]),
        ("x", ["12 ms", "15", "9 ms"], [12, 15, 9]),
        ("x", ["512Mi", "1Gi", "256Mi"], [512, 1024, 256]),
        ("x", ["950", "1.2 K", "3.5 Mil"], [950, 1200, 3_500_000]),
        ("x", ["5m", "30s", "2m", "1.5h"], [5, 0.5, 2, 90]),
        ("wait_s", ["850 ms", "1.5 s", "900 ms"], [0.85, 1.5, 0.9]),
        ("x", ["1h 30m", "45s", "2 days 3 hours", "1m30.5s"], [5400, 45, 183_600, 90.5]),
        ("x", ["PT1H30M", "P1DT2S"], [5400, 86_402]),
        ("x", ["0 days 00:01:30", "-1 days +23:59:00", "1 day, 2:00:00.5"], [90, -60, 93_600.5]),
        ("duration", ["00:01:30", "1:00:00"], [90, 3600]),
        ("x", ["00:01:30", "26:00:00"], [90, 93_600]),
    ],
)
def test_units_that_scale_and_durations_are_converted(name, cells, expected):
    assert table_of(cells, name).kinds() == {name: "number"}
    assert read("numbers", cells, name=name) == pytest.approx(expected)
    assert read("numbers", cells, cells[-1:], name=name) == pytest.approx(expected[-1:])


@pytest.mark.parametrize(
    "cells",
    [["14:30:00", "09:15:00"], ["2D", "3D"], ["4K", "8K"], ["2 kg", "3 m"], ["P1M", "P3M"]],
)
def test_what_only_looks_like_an_amount_is_text(cells):
    assert table_of(cells * 5).kinds() == {"x": "text"}


def test_a_later_unit_is_converted_to_that_of_the_history_or_refused():
    assert read("numbers", ["987 MiB", "900 MiB"], ["7.5 GiB", "800"]) == [7680, 800]
    assert read("numbers", [850.0], ["1.2 s"], name="latency_ms") == [1200]
    assert read("numbers", ["850 ms", "9 ms"], [timedelta(seconds=2)]) == [2000]
    assert read("numbers", [timedelta(seconds=2)], ["0 days 00:01:00"]) == [60]
    with pytest.raises(likely.LikelyError, match=r"is not in \$"):
        read("numbers", ["$1.5", "$2"], ["€2.5"])


def test_per_cent_is_refused_where_the_history_may_have_had_shares_of_one():
    with pytest.raises(likely.LikelyError, match="is in per cent"):
        read("numbers", ["0.12", "0.15"], ["12%"])
    assert read("numbers", ["12", "15"], ["12%"]) == [12]
    assert read("numbers", ["0.12", "0.15"], ["0.1%"], name="error_pct") == [0.1]


VARIED = [f"{number}.5" for number in range(100)]


def test_status_words_among_numbers_are_blanks_and_counted():
    table = table_of([*VARIED, "unavailable", "Offline", "unavailable"])
    assert np.isnan(table.numbers(["x"])).sum() == 3
    assert table.notes == [
        'In column x, read 3 cells with "unavailable" or "Offline" as blank (first: row 100).'
    ]
    np.testing.assert_equal(read("numbers", VARIED, ["timeout"]), [np.nan])
    np.testing.assert_equal(read("numbers", VARIED + ["Stuck"] * 900, ["stuck"]), [np.nan])
    np.testing.assert_equal(read("numbers", ["yes", "no", "unavailable"]), [1, 0, np.nan])


@pytest.mark.parametrize("odd", [["oops"], ["five"] * 4, ["12,5O"] * 4, ["no"]])
def test_a_typo_is_no_status_word(odd):
    with pytest.raises(likely.LikelyError, match=r"row 100: .* is not a number"):
        read("numbers", VARIED + odd)


def test_a_few_codes_beside_many_words_are_categories():
    assert table_of(["200", "404", "timeout"] * 50).kinds() == {"x": "text"}
    assert table_of([*"12345678", *["unavailable"] * 4]).kinds() == {"x": "number"}
    assert table_of([*map(str, range(30)), *["warming"] * 30]).kinds() == {"x": "number"}


def test_a_lettered_id_among_digits_is_no_typo():
    cells = [*map(str, range(536_000, 539_000)), "C536379"]
    assert table_of(cells, "InvoiceNo").kinds() == {"InvoiceNo": "text"}
    assert table_of(cells, "weight").kinds() == {"weight": "number"}


EPOCH = datetime(1970, 1, 1)


@pytest.mark.parametrize(
    ("history", "later", "expected"),
    [
        ([10_000, 90_000], 45_760, EPOCH + timedelta(seconds=45_760)),
        ([0, 5e11], 1e9, EPOCH + timedelta(seconds=1e6)),
        ([45_000, 79_990], 80_001, datetime(1899, 12, 30) + timedelta(days=80_001)),
        ([1_744_554_600], 1_744_554_600_000, datetime(2025, 4, 13, 14, 30)),
        ([1_744_554_600], 45_760, EPOCH + timedelta(seconds=45_760)),
        ([20250413], 20250501, datetime(2025, 5, 1)),
        (["2025-04-13"], 45_760, datetime(2025, 4, 13)),
    ],
)
def test_a_numeric_time_keeps_the_unit_of_the_history(history, later, expected):
    assert read("times", history, [later]) == [expected]
    assert read("times", history, [str(later), *map(str, history)])[0] == expected


def test_a_year_of_two_digits_may_come_first():
    days = [datetime(2025, 1, 13), datetime(2025, 1, 14)]
    assert read("times", ["25/01/13", "25/01/14"]) == days
    assert read("times", ["13/01/25", "14/01/25"]) == days
    assert read("times", ["25/01/13", "25/01/14"], ["25/02/03"]) == [datetime(2025, 2, 3)]
    assert read("times", ["31/12/20", "31/12/21"])[0] == datetime(2020, 12, 31)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "America/St_Johns"])
def test_offsets_are_those_of_polars_through_a_year(zone):
    utc = pl.datetime_range(datetime(2025, 1, 1), datetime(2026, 1, 1), "17m", eager=True)
    local = utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.replace_time_zone(None)
    back = local.dt.replace_time_zone(zone, ambiguous="earliest")
    utc, local, back = (times.to_physical().to_numpy() * 1.0 for times in (utc, local, back))
    np.testing.assert_array_equal(offsets_at(zone, utc), local - utc)
    np.testing.assert_array_equal(offsets_of_local(zone, local), local - back)


NOON = datetime(2025, 7, 1, 12, tzinfo=ZoneInfo("Asia/Kolkata"))


@pytest.mark.parametrize("history", [NOON, NOON.isoformat()], ids=["zone", "offset"])
@pytest.mark.parametrize(
    "later",
    [NOON, NOON.astimezone(UTC), NOON.timestamp(), "2025-07-01 12:00", "2025-07-01T02:30-04:00"],
    ids=str,
)
def test_later_times_are_put_on_the_clock_of_the_history(history, later):
    assert read("times", [history], [later], local=True) == [datetime(2025, 7, 1, 12)]
    assert read("times", [history], [later]) == [datetime(2025, 7, 1, 6, 30)]


@pytest.mark.parametrize(
    "cells",
    [
        ["2025-07-01T12:00:00", "2025-07-02T12:00:00"],
        ["2025-07-01T12:00:00+05:30", "2025-07-02T12:00:00+05:30"],
        ["2025-03-30T01:30:00+01:00", "2025-03-30T03:30:00+02:00"],
        ["2025-01-01T12:00:00-03:30", "2025-07-01T12:00:00-02:30"],
    ],
)
def test_results_show_times_in_their_own_clock(cells):
    assert [time.isoformat() for time in read("shown_times", cells)] == cells


@pytest.mark.parametrize("pair", [("mW", "MW"), ("Mb", "MB"), ("aB3x", "Ab3X")])
def test_names_that_differ_by_case_on_purpose_stay_apart(pair):
    assert read("labels", [*pair] * 5) == [*pair] * 5


def test_a_new_category_or_a_blank_does_not_depend_on_its_neighbours():
    history = ["good", "bad"] * 5
    assert read("labels", history, ["odd", "ODD", "ODD"]) == ["odd", "ODD", "ODD"]
    assert read("labels", history, ["NA", "US", "AS"]) == [None, "US", "AS"]


@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize(
    ("history", "later", "expected"),
    [
        (["13001.0", "7.0", None], None, ["13001", "7", None]),
        (["13001.0", "7"], None, ["13001.0", "7"]),
        ([13001, 7], ["13001.0", "007"], ["13001", "007"]),
        (["1.0", "1.1"], ["1.0"], ["1.0"]),
        (["1", "2", "NULL", "\\N"], None, ["1", "2", None, None]),
        (["ann", "null", "NA"], None, ["ann", "null", "NA"]),
        (["ann", "bob", *["NA"] * 9], ["NA", "NULL", "-"], [None, None, "-"]),
        (["007", "7", "NA"], ["NA"], ["NA"]),
    ],
)
def test_ids_stay_as_written_but_for_what_an_export_did(history, later, expected, repeats):
    assert read("ids", history * repeats, later and later * repeats) == expected * repeats


@pytest.mark.parametrize("rows", [1, 200])
@pytest.mark.parametrize("cell", ["4.00638E+12", "4,00638E+12", "4E+12"])
def test_ids_that_a_spreadsheet_rounded_are_refused(cell, rows):
    with pytest.raises(likely.LikelyError, match=rf"row {rows}: .* a spreadsheet has rounded"):
        read("ids", ["12E5"] * rows + [cell])


@pytest.mark.parametrize("rows", [1, 200])
def test_a_question_may_write_a_whole_id_as_a_float(rows):
    events = [{"user": f"{user}.0", "item": f"{item}.0"} for user in (1, 2) for item in (user, 9)]
    shop = likely.Recommender("popular").fit(events)
    assert list(shop.user_ids_) == ["1", "2"]
    assert shop.recommend(["1.0", *map(str, range(3, rows))], 1)["item"][0] == "2"


@pytest.mark.parametrize("mark", ".,")
def test_a_number_reads_alone_as_it_does_among_many(mark):
    random = np.random.default_rng(0)
    parts = [
        ["", "", " ", "-", "+", "$", "-$", "(", "'", "\N{MINUS SIGN}", "x"],
        [
            "0",
            "7",
            "012",
            "1,234",
            "1.234",
            "12 345",
            "1'234",
            "1,23,456",
            "\uff11\uff12",
            "",
            "inf",
        ],
        ["", "", ".5", ",5", ".", ",250", "e3", "E-2"],
        ["", "", " ", ")", "-", " $", " s", "ms", " h 5 min", " kg"],
    ]
    cells = ["".join(map(random.choice, parts)) for _ in range(400)]
    form = ColumnFormat("number", decimal=mark, unit="ms")
    many = parse_numbers(pl.Series(cells), form, True, strict=False).values.to_numpy()
    alone = [parse_numbers(pl.Series([cell]), form, True, strict=False).values[0] for cell in cells]
    assert np.isfinite(many).sum() > 80
    np.testing.assert_equal(alone, many)
