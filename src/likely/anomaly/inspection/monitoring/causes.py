"""The main cause of an incident that lasts: the column that most of its rows blame.

The watcher's own reason is that of the worst row, which may be a blip in another column.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely._kernels.watch.layout import UNEXPECTED, Record
from likely.anomaly.watch.pager import Fault
from likely.anomaly.watch.watcher import Stretch
from likely.anomaly.watch.wording import Finding, Wording

_LEAST_ROWS = 3  # fewer do not last


class _Row(NamedTuple):
    score: float
    time: float
    verdict: Record


class Causes:
    def __init__(self) -> None:
        self._counts = defaultdict[tuple[str, float], Counter[int]](Counter)
        self._worst: dict[tuple[str, float, int], _Row] = {}

    def take(self, stretch: Stretch, times: Floats) -> None:
        verdicts, names = stretch.verdicts, stretch.watcher.roster.names
        scores = verdicts["score"][:, UNEXPECTED]
        rows = np.flatnonzero(np.isfinite(verdicts["opened"]) & (scores > 1))
        if not (stretch.watcher.is_series and len(rows)):
            return
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        keys = {
            "number": stretch.numbers[rows],
            "start": verdicts["opened"][rows],
            "column": verdicts["column"][rows, UNEXPECTED],
        }
        blamed = pl.DataFrame(keys | {"row": rows}).group_by(*keys).agg(pl.first("row"), pl.len())
        for number, start, column, row, count in blamed.iter_rows():
            self._counts[names[number], start][column] += count
            known = self._worst.get(key := (names[number], start, column))
            if known is None or scores[row] > known.score:
                self._worst[key] = _Row(scores[row], float(times[row]), verdicts[row].copy())

    def main_cause(self, fault: Fault, wording: Wording) -> tuple[Finding, float] | None:
        """With the time of the row that it quotes. None where the fault's own reason is it."""
        counts = self._counts.get((fault.group, fault.start))
        if not counts or fault.finding.kind not in ("spike", "drift"):
            return None
        column, rows = counts.most_common(1)[0]
        if rows < _LEAST_ROWS or 2 * rows <= fault.rows:
            return None
        worst = self._worst[fault.group, fault.start, column]
        finding = wording.departure(worst.verdict, UNEXPECTED)
        return None if finding.column == fault.finding.column else (finding, worst.time)
