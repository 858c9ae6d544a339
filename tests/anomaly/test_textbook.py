import numpy as np
import polars as pl
import pytest
from polars import col
from scipy import stats
from sklearn.metrics import f1_score

from likely import AnomalyDetector, LikelyError, LikelyWarning, load
from likely.textbook import estimate_gaussian, multivariate_gaussian, select_threshold


def correlated(seed, rows=500, width=4):
    mixing = np.random.default_rng(99).normal(size=(width, width))
    return np.random.default_rng(seed).normal(size=(rows, width)) @ mixing + 10


@pytest.mark.parametrize("width", [1, 2, 9, 40])
@pytest.mark.parametrize("model", ["independent", "multivariate"])
def test_densities_equal_scipys(model, width):
    rows, fresh = correlated(0, width=width), correlated(1, 50, width)
    covariance = np.atleast_2d(np.cov(rows.T, bias=True))
    covariance = covariance if model == "multivariate" else np.diag(covariance.diagonal())
    expected = stats.multivariate_normal(rows.mean(axis=0), covariance).logpdf(fresh)
    detector = AnomalyDetector(model).fit(rows)
    np.testing.assert_allclose(detector.score_samples(fresh), expected, rtol=1e-8)
    np.testing.assert_allclose(detector.covariance_, covariance, rtol=1e-10)
    mu, var = estimate_gaussian(rows, full=model == "multivariate")
    np.testing.assert_allclose(multivariate_gaussian(fresh, mu, var), np.exp(expected), rtol=1e-6)


def test_every_row_counts_also_past_the_sample():
    rows = correlated(0, 70_000)
    detector = AnomalyDetector("multivariate").fit(rows)
    np.testing.assert_allclose(detector.covariance_, np.cov(rows.T, bias=True), rtol=1e-11)


def test_a_thousand_columns_do_not_underflow():
    rows = np.random.default_rng(0).normal(size=(300, 1000))
    detector = AnomalyDetector("independent").fit(rows)
    expected = stats.norm(rows.mean(axis=0), rows.std(axis=0)).logpdf(rows).sum(axis=1)
    np.testing.assert_allclose(detector.score_samples(rows), expected)
    assert "p(x) < " in detector.summary() and "< 0 " not in detector.summary()


def test_epsilon_is_the_threshold_on_the_density():
    rows = correlated(0)
    p = np.exp(AnomalyDetector("multivariate").fit(rows).score_samples(rows))
    epsilon = float(np.median(p))
    for given in {"epsilon": epsilon}, {"log_epsilon": np.log(epsilon)}:
        detector = AnomalyDetector("multivariate", **given).fit(rows)
        assert np.array_equal(detector.is_anomaly(rows), p < epsilon)
        assert detector.epsilon_ == pytest.approx(epsilon)


@pytest.mark.parametrize("seed", range(5))
def test_exact_threshold_has_the_best_f1_of_all_cuts(seed):
    rng = np.random.default_rng(seed)
    y = rng.random(60) < 0.2
    p = np.round(rng.random(60) + 0.5 * ~y, 1) + 0.01
    epsilon, f1 = select_threshold(y, p)
    assert f1 == pytest.approx(max(f1_score(y, p <= cut) for cut in p))
    assert f1 == pytest.approx(f1_score(y, p < epsilon))


@pytest.mark.parametrize(
    ("name", "epsilon", "f1", "flagged", "exact_f1", "exact_flagged"),
    [("servers2", 8.99e-05, 0.875, 6, 0.875, 6), ("servers11", 1.38e-18, 0.615, 117, 0.75, 8)],
)
def test_course_answers(shared, name, epsilon, f1, flagged, exact_f1, exact_flagged):
    train, validation = (
        shared / "data/course" / f"{name}_{p}.csv" for p in ("train", "validation")
    )
    rows, labelled = pl.read_csv(train).to_numpy(), pl.read_csv(validation)
    mu, var = estimate_gaussian(rows)
    p = multivariate_gaussian(labelled.drop("label"), mu, var)
    found = select_threshold(labelled["label"], p, steps=1000)
    assert found == pytest.approx((epsilon, f1), rel=3e-3, abs=0)
    assert (multivariate_gaussian(rows, mu, var) < found[0]).sum() == flagged
    detector = AnomalyDetector("independent").fit(train).tune(validation, "label")
    assert detector.evaluate(validation, "label")["f1"] == pytest.approx(exact_f1)
    assert detector.is_anomaly(train).sum() == exact_flagged


