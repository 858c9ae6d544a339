"""How each column is written: found once, at fit, and saved to read every later table by."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from dataclasses import field
from functools import cached_property
from typing import Literal, get_args

import polars as pl

from likely._model.records import record, require
from likely.data.cells.calendar.zones import is_zone
from likely.data.names import by_folded_name, folded

Kind = Literal["number", "boolean", "time", "text", "empty"]
DateOrder = Literal["", "dmy", "mdy", "ymd"]
# "epoch": since 1970, in the unit that each number's size shows. "days": a spreadsheet's.
TimeUnit = Literal["", "epoch", "days", "s", "ms", "us", "ns"]


@record("data.column_format")
class ColumnFormat:
    """An empty text says that the history did not show."""

    kind: Kind = "empty"
    whole: bool = False  # only whole numbers; among names, 13001.0 is then 13001
    blank_words: list[str] = field(default_factory=list)  # this column's own, in lower case

    decimal: str = ""
    plain: bool = False  # digits and a point, and nothing else
    truths: bool = False  # yes and no are 1 and 0
    fractions: bool = False  # all lie between 0 and 1, so that 12% could mean 12 or 0.12
    unit: str = ""  # of the numbers that come out; others of its family are converted
    mixed_units: bool = False

    date_order: DateOrder = ""
    time_unit: TimeUnit = ""
    zone: str | None = None  # a named zone; "UTC" for offsets and epoch numbers; None if bare
    offsets: list[float] = field(default_factory=list)  # seconds from UTC, the commonest first
    shown_in: str = ""  # a zone that has those offsets at those times, for results
    bare_is_utc: bool = False  # else a time without an offset is on the zone's clock

    levels: list[str] = field(default_factory=list)  # the usual spelling of each category
    names_like_blanks: list[str] = field(default_factory=list)  # as NA is among regions

    def check(self) -> None:
        require(self.kind in get_args(Kind) and self.decimal in ("", ".", ","), "a column's format")
        require(self.date_order in get_args(DateOrder), "an order of day and month")
        require(self.time_unit in get_args(TimeUnit), "a unit of time")
        require(all(is_zone(zone) for zone in (self.zone, self.shown_in) if zone), "a time zone")
        require(self.zone != "UTC" or self.offsets, "a list of offsets")

    @cached_property
    def known_levels(self) -> frozenset[str]:
        return frozenset(self.levels)


@record("data.table_format")
class TableFormat:
    columns: list[str] = field(default_factory=list)  # every name at fit, in order
    formats: dict[str, ColumnFormat] = field(default_factory=dict)  # of those that were read
    point_is_usual: bool = True  # as it is not in a file with semicolons

    def check(self) -> None:
        require(all(type(f) is ColumnFormat for f in self.formats.values()), "a table's format")

    @cached_property
    def _by_folded_name(self) -> dict[str, str | None]:
        return by_folded_name([*dict.fromkeys([*self.columns, *self.formats])])

    def get(self, column: str) -> ColumnFormat | None:
        """Whatever the name's letter case and spaces. None for a column that showed nothing."""
        found = self.formats.get(column)
        if found is None and self.formats:
            found = self.formats.get(self._by_folded_name.get(folded(column)) or "")
        return None if found is None or found.kind == "empty" else found

    def dtypes(self, names: Iterable[str]) -> dict[str, pl.DataType]:
        """For a reader of text: the types of those of these columns that hold plain numbers."""
        formats = {name: self.get(name) for name in names}
        return {
            name: pl.Int64() if found.whole else pl.Float64()
            for name, found in formats.items()
            if found and found.kind == "number" and found.plain and found.decimal != ","
        }

    def including(self, formats: Mapping[str, ColumnFormat]) -> "TableFormat":
        """With these, in place of any of the same name."""
        return dataclasses.replace(self, formats={**self.formats, **formats}) if formats else self

    def without(self, columns: Collection[str]) -> "TableFormat":
        kept = {name: found for name, found in self.formats.items() if name not in columns}
        return dataclasses.replace(self, formats=kept)

    def renamed(self, names: Mapping[str, str]) -> "TableFormat":
        formats = {names[name]: found for name, found in self.formats.items() if name in names}
        return dataclasses.replace(self, columns=list(names.values()), formats=formats)
