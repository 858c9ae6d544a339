import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likely
from benchmarks.large_files import made_up_metrics
from likely import AnomalyDetector, LikelyError


def skewed_rows(count):
    """Correlated, far from zero, with blanks, and with nine rows in ten in one group."""
    rng = np.random.default_rng(0)
    group = np.where(rng.random(count) < 0.9, 0, rng.integers(1, 6, count))
    cells = rng.normal(size=(count, 3)) @ rng.normal(size=(3, 3)) + 1e4 + 3 * group[:, None]
    cells[rng.random(cells.shape) < 0.02] = np.nan
    frame = pl.DataFrame(cells, ["a", "b", "c"]).fill_nan(None)
    return frame.with_columns(site="site " + pl.Series(group).cast(pl.String))


@pytest.mark.parametrize(
    ("model", "by"), [("independent", None), ("multivariate", None), ("multivariate", "site")]
)
def test_textbook_densities_equal_those_of_one_machine(on_spark, model, by):
    rows = skewed_rows(60_000)
    some_empty = on_spark(rows).repartition(8, "site")
    fitted = AnomalyDetector(model, by=by).fit(some_empty)
    local = AnomalyDetector(model, by=by).fit(rows)
    np.testing.assert_allclose(
        fitted.score_samples(rows), local.score_samples(rows), atol=1e-9, rtol=0
    )


def test_the_default_model_past_its_sample_equals_one_machines(on_spark, brought, monkeypatch):
    for bound in ("_FOR_GROUPS", "_KEPT_FOR_GROUPS"):
        monkeypatch.setattr(f"likely.anomaly.training.sampling.{bound}", (0, 15_000, 15_000))
    rows = made_up_metrics(65_000, hosts=8).drop("disk_mbps")
    rows = rows.with_columns(host=pl.col("host").replace("web-1", None))
    history, today = on_spark(rows[:60_000], 5), rows[60_000:]
    faulty = np.random.default_rng(1).random(today.height) < 0.01
    today = today.with_columns(pl.col("cpu_pct") + 14 * faulty, fault=faulty)
    fitted, local = (
        AnomalyDetector(by="host", time="timestamp").fit(table)
        for table in (history, brought(history))
    )
    assert "60,000 rows" in fitted.summary() and "daily" in fitted.summary()
    assert fitted.score(today, "fault") > 0.7
    np.testing.assert_allclose(fitted.anomaly_score(today), local.anomaly_score(today), atol=1e-3)
    assert_frame_equal(fitted.watch(today), local.watch(today))


def test_a_model_goes_from_spark_to_a_file_and_back(on_spark, brought, demo, tmp_path):
    AnomalyDetector(by="host", time="timestamp").fit(on_spark(demo["history"])).save(tmp_path / "m")
    detector = likely.load(tmp_path / "m")
    expected = detector.annotate(demo["today"])
    assert {"web-07", "web-02", "db-01"} <= set(expected.filter("is_anomaly")["host"])
    found = brought(detector.annotate(on_spark(demo["today"], 3)))
    assert_frame_equal(found, expected, check_row_order=False)


def test_labels_choose_the_threshold_and_a_row_counter_is_not_modelled(spark):
    rows = spark.range(150_000).selectExpr(
        "id as reading", "randn(1) + if(id % 200 = 0, 9, 0) as x", "randn(2) as y",
        "if(id % 200 = 0, 'fail', 'pass') as result",
    )  # fmt: skip
    detector = AnomalyDetector().fit(rows, "result")
    assert list(detector.feature_names_in_) == ["x", "y"]
    assert detector.evaluation_["f1"] > 0.98


def test_trees_are_fitted_and_score_as_on_one_machine(on_spark, brought):
    rows = pl.DataFrame(np.random.default_rng(0).normal(size=(3000, 3)), ["a", "b", "c"])
    rows = rows.with_columns(failed=pl.col("a").is_between(0.5, 1) & (pl.col("b") > 0.5))
    detector = AnomalyDetector().fit(on_spark(rows[:2500]), "failed")
    assert detector.score(rows[2500:], "failed") > 0.9
    found = brought(detector.annotate(on_spark(rows[2500:], 2)))
    assert_frame_equal(found, detector.annotate(rows[2500:]), check_row_order=False)


