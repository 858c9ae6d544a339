"""Rows as they arrive, from a pipe or from a file that grows, without waiting for ever."""

import io
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from likely.errors import LikelyError, option

_POLL_SECONDS = 0.25
_BLOCK_BYTES = 2**20
_LINE_FORMATS = (".csv", ".tsv", ".txt", ".log", ".jsonl", ".ndjson")


def standard_input() -> io.BufferedReader:
    """A reader of its own: Python aborts at exit if a thread still waits on `sys.stdin`."""
    return io.BufferedReader(io.FileIO(os.dup(sys.stdin.fileno())))


def _was_replaced(path: Path, file: io.BufferedReader) -> bool:
    try:
        status = path.stat()
    except FileNotFoundError:  # rotated, and the new one is yet to come
        return False
    return not os.path.samestat(status, os.fstat(file.fileno())) or status.st_size < file.tell()


def _copy_as_it_grows(path: Path, pipe: io.BufferedWriter) -> None:
    with pipe:
        while True:
            with path.open("rb") as file:
                last, was_replaced = b"\n", False
                while not was_replaced:
                    time.sleep(_POLL_SECONDS)
                    # Look before reading, so that the old file's last lines are not missed.
                    was_replaced = _was_replaced(path, file)
                    while block := file.read(_BLOCK_BYTES):
                        pipe.write(last := block)
                        pipe.flush()
            if not last.endswith(b"\n"):
                pipe.write(b"\n")


def followed(table: str) -> io.BufferedReader:
    """The file from its start, and then all that is added to it, also across a rotation."""
    path = Path(table).expanduser()
    if not path.is_file() or path.suffix.lower() not in _LINE_FORMATS:
        raise LikelyError(
            f"{option('follow')} needs one file of CSV or JSON lines, and {table} is none. Check "
            "the path, or run the command again whenever there are new rows."
        )
    path.open("rb").close()  # fail here, and not in the thread, if it may not be read
    reader, writer = os.pipe()
    arguments = path, io.BufferedWriter(io.FileIO(writer, "w"))
    threading.Thread(target=_copy_as_it_grows, args=arguments, daemon=True).start()
    return io.BufferedReader(io.FileIO(reader))


def with_pauses(read: Callable[[], Iterator[Any]], seconds: float) -> Iterator[Any]:
    """What `read()` yields, and None whenever it has yielded nothing for so long."""
    arrived: queue.Queue[Any] = queue.Queue(1)

    def pass_on() -> None:
        try:
            for item in read():
                arrived.put(item)
            arrived.put(StopIteration())
        except BaseException as error:
            arrived.put(error)

    threading.Thread(target=pass_on, daemon=True).start()
    while True:
        try:
            item = arrived.get(timeout=seconds)
        except queue.Empty:
            item = None
        if isinstance(item, StopIteration):
            return
        if isinstance(item, BaseException):
            raise item
        yield item
