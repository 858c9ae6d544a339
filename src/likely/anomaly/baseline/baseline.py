"""Take from each row what its group, time and categories explain. The density models the rest.

    z = (scale(x) - centre) / deviation

The group and the time give the first centre and deviation. Each category or switch that moves the
measurements then does the same to what is left. Counts and categories add a surprise instead.
"""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require, require_array
from likely.anomaly.baseline.categories import Category, blank_cells
from likely.anomaly.baseline.covariance_clusters import CovarianceClusters
from likely.anomaly.baseline.group_effects import Expected, GroupEffects
from likely.anomaly.baseline.level_shifts import LevelShifts
from likely.anomaly.baseline.monthly import MonthlyCycle
from likely.anomaly.baseline.rates import Rate, without_few_trials
from likely.anomaly.baseline.scales import Scales, surprise_of_counts
from likely.anomaly.baseline.switches import Switch
from likely.anomaly.columns.observations import Observations
from likely.anomaly.stats.group_moments import GroupMoments
from likely.data.ids import Ids

_MOST_GUESSED_LEVELS = 50  # each is tried for every blank cell
_ROUNDING = 1e-4  # deviations; else rounding would be all that a constant column shows
_FIXED = 1e-9  # of the variance between groups: the column is constant within each


@dataclass
class Residuals:
    z: Floats  # for the density: the measurements that are no counts, then the clusters' marks
    standard: Floats  # every measurement
    surprises: Floats | None = None  # of the counts, then of the categories
    unseen: Flags | None = None  # rows x categories
    new_group: Flags | None = None
    group_rows: Floats | None = None  # how many rows of its group the model has seen
    centre: Floats | None = None  # value = centre + deviation x standard, on the working scale
    deviation: Floats | None = None
    counts: tuple[Floats, Floats] | None = None  # their means and dispersions

    @property
    def surprise(self) -> Floats | None:
        return None if self.surprises is None else self.surprises.sum(axis=1)

    @classmethod
    def unmoved(cls, values: Floats) -> "Residuals":
        return cls(values, values, centre=np.zeros_like(values), deviation=np.ones_like(values))

    @classmethod
    def about(cls, values: Floats, expected: Expected, counted: Flags) -> "Residuals":
        standard = (values - expected.centre) / expected.deviation
        found = cls(standard, standard, centre=expected.centre, deviation=expected.deviation)
        found.group_rows = expected.rows.max(axis=1, initial=0)
        if counted.any():
            found.counts = expected.counts(counted)
            found.surprises = surprise_of_counts(values[:, counted], *found.counts)
        return found

    def move(self, centre: Floats, deviation: Floats, columns: Flags | slice = slice(None)) -> None:
        """Take a further effect out of these columns."""
        assert self.centre is not None and self.deviation is not None
        self.centre[:, columns] += self.deviation[:, columns] * centre
        self.deviation[:, columns] *= deviation
        self.standard[:, columns] = (self.standard[:, columns] - centre) / deviation


def group_keys(observations: Observations) -> pl.Series:
    """Without groups, all rows are one."""
    if observations.groups is not None:
        return observations.groups
    return pl.Series("", [""], pl.String).new_from_index(0, len(observations))


def local_clock(observations: Observations) -> Floats | None:
    return None if observations.times is None else observations.times[:, 1]


def text_columns(observations: Observations) -> list[pl.Series]:
    groups = [] if observations.groups is None else [observations.groups]
    return groups + observations.categories


def _likeliest_levels(effect: GroupEffects, z: Floats) -> Ints:
    moments = effect.levels.moments
    centre, deviation = effect.levels.posterior[:2, : len(moments.names)]
    costs = [
        np.nansum(((z - c) / d) ** 2 / 2 + np.log(d), axis=1)
        for c, d in zip(centre, deviation, strict=True)
    ]
    return np.argmin(costs - np.log(moments.count.max(axis=1) + 1)[:, None], axis=0)


