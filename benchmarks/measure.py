"""Timing rivals in one run, and printing the result as a Markdown table."""

import time
from collections.abc import Callable, Iterable, Sequence


def best_seconds(*rivals: Callable[[], object], rounds: int = 5, calls: int = 1) -> list[float]:
    """Each rival's best time for one call. They take turns, after one call each to warm up."""
    best = [float("inf")] * len(rivals)
    for rival in rivals:
        rival()
    for _ in range(rounds):
        for index, rival in enumerate(rivals):
            start = time.perf_counter()
            for _ in range(calls):
                rival()
            best[index] = min(best[index], (time.perf_counter() - start) / calls)
    return best


def duration(seconds: float) -> str:
    unit, name = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{seconds / unit:.3g} {name}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header)):
        print("|", " | ".join(row), "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
