"""The input of a fit as parts, each of which is reduced to statistics that merge."""

import copy
import os
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import islice
from typing import Any, Protocol, Self, TypeVar

from likely.data.batches import batches, can_be_read_again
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
        if whole or not isinstance(source, str | os.PathLike) or not can_be_read_again(source):
            self._only = as_table(source, formats=formats)
        elif len(first := list(islice(batches(source, formats=formats), 2))) == 1:
            self._only = first[0]

    @cached_property
    def sample(self) -> Table:
        return next(self.tables()).sample

    def read_as(self, formats: TableFormat) -> Self:
        parts = copy.copy(self)
        parts._formats = formats
        parts._only = None if self._only is None else self._only.read_as(formats)
        vars(parts).pop("sample", None)
        return parts

    def tables(self) -> Iterator[Table]:
        if self._only is not None:
            return iter([self._only])
        return batches(self._source, formats=self._formats)

    def fold(
        self, work: Callable[[Table, int], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        def results() -> Iterator[Result]:
            position = 0
            for table in self.tables():
                yield work(table, position)
                position += table.height

        return reduce(merge, results())
