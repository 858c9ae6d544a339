"""The watcher's kernels against plain twins, and its groups against being watched alone."""

import numpy as np
import pytest

from likely._kernels.watch import layout
from likely._kernels.watch.alarms import threshold_for
from likely._kernels.watch.peaks import NOTHING, insert_peak
from likely._kernels.watch.signals import judge_rows
from likely.anomaly.watch.calendar import calendar_of
from likely.anomaly.watch.state import GroupStates

EDGES = 0.05 * 1.04 ** np.arange(layout.BINS + 1)


def test_the_peaks_kept_are_the_highest_after_fading():
    values, peaks = np.random.default_rng(0).exponential(size=200), np.full((1, 8), NOTHING)
    for value in values:
        insert_peak(peaks, 0, value, 0.0, 0.99)
    faded = values * 0.99 ** np.arange(200)[::-1]
    assert np.allclose(peaks[0], np.sort(faded)[:-9:-1])


def threshold(peaks, allowed):
    return threshold_for(np.histogram(peaks, EDGES)[0] * 1.0, 0.3, allowed, 1.0)


def test_a_heavy_tail_gets_the_threshold_of_its_rank():
    peaks = np.random.default_rng(0).pareto(1, 500) + 0.3
    assert threshold(peaks, 20) == pytest.approx(np.sort(peaks)[-21], rel=0.05)


def test_real_incidents_above_a_steep_tail_do_not_raise_the_threshold():
    rng = np.random.default_rng(0)
    normal = (rng.normal(size=(2000, 24)).max(axis=1) / 3) ** 2
    alone = threshold(normal, 5)
    assert alone == pytest.approx(np.sort(normal)[-6], rel=0.1)
    assert threshold(np.append(normal, np.geomspace(3, 300, 60)), 5) < 1.5 * alone


def test_a_groups_verdicts_do_not_depend_on_the_other_groups():
    plan, columns = np.zeros(1, layout.PLAN), np.zeros(2, layout.COLUMN)
    first_day, calendar = calendar_of(1970, 1970, None)
    plan[["step", "block", "settle", "is_series", "first_day"]] = 3600, 12, 12, 1, first_day
    plan[["level_rate", "long_rate", "peak_decay"]] = 0.01, 0.001, 0.999
    plan["slots"], columns["pages"] = (24, 48, 168, 31, 366), 1
    values = np.random.default_rng(0).standard_t(3, (1500, 2))
    times, codes = np.arange(500.0).repeat(3)[:, None] * [3600, 3600], np.arange(1500) % 3

    mutes = np.zeros(0, layout.MUTE)

    def scores(rows):
        states, verdicts = GroupStates.empty(plan, 2, 3), np.zeros(rows.sum(), layout.VERDICT)
        states.clear(np.arange(3), plan)
        judge_rows(
            values[rows], times[rows], codes[rows], plan, columns, calendar, mutes,
            states.groups, states.series, states.tables, states.links, verdicts,
            np.empty((0, 0, 3)),
        )  # fmt: skip
        return verdicts["score"]

    together = scores(codes >= 0)[codes == 1]
    assert together[:, :4].any(axis=0).all() and np.array_equal(together, scores(codes == 1))
