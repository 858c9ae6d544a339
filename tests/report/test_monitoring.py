"""The report on a table with times, against the faults that were put into it."""

import json
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

from likely import AnomalyDetector
from likely._report.monitoring import the_worst
from likely.anomaly.inspection import findings_in
from likely.anomaly.scan import Scanner
from likely.plot.fleet import draw_lanes
from likely.plot.series import draw_timeline

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")

MONDAY, STEP, ROWS_A_DAY = datetime(2025, 3, 3), timedelta(minutes=15), 96
TODAY = MONDAY + timedelta(days=14)


def fleet(hosts, days, first=MONDAY):
    steps = np.repeat(np.arange(days * ROWS_A_DAY), hosts)
    noise = np.random.default_rng(days).uniform(-2, 2, (2, len(steps)))  # no false alerts
    return pl.DataFrame(
        {
            "t": np.datetime64(first, "us") + steps * np.timedelta64(STEP),
            "host": [f"h{k:03}" for k in range(hosts)] * (days * ROWS_A_DAY),
            "cpu": 40 + noise[0],
            "mem": 60 + noise[1],
        }
    )


def during(host, hour, hours=0.25, day=TODAY):
    start = day + timedelta(hours=hour)
    is_then = pl.col("t").is_between(start, start + timedelta(hours=hours), "left")
    return is_then & (pl.col("host") == f"h{host:03}")


def with_value(table, column, when, value):
    return table.with_columns(pl.when(when).then(value).otherwise(column).alias(column))


def fitted(history, **options):
    return AnomalyDetector(by="host", time="t", false_alarms="1/week", **options).fit(history)


def review(detector, table):
    return findings_in(detector, table, None).review


def drawn(draw, *arguments):
    ax = draw(Figure((9, 3)).add_subplot(), *arguments)
    ax.figure.draw_without_rendering()
    return ax


@pytest.fixture(scope="module")
def detector():
    return fitted(fleet(8, 14))


@pytest.fixture(scope="module")
def today():
    return fleet(8, 1, TODAY)


@pytest.mark.parametrize(
    ("written", "options", "clock", "zone"),
    [
        ("-08:00", {}, "03:00", "UTC-08:00"),
        ("+05:45", {}, "03:00", "UTC+05:45"),
        ("Z", {}, "03:00", "UTC"),
        ("Z", {"time_zone": "Asia/Tokyo"}, "12:00", "Asia/Tokyo"),
    ],
)
def test_text_and_pictures_are_on_the_datas_clock_and_name_it(written, options, clock, zone):
    table = with_value(fleet(1, 3), "cpu", during(0, 51, day=MONDAY), 55.0)
    table = table.with_columns(pl.col("t").dt.to_string("%Y-%m-%dT%H:%M:%S") + written)
    found = review(fitted(table[:192], **options), table[192:])
    assert f"2025-03-05 {clock} {zone}: cpu 55," in the_worst(found.chronicle, ["host"])
    ax = drawn(draw_timeline, found.timelines[0][1])
    (unusual,) = (line.get_xdata() for line in ax.lines if line.get_label() == "unusual")
    assert ax.xaxis.get_major_formatter().format_data_short(unusual[0]) == f"2025-03-05 {clock}:00"
    assert ax.get_xlabel().endswith(f", {zone}")


def test_a_table_from_after_the_clocks_changed_keeps_its_own_offset(text_of):
    table = with_value(fleet(1, 3), "cpu", during(0, 51, day=MONDAY), 55.0)
    stamp = pl.col("t").dt.to_string("%Y-%m-%dT%H:%M:%S")
    winter, summer = (
        table[:180].with_columns(stamp + "-08:00"),
        table[192:].with_columns(stamp + "-07:00"),
    )
    assert "at Wed 2025-03-05 03:00 UTC-07:00: cpu 55," in text_of(fitted(winter), summer)


def test_the_headline_has_the_time_and_the_value_of_one_row(text_of, detector, today):
    table = with_value(today, "cpu", during(3, 9, 1), 60.0)
    text = text_of(detector, with_value(table, "cpu", during(3, 9.5), 75.0))
    assert "Found 1 incident in 24 hours, in 1 of 8 groups by host." in text
    assert "The worst is on host h003 at Mon 2025-03-17 09:30: cpu 75," in text
    assert "Mon 2025-03-17 09:00 to 09:45" in text
    assert "names no zone" in text


