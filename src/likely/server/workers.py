"""What several worker processes share, and how one starts and ends."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from likely.server.models import POLL_SECONDS, log_failure, version_of

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # workers count in files there
_WAITING = "waiting"
_SIGN_OF_LIFE_SECONDS = 2  # a waiting worker touches its file several times within this
_RETRY_SECONDS = 60  # for a cause outside the files, such as a lack of memory

Loaded = TypeVar("Loaded")


def shared_folder() -> Path | None:
    """None for a server of one process."""
    return Path(os.environ[FOLDER_VARIABLE]) if FOLDER_VARIABLE in os.environ else None


def end_with_parent() -> None:
    """A worker whose parent was killed would keep the port, and nobody could stop it."""

    def wait() -> None:
        if (parent := multiprocessing.parent_process()) is not None:
            parent.join()
            signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


def load_patiently(load: Callable[[], Loaded], paths: Sequence[Path], folder: Path) -> Loaded:
    """A worker that exits is started again at once, so one that cannot load waits instead."""
    stops = signal.SIGTERM, signal.SIGINT
    handlers = [signal.signal(stop, signal.SIG_DFL) for stop in stops]  # Uvicorn's only note it
    try:
        while True:
            versions = [*map(version_of, paths)]
            try:
                return load()
            except Exception as error:
                log_failure("A new worker cannot start, and waits for this to be mended:", error)
            retry = time.monotonic() + _RETRY_SECONDS
            while versions == [*map(version_of, paths)] and time.monotonic() < retry:
                with suppress(OSError):
                    (folder / _WAITING).touch()
                time.sleep(POLL_SECONDS)
    finally:
        for stop, handler in zip(stops, handlers, strict=True):
            signal.signal(stop, handler)


class Siblings:
    """Looks after the shared folder, and knows from it whether a worker cannot start."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.one_is_waiting = folder, False

    def poll(self) -> None:
        now = time.time()
        touched = {entry.name: entry.stat().st_mtime for entry in os.scandir(self._folder)}
        self.one_is_waiting = now - touched.pop(_WAITING, 0) < _SIGN_OF_LIFE_SECONDS
        for name, when in touched.items():
            if now - when > _RETRY_SECONDS:  # cleaners of the temporary folder go by age
                os.utime(self._folder / name)
