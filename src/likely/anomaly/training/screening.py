"""A first look at the sample: its order, its baseline, and the rows that look like past faults."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely.anomaly.baseline.baseline import Baseline, Residuals
from likely.anomaly.baseline.categories import LevelCounts
from likely.anomaly.baseline.fit import fit_baseline
from likely.anomaly.columns.inference import natural_order
from likely.anomaly.columns.observations import Observations
from likely.anomaly.columns.schema import Schema
from likely.anomaly.density.imputation import fill_blanks
from likely.anomaly.density.mixture import Mixture
from likely.anomaly.density.mixture_fit import fit_mixture
from likely.anomaly.density.scalers import z_scores
from likely.anomaly.guards.fences import fenced_rows, wild_rows
from likely.anomaly.guards.regimes import Candidate, Regime, find_regimes
from likely.anomaly.settings import Settings
from likely.anomaly.stats.calibration import tail_limit
from likely.anomaly.training.folds import Arrangement, rows_follow_each_other, settled_order
from likely.anomaly.training.past_faults import described, looks_like_a_fault

ROWS_FOR_A_PILOT = 20_000  # show any share of the rows that matters
_PILOT_RIDGE = 0.01  # so a change in a constant column is ten deviations
_MOST_PAST_INCIDENTS = 0.02  # of the rows
_ROUNDS = 2  # the first pilot is swollen by the incidents that it finds
_MOST_REGIMES = 3  # that need not look like faults; with more, groups apart are usual
_SIDES_OF_A_SWITCH = 3
_ROWS_REHEARSED, _USUAL_SHARE, _FAILING_SHARE = 2000, 0.995, 0.02  # four times what is expected

Membership = Callable[[Observations], Flags]


@dataclass
class Foreknowledge:
    """What is known of the history beyond its sample."""

    scale: float = 1.0  # how many rows each of the sample's stands for
    counts: list[LevelCounts] | None = None  # of the categories, in every row
    baseline: Baseline | None = None  # that an update goes on from
    accept: Sequence[int] = ()  # the numbers of the groups apart that are normal
    is_accepted: Membership | None = None  # and the rows that are, where numbers cannot tell


@dataclass
class ScreenedSample:
    """The sample, shuffled, and what is known of each of its rows before the density is."""

    observations: Observations
    place: Ints  # in the settled order
    arrangement: Arrangement
    baseline: Baseline
    residuals: Residuals
    filled: Floats  # the density's columns without blanks
    learnable: Flags  # neither wild, nor part of a past incident or of a repeated fault
    usual: Flags  # no likely fault
    past: Flags  # incidents
    lone_faults: int = 0
    relations: Mixture | None = None  # one Gaussian, where only it shows some past faults
    regimes: list[Regime] = dataclasses.field(default_factory=list)


def members_of(regimes: list[Regime], baseline: Baseline) -> Membership:
    def is_member(observations: Observations) -> Flags:
        members = np.zeros(len(observations), bool)
        if regimes:
            z = baseline.residuals(observations).z
            members = np.any([regime.rule.holds(z) for regime in regimes], axis=0)
        return members

    return is_member


def _pilot(filled: Floats, among: Flags) -> Mixture:
    rows = filled[np.flatnonzero(among)[:ROWS_FOR_A_PILOT]]
    return fit_mixture(rows, z_scores(rows), 1, _PILOT_RIDGE)


def _shuffled(
    observations: Observations, schema: Schema, seed: int
) -> tuple[Observations, Ints, Arrangement]:
    """The rows, each one's place in their settled order, and what that order means."""
    names = schema.measurements
    order: Ints
    if observations.times is None and rows_follow_each_other(observations.numbers):
        arrangement, order = Arrangement.RUNS, np.arange(len(observations))
    else:
        by_name = sorted(range(len(names)), key=lambda j: natural_order(names[j]))
        arrangement = Arrangement.INDEPENDENT if observations.times is None else Arrangement.TIME
        order = settled_order(observations, np.array(by_name, int))
    place = np.random.default_rng(seed).permutation(len(observations))
    return observations.take(order[place]), place, arrangement


