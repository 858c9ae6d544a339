"""The input of a fit as parts, each of which is reduced to statistics that merge."""

import copy
import os
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from typing import Any, Protocol, Self, TypeVar

from likely.data.batches import Pass, can_be_read_again
from likely.data.cells.formats import TableFormat
from likely.data.table import Table, as_table

Result = TypeVar("Result")


class Parts(Protocol):
    @property
    def sample(self) -> Table:
        """Rows from all over the input, which show what each column holds."""

    def read_as(self, formats: TableFormat) -> Self:
        """The same parts, each of which is read by these formats."""

    def fold(
        self, work: Callable[[Table, int], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """`work(table, position of its first row)` for every part, merged in their order."""


class LocalParts:
    """A table in memory, or files that are read again for each pass."""

    def __init__(self, source: Any, formats: TableFormat | None = None, whole: bool = False):
        self._source, self._formats, self._only = source, formats, None
        self._begun: Pass | None = None  # whatever comes first goes on with it
        if whole or not isinstance(source, str | os.PathLike) or not can_be_read_again(source):
            self._only = as_table(source, formats=formats)
        elif len((first := self._pass()).looked_ahead()) == 1:
            self._only = next(first.tables())
        else:
            self._begun = first

    def _pass(self) -> Pass:
        begun, self._begun = self._begun, None
        return begun or Pass(os.fspath(self._source), self._formats)

    @cached_property
    def sample(self) -> Table:
        if self._only is None and self._formats is None:
            return self._pass().sample()
        return next(self.tables()).sample

    def read_as(self, formats: TableFormat) -> Self:
        parts = copy.copy(self)
        parts._formats, parts._begun = formats, None
        parts._only = None if self._only is None else self._only.read_as(formats)
        vars(parts).pop("sample", None)
        return parts

    def tables(self) -> Iterator[Table]:
        if self._only is not None:
            return iter([self._only])
        return self._pass().tables(None if self._formats else lambda: self.sample)

    def fold(
        self, work: Callable[[Table, int], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        def results() -> Iterator[Result]:
            position = 0
            for table in self.tables():
                yield work(table, position)
                position += table.height

        return reduce(merge, results())
