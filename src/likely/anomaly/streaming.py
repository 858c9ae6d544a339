"""Annotate files of any size, and standard input as it arrives, in constant memory."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import polars as pl

from likely.anomaly.columns.schema import Schema
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.explain.totals import Totals
from likely.anomaly.inputs import is_long, wide_table, wide_tables
from likely.data.live import is_live, live_answers
from likely.data.table import Table

_MOST_WAITING, _PATIENCE = 100_000, 5.0  # rows, and seconds
_SINCE = "\x1fsince"


class _Assembler:
    """Holds a long stream's row back until it has every metric, or its group has moved on."""

    def __init__(self, schema: Schema, answer: Callable[[Any], pl.DataFrame]) -> None:
        self._schema, self._answer = schema, answer
        self._waiting: pl.DataFrame | None = None

    def answer(self, table: Table) -> pl.DataFrame:
        schema = self._schema
        if not schema.clock or not is_long(schema, table):
            return self._answer(table)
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
        return self._answer(rows.filter(ready).select(schema.needed))

    def rest(self) -> Iterator[pl.DataFrame]:
        if self._waiting is not None and self._waiting.height:
            yield self._answer(self._waiting.select(self._schema.needed))


def live_answers_of(
    detector: AnomalyDetector, answer: Callable[[Any], pl.DataFrame], **options: Any
) -> Iterator[pl.DataFrame]:
    """`answer(rows)` for whole rows of a pipe, as they come. `options` go to `live_answers`."""
    assembler = _Assembler(schema := detector._fitted.schema, answer)
    yield from live_answers(assembler.answer, formats=schema.formats, **options)
    yield from assembler.rest()


def annotated_batches(
    detector: AnomalyDetector, source: Any, totals: Totals | None = None, bands: bool = False
) -> Iterator[pl.DataFrame]:
    """`totals` counts the rows as they are answered."""
    annotate = partial(detector._annotated, totals=totals, bands=bands)
    if is_live(source):
        yield from live_answers_of(detector, annotate)
    else:
        yield from map(annotate, wide_tables(detector._fitted.schema, source))
