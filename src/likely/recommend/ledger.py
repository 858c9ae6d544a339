"""Events as a journal keeps them: by role, typed, and whole in themselves.

So the events of many requests make one table for `update`, whatever names and formats each had,
and still do after a refit.
"""

import copy
import re
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely.data.cells.categories import as_text
from likely.data.cells.formats import ColumnFormat
from likely.data.cells.identifiers import LIKE_BLANKS, NULLS
from likely.data.cells.times import shown
from likely.data.table import Table
from likely.errors import LikelyError, listed, warn
from likely.recommend.inputs.cleaning import events_of
from likely.recommend.inputs.events import DAY, LARGEST_VALUE, UNDATED, are_dates
from likely.recommend.inputs.header.columns import Columns, is_flag
from likely.recommend.inputs.origin import events_after, later_rows
from likely.recommend.inputs.reading import Rows
from likely.recommend.recommender import Recommender

# A time is in microseconds since 1970.
SCHEMA = pl.Schema(
    dict.fromkeys(Columns._fields, pl.String) | {"rating": pl.Float32, "time": pl.Int64}
)

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_NO_IDS = NULLS | LIKE_BLANKS | {""}
_EPOCH_SECONDS = range(10**9, 4 * 10**9)  # 2001 to 2096
_PLAIN_TIME = re.compile(
    r"20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?", re.ASCII
)
_AHEAD = 2 * DAY  # more than any two clocks differ, by their zones or by accident
_LIVE = 30 * DAY  # a history that ends longer ago is a replay, whose "now" is its own last event
_REPLAY_AHEAD = 366 * DAY  # and which may lie in the future, as made-up data does


def changeable_copy(recommender: Recommender) -> Recommender:
    """Its updates leave the original as it is, and it starts with the original's indexes."""
    own = copy.copy(recommender)
    own._kept = recommender._answers()
    return own


