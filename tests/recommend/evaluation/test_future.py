"""Cuts in time, the baselines, and the verdict of a fit."""

from collections import Counter
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import likely
from likely import LikelyError, Recommender
from likely.cli.demo_data import sample_tables
from likely.recommend import fit as fitting
from likely.recommend.evaluation.verdict import verdict

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")
CUT = datetime(2024, 11, 1)


@pytest.fixture(scope="module")
def orders():
    return sample_tables()["orders.csv"].with_columns(pl.col("date").str.to_datetime())


@pytest.fixture(scope="module")
def sales(orders):
    """Without guests, postage or returns."""
    return orders.drop_nulls().filter(pl.col("quantity") > 0, pl.col("item") != "SHIP")


@pytest.mark.parametrize("columns", [["invoice", "date"], ["invoice"], ["date"]])
def test_a_split_never_cuts_an_order(sales, columns):
    train, held_out = likely.split(sales.select("user", "item", *columns))
    assert train.join(held_out, on=["user", columns[0]]).is_empty()
    assert set(train["user"]) == set(sales["user"])
    assert len(held_out) / len(sales) == pytest.approx(0.2, abs=0.03)
    ends = train.group_by("user").max().join(held_out.group_by("user").min(), on="user")
    assert (ends[columns[0]] < ends[f"{columns[0]}_right"]).all()


@pytest.mark.parametrize("at", ["2024-11-01", CUT, date(2024, 11, 1), np.datetime64("2024-11-01")])
def test_a_split_at_a_time_holds_out_all_from_then_on(orders, at):
    train, later = likely.split(orders, at=at)
    assert later.equals(orders.filter(pl.col("date") >= CUT))
    assert len(train) + len(later) == len(orders)


def test_an_order_across_the_cut_stays_whole_and_a_bare_cut_is_in_the_tables_clock():
    times = ["2025-01-01T23:59+09:00", "2025-01-02T00:01+09:00", "2025-01-02T00:02+09:00"]
    rows = {"user": [1, 1, 2], "item": [*"abc"], "order": [7, 7, 8], "time": times}
    assert likely.split(rows, at="2025-01-02")[1]["item"].to_list() == ["c"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at": "soon"}, "is no time"),
        ({"at": "2030-01-01"}, "No event .* at or after"),
        ({"at": "2024-06-01", "time": ""}, "needs times"),
        ({"at": "2024-06-01", "share": 0.5}, "not both"),
    ],
)
def test_a_cut_that_cannot_be_made_is_refused(orders, options, cause):
    with pytest.raises(LikelyError, match=cause):
        likely.split(orders, **options)


@pytest.mark.parametrize("repeat", [False, True])
def test_the_figures_are_those_of_lists_made_by_hand(sales, repeat, recwarn):
    train, later = likely.split(sales.drop("quantity"), at=CUT)
    model = Recommender().fit(train)
    found = model.evaluate(later, repeat=repeat)
    assert not recwarn
    since = train["date"].max() - timedelta(days=found["recent_days"])
    buyers = [
        Counter(part.unique(["user", "item"])["item"])
        for part in (train.filter(pl.col("date") > since), train)
    ]
    best = sorted(buyers[1], key=lambda item: (-buyers[0][item], -buyers[1][item], item))
    lists = model.recommend(later["user"], repeat=repeat).partition_by("user", as_dict=True)
    hits = {"": [], "popular_": [], "own_": []}
    for (user,), rows in later.group_by("user"):
        own = train.filter(user=user).group_by("item").agg(pl.len(), pl.max("date"))
        own = own.sort("len", "date", descending=True)["item"].to_list()
        hidden = set() if repeat else set(own)
        if wanted := set(rows["item"]) - hidden:
            rest = [item for item in best if item not in hidden]
            mine = [*dict.fromkeys(own + rest)]
            for prefix, items in (("", lists[user,]["item"]), ("popular_", rest), ("own_", mine)):
                hits[prefix].append(not wanted.isdisjoint(items[:10]))
    assert found["users"] == len(hits[""])
    assert found["hit_rate"] == pytest.approx(np.mean(hits[""]))
    assert found["popular_hit_rate"] == pytest.approx(np.mean(hits["popular_"]))
    if repeat:  # within one order, the lines tie
        assert found["own_hit_rate"] == pytest.approx(np.mean(hits["own_"]), abs=0.01)


def test_each_window_is_tested_by_a_model_of_whole_orders_from_before_it(orders, monkeypatch):
    learned, learn = [], fitting.learn
    monkeypatch.setattr(fitting, "learn", lambda e, *rest: learned.append(e) or learn(e, *rest))
    wrong_date = orders.head(1).with_columns(
        invoice=pl.col("invoice") * 0, date=datetime(2099, 1, 1)
    )
    model = Recommender().fit(pl.concat([orders, wrong_date]), evaluate=True)
    windows = model.evaluation_["windows"]
    assert len(windows) == len(learned) - 1 == 3
    assert windows[-1]["end"].startswith("2024-12-10")
    for window, events in zip(windows, learned, strict=False):
        start = datetime.fromisoformat(window["start"]) + timedelta(seconds=30)
        assert len(events) == orders.filter(pl.col("date") < start, pl.col("item") != "SHIP").height
    assert model.evaluation_["users"] == sum(window["users"] for window in windows)
    # In so small a shop all time's bestsellers are the harder baseline, so they come first.
    assert model.evaluation_["all_time_hit_rate"] > model.evaluation_["popular_hit_rate"]
    assert "better than the bestsellers of all time" in model.summary()
    assert "The bestsellers of the last" in model.summary()
    assert "own most bought" in model.summary()


def test_the_verdict_says_when_the_lists_lose():
    rng = np.random.default_rng(0)
    day = rng.integers(300, size=12_000)
    rows = pl.DataFrame(
        {
            "user": rng.integers(500, size=len(day)),
            "item": day // 5 + rng.integers(12, size=len(day)),  # only the new sells
            "date": pl.Series(day + 19_000).cast(pl.Date),
        }
    )
    found = Recommender("popular").fit(rows, evaluate=True).evaluation_
    assert "worse than the bestsellers of the last" in verdict(found)


@pytest.mark.parametrize(
    ("columns", "method"),
    [
        ({"session": "invoice", "date": "date"}, "visits"),
        ({"basket": "invoice"}, "carts"),
        ({"user": "user", "invoice": "invoice"}, "latest"),
        ({"user": "user"}, "random"),
    ],
)
def test_a_history_without_returning_users_or_a_clock_is_tested_as_it_can_be(
    sales, columns, method
):
    found = Recommender().fit(sales.select("item", **columns), evaluate=True).evaluation_
    assert found["method"] == method
    assert found["hit_rate"] > found["popular_hit_rate"] > 0
    assert ("on the future, in" in verdict(found)) == (method == "visits")