def test_labels_split_sixty_twenty_twenty_and_the_model_learns_from_all_normal_rows():
    normal, odd = correlated(0, 1000), correlated(1, 20) + 30
    detector = AnomalyDetector("multivariate").fit(
        np.vstack([normal, odd]), np.arange(1020) >= 1000
    )
    found = detector.evaluation_
    assert (found["true_positives"], found["true_negatives"] + found["false_positives"]) == (
        10,
        200,
    )
    np.testing.assert_allclose(detector.mean_, normal.mean(axis=0))


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ((col("x4") + col("x5")).alias("x3"), r"x3 = x4 \+ x5\."),
        ((col("x2") + col("x1") / 1000).alias("x1"), "x1 is nearly equal to x2"),
        ((1.8 * col("x2") + 32).alias("x1"), r"x1 = 1\.8 x2 \+ 32"),
        (pl.lit(7.0).alias("x1"), "No variance in x1"),
    ],
)
def test_singular_covariance_is_explained_and_does_not_stop_the_fit(normal_table, recipe, cause):
    with pytest.warns(LikelyWarning, match=cause):
        detector = AnomalyDetector("multivariate").fit(normal_table(0).with_columns(recipe))
    assert detector.is_anomaly(normal_table(1).with_columns(recipe)).mean() < 0.01
    assert detector.is_anomaly(normal_table(1)).mean() > 0.9


def test_fewer_rows_than_columns_is_named():
    with pytest.warns(LikelyWarning) as said:
        detector = AnomalyDetector("multivariate").fit(correlated(0, 10, 30))
    assert any("fewer rows than columns" in str(warning.message) for warning in said)
    assert np.isfinite(detector.score_samples(correlated(1, 10, 30))).all()


def test_blank_cells_do_not_bias_the_covariance():
    rows = correlated(0, 5000)
    holed = np.where(np.random.default_rng(1).random(rows.shape) < 0.15, np.nan, rows)
    found = AnomalyDetector("multivariate").fit(holed[~np.isnan(holed).all(axis=1)]).covariance_
    np.testing.assert_allclose(
        np.linalg.eigvalsh(found), np.linalg.eigvalsh(np.cov(rows.T)), rtol=0.1
    )


def test_features_and_transforms_are_saved_and_applied(tmp_path, normal_table):
    table = normal_table(0, columns=3).with_columns(pl.all().exp())
    options = {
        "features": {"ratio": "x1 / x2"},
        "transforms": {"x1": "log", "x2": ("log", 1), "x3": ("power", 0.3), "ratio": "sqrt"},
    }
    AnomalyDetector("independent", **options).fit(table).save(tmp_path / "m.likely")
    x1, x2, x3 = table.to_numpy().T
    by_hand = np.column_stack([np.log(x1), np.log(x2 + 1), x3**0.3, np.sqrt(x1 / x2)])
    expected = AnomalyDetector("independent").fit(by_hand).score_samples(by_hand)
    np.testing.assert_allclose(load(tmp_path / "m.likely").score_samples(table), expected)


def test_auto_transform_picks_the_most_bell_shaped(normal_table):
    table = normal_table(0, columns=3).with_columns(
        col("x1").exp(), (col("x2") + 3.9) ** 2, col("x3") + 50
    )
    summary = AnomalyDetector("independent", transforms="auto").fit(table).summary()
    assert "log(x1), sqrt(x2) and x3" in summary


def test_reasons_are_in_the_users_units_under_a_transform(normal_table):
    detector = AnomalyDetector("independent", transforms="log").fit(
        normal_table(0, 9000, 2).with_columns(pl.all().exp())
    )
    lines = detector.explain(pl.DataFrame({"x1": [5000.0, -1.0], "x2": 1.0}))
    assert lines["column"].to_list() == ["x1", "x1"] and lines["value"].to_list() == [5000, -1]
    np.testing.assert_allclose(
        lines["low", "expected", "high"].row(0), np.exp([-2.576, 0, 2.576]), rtol=0.06
    )


def test_log_of_a_history_with_zeros_names_a_shift(normal_table):
    table = normal_table(0).with_columns(col("x1").abs().round(1))
    with pytest.raises(LikelyError, match=r"log\(x1\) has no value at 0 .*\('log', 0\.1\)"):
        AnomalyDetector(transforms={"x1": "log"}).fit(table)
