"""Groups and metrics that stop, freeze, are replaced or are renamed."""

import polars as pl
import pytest
from polars import col

from likely import LikelyError
from tests.anomaly.watch.rows import at, changed, during, opened

METRICS = ("cpu", "traffic", "memory", "errors")


@pytest.mark.parametrize("leaves_blank_rows", [False, True])
def test_a_host_that_stops_is_silent_until_it_returns(watching, fleet, leaves_blank_rows):
    rows, dead = fleet(1, 14, 1), during(6, 12, "web-3")
    rows = (
        changed(rows, dead, **dict.fromkeys(METRICS)) if leaves_blank_rows else rows.filter(~dead)
    )
    events = watching().watch(rows)
    assert events["event", "group", "time", "kind"].rows() == [
        ("open", "web-3", at(6.5), "silent"),
        ("resolve", "web-3", at(12), "silent"),
    ]
    assert watching().incidents(rows)["group", "end", "kind"].rows() == [
        ("web-3", at(12), "silent")
    ]


def test_two_lost_rows_and_a_gap_in_the_whole_input_are_no_silence(watching, fleet):
    rows = fleet(1, 14, 1).filter(~during(3, 3.3, "db-1") & ~during(8, 14))
    assert watching().watch(rows).is_empty()


def test_no_rows_are_never_all_is_well(watching, fleet):
    detector, nothing = watching(), fleet(1, 14, 1).clear()
    for rows in (nothing, [], None):
        with pytest.raises(LikelyError, match="no row"):
            detector.watch(rows)
    assert detector.watch(nothing, now=at(0.1)).is_empty()
    events = detector.watch(nothing, now="2025-03-17T03:00:00+01:00")
    assert opened(events, "group", "time", "kind") == [(None, at(3), "silent")]
    assert events["reason"][0].startswith("6 groups")
    assert detector.watch(fleet(1, 14, 1))["event"].to_list() == ["resolve"]


@pytest.mark.parametrize(("cell", "kind"), [(None, "silent"), (55.25, "frozen")])
def test_one_metric_that_goes_blank_or_freezes_is_named(watching, fleet, cell, kind):
    events = watching().watch(changed(fleet(1, 14, 1), during(6, 12, "db-1"), memory=pl.lit(cell)))
    assert events["event", "group", "kind", "column"].rows() == [
        (event, "db-1", kind, "memory") for event in ("open", "resolve")
    ]
    assert at(6) < events["time"][0] < at(8.5) and events["time"][1] == at(12)


@pytest.mark.parametrize("name", ["web-9", "web-7d9c5b6f4d-x2kqp", "frontend"])
def test_a_successor_is_no_outage_and_inherits_the_normal(watching, fleet, name):
    rows = changed(fleet(1, 14, 1), during(6, 24, "web-2"), host=pl.lit(name))
    rows = changed(rows, during(7, 7.5, name), memory=col("memory") + 12)
    assert opened(watching().watch(rows)) == [(name, at(7), "memory")]


def test_a_successor_that_comes_late_resolves_the_silence(watching, fleet):
    rows = changed(fleet(1, 14, 1), during(6, 24, "web-2"), host=pl.lit("web-9"))
    events = watching().watch(rows.filter(~during(6, 7, "web-9")))
    assert events["event", "group"].rows() == [("open", "web-2"), ("resolve", "web-2")]
    assert events["reason"][1] == "replaced by web-9"


def test_a_successor_far_from_its_family_is_an_incident(watching, fleet):
    rows = changed(
        fleet(1, 14, 1), during(6, 24, "web-2"), host=pl.lit("web-9"), memory=col("memory") * 2
    )
    assert opened(watching().watch(rows)) == [("web-9", at(6), "memory")]


def test_daily_rollouts_are_quiet_and_leave_the_model_no_larger(watching, fleet, tmp_path):
    detector, sizes = watching(), []
    for first in (14, 34):
        pods = col("host") + "-" + col("timestamp").dt.strftime("%j")
        events = detector.watch(fleet(first, first, 20).with_columns(host=pods))
        assert events.filter(kind="silent").is_empty() and events.height <= 4
        detector.save(path := tmp_path / "m.likely")
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.01 * sizes[0]


@pytest.mark.parametrize("now", ["", [], [at(1), at(2)]])
def test_a_now_that_is_no_time_does_not_pass_for_all_is_well(watching, now):
    with pytest.raises(LikelyError, match="is not one time"):
        watching().watch([], now=now)


def test_a_number_too_large_for_a_float_is_judged_as_in_a_table(watching, fleet):
    row = fleet(1, 14, 1).row(0, named=True) | {"cpu": 10**400}
    assert watching().watch(row).equals(watching().watch([row]))


def test_a_now_with_a_mistyped_year_is_refused_and_changes_nothing(watching, fleet):
    detector, rows = watching(), fleet(1, 14, 1).filter(~during(3, 9, "web-1"))
    with pytest.raises(LikelyError, match="lies in the future"):
        detector.watch(rows, now="2205-03-18 00:00")
    assert detector.watch(rows).equals(watching().watch(rows))
