"""The detector that users call."""

import dataclasses
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._forks import require_polars_threads
from likely._spark import is_spark
from likely.anomaly.explain.annotate import annotations, fault_lines
from likely.anomaly.explain.example import typical_row
from likely.anomaly.explain.summary import summarise
from likely.anomaly.explain.totals import Totals
from likely.anomaly.inputs import (
    RowScores,
    history_parts,
    labelled_rows,
    new_parts,
    row_scores,
    wide_table,
)
from likely.anomaly.model import AnomalyModel
from likely.anomaly.stats.metrics import evaluation
from likely.anomaly.watching import Watching
from likely.data.batches import rereadable
from likely.data.table import Table
from likely.errors import LikelyError, warn

Columns = str | Iterable[str] | None


def _say(notes: Iterable[str]) -> None:
    for note in notes:
        warn(note)


class AnomalyDetector(Watching):
    """Learns p(x) from normal rows, and flags a row when p(x) < epsilon, with the reason.

    A `table` is a pandas, Polars or Arrow table, a NumPy array, a list of dicts, or a path.
    `y` is the name of a column or the labels themselves.

    model: "auto"; "independent" or "multivariate", the textbook Gaussians; or "supervised".
    by: columns whose groups each have their own normal, such as a host.
    time: a column of times, for daily and weekly cycles; `time_zone` names the clock they follow.
    metric: in a long table (time, host, metric, value), the column that names the metric.
    ignore: columns that are carried along and not modelled.
    features: further measurements, such as {"cpu_per_mbps": "cpu_pct / net_mbps"}.
    transforms: for each column "log", "sqrt", ("log", c), ("power", p) or "auto"; or one for all.
    false_alarms: the share of normal rows to flag; with `time` also "1/hour", "1/day", "1/week".
    direction: for each column, "high" or "low" if only that side is an incident; or one for all.
    min_change: for each column, the least departure that is an incident, such as 5 or "10%".
    holidays: a country, such as "US" or "DE-BY", whose holidays are not held to a working day.
    epsilon, log_epsilon: for a textbook model, the threshold on p(x) itself.
    anomaly_label: the label, or labels, that mean an anomaly.
    leave_out: the number that the summary gave a group apart, if that group is a fault.
    accept: the same for a group that is flagged as a repeated fault, if it is normal.
    """

    _kind = "anomaly"
    _state_type = AnomalyModel

    def __init__(
        self,
        model: str = "auto",
        *,
        by: Columns = None,
        time: str | None = None,
        time_zone: str | None = None,
        metric: str | None = None,
        ignore: Columns = None,
        features: Mapping[str, str] | None = None,
        transforms: Mapping[str, Any] | str | None = None,
        false_alarms: float | str = 0.001,
        direction: Mapping[str, str] | str | None = None,
        min_change: Mapping[str, float | str] | float | str | None = None,
        holidays: str | None = None,
        epsilon: float | None = None,
        log_epsilon: float | None = None,
        anomaly_label: Any = None,
        leave_out: int | Iterable[int] | None = None,
        accept: int | Iterable[int] | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.by = by
        self.time = time
        self.time_zone = time_zone
        self.metric = metric
        self.ignore = ignore
        self.features = features
        self.transforms = transforms
        self.false_alarms = false_alarms
        self.direction = direction
        self.min_change = min_change
        self.holidays = holidays
        self.epsilon = epsilon
        self.log_epsilon = log_epsilon
        self.anomaly_label = anomaly_label
        self.leave_out = leave_out
        self.accept = accept
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _table(self, table: Any) -> Table:
        return wide_table(self._fitted.schema, table)

    def _scored(self, table: Any) -> RowScores:
        scored = row_scores(self._fitted, table, self.n_jobs)
        _say(scored.notes)
        return scored

    def fit(
        self,
        table: Any,
        y: Any = None,
        *,
        miss_cost: float | None = None,
        alarm_cost: float | None = None,
    ) -> Self:
        """Learn from a history that is mostly normal. Labels choose the model and the threshold."""
        from likely.anomaly.training.fit import fit_model  # scoring loads none of the training
        from likely.anomaly.training.threshold import costs_from

        require_polars_threads("fit a detector")
        settings, costs = self._settings(), costs_from(miss_cost, alarm_cost)
        parts, long_columns = history_parts(table, y, settings)
        self._start_anew(fit_model(parts, settings, y, costs, long_columns), settings, parts)
        self.journal_mark_ = None
        _say(self._state.info.notes)
        return self

    def tune(
        self, table: Any, y: Any, *, miss_cost: float | None = None, alarm_cost: float | None = None
    ) -> Self:
        """Choose the model and the threshold on validation rows: by F1, or for the lowest cost."""
        from likely.anomaly.training.fit import NO_ANOMALIES
        from likely.anomaly.training.leakage import giveaway_notes
        from likely.anomaly.training.threshold import costs_from, tuned_on

        model, table, costs = self._fitted, self._table(table), costs_from(miss_cost, alarm_cost)
        observations, labels, meaning = labelled_rows(model, table, y, self._settings())
        notes = [note for note in model.info.notes if note != NO_ANOMALIES]
        if not labels.any():
            info = dataclasses.replace(model.info, notes=[*notes, NO_ANOMALIES])
            self._state = dataclasses.replace(model, info=info)
            _say([*table.notes, NO_ANOMALIES])
            return self
        if labels.all():
            raise LikelyError(f"{meaning} That leaves no normal row to tune on. Add some.")
        leaks = giveaway_notes(model.schema, observations.take(~labels), observations.take(labels))
        info = dataclasses.replace(model.info, notes=list(dict.fromkeys(notes + leaks)))
        model = dataclasses.replace(model, info=info, meaning=meaning)
        self._state = tuned_on(model, observations, labels, self._settings(), costs)
        _say(table.notes + leaks)
        return self

    def update(self, table: Any, *, half_life: Any = None) -> Self:
        """Learn from new rows too, except from incidents. `half_life` is rows, or as "7d"."""
        from likely.anomaly.training.update import updated

        model = self._fitted
        require_polars_threads("update a detector")
        settings = dataclasses.replace(self._settings(), kind=model.kind)
        parts = new_parts(model.schema, table)
        self._catch_up(updated(model, parts, settings, half_life), parts)
        _say(self._state.info.last_update[1:])
        return self

    def score_samples(self, table: Any) -> Floats:
        """log p(x); for the default model, a mean of log densities. NaN for a row with no cell."""
        scores = self._scored(table).scores
        return np.negative(scores, out=scores)

    def decision_function(self, table: Any) -> Floats:
        """Negative for an anomaly."""
        return self.score_samples(table) - self.offset_

    def anomaly_score(self, table: Any) -> Floats:
        """3 means that one normal row in 1,000 is this strange."""
        return self._fitted.calibration.rarity(self._scored(table).scores)

    def is_anomaly(self, table: Any) -> Flags:
        return self._scored(table).flags

    def predict(self, table: Any) -> Ints:
        """-1 for an anomaly, else 1."""
        return np.where(self._scored(table).flags, -1, 1)

    def fit_predict(self, table: Any, y: Any = None) -> Ints:
        table = rereadable(table)
        return self.fit(table, y).predict(table)

    def annotate(self, table: Any, *, bands: bool = False) -> Any:
        """The table, then anomaly_score, is_anomaly, reason_column, reason and note.

        With `bands`, also NAME_expected, NAME_low and NAME_high for each measurement.
        """
        if is_spark(table):
            from likely.anomaly.spark.api import annotated_on_spark

            return annotated_on_spark(self._fitted, table, bands)
        return self._annotated(table, bands=bands)

    def _annotated(self, table: Any, totals: Totals | None = None, bands: bool = False) -> Any:
        table = self._table(table)
        columns = annotations(self._fitted, table, self.n_jobs, totals, bands)
        _say(table.notes)
        return table.with_columns(columns)

    def explain(self, table: Any) -> Any:
        """For each flagged row and column at fault: value, expected, low, high and reason."""
        table = self._table(table)
        lines = fault_lines(self._fitted, table, self.n_jobs)
        _say(table.notes)
        return table.like(lines)

    def rows_apart(self, table: Any) -> Any:
        """The rows of the groups that the summary says lie apart, with their `group_apart`."""
        model, table = self._fitted, self._table(table)
        z = model.baseline.residuals(model.schema.read(table)).z
        _say(table.notes)
        numbers = np.zeros(table.height, np.int64)
        for number, regime in reversed(list(enumerate(model.regimes, 1))):
            numbers[regime.rule.holds(z)] = number
        return table.take(numbers > 0).with_columns(
            pl.DataFrame({"group_apart": numbers[numbers > 0]})
        )

    def evaluate(self, table: Any, y: Any) -> dict[str, Any]:
        """Precision, recall, F1 and average precision with intervals; ROC AUC; the four counts."""
        model, table = self._fitted, self._table(table)
        observations, labels, _ = labelled_rows(model, table, y, self._settings())
        scored = model.score(observations, self.n_jobs)
        _say(table.notes)
        return evaluation(scored.scores, scored.flags, labels)

    def score(self, table: Any, y: Any = None) -> float:
        """Higher is better: average precision or, without labels, the mean of `score_samples`.

        Where no row is an anomaly, as in some folds of a search, it is the share not flagged.
        """
        if y is None:
            return float(np.nanmean(self.score_samples(table)))
        found = self.evaluate(table, y)
        if found["true_positives"] + found["false_negatives"]:
            return float(found["average_precision"])
        return found["true_negatives"] / max(found["true_negatives"] + found["false_positives"], 1)

    def summary(self, *, warnings: bool = True) -> str:
        """What was learned. With `warnings`, also what `fit`, `tune` and `update` warned of."""
        from likely.anomaly.advice import quick_advice

        return "\n".join([summarise(self._fitted, warnings), *quick_advice(self._fitted)])

    def advise(self, table: Any, y: Any = None) -> Any:
        """What to try next, each piece with the option to pass: topic, advice, option."""
        from likely.anomaly.advice import advise

        if isinstance(table, str | os.PathLike):
            return advise(self._fitted, table, y, self._settings())
        table = self._table(table)
        return table.like(advise(self._fitted, table, y, self._settings()))

    def example(self) -> dict[str, Any]:
        """A typical row, with the columns that scoring needs."""
        return typical_row(self._fitted)

    @property
    def offset_(self) -> float:
        """log epsilon: a row is flagged when `score_samples` is below it."""
        return -self._fitted.threshold

    @property
    def epsilon_(self) -> float:
        return math.exp(min(self.offset_, 709))

    @property
    def evaluation_(self) -> dict[str, Any] | None:
        """As `evaluate` gives it, on labelled rows that took no part in the choice; else None."""
        return self._fitted.info.evaluation

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns that scoring needs."""
        if not self._fitted.schema.named:
            raise AttributeError("The detector was fitted on columns without names.")
        return np.array(self._fitted.schema.needed, object)

    @property
    def n_features_in_(self) -> int:
        schema = self._fitted.schema
        return len(schema.needed if schema.named else schema.inputs)

    @property
    def mean_(self) -> Floats:
        """Of a textbook model: the mean of each measurement, after its transform."""
        if (moments := self._fitted.moments) is None:
            raise AttributeError("Only the textbook models have one mean and covariance.")
        return moments.mean

    @property
    def covariance_(self) -> Floats:
        """Of a textbook model; diagonal for "independent"."""
        if (moments := self._fitted.moments) is None:
            raise AttributeError("Only the textbook models have one mean and covariance.")
        return np.diag(moments.variances) if moments.covariance.ndim == 1 else moments.covariance

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        inputs = InputTags(allow_nan=True, string=True, categorical=True, dict=True)
        return Tags("outlier_detector", TargetTags(required=False), input_tags=inputs)
