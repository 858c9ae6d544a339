"""What each row is expected to hold, from its group and its time, and how far it may stray."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record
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
from likely.anomaly.stats.quantiles import column_quantiles
from likely.data.ids import Ids

_FLAT: Floats = np.zeros((1, 1))
_FAR = 5.0  # a cell this many deviations out says nothing of its group's level
_LEAST_SPREAD = 0.25
_ROWS_TO_SHOW_A_CYCLE = 20  # then a group's own spread holds what its cycle differs by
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
        level = np.maximum(self.level[:, counted], 0.5 / (self.rows[:, counted] + 20))
        means = np.maximum(self.centre[:, counted], level / 4)
        return means, np.maximum(self.spread[:, counted] ** 2 / level, 1)

    def near(self, values: Floats, counted: Flags, limit: float = _FAR) -> Flags:
        near = np.abs(values - self.centre) < limit * self.deviation
        if counted.any():
            surprises = surprise_of_counts(values[:, counted], *self.counts(counted))
            near[:, counted] = (surprises < limit**2 / 2) & np.isfinite(values[:, counted])
        return near


def _expected(
    level: Floats, spread: Floats, rows: Floats, seasonal_mean: Floats, seasonal_scale: Floats
) -> Expected:
    factor = np.maximum(1 + seasonal_scale / _MEAN_SIZE, _LEAST_SPREAD)
    return Expected(level + seasonal_mean, spread * factor, level, spread, rows)


@record("anomaly.group_effects")
class GroupEffects:
    levels: Levels
    cycle: Cycle | None  # of the centre
    spread_cycle: Cycle | None  # of the size of standard scores

    @cached_property
    def _cycles(self) -> list[tuple[Cycle, Ints]]:
        """Each with the groups' places among its owners."""
        names, cycles = self.levels.moments.names.values, (self.cycle, self.spread_cycle)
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
        doubt = sums_by_family(family, families, gaps) / np.maximum(counts, 1)
        return doubt * self.levels.prior.variance_inflation

    def expected(self, cells: pl.Series, clock: Floats | None) -> tuple[Expected, Ints]:
        """And each row's group; -1 for one that is new."""
        codes, family, place = self.levels.places(cells)
        level, spread, rows = self.levels.posterior.take(place, axis=1)
        if self.cycle is None or clock is None:
            return Expected(level, spread, level, spread, rows), codes
        if (untimed := clock != clock).any():
            amplitudes = self.cycle.shared.var(axis=(1, 2)) * self.cycle.usual_loading**2
            spread[untimed] = np.sqrt(spread[untimed] ** 2 + 2 * amplitudes[family[untimed]])
        if (unproven := self._cycles[0][1][codes] < 0).any():
            doubt = self._cycle_variance[family[unproven]] / (
                1 + rows[unproven] / _ROWS_TO_SHOW_A_CYCLE
            )
            spread[unproven] = np.sqrt(spread[unproven] ** 2 + doubt)
        seasonal_mean, *seasonal_scale = (
            cycle.at(clock, owner[codes], family) for cycle, owner in self._cycles
        )
        return _expected(
            level, spread, rows, seasonal_mean, seasonal_scale[0] if seasonal_scale else _FLAT
        ), codes

    def moments(
        self, values: Floats, cells: pl.Series, clock: Floats | None, counted: Flags
    ) -> GroupMoments:
        """Of more rows, less their cycle. Groups that are new keep every row."""
        expected, known = self.expected(cells, clock)
        near = expected.near(values, counted) | ((known < 0)[:, None] & np.isfinite(values))
        return moments_by_group(
            *Ids.factorize(cells), values - expected.centre + expected.level, near
        )

    def with_moments(self, moments: GroupMoments) -> "GroupEffects":
        return dataclasses.replace(self, levels=self.levels.with_moments(moments))


