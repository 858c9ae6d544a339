"""`direction`, `min_change`, `mute`, `feedback` and the bands of `annotate`."""

import numpy as np
import polars as pl
import pytest
from polars import col

from likely import AnomalyDetector, LikelyError
from tests.anomaly.watch.rows import at, changed, during, one_series, opened, watch_after_history


@pytest.mark.parametrize(
    ("options", "hours"),
    [
        ({}, [5, 30, 60]),
        ({"direction": {"latency": "high"}}, [5, 60]),
        ({"direction": "low"}, [30]),
        ({"min_change": {"latency": 55}}, [60]),
        ({"min_change": "55%"}, [60]),
    ],
)
def test_only_departures_that_matter_are_incidents(options, hours):
    rows = one_series(18)
    for hour, size in ((5, 35), (30, -35), (60, 80)):
        rows = changed(rows, during(hour, hour + 0.5), latency=col("latency") + size)
    assert opened(watch_after_history(rows, **options), "time") == [(at(h),) for h in hours]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": {"latenzy": "high"}}, "latenzy.*latency"),
        ({"direction": "up"}, "high, low or both"),
        ({"min_change": {"latency": -1}}, "no size"),
        ({"holidays": "Atlantis"}, "ISO code"),
    ],
)
def test_a_wrong_rule_is_refused_at_the_fit(options, message):
    with pytest.raises(LikelyError, match=message):
        AnomalyDetector(time="timestamp", **options).fit(one_series(1))


def test_maintenance_raises_nothing_and_teaches_nothing(watching, fleet):
    rows = changed(fleet(1, 14, 2), during(2, 10), memory=col("memory") + 20)
    rows = changed(rows, during(12, 13, "db-1"), memory=col("memory") + 20)
    events = watching().mute(at(2), at(10)).watch(rows.filter(~during(3, 9, "web-1")))
    assert opened(events) == [("db-1", at(12), "memory")]


def test_a_mute_holds_only_for_its_group_its_column_and_its_time(watching, fleet):
    rows = changed(
        fleet(1, 14, 1),
        during(2, 3) & col("host").is_in(["db-1", "db-2"]),
        memory=pl.lit(200.0) + col("memory"),
    )
    rows = changed(rows, during(8, 9, "db-1"), cpu=col("cpu") * 5).filter(~during(12, 24, "web-1"))
    detector = watching().mute(at(0), at(10), "DB-1", "memory").mute(at(11), at(15), "web-1")
    events = detector.watch(rows)
    assert opened(events, "group", "column") == [
        ("db-2", "memory"),
        ("db-1", "cpu"),
        ("web-1", None),
    ]
    assert at(15) < opened(events, "time")[2][0] < at(16)
    for arguments in ((at(2), at(1)), (at(1), at(2), "db-9"), (at(1), at(2), None, "disk")):
        with pytest.raises(LikelyError):
            detector.mute(*arguments)


def test_feedback_quiets_the_like_and_nothing_else(watching, fleet):
    def spike(rows, hour, host="db-1", size=12):
        return changed(rows, during(hour, hour + 0.5, host), memory=col("memory") + size)

    detector = watching()
    (incident,) = set(detector.watch(spike(fleet(1, 14, 1), 3))["incident"])
    later = spike(spike(spike(fleet(2, 15, 2), 29), 37, "db-2"), 55, size=60)
    later = changed(later, during(45, 45.5, "db-1"), traffic=col("traffic") * 3)
    others = [("db-2", at(37), "memory"), ("db-1", at(45), "traffic"), ("db-1", at(55), "memory")]
    assert detector.feedback(incident, real=False).incidents(later)["group", "start"].rows() == [
        line[:2] for line in others
    ]
    detector.feedback(incident, real=True)
    assert opened(detector.watch(later)) == [("db-1", at(29), "memory"), *others]
    with pytest.raises(LikelyError, match="no incident 123"):
        detector.feedback("123")


def test_bands_hold_the_normal_rows_and_agree_with_the_reasons(watching, fleet):
    detector = watching()
    rows = changed(fleet(1, 14, 1), during(3, 4, "db-2"), memory=col("memory") + 20)
    answer = detector.annotate(rows, bands=True)
    for name in ("cpu", "memory", "errors"):
        assert answer[name].is_between(answer[f"{name}_low"], answer[f"{name}_high"]).mean() > 0.97
    assert answer.filter(host="db-1")["memory_expected"].mean() == pytest.approx(55, abs=0.2)
    lines = detector.explain(rows).filter(column="memory")
    assert lines.height == 6 and np.allclose(lines["high"], answer["memory_high"][lines["row"]])
    assert detector.annotate(rows.row(0, named=True), bands=True).columns == answer.columns
    assert detector.annotate(pl.DataFrame(schema=rows.schema), bands=True).columns == answer.columns


@pytest.mark.filterwarnings("ignore::likely.LikelyWarning")
def test_feedback_takes_an_incident_that_began_in_a_metric_and_ended_in_a_category():
    rows = one_series(16).with_columns(state=pl.lit("up"))
    rows = changed(rows, during(5, 6), latency=col("latency") + 35)
    # A fall is no incident here, but it makes the row with the strange state the rarest by far.
    rows = changed(rows, during(5.5, 5.6), state=pl.lit("down"), latency=pl.lit(-1e4))
    detector = AnomalyDetector(time="timestamp", direction="high", n_jobs=1)
    detector.fit(rows.filter(col("timestamp") < at(0)))
    events = detector.watch(rows.filter(during(4, 12)))
    assert events.select("event", "column").rows() == [("open", "latency"), ("resolve", "state")]
    detector.feedback(events["incident"][0], real=False)
    again = changed(rows, during(30, 30.1), state=pl.lit("down")).filter(during(28, 34))
    assert not opened(detector.watch(again))
