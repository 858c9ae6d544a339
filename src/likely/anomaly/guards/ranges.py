"""How rare a value beyond its column's range is, judged by that column alone.

A normal row passes the highest of n with the chance 1 / (n + 1). Past it, the tail is a
generalised Pareto one, fitted by L-moments to the top tenth and never lighter than exponential:

    P(x > highest + e) = (1 + shape * e / scale) ^ (-1 / shape) / (n + 1)

By Bonferroni's rule, the ends of all columns together get a fifth of any budget of false alarms.
No other column has a part in this, so none can hide a fault in this one.
"""

import math

import numpy as np

from likely._arrays import Floats, Ints
from likely._model.records import record, require, require_array
from likely.anomaly.density.mixture import Mixture
from likely.anomaly.density.scalers import ROUNDING

BUDGET_SHARE = 0.2  # for each kind of guard; each is cautious, and uses far less
UNSEEN_ROWS = 0.005  # what a history without a single surprise leaves room for, in rows
_ROWS_FOR_A_TAIL = 10_000  # give its shape to about 0.03
_TAIL_SHARE, _FEWEST_IN_A_TAIL = 0.1, 10
_LEAST_SHAPE, _MOST_SHAPE = 0.02, 1.0  # nearly exponential; and Cauchy's, which has no mean
_LEAST_SCALE = 0.35  # deviations, as far out in a Gaussian: a history's edge is no hard limit
_LARGEST = 1e308


def outside(cells: Floats, bounds: Floats) -> tuple[Ints, Ints]:
    """The rows and columns of the cells beyond `bounds`, which are 2 x columns."""
    beyond = (cells < bounds[0]) | (cells > bounds[1])
    return np.divmod(np.flatnonzero(beyond), cells.shape[1]) if beyond.any() else _NONE


_NONE = np.zeros(0, np.int64), np.zeros(0, np.int64)


@record("anomaly.ranges")
class Ranges:
    """Arrays are 2 x columns: the low end, then the high one."""

    bounds: Floats
    rarities: Floats  # of passing a bound at all
    scales: Floats  # infinite where every value past the bound is as rare
    shapes: Floats
    gaussian: Mixture | None  # its score is one more column, which shows broken relations

    def cells(self, z: Floats) -> Floats:
        return z if self.gaussian is None else np.column_stack([z, self.gaussian.scores(z)])

    def passed(self, z: Floats) -> tuple[Ints, Ints, Floats]:
        """The row, column and rarity of each cell that is out of range."""
        cells = self.cells(z)
        row, column = outside(cells, self.bounds)
        if not len(row):
            return row, column, np.zeros(0)
        values = cells[row, column]
        end = (values > self.bounds[1, column]).astype(int), column
        with np.errstate(over="ignore"):
            excess = np.minimum(np.abs(values - self.bounds[end]), _LARGEST) / self.scales[end]
        decay = np.log1p(self.shapes[end] * np.minimum(excess, _LARGEST)) / self.shapes[end]
        return row, column, self.rarities[end] + decay / math.log(10)

    def check(self) -> None:
        require_array(self.bounds, np.float64, 2, None)
        for array in (self.rarities, self.scales, self.shapes):
            require_array(array, np.float64, *self.bounds.shape)
        require((self.scales > 0).all() and (self.shapes > 0).all(), "a tail")
        width = self.bounds.shape[1] - 1
        require(not self.gaussian or self.gaussian.width == width, "a range's width")


def extremes(cells: Floats) -> Floats:
    """2 x columns; NaN for a column without a cell."""
    return np.stack([f.reduce(cells, initial=np.nan) for f in (np.fmin, np.fmax)])


def _pareto_tails(rising: Floats, highest: Floats) -> tuple[Floats, Floats]:
    """The shape of each column's tail, and its scale at the highest value.

    `rising` is columns x the top values. The shape is raised by its standard error.
    """
    excess, count = rising[:, 1:] - rising[:, :1], rising.shape[1] - 1
    mean, l_scale = excess.mean(axis=1), excess @ np.linspace(-1, 1, count) / count
    shape = 2 - np.divide(mean, l_scale, out=np.full(len(mean), np.inf), where=l_scale > 0)
    scale = mean * (1 - np.clip(shape, 0, _MOST_SHAPE))
    shape = np.clip(shape + count**-0.5, _LEAST_SHAPE, _MOST_SHAPE)
    return shape, scale + shape * (highest - rising[:, 0])


def _lone_departures(ordered: Floats) -> int:
    """The number of columns that are constant but for one row."""
    inner = ordered[:, 1] == ordered[:, -2]
    return int(
        (inner & ((ordered[:, 0] < ordered[:, 1]) ^ (ordered[:, -2] < ordered[:, -1]))).sum()
    )


def fit_ranges(
    z: Floats, filled: Floats, independent: float, gaussian: Mixture | None
) -> Ranges | None:
    """Of shuffled normal rows, which tell as much as so many `independent` ones.

    `filled` is the same rows without blanks.
    """
    if len(z) < 2 * _FEWEST_IN_A_TAIL:
        return None
    cells, few = z, filled[:_ROWS_FOR_A_TAIL]
    if gaussian:
        scores = gaussian.scores(z)
        cells, few = np.column_stack([z, scores]), np.column_stack([few, scores[: len(few)]])
    bounds, ordered = extremes(cells), np.sort(few.T.copy())
    top = max(_FEWEST_IN_A_TAIL, round(_TAIL_SHARE * len(few))) + 1
    ends = (-ordered[:, top - 1 :: -1], -bounds[0]), (ordered[:, -top:], bounds[1])
    shapes, scales = np.stack([_pareto_tails(*end) for end in ends], axis=1)
    scales = np.fmax(scales, _LEAST_SCALE * ordered.std(axis=1))
    present = 1 - np.isnan(cells[: len(few)]).mean(axis=0)
    chance = np.tile(bounds.size / (independent * present + 1), (2, 1))
    # A constant column has no tail. It changes as often as those that changed just once did.
    margin = 4 * ROUNDING * np.abs(bounds)
    constant = ~(bounds[1] - bounds[0] > margin[1]) | ~(scales > 0).all(axis=0)
    chance[:, constant] = (_lone_departures(ordered) + UNSEEN_ROWS) / len(few)
    scales[:, constant] = np.inf
    bounds = np.where(np.isnan(bounds), [[-np.inf], [np.inf]], bounds + margin * [[-1], [1]])
    if gaussian:
        bounds[0, -1] = -np.inf
    return Ranges(bounds, np.log10(BUDGET_SHARE / chance), scales, shapes, gaussian)
