"""Choose the model and the threshold from labels, and measure the choice on other rows."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely._arrays import Flags, Floats
from likely._kernels.threads import in_parallel, single_threaded_blas
from likely.anomaly.baseline.baseline import Residuals
from likely.anomaly.columns.observations import Observations
from likely.anomaly.density.ensemble import THREE_MIXTURES, Density
from likely.anomaly.density.gaussian import fit_gaussian
from likely.anomaly.density.supervised import fit_stack
from likely.anomaly.kinds import Textbook
from likely.anomaly.model import AnomalyModel, HeldOut
from likely.anomaly.stats.calibration import Calibration, calibrate
from likely.anomaly.stats.cuts import smoothed_cut
from likely.anomaly.stats.metrics import Costs, average_precision, best_cut, evaluation
from likely.anomaly.training.cross_fit import Trial
from likely.anomaly.training.screening import ScreenedSample
from likely.errors import LikelyError, option

_FOLDS = 5
_TRAIN, _VALIDATION = 0.6, 0.2  # the textbook's split of the normal rows; the rest is for the test
_SCRAMBLE = 997  # moves a score's leading digits, which tell its label, before the point


def costs_from(miss_cost: Any, alarm_cost: Any) -> Costs | None:
    if miss_cost is None and alarm_cost is None:
        return None
    costs = [1.0 if cost is None else cost for cost in (miss_cost, alarm_cost)]
    if not all(isinstance(cost, int | float | np.number) and 0 < cost < math.inf for cost in costs):
        raise LikelyError(f"{option('miss_cost')} and {option('alarm_cost')} must be above 0.")
    return float(costs[0]), float(costs[1])


@dataclass
class Labelled:
    members: Floats
    normal_scores: Floats | None
    labels: Flags
    lifted: Flags
    weight: float = 1.0  # how many rows each normal one stands for

    def take(self, rows: Flags) -> "Labelled":
        normal_scores = None if self.normal_scores is None else self.normal_scores[rows]
        return Labelled(
            self.members[rows], normal_scores, self.labels[rows], self.lifted[rows], self.weight
        )


def combined(density: Density, members: Floats, normal_scores: Floats | None) -> Floats:
    if density.stack and normal_scores is not None:
        return density.stack.log_odds(members, normal_scores)
    return members @ density.weight_vector()


def calibration_under(density: Density, held: HeldOut) -> Calibration:
    return calibrate(combined(density, held.members, held.normal_scores)[held.usual])


def _choose(model: AnomalyModel, rows: Labelled, costs: Costs | None) -> tuple[Density, float]:
    density = model.density
    if not rows.labels.any() or rows.labels.all():
        return density, model.threshold
    if len(density.members) == 1:
        return density, best_cut(rows.members[:, 0], rows.labels, costs, rows.weight)
    # Average precision, which is steadier than the F1 at one cut; the first wins a tie.
    singles, mixtures = np.eye(len(density.members)), density.weight_vector(THREE_MIXTURES)
    choices = [density.weight_vector(), mixtures, *((singles + mixtures) / 2), *singles]
    weights = max(
        choices, key=lambda w: average_precision(rows.members @ w, rows.labels, rows.weight)
    )
    stack = (
        None
        if rows.normal_scores is None
        else fit_stack(rows.members, rows.normal_scores, rows.labels, weights)
    )
    named = {name: float(w) for name, w in zip(density.members, weights, strict=True) if w}
    density = Density(density.members, named, stack)
    scores = combined(density, rows.members, rows.normal_scores)
    return density, smoothed_cut(scores, rows.labels, costs, rows.weight)


def _measured_apart(
    model: AnomalyModel, rows: Labelled, costs: Costs | None, n_jobs: int | None
) -> dict[str, Any]:
    """Each fifth of the rows is judged by the choice that the other four fifths made."""
    fold = np.empty(len(rows.labels), int)
    for kind in (rows.labels, ~rows.labels):
        fold[kind] = np.argsort(np.argsort(_fingerprints(rows.members[kind]))) % _FOLDS
    rarities, flags = np.empty(len(fold)), rows.lifted.copy()

    def judge(held: Flags) -> None:
        density, cut = _choose(model, rows.take(~held), costs)
        scores = combined(density, rows.members, rows.normal_scores)
        rarities[held] = calibrate(scores[~rows.labels]).rarity(scores[held])
        flags[held] |= scores[held] > cut

    in_parallel(judge, [fold == k for k in range(_FOLDS)], n_jobs)
    return evaluation(rarities, flags, rows.labels, rows.weight)


def _fingerprints(members: Floats) -> Floats:
    """Numbers as good as random that do not depend on the order of the rows."""
    return members[:, 0] * _SCRAMBLE % 1


def _labelled(
    model: AnomalyModel, residuals: Residuals, labels: Flags, n_jobs: int | None
) -> Labelled:
    members, surprise = model.density.member_scores(residuals.z, n_jobs), residuals.surprise
    members += 0 if surprise is None else surprise[:, None]
    normal_scores = model.kind.normal_scores(model.density, residuals.z)
    lifted = model.lifted(residuals)
    return Labelled(members, normal_scores, labels, labels & False if lifted is None else lifted)


def _with_choice(model: AnomalyModel, density: Density, cut: float, **info: Any) -> AnomalyModel:
    calibration = calibration_under(density, model.held_out)
    share = 10 ** -float(calibration.rarity(np.array(cut)))
    chosen = dataclasses.replace(model.info, share=share, threshold_from="labels", **info)
    return dataclasses.replace(
        model, density=density, calibration=calibration, threshold=cut, info=chosen
    )


def _tuned(
    model: AnomalyModel, rows: Labelled, costs: Costs | None, n_jobs: int | None
) -> AnomalyModel:
    with single_threaded_blas():
        density, cut = _choose(model, rows, costs)
        measured = _measured_apart(model, rows, costs, n_jobs)
    scores = combined(density, rows.members, rows.normal_scores)
    own = evaluation(scores, scores > cut, rows.labels, rows.weight)
    return _with_choice(
        model, density, cut, evaluation=measured, validation_f1=own["f1"], costs=costs
    )


def tuned_on(
    model: AnomalyModel,
    observations: Observations,
    labels: Flags,
    costs: Costs | None,
    n_jobs: int | None,
) -> AnomalyModel:
    """With the caller's own validation rows. Fences go if they catch more normal rows than not."""
    residuals = model.baseline.residuals(observations)
    crossed = model.fences.crossed(residuals.z) if model.fences else labels & False
    if (crossed & ~labels).sum() > (crossed & labels).sum():
        model = dataclasses.replace(model, fences=None)
    return _tuned(model, _labelled(model, residuals, labels, n_jobs), costs, n_jobs)


