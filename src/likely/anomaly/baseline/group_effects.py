"""What each row is expected to hold, from its group and its time, and how far it may stray.

    centre    = level_g + seasonal_mean(g, t)
    deviation = spread_g * seasonal_scale(g, t)

Levels and seasonality are backfitted: each is fitted in turn to what the other leaves, and cells
far from the last fit are winsorised or left out. The seasonal scale is a cycle of |z| over its
mean. It stops at a quarter, so where some hours are calmer still, a second one is fitted on top.
"""

import dataclasses
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require
from likely.anomaly.baseline.scales import surprise_of_counts
from likely.anomaly.baseline.seasonality import Cycle, fit_cycle
from likely.anomaly.baseline.shrinkage import (
    Levels,
    families_of,
    find_families,
    fit_prior,
    sums_by_family,
)
from likely.anomaly.settings import DAY
from likely.anomaly.stats.group_moments import GroupMoments, moments_by_group, padded, sums_by
from likely.anomaly.stats.quantiles import column_quantiles, column_resolutions
from likely.data.ids import Ids

_FLAT: Floats = np.zeros((1, 1))
_EVEN: Floats = np.ones((1, 1))
_FAR = 5.0  # a cell this many deviations out says nothing of its group's level
_FAR_WITHOUT_A_CYCLE = 15  # a nightly job is far out before its cycle is known
_FAR_AFTER_A_FIRST_CYCLE = 30  # so only what no cycle could explain goes at first
_WINSOR = 4  # deviations about the first cycle, for the second
_WINSOR_OF_A_COUNT = 2  # a rare count has a deviation far under one
_LEAST_SPREAD = 0.25  # of the group's: a calm hour is no licence to flag every ripple
_UNSEEN_COUNT, _UNSEEN_COUNT_ROWS = 0.5, 20  # Jeffreys' half a count for a group that has had none
_BURST = 3  # times a count's 99% point, or its group's mean
_ROWS_FOR_A_COVARIANCE, _ROWS_FOR_A_COLUMN = 5000, 5
_RIDGE = 0.04  # holds a variance inflation factor under about 13
_ROWS_TO_SHOW_A_CYCLE = 20  # then a group's own spread holds what its cycle differs by
_CALM_SHARE = 0.02  # of the rows, half an hour a day, call for a second cycle of the spread
_MEAN_SIZE = 0.8  # of a standard normal value


@dataclass
class Expected:
    """Rows x measurements, on their working scale."""

    centre: Floats
    deviation: Floats
    level: Floats  # the centre without its cycle
    spread: Floats  # the deviation without its cycle
    rows: Floats  # that the group has shown

    def counts(self, counted: Flags) -> tuple[Floats, Floats]:
        """The means of the columns of counts, and their variances as multiples of those."""
        level = np.maximum(
            self.level[:, counted], _UNSEEN_COUNT / (self.rows[:, counted] + _UNSEEN_COUNT_ROWS)
        )
        means = np.maximum(self.centre[:, counted], level * _LEAST_SPREAD)
        return means, np.maximum(self.spread[:, counted] ** 2 / level, 1)

    def near(self, values: Floats, counted: Flags, limit: float = _FAR) -> Flags:
        near = np.abs(values - self.centre) < limit * self.deviation
        if counted.any():
            surprises = surprise_of_counts(values[:, counted], *self.counts(counted))
            near[:, counted] = (surprises < limit**2 / 2) & np.isfinite(values[:, counted])
        return near


def _factor(sizes: Floats) -> Floats:
    return np.maximum(1 + sizes / _MEAN_SIZE, _LEAST_SPREAD)


def _expected(
    level: Floats, spread: Floats, rows: Floats, seasonal_mean: Floats, seasonal_scale: Floats
) -> Expected:
    return Expected(level + seasonal_mean, spread * seasonal_scale, level, spread, rows)