def _without_outliers(
    observations: Observations,
    place: Ints,
    arrangement: Arrangement,
    baseline: Baseline,
    found: Residuals,
) -> ScreenedSample:
    z, surprise = found.z, found.surprise
    wild, misplaced = wild_rows(z)
    filled = fill_blanks(z if not wild.any() else np.where(wild[:, None], np.nan, z))
    scores, past = _pilot(filled, ~wild).scores(z), np.zeros(len(z), bool)
    for _ in range(_ROUNDS if arrangement is Arrangement.TIME else 0):
        total = scores if surprise is None else scores + surprise
        past = total > tail_limit(total[~misplaced], _MOST_PAST_INCIDENTS)
        scores = _pilot(filled, ~wild & ~past).scores(z)
    usual = ~misplaced & ~past
    fenced, breaks_relations = fenced_rows(z if usual.all() else z[usual], scores[usual])
    usual[usual] = ~fenced
    return ScreenedSample(
        observations, place, arrangement, baseline, found, filled, ~wild & ~past, usual, past,
        lone_faults=int((~usual & ~past).sum()),
        relations=_pilot(filled, usual & ~wild) if breaks_relations else None,
    )  # fmt: skip


def _fails_on_its_own_rows(history: ScreenedSample) -> bool:
    """Whether usual rows, scored as new ones, lie far outside the residuals that stand for them.

    Those leave the row's own cell out. Where a column is explained almost exactly, that small
    difference is all there is to see, and a model of it would flag every new row.
    """
    if history.baseline.scales is None:
        return False
    among = history.usual & history.learnable
    rows, pilot = np.flatnonzero(among)[:_ROWS_REHEARSED], _pilot(history.filled, among)
    limit = np.quantile(pilot.scores(history.residuals.z[rows]), _USUAL_SHARE, method="higher")
    scores = pilot.scores(history.baseline.residuals(history.observations.take(rows)).z)
    return bool((scores > limit + 1).mean() > _FAILING_SHARE)


def _groups_apart(history: ScreenedSample, width: int) -> list[Candidate]:
    rows = np.flatnonzero(history.usual & history.learnable)[:ROWS_FOR_A_PILOT]
    rules = find_regimes(history.filled[rows], width)
    return [Candidate(rule, rule.distances(history.filled)) for rule in rules]


def _leave_out(history: ScreenedSample, rows: Flags) -> None:
    history.learnable, history.usual = history.learnable & ~rows, history.usual & ~rows


def _sort_groups_apart(
    history: ScreenedSample, schema: Schema, settings: Settings, known: Foreknowledge
) -> None:
    """Describe each, and leave out those that are faults."""
    observations, kind = history.observations, settings.kind
    dense = history.baseline.dense(len(schema.measurements))
    groups = _groups_apart(history, len(dense))
    for group in groups[:_MOST_REGIMES] if kind.is_scan else groups:
        column, members = int(dense[group.rule.column]), group.members
        values = observations.numbers[:, column]
        if kind.is_scan:  # outliers, unless it is only the rarer side of a switch
            if len(np.unique(values[members])) > _SIDES_OF_A_SWITCH:
                _leave_out(history, members)
            continue
        is_fault = not kind.is_textbook and looks_like_a_fault(
            group, history.filled, observations, column
        )
        if not is_fault and len(history.regimes) >= _MOST_REGIMES:
            continue
        is_fault &= len(history.regimes) + 1 not in known.accept
        if is_fault and known.is_accepted:
            is_fault = bool(known.is_accepted(observations.take(members)).mean() < 0.5)
        if regime := described(group, values, schema, column, known.scale, is_fault):
            history.regimes.append(regime)
            if is_fault:
                history.lone_faults -= int((members & ~history.usual & ~history.past).sum())
                _leave_out(history, members)


def screen(
    observations: Observations,
    schema: Schema,
    settings: Settings,
    known: Foreknowledge | None = None,
) -> ScreenedSample:
    known = known or Foreknowledge()
    observations, place, arrangement = _shuffled(observations, schema, settings.seed)
    baseline, residuals = fit_baseline(
        observations, settings.kind, known.counts, known.baseline, settings.n_jobs
    )
    history = _without_outliers(observations, place, arrangement, baseline, residuals)
    if _fails_on_its_own_rows(history):
        as_new = dataclasses.replace(
            baseline.residuals(observations), surprises=residuals.surprises
        )
        history = _without_outliers(observations, place, arrangement, baseline, as_new)
    _sort_groups_apart(history, schema, settings, known)
    return history
