"""Floors on real series, so that the watcher's many constants cannot drift unseen."""

import pytest

from benchmarks.watch_accuracy import alerts_of, fitted, taxis
from benchmarks.watch_series import Tally, cloud

pytestmark = [
    pytest.mark.usefixtures("shared"),
    pytest.mark.filterwarnings("ignore::likely.LikelyWarning"),
]


def test_cloud_kpis_are_caught_within_the_budget():
    tally = Tally()
    for series in cloud():
        tally.add(series, *alerts_of(fitted(series), series))
    assert tally.caught >= 40 and tally.false <= tally.allowed  # the better baseline catches 30


def test_a_backtest_of_the_taxi_series_shows_its_five_events():
    assert taxis()[1].startswith("5 of 5")
