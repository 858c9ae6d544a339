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
FAR_COLUMNS = 20


def peer_scores(name: str, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    from pyod.models.iforest import IForest
    from pyod.models.knn import KNN

    scaler = StandardScaler().fit(train)
    peer = (KNN() if name == "KNN" else IForest(random_state=0)).fit(scaler.transform(train))
    if test is train:
        return peer.decision_scores_
    return peer.decision_function(scaler.transform(test))


def far_rows(history: np.ndarray) -> np.ndarray:
    """Median rows, each with one value beyond the highest by 12 deviations and by the range."""
    columns = np.flatnonzero(np.ptp(history, axis=0) > 0)[:FAR_COLUMNS]
    far = history.max(axis=0) + np.maximum(12 * history.std(axis=0), np.ptp(history, axis=0))
    rows = np.tile(np.median(history, axis=0), (len(columns), 1))
    rows[np.arange(len(columns)), columns] = far[columns]
    return rows


def measure(rows: np.ndarray, labels: np.ndarray, seed: int, peers: bool) -> dict[str, float]:
    clean, dirty, whole = (adbench.split(rows, labels, p, seed) for p in ("clean", "dirty", "scan"))

    def precision(split: adbench.Split, scores: np.ndarray) -> float:
        return 100 * average_precision_score(split.test_labels, scores)

    detector = likely.AnomalyDetector().fit(clean.train)
    scores = detector.anomaly_score(clean.test)
    fresh = np.vstack([clean.validation[~clean.validation_labels], clean.test[~clean.test_labels]])
    found = {
        "auc": 100 * roc_auc_score(clean.test_labels, scores),
        "clean": precision(clean, scores),
        "0.1%": 100 * detector.is_anomaly(fresh).mean(),
        "1%": 100 * (detector.anomaly_score(fresh) > 2).mean(),
        "far": 100 * detector.is_anomaly(far_rows(clean.train)).mean(),
    }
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
    precisions = [
        ("clean history, ROC AUC", "auc", "KNN"),
        ("clean history, AP", "clean", "KNN"),
        ("2% faults in the history, AP", "dirty", "KNN"),
        ("`scan`, AP", "scan", "IForest"),
    ]
    lines = [
        (what, f"{mean[key]:.1f}", f"{mean['peer ' + key]:.1f} ({peer})")
        for what, key, peer in precisions
    ]
    for budget in ("0.1%", "1%"):
        shares = list(figures[budget].values())
        found = f"{mean[budget]:.2f}% (median {np.median(shares):.2f}%, worst {max(shares):.2f}%)"
        lines.append((f"normal rows flagged at a budget of {budget}", found, ""))
    lines.append(("far values flagged", f"{mean['far']:.1f}%", ""))
    title = f"Accuracy on {len(figures['clean'])} ADBench tables"
    print_table(title, ["", "likely", "peer"], lines)


if __name__ == "__main__":
    main()
