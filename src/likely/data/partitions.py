"""The input of a fit as parts, each of which is reduced to statistics that merge."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import islice
from typing import Any, Protocol, TypeVar

from likely.data.batches import batches
from likely.data.table import Table, as_table

Result = TypeVar("Result")


class Parts(Protocol):
    @property
    def share(self) -> float:
        """Of all rows, if the first table is a random sample; else 1."""

    def tables(self) -> Iterator[Table]:
        """At least one table that shows what the columns hold."""

    def fold(
        self, work: Callable[[Table, int], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """`work(table, position of its first row)` for every part, merged in their order."""


class LocalParts:
    """A table in memory, or files that are read again for each pass."""

    share = 1.0

    def __init__(self, source: Any, learned: Mapping[str, str] | None = None, whole: bool = False):
        self._source, self._learned, self._only = source, learned, None
        if whole or not isinstance(source, str | os.PathLike) or not _can_be_read_again(source):
            self._only = as_table(source, learned=learned)
        elif len(first := list(islice(batches(source, learned=learned), 2))) == 1:
            self._only = first[0]

    def tables(self) -> Iterator[Table]:
        if self._only is not None:
            return iter([self._only])
        return batches(self._source, learned=self._learned)

    def fold(
        self, work: Callable[[Table, int], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        def results() -> Iterator[Result]:
            position = 0
            for table in self.tables():
                yield work(table, position)
                position += table.height

        return reduce(merge, results())


def _can_be_read_again(path: str | os.PathLike[str]) -> bool:
    is_pipe = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH110, PTH112, PTH113
    return os.fspath(path) != "-" and not is_pipe
