import numpy as np
import polars as pl
import pytest

from likely.anomaly.baseline.seasonality import fit_cycle, slots_in_a_day
from likely.data.ids import Ids

HOUR, DAY = 3600, 86_400
MONDAY = 4 * DAY  # 5 January 1970
CLOCK = MONDAY + np.arange(0, 28 * DAY, HOUR / 2)
HOURS, WEEKDAY = CLOCK % DAY / HOUR, (CLOCK - MONDAY) // DAY % 7
ONE = np.zeros(len(CLOCK), int)


def noise(seed, rows=CLOCK.size):
    return np.random.default_rng(seed).normal(size=rows)


def cycle_of(values, clock=CLOCK, codes=ONE):
    names = Ids.factorize(pl.Series([f"g{k}" for k in range(codes.max() + 1)]))[0]
    return fit_cycle(values[:, None], clock, names, codes, np.zeros(len(names), int), 1, 1)


@pytest.mark.parametrize(
    ("truth", "weekly"),
    [
        (3 * np.sin(HOURS / 24 * 2 * np.pi), False),
        (10.0 * (HOURS == 2), False),
        (4 * np.sin(HOURS / 24 * 2 * np.pi) * (WEEKDAY < 5), True),
    ],
    ids=["smooth", "one slot", "working days"],
)
def test_a_known_cycle_is_recovered(truth, weekly):
    truth = truth - truth.mean()
    cycle, _ = cycle_of(truth + noise(0))
    assert (cycle.daily, cycle.weekly) == (True, weekly)
    assert np.std(cycle.at(CLOCK, ONE, ONE)[:, 0] - truth) < 0.25


@pytest.mark.parametrize("seed", range(5))
def test_noise_shows_no_cycle_even_if_it_lasts_for_hours(seed):
    assert cycle_of(noise(seed)) is None
    assert cycle_of(np.convolve(noise(seed), np.ones(12), "same")) is None


def test_the_history_is_predicted_without_its_own_day():
    values = 3 * np.sin(HOURS / 24 * 2 * np.pi) + noise(1)
    changed = values + 5.0 * (np.arange(len(values)) == 500)
    before, after = (cycle_of(v)[1][500, 0] for v in (values, changed))
    assert abs(after - before) < 0.01


def test_groups_share_a_shape_at_sizes_of_their_own():
    wave, codes = np.sin(HOURS / 24 * 2 * np.pi), np.repeat([0, 1], len(CLOCK))
    truth, clock = np.concatenate([2 * wave, 20 * wave]), np.tile(CLOCK, 2)
    cycle, _ = cycle_of(truth + noise(2, len(truth)), clock, codes)
    assert np.std(cycle.at(clock, codes, 0 * codes)[:, 0] - truth) < 0.4


@pytest.mark.parametrize(("step", "slots"), [(1, 288), (900, 96), (HOUR, 24), (7 * DAY, 1)])
def test_slots_follow_the_step_of_the_rows(step, slots):
    assert slots_in_a_day(np.arange(1000.0) * step) == slots
