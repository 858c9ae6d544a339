"""Fit the baseline, one effect after another, each to what the earlier ones leave."""

import dataclasses

import numpy as np

from likely._arrays import Floats
from likely.anomaly.baseline.baseline import (
    Baseline,
    Residuals,
    group_keys,
    local_clock,
    text_columns,
)
from likely.anomaly.baseline.categories import LevelCounts, fit_category, moves_measurements
from likely.anomaly.baseline.covariance_clusters import CovarianceClusters, cluster_covariances
from likely.anomaly.baseline.group_effects import fit_group_effects
from likely.anomaly.baseline.level_shifts import find_level_shifts
from likely.anomaly.baseline.monthly import find_monthly_cycle
from likely.anomaly.baseline.rates import Rate, find_rates, without_few_trials
from likely.anomaly.baseline.scales import (
    Scales,
    log_scales,
    low_counts,
    mixed_scales,
    plain_scales,
)
from likely.anomaly.baseline.switches import Switch, coded_columns, fit_switch
from likely.anomaly.columns.observations import Observations, random_keys
from likely.anomaly.kinds import Kind
from likely.anomaly.stats.group_moments import padded
from likely.anomaly.stats.quantiles import column_quantiles, column_resolutions
from likely.data.ids import Ids

_ROWS_FOR_SCALES, _GROUPS_FOR_SCALES = 20_000, 12  # enough to tell a logarithm from a line
_SCALE_DOF = 20  # of the Student t that judges a scale, so that past incidents do not decide
_MOST_GAIN_OF_A_ROW, _LEAST_GAIN = 10, 0.01  # nats; the plain scale wins a tie
_TOLERANCE = 1e-3  # of the smallest step between a column's values
_MOST_PARENTS = 8  # that a category is tried against, which keeps the fit linear in the columns
_MOST_CLUSTERINGS = 2  # each adds up to six columns to the density
_MOST_SWITCHES = 4  # each costs a pass over every row that is scored


def _fit_groups(
    baseline: Baseline, observations: Observations, n_jobs: int | None
) -> tuple[Baseline, Residuals]:
    assert baseline.scales
    values, offsets = baseline.working_values(observations)
    if observations.groups is None and observations.times is None and not baseline.rates:
        return baseline, Residuals.unmoved(values)
    by, expected = fit_group_effects(
        without_few_trials(values, observations.numbers, baseline.rates),
        group_keys(observations),
        local_clock(observations),
        baseline.scales.counted,
        n_jobs,
    )
    found = baseline.about_groups(observations, values, offsets, expected)
    return dataclasses.replace(baseline, by=by), found


def _with_shifts(
    baseline: Baseline, found: Residuals, observations: Observations, n_jobs: int | None
) -> tuple[Baseline, Residuals]:
    """Where levels have stepped, the groups are fitted again with the steps taken out."""
    if observations.times is None:
        return baseline, found
    assert baseline.scales and baseline.tolerance is not None and found.deviation is not None
    left = np.where(baseline.scales.counted, np.nan, found.standard * found.deviation)
    left = without_few_trials(left, observations.numbers, baseline.rates)
    for column, codes in coded_columns(observations.numbers).items():
        if len(codes) == 2 and codes[0] == 0:  # a switch: its other side stays a state to expect
            left[:, column] = np.nan
    keys, times = group_keys(observations), observations.times[:, 0]
    if not (shifts := find_level_shifts(left, keys, times, baseline.tolerance)):
        return baseline, found
    return _fit_groups(dataclasses.replace(baseline, shifts=shifts), observations, n_jobs)


def _with_monthly_cycle(
    baseline: Baseline, found: Residuals, observations: Observations, n_jobs: int | None
) -> tuple[Baseline, Residuals]:
    if (clock := local_clock(observations)) is None:
        return baseline, found
    assert baseline.scales and baseline.tolerance is not None and found.deviation is not None
    left = np.where(baseline.scales.counted, np.nan, found.standard * found.deviation)
    monthly = find_monthly_cycle(left, group_keys(observations), clock, baseline.tolerance)
    if monthly is None:
        return baseline, found
    return _fit_groups(dataclasses.replace(baseline, monthly=monthly), observations, n_jobs)


def _with_effects(
    baseline: Baseline, found: Residuals, observations: Observations, n_jobs: int | None
) -> Baseline:
    """Takes them out of `found` too."""
    assert baseline.scales
    effects, dense = {}, ~baseline.scales.counted
    for index, cells in enumerate(observations.categories):
        baseline.snap(found)
        (levels, codes), rest = Ids.factorize(cells), found.standard[:, dense]
        if moves_measurements(rest, codes, len(levels)):
            effects[index], expected = fit_group_effects(rest, cells, None, ~dense[dense], n_jobs)
            found.move(expected.centre, expected.deviation, dense)
    return dataclasses.replace(baseline, effects=effects)


def _with_switches(baseline: Baseline, found: Residuals, numbers: Floats) -> Baseline:
    """Takes them out of `found` too. A count with several values is a measurement, not a code."""
    assert baseline.scales
    counted, switches = baseline.scales.counted, list[Switch]()
    coded = {j: c for j, c in coded_columns(numbers).items() if len(c) == 2 or not counted[j]}
    for column, codes in coded.items():
        baseline.snap(found)
        causes = [column, *(switch.column for switch in switches)]
        movable = ~counted & ~np.isin(np.arange(len(counted)), causes)
        if fitted := fit_switch(found.standard, numbers, column, codes, movable, counted[column]):
            switches.append(fitted[0])
            found.move(*fitted[1:])
        if len(switches) == _MOST_SWITCHES:
            break
    return dataclasses.replace(baseline, switches=switches)