def test_each_of_eight_incidents_is_seen_and_a_spike_leaves_the_band_its_height(detector, today):
    for host in range(8):
        today = with_value(
            today, "cpu", during(host, 2 + 2 * host), 30_000.0 if host == 5 else 60.0
        )
    timelines = review(detector, today).timelines
    assert sorted(series.group for _, series in timelines) == [f"h{k:03}" for k in range(8)]
    ax = drawn(draw_timeline, series := timelines[0][1])
    assert series.group == "h005"
    assert np.median(series.bounds[:, 2] - series.bounds[:, 0]) > np.ptp(ax.get_ylim()) / 4
    assert [text.get_text() for text in ax.texts] == ["30,000"]


def test_an_incident_that_lasts_is_one_line_with_its_main_cause(text_of, detector, today):
    table = with_value(today, "mem", during(2, 6, 2.5), pl.col("mem") + 20)
    text = text_of(detector, with_value(table, "cpu", during(2, 7), 900.0))
    assert "Found 1 incident" in text
    time, value = re.search(r"The worst is on host h002 at .* (\S+): mem ([\d.]+),", text).groups()
    row = table.filter(pl.col("t").dt.to_string("%H:%M") == time, host="h002")
    assert float(value) == pytest.approx(row["mem"].item(), abs=0.06)
    assert "06:00 to 08:15" in text
    assert text.count("cpu 900") == text.count("briefly also, at 07:00: cpu 900") == 1


def test_silent_and_frozen_incidents_show(detector, today):
    table = with_value(today.filter(~during(1, 4, 4)), "mem", during(6, 10, 8), 60.5)
    found = review(detector, table)
    (silent, gap), (frozen, flat) = sorted(found.timelines, key=lambda pair: pair[0].group)
    assert (silent.kind, frozen.kind, flat.name) == ("silent", "frozen", "mem")
    assert np.diff(gap.when)[~gap.is_joined[1:]].tolist() == [4.25 * 3600]
    assert (flat.values == 60.5).sum() == 32
    assert found.lanes.has_rows.sum(axis=1).tolist() == [48, 40, *[48] * 6]
    legend = drawn(draw_lanes, found.chronicle, found.lanes).get_legend()
    assert [text.get_text() for text in legend.texts] == ["calm", "silent", "frozen"]


def test_a_silence_that_goes_on_has_its_whole_length(text_of, detector, today):
    assert "silent no values for 12 hours" in text_of(detector, today.filter(~during(1, 12, 12)))


def test_hundreds_of_groups_each_have_a_lane_and_the_troubled_ones_a_name():
    table = with_value(fleet(300, 2), "cpu", during(217, 40, day=MONDAY), 90.0)
    found = review(fitted(table[: 300 * 120]), table[300 * 120 :])
    assert len(set(found.lanes.lane_of.values())) == 300 and found.lanes.has_rows.all()
    labels = drawn(draw_lanes, found.chronicle, found.lanes).get_yticklabels()
    assert [label.get_text() for label in labels] == ["h217", "299 others"]


def test_alerts_are_counted_by_the_week_against_the_budget(detector):
    table = fleet(8, 17, TODAY).filter(~during(7, 24 * 15, 5))
    for host, day in enumerate([0, 3, 6.99, 7, 16]):
        table = with_value(table, "cpu", during(host, 24 * day - 0.1, 0.25) | during(0, 0), 90.0)
    weeks = review(detector, table).chronicle.weeks()
    assert weeks.edges[0] == TODAY.replace(tzinfo=UTC).timestamp()
    assert (weeks.departures.tolist(), weeks.absences.tolist()) == ([3, 1, 1], [0, 0, 1])
    assert weeks.allowed == pytest.approx([1, 1, 3 / 7])


def test_a_mistyped_year_does_not_squeeze_the_day_into_a_pixel(text_of, detector, today):
    table = pl.concat([today, today[:1].with_columns(pl.col("t").dt.replace(year=2005))])
    text = text_of(detector, table)
    assert "Mon 2025-03-17 00:00 to 23:45" in text
    assert "far outside that: 1 row" in text


def test_the_taxi_series_is_whole_with_its_known_events_marked(shared):
    folder = shared / "data" / "tables"
    path, windows = folder / "nyc_taxi.csv", json.loads((folder / "nab_windows.json").read_text())
    (series,) = review(Scanner(time="timestamp", false_alarms="1/week").fit(path), path).whole
    assert round(np.ptp(series.when) / 86_400) == 215
    assert series.values.max() == pl.read_csv(path)["value"].max()
    starts = [series.period.moment(i.start).replace(tzinfo=None) for i in series.incidents]
    for window in windows["realKnownCause/nyc_taxi.csv"]:
        first, last = map(datetime.fromisoformat, window)
        assert any(first <= start <= last for start in starts)