class Ledger:
    def __init__(self, recommender: Recommender) -> None:
        self._state = recommender._fitted
        self._origin = origin = self._state.origin
        self.columns = {r: name for r, name in zip(SCHEMA, origin.columns, strict=True) if name}
        if is_flag(self.columns.get("event", "")):  # the flag's cells have become kinds
            self.columns["event"] = "event"
        self._usual_kind = origin.vocabulary.names[origin.vocabulary.usual]
        self._roles = {role: role for role in self.columns if role not in origin.left_out}
        self._roles |= {name: role for role, name in self.columns.items()}
        self._has_plain_rows = len(set(self.columns.values())) == len(self.columns)
        self._clock = origin.formats.get(self.columns.get("time", "")) or ColumnFormat()
        self.latest, scale = self._state.timeline.now, self._state.scale
        ends = (-LARGEST_VALUE, LARGEST_VALUE) if scale.implicit else (scale.lowest, scale.highest)
        self._lowest, self._highest = ends

    @property
    def first_date(self) -> int | None:
        """Of the fit's events."""
        times = self._state.history.runs[0]["time"]
        return int(times[times != UNDATED].min()) if are_dates(times) else None

    def _time_limit(self, now: int) -> int:
        return self.latest + _REPLAY_AHEAD if self.latest > now + _AHEAD else now + _AHEAD

    def _time_of_undated(self, now: int) -> int | None:
        return now if "time" in self.columns and abs(now - self.latest) < _LIVE else None

    def checked(self, table: Table, now: int) -> pl.DataFrame:
        """The table's events. A row that `update` would set aside or warn of is an error here."""
        rows = later_rows(self._origin, table)
        events = self._frame(rows)
        for role in ("user", "time", "event"):  # an export may give these on one line of an order
            shared = pl.col(role).drop_nulls().first().over("order")
            of_order = pl.when(pl.col("order").is_not_null()).then(shared)
            events = events.with_columns(pl.col(role).fill_null(of_order))
        self._refuse_bad_rows(events, table, now)
        for note in events_after(self._origin, rows, self._state.items).notes:
            warn(note)
        if unknown := [name for name in rows.unused if name not in self._origin.unused]:
            warn(f"Left out {listed(unknown)}, which the model has no use for.")
        return events.with_columns(
            pl.col("time").fill_null(pl.lit(self._time_of_undated(now), pl.Int64)),
            pl.col("event").fill_null(
                self._usual_kind if "event" in self.columns else pl.lit(None)
            ),
        )

    def _frame(self, rows: Rows) -> pl.DataFrame:
        blank = pl.repeat(None, len(rows.values), eager=True)
        cells = dict.fromkeys(SCHEMA, blank)
        for role, (ids, codes) in rows.coded.items():
            cells[role] = as_text(ids).extend_constant(None, 1).gather(codes)
        if rows.columns.rating:
            cells["rating"] = pl.Series(rows.values).fill_nan(None)
        if rows.times is not None:
            cells["time"] = pl.Series(rows.times).replace(UNDATED, None)
        return pl.DataFrame(cells).cast(SCHEMA)

    def _refuse_bad_rows(self, events: pl.DataFrame, table: Table, now: int) -> None:
        names, rating = self.columns, events["rating"]
        low, high = np.float32(self._lowest), np.float32(self._highest)
        faults = {
            f"{names['user']} is blank": events["user"].is_null() & events["order"].is_null(),
            f"{names['item']} is blank": events["item"].is_null(),
            f"{names.get('rating')} is not from {low:g} to {high:g}": (rating < low)
            | (rating > high),
            f"{names.get('time')} lies in the future": events["time"] > self._time_limit(now),
        }
        if not self._origin.implicit:
            faults[f"{names['rating']} is blank"] = rating.is_null() & events["event"].is_null()
        for cause, is_bad in faults.items():
            if len(rows := is_bad.arg_true()):
                raise LikelyError(f"{table.place(rows[0])}: {cause}. Correct it, and send again.")

    def plain(self, row: dict[str, Any], now: int) -> dict[str, Any] | None:
        """What `checked` gives for a row that can be read in one way only; else None.

        It takes a few microseconds, where a table of one row takes a millisecond.
        """
        event: dict[str, Any] = {}
        for name, cell in row.items():
            role = self._roles.get(name)
            if role is None or role in event or (cell := self._plain_cell(role, cell, now)) is None:
                return None
            event[role] = cell
        if "user" not in event or "item" not in event or not self._has_plain_rows:
            return None
        if "rating" not in event and not self._origin.implicit:
            return None
        if "event" in self.columns:
            event.setdefault("event", self._usual_kind)
        if "time" not in event:
            event["time"] = self._time_of_undated(now)
        return event

    def _plain_cell(self, role: str, cell: Any, now: int) -> Any:
        if role == "rating":
            fits = type(cell) in (int, float) and self._lowest <= cell <= self._highest
            return float(cell) if fits and (cell or not self._origin.implicit) else None
        if role == "time":
            instant = _instant(cell, self._clock)
            return instant if instant is not None and instant <= self._time_limit(now) else None
        if type(cell) is int and abs(cell) < LARGEST_VALUE:
            cell = str(cell)
        if type(cell) is not str:
            return None
        if role == "event":
            return cell if cell in self._origin.vocabulary.names else None
        may_change = cell.endswith(".0") or "e+" in (lower := cell.lower()) or lower in _NO_IDS
        return cell if cell.isprintable() and not may_change else None

    def table(self, events: pl.DataFrame) -> pl.DataFrame:
        """Under the fitted names, for `update` or a fit."""
        columns = dict(self.columns)
        if "event" not in columns and events["event"].count():
            columns["event"] = "event"
        instants = events["time"].cast(pl.Float64).to_numpy()
        cells = events.with_columns(shown("time", instants, self._clock))
        roles = {name: role for role, name in reversed(columns.items())}  # an order may be the user
        return pl.DataFrame({name: cells[roles[name]] for name in columns.values()})

    def export(self, events: pl.DataFrame, came_at: pl.Series) -> pl.DataFrame:
        """As `table`, with no blank that a fit would have to guess at."""
        rating = events["rating"].fill_null(1) if self._origin.implicit else events["rating"]
        if (rating == rating.round()).all():
            rating = rating.cast(pl.Int64)
        return self.table(events.with_columns(rating, events["time"].fill_null(came_at)))

    def user_id(self, text: str) -> str:
        """As the model writes it, since 13001.0 may be 13001."""
        users = self._state.users
        number = users.number_of(text)
        return as_text(users.values.slice(number, 1)).item() if number >= 0 else text

    def example(self, user: str, item: str) -> dict[str, Any]:
        """An event under the fitted names."""
        rating = 1 if self._origin.implicit else self._highest
        cells = {"user": user, "item": item, "rating": rating, "event": self._usual_kind}
        return {self.columns[role]: cell for role, cell in cells.items() if role in self.columns}

    def _amounts(self, values: Floats) -> Floats:
        return np.abs(values) if self._origin.implicit else np.ones_like(values)

    def holdings(self, users: pl.Series) -> pl.DataFrame:
        """Each event that the model holds of these users: `user`, `item`, `time`, its kind's
        `role`, and its `amount`, which is its count, or 1 for a rating.
        """
        state = self._state
        log = state.history.log_of(state.users.find(users))
        events = {name: log.events[name].copy() for name in ("item", "time", "kind", "value")}
        return pl.DataFrame(
            {
                "user": users.gather(log.owners()),
                "item": as_text(state.items.values).gather(events["item"]),
                "time": events["time"],
                "role": self._origin.vocabulary.role_of[events["kind"]],
                "amount": self._amounts(events["value"]).astype(np.float64),
            }
        )

    def weighed(self, events: pl.DataFrame) -> pl.DataFrame:
        """Those that `update` would keep, with the `role` and `amount` of `holdings`."""
        origin = self._origin
        read, kept = events_of(
            later_rows(origin, self.table(events)), origin.implicit, origin.vocabulary
        )
        amounts = self._amounts(read.values).astype(np.float64)
        return events.filter(kept).with_columns(role=read.roles, amount=amounts)

    @property
    def item_keys(self) -> list[str]:
        """The names that the column of ids may have in a table of items."""
        catalogue = self._state.item_attributes
        return [
            *dict.fromkeys([*([catalogue.key] if catalogue else []), self.columns["item"], "item"])
        ]

    def attributes(self, items: pl.Series) -> pl.DataFrame:
        """A row for each item, blank for an unknown one."""
        catalogue = self._state.item_attributes
        if catalogue is None or not catalogue.frame.width:
            return pl.DataFrame()
        numbers = pl.Series(self._state.items.find(items))
        return catalogue.frame[numbers.replace(-1, None)]


def _instant(cell: Any, clock: ColumnFormat) -> int | None:
    if type(cell) is int and cell in _EPOCH_SECONDS and clock.time_unit in ("epoch", "s"):
        return cell * 10**6
    if type(cell) is not str or not _PLAIN_TIME.fullmatch(cell):
        return None
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        return None
    if clock.zone is None:  # a history without a zone knows only what the clock showed
        moment = moment.replace(tzinfo=UTC)
    return None if moment.tzinfo is None else (moment - _EPOCH) // _MICROSECOND
