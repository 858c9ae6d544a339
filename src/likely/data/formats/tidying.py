"""Rows and columns of a sheet that hold no data: blanks, totals, remarks and row numbers."""

import numpy as np
import polars as pl

from likely.data.formats.header import RULE, Layout, Row
from likely.data.formats.sheet import Sheet
from likely.data.frames.sources import Rows
from likely.errors import counted

_TOTAL = r"(?i)^\s*((grand )?totals?|sum|summe|gesamt|average|mean)\b[\s:]*(\(.*\))?$"
_SUBTOTAL = r"(?i)^\s*sub-?totals?[\s:]*$"


def _rows_to_skip(frame: pl.DataFrame, header: Row | None, last: bool) -> dict[str, Rows]:
    """Rows that hold no data, by what they are. Only few are looked at in full."""
    first, final = pl.nth(0), pl.nth(-1)
    repeats = pl.lit(False)
    if header is not None:
        index = next((i for i, cell in enumerate(header) if cell), 0)
        repeats = pl.nth(index) == header[index]
    at_the_end = pl.int_range(pl.len()) >= (frame.height - 5 if last else frame.height)
    suspect = (
        final.is_null()
        | first.is_null()
        | first.str.contains("^([ =]|--|[Ss](ub|UB))")
        | repeats
        | at_the_end
    )
    rows = frame.select(pl.arg_where(suspect)).to_series().to_numpy().astype(np.intp)
    if not len(rows):
        return {}
    chosen = frame[rows]
    if frame.width > len(
        rows
    ):  # an expression costs more for each column than Python for each cell
        counts = [sum(1 for cell in row if cell and cell.strip()) for row in chosen.iter_rows()]
        count = pl.lit(pl.Series(counts))
    else:
        count = pl.sum_horizontal(pl.all().str.strip_chars().fill_null("") != "")
    alone = (count == 1) & (frame.width > 1) & first.is_not_null()
    same = [pl.nth(i).fill_null("") == cell for i, cell in enumerate((header or [])[:20])]
    start = pl.nth(range(min(3, frame.width)))
    most = pl.nth(range(min(30, frame.width)))
    # Three blanks that are each written "-" are no ruled line.
    dashes = pl.any_horizontal(start.str.contains("[-=]{3}")) & (frame.width > 1)
    remark = r"\pL.*\s|\s.*\pL" if frame.width > 2 else r"^\s*\(?[0-9]+ rows?\b"
    found = chosen.select(
        empty=count == 0,
        header=pl.all_horizontal(same) if same else pl.repeat(False, pl.len()),
        comment=alone & first.str.contains("^(#|//)"),
        rule=dashes & pl.concat_str(most, ignore_nulls=True).str.contains(RULE),
        subtotal=pl.coalesce(start).str.contains(_SUBTOTAL),
        total=pl.coalesce(start).str.contains(_TOTAL),
        remark=alone & first.str.contains(remark),
    )
    flags = {series.name: series.fill_null(False).to_numpy() for series in found}
    # Totals and remarks count only in an unbroken run at the very end.
    spare = np.logical_or.reduce(list(flags.values()))
    at_end = rows == np.arange(frame.height - len(rows), frame.height)
    ending = np.logical_and.accumulate((spare & at_end)[::-1])[::-1] & last
    if (flags["total"] & ending).any():
        earlier = frame.head(frame.height - int(ending.sum())).tail(1000)
        if earlier.select(pl.any_horizontal(pl.nth(0).str.contains(_TOTAL)).any()).item():
            flags["total"] = np.zeros_like(ending)  # here it is a category like any other
    return {
        "empty row": rows[flags["empty"]],
        "repeated header": rows[flags["header"]],
        "comment": rows[flags["comment"]],
        "ruled line": rows[flags["rule"]],
        "subtotal": rows[flags["subtotal"]],
        "totals row": rows[flags["total"] & ending],
        "closing remark": rows[flags["remark"] & ending & ~flags["comment"] & ~flags["total"]],
    }


def tidy(frame: pl.DataFrame, lines: Rows, layout: Layout, name: str, last: bool = True) -> Sheet:
    """The rows under the header without those that hold no data. `last`: the file ends here."""
    notes, keep = [], np.ones(frame.height, bool)
    for what, rows in _rows_to_skip(frame, layout.header, last).items():
        if len(rows):
            keep[rows] = False
            where = f"{'first: ' * (len(rows) > 1)}line {lines[rows[0]]}"
            notes.append(f"Skipped {counted(len(rows), what)} in {name} ({where}).")
    if not keep.all():
        frame, lines = frame.filter(keep), lines[keep]
    named = layout.header is not None
    return Sheet(frame, lines, notes, named=named, no_header_note=layout.no_header_note)


def spare_columns(frame: pl.DataFrame, layout: Layout, name: str) -> tuple[list[str], list[str]]:
    """Columns without a name that are empty or only number the rows; and a note on the latter."""
    if layout.header is None:
        return [frame.columns[-1]] * (frame.width > 1 and not frame[:, -1].count()), []
    unnamed = [c for c, cell in zip(frame.columns, layout.header, strict=True) if not cell.strip()]
    spare = [column for column in unnamed if not frame[column].count()]
    if frame.columns[0] in set(unnamed) - set(spare) and frame.width > 1:
        numbers = frame[:, 0].cast(pl.UInt64, strict=False)
        if not numbers.null_count() and numbers.is_unique().all():
            note = f"Skipped the first column of {name}: it has no name, and numbers the rows."
            return [frame.columns[0], *spare], [note]
    return spare, []