@record("anomaly.baseline")
class Baseline:
    scales: Scales | None = None  # None where nothing moves the measurements
    by: GroupEffects | None = None
    effects: dict[int, GroupEffects] = field(default_factory=dict)  # of some categories
    categories: list[Category] = field(default_factory=list)
    group_names: Ids | None = None  # as the categories' pairings know them
    clusters: list[CovarianceClusters] = field(default_factory=list)
    shifts: LevelShifts | None = None
    rates: list[Rate] = field(default_factory=list)
    switches: list[Switch] = field(default_factory=list)
    tolerance: Floats | None = None  # a smaller departure is an error of the fit, not of the row
    monthly: MonthlyCycle | None = None

    @cached_property
    def counted(self) -> Ints:
        return np.flatnonzero(self.scales.counted) if self.scales else np.zeros(0, np.int64)

    def dense(self, width: int) -> Ints:
        """The measurement behind each of the density's first columns."""
        return np.delete(np.arange(width), self.counted)

    def working_values(self, observations: Observations) -> tuple[Floats, Floats | None]:
        """The measurements at the latest level and on a plain day, and what that took off them."""
        assert self.scales
        values = self.scales(observations.numbers)
        if not (self.shifts or self.monthly) or observations.times is None:
            return values, None
        keys, offsets = group_keys(observations), np.zeros(values.shape)
        if self.shifts:
            offsets += self.shifts.offsets(keys, observations.times[:, 0], values.shape[1])
        if self.monthly:
            offsets += self.monthly.offsets(keys, observations.times[:, 1])
        return values - offsets, offsets

    def about_groups(
        self, observations: Observations, values: Floats, offsets: Floats | None, expected: Expected
    ) -> Residuals:
        assert self.scales
        found = Residuals.about(values, expected, self.scales.counted)
        assert found.centre is not None and found.deviation is not None
        if offsets is not None:
            found.centre = found.centre + offsets
        for rate in self.rates:
            j = rate.column
            centre = found.centre[:, j] + self.scales.origin[j]
            found.standard[:, j], found.deviation[:, j] = rate.standardised(
                observations.numbers, centre, found.deviation[:, j], expected.rows[:, j]
            )
        return found

    @np.errstate(over="ignore")
    def residuals(self, observations: Observations) -> Residuals:
        if self.scales is None:
            plain = Residuals(observations.numbers, observations.numbers)
            return self.completed(plain, observations) if self.categories else plain
        (values, offsets), dense = self.working_values(observations), ~self.scales.counted
        if self.by is None:
            found = Residuals.unmoved(values)
        else:
            expected, codes = self.by.expected(group_keys(observations), local_clock(observations))
            found = self.about_groups(observations, values, offsets, expected)
            found.new_group = codes < 0
            if found.new_group.any():  # a value that each group holds constant cannot be predicted
                prior = self.by.levels.prior
                fixed = prior.within[0] < _FIXED * prior.between[0]
                found.standard[np.ix_(found.new_group, fixed)] = np.nan
        for index, effect in self.effects.items():
            self.snap(found)
            cells, names = observations.categories[index], effect.levels.moments.names
            if cells.null_count() and len(names) <= _MOST_GUESSED_LEVELS:
                blank = np.flatnonzero(blank_cells(cells))
                guessed = _likeliest_levels(effect, found.standard[blank][:, dense])
                cells = cells.clone().scatter(blank, names.values.gather(guessed))
            expected = effect.expected(cells, None)[0]
            found.move(expected.centre, expected.deviation, dense)
        for switch in self.switches:
            self.snap(found)
            found.move(*switch.effect(observations.numbers))
        return self.completed(found, observations)

    def snap(self, found: Residuals) -> None:
        """A value that is explained exactly leaves no noise for a later step to blow up."""
        if self.tolerance is not None and found.deviation is not None:
            found.standard[np.abs(found.standard) * found.deviation < self.tolerance] = 0

    def completed(self, found: Residuals, observations: Observations, own: int = 0) -> Residuals:
        """Add the columns for the density, and what the categories say by themselves.

        With `own`, the rows are among those that were counted.
        """
        z = found.standard
        if self.scales:
            self.snap(found)
            z[np.abs(z) < _ROUNDING] = 0
            z = z[:, ~self.scales.counted] if len(self.counted) else z
        if self.clusters:
            columns = text_columns(observations)
            z = np.hstack([z, *(part.marks(columns[part.column]) for part in self.clusters)])
        found.z = z if z.shape[1] else np.zeros((len(z), 1))
        if self.categories:
            known = [category.levels for category in self.categories]
            known = [self.group_names, *known] if self.group_names is not None else known
            codes = [n.find(c) for n, c in zip(known, text_columns(observations), strict=True)]
            own_codes = codes[len(codes) - len(self.categories) :]
            parts = [] if found.surprises is None else [found.surprises]
            found.unseen = np.zeros((len(z), len(own_codes)), bool)
            for index, category in enumerate(self.categories):
                blank = blank_cells(observations.categories[index])
                parts.append(category.surprise(own_codes[index], blank, codes, own)[:, None])
                found.unseen[:, index] = (own_codes[index] < 0) & ~blank
            found.surprises = np.hstack(parts)
        return found

    def moments(self, observations: Observations) -> GroupMoments:
        """Of more rows, for the levels of the groups."""
        assert self.by and self.scales
        values = self.working_values(observations)[0]
        values = without_few_trials(values, observations.numbers, self.rates)
        keys, clock = group_keys(observations), local_clock(observations)
        return self.by.moments(values, keys, clock, self.scales.counted)

    def with_moments(self, moments: GroupMoments) -> "Baseline":
        return dataclasses.replace(self, by=self.by and self.by.with_moments(moments))

    def check(self) -> None:
        require(self.scales or not (self.by or self.effects or self.switches), "the scales")
        columns = len(self.categories) + (self.group_names is not None)
        for category in self.categories:
            require(not category.pairing or 0 <= category.pairing.parent < columns, "a pairing")
        if not self.scales:
            return
        width = len(self.scales.logged)
        require(not self.by or self.by.levels.moments.mean.shape[1] == width, "the groups")
        for index, effect in self.effects.items():
            require(0 <= index < len(self.categories), "an effect's category")
            own = effect.levels.moments.mean.shape[1]
            require(own == width - len(self.counted), "an effect's width")
        used = [j for rate in self.rates for j in (rate.column, rate.count)]
        used += [switch.column for switch in self.switches]
        used += self.shifts.column.tolist() if self.shifts else []
        require(all(0 <= j < width for j in used), "a measurement's number")
        require(all(switch.centre.shape[1] == width for switch in self.switches), "a switch")
        if self.tolerance is not None:
            require_array(self.tolerance, np.float64, width)
