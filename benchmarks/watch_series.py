"""Labelled real series, and how the alerts raised on them are scored.

A watcher learns from a series' first rows and then runs through the rest, seeing only the past. An
incident is caught if an alert opens inside its labelled window. Every other opening is false.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from benchmarks.datasets import SHARED

FOLDER = SHARED / "data" / "series"
DAY = 86_400
PERIODS = {"1/day": DAY, "1/week": 7 * DAY}
MARGIN = 3  # rows by which a labelled run is widened; NAB's labels are windows already
FALSE_ALERT_COST = 0.11  # NAB's standard profile, where a miss costs 1


@dataclass
class Labelled:
    table: pl.DataFrame  # timestamp, then the metrics
    labels: np.ndarray
    history: int  # rows
    budget: str
    margin: int = MARGIN
    causes: list[tuple[int, int, list[str]]] = field(default_factory=list)  # rows, and metrics

    @property
    def seconds(self) -> np.ndarray:
        return self.table["timestamp"].dt.epoch("s").to_numpy()

    @property
    def windows(self) -> np.ndarray:
        """The first and last row of each."""
        rows = np.flatnonzero(self.labels)
        breaks = np.flatnonzero(np.diff(rows) > 2 * self.margin + 1)
        ends = np.append(rows[:1], rows[breaks + 1]), np.append(rows[breaks], rows[-1:])
        return np.column_stack(ends) + np.array([-self.margin, self.margin])


def nab() -> Iterator[Labelled]:
    for rows in pl.read_parquet(FOLDER / "nab.parquet").partition_by("series"):
        probation = min(int(0.15 * rows.height), 750)
        table = rows.select("timestamp", "value")
        yield Labelled(table, rows["label"].to_numpy(), probation, "1/week", margin=0)


def cloud() -> Iterator[Labelled]:
    for path in sorted((FOLDER / "cloud").glob("*.csv.gz")):
        rows = pl.read_csv(path, infer_schema=False).select(
            timestamp=pl.col("TimeStamp").str.head(19).str.replace("T", " ").str.to_datetime(),
            value=pl.col("Value").cast(float, strict=False),
            label=pl.col("Label") == "1",
        )
        rows = rows.drop_nulls().unique("timestamp", keep="first").sort("timestamp")
        yield Labelled(rows.drop("label"), rows["label"].to_numpy(), rows.height // 4, "1/week")


def servers(name: str) -> Iterator[Labelled]:
    for path in sorted((FOLDER / name).glob("*.parquet")):
        rows = pl.read_parquet(path)
        table, history = rows.drop("split", "label"), int((rows["split"] == "train").sum())
        causes = []
        for line in path.with_suffix(".causes.txt").read_text().split():
            span, metrics = line.split(":")
            first, last = (history + int(row) for row in span.split("-"))
            causes.append((first, last, [table.columns[int(m)] for m in metrics.split(",")]))
        yield Labelled(table, rows["label"].to_numpy(), history, "1/day", causes=causes)


SETS: dict[str, Callable[[], Iterator[Labelled]]] = {
    "NAB": nab,
    "cloud": cloud,
    "ASD": lambda: servers("asd"),
    "SMD": lambda: servers("smd"),
}


def _earliness(position: np.ndarray) -> np.ndarray:
    """NAB's scaled sigmoid: near 1 at a window's start (-1), 0 at its end, and -1 long after."""
    return np.where(position > 3, -1.0, -np.tanh(2.5 * position))


@dataclass
class Tally:
    incidents: int = 0
    caught: int = 0
    false: int = 0
    allowed: float = 0.0
    points: float = 0.0
    with_causes: int = 0
    right_causes: int = 0

    def add(self, series: Labelled, alerts: np.ndarray, columns: list[str] | None = None) -> None:
        """`alerts` are rows in rising order, and `columns` the first reason of each."""
        is_false, windows = alerts >= series.history, series.windows
        for first, last in windows[windows[:, 1] >= series.history]:
            inside = (alerts >= max(first, series.history)) & (alerts <= last)
            is_false &= ~inside
            self.incidents += 1
            if not inside.any():
                continue
            self.caught += 1
            position = (alerts[inside][0] - last - 1) / (last - first + 1)
            self.points += 1 + float(_earliness(position) / _earliness(np.array(-1.0)))
            causes = [
                m
                for start, end, own in series.causes
                if start <= last and end >= first
                for m in own
            ]
            if causes and columns:
                self.with_causes += 1
                self.right_causes += columns[inside.argmax()] in causes
        for row in alerts[is_false]:
            earlier = windows[windows[:, 1] < row]
            since = (row - earlier[-1, 1]) / max(np.ptp(earlier[-1]), 1) if len(earlier) else np.inf
            self.points += FALSE_ALERT_COST * float(_earliness(np.array(since)))
        self.false += int(is_false.sum())
        self.allowed += (series.seconds[-1] - series.seconds[series.history]) / PERIODS[
            series.budget
        ]

    @property
    def share(self) -> float:
        return self.caught / self.incidents

    @property
    def nab_score(self) -> float:
        """0 for no alert at all, and 100 for each incident at its first row with none false."""
        return 100 * self.points / (2 * self.incidents)
