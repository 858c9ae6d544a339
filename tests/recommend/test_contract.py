"""What holds for every model."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone

import likely
from benchmarks.recommend_data import made_up
from likely import LikelyError, Recommender


def assert_same(left, right):
    assert_frame_equal(left, right, check_exact=True)


def test_lists_are_full_ranked_and_free_of_seen_items(model, job):
    lists = model.recommend()
    assert lists.columns[:8] == [
        "user",
        "rank",
        "item",
        "score",
        "source",
        "because",
        "why",
        "title",
    ]
    assert lists["user"].to_list() == np.repeat(range(310), 10).tolist()
    assert lists["rank"].to_list() == [*range(1, 11)] * 310
    assert lists.join(job[1], on=["user", "item"]).is_empty()
    assert not lists.select("user", "item").is_duplicated().any()
    assert lists["score"].is_finite().all()
    assert lists.select((pl.col("score").diff().over("user") <= 0).all()).item()


def test_a_list_does_not_depend_on_its_batch_or_its_length(model):
    everyone = model.recommend()
    for user in (0, 123, 305):
        assert_same(model.recommend(user), everyone.filter(user=user))
    assert_same(model.recommend(n=3), everyone.filter(pl.col("rank") <= 3))


def test_many_lists_come_in_bounded_batches(model):
    batches = list(model.recommend_in_batches(range(2000), n=250))
    assert len(batches) == 2
    assert_same(pl.concat(batches).filter(user=1999), model.recommend(1999, n=250))


def test_rules_apply_before_the_cut(model):
    users = [*range(0, 310, 9), 999]
    wanted = pl.col("in_stock") & (pl.col("price") < 15) & ~pl.col("item").is_in([0, 1, 2])
    whole = model.recommend(users, n=256).filter(wanted, pl.col("item") < 200)
    rules = {"where": "in_stock and price < 15", "exclude": [0, 1, 2], "among": range(200)}
    expected = whole.group_by("user", maintain_order=True).head(10)
    assert_same(model.recommend(users, **rules)["user", "item"], expected["user", "item"])
    alike = model.similar_items(5, n=256).filter(wanted, pl.col("item") < 200)
    assert model.similar_items(5, **rules)["item"].to_list() == alike["item"].to_list()[:10]


def test_repeat_allows_what_the_user_has(model):
    assert sorted(model.recommend(0, n=999, repeat=True)["item"]) == [*range(256)]


def test_reasons_are_titles_of_the_users_own_likes(model, job, catalogue):
    rows = job[1]
    likes = rows if model.implicit_ else rows.filter(pl.col("rating") >= pl.col("rating").mean())
    named = model.recommend().select("user", title=pl.col("because").str.split("; ")).drop_nulls()
    own = likes.join(catalogue, on="item")
    assert named.explode("title").join(own, on=["user", "title"], how="anti").is_empty()
    assert len(named) == 0 if model.model == "popular" else len(named) > 2000


def test_row_order_frame_library_and_id_type_change_no_list(job, catalogue):
    model, rows = job
    expected = model.fit(rows, catalogue).recommend(range(300))
    shuffled = [table.sample(fraction=1, shuffle=True, seed=1) for table in (rows, catalogue)]
    assert_same(
        model.fit(*(table[:, ::-1] for table in shuffled)).recommend(range(300))[expected.columns],
        expected,
    )
    from_pandas = model.fit(rows.to_pandas(), catalogue.to_pandas()).recommend(range(300))
    assert isinstance(from_pandas, pd.DataFrame)
    assert_same(pl.from_pandas(from_pandas), expected)
    assert_same(
        pl.from_arrow(model.fit(rows.to_arrow(), catalogue).recommend(range(300))), expected
    )
    as_text = {"user": pl.String, "item": pl.String}
    assert_same(
        model.fit(rows.cast(as_text), catalogue).recommend(range(300)), expected.cast(as_text)
    )


def test_a_sparse_matrix_gives_the_lists_of_its_rows(job, catalogue):
    model, rows = job
    user, item, value = (cells.to_numpy() for cells in rows)
    expected = model.fit(rows, catalogue).recommend(range(300))
    found = model.fit(sparse.csr_array((value, (user, item))), catalogue).recommend()
    assert_frame_equal(found, expected, check_dtypes=False, check_exact=True)


@pytest.mark.parametrize(("name", "ratings"), [("auto", True), ("als", False), ("gradient", True)])
def test_threads_change_no_digit(name, ratings):
    rows = made_up(120_000, 600, ratings=ratings, per_user=20).unique(["user", "item"], keep="none")
    one, two = (Recommender(name, iterations=4, n_jobs=n).fit(rows).recommend() for n in (1, 2))
    assert_same(one, two)


def test_a_folder_of_files_gives_the_lists_of_one_table(purchases, tmp_path):
    for number, part in enumerate(purchases.iter_slices(1700)):
        part.write_csv(tmp_path / f"{number}.csv") if number else part.write_parquet(
            tmp_path / "0.parquet"
        )
    as_text = purchases.cast({"user": pl.String, "item": pl.String})
    assert_same(Recommender().fit(tmp_path).recommend(), Recommender().fit(as_text).recommend())


def test_saving_copying_and_pickling_change_no_answer(model, job, tmp_path):
    model.update(job[1].head(30).with_columns(pl.col("item") + 230, pl.col("user") + 100))
    lists = model.recommend()
    model.save(tmp_path / "m.likely")
    for twin in (
        likely.load(tmp_path / "m.likely"),
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
    ):
        assert_same(twin.recommend(), lists)
        assert_same(twin.recommend_for([3, 250]), model.recommend_for([3, 250]))
        assert_same(twin.similar_items(250), model.similar_items(250))
        assert_same(twin.annotate(lists["user", "item"]), model.annotate(lists["user", "item"]))
        assert twin.summary() == model.summary()


def test_many_threads_get_the_same_answers(model):
    with ThreadPoolExecutor(4) as pool:
        lists = list(pool.map(model.recommend, range(310)))
    assert_same(pl.concat(lists), model.recommend())


def test_predictions_are_finite_and_say_where_they_come_from(model):
    pairs = pl.DataFrame({"user": [0, 0, 305, 999, 0, None], "item": [1, 250, 1, 1, 999, 1]})
    found = model.annotate(pairs)
    assert found["predicted"].is_finite().all()
    np.testing.assert_array_equal(found["predicted"], model.predict(*pairs))
    expected = ["personal", "attributes", "attributes"] + ["popular"] * 3
    assert found["source"].to_list() == (["popular"] * 6 if model.model == "popular" else expected)
    assert len(model.predict([], [])) == model.recommend([]).height == 0


def test_for_counts_a_prediction_is_the_lists_score(purchases, catalogue, people):
    for name in ("auto", "als"):
        model = Recommender(name).fit(purchases, catalogue, people)
        lists = model.recommend(n=100).filter(pl.col("source") != "popular")
        predicted = model.predict(lists["user"], lists["item"])
        np.testing.assert_allclose(predicted, lists["score"], atol=1e-5)


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_handful_of_rows_is_enough(job, catalogue, rows):
    model = job[0].fit(job[1].head(rows), catalogue, evaluate=True)
    assert model.recommend()["score"].is_finite().all()
    assert model.recommend_for([model.item_ids_[0]]).height == model.similar_items(9).height == 10


def test_parameters_follow_scikit_learn():
    assert clone(Recommender("als", factors=3)).get_params()["factors"] == 3
    with pytest.raises(LikelyError, match="not fitted"):
        Recommender().recommend()


@pytest.mark.parametrize(
    "params",
    [
        {"model": "svd"},
        {"factors": 0},
        {"factors": 10**6},
        {"iterations": 1.5},
        {"regularization": float("nan")},
        {"implicit": "yes"},
        {"random_state": -1},
        {"n_jobs": 0},
    ],
)
def test_a_bad_option_is_named(camps, params):
    with pytest.raises(LikelyError, match=next(iter(params))):
        Recommender(**params).fit(camps)
