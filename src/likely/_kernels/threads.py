"""One thread pool for every kernel. Numba's own aborts on concurrent calls and after a fork."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from likely.errors import LikelyError, option

Job = TypeVar("Job")
Result = TypeVar("Result")


_CGROUPS = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # versions 2, 1
_LIMITING_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "PYTHON_CPU_COUNT")


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _container_quota() -> int:
    """Whole processors; 0 or less for no limit. The affinity mask does not show it."""
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            text = " ".join((_CGROUPS / name).read_text() for name in names)
            quota, period = map(int, text.split())
            return math.ceil(quota / period)
    return 0


def cores() -> int:
    """Those that this process may use, by its machine, its container and its environment."""
    stated = [os.environ.get(name, "") for name in _LIMITING_VARIABLES]
    limits = [_processors(), _container_quota(), *(int(n) for n in stated if n.isdecimal())]
    return min(limit for limit in limits if limit > 0)


def thread_count(n_jobs: int | None) -> int:
    """None means every core; as in scikit-learn, so does -1, and -2 means all but one."""
    if n_jobs is None:
        return cores()
    if not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise LikelyError(f"{option('n_jobs', n_jobs)} is not a number of threads. Give 1 or more.")
    return int(n_jobs) if n_jobs > 0 else max(1, cores() + 1 + n_jobs)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_processors(), thread_name_prefix="likely")


def in_parallel(
    work: Callable[[Job], Result], jobs: Sequence[Job], n_jobs: int | None
) -> list[Result]:
    """`[work(job) for job in jobs]` on up to `n_jobs` threads, the caller's among them.

    Calls may nest: the caller never waits for a thread that has not started.
    """
    threads = min(thread_count(n_jobs), len(jobs)) if len(jobs) > 1 else 1
    if threads == 1:
        return [work(job) for job in jobs]
    results: list[Any] = [None] * len(jobs)
    waiting = list(range(len(jobs)))[::-1]

    def drain() -> None:
        try:
            while True:
                try:
                    index = waiting.pop()
                except IndexError:
                    return
                results[index] = work(jobs[index])
        finally:
            waiting.clear()  # an error or Ctrl-C stops the other threads too

    others = [_pool().submit(drain) for _ in range(threads - 1)]
    try:
        drain()
    finally:
        for other in others:
            if not other.cancel():
                other.result()
    return results


def over_ranges(
    work: Callable[[int, int], Result], total: int, size: int, n_jobs: int | None
) -> list[Result]:
    """`work(start, stop)` for each run of `size` rows. The runs do not depend on `n_jobs`."""
    if total <= size:
        return [work(0, total)]
    starts = range(0, total, size)
    return in_parallel(lambda start: work(start, min(start + size, total)), starts, n_jobs)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasHold:
    lock = threading.Lock()
    holders = 0
    limiter: Any = None


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS from competing with the pool, and its sums from depending on the thread count."""
    with _BlasHold.lock:
        if not _BlasHold.holders:
            _BlasHold.limiter = _blas().limit(limits=1)
        _BlasHold.holders += 1
    try:
        yield
    finally:
        with _BlasHold.lock:
            _BlasHold.holders -= 1
            if not _BlasHold.holders:
                _BlasHold.limiter.restore_original_limits()


def _forget_threads() -> None:
    _pool.cache_clear()
    _BlasHold.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
