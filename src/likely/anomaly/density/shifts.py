"""Slow faults: a shift that lasts, found in the mean of a group's latest rows."""

import math

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require
from likely.anomaly.density.gaussian import gaussian_of
from likely.anomaly.density.mixture import Mixture
from likely.anomaly.stats.calibration import Calibration, calibrate, tail_limit
from likely.anomaly.stats.moments import moments_of

_WINDOWS = (8, 32, 128)
_CLIP = 3.5  # one wild row must not pass for a shift
_LEAST_WINDOWS = 20
_HISTORY_IN_WINDOWS = 5  # with less, a group's level is too unsure to call a shift
_MOST_WINDOWS_KEPT = 50_000


def winsorised(standard: Floats, skipped: Flags) -> Floats:
    """Blanks and skipped rows count as what was expected."""
    values = np.clip(standard, -_CLIP, _CLIP)
    values[skipped[:, None] | np.isnan(values)] = 0
    return values


def window_ends(codes: Ints, group_rows: Floats, size: int) -> Ints:
    """The rows that end a window of one well-known group. Rows are in order of group and time."""
    ends = np.arange(size - 1, len(codes))
    whole = codes[ends] == codes[ends - size + 1]
    return ends[whole & (group_rows[ends] >= _HISTORY_IN_WINDOWS * size)]


def window_means(values: Floats, ends: Ints, size: int) -> Floats:
    sums = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(values, axis=0, out=sums[1:])
    return (sums[ends + 1] - sums[ends + 1 - size]) / size


@record("anomaly.window")
class Window:
    size: int
    gaussian: Mixture  # of the means of that many rows, so it knows how normal rows wander
    calibration: Calibration

    def check(self) -> None:
        require(self.size > 0, "a window")


def fit_windows(values: Floats, codes: Ints, group_rows: Floats, rate: float) -> list[Window]:
    """In a sample at `rate`, a window stands for more rows than it has."""
    windows = []
    for size in _WINDOWS if values.size else ():
        ends = window_ends(codes, group_rows, size)
        if len(ends) < _LEAST_WINDOWS * size:
            continue
        means = window_means(values, ends[:: -(-len(ends) // _MOST_WINDOWS_KEPT)], size)
        usual, independent = np.ones(len(means), bool), len(ends) / size
        for _ in range(2):
            moments = moments_of(means[usual], full=independent > 10 * values.shape[1])
            floor = np.full(values.shape[1], 0.25 / size)
            covariance = moments.covariance + (
                np.diag(floor) if moments.covariance.ndim > 1 else floor
            )
            gaussian = gaussian_of(np.zeros(len(floor)), covariance)
            scores = gaussian.scores(means)
            usual = scores <= tail_limit(scores, 0.02)
        # The tail of a Gaussian's score is never lighter than this; few windows hide that.
        calibration = calibrate(scores[usual], least_tail=1.2 + 3 / math.sqrt(independent))
        windows.append(Window(round(size / rate), gaussian, calibration))
    return windows
