import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

import likely
from benchmarks.recommend_data import made_up, ndcg
from likely import LikelyError, LikelyWarning, Recommender


def test_a_split_keeps_every_row_every_user_and_each_pair_together(purchases):
    train, held_out = likely.split(purchases)
    assert_frame_equal(pl.concat([train, held_out]), purchases, check_row_order=False)
    assert train.join(held_out, on=["user", "item"]).is_empty()
    assert set(train["user"]) == set(purchases["user"])
    assert len(held_out) / len(purchases) == pytest.approx(0.2, abs=0.02)
    assert_frame_equal(likely.split(purchases.reverse())[1], held_out.reverse())
    assert not likely.split(purchases, random_state=1)[1].equals(held_out)


def test_each_users_latest_rows_are_held_out(ratings):
    days = np.random.default_rng(0).permutation(len(ratings))
    train, held_out = likely.split(ratings.with_columns(date=pl.Series(days).cast(pl.Date)), 0.4)
    last, first = train.group_by("user").max(), held_out.group_by("user").min()
    assert last.join(first, on="user").select((pl.col("date") < pl.col("date_right")).all()).item()
    assert len(held_out) / len(ratings) == pytest.approx(0.4, abs=0.02)


def test_a_split_answers_in_the_callers_kind(ratings, tmp_path):
    expected = likely.split(ratings)[1]
    frame = ratings.to_pandas()
    found = likely.split(frame)[1]
    pd.testing.assert_frame_equal(found, frame.loc[found.index])
    user, item, rating = (cells.to_numpy() for cells in ratings)
    assert (
        likely.split(sparse.csr_array((rating, (user, item))))[1].sum() == expected["rating"].sum()
    )
    ratings.write_csv(tmp_path / "r.csv")
    as_read = expected.cast({"user": pl.String, "item": pl.String, "rating": pl.Float64})
    assert_frame_equal(likely.split(tmp_path / "r.csv")[1], as_read)
    with pytest.raises(LikelyError, match="share=20"):
        likely.split(ratings, 20)


def test_the_figures_are_those_of_the_models_own_answers(ratings):
    train, held_out = likely.split(ratings)
    held_out = held_out.vstack(
        pl.DataFrame([(999, 0, 5), (0, 999, 5)], ratings.schema, orient="row")
    )
    model = Recommender(iterations=20).fit(train)
    found = model.evaluate(held_out)
    likes = held_out.filter(pl.col("rating") >= train["rating"].mean())
    users = likes["user"].unique()
    for prefix, baseline, asked in [
        ("", "", model),
        ("popular_", "item_mean_", Recommender("popular").fit(train)),
    ]:
        misses = asked.predict(held_out["user"], held_out["item"]) - held_out["rating"].to_numpy()
        lists = asked.recommend(users)
        hits = likes.join(lists, on=["user", "item"], how="left").group_by("user")
        recalls = hits.agg(pl.col("rank").is_not_null().mean())["rank"]
        expected = {
            f"{baseline}rmse": np.sqrt(np.mean(misses**2)),
            f"{baseline}mae": np.abs(misses).mean(),
            f"{prefix}hit_rate": (recalls > 0).mean(),
            f"{prefix}recall": recalls.mean(),
            f"{prefix}ndcg": ndcg(lists, likes),
            f"{prefix}coverage": lists["item"].n_unique() / train["item"].n_unique(),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert sum(band["users"] for band in found["by_history"]) == found["users"] == len(users)
    low, high = found["rmse_gain_interval"]
    assert 0 < low < found["item_mean_rmse"] - found["rmse"] < high < 0.2


def test_a_fit_with_evaluation_tests_a_split_and_then_learns_from_everything():
    purchases = made_up(20_000, 240, ratings=False, per_user=20)
    model = Recommender().fit(purchases, evaluate=True)
    train, held_out = likely.split(purchases)
    assert model.evaluation_["ndcg"] == pytest.approx(
        Recommender().fit(train).evaluate(held_out)["ndcg"]
    )
    assert_frame_equal(model.recommend(), Recommender().fit(purchases).recommend())
    assert "better than the bestsellers" in model.summary()


def test_a_test_on_the_training_rows_is_called_out(ratings):
    with pytest.warns(LikelyWarning, match="has learned from"):
        assert Recommender("als").fit(ratings).evaluate(ratings)["users"] == 0
