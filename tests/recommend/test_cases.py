"""Awkward inputs, at the defaults."""

import json
import subprocess
import sys
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.datasets import make_jobs
from likely import LikelyError, LikelyWarning, Recommender


def top(model, user, **options):
    return model.recommend(user, **options)["item"].to_list()


def assert_works(model, first="u0", second="u20"):
    assert model.recommend()["score"].is_finite().all()
    assert (top(model, first)[0], top(model, second)[0]) == ("a0", "b0")
    liked, disliked = model.predict(first, ["a0", "b0"])
    assert liked > disliked


def all_predictions(model):
    users, items = np.meshgrid([f"u{k}" for k in range(40)], model.item_ids_.sort())
    return model.predict(users.ravel(), items.ravel())


def plus(frame, *rows):
    return pl.concat([frame, pl.DataFrame(rows, frame.schema, orient="row")])


def test_text_ids_work_and_come_back_as_written(camps):
    model = Recommender().fit(camps)
    assert_works(model)
    assert set(model.recommend()["user"]) == set(camps["user"])


def test_ids_that_look_like_numbers_or_blanks_stay_apart(camps, tmp_path):
    names = {"u0": "007", "u20": "7", "u1": "NA", "u21": "1.10", "u2": "1.1"}
    camps.with_columns(pl.col("user").replace(names)).write_csv(tmp_path / "r.csv")
    model = Recommender().fit(tmp_path / "r.csv")
    assert len(model.user_ids_) == 40
    assert_works(model, "007", "7")
    assert [top(model, user)[0] for user in ("NA", "1.10", "1.1")] == ["a1", "b1", "a2"]


def test_every_digit_of_a_long_id_survives(camps, tmp_path, likely_command):
    first, second = 2**53, 2**53 + 1
    user = pl.col("user").str.slice(1).cast(pl.Int64).replace({0: first, 20: second})
    assert_works(Recommender().fit(camps.with_columns(user)), first, second)
    camps.with_columns(user).write_csv(tmp_path / "r.csv")
    likely_command("recommend", "fit", "r.csv", "-o", "m.likely")
    done = likely_command(
        *("recommend", "top", "m.likely", "--user", first, "--user", second, "-n", 1),
        *("--format", "json"),
    )
    found = [(row["user"], row["item"]) for row in json.loads(done.stdout)]
    assert found == [(str(first), "a0"), (str(second), "b0")]


def test_an_integer_id_is_found_by_its_text(camps):
    model = Recommender().fit(camps.with_columns(pl.col("user").str.slice(1).cast(pl.Int64)))
    for asked in ("0", ["0"], np.int8(0), 0.0):
        assert_frame_equal(model.recommend(asked), model.recommend(0))
    assert model.recommend("0").row(0)[:3] == (0, 1, "a0")
    assert model.recommend("0")["source"][0] == "personal"


def test_the_latest_rating_wins_and_without_dates_the_last(camps):
    expected = all_predictions(Recommender().fit(camps))
    dated = plus(camps.with_columns(date=date(2024, 2, 1)), ("u0", "a1", 1, date(2024, 1, 1)))
    for rows in (dated, plus(camps.clear(), ("u0", "a1", 1)).vstack(camps)):
        with pytest.warns(LikelyWarning, match="1 repeated rating"):
            model = Recommender().fit(rows)
        np.testing.assert_array_equal(all_predictions(model), expected)
        assert "1 repeated rating" in model.summary()


def test_repeated_purchases_add_up(camps):
    others = camps.select("user", "item", quantity=1).slice(1)
    split = Recommender().fit(plus(others, ("u0", "a1", 2), ("u0", "a1", 3)))
    whole = Recommender().fit(plus(others, ("u0", "a1", 5)))
    assert_frame_equal(split.recommend(), whole.recommend(), check_exact=True)


def test_a_blank_rating_is_set_aside_and_counted(camps):
    with pytest.warns(LikelyWarning, match="1 row with a blank rating"):
        model = Recommender().fit(plus(camps, ("u0", "a0", None)))
    assert_works(model)
    np.testing.assert_array_equal(all_predictions(model), all_predictions(Recommender().fit(camps)))


@pytest.mark.parametrize(("high", "low"), [(1, 0), (0, -2)])
def test_zero_and_negative_ratings_are_ratings(camps, high, low):
    rows = camps.with_columns(pl.col("rating").replace({5: high, 1: low}))
    model = Recommender().fit(plus(rows, ("x", "a1", 0), ("x", "b1", 0)))
    assert_works(model)
    assert low <= all_predictions(model).min() < all_predictions(model).max() <= high
    assert set(top(model, "x")) == set(camps["item"]) - {"a1", "b1"}


