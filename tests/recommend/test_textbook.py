import json

import numpy as np
import polars as pl
import pytest
from scipy.optimize import approx_fprime
from sklearn.linear_model import Ridge

from likely import LikelyError, Recommender
from likely.textbook import (
    collaborative_cost,
    fit_item_features,
    fit_user_parameters,
    normalize_ratings,
    related_items,
)


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    x, theta = rng.normal(size=(12, 3)), rng.normal(size=(7, 3))
    return x, theta, rng.integers(0, 6, (12, 7)).astype(float), rng.random((12, 7)) < 0.7


def as_matrices(model, rows):
    """Y and R, in the order of the model's factors."""
    item, user = (
        rows[name].replace_strict(ids, range(len(ids))).to_numpy()
        for name, ids in (("item", model.item_ids_), ("user", model.user_ids_))
    )
    y, r = np.zeros((2, item.max() + 1, user.max() + 1))
    y[item, user], r[item, user] = rows[:, 2], 1
    return y, r


def test_the_courses_costs_come_out(shared):
    check = json.loads((shared / "data" / "course" / "ratings_check.json").read_text())
    given = [check[name] for name in ("X", "Theta", "Y", "R")]
    costs = [collaborative_cost(*given, penalty)[0] for penalty in (0, 1.5)]
    assert costs == pytest.approx([22.2246, 31.3441], abs=1e-4)


def test_the_cost_is_its_formula_and_the_gradients_are_its_slopes(arrays):
    x, theta, y, r = arrays

    def formula(flat):
        x, theta = np.split(flat.reshape(-1, 3), [12])
        return np.sum(r * (x @ theta.T - y) ** 2) / 2 + 1.5 * flat @ flat / 2

    cost, *slopes = collaborative_cost(x, theta, np.where(r, y, np.nan), r, 1.5)
    flat = np.vstack([x, theta]).ravel()
    assert cost == pytest.approx(formula(flat))
    np.testing.assert_allclose(np.vstack(slopes).ravel(), approx_fprime(flat, formula), atol=1e-4)


def test_normalised_ratings_lose_each_items_mean():
    centred, means = normalize_ratings([[5, 0, 1], [9, 9, 9]], [[1, 1, 1], [0, 0, 0]])
    assert means.tolist() == [2, 0]
    assert centred.tolist() == [[3, -2, -1], [0, 0, 0]]


def test_user_parameters_and_item_features_are_ridge_regressions(arrays):
    x, theta, y, r = arrays
    found = fit_user_parameters(x, y, r, 2)
    np.testing.assert_array_equal(found, fit_user_parameters(np.c_[np.ones(12), x], y, r, 2))
    for user, rated in enumerate(r.T):
        ridge = Ridge(2).fit(x[rated], y[rated, user])
        np.testing.assert_allclose(found[user], [ridge.intercept_, *ridge.coef_])
    for item, features in enumerate(fit_item_features(theta, y, r, 2)):
        ridge = Ridge(2, fit_intercept=False).fit(theta[r[item]], y[item, r[item]])
        np.testing.assert_allclose(features, ridge.coef_)


def test_related_items_are_the_nearest_others():
    assert related_items([[0, 0], [5, 5], [0, 1], [0, 0]], 3, 2).tolist() == [0, 2]


def test_arrays_that_do_not_fit_are_refused(arrays):
    x, theta, y, r = arrays
    with pytest.raises(LikelyError, match=r"X has shape \(7, 3\)"):
        collaborative_cost(theta, x, y, r, 0)
    with pytest.raises(LikelyError, match="item=12"):
        related_items(x, 12, 1)


