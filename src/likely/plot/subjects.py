"""What a picture is of: the fitted state, a survey of the table, and the columns that are meant."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.model import AnomalyModel
from likely.anomaly.survey import Survey, survey_of
from likely.errors import LikelyError, listed
from likely.recommend.recommender import Recommender
from likely.recommend.state import RecommenderState


def detector_model(detector: Any) -> AnomalyModel:
    if not isinstance(detector, AnomalyDetector):
        raise LikelyError(f"This draws an AnomalyDetector, not a {type(detector).__name__}.")
    return detector._fitted


def recommender_state(recommender: Any) -> RecommenderState:
    if not isinstance(recommender, Recommender):
        raise LikelyError(f"This draws a Recommender, not a {type(recommender).__name__}.")
    return recommender._fitted


def surveyed(detector: AnomalyDetector, table: Any, y: Any = None) -> tuple[AnomalyModel, Survey]:
    model = detector_model(detector)
    return model, survey_of(model, table, y, detector._settings())


def places_of(model: AnomalyModel, columns: str | Iterable[str]) -> list[int]:
    names, wanted = model.schema.measurements, [columns] if isinstance(columns, str) else [*columns]
    if unknown := [name for name in wanted if name not in names]:
        raise LikelyError(
            f"The model has no measurement {listed(unknown, last='or')}. "
            f"Choose from {listed(names, 12, 'or') or 'none'}."
        )
    return [names.index(name) for name in wanted]


def modelled_name(model: AnomalyModel, column: int) -> str:
    name = model.schema.measurements[column]
    transform = model.schema.transforms.get(name)
    return transform.formula(name) if transform else name


def telling_columns(model: AnomalyModel, survey: Survey) -> list[int]:
    """The measurements: first those in which flagged rows and anomalies lie farthest out."""
    usual, *odd = (survey.scored(model, sample).residuals.standard for sample in survey.samples)
    if not len(usual) or not len(rows := np.vstack(odd)):
        return list(range(usual.shape[1]))
    low, high = np.quantile(np.nan_to_num(usual), [0.002, 0.998], axis=0)
    return np.argsort(-((rows < low) | (rows > high)).sum(axis=0), kind="stable").tolist()
