"""From a sample of normal rows to a model with a calibrated threshold."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from likely._kernels.jit import Flags, Floats, Ints
from likely._kernels.threads import in_parallel
from likely._progress import progress
from likely.anomaly.apart import find_apart
from likely.anomaly.baseline import Baseline, Residuals, fit_baseline
from likely.anomaly.blanks import fill_blanks
from likely.anomaly.calibration import calibrate, usual_reach
from likely.anomaly.clock import rows_per_second
from likely.anomaly.clustering import fit_mixture
from likely.anomaly.density import BELL, Density, fit_density, fit_majority, weights_for
from likely.anomaly.fences import Fences, column_quantiles, fit_fences, wild_rows
from likely.anomaly.folds import held_out_folds, rows_follow_each_other, settled_order
from likely.anomaly.gathering import memory_size
from likely.anomaly.gaussians import fit_gaussian, textbook_moments
from likely.anomaly.lasting import Window, fit_windows, tamed
from likely.anomaly.layout import Layout
from likely.anomaly.model import AnomalyModel, Cluster, Facts, HeldOut
from likely.anomaly.readings import Readings, Sample
from likely.anomaly.roles import natural_order
from likely.anomaly.scales import Scales
from likely.anomaly.settings import Settings
from likely.anomaly.tally import numbered
from likely.anomaly.views import z_scores

_MOST_PAST_INCIDENTS, _MOST_OUTLIERS = 0.02, 0.15
_ROWS_FOR_A_PILOT = 20_000
_ROWS_FOR_THE_DENSITY = 200_000


@dataclass
class History:
    """The sample, shuffled, and what is known of each of its rows before the density is."""

    readings: Readings
    place: Ints  # in the settled order
    arrangement: str
    baseline: Baseline
    residuals: Residuals
    filled: Floats  # the density's columns without blanks
    fences: Fences
    learnable: Flags  # neither wild nor part of a past incident
    usual: Flags  # no likely fault
    incidents: int


def _pilot_scores(filled: Floats, z: Floats, among: Flags) -> tuple:
    rows = filled[np.flatnonzero(among)[:_ROWS_FOR_A_PILOT]]
    gaussian = fit_mixture(rows, z_scores(rows), 1, 0.01)
    return gaussian, gaussian.scores(z)


def examine(
    readings: Readings, layout: Layout, settings: Settings, scales: Scales | None = None
) -> History:
    names = layout.measurements
    if readings.times is None and rows_follow_each_other(readings.numbers):
        arrangement, order = "runs", np.arange(len(readings))
    else:
        by_name = sorted(range(len(names)), key=lambda j: natural_order(names[j]))
        arrangement = "apart" if readings.times is None else "time"
        order = settled_order(readings, np.array(by_name, int))
    place = np.random.default_rng(settings.seed).permutation(len(readings))
    readings = readings.take(order[place])
    baseline, residuals = fit_baseline(readings, settings.is_textbook, scales)
    z, surprise = residuals.z, residuals.surprise
    wild, misplaced = wild_rows(z)
    filled = fill_blanks(z if not wild.any() else np.where(wild[:, None], np.nan, z))
    gaussian, scores = _pilot_scores(filled, z, ~wild)
    past = np.zeros(len(z), bool)
    for _ in range(2 if arrangement == "time" else 0):
        total = scores if surprise is None else scores + surprise
        past = total > usual_reach(total[~misplaced], _MOST_PAST_INCIDENTS)
        gaussian, scores = _pilot_scores(filled, z, ~wild & ~past)
    kept = ~misplaced & ~past
    fences = fit_fences(z if kept.all() else z[kept], gaussian, scores[kept])
    usual = kept & ~fences.crossed(z)
    usual = usual if usual.mean() > 0.8 else kept
    learnable, incidents = ~wild & ~past, int(past.sum())
    return History(
        readings,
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


def _fit_on(history: History, rows: Flags, settings: Settings) -> Density:
    if settings.is_textbook:
        full = settings.model == "multivariate"
        return Density(
            [fit_gaussian(textbook_moments(history.residuals.z[rows], full))], np.ones(1)
        )
    learnable = rows & history.learnable
    chosen = np.flatnonzero(learnable if learnable.any() else history.learnable)
    chosen = chosen[:_ROWS_FOR_THE_DENSITY]
    if settings.model == "scan":
        return fit_majority(history.filled[chosen], settings.n_jobs)
    return fit_density(history.filled[chosen], history.usual[chosen], settings.n_jobs)


def _cross_fit(history: History, settings: Settings, most: int) -> tuple[Density, HeldOut]:
    """The density of all rows, and scores from fits that had not seen the row."""
    z, surprise, everything = history.residuals.z, history.residuals.surprise, history.usual | True
    folds = held_out_folds(history.place, history.arrangement, most)
    # A scan judges the very rows that it has seen; a Gaussian gains nothing from unseen faults.
    folds = [] if settings.model == "scan" else folds
    among = history.usual if settings.is_textbook and not history.learnable.all() else everything

    with progress("Learning", len(folds) + 1) as advance:

        def fit(fold: tuple[Flags, Flags] | None) -> tuple[Density, Floats]:
            density = _fit_on(history, everything if fold is None else fold[0] & among, settings)
            scored = z[:0] if fold is None else z[fold[1]]
            members = density.member_scores(scored, settings.n_jobs)
            advance(1)
            return density, members

        (density, _), *trials = in_parallel(fit, [None, *folds], settings.n_jobs)
    if folds:
        rows = np.concatenate([np.flatnonzero(held) for _, held in folds])
        members = np.concatenate([members for _, members in trials])
    else:
        rows, members = np.arange(len(z)), density.member_scores(z, settings.n_jobs)
    members += 0 if surprise is None else surprise[rows, None]
    bell = density.members[BELL].view(z[rows]) if settings.model == "supervised" else None
    usual = history.usual[rows]
    return density, HeldOut(members, bell, usual if usual.any() else ~usual)


def _clusters(history: History, layout: Layout, scale: float) -> list[Cluster]:
    columns = np.delete(np.arange(len(layout.measurements)), history.baseline.counted)
    rows = np.flatnonzero(history.usual & history.learnable)
    if len(rows) < 100 or not len(columns):
        return []
    clusters = []
    for rule in find_apart(history.filled[rows[:_ROWS_FOR_A_PILOT]], len(columns)):
        j, members = columns[rule.column], rule.holds(history.residuals.z)
        values, transform = (
            history.readings.numbers[:, j],
            layout.transforms.get(layout.measurements[j]),
        )
        if not np.isfinite(values[members]).any():
            continue
        ranges = [
            np.nanquantile(values[members], [0, 1]),
            np.nanquantile(values[~members], [0.005, 0.995]),
        ]
        ends = (
            np.sort(transform.inverse(np.array(ranges)) if transform else ranges).ravel().tolist()
        )
        clusters.append(Cluster(rule, layout.measurements[j], round(members.sum() * scale), *ends))
    return clusters


def _windows(history: History, rate: float) -> list[Window]:
    readings, residuals = history.readings, history.residuals
    if readings.times is None or residuals.group_rows is None:
        return []
    codes = (
        np.zeros(len(readings), int) if readings.groups is None else numbered(readings.groups)[1]
    )
    order = np.argsort(codes.astype(np.int64) * len(codes) + history.place)
    values = tamed(residuals.standard, ~history.usual)[order]
    return fit_windows(values, codes[order], residuals.group_rows[order], rate)


def learn(
    history: History,
    sample: Sample,
    layout: Layout,
    settings: Settings,
    labelled: bool = False,
    pace: float = math.nan,
) -> AnomalyModel:
    """With `labelled`, more rows are held out, since they will count the false alarms.

    `pace` is the rows in a second, where the sample does not show that.
    """
    times, scale = history.readings.times, sample.total / len(sample.keys)
    if times is not None and math.isnan(pace):
        pace = rows_per_second(times[:, 0]) * scale
    share = settings.budget.share(pace)
    most = 50_000 if labelled else int(np.clip(10 / share, 10_000, 40_000))
    density, held_out = _cross_fit(history, settings, most)
    if settings.model in ("auto", "supervised"):
        density = Density(density.members, weights_for(held_out.members[held_out.usual]))
    scores = held_out.members[held_out.usual] @ density.weights
    if settings.model == "scan":
        scores = scores[scores <= usual_reach(scores, _MOST_OUTLIERS)]
    calibration = calibrate(scores)
    threshold, source = calibration.score_at(-math.log10(share)), "budget"
    if settings.log_epsilon is not None:
        threshold, source = -settings.log_epsilon, "epsilon"
        share = 10 ** -float(calibration.rarity(np.array(threshold)))
    lowest = column_quantiles(history.readings.numbers, [0])[0]
    facts = Facts(
        rows=sample.total,
        sampled=len(sample.keys),
        share=share,
        rows_per_second=pace,
        past_faults=round((int((~history.usual).sum()) - history.incidents) * scale),
        past_incidents=round(history.incidents * scale),
        threshold_from=source,
        never_negative=lowest >= 0,
    )
    full = settings.model == "multivariate"
    return AnomalyModel(
        kind=settings.model,
        layout=layout,
        baseline=history.baseline,
        density=density,
        fences=None if settings.is_textbook else history.fences,
        calibration=calibration,
        threshold=threshold,
        held_out=held_out,
        windows=_windows(history, sample.rate),
        apart=[] if settings.model == "scan" else _clusters(history, layout, scale),
        memory=sample.cut(memory_size(layout)),
        moments=textbook_moments(history.residuals.z, full) if settings.is_textbook else None,
        facts=facts,
    )


def with_facts(model: AnomalyModel, **changes: object) -> AnomalyModel:
    return dataclasses.replace(model, facts=dataclasses.replace(model.facts, **changes))  # type: ignore[arg-type]


def with_flagged_share(model: AnomalyModel, n_jobs: int | None) -> AnomalyModel:
    """Ties and fences can keep it from the budget."""
    flags = model.score(model.memory.cut(4000).readings, n_jobs).flags
    return with_facts(model, flagged=float(flags.mean()))
