"""Columns of true and false, or of a few codes, that move the measurements as a category does."""

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require_array
from likely.anomaly.baseline.categories import LEAST_EFFECT, moves_measurements
from likely.anomaly.baseline.group_effects import fit_group_effects
from likely.anomaly.stats.group_moments import padded
from likely.anomaly.stats.quantiles import whole_columns

MOST_CODES = 8  # with more values, a column of whole numbers is a measurement or a count
_FIRST_ROWS = 200  # show at little cost that most columns have many values
_MOST_TRIED = 20
_LEAST_EFFECT_BESIDE_THE_DENSITY = 0.1  # of a column's variance; the density learns less itself


def coded_columns(numbers: Floats) -> dict[int, Floats]:
    """The columns that hold a few whole numbers, each with those numbers."""
    first = numbers[:_FIRST_ROWS]
    found = {}
    for column in np.flatnonzero(whole_columns(first)):
        if len(np.unique(first[:, column])) <= MOST_CODES + 1:
            codes = np.unique(numbers[:, column])
            codes = codes[~np.isnan(codes)]
            if 1 < len(codes) <= MOST_CODES and (codes == np.rint(codes)).all():
                found[int(column)] = codes
        if len(found) == _MOST_TRIED:
            break
    return found


def places_among(codes: Floats, values: Floats) -> Ints:
    """-1 for a blank, or for another value."""
    places = np.minimum(codes.searchsorted(values), len(codes) - 1)
    return np.where(codes[places] == values, places, -1)


@record("anomaly.switch")
class Switch:
    column: int
    codes: Floats
    centre: Floats  # codes x measurements, of the residuals so far; then a row for any other value
    deviation: Floats

    def effect(self, numbers: Floats) -> tuple[Floats, Floats]:
        places = places_among(self.codes, numbers[:, self.column])
        return self.centre[places], self.deviation[places]

    def check(self) -> None:
        require_array(self.centre, np.float64, len(self.codes) + 1, None)
        require_array(self.deviation, np.float64, *self.centre.shape)


def fit_switch(
    standard: Floats, numbers: Floats, column: int, codes: Floats, movable: Flags, is_counted: bool
) -> tuple[Switch, Floats, Floats] | None:
    """The switch, and the centre and deviation that each row would have had as a new one."""
    places, rest = places_among(codes, numbers[:, column]), standard[:, movable]
    least = LEAST_EFFECT if is_counted else _LEAST_EFFECT_BESIDE_THE_DENSITY
    if not moves_measurements(rest, places, len(codes), least):
        return None
    cells = pl.Series([*map(str, range(len(codes))), None]).gather(places % (len(codes) + 1))
    effects, expected = fit_group_effects(rest, cells, None, np.zeros(rest.shape[1], bool), 1)

    def widened(of_movable: Floats, otherwise: float) -> Floats:
        whole = np.full((len(of_movable), len(movable)), otherwise)
        whole[:, movable] = of_movable
        return whole

    centre, deviation = effects.levels.posterior[:2, : len(codes)]
    switch = Switch(column, codes, padded(widened(centre, 0.0)), padded(widened(deviation, 1.0), 1))
    own = widened(expected.centre, 0.0), widened(expected.deviation, 1.0)
    own[0][places < 0], own[1][places < 0] = 0, 1
    return switch, *own
