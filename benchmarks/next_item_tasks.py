"""Nine tasks of foretelling a future from a past, their baselines, and how lists are judged.

Events have the columns user, item and time, and perhaps order. A time is epoch seconds or, where a
set has only an order of events, a position. Every list ranks the whole catalogue.
"""

import gzip
import json
from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

import likely
from benchmarks.datasets import SHARED

EVENTS = SHARED / "data" / "events"
DAY = 86_400
PAIR = ["user", "item"]


class Task(NamedTuple):
    train: pl.DataFrame
    known: pl.DataFrame  # all that is known of each one who is asked
    wanted: pl.DataFrame  # user and item
    who: Literal["customers", "visitors"]  # only customers are in `train`
    repeat: bool
    dated: bool
    later: pl.DataFrame | None = None  # the part of `known` that comes by `update`


def _sampled(wanted: pl.DataFrame, most: int) -> pl.DataFrame:
    users = np.random.default_rng(0).permutation(wanted["user"].unique().sort().to_numpy())[:most]
    return wanted.select(PAIR).unique().filter(pl.col("user").is_in(users.tolist()))


def customers(
    train: pl.DataFrame, test: pl.DataFrame, repeat: bool, dated: bool,
    later: pl.DataFrame | None = None, most: int = 5000,
) -> Task:  # fmt: skip
    known = train if later is None else pl.concat([train, later])
    test = test.join(train, on="user", how="semi")
    wanted = _sampled(test if repeat else test.join(known, on=PAIR, how="anti"), most)
    known = known.join(wanted, on="user", how="semi", maintain_order="left")
    return Task(train, known, wanted, "customers", repeat, dated, later)


