"""What every format is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from likely.data.frames.sources import Rows
from likely.errors import listed

FILE_STEP = 2**40  # more lines than any file has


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