def test_content_is_a_ridge_regression_for_each_user(ratings, catalogue):
    tags = pl.Series(["x|y", "y", "z|x", "z"] * 64)
    items = catalogue.select("item", "title", "category", tags=tags, cents=pl.col("price") * 100)
    model = Recommender("content", regularization=2).fit(ratings, items)
    lists = [tags.str.contains(tag) for tag in "xyz"]
    features = np.column_stack([items["category"].to_dummies(), items["cents"], *lists])
    for user in range(5):
        own = ratings.filter(user=user)
        expected = Ridge(2).fit(features[own["item"]], own["rating"]).predict(features)
        np.testing.assert_allclose(model.predict(user, range(256)), expected.clip(1, 5), atol=1e-6)


def test_gradient_ends_at_a_minimum_of_the_textbooks_cost(ratings):
    model = Recommender("gradient", factors=3, regularization=2, iterations=2000).fit(ratings)
    y, r = as_matrices(model, ratings)
    centred, means = normalize_ratings(y, r)
    cost, *slopes = collaborative_cost(model.item_factors_, model.user_factors_, centred, r, 2)
    assert cost == pytest.approx(model.costs_[-1], rel=1e-5)
    assert np.abs(np.vstack(slopes)).max() < 0.05
    np.testing.assert_allclose(model.item_biases_, means, atol=1e-5)


def test_implicit_als_reports_its_confidence_weighted_cost(purchases):
    rows = purchases.unique(["user", "item"]).with_columns(quantity=1)
    model = Recommender("als", factors=8, regularization=3).fit(rows)
    _, r = as_matrices(model, rows)
    x, theta = model.item_factors_, model.user_factors_
    cost = np.sum((1 + 4 * r) * (r - x @ theta.T) ** 2) + 3 * (np.sum(x**2) + np.sum(theta**2))
    assert model.costs_[-1] == pytest.approx(cost / 2, rel=1e-4)


@pytest.mark.parametrize("name", ["als", "gradient"])
@pytest.mark.parametrize("penalty", [None, 0])
def test_the_cost_falls_at_each_step_and_the_factors_give_the_ratings(ratings, name, penalty):
    model = Recommender(name, regularization=penalty, factors=2).fit(ratings)
    assert len(model.costs_) >= 10
    assert (np.diff(model.costs_) <= 0).all()
    rated = (
        model.item_factors_ @ model.user_factors_[0] + model.item_biases_ + model.user_biases_[0]
    )
    predicted = model.predict(model.user_ids_[0], model.item_ids_)
    np.testing.assert_allclose(predicted, rated.clip(1, 5), atol=1e-3)


@pytest.mark.parametrize("name", ["als", "gradient", "content", "popular"])
def test_a_user_without_ratings_gets_each_items_mean(ratings, catalogue, name):
    means = ratings.group_by("item").agg(pl.mean("rating"))
    predicted = Recommender(name).fit(ratings, catalogue).predict("nobody", means["item"])
    np.testing.assert_allclose(predicted, means["rating"])


@pytest.mark.parametrize("name", ["als", "gradient"])
def test_factor_models_find_the_two_camps(camps, name):
    model = Recommender(name).fit(camps)
    assert model.recommend(["u0", "u20"], n=1)["item"].to_list() == ["a0", "b0"]
    assert sorted(model.similar_items("a0", n=4)["item"]) == ["a1", "a2", "a3", "a4"]


@pytest.mark.parametrize("name", ["als", "gradient", "content"])
def test_a_visitor_with_a_users_ratings_gets_about_that_users_scores(ratings, catalogue, name):
    model = Recommender(name, iterations=300).fit(ratings, catalogue)
    rated = dict(ratings.filter(user=0).select("item", "rating").iter_rows())
    found = model.recommend_for(rated, n=100)
    np.testing.assert_allclose(found["score"], model.predict(0, found["item"]), atol=0.02)


def test_models_say_what_they_need(ratings, purchases):
    with pytest.raises(LikelyError, match="items="):
        Recommender("content").fit(ratings)
    with pytest.raises(LikelyError, match="learns from ratings"):
        Recommender("gradient").fit(purchases)
