"""A recommender that takes events and changes of items, and forgets users."""

import asyncio
import dataclasses
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from likely.data.cells.categories import as_text
from likely.data.ids import ids_in
from likely.errors import LikelyError
from likely.recommend.ledger import Ledger, changeable_copy
from likely.recommend.single_list import list_as_json
from likely.server import answers
from likely.server.answers import notes_into
from likely.server.models import Count, Served
from likely.server.requests import Asked, listed_user
from likely.server.writes.journal import Entry, Journal, Key, Receipt, Write
from likely.server.writes.recommender import refit
from likely.server.writes.recommender.archive import Archive
from likely.server.writes.recommender.backlog import Backlog
from likely.server.writes.recommender.commits import Commits
from likely.server.writes.recommender.erasure import Erasures
from likely.server.writes.recommender.events import (
    EVENTS,
    FORGET,
    ITEMS,
    events_of,
    placed_events_of,
)
from likely.server.writes.recommender.items import item_tables
from likely.server.writes.replica import Replica, history_folder


def all_events(journal: Journal, archive: Archive, through: int) -> pl.DataFrame:
    """With `position` and `at`. For the holder of the fold's lock."""
    folded = journal.fact("folded")
    latest = placed_events_of(journal.entries(folded, through))
    return pl.concat([*archive.parts(folded), latest.lazy()], how="diagonal").collect()


def _with_events(model: Any, events: pl.DataFrame) -> Any:
    return changeable_copy(model).update(Ledger(model).table(events)) if events.height else model


def _with_items(model: Any, asked: Asked) -> tuple[Any, list[tuple[str, str]], int]:
    """The changed model, each item and column that was written, and the number of items."""
    model, cells, count = changeable_copy(model), list[tuple[str, str]](), 0
    for table, key in item_tables(asked, Ledger(model).item_keys):
        model.update(items=table)
        items, names = as_text(ids_in(table, key)), [n for n in table.columns if n != key]
        cells += [(item, name) for item in items.to_list() for name in names]
        count += table.height
    return model, cells, count


