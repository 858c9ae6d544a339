"""What the caller hands to the detector, in the form that its parts take."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from likely._arrays import Flags, Floats
from likely._spark import is_spark
from likely.anomaly.columns.long_format import find_long_columns, widened
from likely.anomaly.columns.observations import Observations
from likely.anomaly.columns.schema import Schema
from likely.anomaly.columns.targets import BLANK, LabelMapping, labels_of, meaning_of
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Settings
from likely.data.batches import batches
from likely.data.partitions import LocalParts, Parts
from likely.data.table import Table, as_table
from likely.errors import LikelyError, counted, option, warn


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def is_long(schema: Schema, table: Table) -> bool:
    return schema.metric is not None and table.find(schema.metric[0]) is not None


def wide_table(schema: Schema, source: Any) -> Table:
    """Read as the history was. A model of a long table takes wide ones too."""
    table = as_table(source, formats=schema.formats)
    if schema.clock:
        table = table.with_time_index(schema.clock.column)
    if schema.metric and schema.clock and is_long(schema, table):
        return widened(table, schema.metric, [schema.clock.column, *schema.by], schema.needed)
    return table


def comes_in_batches(schema: Schema, source: Any) -> bool:
    """A file does, unless it may be long: the lines of one row may then lie anywhere in it."""
    return _is_path(source) and not schema.metric


def wide_tables(schema: Schema, source: Any) -> Iterator[Table]:
    """At least one, and each of whole rows."""
    if comes_in_batches(schema, source):
        return batches(source, formats=schema.formats)
    return iter([wide_table(schema, source)])


class RowScores(NamedTuple):
    scores: Floats
    flags: Flags
    notes: list[str]


def row_scores(model: AnomalyModel, source: Any, n_jobs: int | None) -> RowScores:
    """A file is scored batch by batch, each while the next is parsed."""
    schema = model.schema

    def of(table: Table) -> RowScores:
        scored = model.score(schema.read(table), n_jobs)
        return RowScores(scored.scores, scored.flags, table.notes)

    if not comes_in_batches(schema, source):
        return of(wide_table(schema, source))
    scores, flags, notes = zip(*map(of, wide_tables(schema, source)), strict=True)
    said = list(dict.fromkeys(chain.from_iterable(notes)))
    return RowScores(np.concatenate(scores), np.concatenate(flags), said)


def history_parts(source: Any, y: Any, settings: Settings) -> tuple[Parts, tuple[str, str] | None]:
    """And, for a long table, its columns of metric names and of values."""
    if is_spark(source):
        from likely.anomaly.spark.api import history_on_spark

        return history_on_spark(source, y, settings), None
    if settings.time and not _is_path(source):
        source = as_table(source).with_time_index(settings.time)
    if settings.metric is None or settings.time is None:
        return LocalParts(source, whole=y is not None and not isinstance(y, str)), None
    if y is not None:
        raise LikelyError(
            f"A long table has no label for each row. Drop the labels, or {option('metric')}."
        )
    table, keys = as_table(source), [settings.time, *settings.by]
    ignored = [name for name in settings.ignore if table.find(name)]
    columns = find_long_columns(table, settings.metric, keys + ignored)
    return LocalParts(widened(table, columns, keys, table.require(ignored))), columns


def new_parts(schema: Schema, source: Any) -> Parts:
    if is_spark(source):
        from likely.anomaly.spark.api import news_on_spark

        return news_on_spark(schema, source)
    return LocalParts(
        source if comes_in_batches(schema, source) else wide_table(schema, source),
        schema.formats,
    )


def row_labels(
    model: AnomalyModel, table: Table, y: Any, settings: Settings
) -> tuple[Flags, Flags, LabelMapping]:
    """Which rows are anomalies, which have no label, and what the labels mean."""
    if y is None:
        raise LikelyError("This needs labels. Give y, as the name of a column or as values.")
    labels, codes = labels_of(table, y)
    counts = dict(zip(labels, np.bincount(codes, minlength=len(labels)).tolist(), strict=True))
    column = y if isinstance(y, str) else None
    meaning = meaning_of(counts, column, settings.anomaly_labels, model.meaning)
    _refuse_modelled_label(model.schema, table.find(column) if column else getattr(y, "name", None))
    # Where only the faults were marked, a blank means normal.
    blank_is_unknown = BLANK in labels and set(labels) & set(meaning.normal) - {BLANK}
    unlabelled = codes == (labels.index(BLANK) if blank_is_unknown else -1)
    return meaning.flags(labels, codes), unlabelled, meaning


def labelled_rows(
    model: AnomalyModel, table: Table, y: Any, settings: Settings
) -> tuple[Observations, Flags, LabelMapping]:
    """The rows that have a label and a cell, and which of them are anomalies."""
    anomalous, unlabelled, meaning = row_labels(model, table, y, settings)
    observations = model.schema.read(table)
    if (skipped := unlabelled | observations.empty_rows()).any():
        warn(f"Left out {counted(int(skipped.sum()), 'row')} without a label or without any cell.")
    return observations.take(~skipped), anomalous[~skipped], meaning


def _refuse_modelled_label(schema: Schema, name: Any) -> None:
    if name in schema.columns + schema.categories:
        raise LikelyError(
            f"The model has learned {name} as one of its columns, so it cannot be the label. "
            f"Fit again with it as the label, or with {option('ignore', [name])}."
        )
