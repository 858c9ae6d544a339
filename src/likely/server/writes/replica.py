"""A served model that follows the journal, and is folded into its file from time to time.

The server keeps its own copy of the last fold, in the history folder. Workers load that copy, so
the file that users see may be replaced at any moment: the copy still says what was served.

Locks are taken in this order: the two model files, `_changing`, the journal.
"""

import copy
import dataclasses
import os
import shutil
import sqlite3
import stat
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import likely
from likely._atomic import locked, replacing
from likely.errors import LikelyError
from likely.server.answers import notes_into
from likely.server.models import Count, Served, Slot, log, log_failure, version_of, warmed
from likely.server.writes.journal import Entry, Journal

FOLD_SECONDS = 60.0  # a restart replays no more than this much
FOLD_BYTES = 8 * 2**20  # of writes: about 100,000 events
LAG_SECONDS = 1.0  # writes that no request waits for are applied so often, many at a time
_REST = 20  # times as long as the last fold took, so that a large model is not saved all day
_RETRY_SECONDS = 10  # after a fold that failed
_LOCK_SECONDS = 30  # for an `update` of the file to end

STORAGE_ERRORS = (OSError, sqlite3.Error)


def history_folder(model: Path) -> Path:
    return model.with_name(f"{model.name}.history")


def kept_path(model: Path) -> Path:
    return history_folder(model) / "folded"


def _signature(path: Path) -> str:
    """What a rename leaves of a file's version."""
    return str((version_of(path) or ())[:3])