@record("anomaly.group_effects")
class GroupEffects:
    levels: Levels
    cycle: Cycle | None  # of the centre
    spread_cycle: Cycle | None  # of the size of standard scores
    calm_cycle: Cycle | None = None  # of the size that is left

    @cached_property
    def _cycles(self) -> list[tuple[Cycle, Ints]]:
        """Each with the groups' places among its owners."""
        names = self.levels.moments.names.values
        cycles = self.cycle, self.spread_cycle, self.calm_cycle
        return [(cycle, padded(cycle.owners.find(names), -1)) for cycle in cycles if cycle]

    @cached_property
    def _cycle_variance(self) -> Floats:
        """For each family, the variance by which its groups' cycles differ from the usual one."""
        (cycle, owner), families = self._cycles[0], len(self.levels.prior.centre)
        family, owner = self.levels.family[owner >= 0], owner[owner >= 0]
        gaps = (cycle.loading[owner] - cycle.usual_loading[family]) ** 2
        gaps *= cycle.shared.var(axis=(1, 2))[family]
        gaps += cycle.curves.var(axis=(1, 2))[cycle.own_curve[owner]]
        counts = sums_by_family(family, families, np.ones_like(gaps))
        variance = sums_by_family(family, families, gaps) / np.maximum(counts, 1)
        return variance * self.levels.prior.variance_inflation

    def expected(self, cells: pl.Series, clock: Floats | None) -> tuple[Expected, Ints]:
        """What the rows are expected to hold, and each one's group: -1 for one that is new."""
        codes, family, place = self.levels.places(cells)
        level, spread, rows = self.levels.posterior.take(place, axis=1)
        if self.cycle is None or clock is None:
            return Expected(level, spread, level, spread, rows), codes
        if (untimed := clock != clock).any():
            amplitudes = self.cycle.shared.var(axis=(1, 2)) * self.cycle.usual_loading**2
            spread[untimed] = np.sqrt(spread[untimed] ** 2 + 2 * amplitudes[family[untimed]])
        if (unproven := self._cycles[0][1][codes] < 0).any():
            variance = self._cycle_variance[family[unproven]] / (
                1 + rows[unproven] / _ROWS_TO_SHOW_A_CYCLE
            )
            spread[unproven] = np.sqrt(spread[unproven] ** 2 + variance)
        mean, *sizes = (cycle.at(clock, owner[codes], family) for cycle, owner in self._cycles)
        scale = reduce(np.multiply, map(_factor, sizes)) if sizes else _EVEN
        return _expected(level, spread, rows, mean, scale), codes

    def moments(
        self, values: Floats, cells: pl.Series, clock: Floats | None, counted: Flags
    ) -> GroupMoments:
        """Of more rows, less their cycle. Groups that are new keep every row."""
        expected, known = self.expected(cells, clock)
        near = expected.near(values, counted) | ((known < 0)[:, None] & np.isfinite(values))
        return moments_by_group(
            *Ids.factorize(cells), values - expected.centre + expected.level, near
        )

    def check(self) -> None:
        for cycle in filter(None, [self.cycle, self.spread_cycle, self.calm_cycle]):
            require(cycle.usual_loading.shape == self.levels.prior.centre.shape, "a cycle's width")

    def with_moments(self, moments: GroupMoments) -> "GroupEffects":
        return dataclasses.replace(self, levels=self.levels.with_moments(moments))


def _without_bursts(values: Floats, codes: Ints, groups: int, counted: Flags) -> Flags:
    """Bursts of a rare count would pass for its usual variance, and hide one another."""
    usable = np.isfinite(values)
    if counted.any():
        counts, present = np.nan_to_num(values[:, counted]), usable[:, counted]
        means = sums_by(codes, groups, counts) / np.maximum(sums_by(codes, groups, present), 1)
        high = np.maximum(column_quantiles(counts, [0.99])[0], _BURST * padded(means)[codes])
        usable[:, counted] &= counts <= _BURST * (high + 1)
    return usable


