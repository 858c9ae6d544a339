"""All that a detector has learned, and the one path from readings to scores and flags."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from likely._kernels.jit import Flags, Floats
from likely._model.records import record, require, require_array
from likely.anomaly.apart import Apart
from likely.anomaly.baseline import Baseline, Residuals
from likely.anomaly.calibration import Calibration
from likely.anomaly.density import Density
from likely.anomaly.fences import Fences
from likely.anomaly.labels import Meaning
from likely.anomaly.lasting import Window
from likely.anomaly.layout import Layout
from likely.anomaly.moments import Moments
from likely.anomaly.readings import Readings, Sample


@record
class HeldOut:
    """Rows of the history, as fits that had not seen them scored them."""

    members: Floats  # rows x members of the density
    bell: Floats | None  # their normal scores, for the supervised model
    usual: Flags  # False for those that look like past faults

    def check(self) -> None:
        require_array(self.members, np.float64, len(self.usual), None)


@record
class Cluster:
    """A group of rows that lies apart, with the range of its telling column in the user's units."""

    rule: Apart
    column: str
    rows: int
    low: float
    high: float
    usual_low: float
    usual_high: float


@record
class Facts:
    """What the summary tells."""

    rows: float
    sampled: int
    share: float  # of normal rows that are expected to be flagged
    flagged: float = 0.0  # the share of the history that is flagged
    rows_per_second: float = math.nan
    anomalies: int = 0  # labelled ones, which are not among `rows`
    past_faults: int = 0
    past_incidents: int = 0
    threshold_from: str = "budget"  # or "epsilon", or "labels"
    costs: tuple[float, float] | None = None
    validation_f1: float | None = None
    evaluation: dict[str, Any] | None = None
    left_out: list[Cluster] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    updates: int = 0
    last_update: list[str] = field(default_factory=list)
    never_negative: Flags | None = None
    whole_numbers: Flags | None = None


@dataclass
class Scored:
    readings: Readings
    residuals: Residuals
    scores: Floats  # -log p(x); NaN for a row with no cell
    flags: Flags
    lifted: Flags | None  # flagged whatever their density: beyond a fence, or of an unseen level


@record
class AnomalyModel:
    kind: str
    layout: Layout
    baseline: Baseline
    density: Density
    fences: Fences | None
    calibration: Calibration
    threshold: float  # on the scores: -log epsilon
    held_out: HeldOut
    windows: list[Window]
    apart: list[Cluster]
    memory: Sample
    moments: Moments | None  # of a textbook model
    facts: Facts
    meaning: Meaning | None = None

    @cached_property
    def threshold_rarity(self) -> float:
        return float(self.calibration.rarity(np.array(self.threshold)))

    def lifted(self, residuals: Residuals) -> Flags | None:
        lifted: Any = None if residuals.unseen is None else residuals.unseen.any(axis=1)
        if self.fences:
            crossed = self.fences.crossed(residuals.z)
            lifted = crossed if lifted is None else lifted | crossed
        return lifted

    def score(self, readings: Readings, n_jobs: int | None = 1) -> Scored:
        residuals = self.baseline.residuals(readings)
        scores = self.density.scores(residuals.z, residuals.surprise, n_jobs)
        lifted = self.lifted(residuals)
        if lifted is not None and lifted.any():
            lifted &= scores <= self.threshold
            # Just over the threshold, and still in their order.
            scores[lifted] = self.threshold + 0.1 / (1 + self.threshold - scores[lifted])
        scores[readings.empty_rows()] = np.nan
        return Scored(readings, residuals, scores, scores > self.threshold, lifted)

    def check(self) -> None:
        width, scales = len(self.layout.measurements), self.baseline.scales
        require(scales is None or len(scales.logged) == width, "the number of measurements")
        require(self.memory.readings.numbers.shape[1] == width, "the sample's width")
        require(len(self.baseline.categories) == len(self.layout.categories), "the categories")
        require(self.held_out.members.shape[1] == len(self.density.members), "the members")
