"""Take from each row what its group, time and categories explain. The density models the rest."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require
from likely.anomaly.baseline.categories import (
    Category,
    blank_cells,
    fit_category,
    moves_measurements,
)
from likely.anomaly.baseline.covariance_clusters import cluster_covariances
from likely.anomaly.baseline.group_effects import Expected, GroupEffects, fit_group_effects
from likely.anomaly.baseline.scales import (
    Scales,
    log_scales,
    low_counts,
    mixed_scales,
    plain_scales,
    surprise_of_counts,
)
from likely.anomaly.columns.observations import Observations, random_keys
from likely.anomaly.stats.group_moments import GroupMoments, padded
from likely.anomaly.stats.quantiles import column_quantiles
from likely.data.ids import Ids

_ROWS_FOR_SCALES = 20_000
_MOST_GUESSED_LEVELS = 50
_MOST_PARENTS = 8


@dataclass
class Residuals:
    z: Floats  # for the density: the measurements that are no counts, then the kinds of shape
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


@record("anomaly.covariance_cluster")
class CovarianceClusters:
    column: int  # among the groups, if there are any, and then the categories
    names: Ids
    kinds: Ints

    @cached_property
    def _marks(self) -> Floats:
        marks = 1.0 * (self.kinds[:, None] == np.arange(self.kinds.max() + 1))
        return padded(np.where(self.kinds[:, None] < 0, np.nan, marks), np.nan)

    def marks(self, cells: pl.Series) -> Floats:
        """A 0/1 column for each kind, so that a mixture can tell them apart."""
        return self._marks[self.names.find(cells)]

    def check(self) -> None:
        require(len(self.kinds) == len(self.names) and 0 <= self.kinds.max() < 99, "a shape")


def _keys(observations: Observations) -> pl.Series:
    """With a time and no groups, all rows are one group."""
    if observations.groups is not None:
        return observations.groups
    return pl.Series("", [""], pl.String).new_from_index(0, len(observations))


def _clock(observations: Observations) -> Floats | None:
    return None if observations.times is None else observations.times[:, 1]


def _text_columns(observations: Observations) -> list[pl.Series]:
    return (
        observations.categories
        if observations.groups is None
        else [observations.groups, *observations.categories]
    )


def _likeliest_levels(effect: GroupEffects, z: Floats) -> Ints:
    centre, deviation = (
        part[: len(effect.levels.moments.names)] for part in effect.levels.posterior[:2]
    )
    costs = [
        np.nansum(((z - c) / d) ** 2 / 2 + np.log(d), axis=1)
        for c, d in zip(centre, deviation, strict=True)
    ]
    return np.argmin(costs - np.log(effect.levels.moments.count.max(axis=1) + 1)[:, None], axis=0)


@record("anomaly.baseline")
class Baseline:
    scales: Scales | None = None  # None where nothing moves the measurements
    by: GroupEffects | None = None
    effects: dict[int, GroupEffects] = dataclasses.field(default_factory=dict)  # of some categories
    categories: list[Category] = dataclasses.field(default_factory=list)
    group_names: Ids | None = None  # as the categories' pairings know them
    clusters: list[CovarianceClusters] = dataclasses.field(default_factory=list)

    @cached_property
    def counted(self) -> Ints:
        return np.flatnonzero(self.scales.counted) if self.scales else np.zeros(0, np.int64)

    @np.errstate(over="ignore")
    def residuals(self, observations: Observations) -> Residuals:
        if self.scales is None:
            plain = Residuals(observations.numbers, observations.numbers)
            return self.completed(plain, observations) if self.categories else plain
        values, counted = self.scales(observations.numbers), self.scales.counted
        if self.by is None:
            found = _unmoved(values)
        else:
            expected, codes = self.by.expected(_keys(observations), _clock(observations))
            found = _about(values, expected, counted)
            found.new_group = codes < 0
            if found.new_group.any():  # a value that each group holds constant cannot be predicted
                prior = self.by.levels.prior
                fixed = prior.within[0] < 1e-9 * prior.between[0]
                found.standard[np.ix_(found.new_group, fixed)] = np.nan
        for index, effect in self.effects.items():
            cells, names = observations.categories[index], effect.levels.moments.names
            if cells.null_count() and len(names) <= _MOST_GUESSED_LEVELS:
                blank = np.flatnonzero(blank_cells(cells))
                guessed = _likeliest_levels(effect, found.standard[blank][:, ~counted])
                cells = cells.clone().scatter(blank, names.values.gather(guessed))
            _move(found, effect.expected(cells, None)[0], ~counted)
        return self.completed(found, observations)

    def completed(self, found: Residuals, observations: Observations, own: int = 0) -> Residuals:
        """Add the columns for the density, and what the categories say by themselves."""
        z = found.standard
        if self.scales:
            z[np.abs(z) < 1e-4] = 0  # else rounding would be all that a constant column shows
            z = z[:, ~self.scales.counted] if len(self.counted) else z
        if self.clusters:
            columns = _text_columns(observations)
            z = np.hstack(
                [z, *(clustering.marks(columns[clustering.column]) for clustering in self.clusters)]
            )
        found.z = z if z.shape[1] else np.zeros((len(z), 1))
        if self.categories:
            known = [category.levels for category in self.categories]
            known = [self.group_names, *known] if self.group_names is not None else known
            codes = [n.find(c) for n, c in zip(known, _text_columns(observations), strict=True)]
            own_codes = codes[len(codes) - len(self.categories) :]
            parts = [] if found.surprises is None else [found.surprises]
            found.unseen = np.zeros((len(z), len(own_codes)), bool)
            for index, category in enumerate(self.categories):
                blank = blank_cells(observations.categories[index])
                parts.append(category.surprise(own_codes[index], blank, codes, own)[:, None])
                found.unseen[:, index] = (own_codes[index] < 0) & ~blank & category.is_closed
            found.surprises = np.hstack(parts)
        return found

    def moments(self, observations: Observations) -> GroupMoments:
        """Of more rows, for the levels of the groups."""
        assert self.by and self.scales
        values = self.scales(observations.numbers)
        return self.by.moments(
            values, _keys(observations), _clock(observations), self.scales.counted
        )

    def check(self) -> None:
        require(self.scales or not (self.by or self.effects), "the scales")
        columns = len(self.categories) + (self.group_names is not None)
        for category in self.categories:
            require(not category.pairing or 0 <= category.pairing.parent < columns, "a pairing")
        if self.scales:
            width = len(self.scales.logged)
            require(not self.by or self.by.levels.moments.mean.shape[1] == width, "the groups")
            for index, effect in self.effects.items():
                require(0 <= index < len(self.categories), "an effect's category")
                own = effect.levels.moments.mean.shape[1]
                require(own == width - len(self.counted), "an effect's width")

    def with_moments(self, moments: GroupMoments) -> "Baseline":
        return dataclasses.replace(self, by=self.by and self.by.with_moments(moments))


def _unmoved(values: Floats) -> Residuals:
    return Residuals(values, values, centre=np.zeros_like(values), deviation=np.ones_like(values))


def _about(values: Floats, expected: Expected, counted: Flags) -> Residuals:
    standard = (values - expected.centre) / expected.deviation
    found = Residuals(standard, standard, centre=expected.centre, deviation=expected.deviation)
    found.group_rows = expected.rows.max(axis=1, initial=0)
    if counted.any():
        found.counts = expected.counts(counted)
        found.surprises = surprise_of_counts(values[:, counted], *found.counts)
    return found


def _move(found: Residuals, expected: Expected, columns: Flags) -> None:
    assert found.centre is not None and found.deviation is not None
    found.centre[:, columns] += found.deviation[:, columns] * expected.centre
    found.deviation[:, columns] *= expected.deviation
    found.standard[:, columns] = (found.standard[:, columns] - expected.centre) / expected.deviation


def _fit_effects(
    values: Floats, observations: Observations, counted: Flags, n_jobs: int | None
) -> tuple[GroupEffects | None, dict[int, GroupEffects], Residuals]:
    by, effects, found = None, {}, _unmoved(values.copy())
    if observations.groups is not None or observations.times is not None:
        by, expected = fit_group_effects(
            values, _keys(observations), _clock(observations), counted, n_jobs
        )
        found = _about(values, expected, counted)
    for index, cells in enumerate(observations.categories):
        (levels, codes), rest = Ids.factorize(cells), found.standard[:, ~counted]
        if moves_measurements(rest, codes, len(levels)):
            effects[index], expected = fit_group_effects(
                rest, cells, None, counted[~counted], n_jobs
            )
            _move(found, expected, ~counted)
    return by, effects, found


def _few_groups(observations: Observations) -> Observations:
    """Whole groups where it can, since thin ones would show no cycle."""
    if len(observations) > _ROWS_FOR_SCALES and observations.groups is not None:
        names, codes = Ids.factorize(observations.groups)
        keys = padded(random_keys(0, len(names), 0))[codes]
        enough = np.partition(keys, _ROWS_FOR_SCALES)[_ROWS_FOR_SCALES]
        observations = observations.take(keys <= max(enough, 12 / len(names)))
    return observations.take(
        random_keys(0, len(observations), 0) < _ROWS_FOR_SCALES / len(observations)
    )


def _choose_scales(observations: Observations, has_groups: bool, n_jobs: int | None) -> Scales:
    """A logarithm where the rows are likelier under it, levels and cycles included."""
    counted = low_counts(observations.numbers) & has_groups
    plain = plain_scales(observations.numbers, counted)
    logs = log_scales(observations.numbers, plain)
    if not logs.logged.any():
        return plain
    few, tried = _few_groups(observations), logs.logged
    logged = logs(few.numbers)[:, tried]
    both = np.hstack([plain(few.numbers)[:, tried], logged])
    found = _fit_effects(both, few, np.zeros(both.shape[1], bool), n_jobs)[2]
    assert found.deviation is not None
    # Heavy tails, so that past incidents do not decide.
    own, other = np.hsplit(
        np.log(found.deviation) + 21 * np.log(np.hypot(found.standard, 20**0.5)), 2
    )
    gains = np.nan_to_num(own - other - logged - np.log(logs.floor[tried]))
    better = np.zeros_like(tried)
    better[tried] = np.clip(gains, -10, 10).mean(axis=0) > 0.01
    return mixed_scales(plain, logs, better)


def _fit_categories(baseline: Baseline, observations: Observations, standard: Floats) -> Baseline:
    found = [Ids.factorize(cells) for cells in _text_columns(observations)]
    codes, first = [column for _, column in found], len(found) - len(observations.categories)
    # A category may depend only on those with more levels, so that no evidence counts twice.
    order = [*range(first), *sorted(range(first, len(found)), key=lambda k: -len(found[k][0]))]
    categories = [
        fit_category(*found[k], codes, order[: order.index(k)][-_MOST_PARENTS:])
        for k in range(first, len(found))
    ]
    if baseline.scales is None and standard.size:
        low, middle, high = column_quantiles(standard, [0.16, 0.5, 0.84])
        standard = (standard - middle) / np.where(high > low, (high - low) / 2, np.inf)
    dense = np.delete(standard, baseline.counted, axis=1)
    kinds = [cluster_covariances(dense, column, len(names)) for names, column in found]
    clusters = [
        CovarianceClusters(k, found[k][0], kind) for k, kind in enumerate(kinds) if kind is not None
    ]
    names = found[0][0] if first and categories else None
    return dataclasses.replace(
        baseline, categories=categories, group_names=names, clusters=clusters[:2]
    )


def fit_baseline(
    observations: Observations, textbook: bool, scales: Scales | None, n_jobs: int | None
) -> tuple[Baseline, Residuals]:
    """The baseline, and the residuals that the rows would have had as new ones."""
    numbers, has_groups = (
        observations.numbers,
        observations.groups is not None or observations.times is not None,
    )
    baseline, found = Baseline(), Residuals(numbers, numbers)
    coded = (Ids.factorize(cells) for cells in observations.categories)
    if has_groups or any(moves_measurements(numbers, c, len(names)) for names, c in coded):
        if scales is None and textbook:
            scales = plain_scales(numbers, np.zeros(numbers.shape[1], bool))
        scales = scales or _choose_scales(observations, has_groups, n_jobs)
        by, effects, found = _fit_effects(scales(numbers), observations, scales.counted, n_jobs)
        baseline = Baseline(scales, by, effects)
    if not textbook and _text_columns(observations):
        baseline = _fit_categories(baseline, observations, found.standard)
    return baseline, baseline.completed(found, observations, own=1)
