"""The scale on which a measurement has a level and a cycle: its own, a logarithm, or a count.

plain:   x - origin
logged:  log((x - origin) / floor), continued as a straight line under the floor
count:   negative binomial, with the surprise log p(mode) - log p(x)
"""

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.density.counts import count_surprises
from likely._model.records import record, require_array
from likely.anomaly.stats.quantiles import column_quantiles, whole_columns

_EDGE_OF_RANGE = 5.3  # the surprise of a count that one row in 200 passes
_LOW_COUNT = 10  # from about here on, a Poisson count is close to a bell
_LEAST_RANGE = 1.05  # over a narrower ratio, a logarithm is a straight line
_FARTHEST = 10  # deviations: where the search for the end of a count's range starts


@record("anomaly.scales")
class Scales:
    logged: Flags
    counted: Flags
    origin: Floats  # added before the logarithm, or subtracted where there is none
    floor: Floats  # under this, the logarithm goes on as a straight line

    def __call__(self, numbers: Floats) -> Floats:
        values = numbers - self.origin
        if self.logged.any():
            ratios = values[:, self.logged] / self.floor[self.logged]
            values[:, self.logged] = np.log(np.maximum(ratios, 1)) + np.minimum(ratios - 1, 0)
        return values

    def inverse(self, values: Floats, columns: Ints) -> Floats:
        """Row r of `values` belongs to the measurement `columns[r]`."""
        ratios = np.exp(np.clip(values, 0, 700)) + np.minimum(values, 0)
        unlogged = np.where(self.logged[columns, None], ratios * self.floor[columns, None], values)
        return unlogged + self.origin[columns, None]

    def check(self) -> None:
        for array, dtype in (self.counted, bool), (self.origin, float), (self.floor, float):
            require_array(array, dtype, len(self.logged))


def low_counts(numbers: Floats) -> Flags:
    """Columns of small whole numbers that are often 0, for which no bell shape fits."""
    low, fifth, ninetieth, high = column_quantiles(numbers, [0, 0.2, 0.9, 1])
    whole = whole_columns(numbers)
    is_switch = (high == 1) & (ninetieth == 1)
    return whole & (low == 0) & (fifth <= 1) & (ninetieth <= _LOW_COUNT) & (high > 0) & ~is_switch


def plain_scales(numbers: Floats, counted: Flags) -> Scales:
    median = np.nan_to_num(column_quantiles(numbers, [0.5])[0])
    return Scales(np.zeros_like(counted), counted, median * ~counted, np.ones(len(counted)))


def log_scales(numbers: Floats, plain: Scales) -> Scales:
    """A logarithm for every column that can take one."""
    least = np.fmin.reduce(numbers)
    positive = np.where(numbers > 0, numbers, np.nan)
    small, tenth, large = column_quantiles(positive, [0.05, 0.1, 0.95])
    logged = (least >= 0) & (large > _LEAST_RANGE * tenth) & ~plain.counted
    shift = np.where(least > 0, 0, small)
    floor = np.where(logged, (least + shift) / 2, 1)
    return Scales(logged, plain.counted, np.where(logged, -shift, plain.origin), floor)


def mixed_scales(plain: Scales, logs: Scales, logged: Flags) -> Scales:
    logged = logged & logs.logged
    return Scales(logged, plain.counted, np.where(logged, logs.origin, plain.origin), logs.floor)


def surprise_of_counts(counts: Floats, means: Floats, dispersions: Floats) -> Floats:
    surprises = np.empty(counts.shape)
    count_surprises(counts.flatten(), means.flatten(), dispersions.flatten(), surprises.reshape(-1))
    return surprises


def usual_counts(means: Floats, dispersions: Floats) -> Floats:
    """The lowest, the expected and the highest count that is no surprise."""
    mode = np.floor(np.maximum(means - (dispersions - 1), 0))
    ends = []
    for far in (
        np.full(len(means), -1.0),
        np.ceil(mode + _FARTHEST * (means**0.5 + 1) * dispersions),
    ):
        near = mode
        while (np.abs(far - near) > 1).any():
            middle = np.floor((near + far) / 2)
            usual = surprise_of_counts(middle, means, dispersions) < _EDGE_OF_RANGE
            near, far = np.where(usual, middle, near), np.where(usual, far, middle)
        ends.append(near)
    return np.column_stack([ends[0], means, ends[1]])
