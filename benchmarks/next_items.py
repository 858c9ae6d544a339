"""The default recommender on nine tasks of foretelling the future, and under daily updates."""

import warnings

import numpy as np
import polars as pl

import likely
from benchmarks.datasets import SHARED
from benchmarks.measure import print_table
from benchmarks.next_item_tasks import (
    AUTUMN,
    DAY,
    TASKS,
    around,
    baselines,
    customers,
    lists_of,
    quality,
    retail,
)

DAYS = 30


def recorded(task: str, method: str) -> float:
    figures = pl.read_csv(SHARED / "figures" / "next_items.csv")
    return figures.filter(task=task, method=method)["ndcg"].item()


def nine_tasks() -> None:
    rows, ratios = [], []
    for name, make in TASKS.items():
        task = make()
        recall, ndcg = quality(lists_of(likely.Recommender().fit(task.train), task), task.wanted)
        plain = max(quality(lists, task.wanted)[1] for lists in baselines(task).values())
        ratios.append(ndcg / recorded(name, "reference"))
        figures = recall, ndcg, plain, recorded(name, "likely 0.1.0"), recorded(name, "reference")
        rows.append([name, *(f"{value:.4f}" for value in figures), f"{ratios[-1]:.3f}"])
    print_table(
        "The next items",
        ["task", "Recall@10", "NDCG@10", "best baseline", "0.1.0", "reference", "over reference"],
        [*rows, ["mean", *[""] * 5, f"{np.mean(ratios):.3f}"]],
    )


def daily_updates() -> None:
    """Each day's returning customers, served by a model of the days before."""
    events, sums = retail(), np.zeros((2, 3))
    updated = likely.Recommender().fit(around(events, AUTUMN, 0)[0])
    frozen, asked = likely.Recommender().fit(around(events, AUTUMN, 0)[0]), np.zeros((2, 1))
    for day in range(DAYS):
        past, today = around(events, AUTUMN + day * DAY, 1)
        if today.is_empty():
            continue
        models = updated, likely.Recommender().fit(past), frozen
        for repeat in (False, True):
            wanted = customers(past, today, repeat, True).wanted
            users = wanted["user"].unique()
            lists = (model.recommend(users, repeat=repeat) for model in models)
            sums[int(repeat)] += [len(users) * quality(one, wanted)[1] for one in lists]
            asked[int(repeat)] += len(users)
        updated.update(today)
    print_table(
        f"Retail, {DAYS} days (NDCG@10)",
        ["lists", "daily update", "daily refit", "neither", "update over refit"],
        [
            [name, *(f"{value:.4f}" for value in row), f"{row[0] / row[1]:.3f}"]
            for name, row in zip(("new items", "with repeats"), sums / asked, strict=True)
        ],
    )


def main() -> None:
    warnings.simplefilter("ignore", likely.LikelyWarning)
    nine_tasks()
    daily_updates()


if __name__ == "__main__":
    main()
