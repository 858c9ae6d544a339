"""What to try next, from this data, each time with the exact option to pass."""

import polars as pl

from likely._kernels.threads import single_threaded_blas
from likely.anomaly.advice.columns import covariance_advice, redundancy_advice, transform_advice
from likely.anomaly.advice.errors import false_alarm_advice, miss_advice
from likely.anomaly.advice.feature_search import feature_advice
from likely.anomaly.advice.trials import ENOUGH_ANOMALIES, Trials, label_advice, rival_advice
from likely.anomaly.explain.suggestions import Piece
from likely.anomaly.kinds import Independent
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Settings
from likely.anomaly.survey import Survey, survey_of
from likely.anomaly.training.leakage import giveaway_advice, giveaways
from likely.errors import options_are_flags

_ROWS_FOR_THE_SUMMARY = 2000
_GOOD_ENOUGH = 0.9  # average precision from which a look into the misses has little to find


def _from_labels(model: AnomalyModel, survey: Survey, settings: Settings) -> list[Piece]:
    found = {}
    if survey.anomalies is not None:
        found = giveaways(model.schema, survey.normal.observations, survey.anomalies.observations)
    pieces = giveaway_advice(model.schema, found)
    if trials := Trials.of(model, survey, settings, list(found)):
        if model.info.threshold_from != "labels":
            pieces += label_advice(trials)
        pieces += feature_advice(trials) + rival_advice(trials)
    return pieces + miss_advice(model, survey) + false_alarm_advice(model, survey)


def pieces_for(model: AnomalyModel, survey: Survey, settings: Settings) -> list[Piece]:
    """The most useful first."""
    with single_threaded_blas():
        pieces = _from_labels(model, survey, settings) if survey.labelled else []
        usual = survey.scored(model, survey.usual)
        return [
            *pieces,
            *redundancy_advice(model, usual.observations),
            *transform_advice(model, survey.usual.observations.numbers),
            *covariance_advice(model, usual.residuals.standard),
        ]


def advise(model: AnomalyModel, table: object, y: object, settings: Settings) -> pl.DataFrame:
    """A line for each piece: topic, advice, option. `table` may be a path of any size."""
    pieces = pieces_for(model, survey_of(model, table, y, settings), settings)
    return pl.DataFrame(pieces, dict.fromkeys(Piece._fields, pl.String), orient="row")


def quick_advice(model: AnomalyModel) -> list[str]:
    """For the summary: only what the model's own sample shows to be worth doing."""
    lines = []
    if model.kind.is_textbook:
        observations = model.memory.cut(_ROWS_FOR_THE_SUMMARY).observations
        pieces = transform_advice(model, observations.numbers, worst_only=True)
        if isinstance(model.kind, Independent):
            pieces += covariance_advice(model, model.baseline.residuals(observations).standard)
        lines += [str(piece) for piece in pieces if piece.option]
    found = model.info.evaluation
    if found and found["average_precision"] < _GOOD_ENOUGH:
        anomalies = found["true_positives"] + found["false_negatives"]
        if anomalies >= ENOUGH_ANOMALIES:
            tool = "--report FILE" if options_are_flags() else "advise(table, y)"
            lines.append(
                f"`{tool}` looks into the misses, and tries new features and other models on them."
            )
    return lines
