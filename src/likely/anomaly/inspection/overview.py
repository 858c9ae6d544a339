"""A detector beside a survey of one table."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from likely.anomaly.advice import pieces_for
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.explain.suggestions import Piece
from likely.anomaly.explain.summary import summarise
from likely.anomaly.inspection.marginals import Marginal, column_values, marginals_of
from likely.anomaly.inspection.planes import Plane, plane_of
from likely.anomaly.inspection.score_counts import ScoreCounts, score_counts
from likely.anomaly.inspection.subjects import fitted, places_of, telling_columns
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Settings
from likely.anomaly.survey import Survey, survey_of


@dataclass
class Inspection:
    _model: AnomalyModel
    _settings: Settings
    _survey: Survey

    @property
    def measurements(self) -> list[str]:
        return self._model.schema.measurements

    @property
    def by(self) -> list[str]:
        return self._model.schema.by

    @property
    def textbook(self) -> str | None:
        """The name of the model, if it is one of `TEXTBOOK`."""
        return self._model.kind.name if self._model.kind.is_textbook else None

    @property
    def threshold(self) -> float:
        """On the anomaly score."""
        return self._model.threshold_rarity

    @property
    def false_alarm_share(self) -> float:
        return self._model.info.share

    @property
    def labelled(self) -> bool:
        return self._survey.labelled

    @property
    def has_anomalies(self) -> bool:
        """Whether any row of the table is labelled as one."""
        return self._survey.anomalies is not None

    def telling(self) -> list[str]:
        """The measurements that have values, first those in which odd rows lie farthest out."""
        ranked = telling_columns(self._model, self._survey)
        return [self.measurements[j] for j in ranked if len(column_values(self._survey, j))]

    def marginals(self, columns: str | Iterable[str], suggest: bool) -> list[Marginal]:
        """Each column as it is, and again under its transform if it has one.

        With `suggest`, a column that has none gets the one that makes it most bell-shaped, if any.
        """
        return [
            marginal
            for place in places_of(self._model, columns)
            for marginal in marginals_of(self._model, self._survey, place, suggest)
        ]

    def score_counts(self, bins: int) -> ScoreCounts:
        return score_counts(self._model, self._survey, bins)

    def plane(self, columns: Iterable[str] | None = None) -> Plane | None:
        """Without `columns`, the most telling two. None where no two have values that vary."""
        return plane_of(self._model, self._survey, self._settings, columns)

    def advice(self) -> list[Piece]:
        return pieces_for(self._model, self._survey, self._settings)

    def summary(self) -> list[str]:
        return summarise(self._model).splitlines()


def inspect(detector: AnomalyDetector, table: Any, y: Any = None) -> Inspection:
    model, settings = fitted(detector)
    return Inspection(model, settings, survey_of(model, table, y, settings))
