"""The events that folds have taken out of the journal, as Parquet files in the history folder.

A file is named for the first position in it. Only the holder of the fold's lock may use these.
"""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from likely._atomic import replacing

_FILE_ROWS = 250_000  # a fold rewrites the last file, and erasing a user those that name them


class Archive:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("events-*.parquet"))

    def _write(self, events: pl.DataFrame, file: Path) -> None:
        with replacing(file) as draft, draft.open("wb") as out:
            events.write_parquet(out, statistics=False)

    def parts(self, folded: int) -> list[pl.LazyFrame]:
        """Rows past `folded` are those of a fold that was cut short. The journal has them."""
        scans = (pl.scan_parquet(file, glob=False) for file in self._files())
        return [scan.filter(pl.col("position") <= folded) for scan in scans]

    def append(self, events: pl.DataFrame, folded: int) -> None:
        for draft in self._folder.glob(".events-*.part"):  # of a fold that was killed
            draft.unlink()
        if not events.height:
            return
        file = self._folder / f"events-{folded + 1:015}.parquet"
        if files := self._files():
            last = pl.read_parquet(files[-1], glob=False).filter(pl.col("position") <= folded)
            if last.height < _FILE_ROWS:
                events, file = pl.concat([last, events], how="diagonal"), files[-1]
        self._write(events, file)

    def erase(self, erased: Callable[[pl.DataFrame], pl.Series]) -> None:
        """Without the rows for which `erased` is true."""
        for file in self._files():
            events = pl.read_parquet(file, glob=False)
            if (gone := erased(events)).any():
                self._write(events.filter(~gone), file)
