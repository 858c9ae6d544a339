"""All that a detector has learned, and the one path from observations to scores and flags."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from likely._arrays import Flags, Floats
from likely._model.records import record, require, require_array
from likely.anomaly.baseline.baseline import Baseline, Residuals
from likely.anomaly.classifier.classifier import Classifier, Verdicts
from likely.anomaly.columns.observations import Observations, Sample
from likely.anomaly.columns.schema import Schema
from likely.anomaly.columns.targets import LabelMapping
from likely.anomaly.density.ensemble import Density
from likely.anomaly.guards.guards import Alarms, Guards
from likely.anomaly.guards.regimes import Regime
from likely.anomaly.kinds import Kind
from likely.anomaly.stats.calibration import Calibration
from likely.anomaly.stats.moments import Moments

_ROWS_FOR_A_SHARE = 4000  # enough to show a share of 0.1%, and scored in milliseconds
_LIFT = 0.1  # nats over the threshold at most: too little to pass for a rarity


@record("anomaly.held_out")
class HeldOut:
    """Rows of the history, as fits that had not seen them scored them."""

    members: Floats  # rows x members of the density
    normal_scores: Floats | None  # for the supervised model
    usual: Flags  # False for those that look like past faults

    def check(self) -> None:
        require_array(self.members, np.float64, len(self.usual), None)


@record("anomaly.fit_info")
class FitInfo:
    """What the summary tells."""

    rows: float
    sampled: int
    share: float  # of normal rows that are expected to be flagged
    rows_per_second: float = math.nan
    anomalies: int = 0  # labelled ones, which are not among `rows`
    past_faults: int = 0
    past_incidents: int = 0
    threshold_from: str = "budget"  # or "epsilon", or "labels"
    costs: tuple[float, float] | None = None
    validation_f1: float | None = None
    evaluation: dict[str, Any] | None = None
    left_out: list[Regime] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    updates: int = 0
    last_update: list[str] = field(default_factory=list)
    never_negative: Flags | None = None
    whole_numbers: Flags | None = None

    def check(self) -> None:
        require(self.rows > 0 and 0 <= self.share <= 1, "the number of rows")
        for traits in (self.never_negative, self.whole_numbers):
            if traits is not None:
                require_array(traits, bool, None)


@dataclass
class Scored:
    observations: Observations
    residuals: Residuals
    scores: Floats  # -log p(x); NaN for a row with no cell
    flags: Flags
    verdicts: Verdicts | None = None  # where the model has a classifier

    @property
    def unlike_labels(self) -> Flags | None:
        """The flagged rows that the classifier would have passed."""
        return None if self.verdicts is None else self.flags & ~self.verdicts.by_trees


@record("anomaly.model")
class AnomalyModel:
    kind: Kind
    schema: Schema
    baseline: Baseline
    density: Density
    guards: Guards
    calibration: Calibration
    threshold: float  # on the scores: -log epsilon
    held_out: HeldOut
    memory: Sample
    moments: Moments | None  # of a textbook model
    info: FitInfo
    meaning: LabelMapping | None = None
    classifier: Classifier | None = None

    @cached_property
    def threshold_rarity(self) -> float:
        return float(self.calibration.rarity(np.array(self.threshold)))

    @cached_property
    def flagged_share(self) -> float:
        """Of the history itself. Ties and past faults can keep it from the budget."""
        return float(self.score(self.memory.cut(_ROWS_FOR_A_SHARE).observations).flags.mean())

    @property
    def regimes(self) -> list[Regime]:
        return self.guards.regimes

    def _apply_guards(self, scores: Floats, alarms: Alarms) -> None:
        if not self.classifier:  # labels have said how much a rare value counts
            np.maximum.at(scores, alarms.row, self.calibration.scores_at(alarms.damped))
        rows = alarms.row[alarms.flagged]
        rows = rows[scores[rows] <= self.threshold]
        # Just over the threshold, and still in their order.
        scores[rows] = self.threshold + _LIFT / (1 + self.threshold - scores[rows])

    def score(self, observations: Observations, n_jobs: int | None = 1) -> Scored:
        residuals = self.baseline.residuals(observations)
        scores = self.density.scores(residuals.z, residuals.surprise, n_jobs)
        verdicts = None
        if classifier := self.classifier:
            # Back on the density's scale, so that one calibration and one threshold serve.
            rarity = self.calibration.rarity(scores)
            cells = classifier.encoder.cells(observations, residuals, rarity)
            rarity, verdicts = classifier.judge(self.density, cells, n_jobs)
            scores = self.calibration.scores_at(rarity)
        numbers = observations.numbers
        if alarms := self.guards.alarms(self.baseline, numbers, residuals.z, residuals.unseen):
            self._apply_guards(scores, alarms)
        scores[observations.empty_rows()] = np.nan
        return Scored(observations, residuals, scores, scores > self.threshold, verdicts)

    def check(self) -> None:
        require(isinstance(self.kind, Kind), "the kind of model")
        width, scales = len(self.schema.measurements), self.baseline.scales
        require(scales is None or len(scales.logged) == width, "the number of measurements")
        require(self.memory.observations.numbers.shape[1] == width, "the sample's width")
        require(len(self.baseline.categories) == len(self.schema.categories), "the categories")
        require(self.held_out.members.shape[1] == len(self.density.members), "the members")
        self.guards.check_against(width, self.density.gaussian.width)
        if self.classifier:
            self.classifier.encoder.check_against(self.density, width, len(self.schema.categories))
