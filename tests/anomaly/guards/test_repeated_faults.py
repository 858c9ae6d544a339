import numpy as np
import polars as pl
import pytest
from polars import col

from likely import AnomalyDetector, LikelyError

ROWS = 4032
SOME = pl.int_range(ROWS) % 200 == 7


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pl.DataFrame({name: rng.normal(size=ROWS) for name in "xyz"})


def test_the_demos_faults_are_flagged_without_its_labels(demo):
    parts = pl.read_csv(demo / "parts.csv")
    labelled = AnomalyDetector().fit(parts, "result").is_anomaly(demo / "new_parts.csv")
    found = AnomalyDetector().fit(parts.drop("result")).annotate(demo / "new_parts.csv")
    assert found["reason"].str.contains("seen before").sum() == 3
    assert found.filter(labelled)["reason"].str.contains("seen before").sum() == 3


@pytest.mark.parametrize(
    "cause", [pl.when(SOME).then(pl.lit("test")).otherwise(pl.lit("run")), SOME]
)
def test_a_group_that_a_category_or_a_switch_explains_is_normal(table, cause):
    history = table.with_columns(col("x") + 9 * SOME, mode=cause)
    detector = AnomalyDetector().fit(history)
    assert "Rows like them are flagged" not in detector.summary()
    assert detector.is_anomaly(history.filter(SOME)).mean() < 0.25
    assert detector.is_anomaly(history.filter(~SOME)[:50].with_columns(x=9.0)).all()


def test_a_group_that_labels_call_normal_is_normal(table):
    is_fault = pl.int_range(ROWS) % 200 == 9
    history = table.with_columns(col("x") + 9 * SOME, col("y") + 9 * is_fault, bad=is_fault)
    detector = AnomalyDetector().fit(history, "bad")
    later = pl.DataFrame({"x": [9.0, 0], "y": [0.0, 9.0], "z": 0.0})
    assert detector.is_anomaly(later).tolist() == [False, True]


def test_the_command_line_accepts_a_group(table, likely_command, tmp_path):
    table.with_columns(col("x") + 9 * SOME).write_csv(tmp_path / "history.csv")
    fit = "anomaly", "fit", "history.csv", "-o", "m.likely"
    done = likely_command(*fit)
    assert "--accept 1" in done.stdout + done.stderr
    done = likely_command(*fit, "--accept", 1)
    assert "It counts as normal" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [({"accept": 2}, "no group 2 to accept"), ({"accept": 1, "leave_out": 1}, "Choose one")],
)
def test_a_wrong_number_is_refused(table, options, message):
    with pytest.raises(LikelyError, match=message):
        AnomalyDetector(**options).fit(table.with_columns(col("x") + 9 * SOME))
