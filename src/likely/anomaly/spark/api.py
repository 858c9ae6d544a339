"""The detector's methods for a Spark frame."""

from typing import Any

import polars as pl
from pyspark.sql import DataFrame

from likely._spark.answering import with_columns
from likely._spark.parts import SparkParts
from likely._spark.shipping import task_threads
from likely._spark.tables import TableMaker, column, in_spark_types, spark_schema
from likely.anomaly.columns.schema import Schema
from likely.anomaly.explain.annotate import annotations
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Settings
from likely.anomaly.spark.rounds import Feed, light
from likely.anomaly.spark.timeline import timeline_of
from likely.anomaly.watch.incidents import Peaks, found_by, incident_lines, watcher_before
from likely.anomaly.watch.rows import EARLIEST, untimed_notes
from likely.anomaly.watch.watcher import Watcher
from likely.data.table import Table
from likely.errors import LikelyError, option, warn


def _long_table_error(metric: str) -> LikelyError:
    return LikelyError(
        "On Spark, give a column for each metric, not a long table. Make them with "
        f".groupBy(TIME, GROUP).pivot({metric!r}).max(VALUE)."
    )


def history_on_spark(frame: DataFrame, y: Any, settings: Settings) -> SparkParts:
    if settings.metric is not None:
        raise _long_table_error(settings.metric)
    if y is not None and not isinstance(y, str):
        raise LikelyError(
            "The rows of a Spark frame have no fixed order to match labels by. Put the labels in "
            "a column, and give its name as y."
        )
    return SparkParts(frame, seed=settings.seed)


def _header(schema: Schema, frame: DataFrame) -> Table:
    header = TableMaker.of(frame, schema.formats).without_rows(frame)
    if schema.metric and header.find(schema.metric[0]):
        raise _long_table_error(schema.metric[0])
    return header


def _columns_read(schema: Schema, frame: DataFrame) -> list[str]:
    """Raises on the driver, before any job, if one is missing."""
    header = _header(schema, frame)
    names = schema.names_in(header)
    return header.require(names.get(name, name) for name in schema.needed)


def news_on_spark(schema: Schema, frame: DataFrame) -> SparkParts:
    _columns_read(schema, frame)
    return SparkParts(frame, schema.formats)


def annotated_on_spark(model: AnomalyModel, frame: DataFrame, bands: bool) -> DataFrame:
    schema = model.schema
    read = _columns_read(schema, frame)
    sent = light(model)

    def work(table: Table) -> pl.DataFrame:
        return annotations(sent, table, task_threads(), bands=bands)

    return with_columns(frame, work, read, work(_header(schema, frame)), schema.formats)


def learned_on_spark(
    watcher: Watcher, model: AnomalyModel, parts: SparkParts, since: float
) -> Watcher:
    Feed(model, parts, 1, learn_only=True).run(watcher, timeline_of(model.schema, parts, since))
    watcher.forget_incidents()
    return watcher


def incidents_on_spark(
    watcher: Watcher | None, model: AnomalyModel, settings: Settings, frame: DataFrame
) -> DataFrame:
    schema = model.schema
    if schema.clock is None:
        raise LikelyError(
            "The rows of a Spark frame have no fixed order to find incidents by. Fit with a column "
            f"of times, and name it with {option('time')}."
        )
    parts = SparkParts(frame.select(*map(column, _columns_read(schema, frame))), schema.formats)
    timeline, peaks, found = timeline_of(schema, parts, EARLIEST), Peaks(model, settings.n_jobs), []
    if len(timeline.firsts):
        watcher = watcher_before(watcher, model, settings, timeline.firsts)
        watcher.pager.ended = []
        Feed(model, parts, settings.n_jobs).run(watcher, timeline, peaks)
        found = found_by(watcher, peaks)
    for note in timeline.notes + untimed_notes(timeline.untimed):
        warn(note)
    lines = incident_lines(found, model)
    return frame.sparkSession.createDataFrame(in_spark_types(lines), spark_schema(lines))
