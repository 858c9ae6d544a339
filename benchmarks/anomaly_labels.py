"""The detector with labels, beside LightGBM at its defaults, on ADBench and on AI4I."""

import time
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold

import likely
from benchmarks import adbench
from benchmarks.datasets import SHARED
from benchmarks.measure import best_seconds, duration, print_table

SEEDS = range(3)
MEASUREMENTS = slice(3, 8)  # of AI4I's columns
KINDS = {"TWF": "tool wear", "HDF": "heat dissipation", "PWF": "power", "OSF": "overstrain"}
MODELS = ("auto", "supervised")
HEADER = ["default", '`"supervised"`', "LightGBM"]

Task = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # to fit, and to test; with labels


def adbench_tasks(seed: int) -> Iterator[tuple[str, Task]]:
    for name, rows, labels in adbench.tables():
        parts = adbench.split(rows, labels, "clean", seed)
        known = np.append(np.zeros(len(parts.train), bool), parts.validation_labels)
        yield (
            name,
            (np.vstack([parts.train, parts.validation]), known, parts.test, parts.test_labels),
        )


def ai4i(seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A random 70% and 30%."""
    table = pl.read_csv(SHARED / "data" / "tables" / "ai4i2020.csv")
    order = np.random.default_rng(seed).permutation(table.height)
    return table[order[:7000]], table[order[7000:]]


def arrays(table: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return table[:, MEASUREMENTS].to_numpy(), table["Machine failure"].to_numpy() > 0


def lightgbm(rows: np.ndarray, labels: np.ndarray, n_jobs: int | None = None) -> LGBMClassifier:
    return LGBMClassifier(verbose=-1, n_jobs=n_jobs).fit(rows, labels)


def precisions(rows: np.ndarray, labels: np.ndarray, test: np.ndarray, truth: np.ndarray) -> list:
    scores = [
        likely.AnomalyDetector(m, n_jobs=1).fit(rows, labels).anomaly_score(test) for m in MODELS
    ]
    scores.append(lightgbm(rows, labels, 1).predict_proba(test, raw_score=True))
    return [100 * average_precision_score(truth, own) for own in scores]


def accuracy(seeds=SEEDS) -> None:
    tables = np.mean([[precisions(*task) for _, task in adbench_tasks(s)] for s in seeds], axis=0)
    machines = np.mean([precisions(*arrays(a), *arrays(b)) for a, b in map(ai4i, seeds)], axis=0)
    shortfalls = (tables[:, 2:] - tables).max(axis=0)
    lines = {
        f"{len(tables)} ADBench tables": tables.mean(axis=0),
        "the largest shortfall from LightGBM on one of them": shortfalls,
        "AI4I, five measurements": machines,
    }
    rows = [(name, *(f"{value:.1f}" for value in values)) for name, values in lines.items()]
    print_table("Average precision with labels", ["", *HEADER], rows)


def unseen_kind(kind: str, seed: int) -> list[float]:
    """Fit without any row of this kind; the shares flagged of those rows, and of normal ones."""
    known, test = ai4i(seed)
    rows, labels = arrays(known.filter(pl.col(kind) == 0))
    others = pl.any_horizontal(*(KINDS.keys() - {kind}))
    faults = arrays(pl.concat([known, test]).filter(pl.col(kind) == 1, ~others))[0]
    normal = arrays(test.filter(pl.col("Machine failure") == 0))[0]
    judges = [likely.AnomalyDetector(model).fit(rows, labels).is_anomaly for model in MODELS]
    judges += [
        lightgbm(rows, labels).predict,
        likely.AnomalyDetector().fit(rows[~labels]).is_anomaly,
    ]
    return [100 * judge(part).mean() for part in (faults, normal) for judge in judges]


def unseen_kinds(seeds=SEEDS) -> None:
    found = {name: np.mean([unseen_kind(k, s) for s in seeds], axis=0) for k, name in KINDS.items()}
    rows = [(name, *(f"{share:.0f}%" for share in shares[:4])) for name, shares in found.items()]
    false_alarms = np.mean(list(found.values()), axis=0)[4:]
    rows.append(("normal rows", *(f"{share:.2f}%" for share in false_alarms)))
    print_table(
        "Flagged, of a kind of failure that the labels lack",
        ["AI4I", *HEADER, "default, no labels"],
        rows,
    )


def five_folds(rows: np.ndarray, labels: np.ndarray) -> None:
    for known, unseen in StratifiedKFold(5).split(rows, labels):
        lightgbm(rows[known], labels[known]).predict_proba(rows[unseen])


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def speed() -> None:
    (rows, labels), (test, _) = map(arrays, ai4i(0))
    detector, peer = likely.AnomalyDetector().fit(rows, labels), lightgbm(rows, labels)
    fits = np.array([
        (seconds(likely.AnomalyDetector().fit, *task[:2]), seconds(five_folds, *task[:2]))
        for _, task in adbench_tasks(0)
    ])  # fmt: skip
    row, many = test[:1], np.tile(test, (100, 1))
    lines = {
        "fit AI4I, against five folds": best_seconds(
            lambda: likely.AnomalyDetector().fit(rows, labels),
            lambda: five_folds(rows, labels),
            rounds=3,
        ),
        "fit all ADBench tables, against five folds": fits.sum(axis=0),
        "the one of them with the worst ratio": fits[np.argmax(fits[:, 0] / fits[:, 1])],
        "`predict`, one row": best_seconds(
            lambda: detector.predict(row), lambda: peer.predict(row), calls=200
        ),
        "the same, against LightGBM's bare `Booster`": best_seconds(
            lambda: detector.predict(row), lambda: peer.booster_.predict(row), calls=200
        ),
        f"`predict`, {len(many):,} rows": best_seconds(
            lambda: detector.predict(many), lambda: peer.predict(many), rounds=3
        ),
    }
    rows = [
        (name, duration(own), duration(other), f"{other / own:.2g}x")
        for name, (own, other) in lines.items()
    ]
    print_table("Speed with labels", ["", "likely", "LightGBM", "as fast"], rows)


def main() -> None:
    warnings.simplefilter("ignore")
    accuracy()
    unseen_kinds()
    speed()


if __name__ == "__main__":
    main()