def _without_bursts(values: Floats, codes: Ints, groups: int, counted: Flags) -> Flags:
    """Bursts of a rare count would pass for its usual variance, and hide one another."""
    usable = np.isfinite(values)
    if counted.any():
        counts, present = np.nan_to_num(values[:, counted]), usable[:, counted]
        means = sums_by(codes, groups, counts) / np.maximum(sums_by(codes, groups, present), 1)
        high = np.maximum(column_quantiles(counts, [0.99])[0], 3 * padded(means)[codes])
        usable[:, counted] &= counts <= 3 * high + 3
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
    z = np.where(near, z, 0)[:: -(-len(z) // 5000)]
    if not 1 < z.shape[1] < len(z) / 5:
        return np.ones(z.shape[1])
    covariance = z.T @ z / len(z) + 0.04 * np.eye(z.shape[1])
    return np.linalg.inv(covariance).diagonal() * covariance.diagonal()


def fit_group_effects(
    values: Floats, cells: pl.Series, clock: Floats | None, counted: Flags, n_jobs: int | None
) -> tuple[GroupEffects, Expected]:
    """And what each row would have been expected to hold without it, or without its day."""
    names, codes = Ids.factorize(cells)
    families = find_families(names.values)
    family = families_of(families, names.values)
    row_family, finite = padded(family)[codes], np.isfinite(values)
    near = _without_bursts(values, codes, len(names), counted)
    seasonal_mean = seasonal_scale = _FLAT
    cycle = spread_cycle = None
    refined: dict[str, Floats | float] = {}

    def fit_levels() -> tuple[Levels, Expected]:
        steady = values - seasonal_mean
        moments = moments_by_group(names, codes, steady, near)
        prior = dataclasses.replace(fit_prior(moments, family, len(families) + 1), **refined)  # type: ignore[arg-type]
        level, spread, rows = prior.posterior(
            moments, codes, row_family, np.where(near, steady, np.nan)
        )
        return Levels(moments, families, prior), _expected(
            level, spread, rows, seasonal_mean, seasonal_scale
        )

    def fit_one_cycle(offsets: Floats) -> tuple[Cycle | None, Floats]:
        found = clock is not None and fit_cycle(
            offsets, clock, names, codes, family, len(families) + 1, n_jobs
        )
        return found or (None, _FLAT)

    effects, expected = fit_levels()
    if clock is not None:
        # A nightly job is far out before its cycle is known, so the first limit is wide.
        limit = 15 * expected.spread
        cycle, seasonal_mean = fit_one_cycle(np.clip(values - expected.level, -limit, limit))
        near &= expected.near(values, counted, 30)
        effects, expected = fit_levels()
    near = expected.near(values, counted)
    effects, expected = fit_levels()
    if cycle is not None and clock is not None:
        fitted = cycle.at(clock, padded(cycle.owners.find(names.values), -1)[codes], row_family)
        limit = np.where(counted, np.maximum(4 * expected.spread, 2), 4 * expected.spread)
        cycle, seasonal_mean = fit_one_cycle(
            fitted + np.clip(values - expected.level - fitted, -limit, limit)
        )
        effects, expected = fit_levels()
    z = (values - expected.centre) / expected.spread
    if cycle is not None:
        sizes = np.where(finite & ~counted, np.minimum(np.abs(z), 2 * _FAR), np.nan)
        usual = moments_by_group(names, codes, sizes, ~np.isnan(sizes)).mean
        spread_cycle, seasonal_scale = fit_one_cycle(sizes - padded(usual)[codes])
        expected = _expected(
            expected.level, expected.spread, expected.rows, seasonal_mean, seasonal_scale
        )
    near = expected.near(values, counted)
    refined["variance_inflation"] = _variance_inflation(z, near)
    if clock is not None:
        refined["intraday_correlation"], refined["rows_a_day"] = _intraday_correlation(
            z, near, codes, clock
        )
    effects, expected = fit_levels()
    return GroupEffects(effects, cycle, spread_cycle), expected
