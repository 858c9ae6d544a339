"""A watch whose state is a model file, which other commands may change meanwhile."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from likely._atomic import locked
from likely.alerting.delivery import Receiver, as_events
from likely.alerting.outbox import Outbox
from likely.anomaly.detector import AnomalyDetector

_SAVE_SECONDS = 60.0  # a kill costs at most this much learning, and never an event


class Session:
    """Events are shown and put in the outbox before the state that has passed them is saved.

    So a kill can repeat an event, under the same id, but cannot lose one.
    """

    def __init__(
        self, path: Path, load: Callable[[], AnomalyDetector], receivers: Sequence[Receiver]
    ) -> None:
        self._path, self._load_file = path.expanduser(), load
        self._outbox = Outbox(path, receivers)
        self._unsaved: list[tuple[Any, datetime | str | None]] = []
        self._saved_at = time.monotonic()
        self.opened = self.resolved = 0
        self._load()

    def _file_version(self) -> tuple[int, int] | None:
        if not self._path.exists():
            return None
        status = self._path.stat()
        return status.st_ino, status.st_mtime_ns

    def _load(self) -> None:
        self._version = self._file_version()
        self.detector = self._load_file()

    def _events_of_a_replaced_file(self) -> list[pl.DataFrame]:
        """After a mute, feedback or a refit, the new model takes the rows that were not saved."""
        if self._file_version() == self._version:
            return []
        self._load()
        return [self.detector.watch(rows, now) for rows, now in self._unsaved]

    def _passed_on(self, found: list[pl.DataFrame], must_save: bool) -> Iterator[pl.DataFrame]:
        events = [event for frame in found for event in as_events(frame)]
        self._outbox.add(events)
        yield from found
        opened = sum(event["event"] == "open" for event in events)
        self.opened, self.resolved = self.opened + opened, self.resolved + len(events) - opened
        if events or must_save or time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.detector.save(self._path)
            self._version, self._saved_at = self._file_version(), time.monotonic()
            self._unsaved.clear()

    def take(
        self, rows: Any, now: datetime | str | None = None, *, save: bool = False
    ) -> Iterator[pl.DataFrame]:
        """The events of these rows. The caller shows each frame before it asks for more."""
        with locked(self._path):
            if replayed := self._events_of_a_replaced_file():
                yield from self._passed_on(replayed, must_save=True)
            found = self.detector.watch(rows, now)
            self._unsaved.append((rows, now))
            yield from self._passed_on([found], save)

    def finish(self) -> Iterator[pl.DataFrame]:
        """Save what is not yet saved."""
        if self._unsaved:
            with locked(self._path):
                yield from self._passed_on(self._events_of_a_replaced_file(), must_save=True)

    def deliver(self) -> None:
        self._outbox.deliver(as_events(self.detector.open_incidents()), self.detector.step_)