class Replica(Slot, ABC):
    kind: ClassVar[str]

    def __init__(self, path: Path, journal: Journal) -> None:
        self.path, self.journal, self._kept = path, journal, kept_path(path)
        self.writer = ThreadPoolExecutor(1)  # for whatever changes the model
        self.position = 0  # of the last write that the served model holds
        self._changing = threading.RLock()
        self._version: tuple[int, ...] | None = None
        self._unfolded_bytes, self._applied_at, self._fold_at = 0, 0.0, 0.0
        self._failure: tuple[str, float] = "", 0.0  # the file's signature, and when to try again
        self.saved_at, self._replacements = path.stat().st_mtime, 0
        self._make_folder()
        if self._kept.exists():
            self._reload()
        if self._is_replaced():
            self.fold()
        self._replacements = 0

    @abstractmethod
    def _apply(self, model: Any, entries: Sequence[Entry]) -> Any:
        """The model after these writes."""

    @abstractmethod
    def _carry_over(self, new: Any, held: int | None, old: Any, position: int) -> Any:
        """`new`, with what it lacks of the writes up to `position`, all of which `old` holds.

        It holds those up to `held`; None after a fit, where only its content can tell.
        """

    @abstractmethod
    def _retire(self, folded: int, position: int) -> int:
        """Put away the writes between two folds. Gives the first that the journal must keep."""

    def _warmed(self, model: Any) -> Served:
        return warmed(model, self.path, self.kind)

    def _make_folder(self) -> None:
        mode = stat.S_IMODE(self.journal.path.stat().st_mode)
        self._kept.parent.mkdir(mode | (mode & 0o444) >> 2, exist_ok=True)  # enter where readable

    def _mark_of(self, model: Any) -> int | None:
        journal, position = model.journal_mark_ or ("", 0)
        return position if journal == self.journal.id and position <= self.journal.head() else None

    def _follow(self, served: Served, position: int) -> bool:
        """Serve this model, brought up to date. False if the journal no longer reaches back."""
        head = self.journal.head()
        entries = self.journal.entries(position, head)
        if len(entries) < head - position:
            return False
        if entries:
            served = dataclasses.replace(served, model=self._apply(served.model, entries))
        self.served, self.position = served, head  # in this order: readers look at the position
        self._unfolded_bytes += sum(len(entry.body) for entry in entries)
        self._applied_at = time.monotonic()
        return True

    def catch_up(self) -> None:
        with self._changing:
            if not self._follow(self.served, self.position):
                self._reload()

    def _reload(self) -> None:
        version, model = version_of(self._kept), likely.load(self._kept)
        position, served = self._mark_of(model), self._warmed(model)
        with self._changing:
            self._unfolded_bytes = 0
            if position is not None and self._follow(served, position):
                self._version, self.saved_at = version, self._kept.stat().st_mtime
            elif version_of(self._kept) != version:  # other workers fold faster than this one loads
                self._reload()
            else:
                raise LikelyError(
                    f"{self._kept.parent} does not belong to the journal {self.journal.path}. "
                    "Restore both from one moment, or remove both."
                )
        self._fold_at = max(self._fold_at, time.monotonic() + FOLD_SECONDS)

    def _reload_if_folded(self) -> None:
        if version_of(self._kept) not in (self._version, None):
            self._reload()

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        """For a write that only the model can check: it is up to date, and no other writes."""
        with self._changing:
            self.catch_up()  # most of it, before other workers have to wait
            with self.journal.transaction():
                self.catch_up()
                yield

    def _is_replaced(self) -> bool:
        return _signature(self.path) != self.journal.fact("published") or not self._kept.exists()

    def _adopt(self) -> None:
        """Serve a file that a fit or an update wrote, with the writes that it lacks."""
        fresh = self._warmed(likely.load(self.path))
        held = self._mark_of(fresh.model)
        if self._version is None:  # the first start, or the history folder was removed
            old, position = fresh.model, max(held or 0, self.journal.fact("folded"))
            held = position
        else:
            with self._changing:
                self.catch_up()
                old, position = self.served.model, self.position
        with notes_into([]):
            model = self._carry_over(fresh.model, held, old, position)
        with self._changing:
            self._follow(dataclasses.replace(fresh, model=model), position)
        if old is not fresh.model:
            log.info("Loaded the new model %s, and gave it the writes it lacked.", self.path.stem)
            self._replacements += 1

    @contextmanager
    def _still(self) -> Iterator[tuple[Any, int]]:
        """The served model and its position, which do not change within the block."""
        with self._changing:
            model, position = copy.copy(self.served.model), self.position
        yield model, position

    def _publish(self, signature: str) -> str:
        with replacing(self.path) as draft:
            shutil.copyfile(self._kept, draft)
            with draft.open("r+b") as written:
                os.fsync(written.fileno())  # first, so that the rename follows the look at once
            if _signature(self.path) != signature:  # `mv` and `cp` take no lock
                raise LikelyError(f"{self.path} was replaced meanwhile.")
            return _signature(draft)

    def fold(self, only_if_due: bool = False) -> None:
        """Save the served model over its file, unless that holds every write already."""
        self._make_folder()
        with locked(self.path, _LOCK_SECONDS), locked(self._kept, _LOCK_SECONDS):
            start, signature = time.monotonic(), _signature(self.path)
            folded = self.journal.fact("folded")
            if self.journal.head() == folded and not self._is_replaced():
                return
            self._reload_if_folded()
            if self._is_replaced():
                self._adopt()
            elif only_if_due and not self._is_due():
                return
            self.catch_up()
            with self._still() as (model, position):
                model.journal_mark_ = self.journal.id, position
                model.save(self._kept)
                self._version, self._unfolded_bytes = version_of(self._kept), 0
            published = self._publish(signature)
            first_kept = self._retire(folded, position)
            with self.journal.transaction():
                self.journal.set_fact("folded", position)
                self.journal.set_fact("published", published)
                self.journal.trim(first_kept)
            now, self.saved_at = time.monotonic(), time.time()
            self._fold_at = now + max(FOLD_SECONDS, _REST * (now - start))

    def _is_due(self) -> bool:
        is_late = time.monotonic() > self._fold_at and self.position > self.journal.fact("folded")
        return is_late or self._unfolded_bytes > FOLD_BYTES

    def _keep_up(self) -> None:
        if time.monotonic() > self._applied_at + LAG_SECONDS:
            self.catch_up()

    def periodic_tasks(self, count: Count) -> list[Callable[[], None]]:
        return [*super().periodic_tasks(count), self._keep_up]

    def poll(self, count: Count) -> None:
        signature = _signature(self.path)
        if signature == self._failure[0] and time.monotonic() < self._failure[1]:
            return
        try:
            self._reload_if_folded()
            if self._is_replaced() or self._is_due():
                self.fold(only_if_due=True)
            for _ in range(self._replacements):
                count("model_reloads")
            self._replacements = 0
        except Exception as error:  # the journal has every write, and the old model still answers
            if signature != self._failure[0]:
                log_failure(f"Kept the old model {self.path.stem}, and every write.", error)
                count("model_reload_failures" if self._is_replaced() else "fold_failures")
            self._failure = signature, time.monotonic() + _RETRY_SECONDS

    def close(self) -> None:
        """After a clean stop, the file holds every write."""
        try:
            self.fold()
        except (LikelyError, *STORAGE_ERRORS) as error:
            log_failure("The latest writes stay in the journal until the next start.", error)

    def gauges(self) -> dict[str, float]:
        unfolded = self.journal.head() - self.journal.fact("folded")
        return super().gauges() | {"unfolded_writes": unfolded}

    def _skip(self, entry: Entry, error: Exception) -> None:
        """A write that an earlier model took. The cause is not logged: it may quote the rows."""
        name, cause = self.path.stem, type(error).__name__
        log.error("The model %s cannot take write %d (%s).", name, entry.position, cause)
