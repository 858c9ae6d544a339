"""Polars' threads do not survive a fork, and a child that needs them waits for ever."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from likely.errors import LikelyError

_TASKS = Path("/proc/self/task")


class _Threads:
    running = False
    lost = False


def _before_fork() -> None:
    if "polars" in sys.modules and not _Threads.running:
        _Threads.running = not _TASKS.is_dir()  # macOS does not show its threads
        for name in _TASKS.glob("*/comm"):
            with suppress(OSError):
                _Threads.running |= name.read_bytes().startswith((b"polars-", b"async-executor"))


def _in_child() -> None:
    _Threads.lost = _Threads.running


def polars_threads_lost() -> bool:
    return _Threads.lost


def require_polars_threads(work: str) -> None:
    """An error in place of a process that hangs."""
    if _Threads.lost:
        raise LikelyError(
            f"Cannot {work} here: this process was forked from one that had used Polars, which "
            "cannot run after a fork. Do that before the fork, or start processes with "
            "multiprocessing.get_context('spawn')."
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
