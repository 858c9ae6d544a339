"""New items, new people, and updates."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from likely import LikelyError, LikelyWarning, Recommender


@pytest.fixture
def kinds():
    names = [f"{kind}{number}" for kind in "ab" for number in range(6)]
    return pl.DataFrame({"item": names, "kind": ["apple"] * 6 + ["bean"] * 6})


@pytest.mark.parametrize("name", ["auto", "als", "gradient", "content"])
@pytest.mark.parametrize("at_fit", [True, False])
def test_a_new_item_is_predicted_recommended_and_found_by_its_attributes(
    camps, kinds, name, at_fit
):
    model = Recommender(name).fit(
        camps, kinds if at_fit else kinds.filter(~pl.col("item").str.ends_with("5"))
    )
    model.update(items=kinds)
    lists = model.recommend(["u0", "u20"], n=1, among=["a5", "b5"])
    assert lists.select("item", "source").rows() == [("a5", "attributes"), ("b5", "attributes")]
    assert lists["because"][0].startswith("a")
    assert model.predict("u0", "a5") > model.predict("u0", "b5")
    alike = model.similar_items("a5", n=5)
    assert (set(alike["kind"]), set(alike["source"])) == ({"apple"}, {"attributes"})


def test_a_visitor_who_has_only_a_new_item_gets_others_like_it(purchases, catalogue):
    found = Recommender().fit(purchases, catalogue.drop("price")).recommend_for([251], n=3)
    assert set(found["category"]) == {"niche 3"}
    assert set(found["source"]) == {"attributes"}


@pytest.mark.parametrize("name", ["auto", "als"])
def test_attributes_serve_users_with_no_history(camps, name):
    users = pl.DataFrame(
        {"user": [f"u{k}" for k in range(42)], "club": ["x"] * 20 + ["y"] * 21 + ["x"]}
    )
    model = Recommender(name).fit(camps, users=users).update(users=[{"user": "z", "club": "y"}])
    lists = model.recommend(["u40", "u41", "z"], n=5)
    assert lists["item"].str.head(1).to_list() == [*"bbbbbaaaaabbbbb"]
    assert set(lists["source"]) == {"attributes"}
    assert model.predict("u41", "a0") > 3.5 > 2.5 > model.predict("z", "a0")


def test_a_visitors_mistakes_are_named(camps):
    model = Recommender().fit(camps)
    with pytest.raises(LikelyError, match='"50" for item a1 is not a rating from 1 to 5'):
        model.recommend_for({"a1": 50})
    with pytest.warns(LikelyWarning, match="does not know: zz"):
        assert_frame_equal(model.recommend_for(["a1", "zz"]), model.recommend_for({"a1": 5}))
    assert set(model.recommend_for({})["source"]) == {"popular"}


def test_a_visitor_may_come_as_pairs_or_as_a_series_that_shows_what_it_holds(ratings):
    model, rated = Recommender("als").fit(ratings), {3: 5, 4: 2}
    for given in (list(rated.items()), pd.Series(rated).rename_axis("item")):
        assert_frame_equal(model.recommend_for(given), model.recommend_for(rated))
    for given in (pd.Series([3, 4]), pd.Index([3, 4]), pl.Series([3, 4]), np.array([3, 4])):
        assert_frame_equal(model.recommend_for(given), model.recommend_for({3: 5, 4: 5}))
    with pytest.raises(LikelyError, match="items or their ratings"):
        model.recommend_for(pd.Series({30: 5, 4: 2, 9: 1}))


def test_what_was_just_bought_leaves_the_list(model, job):
    bought = model.recommend([0, 1, 305], n=2).select(
        "user", "item", pl.lit(5).alias(job[1].columns[2])
    )
    untouched = model.recommend(2, n=3)["item"]
    for event in bought.iter_slices(1):
        model.update(event)
    assert model.recommend(n=256).join(bought, on=["user", "item"]).is_empty()
    assert model.model == "popular" or model.recommend(2, n=3)["item"].equals(untouched)


def test_a_user_added_by_an_update_gets_the_visitors_list(model, job):
    basket = {3: 5, 11: 4, 19: 1, 40: 2}
    model.update(
        pl.DataFrame({"user": "new", "item": [*basket], job[1].columns[2]: [*basket.values()]})
    )
    assert_frame_equal(model.recommend("new").drop("user"), model.recommend_for(basket))
    assert model.recommend(0)["user"][0] == "0"


def test_updates_in_any_pieces_leave_the_history_and_popularity_of_one_fit(job):
    rows = job[1].with_columns(date=np.random.default_rng(0).integers(20_000, 20_100, len(job[1])))
    rows = pl.concat([rows, rows.head(900).with_columns(pl.nth(2) % 5 + 1, pl.col("date") + 200)])
    rows = rows.with_columns(pl.col("date").cast(pl.Date)).sample(fraction=1, shuffle=True, seed=0)
    with pytest.warns(LikelyWarning) if "rating" in rows else np.errstate():
        whole, pieces = (Recommender("popular").fit(part) for part in (rows, rows.head(600)))
    for piece in rows.slice(600).iter_slices(2000):
        pieces.update(piece)
    assert_frame_equal(*(m.recommend(n=30).drop("score") for m in (pieces, whole)))
    if not whole.implicit_:
        np.testing.assert_allclose(*(m.predict(0, range(240)) for m in (pieces, whole)))


def test_an_update_replaces_a_rating_unless_it_is_older(camps):
    model = Recommender("popular").fit(camps.with_columns(date=date(2024, 2, 1)))

    def mean_after(rating, **when):
        return model.update([{"user": "u0", "item": "a1", "rating": rating, **when}]).predict(
            "x", "a1"
        )

    assert mean_after(1, date="2024-01-01") == 3
    assert mean_after(1, date="2024-02-01") == 3 - 4 / 32
    assert mean_after(3) == 3 - 2 / 32


@pytest.mark.parametrize("name", ["auto", "als"])
def test_a_new_item_that_sells_is_learned_without_a_refit(purchases, name):
    model = Recommender(name).fit(purchases.filter(pl.col("item") != 3))
    model.update(purchases.filter(pl.col("item") == 3, pl.col("user") < 220))
    buyers = purchases.filter(pl.col("item") == 3, pl.col("user") >= 220)["user"].unique()
    lists = model.recommend(range(220, 300)).filter(item=3, source="personal")
    assert lists["user"].is_in(buyers.implode()).sum() > len(buyers) / 2
    assert len(lists) < 60
    assert (model.similar_items(3, n=5)["item"] % 8 == 3).sum() >= 4


@pytest.mark.parametrize("name", ["auto", "als"])
def test_a_new_users_only_purchase_of_a_new_item_can_be_returned(purchases, name):
    model = Recommender(name).fit(purchases).update([{"user": 999, "item": 999, "quantity": 1}])
    model.update([{"user": 999, "item": 999, "quantity": -1}])
    assert_frame_equal(model.recommend(999).drop("user"), model.recommend_for([]))


def test_a_change_of_stock_changes_no_score_and_keeps_other_columns(model, catalogue):
    before = model.recommend()
    model.update(items=catalogue.select("item", **{"In Stock": 0}))
    assert_frame_equal(model.recommend(), before.with_columns(in_stock=False), check_exact=True)


def test_a_failed_update_changes_nothing(ratings, catalogue):
    model = Recommender("als").fit(ratings, catalogue)
    before = model.recommend()
    with pytest.raises(LikelyError, match='"cheap" does not suit column price'):
        model.update(items=[{"item": 1, "price": "cheap"}])
    with pytest.raises(LikelyError, match="no column rating"):
        model.update([{"user": 1, "item": 2}], items=[{"item": 1, "title": "Other"}])
    assert_frame_equal(model.recommend(), before)
