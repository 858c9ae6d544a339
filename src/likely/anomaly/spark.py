"""The detector on a Spark frame: the same fit over other parts, and the same annotations."""

import dataclasses
from typing import Any

import polars as pl
from pyspark.sql import DataFrame

from likely._spark.answering import with_columns
from likely._spark.parts import SparkParts
from likely._spark.shipping import task_threads
from likely._spark.tables import TableMaker
from likely.anomaly.columns.schema import Schema
from likely.anomaly.explain.annotate import annotations
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Settings
from likely.data.table import Table
from likely.errors import LikelyError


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
    # Scoring has no use for the rows that the model keeps for `update`, which are most of it.
    light = dataclasses.replace(model, memory=model.memory.cut(1))

    def work(table: Table) -> pl.DataFrame:
        return annotations(light, table, task_threads(), bands=bands)

    return with_columns(frame, work, read, work(_header(schema, frame)), schema.formats)
