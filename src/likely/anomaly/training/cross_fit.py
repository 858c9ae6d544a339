"""From a sample of normal rows to a model with a calibrated threshold."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from likely._arrays import Flags, Floats
from likely._kernels.threads import in_parallel
from likely._progress import progress
from likely.anomaly.columns.clock import rows_per_second
from likely.anomaly.columns.observations import Sample
from likely.anomaly.columns.schema import Schema
from likely.anomaly.density.ensemble import BELL, Density, fit_density, fit_majority, weights_for
from likely.anomaly.density.gaussian import fit_gaussian, textbook_moments
from likely.anomaly.density.regimes import find_apart
from likely.anomaly.density.shifts import Window, fit_windows, tamed
from likely.anomaly.model import AnomalyModel, FitInfo, HeldOut, Regime
from likely.anomaly.settings import Settings
from likely.anomaly.stats.calibration import calibrate, outlier_reach
from likely.anomaly.training.folds import (
    held_out_folds,
    is_short_wander,
)
from likely.anomaly.training.sampling import memory_size
from likely.anomaly.training.screening import ROWS_FOR_A_PILOT, ScreenedSample

_ROWS_FOR_THE_DENSITY = 200_000


@dataclass
class Trial:
    """A density that has not seen some stretches of a history whose rows follow each other."""

    density: Density
    unseen: Floats  # the sequence of the rows in those stretches


def _fit_on(history: ScreenedSample, rows: Flags, settings: Settings) -> Density:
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


def _cross_fit(
    history: ScreenedSample, settings: Settings, most: int
) -> tuple[Density, HeldOut, list[Trial]]:
    """The density of all rows, and scores from fits that had not seen the row."""
    z, surprise, everything = history.residuals.z, history.residuals.surprise, history.usual | True
    folds = held_out_folds(history.place, history.arrangement, most)
    folds = [] if settings.model == "scan" else folds  # it judges the very rows that it has seen

    with progress("Learning", len(folds) + 1) as advance:

        def fit(fold: tuple[Flags, Flags] | None) -> tuple[Density, Floats]:
            density = _fit_on(history, everything if fold is None else fold[0], settings)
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
    kept, sequence = [], history.observations.sequence
    if history.arrangement != "apart" and sequence is not None:
        kept = [
            Trial(trial[0], sequence[fold[1]]) for trial, fold in zip(trials, folds, strict=True)
        ]
    return density, HeldOut(members, bell, usual if usual.any() else ~usual), kept


def _weights(history: ScreenedSample, held_out: HeldOut) -> Floats:
    in_order = history.arrangement != "apart"
    wanders = in_order and is_short_wander(history.filled[np.argsort(history.place)])
    rows = history.filled[np.flatnonzero(history.usual)[:ROWS_FOR_A_PILOT]]
    return weights_for(rows, held_out.members[held_out.usual], wanders)


def _clusters(history: ScreenedSample, schema: Schema, scale: float) -> list[Regime]:
    columns = np.delete(np.arange(len(schema.measurements)), history.baseline.counted)
    rows = np.flatnonzero(history.usual & history.learnable)
    clusters = []
    for rule in find_apart(history.filled[rows[:ROWS_FOR_A_PILOT]], len(columns)):
        j, members = columns[rule.column], rule.holds(history.residuals.z)
        values = history.observations.numbers[:, j]
        if not np.isfinite(values[members]).any():
            continue
        ranges = [
            np.nanquantile(values[members], [0, 1]),
            np.nanquantile(values[~members], [0.005, 0.995]),
        ]
        transform = schema.transforms.get(schema.measurements[j])
        ends = np.sort(transform.inverse(np.array(ranges)) if transform else ranges).ravel()
        clusters.append(
            Regime(rule, schema.measurements[j], round(members.sum() * scale), *ends.tolist())
        )
    return clusters


def _windows(history: ScreenedSample, rate: float) -> list[Window]:
    observations, residuals = history.observations, history.residuals
    if observations.times is None or residuals.group_rows is None:
        return []
    codes = observations.group_codes()
    order = np.argsort(codes.astype(np.int64) * len(codes) + history.place)
    values = tamed(residuals.standard, ~history.usual)[order]
    return fit_windows(values, codes[order], residuals.group_rows[order], rate)


def learn_with_trials(
    history: ScreenedSample,
    sample: Sample,
    schema: Schema,
    settings: Settings,
    labelled: bool = False,
    pace: float = math.nan,
) -> tuple[AnomalyModel, list[Trial]]:
    """With `labelled`, more rows are held out, since they will count the false alarms.

    `pace` is the rows in a second, where the sample does not show that.
    """
    times, scale = history.observations.times, sample.total / len(sample.keys)
    if times is not None and math.isnan(pace):
        pace = rows_per_second(times[:, 0]) * scale
    share = settings.budget.share(pace)
    most = 50_000 if labelled else int(np.clip(10 / share, 10_000, 40_000))
    density, held_out, trials = _cross_fit(history, settings, most)
    if settings.model in ("auto", "supervised"):
        density = Density(density.members, _weights(history, held_out))
    scores = held_out.members[held_out.usual] @ density.weights
    if settings.model == "scan":
        scores = scores[scores <= outlier_reach(scores)]
    calibration = calibrate(scores)
    threshold, source = calibration.score_at(-math.log10(share)), "budget"
    if settings.log_epsilon is not None:
        threshold, source = -settings.log_epsilon, "epsilon"
        share = 10 ** -float(calibration.rarity(np.array(threshold)))
    some = history.observations.numbers[:ROWS_FOR_A_PILOT]
    info = FitInfo(
        rows=sample.total,
        sampled=min(len(sample.keys), _ROWS_FOR_THE_DENSITY),
        share=share,
        rows_per_second=pace,
        past_faults=round((int((~history.usual).sum()) - history.incidents) * scale),
        past_incidents=round(history.incidents * scale),
        threshold_from=source,
        never_negative=np.count_nonzero(some < 0, axis=0) == 0,
        whole_numbers=np.count_nonzero(np.abs(some - np.rint(some)) > 0, axis=0) == 0,
    )
    full = settings.model == "multivariate"
    model = AnomalyModel(
        kind=settings.model,
        schema=schema,
        baseline=history.baseline,
        density=density,
        fences=None if settings.is_textbook else history.fences,
        calibration=calibration,
        threshold=threshold,
        held_out=held_out,
        windows=_windows(history, sample.rate),
        apart=[] if settings.model == "scan" else _clusters(history, schema, scale),
        memory=sample.cut(memory_size(schema)),
        moments=textbook_moments(history.residuals.z, full) if settings.is_textbook else None,
        info=info,
    )
    return model, trials


def learn(
    history: ScreenedSample,
    sample: Sample,
    schema: Schema,
    settings: Settings,
    pace: float = math.nan,
) -> AnomalyModel:
    return learn_with_trials(history, sample, schema, settings, pace=pace)[0]


def with_info(model: AnomalyModel, **changes: object) -> AnomalyModel:
    return dataclasses.replace(model, info=dataclasses.replace(model.info, **changes))  # type: ignore[arg-type]


def with_flagged_share(model: AnomalyModel, n_jobs: int | None) -> AnomalyModel:
    """Ties and fences can keep it from the budget."""
    flags = model.score(model.memory.cut(4000).observations, n_jobs).flags
    return with_info(model, flagged=float(flags.mean()))
