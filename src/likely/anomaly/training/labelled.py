"""Labelled rows, each as a density that has not seen it scores it."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely.anomaly.baseline.baseline import Residuals
from likely.anomaly.classifier.folds import Folds, folds_of, shuffled_ranks
from likely.anomaly.columns.observations import Observations, Sample, joined
from likely.anomaly.density.ensemble import Density
from likely.anomaly.model import AnomalyModel
from likely.anomaly.training.cross_fit import Trial
from likely.anomaly.training.folds import Arrangement, rows_follow_each_other
from likely.anomaly.training.screening import ScreenedSample

_MOST_ANOMALIES = 50_000  # as many as there are held-out normal rows at most


@dataclass
class Labelled:
    observations: Observations
    residuals: Residuals  # only `z` and `standard`
    members: Floats  # rows x members of the density
    lifted: Flags
    labels: Flags
    weight: float  # how many rows each normal one stands for, beside an anomaly
    folds: Folds


def _member_scores(density: Density, found: Residuals, rows: Ints, n_jobs: int | None) -> Floats:
    members, surprise = density.member_scores(found.z[rows], n_jobs), found.surprise
    return members if surprise is None else members + surprise[rows, None]


def _lifted(model: AnomalyModel, observations: Observations, residuals: Residuals) -> Flags:
    alarms = model.guards.alarms(
        model.baseline, observations.numbers, residuals.z, residuals.unseen
    )
    return alarms.flagged_rows(len(observations)) if alarms else np.zeros(len(observations), bool)


def validation_rows(
    model: AnomalyModel, observations: Observations, labels: Flags, n_jobs: int | None
) -> Labelled:
    """The caller's own, which the model has not seen."""
    observations = dataclasses.replace(observations, positions=np.arange(len(labels), dtype=float))
    residuals = model.baseline.residuals(observations)
    members = _member_scores(model.density, residuals, np.arange(len(labels)), n_jobs)
    follow = rows_follow_each_other(observations.numbers[~labels])
    folds = folds_of(observations, labels, members[:, 0], follow)
    return Labelled(
        observations, residuals, members, _lifted(model, observations, residuals), labels, 1, folds
    )


def _backcast(
    model: AnomalyModel, history: ScreenedSample, trials: list[Trial], anomalies: Observations,
    n_jobs: int | None,
) -> list[Trial]:  # fmt: skip
    """Rows in time are scored by their past, so the earliest have no score yet.

    They need one if there are anomalies among them, or "early" would tell an anomaly.
    """
    times, scored = history.observations.times, np.concatenate([trial.rows for trial in trials])
    early = history.place < history.place[scored].min()
    if times is None or anomalies.times is None or not early.any():
        return []
    if not (anomalies.times[:, 0] < np.fmin.reduce(times[scored, 0])).any():
        return []
    density = model.kind.fit_density(
        history.residuals.z, history.filled, ~early, history.learnable, history.usual, n_jobs
    )
    return [Trial(density, np.flatnonzero(early[: scored.max() + 1]))]


def _owners(
    history: ScreenedSample, trials: list[Trial], anomalies: Observations, scores: Floats
) -> Ints:
    """The trial for each anomaly: that of the normal rows round it, or any if order tells nothing.

    Were anomalies scored by another density than normal rows, trees could learn which it was.
    """
    sequence, own = history.observations.sequence, anomalies.sequence
    if history.arrangement is Arrangement.INDEPENDENT or sequence is None or own is None:
        return shuffled_ranks(-scores) * len(trials) // len(scores)
    known = sequence[np.concatenate([trial.rows for trial in trials])]
    owners = np.repeat(np.arange(len(trials)), [len(trial.rows) for trial in trials])
    order = np.argsort(known)
    return owners[order[np.minimum(known[order].searchsorted(own), len(known) - 1)]]


def history_rows(
    model: AnomalyModel, history: ScreenedSample, trials: list[Trial], sample: Sample,
    n_jobs: int | None,
) -> Labelled:  # fmt: skip
    """The held-out rows of a history that is labelled normal, and the `sample` of its anomalies."""
    anomalies = sample.cut(_MOST_ANOMALIES).observations
    early = _backcast(model, history, trials, anomalies, n_jobs)
    trials, own = trials + early, history.residuals
    normal = np.concatenate([trial.rows for trial in trials])
    members = [model.held_out.members]
    members += [_member_scores(trial.density, own, trial.rows, n_jobs) for trial in early]

    found = model.baseline.residuals(anomalies)
    odd = _member_scores(model.density, found, np.arange(len(anomalies)), n_jobs)
    owner = _owners(history, trials, anomalies, odd[:, 0])
    for k, trial in enumerate(trials):
        rows = np.flatnonzero(owner == k)
        odd[rows] = _member_scores(trial.density, found, rows, n_jobs)

    observations = joined([history.observations.take(normal), anomalies])
    z = np.vstack([own.z[normal], found.z])
    standard = np.vstack([own.standard[normal], found.standard])
    scores, labels = np.vstack([*members, odd]), np.arange(len(observations)) >= len(normal)
    lifted = np.append(np.zeros(len(normal), bool), _lifted(model, anomalies, found))
    weight = model.info.rows / len(normal) * len(anomalies) / sample.total
    folds = folds_of(
        observations, labels, scores[:, 0], history.arrangement is Arrangement.RUNS, weight
    )
    return Labelled(observations, Residuals(z, standard), scores, lifted, labels, weight, folds)
