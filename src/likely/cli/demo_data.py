"""Small made-up tables for the demo and the docs: a factory, a fleet of servers and a shop."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
from numpy.random import Generator

_HOSTS = [*(f"web-{number:02}" for number in range(1, 8)), "db-01"]
_STEPS_A_DAY, _DAYS = 96, 15
_GOODS = {
    "Coffee": "grinder, kettle, press, beans, scale, mug",
    "Cycling": "helmet, pump, lamp, saddle, lock, pannier",
    "Garden": "trowel, shears, hose, planter, gloves, seeds",
    "Painting": "brush, easel, canvas, palette, ink, sketchbook",
    "Camping": "tent, stove, lantern, hammock, flask, compass",
    "Baking": "whisk, tin, sieve, rolling pin, apron, timer",
}
_STYLES = "Classic Compact Nordic Alpine Studio Everyday Heritage Pocket Deluxe".split()


def _parts(rng: Generator, first: int, count: int, faults: int) -> pl.DataFrame:
    """Steel pins from two lines. A pin with a void has an ordinary mass, but not for its size."""
    line = rng.choice(["A", "B"], count)
    diameter = rng.normal(np.where(line == "A", 22.0, 22.2), 0.05)
    length = rng.normal(64, 0.2, count)
    mass = 0.00785 * np.pi / 4 * diameter**2 * length + rng.normal(0, 0.12, count)
    hardness = rng.normal(np.where(line == "A", 60, 58), 0.6)
    roughness = rng.lognormal(-1.6, 0.2, count)
    failed = rng.choice(count, faults, replace=False)
    hollow, soft, rough = np.array_split(failed, 3)
    mass[hollow] -= rng.uniform(0.9, 1.6, len(hollow))
    hardness[soft] -= rng.uniform(4, 7, len(soft))
    roughness[rough] *= rng.uniform(3.5, 6, len(rough))
    return pl.DataFrame(
        {
            "serial": [f"{first + number:06}" for number in range(count)],
            "line": line,
            "diameter_mm": diameter.round(3),
            "length_mm": length.round(2),
            "mass_g": mass.round(2),
            "hardness_hrc": hardness.round(1),
            "roughness_um": roughness.round(3),
            "result": np.where(np.isin(np.arange(count), failed), "fail", "pass"),
        }
    )


def _host(rng: Generator, host: str) -> pl.DataFrame:
    """Busy by day and quiet at night. Three hosts have an incident on the last day."""
    steps = np.arange(_DAYS * _STEPS_A_DAY)
    hour, today = steps % _STEPS_A_DAY / 4, steps >= (_DAYS - 1) * _STEPS_A_DAY

    def noise(spread: float) -> np.ndarray:
        return rng.lognormal(0, spread, len(steps))

    load = (0.25 + 0.75 * np.sin(np.pi * (hour - 2) / 24) ** 4) * noise(0.06)
    traffic = rng.uniform(250, 500) * load * noise(0.04)
    cpu = rng.uniform(55, 70) * load * noise(0.04)
    memory = rng.uniform(35, 70) + 4 * load + rng.normal(0, 0.5, len(steps))
    latency = (8 if host.startswith("db") else 40) * (1 + load / 2) * noise(0.15)
    errors = rng.poisson(0.2 * load)
    if host == "web-07":  # ordinary for noon, but not for the night
        cpu[today & (hour >= 3) & (hour < 4)] += 35
    elif host == "web-02":
        errors[today & (hour >= 11) & (hour < 11.5)] += 15
    elif host == "db-01":
        latency[today & (hour >= 16) & (hour < 16.75)] *= 5
    start = datetime(2025, 3, 3)
    return pl.DataFrame(
        {
            "timestamp": [start + timedelta(minutes=15 * step) for step in steps.tolist()],
            "host": host,
            "cpu_pct": cpu.round(1),
            "mem_pct": memory.round(1),
            "net_mbps": traffic.round(1),
            "latency_ms": latency.round(1),
            "errors": errors,
        }
    )


def _items(rng: Generator) -> pl.DataFrame:
    goods = [
        (f"{style} {thing}", category)
        for style in _STYLES
        for category, things in _GOODS.items()
        for thing in things.split(", ")
    ][:300]
    return pl.DataFrame(goods, ["title", "category"], orient="row").select(
        pl.Series("item", [f"{401 + 2 * number:04}" for number in range(len(goods))]),
        pl.all(),
        price=rng.lognormal(3.2, 0.7, len(goods)).round() + 0.5,
        in_stock=rng.random(len(goods)) < 0.9,
    )


def _events(rng: Generator, items: pl.DataFrame, users: int = 600) -> pl.DataFrame:
    """Each customer has a hobby or two and a favourite style, and mostly picks what suits them."""
    category = np.unique(items["category"], return_inverse=True)[1]
    style = np.arange(len(items)) // 36
    hobbies = rng.dirichlet(np.full(len(_GOODS), 0.25), users)[:, category]
    liking = 3 * hobbies**0.5 + (rng.integers(len(_STYLES), size=(users, 1)) == style)
    quality = rng.normal(0, 0.5, len(items))
    appeal = 1.5 * liking + quality + rng.gumbel(size=liking.shape)
    places = (-appeal).argsort(axis=1).argsort(axis=1)
    user, item = np.nonzero(places < rng.integers(6, 35, (users, 1)))
    stars = 1.6 + 0.8 * liking[user, item] + quality[item] + rng.normal(0, 0.5, len(user))
    return pl.DataFrame(
        {
            "user": [f"{number + 1:03}" for number in user],
            "item": items["item"].gather(item),
            "rating": stars.round().clip(1, 5).astype(int),
            "quantity": rng.geometric(0.8, len(user)),
            "date": np.datetime64("2024-03-01") + rng.integers(365, size=len(user)),
        }
    ).sort("date", "user", "item")


def _orders(rng: Generator, items: pl.DataFrame, users: int = 400) -> pl.DataFrame:
    """A year of invoices, with guests, postage and returns.

    Each order is about one hobby, and holds things of one style. Supplies run out and are bought
    again. The garden sells in spring, and baking before Christmas.
    """
    hobbies, category = np.unique(items["category"], return_inverse=True)
    style = np.arange(len(items)) // 36
    is_supply = items["title"].str.contains("beans|seeds|ink|canvas|sketchbook").to_numpy()
    user = rng.integers(users, size=3000)
    day = rng.integers(345, size=len(user))
    peaks = {"Garden": 110, "Camping": 190, "Baking": 345}
    peak = np.array([peaks.get(hobby, np.inf) for hobby in hobbies])
    season = 3 * np.exp(-(((day[:, None] - peak) / 25) ** 2))
    taste = np.log(rng.dirichlet(np.full(len(hobbies), 0.5), users))[user]
    hobby = (taste + season + rng.gumbel(size=season.shape)).argmax(axis=1)
    appeal = 5.0 * (hobby[:, None] == category) + rng.normal(0, 0.7, len(items))
    appeal += 2.5 * (rng.integers(len(_STYLES), size=(users, 1))[user] == style) + is_supply
    places = (-appeal - rng.gumbel(size=appeal.shape)).argsort(axis=1).argsort(axis=1)
    order, item = np.nonzero(places < rng.integers(1, 6, (len(user), 1)))
    minute = np.datetime64("2024-01-01T09:00") + day * 24 * 60 + rng.integers(600, size=len(user))
    lines = pl.DataFrame(
        {
            "date": minute[order].astype("datetime64[ms]"),
            "user": [f"{number + 1:03}" for number in user[order]],
            "item": items["item"].gather(item),
            "description": items["title"].gather(item),
            "quantity": rng.geometric(0.7, len(order)),
            "guest": (rng.random(len(user)) < 0.15)[order],
            "supply": is_supply[item],
        }
    ).sort("date", "user", "item")
    lines = lines.filter(pl.col("supply") | pl.struct("user", "item").is_first_distinct())
    returns = lines.filter(rng.random(len(lines)) < 0.02).with_columns(
        pl.col("date") + timedelta(days=6), -pl.col("quantity")
    )
    postage = lines.unique(["date", "user"], maintain_order=True)[::3].with_columns(
        item=pl.lit("SHIP"), description=pl.lit("Postage"), quantity=pl.lit(1, pl.Int64)
    )
    lines = pl.concat([lines, postage, returns.filter(pl.col("date") < lines["date"].max())])
    return lines.sort("date", "user", "item").select(
        invoice=pl.struct("date", "user").rank("dense") + 10_000,
        date=pl.col("date").dt.to_string("%F %R"),
        user=pl.when(~pl.col("guest")).then("user"),
        item="item",
        description="description",
        quantity="quantity",
    )


def sample_tables() -> dict[str, pl.DataFrame]:
    """By the name of its file. They are the same each time."""
    rng = np.random.default_rng(0)
    fleet = pl.concat(_host(rng, host) for host in _HOSTS).sort("timestamp", "host")
    today = _STEPS_A_DAY * len(_HOSTS)
    items = _items(rng)
    return {
        "parts.csv": _parts(rng, 1, 4000, 60),
        "new_parts.csv": _parts(rng, 4001, 300, 3).drop("result"),
        "history.csv": fleet.head(-today),
        "today.csv": fleet.tail(today),
        "items.csv": items,
        "ratings.csv": _events(rng, items).drop("quantity"),
        "purchases.csv": _events(rng, items).drop("rating"),
        "orders.csv": _orders(rng, items),
    }
