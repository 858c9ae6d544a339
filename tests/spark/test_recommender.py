import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likely
from likely import LikelyError, LikelyWarning, Recommender
from likely.cli.demo_data import sample_tables


def same_rows(found, expected):
    assert_frame_equal(found, expected, check_row_order=False, rel_tol=1e-4, abs_tol=1e-5)


@pytest.mark.parametrize("events", ["ratings", "purchases"])
def test_als_runs_on_the_executors_and_equals_one_machines(on_spark, demo, events, monkeypatch):
    from likely.recommend.models.als import HalfStep

    local = Recommender("als", iterations=3).fit(demo[events])
    monkeypatch.setattr(HalfStep, "solve", None)  # on the driver alone
    fitted = Recommender("als", iterations=3).fit(on_spark(demo[events], 3))
    np.testing.assert_allclose(fitted.user_factors_, local.user_factors_, atol=1e-4)
    np.testing.assert_allclose(fitted.item_factors_, local.item_factors_, atol=1e-4)
    assert fitted.summary() == local.summary()


@pytest.mark.parametrize("events", ["ratings", "purchases"])
def test_the_default_model_equals_one_machines(on_spark, brought, demo, events, tmp_path):
    fitted = Recommender().fit(on_spark(demo[events], 3), items=on_spark(demo["items"], 1))
    expected = Recommender().fit(demo[events], items=demo["items"]).recommend(where="in_stock")
    same_rows(brought(fitted.recommend(where="in_stock")), expected)
    fitted.save(tmp_path / "shop.likely")
    same_rows(likely.load(tmp_path / "shop.likely").recommend(where="in_stock"), expected)


def test_tables_of_items_are_made_on_the_executors(on_spark, brought, demo, monkeypatch):
    # So the rehearsal has one set of tables, as that of a large history has.
    monkeypatch.setattr("likely.recommend.models.ranker.fit._EVENTS_TO_SPARE", 1)
    monkeypatch.setattr("likely.recommend.models.ranker.steps._ITEMS_AT_A_TIME", 100)
    frame = on_spark(demo["purchases"])
    local = Recommender().fit(brought(frame))
    for kernel in ("neighbours._nearest", "neighbours._regress", "succession._linked"):
        monkeypatch.setattr(f"likely._kernels.ranker.{kernel}", None)  # on the driver alone
    fitted = Recommender().fit(frame).set_output("polars")
    assert fitted._state.ranker.associations.rules
    assert_frame_equal(fitted.recommend(), local.recommend(), check_exact=True)


def test_a_matrix_too_large_to_send_is_linked_on_the_driver(on_spark, demo, monkeypatch):
    monkeypatch.setattr("likely._spark.blocks._HEAP_SHARE", 1e-6)
    events = demo["purchases"].head(2000)
    with pytest.warns(LikelyWarning, match="made on the driver"):
        fitted = Recommender().fit(on_spark(events, 1)).set_output("polars")
    same_rows(fitted.recommend(), Recommender().fit(events).recommend())


def test_a_local_model_answers_spark_frames(on_spark, brought, demo):
    model = Recommender().fit(demo["ratings"], items=demo["items"])
    users = pl.DataFrame({"user": ["007", "7", None, "007", "512"], "visits": range(5)})
    options = {"n": 3, "exclude": ["0451"], "where": "price < 50"}
    found = brought(model.recommend(on_spark(users), **options))
    same_rows(found, model.recommend(["007", "7", "512"], **options))
    pairs = pl.concat(
        [demo["ratings"].head(50), users.select("user", item=pl.lit("0451"))], how="diagonal"
    )
    same_rows(brought(model.annotate(on_spark(pairs))), model.annotate(pairs))
    assert model.recommend(on_spark(users).where("false")).count() == 0


