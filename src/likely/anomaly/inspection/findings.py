"""One pass over a table: its worst rows and incidents, and what the pictures need."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.explain.attribution import ROWS_FOR_REASONS, reason_counts
from likely.anomaly.explain.drift import drift_notice
from likely.anomaly.explain.reasons import group_names
from likely.anomaly.explain.totals import Totals
from likely.anomaly.inspection.examples import MOST_LINES, Row, examples_in, merged_examples
from likely.anomaly.inspection.overview import Inspection
from likely.anomaly.inspection.series import (
    Series,
    group_rows,
    has_group,
    incident_of_each,
    series_of,
)
from likely.anomaly.inspection.subjects import fitted, incident_lines
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Settings
from likely.anomaly.stats.metrics import evaluation
from likely.anomaly.survey import Part, Survey, as_modelled, scored_parts
from likely.data.formats.files import name_of
from likely.data.table import Table

MOST_TIMELINES = 4
_ROWS_ROUND_AN_INCIDENT = 100
_TOO_MANY_FOR_FAULTS = 0.1  # of the rows: more flags than this speak of drift


class Timeline(NamedTuple):
    incident: dict[str, Any]
    series: Series


def _timeline(
    model: AnomalyModel, part: Part, lines: pl.DataFrame, line: dict[str, Any]
) -> Series | None:
    """The incident with the rows round it, and any other incident of the group among those."""
    if not has_group(part, group := line["example"]):
        return None
    rows, own = group_rows(part, group), lines.filter(lines["example"].eq_missing(group))
    marked = incident_of_each(part, rows, own)
    if not len(inside := np.flatnonzero(marked == own["start"].index_of(line["start"]))):
        return None
    reach = max(_ROWS_ROUND_AN_INCIDENT, 2 * len(inside))
    near = slice(max(inside[0] - reach, 0), inside[-1] + reach + 1)
    column = model.schema.measurements.index(line["column"])
    return series_of(model, part, rows[near], column, marked[near])


def _varied(lines: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The worst, but first the worst for each column, since those show different faults."""
    lines = sorted(lines, key=lambda line: -line["peak"])
    firsts = {line["column"]: line for line in reversed(lines)}
    chosen = sorted(lines, key=lambda line: line not in firsts.values())[:MOST_TIMELINES]
    return [line for line in lines if line in chosen]


def _calm_timeline(model: AnomalyModel, part: Part) -> list[Timeline]:
    """With no incident to show, the first measurement of the first group."""
    groups = part.scored.observations.groups
    group = None if groups is None else str(group_names(groups.head(1))[0])
    if not model.schema.measurements or not len(rows := group_rows(part, group)):
        return []
    rows = rows[-6 * _ROWS_ROUND_AN_INCIDENT :]
    return [Timeline({"group": group}, series_of(model, part, rows, 0, np.full(len(rows), -1)))]


@dataclass
class Findings(Totals):
    _model: AnomalyModel
    _settings: Settings
    _survey: Survey
    name: str | None  # of the file, without its folder, since the page gets passed on
    worst: list[Row] = field(default_factory=list)
    reasons_are_exact: bool = True
    incidents: pl.DataFrame | None = None
    timelines: list[Timeline] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    _judged: list[tuple[Floats, Flags, Flags]] = field(default_factory=list)

    def add(self, part: Part) -> None:
        model, n_jobs = self._model, self._settings.n_jobs
        self.count(scored := part.scored)
        self.reasons += reason_counts(model, scored, n_jobs)
        self.reasons_are_exact &= int(scored.flags.sum()) <= ROWS_FOR_REASONS
        if self.incidents is not None and part.table.height:
            self._add_timelines(model, part, self.incidents)
        else:
            self.worst = merged_examples(self.worst, examples_in(model, part, self.name, n_jobs))
        if part.anomalous is not None:
            rows = part.judged
            self._judged.append((scored.scores[rows], scored.flags[rows], part.anomalous[rows]))
        self.notes |= dict.fromkeys(part.table.notes)

    def _add_timelines(self, model: AnomalyModel, part: Part, lines: pl.DataFrame) -> None:
        """Each of the chosen incidents is drawn from the first part that has rows of it."""
        drawn = [timeline for timeline in self.timelines if "peak" in timeline.incident]
        measured = lines.filter(pl.col("column").is_in(model.schema.measurements)).drop_nulls(
            "peak"
        )
        for line in _varied(measured.top_k(MOST_LINES, by="peak").to_dicts()):
            is_new = all(line != timeline.incident for timeline in drawn)
            if is_new and (series := _timeline(model, part, lines, line)):
                drawn.append(Timeline(line, series))
        drawn.sort(key=lambda timeline: -timeline.incident["peak"])
        self.timelines = drawn or self.timelines or _calm_timeline(model, part)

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
    found = None
    for part in scored_parts(model, source, y, settings):
        if found is None:
            name = name_of(str(source)) if isinstance(source, str | Path) else part.table.name
            is_file = part.table.name != Table.name
            found = Findings(model, settings, Survey.of(part), name if is_file else None)
            if model.schema.clock:
                found.incidents = incident_lines(detector, source)
        else:
            found._survey = found._survey.merged(Survey.of(part))
        found.add(part)
    assert found is not None
    found._survey.checked()
    return found
