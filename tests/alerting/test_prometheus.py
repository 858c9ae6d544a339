import numpy as np
import polars as pl
import pytest

import likely
from likely.alerting.prometheus import Prometheus, seconds_in
from likely.alerting.series import splits_of
from likely.errors import SourceError

QUERIES = {"load": "load", "disk": "used"}


def test_every_series_comes_back_with_its_labels_and_its_values(prometheus, samples):
    table = likely.read_prometheus(prometheus, QUERIES, last="2d", by="instance")
    disks = ['disk{mountpoint="/"}', 'disk{mountpoint="/var"}']
    assert table.columns == ["time", "instance", *disks, "load", "job"]
    own, (times, series) = table.filter(instance="web-1:9100"), samples
    asked = np.isin(times, own["time"].dt.epoch("s"))
    assert own.height == asked.sum() == 2 * 288
    stored = series['used{instance="web-1:9100",job="node",mountpoint="/var"}']
    np.testing.assert_array_equal(own[disks[1]], stored[asked])


def test_a_range_past_prometheus_limit_of_points_is_read_in_pieces(prometheus):
    table = likely.read_prometheus(prometheus, {"t": "time()"}, last="4h", step="1s")
    seconds = table["time"].dt.epoch("s")
    assert table.height == 14_400 and (seconds.diff() == 1).all() and (table["t"] == seconds).all()


def test_without_by_the_labels_that_all_queries_share_make_the_groups(prometheus):
    with pytest.warns(likely.LikelyWarning, match="Each instance is a group"):
        table = likely.read_prometheus(prometheus, QUERIES, last="6h")
    assert table["instance"].n_unique() == 3


def test_not_a_number_is_a_blank_and_infinity_stays(prometheus):
    table = likely.read_prometheus(prometheus, {"a": "0/0", "b": "1/0"}, last="5m")
    assert table.select(pl.exclude("time")).rows() == [(None, np.inf)]


@pytest.mark.parametrize(
    ("queries", "by", "cause"),
    [
        ({"load": "load", "gone": "renamed"}, "instance", "no series for gone"),
        ({"load": "rate(load"}, "instance", "query load failed.*parse error"),
        ({"load": "sum(load)"}, "instance", "no label instance"),
        ({"instance": "load"}, "instance", "name of another column"),
        ({}, None, "Say what to read"),
    ],
)
def test_a_query_that_cannot_give_a_table_is_named(queries, by, cause, prometheus):
    with pytest.raises(likely.LikelyError, match=cause):
        likely.read_prometheus(prometheus, queries, last="3h", by=by)


def test_a_server_that_is_down_or_is_no_prometheus_is_an_error(closed_port, webhook):
    for url, cause in (closed_port, "Cannot reach"), (webhook.url, "no series of numbers"):
        with pytest.raises(SourceError, match=cause):
            likely.read_prometheus(url, QUERIES)


def test_pieces_hold_each_step_once():
    source = Prometheus("http://127.0.0.1", QUERIES, 60)
    pieces = source.pieces(after=600, end=600_000)
    steps = [step for start, end in pieces for step in range(start, end + 1, 60)]
    assert steps == list(range(660, 600_001, 60))


def test_a_models_columns_say_which_labels_split_each_query():
    columns = ["load", r'disk{device="a,b=\"c\"",mountpoint="/"}']
    assert splits_of(list(QUERIES), columns) == {"load": [], "disk": ["device", "mountpoint"]}
    with pytest.raises(likely.LikelyError, match="needs disk"):
        splits_of(["load"], columns)


def test_durations():
    assert seconds_in("last", "1h30m") == 5400
    for wrong in "28", "0s", "1.5h", "-1d", "soon":
        with pytest.raises(likely.LikelyError, match="no duration"):
            seconds_in("last", wrong)
