"""Trend, habit, orders and kinds of event, on a made-up grocer whose rules are known."""

import copy
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likely
from benchmarks import next_item_tasks
from likely import LikelyError, LikelyWarning, Recommender

pytestmark = pytest.mark.filterwarnings("ignore:Added .* new item")

START, DAYS = datetime(2024, 1, 1), 300
MEALS = [(("spaghetti", "penne"), "sauce"), (("coffee", "tea"), "milk"), (("rye", "toast"), "jam")]


def orders_of(first_day, last_day, seed=0):
    """Everyone has a staple. Bunting sells until day 150, and tinsel more and more from day 270."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(150):
        for day in range(first_day + user % 20, last_day, 20):
            bases, topping = MEALS[rng.integers(3)]
            items = [f"staple{user % 10}", rng.choice(bases), topping, f"odd{rng.integers(200)}"]
            items += ["bunting"] * (day < 150) + ["tinsel"] * (
                rng.random() < min((day - 270) / 25, 0.7)
            )
            when = START + timedelta(days=day, minutes=user)
            rows += [(f"shopper-{user}", item, when, f"{day}-{user}") for item in items]
    return pl.DataFrame(rows, ["customer", "sku", "date", "invoice"], orient="row").sort("date")


@pytest.fixture(scope="module")
def history():
    return orders_of(0, DAYS)


@pytest.fixture(scope="module")
def _grocer(history):
    skus = [*history["sku"].unique().sort(), *(f"novelty{k}" for k in range(6))]
    items = pl.DataFrame({"sku": skus}).with_columns(aisle=pl.col("sku").str.extract(r"(\D+)"))
    people = pl.DataFrame({"customer": history["customer"].unique().sort()})
    towns = people.with_columns(
        town=pl.col("customer").replace_strict("shopper-7", "Zzyzx", default="Leeds")
    )
    return Recommender().fit(history, items, towns)


@pytest.fixture
def grocer(_grocer):
    return copy.copy(_grocer)


def top(frame):
    return frame["item"].to_list()


def test_a_stranger_gets_what_sells_now_and_the_reverse_history_the_reverse(grocer, history):
    now = grocer.recommend("stranger")
    assert (now["item"][0], set(now["source"])) == ("tinsel", {"popular"})
    assert "bunting" not in top(now)
    backwards = history.with_columns(date=START + (pl.col("date").max() - pl.col("date")))
    assert top(Recommender().fit(backwards).recommend("stranger"))[0] == "bunting"


def test_a_cart_gives_what_completes_it_and_similar_items_what_replaces_it(grocer):
    assert grocer.recommend_for(["spaghetti"]).row(0)[1] == "sauce"
    assert grocer.recommend_for(["spaghetti"])["why"][0] == "often in one order with spaghetti"
    assert top(grocer.similar_items("spaghetti", n=1)) == ["penne"]
    assert top(grocer.similar_items("tea", n=1)) == ["coffee"]


def test_a_known_customers_cart_is_completed_and_never_listed(grocer):
    lists = grocer.recommend(["shopper-3", "shopper-4"], cart=["tea"], repeat=True)
    assert "tea" not in top(lists)
    for user, staple in (("shopper-3", "staple3"), ("shopper-4", "staple4")):
        assert {"milk", staple} <= set(top(lists.filter(user=user))[:3])


def test_buy_again_knows_how_often_how_lately_and_when_it_is_due(grocer, history):
    lists = grocer.recommend(repeat="only", n=3)
    assert lists.join(
        history, left_on=["user", "item"], right_on=["customer", "sku"], how="anti"
    ).is_empty()
    assert "bunting" not in top(lists)
    own = grocer.recommend("shopper-13", repeat="only").filter(item="staple3")
    assert own["rank"][0] <= 2
    assert own["why"][0] == "bought 15 times, last on 20 Oct; next due about 9 Nov"
    assert grocer.recommend("stranger", repeat="only").is_empty()


def test_a_surge_is_told_against_the_items_own_usual_week(grocer, history):
    end = history["date"].max()
    rush = pl.DataFrame(
        {"customer": [f"guest{k}" for k in range(60)], "sku": "staple1", "date": end}
    )
    found = grocer.update(rush).recommend("stranger", among=["staple1"])
    sold = pl.concat([history, rush], how="diagonal").filter(sku="staple1")["date"]
    week = (sold.dt.date() > (end - timedelta(days=7)).date()).sum()
    usual = (len(sold) - week) / ((end - sold.min()) / timedelta(days=7) - 1)
    assert found["why"][0] == f"selling {int(week / usual)}x its usual this week"


def test_clicks_in_order_give_the_next_one():
    starts = np.random.default_rng(0).integers(60, size=500)
    pages = (starts[:, None] + np.arange(5)).ravel() % 60
    clicks = {
        "session": np.arange(500).repeat(5),
        "item": pages,
        "timestamp": np.arange(2500) * 60 + 10**9,
    }
    model = Recommender().fit(clicks)
    assert [top(model.recommend_for(seen))[0] for seen in ([40, 10], [10, 40])] == [11, 41]


def test_a_view_hides_nothing_a_cart_counts_for_more_and_a_dislike_bars():
    rng, rows = np.random.default_rng(0), []
    for user in range(300):
        for visit in range(3):
            when = START + timedelta(days=30 * visit + user % 30)
            viewed, carted, other = rng.choice(80, 3, replace=False)
            bought = rng.choice([viewed, carted, other], p=[0.15, 0.7, 0.15])
            steps = (carted, "cart"), (viewed, "view"), (bought, "purchase")
            rows += [(user, *step, when + timedelta(minutes=k)) for k, step in enumerate(steps)]
    model = Recommender().fit(pl.DataFrame(rows, ["user", "item", "event", "time"], orient="row"))
    steps = (1, "cart"), (2, "view"), (3, "view"), (3, "dislike")
    model.update([{"user": 999, "item": item, "event": kind} for item, kind in steps])
    found = model.recommend(999, n=80, repeat=True)
    assert found["item", "why"].rows()[:2] == [
        (1, "put in the cart, but not bought yet"),
        (2, "viewed, but not bought yet"),
    ]
    assert sorted(top(found)) == [item for item in range(80) if item != 3]


@pytest.mark.parametrize("name", ["auto", "als", "popular"])
def test_a_whole_return_bars_an_item_until_it_is_bought_again(purchases, name):
    model = Recommender(name).fit(purchases)

    def is_offered(quantity):
        model.update([{"user": 999, "item": 0, "quantity": quantity}])
        return 0 in top(model.recommend(999, n=50, repeat=True))

    assert [is_offered(quantity) for quantity in (3, -1, -2, 1)] == [True, True, False, True]


def test_fifty_rows_give_sensible_lists(history):
    few = history.filter(pl.col("customer").is_in(["shopper-1", "shopper-2"])).tail(50)
    model = Recommender().fit(few)
    assert model.recommend(repeat=True, n=1)["item"].to_list() == ["staple1", "staple2"]
    assert "milk" in top(model.recommend_for(["tea"], n=3))


@pytest.fixture(scope="module")
def later():
    """With new customers, guests, and a new item that goes with jam."""
    rows = orders_of(DAYS, DAYS + 12, seed=1)
    honey = rows.filter(sku="jam").with_columns(sku=pl.lit("honey"))
    names = {"shopper-1": "zoe", "shopper-2": "abe", "shopper-3": None}
    rows = pl.concat([rows, honey]).sort("date", maintain_order=True)
    return rows.with_columns(pl.col("customer").replace(names))


def test_updates_give_the_same_lists_however_they_are_cut(_grocer, later):
    whole, pieces = copy.copy(_grocer).update(later), copy.copy(_grocer)
    cuts = np.sort(np.random.default_rng(0).choice(np.arange(1, len(later)), 40, replace=False))
    for start, stop in zip([0, *cuts], [*cuts, len(later)], strict=True):
        pieces.update(later[int(start) : int(stop)])
    assert_frame_equal(pieces.recommend(repeat=True), whole.recommend(repeat=True), rel_tol=1e-5)
    with_jam, with_tea = (top(whole.recommend_for([item], n=999)) for item in ("jam", "tea"))
    assert with_jam.index("honey") < min(4, with_tea.index("honey"))
    assert "honey" not in top(_grocer.recommend("stranger", n=999))


def test_a_long_run_of_updates_keeps_every_event(purchases):
    model = Recommender("popular").fit(purchases.head(100))
    for piece in purchases.slice(100).iter_slices(700):
        model.update(piece)
    whole = Recommender("popular").fit(purchases)
    assert_frame_equal(model.recommend().drop("score"), whole.recommend().drop("score"))


def test_one_wrong_date_does_not_wipe_out_the_trend(grocer, history):
    slip = history.tail(1).with_columns(date=datetime(2204, 1, 1), sku=pl.lit("odd1"))
    for model in (grocer.update(slip), Recommender().fit(pl.concat([history, slip]))):
        assert top(model.recommend("stranger"))[0] == "tinsel"


@pytest.mark.parametrize("most", [1, 3])
def test_at_most_keeps_the_best_of_each_group(grocer, most):
    users = ["shopper-1", "shopper-2", "stranger"]
    among = [*grocer.item_ids_[:120], "novelty1"]  # few enough to all be candidates
    whole = grocer.recommend(users, n=999, repeat=True, among=among)
    kept = whole.filter(pl.int_range(pl.len()).over("user", "aisle") < most)
    expected = kept.group_by("user", maintain_order=True).head(14)
    found = grocer.recommend(users, n=14, repeat=True, among=among, at_most={"aisle": most})
    assert found["user", "item"].equals(expected["user", "item"])


@pytest.mark.parametrize(("share", "n"), [(0.2, 10), (0.1, 5)])
def test_new_share_gives_that_share_of_all_slots_to_all_untried_items(grocer, share, n):
    lists, plain = grocer.recommend(n=n, new_share=share), grocer.recommend(n=n)
    new = lists.filter(aisle="novelty")
    assert len(lists) == len(plain)
    assert len(new) / len(lists) == pytest.approx(share, rel=0.25)
    assert new["item"].n_unique() == 6
    assert lists.filter(rank=1).equals(plain.filter(rank=1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at_most": {"colour": 2}}, "colour, which is no attribute"),
        ({"at_most": {"aisle": 0}}, "at_most=0"),
        ({"at_most": 2}, "takes an attribute and a number"),
        ({"new_share": 1.5}, "new_share=1.5"),
        ({"repeat": "always"}, "True, False or 'only'"),
    ],
)
def test_a_bad_rule_is_named(grocer, options, cause):
    with pytest.raises(LikelyError, match=cause):
        grocer.recommend("shopper-1", **options)


def test_nothing_of_a_forgotten_user_stays_in_the_file(grocer, tmp_path):
    def saved(model):
        model.save(tmp_path / "m.likely")
        arrays = likely._model.file.ModelFile(tmp_path / "m.likely")._arrays
        frames = [
            pl.read_parquet(a.tobytes()) for a in arrays.values() if a.tobytes()[:4] == b"PAR1"
        ]
        return (
            arrays["content"].tobytes().decode() + "".join(f.write_csv() for f in frames)
        ).lower()

    secrets, events = ("shopper-7\n", "zzyzx"), grocer._state.history.size
    assert all(secret in saved(grocer) for secret in secrets)
    assert not any(secret in saved(grocer.forget(users="shopper-7")) for secret in secrets)
    loaded = likely.load(tmp_path / "m.likely")
    assert events - loaded._state.history.size >= 60
    assert_frame_equal(*(loaded.recommend(user).drop("user") for user in ("shopper-7", "nobody")))
    assert "staple8" in top(loaded.recommend("shopper-8", repeat="only", n=2))
    with pytest.warns(LikelyWarning, match="Skipped 1 user"):
        loaded.forget(users="shopper-7")


def test_forgetting_takes_back_what_an_update_added(model, job, tmp_path):
    before, value = model.recommend(), job[1].columns[2]
    model.update(pl.DataFrame({"user": 999, "item": [3, 11, 19], value: 5})).forget(users=999)
    assert_frame_equal(model.recommend(), before, rel_tol=1e-5)


def test_a_forgotten_item_is_nowhere_and_the_rest_works(model, job, tmp_path):
    model.update(job[1].head(20).with_columns(item=250))
    model.forget(users=[0, 305], items=[1, 7, 251]).save(tmp_path / "m.likely")
    loaded = likely.load(tmp_path / "m.likely").update(job[1].head(40).with_columns(item=250))
    lists = loaded.recommend(n=300, repeat=True)
    assert set(lists["item"]) == set(range(256)) - {1, 7, 251}
    assert (lists["title"] == "Product number " + lists["item"].cast(pl.String)).all()
    assert not lists["because"].str.contains(r"number (1|7)\b").any()
    with pytest.raises(LikelyError, match="none of the items"):
        loaded.forget(items=loaded.item_ids_)


def test_factors_and_iterations_are_used_or_said_not_to_be(purchases):
    usual = Recommender().fit(purchases).recommend()
    for option in ({"factors": 4}, {"iterations": 2}):
        assert not Recommender(**option).fit(purchases).recommend()["item"].equals(usual["item"])
    with pytest.warns(LikelyWarning, match="no use for factors"):
        Recommender("popular", factors=4).fit(purchases)


@pytest.mark.parametrize(
    ("name", "least"), [("lastfm, next item", 0.057), ("yoochoose, next click", 0.43)]
)
def test_real_futures_are_foretold_far_better_than_by_the_baselines(shared, name, least):
    task = next_item_tasks.TASKS[name]()
    lists = next_item_tasks.lists_of(Recommender().fit(task.train), task)
    assert next_item_tasks.quality(lists, task.wanted)[1] > least


def jumble(rng, rows, columns):
    """Random events, with guests, returns and dislikes, in some of the columns."""
    orders = rng.integers(max(rows // 3, 1), size=rows)
    users = [None if "order" in columns and k % 7 == 3 else f"u{k % 40}" for k in orders.tolist()]
    every = {
        "order": orders,
        "time": 1_700_000_000 + orders // 2 * 40_000,
        "event": rng.choice(["view", "purchase", "purchase", "dislike"], rows),
        "quantity": rng.choice([1, 1, 2, -1], rows),
        "rating": rng.integers(1, 6, rows),
    }
    items = rng.integers(rng.choice([2, 30, 300]), size=rows)
    return pl.DataFrame({"user": users, "item": items, **{name: every[name] for name in columns}})


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.filterwarnings("ignore::likely.LikelyWarning")
def test_any_jumble_of_events_gives_sound_lists_before_and_after_changes(seed, tmp_path):
    rng = np.random.default_rng(seed)
    columns = [name for name in ("order", "time", "event") if rng.random() < 0.6]
    columns += [["quantity"], ["rating"], []][seed % 3]
    rows, catalogue = jumble(rng, [8, 40, 900, 12][seed % 4], columns), None
    if seed % 2:
        catalogue = pl.DataFrame({"item": range(400), "kind": rng.choice([*"abc"], 400)})
    model = Recommender(iterations=2).fit(rows, catalogue)
    for _ in range(2):
        item = model.item_ids_[0]
        for options in ({}, {"repeat": "only"}, {"cart": [item], "repeat": True, "new_share": 0.3}):
            lists = model.recommend(**options)
            assert lists["score"].is_finite().all() and not lists["why"].has_nulls()
            assert not lists.select("user", "item").is_duplicated().any()
        assert item not in top(lists) + top(model.similar_items(item))
        model.update(jumble(rng, 30, columns)).forget(users=model.user_ids_[-1]).save(
            tmp_path / "m"
        )
        model = likely.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("status", "verb"), [("ready", "bought"), ("on display", "bought"), ("read", "read")]
)
def test_the_verb_of_a_reason_is_never_a_part_of_another_word(camps, status, verb):
    events = camps.select("user", "item", status=pl.lit(status))
    model = Recommender("popular", event="status").fit(events)
    assert model.recommend("u0", 1, repeat="only")["why"].to_list() == [f"{verb} before"]


def test_a_whole_file_with_a_placeholder_for_its_dates_does_not_move_the_clock(grocer, history):
    lines = history.tail(300)
    undated = copy.copy(grocer).update(lines.with_columns(date=pl.lit(None, pl.Datetime)))
    with pytest.warns(UserWarning, match="events dated far ahead"):
        grocer.update(lines.with_columns(date=datetime(9999, 12, 31)))
    assert_frame_equal(grocer.recommend(repeat=True), undated.recommend(repeat=True))


@pytest.mark.parametrize("repeat", ["yes", 0.5, ["milk"], np.array([True, False])])
def test_repeat_takes_nothing_but_its_three_choices(grocer, repeat):
    with pytest.raises(LikelyError, match="True, False or 'only'"):
        grocer.recommend("shopper-1", repeat=repeat)
