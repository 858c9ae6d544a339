"""A detector that watches the rows in the journal, and the clock between them."""

import copy
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl

from likely.alerting.delivery import Event, Receiver, as_events
from likely.errors import LikelyError
from likely.server.answers import notes_into
from likely.server.models import Count, Served
from likely.server.requests import Asked, table_of
from likely.server.writes.alerts import Alerts, Sender
from likely.server.writes.journal import Entry, Journal, Key, Receipt, Write
from likely.server.writes.replica import Replica

ROWS_SECONDS = 24 * 3600  # rows are kept so long, for a fit whose data was taken before they came
_LONGEST_TICK = 30.0  # seconds between looks at the clock; a shorter step makes it shorter
# Only rows that are later than all before show that the source is alive.
_ROWS, _OLDER_ROWS, _CLOCK = "rows", "older rows", "clock"
_LATEST = (_ROWS, 10), (_CLOCK, 1)  # ten requests show how often the client sends
_REPLAYED_AT_ONCE = 20  # requests, which may be large


def _watch(model: Any, kind: str, body: bytes) -> pl.DataFrame:
    if kind == _CLOCK:
        return model.watch(now=datetime.fromisoformat(body.decode()))
    return model.watch(table_of(Asked.unpacked(body), model.n_features_in_))


class DetectorReplica(Replica):
    """`watch` changes a model in place, so whoever uses the watch's state holds `_changing`."""

    kind = "anomaly"

    def __init__(self, path: Path, receivers: Sequence[Receiver]) -> None:
        journal = Journal(path, self.kind)
        self.alerts, self._receivers = Alerts(journal, receivers), receivers
        self._started = self._ticked = time.time()
        self._is_spoiled = False  # the model has seen rows that the journal could not take
        self._matched: object = None  # the model whose open incidents the alerts agree with
        super().__init__(path, journal)

    @property
    def can_watch(self) -> bool:
        return hasattr(self.served.model, "step_")

    def _warmed(self, model: Any) -> Served:
        served = super()._warmed(model)
        can_watch = hasattr(model, "step_")  # which makes the watcher, before two threads both do
        if can_watch and self._version is None:  # once, to load the kernels
            with notes_into([]):
                copy.deepcopy(model).watch([served.example], now=model.watched_until_)
        return served

    def _apply(self, model: Any, entries: Sequence[Entry]) -> Any:
        with notes_into([]):
            for entry in entries:
                try:
                    _watch(model, entry.kind, entry.body)
                except Exception as error:
                    self._skip(entry, error)
        return model

    def _carry_over(self, new: Any, held: int | None, old: Any, position: int) -> Any:
        """A watch skips the rows that it has seen, so after a fit it is given all that are kept."""
        first = self.journal.run("SELECT coalesce(min(position), 1) FROM writes")[0][0]
        for after in range(max(held or 0, first - 1), position, _REPLAYED_AT_ONCE):
            self._apply(new, self.journal.entries(after, min(after + _REPLAYED_AT_ONCE, position)))
        return new

    def _retire(self, folded: int, position: int) -> int:
        self.alerts.trim()
        query = "SELECT position FROM writes WHERE at > ? ORDER BY position LIMIT 1"
        recent = self.journal.run(query, time.time() - ROWS_SECONDS)
        return min(folded, recent[0][0]) if recent else folded

    @contextmanager
    def _still(self) -> Iterator[tuple[Any, int]]:
        with self._changing:
            self.catch_up()
            yield self.served.model, self.position

    def catch_up(self) -> None:
        with self._changing:
            if self._is_spoiled:
                self._reload()
                self._is_spoiled = False
            super().catch_up()

    def _record(self, write: Write) -> Receipt:
        model = self.served.model
        before, self._is_spoiled = model.watched_until_, True  # until the commit
        try:
            events = as_events(_watch(model, write.kind, write.body))
        except LikelyError:
            self._is_spoiled = False  # it refuses rows before it changes anything
            raise
        if write.kind == _ROWS and model.watched_until_ == before:
            write = write._replace(kind=_OLDER_ROWS)
        [receipt] = self.journal.append([write])
        self.alerts.add(events, receipt.position)
        return receipt

    def _commit(self, make: Callable[[], Write | None], key: Key | None = None) -> Receipt:
        """`make` is asked once it is this worker's turn, and may find nothing left to write."""
        with self._changing:
            self._reload_if_folded()  # only the latest model may raise alerts
            with self._turn_to_write():
                if (model := self.served.model) is not self._matched:
                    still_open = as_events(model.open_incidents())
                    self.alerts.match(still_open, model.watched_until_.isoformat())
                receipt = self.journal.receipt(key)
                if write := None if receipt else make():
                    receipt = self._record(write)
            self._matched, self._is_spoiled = model, False
            if write and receipt:
                self.position = receipt.position
                self._unfolded_bytes += len(write.body)
            return receipt or Receipt(0)

    def watch(self, asked: Asked, key: Key | None) -> tuple[Receipt, int, list[Event]]:
        """The receipt, the number of rows, and the incidents that they opened and ended."""
        if not self.can_watch:
            raise LikelyError("Only a detector fitted with --time can watch. Use score, or refit.")
        if not (rows := table_of(asked, self.served.model.n_features_in_).height):
            return Receipt(0), 0, []
        write = Write(_ROWS, asked.packed(), key=key)
        receipt = self._commit(lambda: write, key)
        return receipt, rows, self.alerts.caused_by(receipt.position)

    def _tick(self) -> Write | None:
        """The rows' own clock, run on from the last request. So old rows can be replayed."""
        model, now = self.served.model, time.time()
        query = "SELECT at FROM writes WHERE kind = ? ORDER BY position DESC LIMIT ?"
        arrivals, ticks = ([at for (at,) in self.journal.run(query, *kind)] for kind in _LATEST)
        if now - max([0, *arrivals, *ticks]) < min(model.step_, _LONGEST_TICK):
            return None
        gaps = [later - earlier for later, earlier in pairwise(arrivals)]
        batched = max(0, statistics.median_low(gaps) - model.step_) if gaps else 0
        if (waited := now - max([self._started, *arrivals]) - batched) <= 0:
            return None
        clock = model.watched_until_ + timedelta(seconds=waited)
        return Write(_CLOCK, clock.isoformat().encode())

    def _keep_time(self) -> None:
        """Unless the detector is served for its scores alone."""
        if not self.can_watch or not (self._receivers or self.journal.head()):
            return
        model = self.served.model
        if time.time() - self._ticked > min(model.step_, _LONGEST_TICK):
            self._ticked = time.time()
            self._commit(self._tick)
        elif model is not self._matched and not self._is_spoiled:
            self._commit(lambda: None)

    def open_incidents(self) -> list[Event]:
        if self.can_watch and not self.journal.head():  # the file's own, from `anomaly watch`
            with self._changing:
                return as_events(self.served.model.open_incidents())
        return self.alerts.still_open()

    def periodic_tasks(self, count: Count) -> list[Callable[[], None]]:
        senders = [
            Sender(self.alerts, receiver, self.path.stem, lambda: self.served.model.step_)
            for receiver in (self._receivers if self.can_watch else ())
        ]
        deliveries = [partial(sender.poll, count) for sender in senders]
        return [*super().periodic_tasks(count), self._keep_time, *deliveries]

    def gauges(self) -> dict[str, float]:
        return super().gauges() | {
            "open_incidents": len(self.open_incidents()),
            "undelivered_alerts": self.alerts.undelivered(),
        }
