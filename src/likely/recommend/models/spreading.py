"""Where the item-to-item tables are made: each run of items on a thread, or on a cluster."""

from collections.abc import Callable
from typing import Any

from likely._kernels.threads import over_ranges
from likely._progress import progress

Work = Callable[[int, int], Any]  # on the items from one number to another; it changes nothing
Spread = Callable[[Work, int, int, int | None], list[Any]]  # called as `over_ranges` is


def on_threads(work: Work, total: int, size: int, n_jobs: int | None) -> list[Any]:
    with progress("Linking items", total) as advance:

        def counted(start: int, stop: int) -> Any:
            found = work(start, stop)
            advance(stop - start)
            return found

        return over_ranges(counted, total, size, n_jobs)
