"""The default model, and its parts against plain twins."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import likely
from benchmarks.recommend_data import load, made_up, made_up_catalogue, ndcg, rmse
from likely import Recommender
from likely.recommend.csr import from_scipy
from likely.recommend.linalg import right_vectors
from likely.recommend.models.ease import MOST_PER_USER, SLIGHT, Neighbours
from likely.recommend.models.posterior import RunningMean


def random_rows(users, items, density):
    rng = np.random.default_rng(0)
    values = rng.integers(1, 5, (users, items)) * (rng.random((users, items)) < density)
    return values.astype(np.float32), from_scipy(sparse.csr_array(values.astype(np.float32)))


def test_an_order_of_500_counts_as_the_users_largest_and_no_more(purchases):
    def lists(quantity):
        rows = purchases.with_columns(purchases["quantity"].cast(pl.Int64).scatter(0, quantity))
        return Recommender().fit(rows).recommend()

    assert lists(500).equals(lists(50))


def test_links_are_ridge_regressions_with_weighted_users():
    x, rows = random_rows(80, 25, 0.5)
    links = Neighbours.of(rows, 25, 30, 1).links
    counts = (x > 0).sum(axis=1)
    gram = (x.T * counts**-0.5 / np.average(counts**-0.5, weights=counts)) @ x
    for item in range(25):
        near, weights = links.into(item)
        system = gram[np.ix_(near, near)] + np.diag(30 + gram[near, near])
        assert len(near) == 24
        exact = np.linalg.solve(system, gram[near, item])
        exact[np.abs(exact) < SLIGHT * np.abs(exact).max()] = 0
        np.testing.assert_allclose(weights, exact, atol=1e-5)


def test_a_user_with_a_huge_history_still_sees_none_of_it(purchases):
    robot = pl.DataFrame({"user": -1, "item": range(2 * MOST_PER_USER), "quantity": 1})
    model = Recommender().fit(pl.concat([purchases, robot[5:].cast(purchases.schema)]))
    assert sorted(model.recommend(-1)["item"]) == [0, 1, 2, 3, 4]


def test_randomized_singular_vectors_span_the_exact_ones():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(200, 3)) @ rng.normal(size=(3, 50))).astype(np.float32)
    found = right_vectors(from_scipy(sparse.csr_array(x)), 50, 8, 3, rng, 1)
    np.testing.assert_allclose(np.abs(np.linalg.svd(x)[2][:3] @ found), np.eye(3), atol=1e-3)


def test_the_running_mean_is_exact_while_its_rank_suffices():
    rng = np.random.default_rng(0)
    users, items = (rng.standard_normal((3, count, 3), np.float32) for count in (40, 30))
    mean = RunningMean(40, 30, size=2, rank=6, n_jobs=1)
    for pair in zip(users, items, strict=True):
        mean.add(*pair)
    (left, _), (right, _) = mean.summaries()
    expected = np.mean(users[..., :2] @ items[..., :2].transpose(0, 2, 1), axis=0)
    np.testing.assert_allclose(left[:, :-1] @ right[:, :-1].T, expected, atol=1e-4)
    np.testing.assert_allclose(right[:, -1], items[..., 2].mean(axis=0), atol=1e-6)


def test_ratings_come_close_to_the_noise_for_users_and_for_newcomers():
    rng = np.random.default_rng(0)
    truth = 0.5 * rng.normal(size=(500, 3)) @ rng.normal(size=(3, 100))
    user, item = np.nonzero(seen := rng.random(truth.shape) < 0.3)
    rating = truth[seen] + rng.normal(0, 0.3, len(user))
    rows = pl.DataFrame({"user": user, "item": item, "rating": rating})
    model = Recommender().fit(rows.filter(pl.col("user") < 450))
    model.update(rows.filter(pl.col("user") >= 450, pl.col("rating").abs() < 3))
    user, item = np.nonzero(~seen)
    misses = model.predict(user, item) - truth[~seen]
    assert misses[user < 450].std() < 0.15
    assert misses[user >= 450].std() < 0.2


def test_on_sparse_data_popularity_keeps_the_lists_level_with_the_bestsellers():
    model = Recommender().fit(made_up(20_000, 5000, ratings=False, per_user=3), evaluate=True)
    assert model.evaluation_["ndcg"] > 0.97 * model.evaluation_["popular_ndcg"]
    lists = model.recommend(range(200))
    assert set(lists["source"]) == {"personal", "popular"}
    assert lists["because"].is_null().equals(lists["source"] == "popular")


def test_attributes_sharpen_the_lists_where_behaviour_is_thin():
    train, held_out = likely.split(made_up(40_000, 4000, ratings=False, per_user=6))
    plain, told = (Recommender().fit(train, items) for items in (None, made_up_catalogue(4000)))
    assert told.evaluate(held_out)["ndcg"] > 1.03 * plain.evaluate(held_out)["ndcg"]


def test_with_repeat_what_is_bought_again_and_again_comes_first(purchases):
    model = Recommender().fit(purchases.with_columns(pl.col("quantity") * 3))
    assert model.recommend_for({100: 9, 101: 1}, n=2, repeat=True)["item"].to_list() == [100, 101]


@pytest.mark.parametrize(
    ("name", "most_rmse", "least_ndcg"),
    [("filmtrust", 0.7784, 0.5015), ("ml-latest-small", 0.8005, 0.3159)],
)
def test_real_ratings_and_lists_beat_the_tuned_peers(shared, name, most_rmse, least_ndcg):
    train, test, likes, genres = load(name)
    model = Recommender().fit(train, genres)
    assert rmse(model.predict(test["user"], test["item"]), test) < most_rmse
    assert ndcg(model.recommend(likes["user"].unique()), likes) > least_ndcg