def around(events: pl.DataFrame, cut: int, days: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    soon = pl.col("time").is_between(cut, cut + days * DAY, closed="left")
    return events.filter(pl.col("time") < cut), events.filter(soon)


def _visitors(train: pl.DataFrame, asks: list[tuple[list, list]], repeat: bool, most: int) -> Task:
    """Each ask is the items that are shown, oldest first, and those that are wanted."""
    frame = pl.DataFrame(asks, ["shown", "item"], orient="row").with_row_index("user")
    wanted = _sampled(frame.explode("item"), most)
    known = frame.join(wanted, on="user", how="semi").select("user", item="shown").explode("item")
    return Task(train, known.with_row_index("time"), wanted, "visitors", repeat, True)


def _carts(train: pl.DataFrame, test: pl.DataFrame) -> Task:
    """A stranger's cart holds one to three items of a later order, and they want the rest."""
    orders = test.join(train, on="item", how="semi").group_by("order").agg(pl.col("item").unique())
    rng, asks = np.random.default_rng(0), []
    for items in orders.sort("order")["item"].list.sort().to_list():
        shuffled, shown = rng.permutation(items).tolist(), int(rng.integers(1, 4))
        if len(items) > shown:
            asks.append((shuffled[:shown], shuffled[shown:]))
    return _visitors(train, asks, False, 2000)


def _next_click() -> Task:
    """Later sessions are shown click by click, and each wants the next one."""
    train, test = (
        pl.read_csv(EVENTS / "yoochoose" / f"{part}.tsv.gz", separator="\t").select(
            user="SessionId", item="ItemId", time=pl.col("Time").cast(int)
        )
        for part in ("train", "test")
    )
    sessions = test.sort("user", "time").group_by("user", maintain_order=True).agg("item")["item"]
    asks = [(s[:k], [s[k]]) for s in sessions.to_list() for k in range(1, len(s))]
    return _visitors(train, asks, True, 5000)


def _text(path: str) -> str:
    return gzip.decompress((EVENTS / path).read_bytes()).decode()


def _next_item(name: str) -> Task:
    """As the papers do: learn without each user's last two items, and foretell the last."""
    lines = [[*map(int, line.split())] for line in _text(f"sequences/{name}.txt.gz").splitlines()]
    events = pl.DataFrame([(line[0], line[1:]) for line in lines], PAIR, orient="row")
    events = events.explode("item").with_columns(time=pl.int_range(pl.len()).over("user"))
    left = pl.len().over("user") - pl.col("time")
    train, later, test = (events.filter(part) for part in (left > 2, left == 2, left == 1))
    return customers(train, test, False, False, later, 50_000)


def _baskets(part: str) -> pl.DataFrame:
    users = json.loads(_text(f"tafeng/{part}.json.gz")).items()
    rows = [(int(user), b, k) for user, baskets in users for k, b in enumerate(baskets[1:-1])]
    return pl.DataFrame(rows, [*PAIR, "time"], orient="row").explode("item")


def _films() -> Task:
    path = SHARED / "data" / "ratings" / "movietweetings" / "ratings.dat"
    cells = np.array([line.split("::") for line in path.read_text().splitlines()]).astype(np.int64)
    events = pl.DataFrame(cells[:, [0, 1, 3]], [*PAIR, "time"])
    return customers(*around(events, int(cells[:, 3].max()) - 14 * DAY, 15), False, True)


@cache
def retail() -> pl.DataFrame:
    """Known customers' purchases of products: no returns, postage or fees."""
    lines = pl.read_csv(EVENTS / "online-retail" / "invoices.csv.gz", infer_schema=False)
    is_product = pl.col("StockCode").str.contains(r"^\d{5}")
    return (
        lines.drop_nulls("CustomerID")
        .filter(is_product, pl.col("Quantity").cast(int) > 0)
        .select(
            user=pl.col("CustomerID").cast(float).cast(int),
            item=pl.col("StockCode").rank("dense").cast(int),
            time=pl.col("InvoiceDate").str.to_datetime().dt.epoch("s"),
            order=pl.col("InvoiceNo").cast(int),
        )
    )


AUTUMN = int(np.datetime64("2011-10-15", "s").astype(int))
TASKS: dict[str, Callable[[], Task]] = {
    "retail, new items": lambda: customers(*around(retail(), AUTUMN, 28), False, True),
    "retail, with repeats": lambda: customers(*around(retail(), AUTUMN, 28), True, True),
    "retail, carts": lambda: _carts(*around(retail(), AUTUMN, 14)),
    "tafeng, next basket": lambda: customers(
        _baskets("history"), _baskets("future"), True, False, most=20_000
    ),
    "yoochoose, next click": _next_click,
    "movietweetings, next fortnight": _films,
    "beauty, next item": lambda: _next_item("beauty"),
    "sports, next item": lambda: _next_item("sports"),
    "lastfm, next item": lambda: _next_item("lastfm"),
}


def quality(lists: pl.DataFrame, wanted: pl.DataFrame) -> tuple[float, float]:
    """Recall and NDCG at 10, as means over all who want something. `lists` has ranks from 1."""
    gains = 1 / np.log2(np.arange(10) + 2)
    sizes = wanted.group_by("user").len()
    hits = lists.cast(wanted.schema).join(wanted, on=PAIR).join(sizes, on="user")
    counts, ranks = hits["len"].to_numpy(), hits["rank"].to_numpy()
    ndcg = gains[ranks - 1] / gains.cumsum()[np.minimum(counts, 10) - 1]
    return float((1 / counts).sum() / len(sizes)), float(ndcg.sum() / len(sizes))


def lists_of(model: likely.Recommender, task: Task) -> pl.DataFrame:
    """From a model that is fitted on the task's `train`."""
    if task.later is not None:
        model.update(task.later)
    if task.who == "customers":
        return model.recommend(task.wanted["user"].unique(), repeat=task.repeat)
    shown = task.known.group_by("user").agg("item").rows()
    lists = [model.recommend_for(items, repeat=task.repeat) for _, items in shown]
    users = np.repeat([user for user, _ in shown], [len(one) for one in lists])
    return pl.concat(lists).with_columns(user=users)


def _first_ten(offers: pl.DataFrame) -> pl.DataFrame:
    ranked = offers.unique(PAIR, keep="first", maintain_order=True)
    return ranked.with_columns(rank=pl.int_range(1, pl.len() + 1).over("user")).filter(
        pl.col("rank") <= 10
    )


def baselines(task: Task) -> dict[str, pl.DataFrame]:
    """The last fortnight's bestsellers; with repeats also one's own most bought."""
    recent = pl.col("time") > pl.col("time").max() - 14 * DAY
    sold = (task.train.filter(recent) if task.dated else task.train).unique(PAIR)
    longest = task.known.group_by("user").len()["len"].max()
    top = sold.group_by("item").len().sort("len", "item", descending=True).head(10 + longest)
    needs = (
        task.known.group_by("user").len().select("user", place=pl.int_ranges(pl.col("len") + 10))
    )
    offers = needs.explode("place").filter(pl.col("place") < len(top))
    offers = offers.select("user", item=top["item"][offers["place"]])
    if not task.repeat:
        fresh = offers.join(task.known, on=PAIR, how="anti", maintain_order="left")
        return {"bestsellers": _first_ten(fresh)}
    own = task.known.group_by(PAIR).agg(pl.len(), pl.max("time"))
    own = own.sort("len", "time", "item", descending=True).select(PAIR)
    return {"bestsellers": _first_ten(offers), "own": _first_ten(pl.concat([own, offers]))}