def _few_groups(observations: Observations) -> Observations:
    """Whole groups where it can, since thin ones would show no cycle."""
    if len(observations) > _ROWS_FOR_SCALES and observations.groups is not None:
        names, codes = Ids.factorize(observations.groups)
        keys = padded(random_keys(0, len(names), 0))[codes]
        enough = np.partition(keys, _ROWS_FOR_SCALES)[_ROWS_FOR_SCALES]
        observations = observations.take(keys <= max(enough, _GROUPS_FOR_SCALES / len(names)))
    return observations.take(
        random_keys(0, len(observations), 0) < _ROWS_FOR_SCALES / len(observations)
    )


def _choose_scales(
    observations: Observations, has_groups: bool, rates: list[Rate], n_jobs: int | None
) -> Scales:
    """A logarithm where the rows are likelier under it, levels and cycles included."""
    numbers = observations.numbers
    is_rate = np.isin(np.arange(numbers.shape[1]), [rate.column for rate in rates])
    plain = plain_scales(numbers, low_counts(numbers) & has_groups)
    logs = log_scales(numbers, plain)
    if not (tried := logs.logged & ~is_rate).any():
        return plain
    few = _few_groups(observations)
    logged = logs(few.numbers)[:, tried]
    both = dataclasses.replace(few, numbers=np.hstack([plain(few.numbers)[:, tried], logged]))
    unscaled = Baseline(plain_scales(both.numbers, np.zeros(2 * tried.sum(), bool)))
    found = _fit_groups(unscaled, both, n_jobs)[1]
    _with_effects(unscaled, found, both, n_jobs)
    assert found.deviation is not None
    tails = (_SCALE_DOF + 1) * np.log(np.hypot(found.standard, _SCALE_DOF**0.5))
    own, other = np.hsplit(np.log(found.deviation) + tails, 2)
    gains = np.nan_to_num(own - other - logged - np.log(logs.floor[tried]))
    better = np.zeros_like(tried)
    better[tried] = gains.clip(-_MOST_GAIN_OF_A_ROW, _MOST_GAIN_OF_A_ROW).mean(axis=0) > _LEAST_GAIN
    return mixed_scales(plain, logs, better)


def _with_categories(
    baseline: Baseline, observations: Observations, standard: Floats, counts: list[LevelCounts]
) -> Baseline:
    groups = [] if observations.groups is None else [Ids.factorize(observations.groups)[0]]
    names, first = groups + [own.levels for own in counts], len(groups)
    codes = [own.find(cells) for own, cells in zip(names, text_columns(observations), strict=True)]
    # A category may depend only on those with more levels, so that no evidence counts twice.
    order = [*range(first), *sorted(range(first, len(names)), key=lambda k: -len(names[k]))]
    categories = [
        fit_category(own, codes[k], codes, order[: order.index(k)][-_MOST_PARENTS:])
        for k, own in enumerate(counts, first)
    ]
    if baseline.scales is None and standard.size:
        low, middle, high = column_quantiles(standard, [0.16, 0.5, 0.84])
        standard = (standard - middle) / np.where(high > low, (high - low) / 2, np.inf)
    dense, clusters = np.delete(standard, baseline.counted, axis=1), list[CovarianceClusters]()
    for k, own in enumerate(names):
        if len(clusters) == _MOST_CLUSTERINGS:
            break
        if (kinds := cluster_covariances(dense, codes[k], len(own))) is not None:
            clusters.append(CovarianceClusters(k, own, kinds))
    group_names = groups[0] if groups and categories else None
    return dataclasses.replace(
        baseline, categories=categories, group_names=group_names, clusters=clusters
    )


def _fit_moves(
    observations: Observations, kind: Kind, earlier: Baseline | None, n_jobs: int | None
) -> tuple[Baseline, Residuals]:
    """All that moves the measurements."""
    numbers, scales = observations.numbers, earlier and earlier.scales
    has_groups = observations.groups is not None or observations.times is not None
    rates = earlier.rates if earlier else [] if kind.is_textbook else find_rates(numbers)
    coded = (Ids.factorize(cells) for cells in observations.categories)
    if not (has_groups or rates or any(moves_measurements(numbers, c, len(n)) for n, c in coded)):
        return Baseline(), Residuals(numbers, numbers)
    if scales is None and kind.is_textbook:
        scales = plain_scales(numbers, np.zeros(numbers.shape[1], bool))
    scales = scales or _choose_scales(observations, has_groups, rates, n_jobs)
    tolerance = _TOLERANCE * column_resolutions(scales(numbers))
    baseline = Baseline(scales, rates=rates, tolerance=tolerance)
    baseline, found = _fit_groups(baseline, observations, n_jobs)
    if kind.is_textbook:
        return baseline, found
    if not kind.is_scan:  # to a scan, a step is something to find
        baseline, found = _with_shifts(baseline, found, observations, n_jobs)
    baseline, found = _with_monthly_cycle(baseline, found, observations, n_jobs)
    baseline = _with_effects(baseline, found, observations, n_jobs)
    return _with_switches(baseline, found, numbers), found


def fit_baseline(
    observations: Observations,
    kind: Kind,
    counts: list[LevelCounts] | None,
    earlier: Baseline | None,
    n_jobs: int | None,
) -> tuple[Baseline, Residuals]:
    """The baseline, and the residuals that the rows would have had as new ones.

    `counts` are those of the categories in more rows than these. An update passes the `earlier`
    baseline, whose scales its merged statistics are on.
    """
    baseline, found = _fit_moves(observations, kind, earlier, n_jobs)
    if not kind.is_textbook and text_columns(observations):
        counts = counts or [LevelCounts.of(cells) for cells in observations.categories]
        baseline = _with_categories(baseline, observations, found.standard, counts)
    return baseline, baseline.completed(found, observations, own=1)
