"""Forgotten users. Only a salted digest of each stays, by which a later fit's model is cleaned."""

import json
from collections.abc import Collection
from typing import Any

import polars as pl

from likely.data.cells.categories import as_text
from likely.recommend.ledger import changeable_copy
from likely.server.writes.journal import Entry, Journal, Key, Receipt, Write, listing
from likely.server.writes.recommender.events import FORGET, events_of, write_of


class Erasures:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def record(self, user: str, key: Key | None) -> Receipt:
        """It also takes the user's events out of the journal."""
        journal, digest = self._journal, self._journal.digest(user.encode())
        with journal.transaction():
            [receipt] = journal.append([Write(FORGET, digest, key=key)])
            if not receipt.repeated:
                journal.run("REPLACE INTO forgotten VALUES (?, ?)", digest, receipt.position)
                self._erase_events(user)
        return receipt

    def _erase_events(self, user: str) -> None:
        query = "SELECT position, kind, at, body, users FROM writes WHERE instr(users, ?)"
        change = "UPDATE writes SET body = ?, users = ? WHERE position = ?"
        for *fields, users in self._journal.run(query, listing([user])):
            if user in json.loads(f"[{users}]"):
                entry = Entry(*fields)
                rest = write_of(events_of([entry]).filter(pl.col("user").ne_missing(user)), None)
                self._journal.run(change, rest.body, rest.users, entry.position)

    def after(self, position: int) -> dict[bytes, int]:
        """The digest and the position of each erasure."""
        query = "SELECT digest, position FROM forgotten WHERE position > ?"
        return dict(self._journal.run(query, position))

    def _among(self, users: pl.Series, digests: Collection[bytes]) -> dict[str, bytes]:
        names = users.drop_nulls().to_list() if digests else []
        pairs = ((name, self._journal.digest(name.encode())) for name in names)
        return {name: digest for name, digest in pairs if digest in digests}

    def applied(self, model: Any, digests: Collection[bytes]) -> tuple[Any, list[str]]:
        """The model without these users, and those of them that it had."""
        users = list(self._among(as_text(model.user_ids_), digests))
        return changeable_copy(model).forget(users=users) if users else model, users

    def covers(self, events: pl.DataFrame, after: int) -> pl.Series:
        """Whether each event came before its user's erasure, among those after a position."""
        erasures = self.after(after)
        found = self._among(events["user"].unique(), erasures)
        positions = {user: erasures[digest] for user, digest in found.items()}
        ends = events["user"].replace_strict(positions, default=0, return_dtype=pl.Int64)
        return events["position"] < ends.fill_null(0)
