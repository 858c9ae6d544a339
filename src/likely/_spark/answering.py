"""Lazy Spark frames of results, which the executors work out when an action asks for them."""

from collections.abc import Callable, Iterable

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from likely._spark.shipping import Batches, mapped, numbered_names
from likely._spark.tables import TableMaker, column, in_arrow_types, in_spark_types, spark_schema
from likely.data.cells.formats import TableFormat
from likely.data.names import kept_names
from likely.data.table import Table

_ROWS_IN_A_BATCH = 50_000


def with_columns(
    frame: DataFrame,
    work: Callable[[Table], pl.DataFrame],
    read: list[str],
    example: pl.DataFrame,
    formats: TableFormat,
) -> DataFrame:
    """The frame untouched, then columns like those of `example`; see `kept_names` for a clash.

    `work` is given only the columns in `read`.
    """
    maker, names = TableMaker.of(frame.select(*map(column, read)), formats), frame.columns
    renamed = kept_names(names, example.columns, str.casefold)  # Spark ignores letter case
    outer = [renamed.get(name, name) for name in names]
    kept = [place for place, name in enumerate(outer) if name is not None]
    needed = [names.index(name) for name in read]
    sent = in_arrow_types(frame)
    fields = [*(sent.schema[place] for place in kept), *spark_schema(example)]
    inner = numbered_names(len(fields))

    def task(batches: Batches) -> Batches:
        for rows, table, _ in maker.tables(batches, needed):
            columns = rows.select(kept).columns + in_spark_types(work(table)).columns
            yield from pa.table(columns, inner).to_batches()

    schema = StructType(
        [
            StructField(n, f.dataType, f.nullable, f.metadata)
            for n, f in zip(inner, fields, strict=True)
        ]
    )
    answered = mapped(sent, task, schema)
    for name, place in zip(inner, kept, strict=False):
        if (own := frame.schema[place].dataType) != sent.schema[place].dataType:
            answered = answered.withColumn(name, column(name).cast(own))
    return answered.toDF(*(outer[place] for place in kept), *example.columns)


def in_place_of(
    frame: DataFrame, work: Callable[[Table], Iterable[pl.DataFrame]], example: pl.DataFrame
) -> DataFrame:
    """Any number of rows like those of `example` for each run of the frame's rows."""
    maker, schema = TableMaker.of(frame), spark_schema(example)

    def task(batches: Batches) -> Batches:
        for _, table, _ in maker.tables(batches):
            for found in work(table):
                yield from in_spark_types(found).to_batches(_ROWS_IN_A_BATCH)

    return mapped(in_arrow_types(frame), task, schema)
