"""What a picture is of: the fitted model, and the columns that are meant."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Settings
from likely.anomaly.survey import Survey
from likely.errors import LikelyError, listed

_FAR_OUT = 0.002  # of the quiet rows lie beyond each end of a column's usual range


def fitted(detector: Any) -> tuple[AnomalyModel, Settings]:
    if not isinstance(detector, AnomalyDetector):
        raise LikelyError(f"This draws an AnomalyDetector, not a {type(detector).__name__}.")
    return detector._fitted, detector._settings()


def places_of(model: AnomalyModel, columns: str | Iterable[str]) -> list[int]:
    names, wanted = model.schema.measurements, [columns] if isinstance(columns, str) else [*columns]
    if unknown := [name for name in wanted if name not in names]:
        raise LikelyError(
            f"The model has no measurement {listed(unknown, last='or')}. "
            f"Choose from {listed(names, 12, 'or') or 'none'}."
        )
    return [names.index(name) for name in wanted]


def telling_columns(model: AnomalyModel, survey: Survey) -> list[int]:
    """The measurements: first those in which flagged rows and anomalies lie farthest out."""
    usual, *odd = (survey.scored(model, sample).residuals.standard for sample in survey.samples)
    if not len(usual) or not len(rows := np.vstack(odd)):
        return list(range(usual.shape[1]))
    low, high = np.quantile(np.nan_to_num(usual), [_FAR_OUT, 1 - _FAR_OUT], axis=0)
    return np.argsort(-((rows < low) | (rows > high)).sum(axis=0), kind="stable").tolist()
