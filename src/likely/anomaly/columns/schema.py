"""Which column is what, and how a table becomes observations."""

from dataclasses import field
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely._model.records import record, require
from likely.anomaly.columns.clock import Clock
from likely.anomaly.columns.observations import Observations
from likely.anomaly.columns.transforms import Transform
from likely.data.cells.calendar.zones import as_datetimes
from likely.data.cells.formats import ColumnFormat, TableFormat
from likely.data.table import Remedy, Table
from likely.errors import LikelyError, counted, listed, option

KEY_SEPARATOR = "\x1f"  # between the parts of a group's key; no cell holds it

Role = Literal[
    "measurement", "category", "id", "free_text", "date", "empty", "ignored", "label",
    "unused_category",
]  # fmt: skip
_ROLES_IN_WORDS = {
    "free_text": "free text",
    "label": "the label",
    "unused_category": "category: not for a Gaussian",
}


def role_in_words(column: str, role: Role) -> str:
    return f"{column} ({_ROLES_IN_WORDS.get(role, role)})"


def ignore_remedy(column: str) -> str:
    return f"Correct it, or leave the column out with {option('ignore', [column])}."


def group_cells(table: Table, column: str) -> pl.Series:
    """In one spelling, like a category; but, like an id, NA is a name and no blank."""
    cells = table.labels(column)
    return cells.zip_with(cells.is_not_null(), table.texts(column)) if cells.null_count() else cells


def _input(table: Table, column: str, form: ColumnFormat) -> pl.Series:
    """A feature's input in the type that it had at fit; a time on the history's own clock."""
    if form.kind == "time":
        return as_datetimes(column, table.clock(column, form)[1])
    if form.kind == "boolean":
        return pl.Series(table.numbers([column])[:, 0], nan_to_null=True) > 0
    if form.kind == "text" and table.cells(column).dtype != pl.Time:
        return table.labels(column, form)
    return table.typed([column]).to_series()


@record("anomaly.feature")
class Feature:
    name: str
    expression: str
    numbers: list[str]  # the columns that it reads as numbers
    others: dict[str, ColumnFormat]  # and those that it reads as text, truths or times

    def values(self, table: Table, names: dict[str, str]) -> Floats:
        from likely.data.expressions import evaluate

        cells = table.numbers([names.get(c, c) for c in self.numbers])
        frame = [pl.Series(c, cells[:, j], nan_to_null=True) for j, c in enumerate(self.numbers)]
        frame += [_input(table, names.get(c, c), form).alias(c) for c, form in self.others.items()]
        result = evaluate(self.expression, pl.DataFrame(frame), f"the feature {self.name}")
        if not (result.dtype.is_numeric() or result.dtype in (pl.Boolean, pl.Null)):
            raise LikelyError(
                f"The feature {self.name} = {self.expression} gives {result.dtype}, not numbers. "
                "Write a sum, a ratio or a condition."
            )
        return result.cast(pl.Float64).to_numpy()


@record("anomaly.schema")
class Schema:
    inputs: list[str]  # the history's columns in their own order, without the label
    named: bool
    columns: list[str]  # those that hold measurements
    features: list[Feature]
    transforms: dict[str, Transform]
    often_infinite: list[str]  # so often in the history that infinity counts as a blank
    categories: list[str]
    by: list[str]
    clock: Clock | None
    carried: dict[str, Role]  # what each column that is not modelled was taken for
    formats: TableFormat
    metric: tuple[str, str] | None = None  # a long table's columns for the name and the value
    counters: list[str] = field(default_factory=list)  # only `watch` can tell their rates

    def check(self) -> None:
        require(set(self.carried.values()) <= set(get_args(Role)), "a column's role")

    @cached_property
    def measurements(self) -> list[str]:
        return self.columns + [feature.name for feature in self.features]

    @cached_property
    def needed(self) -> list[str]:
        """The columns that a table must have to be scored."""
        read = {c for feature in self.features for c in [*feature.numbers, *feature.others]}
        read |= {*self.columns, *self.categories, *self.by}
        read |= {self.clock.column} if self.clock else set()
        return [c for c in self.inputs if c in read] + sorted(read - set(self.inputs))

    def names_in(self, table: Table) -> dict[str, str]:
        """Where one side has no names, columns are matched by their position."""
        if table.named and (self.named or table.records or table.find(self.needed[0])):
            return {}
        for own in (self.inputs, self.needed):
            if len(own) == len(table.columns):
                return {} if own == table.columns else dict(zip(own, table.columns, strict=True))
        raise LikelyError(
            f"X has {len(table.columns)} features, but AnomalyDetector is expecting "
            f"{len(self.inputs)} features as input. Give {counted(len(self.inputs), 'column')} "
            f"in the order {listed(self.inputs)}, or a table with these names."
        )

    def values(self, table: Table, remedy: Remedy | None = None) -> Floats:
        """The measurements in the user's units."""
        names = self.names_in(table)
        if not (names or table.records or table.columns == self.inputs):
            table.require(self.needed)
        table = table.read_as(self.formats.renamed(names)) if names else table
        own = [names[column] for column in self.columns] if names else self.columns
        cells = table.numbers(own, remedy=remedy)
        if not self.features:
            return cells
        return np.column_stack([cells, *(f.values(table, names) for f in self.features)])

    def transformed(self, values: Floats) -> Floats:
        if not (self.transforms or self.often_infinite or self.counters):
            return values
        numbers = np.array(values, order="F")
        for j, name in enumerate(self.measurements):
            if name in self.often_infinite:
                numbers[np.isinf(values[:, j]), j] = np.nan
            if name in self.counters:
                numbers[~np.isnan(values[:, j]), j] = 0
            if name in self.transforms:
                numbers[:, j] = self.transforms[name](numbers[:, j])
        return numbers

    def read(self, table: Table, values: Floats | None = None) -> Observations:
        names = self.names_in(table)
        numbers = self.transformed(self.values(table) if values is None else values)
        table = table.read_as(self.formats.renamed(names)) if names else table
        labels = [table.labels(names.get(c, c)) for c in self.categories]
        keys = [group_cells(table, names.get(c, c)).alias(c) for c in self.by]
        if len(keys) > 1:
            key = pl.concat_str(pl.all().fill_null(""), separator=KEY_SEPARATOR)
            keys = [pl.DataFrame(keys).select(key).to_series()]
        clock = self.clock
        times = clock.read(table, names.get(clock.column, clock.column)) if clock else None
        return Observations(numbers, labels, keys[0] if keys else None, times)
