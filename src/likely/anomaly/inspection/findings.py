"""One pass over a table: its worst rows, and what the pictures need."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from likely._arrays import Flags, Floats
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.explain.attribution import ROWS_FOR_REASONS, reason_counts
from likely.anomaly.explain.drift import drift_notice
from likely.anomaly.explain.totals import Totals
from likely.anomaly.inspection.examples import Row, examples_in, merged_examples
from likely.anomaly.inspection.monitoring.review import Review, review_of
from likely.anomaly.inspection.overview import Inspection
from likely.anomaly.inspection.subjects import fitted
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Settings
from likely.anomaly.stats.metrics import evaluation
from likely.anomaly.survey import Part, Survey, as_modelled, scored_parts
from likely.data.batches import rereadable
from likely.data.formats.files import name_of
from likely.data.table import Table

_TOO_MANY_FOR_FAULTS = 0.1  # of the rows: more flags than this speak of drift


@dataclass
class Findings(Totals):
    _model: AnomalyModel
    _settings: Settings
    _survey: Survey
    name: str | None  # of the file, without its folder, since the page gets passed on
    worst: list[Row] = field(default_factory=list)
    reasons_are_exact: bool = True
    review: Review | None = None  # of a table with times
    notes: dict[str, None] = field(default_factory=dict)
    _judged: list[tuple[Floats, Flags, Flags]] = field(default_factory=list)

    def add(self, part: Part) -> None:
        model, n_jobs = self._model, self._settings.n_jobs
        self.count(scored := part.scored)
        self.reasons += reason_counts(model, scored, n_jobs)
        self.reasons_are_exact &= int(scored.flags.sum()) <= ROWS_FOR_REASONS
        if not (self.review and self.review.chronicle.incidents):
            self.worst = merged_examples(self.worst, examples_in(model, part, self.name, n_jobs))
        if part.anomalous is not None:
            rows = part.judged
            self._judged.append((scored.scores[rows], scored.flags[rows], part.anomalous[rows]))
        self.notes |= dict.fromkeys(part.table.notes)

    @property
    def evaluation(self) -> dict[str, Any] | None:
        """On this table's labelled rows."""
        if not self._judged:
            return None
        scores, flags, labels = map(np.concatenate, zip(*self._judged, strict=True))
        return evaluation(scores, flags, labels)

    @property
    def inspection(self) -> Inspection:
        return Inspection(self._model, self._settings, self._survey)

    @property
    def held_out_evaluation(self) -> dict[str, Any] | None:
        """From the fit, on rows that took no part in its choices."""
        return self._model.info.evaluation

    @property
    def is_seen(self) -> bool:
        """Whether the model has learned from this table, or was tuned on it."""
        own, kept = self.evaluation, self.held_out_evaluation
        was_tuned_on = bool(own and kept and _class_sizes(own) == _class_sizes(kept))
        model = self._model
        return not model.kind.is_scan and (was_tuned_on or _has_learned_from(model, self._survey))

    @property
    def parts(self) -> str:
        """Which part of a model with trees raised the flags."""
        return self.by_part(self._model)

    @property
    def drift(self) -> str:
        """A notice, where far too many rows are flagged and no label explains that."""
        is_explained = self._survey.anomalies or self._model.kind.is_scan
        if is_explained or self.flagged <= _TOO_MANY_FOR_FAULTS * self.rows:
            return ""
        return drift_notice(self._model, self.reasons, self.flagged, self.rows)


def _class_sizes(found: dict[str, Any]) -> tuple[int, int]:
    anomalies = found["true_positives"] + found["false_negatives"]
    return anomalies, found["true_negatives"] + found["false_positives"]


def _has_learned_from(model: AnomalyModel, survey: Survey) -> bool:
    """Whether the table's rows turn up in the model's own sample as often as the history's do."""
    own, kept = as_modelled(model.schema, survey.normal.observations), model.memory.observations
    if not own.numbers.size:
        return survey.normal.total == model.info.rows
    keys, known = (
        np.nan_to_num(rows.numbers[:, :20]).cumsum(axis=1)[:, -1] for rows in (own, kept)
    )
    return bool(np.isin(keys, known).mean() > 0.5 * min(model.memory.rate, 1))


def findings_in(detector: AnomalyDetector, source: Any, y: Any) -> Findings:
    model, settings = fitted(detector)
    found, source = None, rereadable(source, model.schema.formats)
    for part in scored_parts(model, source, y, settings):
        if found is None:
            name = name_of(str(source)) if isinstance(source, str | Path) else part.table.name
            is_file = part.table.name != Table.name
            found = Findings(model, settings, Survey.of(part), name if is_file else None)
            found.review = review_of(detector, source)
        else:
            found._survey = found._survey.merged(Survey.of(part))
        found.add(part)
    assert found is not None
    found._survey.checked()
    return found
