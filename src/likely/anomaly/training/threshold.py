"""Choose the model and the threshold from labels, and measure the choice on other rows."""

import dataclasses
import math
from typing import Any

import numpy as np

from likely._arrays import Flags, Floats
from likely._kernels.threads import in_parallel, single_threaded_blas
from likely.anomaly.classifier.bagging import Bag, fit_bag, mixed
from likely.anomaly.classifier.classifier import Classifier
from likely.anomaly.classifier.folds import folds_of
from likely.anomaly.classifier.inputs import Encoder, rank_levels
from likely.anomaly.columns.observations import Observations, Sample, joined
from likely.anomaly.density.ensemble import Density
from likely.anomaly.density.gaussian import fit_gaussian
from likely.anomaly.explain.attribution import dense_columns
from likely.anomaly.kinds import Textbook
from likely.anomaly.model import AnomalyModel, HeldOut
from likely.anomaly.settings import Settings
from likely.anomaly.stats.calibration import Calibration, calibrate
from likely.anomaly.stats.metrics import Costs, average_precision, best_cut, evaluation
from likely.anomaly.training.choice import LEAST_GAIN, Choice, Chooser, combined
from likely.anomaly.training.cross_fit import Trial
from likely.anomaly.training.folds import Arrangement
from likely.anomaly.training.labelled import Labelled, history_rows, validation_rows
from likely.anomaly.training.screening import ScreenedSample
from likely.errors import LikelyError, option

FEWEST_INCIDENTS = 3  # for trees: each fold's must have two to learn from
_GUARD_SHARE = 0.1  # the guard's false alarms may cost this share of missing every anomaly
_TRAIN, _VALIDATION = 0.6, 0.2  # the textbook's split of the normal rows; the rest is for the test


def costs_from(miss_cost: Any, alarm_cost: Any) -> Costs | None:
    if miss_cost is None and alarm_cost is None:
        return None
    costs = [1.0 if cost is None else cost for cost in (miss_cost, alarm_cost)]
    if not all(isinstance(cost, int | float | np.number) and 0 < cost < math.inf for cost in costs):
        raise LikelyError(f"{option('miss_cost')} and {option('alarm_cost')} must be above 0.")
    return float(costs[0]), float(costs[1])


def calibration_under(density: Density, held: HeldOut) -> Calibration:
    return calibrate(combined(density, held.members, held.normal_scores)[held.usual])


def _guard(model: AnomalyModel, rows: Labelled, settings: Settings, costs: Costs | None) -> float:
    """The rarity from which the density flags beside the trees.

    It is the budget's, unless anomalies are so rare that its false alarms would drown them.
    """
    if model.kind.is_supervised:
        return math.inf
    miss, alarm = costs or (1, 1)
    odds = rows.labels.sum() / (rows.weight * (~rows.labels).sum())
    budget = settings.budget.share(model.info.rows_per_second)
    return -math.log10(min(budget, _GUARD_SHARE * odds * miss / alarm))


def _bag(model: AnomalyModel, rows: Labelled, rarity: Floats, settings: Settings) -> Bag | None:
    """None where trees cannot be tried, or could not win."""
    labels, fold = rows.labels, rows.folds.fold
    if model.kind.is_textbook or model.kind.is_scan or rows.folds.incidents < FEWEST_INCIDENTS:
        return None
    if len(np.unique(fold[~labels])) < 2:
        return None
    is_settled = average_precision(rarity, labels, rows.weight) > 1 - LEAST_GAIN
    if is_settled and not model.kind.is_supervised:
        return None
    levels = [rank_levels(cells, labels, fold) for cells in rows.observations.categories]
    has_residuals = model.baseline.scales is not None
    encoder = Encoder.of(
        len(model.schema.measurements), has_residuals, dense_columns(model), levels
    )
    cells = encoder.cells(rows.observations, rows.residuals, rarity)
    return fit_bag(encoder, model.density, cells, labels, fold, settings.seed, settings.n_jobs)


def _measured_apart(chooser: Chooser, n_jobs: int | None) -> tuple[dict[str, Any], Flags]:
    """Each fold is judged by the choice that the others made. And the rows that are flagged."""
    rows = chooser.rows
    rarities, flags = np.empty(len(rows.labels)), rows.lifted.copy()

    def judge(held: Flags) -> None:
        choice = chooser.choose(~held)
        rarities[held] = calibrate(choice.scores[~rows.labels]).rarity(choice.scores[held])
        flags[held] |= choice.scores[held] > choice.threshold

    in_parallel(judge, [rows.folds.fold == k for k in np.unique(rows.folds.fold)], n_jobs)
    return evaluation(rarities, flags, rows.labels, rows.weight), flags


def _with_choice(
    model: AnomalyModel, density: Density, cut: float, classifier: Classifier | None = None,
    **info: Any,
) -> AnomalyModel:  # fmt: skip
    """With a classifier, `cut` is on its margins."""
    calibration = calibration_under(density, model.held_out)
    rarity = float((classifier.calibration if classifier else calibration).rarity(np.array(cut)))
    chosen = dataclasses.replace(model.info, share=10**-rarity, threshold_from="labels", **info)
    return dataclasses.replace(
        model,
        density=density,
        classifier=classifier,
        calibration=calibration,
        threshold=calibration.score_at(rarity) if classifier else cut,
        info=chosen,
    )


