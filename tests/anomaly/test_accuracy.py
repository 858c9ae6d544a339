"""Floors under the default detector on small real tables, so that no constant drifts unseen."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics import average_precision_score

import likely
from benchmarks import adbench

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")


def precision(rows, labels, protocol):
    split = adbench.split(rows, labels, protocol, seed=0)
    if protocol == "scan":
        scores = likely.scan(split.test)["anomaly_score"]
        return average_precision_score(split.test_labels, scores)
    detector = likely.AnomalyDetector().fit(split.train)
    scores = detector.anomaly_score(np.vstack([split.validation, split.test]))
    return average_precision_score(np.append(split.validation_labels, split.test_labels), scores)


@pytest.mark.parametrize(
    ("load", "odd_class", "floor"),
    [
        (datasets.load_breast_cancer, 0, 0.95),
        (datasets.load_wine, 0, 0.9),
        (datasets.load_digits, 3, 0.58),
    ],
)
def test_a_class_that_the_history_lacks_is_found(load, odd_class, floor):
    rows, classes = load(return_X_y=True)
    assert precision(rows, classes == odd_class, "clean") > floor


@pytest.mark.parametrize(
    ("name", "floors"),
    [
        ("40_vowels", {"clean": 0.92, "dirty": 0.72}),
        ("20_letter", {"clean": 0.68, "dirty": 0.62}),
        ("6_cardio", {"clean": 0.78, "dirty": 0.7, "scan": 0.4}),
        ("38_thyroid", {"clean": 0.76, "dirty": 0.4, "scan": 0.55}),
        ("18_Ionosphere", {"clean": 0.95, "scan": 0.9}),
    ],
)
def test_accuracy_on_adbench(shared, name, floors):
    with np.load(shared / "data" / "anomaly" / f"{name}.npz") as table:
        rows, labels = table["X"].astype(float), table["y"].astype(bool)
    for protocol, floor in floors.items():
        assert precision(rows, labels, protocol) > floor, protocol