class RecommenderReplica(Replica):
    """A change makes a new model, so requests that are running keep the one they took."""

    kind = "recommend"

    def __init__(self, path: Path) -> None:
        journal = Journal(path, self.kind)
        self.commits, self.backlog = Commits(journal), Backlog(journal)
        self._archive, self._erasures = Archive(history_folder(path)), Erasures(journal)
        self._ledger: tuple[object, Ledger] | None = None
        self._next_catch_up: asyncio.Future[None] | None = None
        self._settled: list[tuple[str, str, int]] = []  # cells that the last fit agreed with
        super().__init__(path, journal)

    @property
    def ledger(self) -> Ledger:
        model, kept = self.served.model, self._ledger
        if kept is None or kept[0] is not model:
            kept = self._ledger = model, Ledger(model)
        return kept[1]

    def _warmed(self, model: Any) -> Served:
        served = super()._warmed(model)
        with notes_into([]):  # or the first write would wait for its kernels
            changeable_copy(model).update([Ledger(model).example(**served.example)])
        return served

    def is_behind(self, connection: object, route: answers.Route, asked: Asked) -> bool:
        is_list = self.backlog.is_hurried and route is answers.recommend
        user = listed_user(asked) if is_list else None
        return self.backlog.holds_up(self.position, connection, user)

    async def caught_up(self) -> None:
        """Requests that wait at one time share an update."""
        head = self.journal.head()
        while self.position < head:
            if self._next_catch_up is None or self._next_catch_up.done():
                self._next_catch_up = asyncio.wrap_future(self.writer.submit(self.catch_up))
            await asyncio.shield(self._next_catch_up)

    def _apply(self, model: Any, entries: Sequence[Entry]) -> Any:
        with notes_into([]):
            for kind, run in groupby(entries, lambda entry: entry.kind):
                same = list(run)
                for together in [same] if kind == EVENTS else [[entry] for entry in same]:
                    model = self._applied(model, together)
            # Or the next request would build the new model's indexes, on the event loop.
            list_as_json(model, str(model.user_ids_[0]), n=1, where=None)
        return model

    def _applied(self, model: Any, entries: Sequence[Entry]) -> Any:
        first = entries[0]
        try:
            if first.kind == EVENTS:
                return _with_events(model, events_of(entries))
            if first.kind == ITEMS:
                return _with_items(model, Asked.unpacked(first.body))[0]
            return self._erasures.applied(model, {first.body})[0]
        except MemoryError:
            raise
        except Exception as error:
            if first.kind == FORGET:
                raise
            if len(entries) == 1:
                self._skip(first, error)
                return model
        half = len(entries) // 2
        return self._applied(self._applied(model, entries[:half]), entries[half:])

    def change_items(self, asked: Asked, key: Key | None) -> tuple[Receipt, int]:
        """The receipt, and the number of items."""
        with self._changing:
            with self._turn_to_write():
                model, cells, count = _with_items(self.served.model, asked)
                [receipt] = self.journal.append([write := Write(ITEMS, asked.packed(), key=key)])
                if receipt.repeated:
                    return receipt, count
                placed = [(*cell, receipt.position) for cell in cells]
                self.journal.run_each("INSERT OR REPLACE INTO cells VALUES (?, ?, ?)", placed)
            self.served = dataclasses.replace(self.served, model=model)
            self.position = receipt.position
            self._unfolded_bytes += len(write.body)
        return receipt, count

    def forget(self, user: str, key: Key | None) -> Receipt:
        """Once it returns, no file has the user."""
        self.catch_up()
        user = self.ledger.user_id(user)
        changeable_copy(self.served.model).forget(users=[user])  # the journal must hold no refusal
        receipt = self._erasures.record(user, key)
        try:
            self.fold()
        except LikelyError as error:  # a fault of the model's file, and not of the request
            raise OSError(str(error)) from error
        return receipt

    def _retire(self, folded: int, position: int) -> int:
        self._archive.append(placed_events_of(self.journal.entries(folded, position)), folded)
        if self._erasures.after(folded):
            self._archive.erase(lambda events: self._erasures.covers(events, folded))
            self.journal.scrub()
        with self.journal.transaction():
            settle = "DELETE FROM cells WHERE item = ? AND name = ? AND position <= ?"
            self.journal.run_each(settle, self._settled)
        self._settled = []
        return folded  # another worker may be a little behind

    def _carry_over(self, new: Any, held: int | None, old: Any, position: int) -> Any:
        folded = self.journal.fact("folded")
        new, forgotten = self._erasures.applied(new, self._erasures.after(0))
        new = self._carry_items(new, held, old, position)
        if held is not None and held >= folded and not forgotten:
            return _with_events(new, placed_events_of(self.journal.entries(held, position)))
        events = all_events(self.journal, self._archive, position)
        events = events.filter(~self._erasures.covers(events, folded))
        if held is None:
            return _with_events(new, refit.lacking_events(events, Ledger(old), Ledger(new)))
        # One who was forgotten, and has come back since, has just lost the later events too.
        is_lacking = (pl.col("position") > held) | pl.col("user").is_in(forgotten)
        return _with_events(new, events.filter(is_lacking))

    def _carry_items(self, new: Any, held: int | None, old: Any, position: int) -> Any:
        written = self.journal.run("SELECT item, name FROM cells WHERE position > ?", held or 0)
        cells = pl.DataFrame(written, {"item": pl.String, "name": pl.String}, orient="row")
        changes, agreeing = refit.lacking_cells(cells, Ledger(old), Ledger(new))
        self._settled = [(*cell, position) for cell in agreeing] if held is None else []
        for change in changes:
            new.update(items=change)
        return new

    def periodic_tasks(self, count: Count) -> list[Callable[[], None]]:
        return [*super().periodic_tasks(count), self.backlog.poll]