def test_64_bit_ids_stay_exact(on_spark, brought, demo):
    wide = pl.col("user", "item").cast(pl.Int64) + 2**62
    rows = demo["ratings"].with_columns(wide)
    model = Recommender("als", iterations=1).fit(frame := on_spark(rows))
    same_rows(brought(model.recommend(frame, n=2)), model.recommend(rows["user"], n=2))
    assert set(model.item_ids_) == set(rows["item"])


def test_blanks_repeats_and_returns_count_as_on_one_machine(on_spark):
    rows = pl.DataFrame(
        [
            *[("ann", "tea", 2), ("ann", "tea", 1), ("bob", "jam", 1), (None, "tea", 1)],
            *[("bob", "jam", -1), ("bob", "tea", None), ("ann", "", 1), ("eve", "jam", 1)],
            *[("ann", "tea", 4), ("bob", "oil", 1), ("eve", "jam", 1), ("eve", "oil", 5)],
        ],
        ["user", "item", "quantity"],
        orient="row",
    )
    with pytest.warns(LikelyWarning) as said:
        fitted = Recommender("popular").fit(on_spark(rows, 5)).set_output("polars")
        local = Recommender("popular").fit(rows)
    assert str(said[0].message) == "Set aside 1 row with a blank user."
    same_rows(fitted.recommend(), local.recommend())
    assert "Found 4 repeats" in fitted.summary() and "Found 4 repeats" in local.summary()


@pytest.mark.filterwarnings("ignore::likely.LikelyWarning")
def test_orders_guests_kinds_fees_and_titles_are_read_as_on_one_machine(on_spark):
    orders = sample_tables()["orders.csv"].tail(2000)
    kind = pl.when(pl.col("invoice") % 3 == 0).then(pl.lit("view")).otherwise(pl.lit("purchase"))
    orders = orders.with_columns(pl.col("invoice").cast(pl.Int64), event=kind)
    fitted, local = (Recommender().fit(rows) for rows in (on_spark(orders, 3), orders))
    assert fitted.summary() == local.summary()
    same_rows(fitted.set_output("polars").recommend(), local.recommend())


def test_the_limit_is_on_pairs_and_not_on_events(spark, monkeypatch):
    from likely.recommend.spark import events as spark_events

    monkeypatch.setattr(spark_events, "MOST_PAIRS", 100)
    clicks = spark.range(9000, numPartitions=3).selectExpr("id % 10 as user", "id % 9 as item")
    with pytest.warns(LikelyWarning, match="added up"):
        assert "Found 8,910 repeats" in Recommender("popular").fit(clicks).summary()
    with pytest.raises(LikelyError, match=r"110 pairs .* the limit is 100"):
        Recommender().fit(spark.range(9000).selectExpr("id % 10 as user", "id % 11 as item"))


def test_update_and_evaluate_take_spark_frames(on_spark, demo):
    train, held_out = likely.split(demo["ratings"])
    model, local = (Recommender("als").fit(train) for _ in range(2))
    assert model.evaluate(on_spark(held_out)) == local.evaluate(held_out)
    same_rows(model.update(on_spark(held_out)).recommend(), local.update(held_out).recommend())


def test_mistakes_are_plain_errors_before_any_action(on_spark, demo):
    rows, model = on_spark(demo["ratings"]), Recommender("popular").fit(demo["ratings"])
    refusals = [
        ("nothing to learn", lambda: Recommender().fit(rows.where("false"))),
        ("which column", lambda: model.recommend(rows.drop("user"))),
        ("attributes", lambda: model.recommend(rows, where="colour = 'red'")),
        ("item", lambda: model.annotate(rows.select("user"))),
        ("takes no Spark frame", lambda: model.predict(rows.select("user"), "0451")),
        ("takes no Spark frame", lambda: model.recommend("007", among=rows.select("item"))),
        ("takes no Spark frame", lambda: likely.split(rows)),
    ]
    for words, attempt in refusals:
        with pytest.raises(LikelyError, match=words):
            attempt()
