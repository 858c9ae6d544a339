"""The seven public sets of interactions, their split, and made-up shops of any size."""

from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.datasets import SHARED

FOLDER = SHARED / "data" / "ratings"
LIKES = {
    "ml-latest-small": 4,
    "filmtrust": 3.5,
    "movietweetings": 8,
    "book-crossing": 8,
    "anime": 8,
}
RATING_SETS = list(LIKES)
ALL_SETS = [*RATING_SETS, "lastfm", "book-history"]
_FILES = {
    "ml-latest-small": ("ml-latest-small/ratings.csv", ",", 1),
    "filmtrust": ("filmtrust/ratings_?.txt", None, 0),
    "movietweetings": ("movietweetings/ratings.dat", "::", 0),
    "book-crossing": ("book-crossing/book_ratings.dat", None, 1),
    "anime": ("anime/anime_ratings.dat", None, 1),
    "lastfm": ("lastfm/user_artists.dat", None, 2),
    "book-history": ("book-crossing/book_history.dat", None, 1),
}
_GENRES = {
    "ml-latest-small": ("ml-latest-small/movies.csv", ",", True),
    "movietweetings": ("movietweetings/movies.dat", "#", False),
    "anime": ("anime/anime_info.dat", "\t", True),
}


class Split(NamedTuple):
    train: pl.DataFrame  # user, item, value
    test: pl.DataFrame
    likes: pl.DataFrame  # the liked test rows of the users whose lists are judged
    genres: pl.DataFrame | None


def load(name: str) -> Split:
    """A random fifth of the pairs is the test. The header does not say what the values are."""
    pattern, separator, skipped = _FILES[name]
    lines = [
        line for f in sorted(FOLDER.glob(pattern)) for line in f.read_text().splitlines()[skipped:]
    ]
    cells = np.array([line.split(separator)[:3] for line in lines], float)
    rows = pl.DataFrame(cells, ["user", "item", "value"]).cast({"user": int, "item": int})
    rows = rows.filter(pl.struct("user", "item").is_last_distinct())
    order, cut = np.random.default_rng(0).permutation(len(rows)), int(0.8 * len(rows))
    train, test = rows[order[:cut]], rows[order[cut:]]
    likes = test.filter(pl.col("value") >= LIKES.get(name, 0))
    users = likes["user"].unique().sort()
    users = users[np.random.default_rng(0).permutation(len(users))[:3000]]
    genres = None
    if name in _GENRES:
        path, separator, has_header = _GENRES[name]
        quote = '"' if separator == "," else None
        table = pl.read_csv(
            FOLDER / path,
            separator=separator,
            has_header=has_header,
            quote_char=quote,
            infer_schema=False,
        )
        genres = table.select(item=pl.nth(0).cast(int), genres=pl.nth(2))
    return Split(train, test, likes.filter(pl.col("user").is_in(users.implode())), genres)


def ndcg(lists: pl.DataFrame, likes: pl.DataFrame) -> float:
    """At 10, from lists of user, rank and item."""
    gains = 1 / np.log2(np.arange(10) + 2)
    ideal = likes.group_by("user").len()
    ideal = ideal.with_columns(ideal=gains.cumsum()[ideal["len"].clip(1, 10).to_numpy() - 1])
    hits = lists.join(likes, on=["user", "item"]).join(ideal, on="user")
    return float((gains[hits["rank"].to_numpy() - 1] / hits["ideal"].to_numpy()).sum() / len(ideal))


def rmse(predicted: np.ndarray, test: pl.DataFrame) -> float:
    return float(np.sqrt(np.mean((predicted - test["value"].to_numpy()) ** 2)))


def made_up(
    rows: int, items: int, *, ratings: bool, per_user: int = 40, seed: int = 0
) -> pl.DataFrame:
    """Users of uneven activity, who choose within a few niches of a long-tailed catalogue."""
    rng, users, niches = np.random.default_rng(seed), rows // per_user, max(items // 500, 8)
    activity = rng.lognormal(0, 0.8, users)
    user = np.repeat(
        np.arange(users, dtype=np.int32), rng.multinomial(rows, activity / activity.sum())
    )
    niche = rng.integers(niches, size=(users, 3), dtype=np.int32)[user, rng.integers(3, size=rows)]
    place = (rng.random(rows, np.float32) ** 3 * (items // niches)).astype(np.int32)
    anything = (rng.random(rows, np.float32) ** 4 * items).astype(np.int32)
    item = np.where(rng.random(rows, np.float32) < 0.7, place * niches + niche, anything)
    if ratings:
        stars = 3.6 + rng.normal(0, 0.4, users)[user] + rng.normal(0, 0.5, items + 1)[item]
        value = {"rating": (stars + rng.normal(0, 0.8, rows)).round().clip(1, 5).astype(np.int8)}
    else:
        value = {"quantity": rng.geometric(0.75, rows).astype(np.int8)}
    return pl.DataFrame({"user": user, "item": item, **value}).sample(
        fraction=1, shuffle=True, seed=seed
    )


def made_up_orders(rows: int, items: int, order_size: float, seed: int = 0) -> pl.DataFrame:
    """The purchases of `made_up` over a year, in orders of this mean size."""
    rng, events = np.random.default_rng(seed), made_up(rows, items, ratings=False, seed=seed)
    user = events["user"].to_numpy().astype(np.int64)
    orders = np.maximum(np.bincount(user) / order_size, 1).astype(np.int64)
    order = (orders.cumsum() - orders)[user] + (rng.random(rows) * orders[user]).astype(np.int64)
    times = 1_700_000_000 + rng.integers(365 * 86_400, size=orders.sum())
    return events.with_columns(order=order, time=times[order]).sort("time")


def made_up_catalogue(items: int) -> pl.DataFrame:
    rng, number = np.random.default_rng(0), pl.int_range(items, eager=True)
    return pl.DataFrame(
        {
            "item": number,
            "title": "Product number " + number.cast(pl.String),
            "category": "niche " + (number % max(items // 500, 8)).cast(pl.String),
            "price": rng.lognormal(3, 0.8, items).round(2),
            "in_stock": rng.random(items) > 0.08,
        }
    )