def _classifier(chooser: Chooser, choice: Choice, flags: Flags) -> Classifier | None:
    bag, rows = chooser.bag, chooser.rows
    if bag is None or choice.tree_share is None:
        return None
    by_guard = flags & (mixed(bag.held_out, choice.tree_share) <= choice.cut)
    by_guard &= rows.lifted | (chooser.rarity > chooser.guard)
    own = evaluation(choice.scores, by_guard, rows.labels, rows.weight)
    return Classifier(
        bag.encoder,
        *bag.averaged(choice.tree_share),
        choice.cut,
        chooser.guard,
        calibrate(choice.scores[~rows.labels]),
        bag.telling(),
        (own["true_positives"], own["false_positives"]),
    )


def _untaught(model: AnomalyModel) -> AnomalyModel:
    """Without what earlier labels taught, but for the members' weights."""
    if not (model.classifier or model.density.stack):
        return model
    density = model.density.reweighted(model.density.weights)
    calibration = calibration_under(density, model.held_out)
    threshold = calibration.score_at(model.threshold_rarity)
    return dataclasses.replace(
        model, density=density, classifier=None, calibration=calibration, threshold=threshold
    )


def _tuned(
    model: AnomalyModel, rows: Labelled, settings: Settings, costs: Costs | None
) -> AnomalyModel:
    with single_threaded_blas():
        rarity = model.calibration.rarity(combined(model.density, rows.members, None))
        guard, bag = _guard(model, rows, settings, costs), _bag(model, rows, rarity, settings)
        chooser = Chooser(model, rows, costs, rarity, guard, bag)
        choice = chooser.choose(np.ones(len(rarity), bool))
        measured, flags = _measured_apart(chooser, settings.n_jobs)
    own = evaluation(choice.scores, choice.scores > choice.threshold, rows.labels, rows.weight)
    return _with_choice(
        model, choice.density, choice.threshold, _classifier(chooser, choice, flags),
        evaluation=measured, validation_f1=own["f1"], costs=costs,
    )  # fmt: skip


def tuned_on(
    model: AnomalyModel, observations: Observations, labels: Flags, settings: Settings,
    costs: Costs | None,
) -> AnomalyModel:  # fmt: skip
    """With the caller's own validation rows. The guards let the normal ones through."""
    model = _untaught(model)
    guards = model.guards.passing(
        observations.numbers, model.baseline.residuals(observations), ~labels
    )
    model = dataclasses.replace(model, guards=guards)
    rows = validation_rows(model, observations, labels, settings.n_jobs)
    return _tuned(model, rows, settings, costs)


def cross_tuned(
    model: AnomalyModel, history: ScreenedSample, trials: list[Trial], anomalies: Sample,
    settings: Settings, costs: Costs | None,
) -> AnomalyModel:  # fmt: skip
    """With the held-out rows of a history that is labelled normal, and its anomalies."""
    rows = history_rows(model, history, trials, anomalies, settings.n_jobs)
    return _tuned(model, rows, settings, costs)


def textbook_tuned(
    model: AnomalyModel, history: ScreenedSample, anomalies: Observations, costs: Costs | None
) -> AnomalyModel:
    """Normal rows go 60/20/20 to train, validation and test; anomalies half and half."""
    z, odd = history.residuals.z, model.baseline.residuals(anomalies).z
    in_time = history.arrangement is Arrangement.TIME
    z = z[np.argsort(history.place)] if in_time else z
    ends = [max(1, int(_TRAIN * len(z))), int((_TRAIN + _VALIDATION) * len(z))]
    train, validation, test = np.split(z, ends)
    assert isinstance(model.kind, Textbook)
    gaussian = fit_gaussian(model.kind.moments(train))
    faults = gaussian.scores(odd)
    both = joined([history.observations, anomalies])
    is_odd, keys = np.arange(len(both)) >= len(z), np.append(np.zeros(len(z)), faults)
    half = folds_of(both, is_odd, keys, history.arrangement is Arrangement.RUNS, most=2).fold[
        is_odd
    ]
    halves = faults[half == 0], faults[half == 1]
    weight = model.info.rows / len(z)

    def with_faults(normal: Floats, half: Floats) -> tuple[Floats, Flags]:
        scores = np.append(gaussian.scores(normal), half)
        return scores, np.arange(len(scores)) >= len(normal)

    scores, labels = with_faults(validation, halves[0])
    is_given = model.info.threshold_from == "epsilon"
    cut = model.threshold if is_given else best_cut(scores, labels, costs, weight)
    own = evaluation(scores, scores > cut, labels, weight)
    scores, labels = with_faults(test, halves[1])
    measured = evaluation(scores, scores > cut, labels, weight)
    if is_given:
        return dataclasses.replace(model, info=dataclasses.replace(model.info, evaluation=measured))
    return _with_choice(
        model, model.density, cut, evaluation=measured, validation_f1=own["f1"], costs=costs
    )
