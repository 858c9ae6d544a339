"""A reason reads right, and neither it nor an example shows anyone else."""

import re

import numpy as np
import polars as pl
import pytest

from likely import AnomalyDetector


def test_a_value_just_out_of_range_is_written_outside_it():
    rng = np.random.default_rng(0)
    detector = AnomalyDetector(false_alarms=0.05).fit(rng.normal(301, 0.8, (2000, 1)))
    reasons = detector.annotate(np.linspace(302.5, 304, 300)[:, None])["reason"].drop_nulls()
    reasons = reasons.filter(reasons.str.contains("expected"))
    assert len(reasons) > 100
    for reason in reasons:
        value, _, high = map(float, re.findall(r"3\d\d[.\d]*|29\d[.\d]*", reason))
        assert value > high, reason


def test_a_model_of_one_column_speaks_of_no_other_values():
    two_peaks = np.random.default_rng(0).normal(np.arange(2000) % 2 * 20)[:, None]
    reason = AnomalyDetector().fit(two_peaks).annotate([[10.0]])["reason"][0]
    assert re.fullmatch(r"x1 10 is rare, though within -[23] to 2[23]", reason)


@pytest.mark.parametrize(
    ("column", "people"),
    [
        ("contact", [f"person{k}@example.org" for k in range(5)]),
        ("payment", [f"4111-1100-0000-{k:04}" for k in range(5)]),
        ("checked", ["Ada Lovelace", "Alan Turing"]),
        ("customer", ["ada", "alan"]),
        ("key", [f"k{k}" for k in range(100)]),
    ],
)
@pytest.mark.parametrize("as_group", [False, True])
def test_nobody_is_named_beside_another_row(column, people, as_group):
    rng = np.random.default_rng(0)
    history = pl.DataFrame({column: rng.choice(people, 1500), "amount": rng.normal(50, 5, 1500)})
    detector = AnomalyDetector(by=column if as_group else None).fit(history)
    answer = detector.annotate([{column: "stranger", "amount": 500}])
    shown = f"{answer.rows()} {detector.example()} {detector.summary()}"
    assert answer["is_anomaly"][0] and not any(re.search(rf"\b{who}\b", shown) for who in people)
    assert not detector.is_anomaly([detector.example()])[0]


def test_a_textbook_model_keeps_no_text_that_it_carries(tmp_path):
    rng = np.random.default_rng(0)
    history = pl.DataFrame({"who": rng.choice(["lovelace", "turing"], 200), "x": rng.random(200)})
    AnomalyDetector("multivariate").fit(history).save(tmp_path / "m.likely")
    assert b"lovelace" not in (tmp_path / "m.likely").read_bytes()
