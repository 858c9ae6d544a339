"""A first look at the sample: its order, its baseline, and the rows that look like past faults."""

from dataclasses import dataclass

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely.anomaly.baseline.baseline import Baseline, Residuals
from likely.anomaly.baseline.fit import fit_baseline
from likely.anomaly.columns.inference import natural_order
from likely.anomaly.columns.observations import Observations
from likely.anomaly.columns.schema import Schema
from likely.anomaly.density.fences import Fences, fit_fences, wild_rows
from likely.anomaly.density.imputation import fill_blanks
from likely.anomaly.density.mixture import Mixture
from likely.anomaly.density.mixture_fit import fit_mixture
from likely.anomaly.density.regimes import find_regimes
from likely.anomaly.density.scalers import z_scores
from likely.anomaly.settings import Settings
from likely.anomaly.stats.calibration import tail_limit
from likely.anomaly.training.folds import (
    rows_follow_each_other,
    settled_order,
)

_MOST_PAST_INCIDENTS = 0.02
ROWS_FOR_A_PILOT = 20_000


@dataclass
class ScreenedSample:
    """The sample, shuffled, and what is known of each of its rows before the density is."""

    observations: Observations
    place: Ints  # in the settled order
    arrangement: str
    baseline: Baseline
    residuals: Residuals
    filled: Floats  # the density's columns without blanks
    fences: Fences | None
    learnable: Flags  # neither wild nor part of a past incident
    usual: Flags  # no likely fault
    incidents: int


def _pilot_scores(filled: Floats, z: Floats, among: Flags) -> tuple[Mixture, Floats]:
    rows = filled[np.flatnonzero(among)[:ROWS_FOR_A_PILOT]]
    gaussian = fit_mixture(rows, z_scores(rows), 1, 0.01)
    return gaussian, gaussian.scores(z)


def _lying_apart(rows: Floats, among: Flags, width: int) -> Flags:
    """To a scan, a group apart is outliers, unless it is only the rarer side of a switch."""
    apart = np.zeros(len(rows), bool)
    for group in find_regimes(rows[np.flatnonzero(among)[:ROWS_FOR_A_PILOT]], width):
        members = group.holds(rows)
        if len(np.unique(rows[members, group.column])) > 3:
            apart |= members
    return apart


def screen(
    observations: Observations, schema: Schema, settings: Settings, earlier: Baseline | None = None
) -> ScreenedSample:
    names = schema.measurements
    order: Ints
    if observations.times is None and rows_follow_each_other(observations.numbers):
        arrangement, order = "runs", np.arange(len(observations))
    else:
        by_name = sorted(range(len(names)), key=lambda j: natural_order(names[j]))
        arrangement = "apart" if observations.times is None else "time"
        order = settled_order(observations, np.array(by_name, int))
    place = np.random.default_rng(settings.seed).permutation(len(observations))
    observations = observations.take(order[place])
    baseline, residuals = fit_baseline(observations, settings.kind, None, earlier, settings.n_jobs)
    z, surprise = residuals.z, residuals.surprise
    wild, misplaced = wild_rows(z)
    filled = fill_blanks(z if not wild.any() else np.where(wild[:, None], np.nan, z))
    gaussian, scores = _pilot_scores(filled, z, ~wild)
    past = np.zeros(len(z), bool)
    for _ in range(2 if arrangement == "time" else 0):
        total = scores if surprise is None else scores + surprise
        past = total > tail_limit(total[~misplaced], _MOST_PAST_INCIDENTS)
        gaussian, scores = _pilot_scores(filled, z, ~wild & ~past)
    kept = ~misplaced & ~past
    fences = fit_fences(z if kept.all() else z[kept], gaussian, scores[kept])
    usual = kept & ~fences.crossed(z) if fences else kept
    learnable, incidents = ~wild & ~past, int(past.sum())
    if settings.kind.is_scan:
        apart = _lying_apart(filled, usual & learnable, len(names) - len(baseline.counted))
        learnable, usual = learnable & ~apart, usual & ~apart
    return ScreenedSample(
        observations,
        place,
        arrangement,
        baseline,
        residuals,
        filled,
        fences,
        learnable,
        usual,
        incidents,
    )
