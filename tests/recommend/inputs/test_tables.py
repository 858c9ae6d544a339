"""Finding the columns, and reading catalogues."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from likely import LikelyError, LikelyWarning, Recommender
from likely.recommend.inputs.preparing import counts_or_ratings

CELLS = {"i": [1, 2, 3], "t": ["x", "y", "z"], "d": ["2024-01-01"] * 3, "e": [1_700_000_000] * 3}


def table(header):
    """From `name:kind` words, where the kind is a key of CELLS and defaults to integers."""
    return pl.DataFrame({w.split(":")[0]: CELLS[[*w.split(":"), "i"][1]] for w in header.split()})


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("userId movieId rating timestamp:e", "userId movieId rating timestamp"),
        ("date:d stars SKU:t Customer:t", "Customer SKU stars date"),
        (
            "order_id customer_name:t customer_id product_id product_category:t qty unit_price",
            "customer_id product_id qty order_id",
        ),
        (
            "InvoiceNo StockCode:t Description:t Quantity InvoiceDate:d UnitPrice CustomerID",
            "CustomerID StockCode Quantity InvoiceDate InvoiceNo",
        ),
        ("reviewerID:t asin:t overall unixReviewTime:e", "reviewerID asin overall unixReviewTime"),
        ("userid itemid created_at:d price", "userid itemid created_at"),
        ("user_id game_id play_time", "user_id game_id play_time"),
        ("Kunde:t Artikel:t Bewertung", "Kunde Artikel Bewertung"),
        ("User_ID Anime_ID Feedback", "User_ID Anime_ID Feedback"),
        ("session_id item_id", "session_id item_id"),
        ("user item release_date:d timestamp:e", "user item timestamp"),
        ("user item hour created:e", "user item"),
        ("user item user_session:t", "user item user_session"),
        ("order_id user item shipped_at:d ordered_at:d weight", "user item ordered_at order_id"),
        ("user item quantity_ordered quantity_returned", "user item quantity_ordered"),
        ("order_id user item order_hour_of_day", "user item order_id"),
        ("who:t what:t", "who what"),
        ("user wine:t score", "user wine score"),
        ("x1 x2 x3 x4:e", "x1 x2 x3 x4"),
        ("x1 x2 x3:e", "x1 x2 x3"),
    ],
)
def test_columns_are_found_from_the_header(header, expected):
    found = Recommender("popular").fit(table(header)).columns_
    assert " ".join(filter(None, found.values())) == expected


@pytest.mark.parametrize(
    ("header", "asked"),
    [
        ("user_id customer_id item", "user='user_id'"),
        ("user item rating quantity", "rating='rating'"),
        ("user item alpha beta", "rating='alpha'"),
        ("user artist_id track_id plays", "item='artist_id'"),
        ("x1 x2 x3 x4 x5 x6", "matrix of users x items"),
        ("a:t b:t c:t", "user='a'"),
        ("user", "a column of users and one of items"),
    ],
)
def test_an_ambiguous_header_asks_for_the_option(header, asked):
    with pytest.raises(LikelyError, match=asked):
        Recommender().fit(table(header))


def test_options_name_columns_or_say_that_there_is_none():
    rows = table("a b rating quantity date:d")
    model = Recommender("popular", user="B", item="a", rating="", time="").fit(rows)
    assert model.columns_ == {"user": "b", "item": "a"} | dict.fromkeys(
        ["rating", "time", "order", "event"]
    )
    model = Recommender("popular", user="a", item="b", implicit=True).fit(rows)
    assert model.columns_["rating"] == "quantity"
    with pytest.raises(LikelyError, match="no column stars"):
        Recommender(rating="stars").fit(rows)


@pytest.mark.parametrize(
    ("name", "values", "counts"),
    [
        ("", [1], True),
        ("stars", [1, 1, 1, 5], False),
        ("hours_played", [4, 5, 5], True),
        ("value", [1, 1], True),
        ("value", [4, 4], False),
        ("value", [0, 0, 0, 0, 1], False),
        ("value", [1, 3, 4, 4, 5], False),
        ("value", [1] * 20 + [2] * 6 + [3, 500], True),
    ],
)
def test_counts_are_told_from_ratings(name, values, counts):
    assert counts_or_ratings(name, np.array(values, np.float32)) == (counts, name == "value")


def test_the_summary_says_what_was_taken_and_guessed(camps):
    summary = (
        Recommender("popular")
        .fit(camps.rename({"rating": "v"}).with_columns(shop=pl.lit("x")))
        .summary()
    )
    for words in ("320 ratings", "v as a rating from 1 to 5", "left out shop", "implicit=True"):
        assert words in summary


def test_a_return_cancels_a_purchase():
    rows = {"user": [1, 1, 1, 2], "item": ["a", "a", "b", "a"], "quantity": [2, -2, 1, 1]}
    with pytest.warns(LikelyWarning, match="1 pair whose count is 0 or less"):
        model = Recommender().fit(rows)
    assert model.recommend(1, repeat=True)["item"].to_list() == ["b"]
    assert model.recommend(2, repeat="only")["item"].to_list() == ["a"]


def test_pandas_ids_with_blanks_and_categories_keep_their_meaning():
    rows = pd.DataFrame({"user": [1, None, 2], "item": pd.Categorical(["a", "c", "b"])})
    with pytest.warns(LikelyWarning, match="1 row with a blank user"):
        assert Recommender().fit(rows).recommend(1)["item"].tolist() == ["b"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (table("user item rating").clear(), "nothing to learn"),
        ({"user": [1], "item": [1], "rating": [float("inf")]}, "row 0: inf in column rating"),
        ({"user": [1], "item": [1], "clicks": [0]}, "implicit=False"),
    ],
)
def test_a_table_with_nothing_usable_is_refused(rows, cause):
    with pytest.raises(LikelyError, match=cause):
        Recommender().fit(rows)


def test_a_catalogue_is_joined_by_its_ids_whatever_they_are_called(camps):
    codes = camps["item"].unique().sort()
    items = pl.DataFrame({"shelf": range(10), "Name": codes + "!", "what": codes, "score": 1.5})
    found = Recommender("als").fit(camps, items).recommend("u0", where="score > 1 and what <> 'b0'")
    assert found.select("item", "Name", "item_score").rows() == [("a0", "a0!", 1.5)]
    assert found["because"][0].count("!") == 3


def test_ids_may_be_an_index_or_row_numbers_but_never_a_feature(ratings):
    features = np.random.default_rng(0).integers(2, size=(240, 3))
    indexed = pd.DataFrame(features, columns=["a", "b", "c"], index=np.arange(240))[::-1]
    by_row, by_index = (Recommender("content").fit(ratings, items) for items in (features, indexed))
    np.testing.assert_allclose(by_row.predict(0, range(240)), by_index.predict(0, range(240)))
    with pytest.raises(LikelyError, match="Cannot find the ids"):
        by_index.update(items={"a": [0, 1, 1, 0]})


def test_a_catalogue_of_ids_alone_serves_rules_and_can_gain_titles(camps):
    model = Recommender("als").fit(camps, {"item": camps["item"].unique()}).update([])
    assert model.recommend("u0", where="item like 'b%'")["item"].to_list() == ["b0"]
    model.update(items=[{"item": "a1", "title": "Apples"}])
    assert model.recommend_for({"a1": 5})["because"][0] == "Apples"


def test_a_catalogue_that_does_not_match_is_refused_and_gaps_are_said(camps):
    with pytest.raises(LikelyError, match="No item of the interactions"):
        Recommender().fit(camps, {"item": [1, 2], "price": [3, 4]})
    with warnings.catch_warnings(action="ignore"):
        model = Recommender().fit(camps, {"item": ["a0", "a0", "a1"], "price": [3, 4, 5]})
    assert "repeats a0" in model.summary()
    assert "lacks 8 items" in model.summary()
    assert model.recommend("x", where="price < 99")["price"].to_list() == [4, 5]


@pytest.mark.parametrize(
    ("where", "cause"),
    [("colour = 1", "no column colour"), ("price", "not true or false"), (3, "as text")],
)
def test_a_bad_condition_is_named(ratings, catalogue, where, cause):
    with pytest.raises(LikelyError, match=cause):
        Recommender("popular").fit(ratings, catalogue).recommend(0, where=where)


@pytest.mark.parametrize(
    ("ratings", "items", "rows", "implicit", "title"),
    [
        ("ml-latest-small/ratings.csv", "ml-latest-small/movies.csv", "100,836", False, "title"),
        ("movietweetings/ratings.dat", "movietweetings/movies.dat", "100,000", False, "x2"),
        ("anime/anime_ratings.dat", "anime/anime_info.dat", "419,943", False, "name"),
        ("lastfm/user_artists.dat", "lastfm/artists.dat", "92,834", True, "name"),
        ("filmtrust/ratings_*.txt", None, "35,494", False, None),
        ("book-crossing/book_ratings.dat", None, "62,656", False, None),
        ("book-crossing/book_history.dat", None, "272,678", True, None),
    ],
)
@pytest.mark.filterwarnings("ignore::likely.LikelyWarning")
def test_public_files_load_as_they_are(shared, ratings, items, rows, implicit, title):
    folder = shared / "data" / "ratings"
    model = Recommender("als", iterations=1).fit(folder / ratings, items and folder / items)
    assert model.summary().startswith(f"Learned from {rows} ")
    assert model.implicit_ == implicit
    if title:
        first = model.similar_items(model.item_ids_[0], n=1).row(0, named=True)
        found = model.recommend_for([first["item"]], n=50)["because"].drop_nulls()
        assert set(found) == {first[title]}
