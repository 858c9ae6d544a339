"""What always holds at the defaults, on seeded tables of awkward columns."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
import pytest
from polars import col

from likely import AnomalyDetector

STEPS_A_DAY, DAYS, LATER_DAYS, HOSTS = 48, 21, 7, 3
BUDGET = 0.001
SETTINGS = [{}, {"by": "host"}, {"time": "t"}, {"by": "host", "time": "t"}]


def awkward_columns(rng, day, host):
    rows, level = len(day), rng.uniform(1, 1000)
    product, own = rng.integers(15, size=rows), rng.normal(level, 1, rows)
    blip = np.arange(rows) == rng.integers(rows // 2)
    return {
        "constant": {"constant": np.full(rows, level)},
        "blip": {"blip": 3.0 + blip},
        "stepped": {"stepped": rng.normal(200, 5, rows) - 70 * (day >= rng.integers(6, 16))},
        "resized": {"resized": rng.normal(60, 2, rows) / (1 + (host == 0) * (day >= 12))},
        "discrete": {"count": rng.poisson(0.3, rows), "stars": rng.integers(1, 6, rows)},
        "aliased": {"celsius": own, "fahrenheit": 1.8 * own + 32},
        "fixed": {
            "product": [f"p{k}" for k in product],
            "name": [f"thing {k}" for k in product],
            "price": rng.lognormal(3, 1, 15).round(2)[product],
        },
        "heavy": {"bytes": rng.lognormal(5, 1.5, rows), "lag": rng.standard_t(3, rows)},
        "drifting": {"disk": 40 + 0.1 * day + rng.normal(0, 1, rows)},
        "noisy nights": {"queue": rng.normal(50, np.where(day % 1 < 0.3, 20, 1))},
        "long tail": {"page": [f"v{k}" for k in rng.zipf(2.4, rows)]},
    }


@dataclass
class Case:
    history: pl.DataFrame
    later: pl.DataFrame
    detector: AnomalyDetector


@cache
def case(seed):
    """A plain column `cpu` beside three awkward kinds. Every kind meets every setting."""
    rng, steps = np.random.default_rng(seed), np.arange((DAYS + LATER_DAYS) * STEPS_A_DAY)
    step, host = np.repeat(steps, HOSTS), np.tile(np.arange(HOSTS), len(steps))
    kinds = list(awkward_columns(rng, step / STEPS_A_DAY, host).values())
    options, turn = SETTINGS[seed % 4], seed // 4
    order = np.random.default_rng(seed % 4 + turn // 4 * 4).permutation(len(kinds))
    columns = {"cpu": rng.normal(40, 3, len(step))}
    for k in np.roll(order, -3 * turn)[:3]:
        columns |= kinds[k]
    if "by" in options:
        columns["host"] = [f"web-{k}" for k in host]
    if "time" in options:
        columns["t"] = np.datetime64("2025-03-03", "ms") + step * np.timedelta64(30, "m")
    table = pl.DataFrame(columns)
    history, later = (
        table.filter(step < DAYS * STEPS_A_DAY),
        table.filter(step >= DAYS * STEPS_A_DAY),
    )
    return Case(history, later, AnomalyDetector(**options, n_jobs=1).fit(history))


pytestmark = pytest.mark.parametrize("seed", range(16))


def test_a_value_far_outside_the_history_is_flagged_and_named(seed):
    made = case(seed)
    for name in made.history.select(pl.selectors.numeric()).columns:
        values = made.history[name].to_numpy()
        margin = max(12 * values.std(), np.ptp(values), 1e-3)
        for far in (values.max() + margin, values.min() - margin):
            found = made.detector.annotate(made.later[:4].with_columns(pl.lit(far).alias(name)))
            assert found["is_anomaly"].all(), (name, far)
            assert found["reason"].str.contains(name).all(), (name, far)


def test_rows_like_the_history_are_quiet(seed):
    made = case(seed)
    assert made.detector.is_anomaly(made.later).mean() <= 8 * BUDGET  # 8 rows, where 1 is expected


def test_no_column_hides_a_fault_of_eight_deviations_in_another(seed):
    made = case(seed)
    assert made.detector.is_anomaly(made.later.with_columns(cpu=64.0)).all()
    assert made.detector.is_anomaly(made.later.with_columns(col("cpu") - 30)).mean() > 0.99
