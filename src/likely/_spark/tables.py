"""A Spark frame's rows as tables, and results in types that Spark has."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
import polars.selectors as cs
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType, YearMonthIntervalType

from likely._spark.shipping import Batches, partition_number
from likely.data.batches import BATCH_BYTES
from likely.data.cells.calendar.zones import is_zone, offset_named, written_offset
from likely.data.cells.categories import as_text
from likely.data.cells.formats import TableFormat
from likely.data.formats.sheet import Sheet
from likely.data.frames.dtypes import from_arrow
from likely.data.options import Reading
from likely.data.table import Table
from likely.errors import LikelyError, listed

NAME = "the Spark frame"

# java.time.ZoneId.SHORT_IDS, but for those that the time zone database has too
_JAVA_ZONES = {
    "ACT": "Australia/Darwin", "AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo", "AST": "America/Anchorage", "BET": "America/Sao_Paulo",
    "BST": "Asia/Dhaka", "CAT": "Africa/Harare", "CNT": "America/St_Johns",
    "CST": "America/Chicago", "CTT": "Asia/Shanghai", "EAT": "Africa/Addis_Ababa",
    "ECT": "Europe/Paris", "IET": "America/Indiana/Indianapolis", "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo", "MIT": "Pacific/Apia", "NET": "Asia/Yerevan", "NST": "Pacific/Auckland",
    "PLT": "Asia/Karachi", "PNT": "America/Phoenix", "PRT": "America/Puerto_Rico",
    "PST": "America/Los_Angeles", "SST": "Pacific/Guadalcanal", "VST": "Asia/Ho_Chi_Minh",
    "Z": "UTC", "UT": "UTC",
}  # fmt: skip


def column(name: str) -> Column:
    return functions.col("`" + name.replace("`", "``") + "`")


def in_arrow_types(frame: DataFrame) -> DataFrame:
    """Intervals of years and months as text, since PySpark cannot send them as Arrow."""
    fields = [f for f in frame.schema if isinstance(f.dataType, YearMonthIntervalType)]
    texts = {field.name: column(field.name).cast("string") for field in fields}
    return frame.withColumns(texts) if texts else frame


def runs_of(batches: Batches) -> Iterator[pa.Table]:
    """Spark's small batches joined to the size of a file's. None is empty."""
    held, size = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        size += batch.nbytes
        if size >= BATCH_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


@dataclass(frozen=True)
class TableMaker:
    """Reads a frame's Arrow rows alike on the driver and on every executor."""

    names: list[str]
    zone: str
    formats: TableFormat | None = None

    @classmethod
    def of(cls, frame: DataFrame, formats: TableFormat | None = None) -> "TableMaker":
        if repeated := [name for name, count in Counter(frame.columns).items() if count > 1]:
            raise LikelyError(
                f"The table has more than one column named {listed(repeated)}. Rename them."
            )
        zone = str(frame.sparkSession.conf.get("spark.sql.session.timeZone"))
        return cls(frame.columns, _named_zone(zone), formats)

    def table(self, rows: pa.Table, name: str = NAME, first: int = 0) -> Table:
        columns = [
            cells.cast(pa.timestamp("us", self.zone)) if getattr(cells.type, "tz", None) else cells
            for cells in rows.columns
        ]
        frame = pl.DataFrame(list(map(from_arrow, self.names, columns))).rechunk()
        sheet = Sheet.of_frame(frame, first)
        return Table.of_sheet(sheet, name, Reading(), self.formats)

    def without_rows(self, frame: DataFrame) -> Table:
        if frame.isStreaming:
            frame = frame.sparkSession.createDataFrame([], frame.schema)
        return self.table(in_arrow_types(frame).limit(0).toArrow())

    def tables(
        self, batches: Batches, columns: list[int] | None = None
    ) -> Iterator[tuple[pa.Table, Table, int]]:
        """A partition's runs of rows, each with a table of these columns and its first place."""
        first, name = 0, f"partition {partition_number()} of {NAME}"
        for rows in runs_of(batches):
            yield rows, self.table(rows.select(columns) if columns else rows, name, first), first
            first += len(rows)


def _named_zone(zone: str) -> str:
    """As Arrow names it. Java also takes a bare offset, and a few abbreviations."""
    if (offset := offset_named(zone)) is not None:
        return written_offset(offset)
    if not is_zone(named := _JAVA_ZONES.get(zone, zone)):
        raise LikelyError(
            f"Spark's time zone {zone} is unknown here. Set spark.sql.session.timeZone to a name "
            "such as Europe/Berlin."
        )
    return named


def in_spark_types(frame: pl.DataFrame) -> pa.Table:
    """Spark has no unsigned integers, categories or times of day, and counts in microseconds."""
    as_texts = cs.categorical() | cs.enum() | cs.time() | cs.by_dtype(pl.Null, pl.Int128)
    frame = frame.with_columns(
        *(as_text(frame[name]) for name in cs.expand_selector(frame, as_texts)),
        cs.by_dtype(pl.UInt8, pl.UInt16, pl.UInt32).cast(pl.Int64),
        cs.by_dtype(pl.UInt64).cast(pl.Decimal(20, 0)),
        (cs.datetime() | cs.duration()).dt.cast_time_unit("us"),
    )
    rows = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    fields = (f.with_type(pa.string()) if f.type == pa.large_string() else f for f in rows.schema)
    return rows.cast(pa.schema(fields))


def spark_schema(example: pl.DataFrame) -> StructType:
    return from_arrow_schema(in_spark_types(example).schema, prefer_timestamp_ntz=True)
