"""Annotate files of any size, and standard input as it arrives, in constant memory."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.explain.drift import drift_notice
from likely.anomaly.inputs import is_long, wide_table
from likely.data.batches import batches
from likely.data.live import is_live, live_answers
from likely.data.table import Table
from likely.errors import counted

_MOST_WAITING, _PATIENCE = 100_000, 5.0  # rows, and seconds
_SINCE = "\x1fsince"


class _Assembler:
    """Holds a long stream's row back until it has every metric, or its group has moved on."""

    def __init__(self, detector: AnomalyDetector) -> None:
        self._detector, self._layout = detector, detector._fitted.schema
        self._waiting: pl.DataFrame | None = None

    def answer(self, table: Table) -> pl.DataFrame:
        schema = self._layout
        if not schema.clock or not is_long(schema, table):
            return self._detector.annotate(table)
        now, keys = time.monotonic(), [schema.clock.column, *schema.by]
        rows = wide_table(schema, table).frame.select(*schema.needed, pl.lit(now).alias(_SINCE))
        if self._waiting is not None:
            rows = pl.concat([self._waiting, rows], how="vertical_relaxed")
            rows = rows.group_by(keys, maintain_order=True).agg(pl.all().drop_nulls().last())
        timed = rows.with_columns(wide_table(schema, rows).times(keys[0]))
        when = pl.col(keys[0])
        complete = pl.all_horizontal(pl.all().is_not_null())
        # An export may come one metric after another, so a later row alone proves nothing at once.
        moved_on = (when < when.filter(complete).max().over(schema.by or pl.lit(0))) | (
            (when < when.max().over(schema.by or pl.lit(0))) & (now - pl.col(_SINCE) > _PATIENCE)
        )
        is_oldest = pl.int_range(pl.len()) < len(rows) - _MOST_WAITING
        ready = timed.select((complete | moved_on | is_oldest).fill_null(False)).to_series()
        self._waiting = rows.filter(~ready)
        return self._detector.annotate(rows.filter(ready).select(schema.needed))

    def rest(self) -> Iterator[pl.DataFrame]:
        if self._waiting is not None and self._waiting.height:
            yield self._detector.annotate(self._waiting.select(self._layout.needed))


def annotated_batches(detector: AnomalyDetector, source: Any) -> Iterator[pl.DataFrame]:
    schema = detector._fitted.schema
    if is_live(source):
        assembler = _Assembler(detector)
        yield from live_answers(assembler.answer, learned=schema.spellings)
        yield from assembler.rest()
    elif schema.metric:  # the lines of one row may lie anywhere in the file
        yield detector.annotate(source)
    else:
        yield from map(detector.annotate, batches(source, learned=schema.spellings))


@dataclass
class Totals:
    reasons: Counter[str]
    rows: int = 0
    flagged: int = 0
    unscored: int = 0
    fallbacks: int = 0

    def add(self, annotated: pl.DataFrame) -> None:
        self.rows += annotated.height
        self.unscored += annotated["anomaly_score"].null_count()
        if annotated["note"].count():
            self.fallbacks += int(
                annotated["note"].str.contains("by a fallback", literal=True).sum()
            )
        if annotated["reason_column"].count():
            self.reasons.update(dict(annotated["reason_column"].drop_nulls().value_counts().rows()))
            self.flagged = self.reasons.total()

    def summary(self, detector: AnomalyDetector) -> str:
        model = detector._fitted
        lines = [f"Flagged {self.flagged:,} of {counted(self.rows, 'row')}."]
        if self.unscored:
            lines.append(
                f"Not scored, as every modelled cell is blank: {counted(self.unscored, 'row')}."
            )
        if self.fallbacks:
            lines.append(
                f"Scored by a fallback, as the group is new: {counted(self.fallbacks, 'row')}."
            )
        if model.kind != "scan":
            lines.append(drift_notice(model, self.reasons, self.flagged, self.rows))
        return " ".join(filter(None, lines))
