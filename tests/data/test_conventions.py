"""A column's format is found once, and a later table changes it only if it plainly has another."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import likely
from likely.data.batches import batches
from likely.data.table import as_table


@pytest.fixture
def later(saved):
    """Reads a text's columns by the formats of a history's."""

    def read(history, text, how="numbers", **options):
        def cells(table):
            if how == "numbers":
                return table.numbers(fitted.columns).T.tolist()
            return getattr(table, how)(fitted.columns[0]).to_list()

        cells(fitted := as_table(saved(history, "history.csv")))
        table = as_table(saved(text), formats=fitted.formats, **options)
        return cells(table), table.notes

    return read


POINTS = "gauge,mass,count\n22.013,190.5,1200\n22.020,190.25,900\n"
COMMAS = "gauge;mass;count\n22,013;190,5;1.200\n22,020;190,25;900\n"
VALUES = [[22.013, 22.02], [190.5, 190.25], [1200, 900]]


@pytest.mark.parametrize("history", [POINTS, COMMAS])
@pytest.mark.parametrize("text", [POINTS, COMMAS, COMMAS.replace(";", "\t") + "22,5\t1,5\t1\n"])
def test_a_later_file_that_is_plainly_written_the_other_way_is_read_so(history, text, later):
    assert [cells[:2] for cells in later(history, text)[0]] == VALUES


def test_a_change_of_convention_that_decides_a_cell_is_said(later):
    assert "column gauge with a decimal comma" in later(POINTS, COMMAS)[1][0]
    assert later(POINTS, POINTS)[1] == []


def test_a_new_separator_alone_shows_the_other_mark(later):
    assert later("a,b\n22.013,1\n", "a;b\n22,020;1\n")[0][0] == [22.02]
    assert later("a;b\n22,013;1,5\n", "a,b\n22.020,1\n")[0][0] == [22.02]


def test_a_comma_in_another_column_changes_no_number(later, saved):
    text = 'gauge,mass,count,bins\n22.013,190.120,1,"4,5"\n'
    assert later(POINTS, text)[0][:2] == [[22.013], [190.12]]
    assert later(POINTS, 'gauge,mass,count\n22.013,"190,5",1\n')[0][0] == [22.013]
    assert as_table(saved(text + "22.013,190.120,1,3\n")).numbers(["gauge"])[0, 0] == 22.013


def test_an_ignored_column_has_no_say_in_the_decimal_mark(saved):
    path = saved("gauge,bins\n" + "".join(f'22.{n:03},"4,{n % 9}"\n' for n in range(100)))
    detector = likely.AnomalyDetector("independent", ignore="bins").fit(path)
    assert detector.mean_ == pytest.approx([22.0495])
    with pytest.warns(likely.LikelyWarning, match="points in column gauge as thousands marks"):
        likely.AnomalyDetector("independent").fit(path)


def test_a_slip_in_the_column_itself_is_refused(later):
    with pytest.raises(likely.LikelyError, match=r"line 3: .22,5. .* '\.' as the decimal mark"):
        later(POINTS, 'gauge,mass,count\n22.013,1,1\n"22,5",1,1\n')


def test_a_stated_option_beats_the_saved_format(later):
    assert later(POINTS, POINTS.replace(".5", "").replace(".25", ""), decimal=",")[0][0][0] == 22013
    stated = later("t,x\n13/04/2025,1\n", "t,x\n05/04/2025,1\n", "times", day_first=False)
    assert stated == ([datetime(2025, 5, 4)], [])


def test_one_date_does_not_overturn_the_order_of_the_history_but_a_whole_file_does(later):
    history = "t,x\n13/04/2025,1\n"
    with pytest.raises(likely.LikelyError, match=r"line 2: .* the history has the day first"):
        later(history, "t,x\n05/04/2025,1\n04/13/2025,1\n", "times")
    with pytest.raises(likely.LikelyError, match=r"line 3: .* not a date with the day first"):
        later(history, "t,x\n14/04/2025,1\n04/13/2025,1\n", "times")
    text = "t,x\n" + "".join(f"04/{day}/2025,1\n" for day in range(10, 16))
    times, notes = later(history, text, "times")
    assert times[0] == datetime(2025, 4, 10)
    assert "with the month first" in notes[0]


def test_a_later_batch_cannot_overturn_what_its_file_was_read_with(saved):
    (history := as_table({"t": ["13/04/2025"]})).times("t")
    path = saved("t,x\n" + "04/05/2025,1\n" * 300 + "04/13/2025,1\n" * 300)
    with pytest.raises(likely.LikelyError, match=r"line 302: .* give .*day_first=False"):
        for batch in batches(path, formats=history.formats, size=1000):
            batch.times("t")


def test_an_ambiguous_date_in_the_sample_is_named_with_its_own_line(saved):
    path = saved("t,x\n" + "01/01/2025,1\n" * 500 + "04/05/2025,1\n")
    for table in (next(batches(path, size=1000)), as_table(path).take([0])):
        with pytest.raises(likely.LikelyError, match=r"line 502: .04/05/2025. .* ambiguous"):
            table.times("t")


def test_ids_that_only_some_files_of_a_folder_write_as_floats_are_the_same_ids(saved):
    saved("user,item\n7,a\n8,a\n", "days/1.csv")
    folder = saved("user,item\n7.0,b\n,b\n", "days/2.csv").parent
    assert as_table(folder).ids("user").to_list() == ["7", "8", "7", None]


def test_the_sample_of_a_large_input_is_bounded_and_spread_and_holds_what_is_rare(tmp_path):
    rows = pl.DataFrame({"n": np.arange(300_000)}).with_columns(
        rare=pl.when(pl.col("n") == 234_567).then(1.5),
        odd=pl.when(pl.col("n") % 100_000 == 7).then(pl.lit("stuck")).otherwise(pl.lit("2.5")),
    )
    rows.write_csv(tmp_path / "large.csv")
    first = next(batches(tmp_path / "large.csv", size=500_000))
    numbers = first.sample.numbers(["n"])
    assert len(numbers) == pytest.approx(100_000, rel=0.02)
    assert numbers.mean() == pytest.approx(150_000, rel=0.02)
    assert first.kinds() == dict.fromkeys(rows.columns, "number")
    assert np.isnan(first.numbers(["odd"])[7, 0])
