"""The columns of several files, as those of one table."""

from collections import Counter

import polars as pl

from likely.data.formats.folders import File
from likely.data.formats.sheet import Sheet
from likely.data.names import by_folded_name, folded
from likely.errors import LikelyError, counted, listed


class Union:
    """A column that only some files have is blank in the others."""

    def __init__(self) -> None:
        self.records, self.options = False, set[str]()
        self._dtypes: dict[str, pl.DataType] = {}  # in the order in which the columns were met
        self._by_folded_name: dict[str, str | None] = {}
        self._partitions: dict[str, pl.DataType] = {}
        self._first: tuple[File, Sheet] | None = None
        self._files_having = Counter[tuple[str, ...]]()
        self._example: dict[tuple[str, ...], str] = {}

    def _names(self, sheet: Sheet) -> list[str]:
        """The table's names for a sheet's columns."""
        own = sheet.frame.columns
        if self._dtypes.keys() >= set(own):
            return own
        if self._takes_the_first_header(sheet):
            return list(self._dtypes)[: len(own)]
        unique = by_folded_name(own)
        return [
            column
            if column in self._dtypes or not unique[folded(column)]
            else self._by_folded_name.get(folded(column)) or column
            for column in own
        ]

    def _takes_the_first_header(self, sheet: Sheet) -> bool:
        """A log that was rotated or split has its header only once."""
        first = self._first[1] if self._first else sheet
        return first.named and not sheet.named and first.frame.width == sheet.frame.width

    def has_most_columns_of(self, sheet: Sheet) -> bool:
        own = sheet.frame.columns if self._takes_the_first_header(sheet) else self._names(sheet)
        return 2 * len(self._dtypes.keys() & own) > max(len(own), len(self._dtypes))

    def add_partitions(self, file: File) -> None:
        self._partitions |= dict.fromkeys(file.partitions, pl.String())

    def add(self, sheet: Sheet, file: File) -> None:
        own = self._names(sheet)
        self._first = self._first or (file, sheet)
        self.records |= sheet.records
        self.options.update(sheet.options)
        self.add_partitions(file)
        if not sheet.records:
            self._require_related(own, sheet, file)
            self._files_having[tuple(own)] += 1
            self._example.setdefault(tuple(own), file.name)
        if not self._dtypes.keys() >= set(own):
            for column, dtype in zip(own, sheet.frame.dtypes, strict=True):
                self._dtypes.setdefault(column, dtype)
            self._by_folded_name = by_folded_name(self._dtypes)

    def _require_related(self, own: list[str], sheet: Sheet, file: File) -> None:
        """Ratings and a catalogue in one folder are two tables, though they share an id."""
        assert self._first
        first, known = self._first[0], set(self._dtypes) or set(own)
        related = 2 * len(known.intersection(own)) > min(len(known), len(own))
        if (odd := known.symmetric_difference(own)) and not (related and sheet.named):
            raise LikelyError(
                f"{first.path} and {file.path} do not both have {listed(sorted(odd))}, so they "
                "are not parts of one table. Give one file, or a glob of those that are."
            )

    def notes(self) -> list[str]:
        lacking = {own: self._dtypes.keys() - own for own in self._files_having}
        if not (kinds := [own for own, columns in lacking.items() if columns]):
            return []
        columns = [c for c in self._dtypes if any(c in lacking[own] for own in kinds)]
        count = sum(self._files_having[own] for own in kinds)
        return [
            f"Not every file has {listed(columns)}. Read it as blank in {counted(count, 'file')} "
            f"(first: {self._example[kinds[0]]})."
        ]

    def renamed(self, sheet: Sheet) -> Sheet:
        if (names := self._names(sheet)) != sheet.frame.columns:
            sheet.frame.columns, sheet.named = names, True
            if sheet.no_header_note in sheet.notes:
                sheet.notes[sheet.notes.index(sheet.no_header_note)] = (
                    "The files that have no header are read under that of the first."
                )
        return sheet

    def completed(self, sheet: Sheet) -> Sheet:
        """With every column, in the table's order."""
        dtypes, frame = {**self._dtypes, **self._partitions}, sheet.frame
        if frame.columns != list(dtypes):
            own = frame.to_dict()
            sheet.frame = pl.DataFrame(
                [
                    own[name]
                    if name in own
                    else pl.Series(name, [], dtypes[name]).clear(len(frame))
                    for name in {**dtypes, **own}
                ]
            )
        return sheet