def test_update_equals_a_fit_on_all_rows(on_spark):
    rows = skewed_rows(4000).drop("site")
    detector = AnomalyDetector("multivariate").fit(rows[:2000])
    local = AnomalyDetector("multivariate").fit(rows[:2000]).update(rows[2000:])
    detector.update(on_spark(rows[2000:])).update(on_spark(rows).where("false"))
    np.testing.assert_allclose(detector.covariance_, local.covariance_, rtol=1e-9)


def test_other_columns_pass_through_whatever_their_name_and_type(spark):
    rows = spark.range(300).selectExpr(
        "randn(1) + if(id = 7, 30, 0) as `cpu.load`", "cast(randn(2) as decimal(9, 3)) as `a``b`",
        "cast(randn(3) as string) as written", "map('k', id) as tags", "array(id, 1) as list",
        "named_struct('x', id) as nested", "date'2025-01-01' as day", "null as nothing",
        "'stale' as Reason", "timestamp'2025-01-01 10:00:00' as seen",
    )  # fmt: skip
    scanned = likely.scan(rows, ignore="Reason")
    own = rows.withColumnRenamed("Reason", "input_Reason")
    assert scanned.schema[: len(own.columns)] == own.schema
    found = scanned.collect()
    assert [row[: len(own.columns)] for row in found] == list(map(tuple, own.collect()))
    assert found[7].is_anomaly and found[7].reason_column == "cpu.load"


def test_an_interval_of_months_is_carried_along(spark):
    rows = spark.range(100).selectExpr("randn(1) as x", "make_ym_interval(1, int(id % 2)) as term")
    scanned = likely.scan(rows, ignore="term")
    assert scanned.schema["term"].dataType == rows.schema["term"].dataType
    assert scanned.where("term = interval 13 months").count() == 50


def test_numbers_written_as_text_are_read_as_in_a_file(spark, demo, brought, tmp_path):
    demo["parts"].write_csv(path := tmp_path / "parts.csv", separator=";", decimal_comma=True)
    texts = spark.read.csv(str(path), sep=";", header=True)
    found = AnomalyDetector(ignore="result").fit(texts).annotate(texts)
    expected = AnomalyDetector(ignore="result").fit(path).anomaly_score(path)
    np.testing.assert_allclose(brought(found)["anomaly_score"], expected, atol=1e-6)


def test_a_stream_is_annotated_as_it_comes(spark, demo, tmp_path):
    (folder := tmp_path / "incoming").mkdir()
    demo["new_parts"].write_parquet(folder / "0.parquet")
    detector = AnomalyDetector().fit(demo["parts"], "result")
    stream = spark.readStream.schema(spark.read.parquet(str(folder)).schema).parquet(str(folder))
    writer = detector.annotate(stream).writeStream.format("memory").queryName("annotated")
    writer.trigger(availableNow=True).start().awaitTermination()
    assert spark.table("annotated").where("is_anomaly").count() == sum(
        detector.is_anomaly(demo["new_parts"])
    )
    with pytest.raises(LikelyError, match="stream"):
        AnomalyDetector().fit(stream)


def test_a_bad_cell_on_an_executor_is_a_plain_error(spark):
    rows = spark.range(2_000_000, numPartitions=2).selectExpr(
        "if(id = 1000003, '12,5O', cast(round(randn(1), 2) as string)) as x"
    )
    with pytest.raises(LikelyError, match=r'^partition 1 of the Spark frame, row 3: "12,5O"'):
        AnomalyDetector().fit(rows)


def test_what_spark_cannot_do_is_refused_with_a_remedy(spark, on_spark, demo):
    rows, detector = on_spark(demo["parts"]), AnomalyDetector().fit(demo["parts"], "result")
    refusals = {
        "mass_g": lambda: detector.annotate(rows.drop("mass_g")),
        "0 rows": lambda: AnomalyDetector().fit(rows.where("false")),
        "give its name": lambda: AnomalyDetector().fit(rows, [0, 1]),
        "pivot": lambda: AnomalyDetector(metric="line", time="serial").fit(rows),
        "more than one column": lambda: AnomalyDetector().fit(rows.select("mass_g", "mass_g")),
    }
    for words, attempt in refusals.items():
        with pytest.raises(LikelyError, match=words):
            attempt()
    for method in ("predict", "score_samples", "explain"):
        with pytest.raises(LikelyError, match="takes no Spark frame"):
            getattr(detector, method)(rows)
    with pytest.raises(LikelyError, match="takes no Spark frame"):
        detector.tune(rows, "result")