def test_equal_ratings_are_predicted_exactly(camps):
    model = Recommender().fit(camps.with_columns(rating=4))
    assert (all_predictions(model) == 4).all()
    assert sorted(top(model, "u0")) == ["a0", "b0"]
    assert model.recommend()["score"].is_finite().all()


def test_an_unknown_user_gets_popular_items_and_changes_no_other_list(camps):
    model = Recommender().fit(plus(camps, ("x", "b3", 5)))
    alone = model.recommend("nobody")
    assert (alone["item"][0], len(alone), set(alone["source"])) == ("b3", 10, {"popular"})
    both = pl.concat([alone, model.recommend("u0")])
    assert_frame_equal(model.recommend(["nobody", "u0"]), both, check_exact=True)


def test_a_visitor_is_served_without_a_refit(camps):
    found = Recommender().fit(camps).recommend_for({"a1": 5, "a2": 5, "b1": 1}, n=3)
    assert sorted(found["item"]) == ["a0", "a3", "a4"]
    assert all(sorted(names.split("; ")) == ["a1", "a2"] for names in found["because"])


def test_an_unknown_item_gets_a_fallback_rating_and_no_similar_items(camps):
    model = Recommender().fit(camps)
    predicted, source = model.annotate([{"user": "u0", "item": "zz"}]).row(0)[2:]
    assert 1 <= predicted <= 5
    assert source == "popular"
    with pytest.raises(LikelyError, match="zz"):
        model.similar_items("zz")


def test_a_list_is_never_padded_and_its_length_is_checked(camps):
    model = Recommender().fit(camps)
    assert top(model, "u0", n=1000) == top(model, "u0", n=10**30) == ["a0", "b0"]
    assert top(model, "u0", n=0) == []
    with pytest.raises(LikelyError, match="n=-1"):
        model.recommend("u0", n=-1)


def test_a_user_who_has_everything_gets_an_empty_list(camps):
    model = Recommender().fit(plus(camps, *(("u40", item, 3) for item in set(camps["item"]))))
    assert_frame_equal(model.recommend(["u40", "u0"]), model.recommend("u0"), check_exact=True)


def test_exclude_and_among_never_bring_back_a_seen_item(camps):
    model = Recommender().fit(camps)
    assert top(model, "u0", exclude=["a0"]) == ["b0"]
    assert top(model, "u0", among={"a0", "a1"}) == ["a0"]
    assert top(model, "u0", among=set()) == []


def test_an_item_that_sells_out_leaves_every_list(camps):
    model = Recommender().fit(camps, camps.select(pl.col("item").unique(), in_stock=True))
    assert top(model, "u0", where="in_stock") == ["a0", "b0"]
    model.update(items=[{"item": "a0", "in_stock": False}])
    assert top(model, "u0", where="in_stock") == ["b0"]
    others = set(camps["item"]) - {"a0"}
    assert set(top(model, "nobody", n=9, where="in_stock")) == others
    assert set(model.similar_items("a1", where="in_stock")["item"]) == others - {"a1"}


def test_the_shop_gets_the_same_lists_on_one_thread_and_on_two(shared, tmp_path, likely_command):
    shop = make_jobs(tmp_path, seed=0) / "shop"
    lists = []
    for threads in (1, 2):
        files = shop / "ratings.csv", "--items", shop / "items.csv", "-o", "m.likely"
        likely_command("recommend", "fit", *files, "--no-evaluate", "--threads", threads)
        lists.append(likely_command("recommend", "top", "m.likely", "--all", "--threads", threads))
    assert lists[0].stdout.count("\n") > 29_000
    assert lists[0].stdout == lists[1].stdout
    assert '"\'=SUM(1,2) mug"' in lists[0].stdout


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.filterwarnings("ignore:Skipped 1 empty row")
def test_files_as_windows_saves_them_give_the_same_lists(camps, tmp_path, separator):
    text = camps.write_csv(separator=separator, line_terminator="\r\n")
    (tmp_path / "r.csv").write_bytes(f"\ufeff{text}\r\n".encode())
    expected = Recommender().fit(camps).recommend()
    assert_frame_equal(Recommender().fit(tmp_path / "r.csv").recommend(), expected)


def test_a_word_among_the_ratings_is_named_with_its_line(camps, tmp_path):
    camps.with_columns(camps["rating"].cast(pl.String).scatter(5, "five")).write_csv(tmp_path / "r")
    with pytest.raises(LikelyError, match='line 7: "five" in column rating'):
        Recommender().fit(tmp_path / "r")


def test_a_saved_model_answers_in_a_new_process_without_its_data(camps, tmp_path):
    model = Recommender().fit(camps)
    model.save(tmp_path / "m.likely")
    code = "import likely; print(likely.load('m.likely').recommend().write_csv(), end='')"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == model.recommend().write_csv()
