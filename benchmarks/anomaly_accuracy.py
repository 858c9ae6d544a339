"""The default detector on the 43 ADBench tables, beside PyOD at its defaults."""

import warnings
from collections import defaultdict

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

import likely
from benchmarks import adbench
from benchmarks.measure import print_table

SEEDS = range(3)


def peer_scores(name: str, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    from pyod.models.iforest import IForest
    from pyod.models.knn import KNN

    scaler = StandardScaler().fit(train)
    peer = (KNN() if name == "KNN" else IForest(random_state=0)).fit(scaler.transform(train))
    if test is train:
        return peer.decision_scores_
    return peer.decision_function(scaler.transform(test))


def measure(rows: np.ndarray, labels: np.ndarray, seed: int, peers: bool) -> dict[str, float]:
    clean, dirty, whole = (adbench.split(rows, labels, p, seed) for p in ("clean", "dirty", "scan"))

    def precision(split: adbench.Split, scores: np.ndarray) -> float:
        return 100 * average_precision_score(split.test_labels, scores)

    detector = likely.AnomalyDetector().fit(clean.train)
    scores = detector.anomaly_score(clean.test)
    fresh = np.vstack([clean.validation[~clean.validation_labels], clean.test[~clean.test_labels]])
    lenient = likely.AnomalyDetector(false_alarms=0.01).fit(clean.train)
    found = {
        "auc": 100 * roc_auc_score(clean.test_labels, scores),
        "clean": precision(clean, scores),
        "0.1%": 100 * detector.is_anomaly(fresh).mean(),
        "1%": 100 * lenient.is_anomaly(fresh).mean(),
    }
    supervised = likely.AnomalyDetector("supervised").fit(clean.train)
    for name, model in ("tuned", detector), ("supervised", supervised):
        model.tune(clean.validation, clean.validation_labels)
        found[name] = precision(clean, model.anomaly_score(clean.test))
    detector = likely.AnomalyDetector().fit(dirty.train)
    found["dirty"] = precision(dirty, detector.anomaly_score(dirty.test))
    found["scan"] = precision(whole, likely.scan(whole.test)["anomaly_score"].to_numpy())
    if peers:
        scores = peer_scores("KNN", clean.train, clean.test)
        found["peer auc"] = 100 * roc_auc_score(clean.test_labels, scores)
        found["peer clean"] = precision(clean, scores)
        found["peer dirty"] = precision(dirty, peer_scores("KNN", dirty.train, dirty.test))
        found["peer scan"] = precision(whole, peer_scores("IForest", whole.test, whole.test))
    return found


def by_table(seeds=SEEDS, peers: bool = True) -> dict[str, dict[str, float]]:
    """For each figure, each table's mean over the seeds."""
    warnings.simplefilter("ignore", likely.LikelyWarning)
    figures = defaultdict(dict)
    for name, rows, labels in adbench.tables():
        runs = [measure(rows, labels, seed, peers) for seed in seeds]
        for figure in runs[0]:
            figures[figure][name] = float(np.mean([run[figure] for run in runs]))
    return figures


def main() -> None:
    figures = by_table()
    mean = {figure: np.mean(list(tables.values())) for figure, tables in figures.items()}
    over = sum(share > 3 for share in figures["1%"].values())
    lines = [
        ("clean history, ROC AUC", "auc", "KNN", "87.5"),
        ("clean history, AP", "clean", "KNN", "74.5"),
        ("2% faults in the history, AP", "dirty", "KNN", "61"),
        ("`scan`, AP", "scan", "IForest", "41"),
        ("with validation labels, AP", "tuned", "", "77"),
        ('`"supervised"`, AP', "supervised", "", "88"),
    ]
    print_table(
        f"Accuracy on {len(figures['clean'])} ADBench tables",
        ["", "likely", "best peer", "target"],
        [
            (what, f"{mean[key]:.1f}", peer and f"{mean['peer ' + key]:.1f} ({peer})", target)
            for what, key, peer, target in lines
        ]
        + [
            ("normal rows flagged at a budget of 1%", f"{mean['1%']:.2f}%", "", "0.7 to 1.4%"),
            ("tables with over 3% flagged at that budget", over, "", "at most 2"),
            ("normal rows flagged at a budget of 0.1%", f"{mean['0.1%']:.2f}%", "", "under 0.35%"),
        ],
    )


if __name__ == "__main__":
    main()
