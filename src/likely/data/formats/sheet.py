"""What every format is read into."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from likely.data.frames.sources import Rows
from likely.errors import LikelyError, counted, listed

FILE_STEP = 2**40  # more lines than any file has
SHORT_ROW = "short row"  # of the odd lines, the only ones that are kept
_MOST_NOTES = 12  # a folder may have the same to say of each of a thousand files


@dataclass
class Sheet:
    """Cells read from a file, with the number of the line that each row starts on."""

    frame: pl.DataFrame
    lines: Rows
    notes: list[str] = field(default_factory=list)
    unit: str = "line"
    named: bool = True
    from_text: bool = True
    records: bool = False
    point_is_usual: bool = True
    files: Sequence[str] = ()  # if several: a line's number is then FILE_STEP * file + line
    no_header_note: str | None = None  # the one of the notes that says so, if it was a guess
    odd_lines: dict[str, Rows] = field(default_factory=dict)  # by what they are; not yet noted
    options: Collection[str] = ()  # those of `Reading` that its format has a use for

    @classmethod
    def of_frame(cls, frame: pl.DataFrame, first: int = 1) -> "Sheet":
        """Cells that have their own types, in rows that are numbered from `first`."""
        return cls(frame, np.arange(first, first + frame.height), unit="row", from_text=False)

    def name_as_at_fit(self, names: list[str], source: str) -> None:
        """Rows without a header, as `tail` gives them, take these names if they are as many."""
        if len(set(names)) != self.frame.width or names[0] in ("", "x1"):
            return
        self.frame.columns, self.named = names, True
        if self.no_header_note in self.notes:
            self.notes[self.notes.index(self.no_header_note)] = (
                f"{source} has no header, so its columns are taken to be {listed(names)}, "
                "as at fit."
            )

    def noted(self, name: str) -> "Sheet":
        """With a note for each kind of odd line. `name` is the source's."""
        for what, lines in self.odd_lines.items():
            file, line = divmod(int(lines[0]), FILE_STEP)
            first = f"{self.files[file]}, " if self.files else ""
            first += f"{self.unit} {line}"
            if what == SHORT_ROW:
                self.notes.append(
                    f"{name} has {counted(len(lines), 'row')} with fewer cells than the header "
                    f"(first: {first}). The last cells are read as blank."
                )
            else:
                where = f"first: {first}" if len(lines) > 1 else first
                self.notes.append(f"Skipped {counted(len(lines), what)} in {name} ({where}).")
        self.odd_lines = {}
        return self


def stacked(sheets: Sequence[Sheet], name: str) -> Sheet:
    """One under another, with every column that any of them has."""
    if len(sheets) == 1:
        return sheets[0]
    try:
        frames = [sheet.frame for sheet in sheets]
        alike = len({(*frame.columns, *map(repr, frame.dtypes)) for frame in frames}) == 1
        frame = pl.concat(frames, how="vertical" if alike else "diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise LikelyError(
            f"The parts of {name} store {listed(_of_mixed_types(sheets))} in types that do not "
            "go together. Export them alike."
        ) from error
    notes = list(dict.fromkeys(note for sheet in sheets for note in sheet.notes))
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"There is more of the kind to say: {len(notes):,} notes in all."]
    kinds = dict.fromkeys(what for sheet in sheets for what in sheet.odd_lines)
    return replace(
        sheets[0],
        frame=frame,
        lines=np.concatenate([sheet.lines for sheet in sheets]),
        notes=notes,
        from_text=any(sheet.from_text for sheet in sheets),
        records=any(sheet.records for sheet in sheets),
        odd_lines={
            what: np.concatenate([s.odd_lines[what] for s in sheets if what in s.odd_lines])
            for what in kinds
        },
    )


def _of_mixed_types(sheets: Sequence[Sheet]) -> list[str]:
    types: dict[str, set[pl.DataType]] = {}
    for sheet in sheets:
        for column, dtype in sheet.frame.schema.items():
            types.setdefault(column, set()).add(dtype)
    return [column for column, found in types.items() if len(found) > 1]
