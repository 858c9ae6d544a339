"""Any input as pieces in the order of time, with the measurements in the user's units."""

import dataclasses
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely.anomaly.columns.observations import Observations
from likely.anomaly.columns.schema import Schema
from likely.anomaly.settings import HOUR
from likely.data.table import Table
from likely.errors import LikelyError, counted

_CELLS_AT_ONCE = 4_000_000
_ROWS_TO_A_MARK = 1000  # one time in so many is kept in memory, to cut the pieces by
_AHEAD = 15 * HOUR  # no zone's clock is so far ahead of UTC
_LEAP, _LEAP_STEPS = HOUR, 12
EARLIEST = -6e10  # seconds; about the year 70


def observed(schema: Schema, table: Table) -> Observations:
    values = schema.values(table)
    rows = schema.read(table, values)
    if schema.often_infinite:
        values = np.where(
            np.isinf(values) & np.isin(schema.measurements, schema.often_infinite), np.nan, values
        )
    return dataclasses.replace(rows, numbers=values)


def instants(rows: Observations) -> Floats:
    assert rows.times is not None
    return rows.times[:, 0]


def in_order(rows: Observations, since: float = EARLIEST) -> Observations:
    """Without the rows that have no time, or one before `since`."""
    times = instants(rows)
    if len(times) and times[0] >= since and (times[1:] >= times[:-1]).all():
        return rows
    kept = np.flatnonzero(times >= since)
    return rows.take(kept[np.argsort(times[kept], kind="stable")])


def count_untimed(rows: Observations) -> int:
    return int(np.count_nonzero(~(instants(rows) >= EARLIEST)))


def untimed_notes(count: int) -> list[str]:
    return [f"Skipped {counted(count, 'row')} without a time."] if count else []


def as_frame(rows: Observations) -> pl.DataFrame:
    assert rows.times is not None
    parts = [*rows.times.T, *rows.numbers.T, *rows.categories]
    parts += [] if rows.groups is None else [rows.groups]
    return pl.DataFrame([pl.Series(str(k), part) for k, part in enumerate(parts)])


def from_frame(frame: pl.DataFrame, schema: Schema) -> Observations:
    texts = frame.get_columns()[2 + len(schema.measurements) :]
    numbers = frame[:, : 2 + len(schema.measurements)].to_numpy()
    groups = texts.pop() if schema.by else None
    return Observations(numbers[:, 2:], texts, groups, numbers[:, :2])


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="likely-") as folder:
            yield Path(folder)
    except OSError as error:
        raise LikelyError(
            f"Cannot keep the rows in {tempfile.gettempdir()} while they are put in order: "
            f"{error}. Free some space there, or set TMPDIR to another folder."
        ) from error


def _merged(schema: Schema, batches: Iterable[Observations]) -> Iterator[Observations]:
    """An external sort: each batch waits on disk in its own order, and is read back in slices."""
    with _scratch_folder() as folder:
        marks: dict[Path, tuple[Floats, float]] = {}
        for number, rows in enumerate(filter(len, batches)):
            path = folder / str(number)
            as_frame(rows).write_parquet(path, compression="lz4", row_group_size=10_000)
            marks[path] = instants(rows)[::_ROWS_TO_A_MARK].copy(), instants(rows)[-1]
        every = np.sort(np.concatenate([[], *(some for some, _ in marks.values())]))
        size = max(_CELLS_AT_ONCE // _ROWS_TO_A_MARK // (len(schema.needed) + 2), 1)
        cuts = np.unique(every[::size]).tolist()
        for start, stop in zip(cuts, [*cuts[1:], np.inf], strict=False):
            paths = [
                path for path, (some, last) in marks.items() if some[0] < stop and last >= start
            ]
            scans = (pl.scan_parquet(path, glob=False) for path in paths)
            slices = [
                scan.filter(pl.col("0").is_between(start, stop, "left")).collect() for scan in scans
            ]
            yield in_order(from_frame(pl.concat(slices, how="vertical_relaxed"), schema))


def pieces_of(
    schema: Schema, tables: Iterable[Table], notes: list[str], since: float = EARLIEST
) -> Iterator[Observations]:
    """With a time column, every table has been read by the first piece, so no bad cell is left.

    Without one, a row's time is its position.
    """

    def batches() -> Iterator[Observations]:
        first = untimed = 0
        for table in tables:
            if table.height:
                rows = observed(schema, table)
                if rows.times is None:
                    positions = np.arange(first, first + len(rows), dtype=float)
                    rows = dataclasses.replace(rows, times=np.column_stack([positions] * 2))
                first += len(rows)
                untimed += int(count_untimed(rows))
                yield in_order(rows, since)
            notes.extend(note for note in table.notes if note not in notes)
        notes.extend(untimed_notes(untimed))

    rest = batches()
    ahead = list(islice(rest, 2))
    every = chain(ahead, rest)
    return _merged(schema, every) if len(ahead) > 1 and schema.clock else filter(len, every)


def plausible_rows(times: Floats, latest: float, step: float) -> int:
    """How many come before a leap into the future. One such row would make all later ones late."""
    limit = time.time() + _AHEAD
    if times[-1] <= limit or not -np.inf < latest <= limit:
        return len(times)
    first = int(times.searchsorted(limit, "right"))
    leap = times[first] - max(latest, times[first - 1] if first else latest)
    return first if leap > max(_LEAP, _LEAP_STEPS * step) else len(times)
