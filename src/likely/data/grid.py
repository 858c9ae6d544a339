"""A table's cells as they came: its columns by name, and each row's place in the input."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import polars as pl

from likely.data.cells.formats import TableFormat
from likely.data.formats.sheet import FILE_STEP
from likely.data.frames.sources import Rows, Source, to_kind
from likely.data.names import by_folded_name, folded, lacking
from likely.data.options import CellError
from likely.errors import LikelyError, listed

Remedy = Callable[[str], str]  # given a column, the sentence that ends an error about its cell


class Grid:
    name = "the table"
    named = True  # False for arrays and files without a header
    records = False  # a missing key is a blank, not a missing column
    _lines: Rows | None = None
    _files: Sequence[str] = ()
    _unit = "row"

    def __init__(self, source: Source, saved: TableFormat | None) -> None:
        self.notes: list[str] = []
        self._saved = saved
        self._hold(source)

    def _hold(self, source: Source) -> None:
        self._source, self.columns, self.height = source, source.columns, source.height
        self._known = {*source.columns, *source.hidden}

    def __len__(self) -> int:
        return self.height

    def __repr__(self) -> str:
        return f"<Table {self.name}: {self.height:,} rows of {listed(self.columns)}>"

    @property
    def frame(self) -> pl.DataFrame:
        """A text file's columns are String, as written, but for numbers that a model expects."""
        return self._source.frame

    @property
    def has_time_index(self) -> bool:
        """One without a name."""
        return self._source.has_time_index

    def place(self, row: int) -> str:
        """`history.csv, line 412`; or `row 17`, counted from 0 as Python does."""
        file, number = divmod(row if self._lines is None else self._lines[row], FILE_STEP)
        name = self._files[file] if self._files else self.name
        return f"row {number}" if name == Grid.name else f"{name}, {self._unit} {number}"

    @contextmanager
    def _placing(self, column: str, remedy: Remedy | None = None) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise error.placed(self.place(error.row), self.cells(column), remedy) from None

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def find(self, name: str) -> str | None:
        """The column with this name, else the only one that differs in letter case or spaces."""
        if name in self._known:
            return name
        match = self._by_folded_name.get(folded(name))
        both_at_fit = match and self._saved and {name, match} <= {*self._saved.columns}
        return None if both_at_fit else match

    @cached_property
    def _by_folded_name(self) -> dict[str, str | None]:
        return by_folded_name(self._known)

    def require(self, names: Iterable[str]) -> list[str]:
        """The table's own names for these columns."""
        names = list(names)
        found = [column for name in names if (column := self.find(name)) is not None]
        if len(found) < len(names):
            missing = [str(name) for name in names if self.find(name) is None]
            table = "The table" if self.name == Grid.name else self.name
            raise lacking(table, missing, self.columns, found)
        return found

    def _own(self, column: str) -> str | None:
        """None for a key that the records lack."""
        if column in self._known:
            return column
        return self.find(column) if self.records else self.require([column])[0]

    def cells(self, column: str) -> pl.Series:
        """One column, in its own type."""
        if (own := self._own(column)) is None:
            return pl.Series(column, [None] * self.height, pl.String)
        if own == "*" or (own[:1], own[-1:]) == ("^", "$"):
            raise LikelyError(f"The column name {own} reads as a pattern. Rename it.")
        return self._source.cells(own)

    def like(self, frame: pl.DataFrame) -> Any:
        """A result as the caller's kind of frame: Polars for a path or an array."""
        return to_kind(frame, self._source.kind)