def _scored_like_neighbours(
    residuals: Residuals, sequence: Floats, trials: Sequence[Trial]
) -> Floats:
    """By the trial that has not seen the rows around each one, as normal rows were scored."""
    known = np.concatenate([trial.unseen for trial in trials])
    owners = np.repeat(np.arange(len(trials)), [len(trial.unseen) for trial in trials])
    order = np.argsort(known)
    owner = owners[order[np.minimum(known[order].searchsorted(sequence), len(known) - 1)]]
    members = np.empty((len(sequence), len(trials[0].density.members)))
    for k, trial in enumerate(trials):
        members[owner == k] = trial.density.member_scores(residuals.z[owner == k])
    surprise = residuals.surprise
    return members if surprise is None else members + surprise[:, None]


def cross_tuned(
    model: AnomalyModel,
    anomalies: Observations,
    costs: Costs | None,
    n_jobs: int | None,
    trials: Sequence[Trial] = (),
) -> AnomalyModel:
    """With the held-out rows of a history that is labelled normal, and every anomaly."""
    model, held = dataclasses.replace(model, fences=None), model.held_out
    residuals = model.baseline.residuals(anomalies)
    odd = _labelled(model, residuals, np.ones(len(anomalies), bool), n_jobs)
    if trials and anomalies.sequence is not None:
        odd.members = _scored_like_neighbours(residuals, anomalies.sequence, trials)
    normal = np.zeros(len(held.usual), bool)
    normal_scores = (
        None
        if held.normal_scores is None or odd.normal_scores is None
        else np.vstack([held.normal_scores, odd.normal_scores])
    )
    rows = Labelled(
        np.vstack([held.members, odd.members]),
        normal_scores,
        np.append(normal, odd.labels),
        np.append(normal, odd.lifted),
        model.info.rows / len(normal),
    )
    return _tuned(model, rows, costs, n_jobs)


def textbook_tuned(
    model: AnomalyModel, history: ScreenedSample, anomalies: Observations, costs: Costs | None
) -> AnomalyModel:
    """Normal rows go 60/20/20 to train, validation and test; anomalies half and half."""
    z, odd = history.residuals.z, model.baseline.residuals(anomalies).z
    in_time = history.arrangement == "time"
    z = z[np.argsort(history.place)] if in_time else z
    ends = [max(1, int(_TRAIN * len(z))), int((_TRAIN + _VALIDATION) * len(z))]
    train, validation, test = np.split(z, ends)
    assert isinstance(model.kind, Textbook)
    gaussian = fit_gaussian(model.kind.moments(train))
    faults = gaussian.scores(odd)
    keys = _fingerprints(faults[:, None]) if anomalies.times is None else anomalies.times[:, 0]
    halves = np.array_split(faults[np.argsort(keys, kind="stable")], 2)
    weight = model.info.rows / len(z)

    def joined(normal: Floats, half: Floats) -> tuple[Floats, Flags]:
        scores = np.append(gaussian.scores(normal), half)
        return scores, np.arange(len(scores)) >= len(normal)

    scores, labels = joined(validation, halves[0])
    is_given = model.info.threshold_from == "epsilon"
    cut = model.threshold if is_given else best_cut(scores, labels, costs, weight)
    own = evaluation(scores, scores > cut, labels, weight)
    scores, labels = joined(test, halves[1])
    measured = evaluation(scores, scores > cut, labels, weight)
    if is_given:
        return dataclasses.replace(model, info=dataclasses.replace(model.info, evaluation=measured))
    return _with_choice(
        model, model.density, cut, evaluation=measured, validation_f1=own["f1"], costs=costs
    )
