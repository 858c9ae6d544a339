"""Events that went through the ledger count as they do when `update` is given them directly."""

import copy
import warnings
from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import likely
from likely.data.table import as_table
from likely.recommend.ledger import SCHEMA, Ledger

NOW = 1_750_000_000 * 10**6  # June 2025
TIMES = pl.Series([datetime(2025, 6, 1) + timedelta(hours=hour) for hour in range(60)])
CLOCKS = {
    "bare": TIMES,
    "named zone": TIMES.dt.replace_time_zone("Europe/Berlin"),
    "offsets": TIMES.dt.strftime("%Y-%m-%dT%H:%M:%S+05:30"),
    "epoch": TIMES.dt.epoch("s"),
}


@pytest.fixture(scope="module", params=CLOCKS)
def model(request):
    rows = pl.int_range(60, eager=True)
    events = {"customer": rows % 7, "sku": rows % 11, "quantity": 1, "invoice": rows % 14}
    kinds = pl.Series(["view", "purchase"]).gather(rows % 2)
    frame = pl.DataFrame(events | {"event": kinds, "time": CLOCKS[request.param]})
    return likely.Recommender("popular", order="invoice").fit(frame)


ids = st.integers(-5, 20) | st.sampled_from(
    ["007", "a b", " a", "NA", "null", "3.0", "4.00638E+12", "é@x.org", "", 1.5, True, None]
)
times = st.sampled_from(
    [
        *("2025-06-10T10:00:00", "2025-06-10 10:00:00.25", "2025-06-10T10:00:00Z"),
        *("2025-06-10T10:00:00-03:00", "2025-02-30T10:00:00", "2031-01-01T00:00:00Z", "2025-06-10"),
        *(1_749_000_000, 1_749_000_000_000, 45_000, None),
    ]
)
rows = st.fixed_dictionaries(
    {"customer": ids, "sku": ids},
    optional={
        "quantity": st.sampled_from([1, 2.5, 0, -1, "2", None, 1e30]),
        "time": times,
        "invoice": ids,
        "event": st.sampled_from(["view", "purchase", "View", "return", "wish", None]),
    },
)


@pytest.mark.filterwarnings("ignore::likely.LikelyWarning")
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(row=rows)
def test_the_short_way_reads_a_row_as_the_table_does(model, row):
    ledger = Ledger(model)
    if (event := ledger.plain(row, NOW)) is not None:
        assert pl.DataFrame([event], SCHEMA).equals(ledger.checked(as_table([row]), NOW))


def test_an_ordinary_row_takes_the_short_way(model):
    row = {"customer": 3, "sku": "A-1", "quantity": 2, "time": "2025-06-10T10:00:00+02:00"}
    assert Ledger(model).plain(row, NOW)["item"] == "A-1"


def test_the_table_for_update_holds_the_same_events_as_the_rows(model):
    rows = [
        {
            "customer": 3,
            "sku": 4,
            "quantity": 2,
            "time": "2025-06-10T10:00:00+02:00",
            "invoice": 70,
        },
        {"sku": 5, "quantity": 1, "invoice": 70},
        {"customer": 9, "sku": 4, "event": "view", "time": "2025-06-10 11:00"},
    ]
    ledger = Ledger(model)
    with warnings.catch_warnings(action="ignore"):
        events = ledger.checked(as_table(rows), NOW)
        assert events["user"].to_list() == ["3", "3", "9"]
        assert ledger.checked(as_table(ledger.table(events)), NOW).equals(events)
        direct, through = (copy.copy(model).update(t) for t in (rows, ledger.table(events)))
    assert direct.recommend(repeat=True).equals(through.recommend(repeat=True))