def _intraday_correlation(
    z: Floats, near: Flags, codes: Ints, clock: Floats
) -> tuple[Floats, float]:
    """How much the rows of one group and day go together, and how many there are."""
    days = np.nan_to_num(clock // DAY).astype(np.int64)
    blocks = np.unique((days - days.min()) * (codes.max() + 2) + codes, return_inverse=True)[1]
    z = np.where(near, z, 0)
    sums, squares, count = (sums_by(blocks, blocks.max() + 1, part) for part in (z, z**2, near))
    pairs = np.maximum((count * (count - 1)).sum(axis=0), 1)
    return np.clip((sums**2 - squares).sum(axis=0) / pairs, 0, 1), float(
        np.median(np.bincount(blocks))
    )


def _variance_inflation(z: Floats, near: Flags) -> Floats:
    z = np.where(near, z, 0)[:: -(-len(z) // _ROWS_FOR_A_COVARIANCE)]
    if not 1 < z.shape[1] < len(z) / _ROWS_FOR_A_COLUMN:
        return np.ones(z.shape[1])
    covariance = z.T @ z / len(z) + _RIDGE * np.eye(z.shape[1])
    return np.linalg.inv(covariance).diagonal() * covariance.diagonal()


class _Backfit:
    """The cells of a sample, and the two steps that are fitted to them in turn."""

    def __init__(
        self, values: Floats, cells: pl.Series, clock: Floats | None, n_jobs: int | None
    ) -> None:
        self.values, self.clock, self.n_jobs = values, clock, n_jobs
        self.names, self.codes = Ids.factorize(cells)
        self.families = find_families(self.names.values)
        self.family = families_of(self.families, self.names.values)
        self.resolution = column_resolutions(values)
        self.row_family = padded(self.family)[self.codes]

    def levels(
        self, near: Flags, seasonal_mean: Floats, seasonal_scale: Floats = _EVEN, **traits: Any
    ) -> tuple[Levels, Expected]:
        """Of the `near` cells. Each row's expectation leaves its own cell out."""
        steady = self.values - seasonal_mean
        moments = moments_by_group(self.names, self.codes, steady, near)
        prior = fit_prior(moments, self.family, len(self.families) + 1, self.resolution)
        prior = dataclasses.replace(prior, **traits)
        own = np.where(near, steady, np.nan)
        level, spread, rows = prior.posterior(moments, self.codes, self.row_family, own)
        expected = _expected(level, spread, rows, seasonal_mean, seasonal_scale)
        return Levels(moments, self.families, prior), expected

    def cycle(self, offsets: Floats) -> tuple[Cycle | None, Floats]:
        """The cycle of the offsets, and each row's as the other days predict it."""
        assert self.clock is not None
        families = len(self.families) + 1
        found = fit_cycle(
            offsets, self.clock, self.names, self.codes, self.family, families, self.n_jobs
        )
        return found or (None, _FLAT)

    def group_means(self, values: Floats) -> Floats:
        """For each row, the mean of its group."""
        moments = moments_by_group(self.names, self.codes, values, ~np.isnan(values))
        return padded(moments.mean)[self.codes]

    def spread_cycle(self, z: Floats, columns: Flags) -> tuple[Cycle | None, Floats]:
        """The cycle of these columns' sizes, and each row's factor as the other days predict it."""
        sizes = np.where(columns, np.minimum(np.abs(z), 2 * _FAR), np.nan)
        usual = self.group_means(sizes)
        cycle, sizes = self.cycle((sizes - usual) / np.maximum(usual / _MEAN_SIZE, _LEAST_SPREAD))
        return cycle, _factor(sizes)

    def fitted(self, cycle: Cycle) -> Floats:
        assert self.clock is not None
        owner = padded(cycle.owners.find(self.names.values), -1)[self.codes]
        return cycle.at(self.clock, owner, self.row_family)


def fit_group_effects(
    values: Floats, cells: pl.Series, clock: Floats | None, counted: Flags, n_jobs: int | None
) -> tuple[GroupEffects, Expected]:
    """The effects, and what each row would be expected to hold without it, or without its day."""
    fit = _Backfit(values, cells, clock, n_jobs)
    near = _without_bursts(values, fit.codes, len(fit.names), counted)
    cycle = spread_cycle = calm_cycle = None
    seasonal_mean, seasonal_scale = _FLAT, _EVEN
    expected = fit.levels(near, seasonal_mean)[1]
    if clock is not None:
        limit = _FAR_WITHOUT_A_CYCLE * expected.spread
        offsets = np.clip(values - expected.level, -limit, limit)
        # What a blip adds to the level would pass for a cycle of the other rows.
        cycle, seasonal_mean = fit.cycle(offsets - fit.group_means(offsets))
        near &= expected.near(values, counted, _FAR_AFTER_A_FIRST_CYCLE)
        expected = fit.levels(near, seasonal_mean)[1]
    near = expected.near(values, counted)
    expected = fit.levels(near, seasonal_mean)[1]
    if cycle is not None:
        fitted = fit.fitted(cycle)
        limit = np.maximum(_WINSOR * expected.spread, _WINSOR_OF_A_COUNT * counted)
        left = np.clip(values - expected.level - fitted, -limit, limit)
        cycle, seasonal_mean = fit.cycle(fitted + left)
        expected = fit.levels(near, seasonal_mean)[1]
    z = (values - expected.centre) / expected.spread
    if clock is not None:
        spread_cycle, seasonal_scale = fit.spread_cycle(z, ~counted)
    if spread_cycle is not None:
        cycle = cycle or spread_cycle.flattened()
        if (calm := (seasonal_scale <= _LEAST_SPREAD).mean(axis=0) > _CALM_SHARE).any():
            calm_cycle, further = fit.spread_cycle(z / seasonal_scale, calm)
            seasonal_scale = seasonal_scale * further
        expected = _expected(
            expected.level, expected.spread, expected.rows, seasonal_mean, seasonal_scale
        )
    near = expected.near(values, counted)
    traits: dict[str, Any] = {"variance_inflation": _variance_inflation(z, near)}
    if clock is not None:
        traits["intraday_correlation"], traits["rows_a_day"] = _intraday_correlation(
            z, near, fit.codes, clock
        )
    levels, expected = fit.levels(near, seasonal_mean, seasonal_scale, **traits)
    return GroupEffects(levels, cycle, spread_cycle, calm_cycle), expected
