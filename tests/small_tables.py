"""Fixtures that make small tables whose right answers are known."""

import numpy as np
import polars as pl
import pytest


@pytest.fixture
def normal_table():
    """Makes independent standard normal columns x1, x2 and so on."""

    def make(seed, rows=2000, columns=5):
        cells = np.random.default_rng(seed).normal(size=(rows, columns))
        return pl.DataFrame(cells, [f"x{j + 1}" for j in range(columns)], orient="row")

    return make


@pytest.fixture(scope="session")
def fleet():
    """Makes ten-minute rows of six hosts, whose cpu and traffic follow a day that peaks at noon."""

    def make(seed, first_day=0, days=14, hosts=("web-1", "web-2", "web-3", "db-1", "db-2", "db-3")):
        rng, steps = (
            np.random.default_rng(seed),
            np.arange(first_day * 144, (first_day + days) * 144),
        )
        times = np.datetime64("2025-03-03", "us") + steps * np.timedelta64(10, "m")
        frames = []
        for host in hosts:
            size = (1 if host.startswith("web") else 5) * (1 + int(host[-1]) / 10)
            load = (1.2 - np.cos(steps * 2 * np.pi / 144)) * rng.lognormal(0, 0.08, len(steps))
            columns = {
                "cpu": 5 * size * load * rng.lognormal(0, 0.04, len(steps)),
                "traffic": 100 * size * load * rng.lognormal(0, 0.04, len(steps)),
                "memory": rng.normal(10 * size, 1, len(steps)),
                "errors": rng.poisson(0.05, len(steps)),
            }
            frames.append(pl.DataFrame({"timestamp": times, "host": host, **columns}))
        return pl.concat(frames).sort("timestamp", "host")

    return make


@pytest.fixture
def camps():
    """u0 to u19 love the a items and hate the b items; u20 to u39 do the reverse.

    Customer k has rated all but a(k mod 5) and b(k mod 5).
    """
    rows = [
        (f"u{user}", f"{kind}{number}", 5 if (kind == "a") == (user < 20) else 1)
        for user in range(40)
        for kind in "ab"
        for number in range(5)
        if number != user % 5
    ]
    return pl.DataFrame(rows, ["user", "item", "rating"], orient="row")
