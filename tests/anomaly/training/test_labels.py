import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, confusion_matrix, f1_score, roc_auc_score

from likely import AnomalyDetector, LikelyError, LikelyWarning


def parts(seed, rows=2000, faults=40, shift=7):
    rng = np.random.default_rng(seed)
    cells, odd = rng.normal(size=(rows, 4)), rng.permutation(rows) < faults
    cells[odd, rng.integers(4, size=faults)] += shift * rng.choice([-1, 1], faults)
    return pl.DataFrame(cells, list("abcd")), odd


@pytest.fixture(scope="module")
def tuned():
    return AnomalyDetector().fit(*parts(0))


@pytest.mark.parametrize(
    ("normal", "anomaly"),
    [
        (0, 1),
        (False, True),
        (1, -1),
        ("pass", "fail"),
        ("OK", "Scrap"),
        ("0.0", "1.0"),
        (None, "x"),
    ],
)
def test_spellings_of_labels_give_one_model(tuned, normal, anomaly):
    table, odd = parts(0)
    labelled = table.with_columns(result=pl.Series([anomaly if o else normal for o in odd]))
    for y in "result", labelled["result"], labelled["result"].to_list():
        detector = AnomalyDetector().fit(labelled, y)
        assert detector.offset_ == tuned.offset_
        assert list(detector.feature_names_in_) == list("abcd")


def test_a_passed_column_asks_for_the_label_and_keeps_its_meaning():
    table, odd = parts(0)
    table = table.with_columns(passed=pl.Series(~odd).cast(int))
    with pytest.raises(LikelyError, match="anomaly_label=0"):
        AnomalyDetector().fit(table, "passed")
    detector = AnomalyDetector(anomaly_label=0).fit(table, "passed")
    assert 'Took "0" in passed for an anomaly' in detector.summary()
    assert detector.evaluate(table.filter(odd), "passed")["recall"] > 0.9


def test_a_stated_label_wins_over_the_saved_meaning():
    table, odd = parts(0)
    detector = AnomalyDetector().fit(table.with_columns(failed=odd * 1), "failed")
    right = detector.evaluate(table, odd)
    table = table.with_columns(passed=~odd * 1)
    assert detector.set_params(anomaly_label=0).evaluate(table, "passed") == right
    assert 'Took "0" in passed for an anomaly' in detector.tune(table, "passed").summary()


def test_words_keep_their_meaning_where_faults_are_the_many():
    table, odd = parts(0)
    detector = AnomalyDetector().fit(table, np.where(odd, "fail", "pass"))
    later, odd = parts(1, 50, 45)
    assert detector.evaluate(later, pd.Series(np.where(odd, "FAIL", "Pass")))["f1"] > 0.9


def test_evaluation_equals_scikit_learns(tuned):
    table, odd = parts(2, shift=4)
    found, flags, scores = (
        tuned.evaluate(table, odd),
        tuned.is_anomaly(table),
        -tuned.score_samples(table),
    )
    counts = [
        found[k] for k in ("true_negatives", "false_positives", "false_negatives", "true_positives")
    ]
    assert counts == confusion_matrix(odd, flags).ravel().tolist()
    assert found["f1"] == pytest.approx(f1_score(odd, flags))
    assert found["roc_auc"] == pytest.approx(roc_auc_score(odd, scores))
    assert tuned.score(table, odd) == pytest.approx(average_precision_score(odd, scores))
    assert found["f1_interval"][0] < found["f1"] < found["f1_interval"][1]


def test_every_labelled_anomaly_counts_in_the_evaluation(tuned):
    assert tuned.evaluation_["true_positives"] + tuned.evaluation_["false_negatives"] == 40
    assert tuned.evaluation_["f1"] > 0.9


@pytest.mark.parametrize("model", ["auto", "supervised"])
def test_shuffled_labels_are_not_reported_as_learnable(model):
    rng = np.random.default_rng(0)
    found = (
        AnomalyDetector(model).fit(rng.normal(size=(1500, 30)), rng.random(1500) < 0.04).evaluation_
    )
    assert found["average_precision"] < 0.09 and found["roc_auc"] < 0.62


def test_anomalies_in_a_wander_are_judged_like_their_neighbours():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(6000, 4)).cumsum(axis=0)
    found = AnomalyDetector().fit(rows, rng.random(6000) < 0.05).evaluation_
    assert 0.42 < found["roc_auc"] < 0.58


def test_threshold_keeps_clear_of_both_sides_of_a_gap():
    table, odd = parts(3, faults=10, shift=12)
    detector = AnomalyDetector().fit(table, odd)
    later, odd = parts(4, 20_000, 200, shift=10)
    assert detector.evaluate(later, odd)["f1"] > 0.98


def test_costly_misses_lower_the_threshold():
    table, odd = parts(5, faults=100, shift=3.5)
    eager, wary = (
        AnomalyDetector().fit(table, odd, **{cost: 30}) for cost in ("miss_cost", "alarm_cost")
    )
    assert eager.evaluation_["recall"] > wary.evaluation_["recall"] + 0.3
    assert eager.evaluation_["precision"] < wary.evaluation_["precision"]


@pytest.mark.parametrize("model", ["auto", "supervised"])
def test_labels_teach_a_fault_that_is_no_outlier(model):
    rows = np.random.default_rng(6).normal(size=(6000, 6))
    odd = rows[:, 0] + rows[:, 1] > 2.4
    plain = AnomalyDetector().fit(rows[:4000][~odd[:4000]])
    taught = AnomalyDetector(model).fit(rows[:4000], odd[:4000])
    assert taught.score(rows[4000:], odd[4000:]) > 0.9 > plain.score(rows[4000:], odd[4000:])
    assert set(taught.annotate(rows[odd])["reason_column"].drop_nulls()) >= {"x1", "x2"}


def test_rows_without_a_label_are_left_out_of_an_evaluation(tuned):
    table, odd = parts(7)
    with pytest.warns(LikelyWarning, match="100 rows without a label"):
        found = tuned.evaluate(table, np.where(np.arange(2000) < 100, np.nan, odd))
    assert found["true_negatives"] + found["false_positives"] == (~odd[100:]).sum()


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.zeros(7), "one label for each row"),
        ("a", "different values"),
        ("verdict", "no column verdict"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(LikelyError, match=message):
        AnomalyDetector().fit(parts(0)[0], y)


def test_a_modelled_column_cannot_become_the_label():
    table, odd = parts(0)
    table = table.with_columns(failed=odd)
    detector = AnomalyDetector().fit(table)
    assert "pass y='failed'" in detector.summary()
    with pytest.raises(LikelyError, match="cannot be the label"):
        detector.tune(table, "failed")
