"""Time and memory as the interactions grow, and the time of every call."""

import re
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import polars as pl

import likely
from benchmarks.measure import best_seconds, duration, print_table
from benchmarks.recommend_data import made_up, made_up_catalogue, made_up_orders

MILLION = 1_000_000


def fit_file(path: Path, model: str, small: Path) -> tuple[float, float]:
    """Seconds, and the peak of the whole process in GB."""
    warnings.simplefilter("ignore", likely.LikelyWarning)
    likely.Recommender(model).fit(small)
    start = time.perf_counter()
    likely.Recommender(model).fit(path)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return time.perf_counter() - start, int(peak[1]) / 1e6


def fits(kind: str, count: int, items: int, *models: str) -> list[tuple[float, float]]:
    """Each model's seconds and peak, in a process of its own, on a CSV file of this size."""
    with tempfile.TemporaryDirectory() as folder:
        path, small = Path(folder, "rows.csv"), Path(folder, "small.csv")
        for size, to in (((20_000, 500), small), ((count, items), path)):
            if kind == "dated orders":
                made_up_orders(*size, order_size=2.5).write_csv(to)
            else:
                made_up(*size, ratings=kind == "ratings").write_csv(to)
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            return [fresh.submit(fit_file, path, model, small).result() for model in models]


def growth(kinds: tuple[str, ...] = ("dated orders", "purchases", "ratings")) -> None:
    rows = []
    for kind in kinds:
        [(small, _)] = fits(kind, MILLION, 10_000, "auto")
        [(large, peak)] = fits(kind, 10 * MILLION, 100_000, "auto")
        rows.append(
            [kind, duration(small), duration(large), f"{large / small:.1f}x", f"{peak:.2f} GB"]
        )
    sizes = ["1 million, 10,000 items", "10 million, 100,000 items"]
    header = ["rows", *sizes, "ratio (target: 12x at most)", "peak memory (target: 4 GB)"]
    print_table("The default model's whole fit, from a CSV file", header, rows)


def calls_on(count: int, items: int, folder: Path) -> dict[str, Callable[[], object]]:
    rows, catalogue = made_up(count, items, ratings=True), made_up_catalogue(items)
    train, held_out = likely.split(rows)
    model = likely.Recommender(iterations=10).fit(train, catalogue)
    path, prices = folder / "model.likely", iter(range(10**6))
    events, stock = held_out.head(10), catalogue.head(10).select("item", in_stock=False)
    new_items = iter(range(items, 2 * items))
    return {
        "split": lambda: likely.split(rows),
        "predict, a fifth of the rows": lambda: model.predict(held_out["user"], held_out["item"]),
        "predict, one pair": lambda: model.predict(7, 7),
        "evaluate": lambda: model.evaluate(held_out),
        "recommend, everyone": model.recommend,
        "recommend, one user": lambda: model.recommend(7),
        "the same, with a new `where`": lambda: model.recommend(7, where=f"price > {next(prices)}"),
        "the same, with `exclude`": lambda: model.recommend(7, exclude=[1, 2]),
        "recommend_for": lambda: model.recommend_for({1: 5, 70: 4, 300: 2}),
        "similar_items": lambda: model.similar_items(7),
        "save": lambda: model.save(path),
        "load, then one list": lambda: likely.load(path).recommend(7),
        "update with 10 events, then one list": lambda: model.update(events).recommend(7),
        "update of 10 items' stock": lambda: model.update(items=stock),
        "update with a new item and its first rating": lambda: model.update(
            events.head(1).with_columns(item=(new := next(new_items))),
            catalogue.head(1).with_columns(item=pl.lit(new)),
        ),
    }


def calls(folder: Path) -> None:
    sizes, seconds = [(10_000, 1000), (300_000, 10_000), (3_000_000, 100_000)], {}
    for size in sizes:
        for name, call in calls_on(*size, folder).items():
            seconds.setdefault(name, []).append(duration(*best_seconds(call, rounds=2)))
    header = ["call", *(f"{count:,} ratings of {items:,} items" for count, items in sizes)]
    print_table("Every call of the default model", header, ([k, *v] for k, v in seconds.items()))


def main() -> None:
    warnings.simplefilter("ignore", likely.LikelyWarning)
    with tempfile.TemporaryDirectory() as folder:
        calls(Path(folder))
    growth()


if __name__ == "__main__":
    main()
