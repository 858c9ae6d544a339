"""The ADBench tables, and the three ways in which they are split."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.datasets import SHARED

MOST_ROWS = 20_000
FAULT_SHARE = 0.02


@dataclass
class Split:
    train: np.ndarray
    validation: np.ndarray
    validation_labels: np.ndarray
    test: np.ndarray
    test_labels: np.ndarray


def tables() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for path in sorted((SHARED / "data" / "anomaly").glob("*.npz")):
        with np.load(path) as table:
            yield path.stem, table["X"].astype(float), table["y"].astype(bool)


def split(rows: np.ndarray, labels: np.ndarray, protocol: str, seed: int) -> Split:
    """`protocol` is clean, dirty or scan; for scan, all three parts are the whole table."""
    rng = np.random.default_rng(seed)
    if len(rows) > MOST_ROWS:
        kept = rng.choice(len(rows), MOST_ROWS, replace=False)
        rows, labels = rows[kept], labels[kept]
    if protocol == "scan":
        order = rng.permutation(len(rows))
        return Split(rows[order], rows[order], labels[order], rows[order], labels[order])
    normal, odd = rng.permutation(np.flatnonzero(~labels)), rng.permutation(np.flatnonzero(labels))
    train, validation, test = np.split(normal, [int(0.6 * len(normal)), int(0.8 * len(normal))])
    if protocol == "dirty":
        hidden = min(len(odd) // 3, int(len(train) * FAULT_SHARE / (1 - FAULT_SHARE)))
        train, odd = rng.permutation(np.append(train, odd[:hidden])), odd[hidden:]
    validation = np.append(validation, odd[: len(odd) // 2])
    test = np.append(test, odd[len(odd) // 2 :])
    return Split(rows[train], rows[validation], labels[validation], rows[test], labels[test])
