"""Try a change for real: fit on one half of the labelled rows, and measure on the other."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likely._arrays import Flags, Floats
from likely.anomaly.columns.observations import Observations, Sample, joined, random_keys
from likely.anomaly.columns.schema import Schema
from likely.anomaly.explain.suggestions import Piece
from likely.anomaly.kinds import KINDS, Auto, Kind, Supervised
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Budget, Settings
from likely.anomaly.stats.metrics import average_precision
from likely.anomaly.survey import Survey, as_modelled
from likely.anomaly.training.build import learn
from likely.anomaly.training.sampling import without_infinities
from likely.anomaly.training.screening import screen
from likely.anomaly.training.threshold import cross_tuned
from likely.errors import counted, option

ENOUGH_ANOMALIES = 20
_ENOUGH_NORMAL_ROWS = 100
_LEAST_GAIN = 0.02  # in average precision
_RESAMPLES, _RISK = 200, 0.025
_STANDARD_ERRORS = 3  # by which a model must beat random scores
_WIDEST = 300  # columns; wider trials would take longer than the fit itself


def _as_sample(observations: Observations) -> Sample:
    observations = without_infinities(observations)[0]
    observations = observations.take(~observations.empty_rows())
    return Sample(observations, random_keys(0, len(observations), 0), 1.0, len(observations))


def fit_observations(
    normal: Observations, schema: Schema, settings: Settings, anomalies: Observations | None = None
) -> AnomalyModel:
    """A model of a few rows that have been read already."""
    sample = _as_sample(normal)
    history = screen(sample.observations, schema, settings)
    model, trials = learn(history, sample, schema, settings)
    if anomalies is None or settings.kind.is_textbook:
        return model
    return cross_tuned(model, history, trials, _as_sample(anomalies), settings, None)


def trial_settings(settings: Settings, kind: Kind, share: float) -> Settings:
    budget = Budget(float(np.clip(share, 1e-9, 0.5)))
    return dataclasses.replace(settings, kind=kind, budget=budget, log_epsilon=None)


class Outcome(NamedTuple):
    model: AnomalyModel
    scores: Floats  # of the rows to check on
    precision: float  # their average precision


@dataclass
class Trials:
    schema: Schema  # without the columns that give the label away
    settings: Settings
    observations: Observations  # in the user's units
    labels: Flags
    searched: Flags  # the half that fits and searches may see
    weight: float  # how many normal rows each stands for, beside an anomaly
    condition: str  # what a sentence on the outcome must add

    @classmethod
    def of(
        cls, model: AnomalyModel, survey: Survey, settings: Settings, without: list[str]
    ) -> "Trials | None":
        """None where there are too few rows to tell a gain from luck."""
        schema, normal, odd = model.schema, survey.normal, survey.anomalies
        if not odd or len(odd.keys) < ENOUGH_ANOMALIES or len(normal.keys) < _ENOUGH_NORMAL_ROWS:
            return None
        rows = joined([normal.observations, odd.observations])
        labels, keys = np.arange(len(rows)) >= len(normal.keys), np.append(normal.keys, odd.keys)
        searched = keys < np.where(labels, np.median(odd.keys), np.median(normal.keys))
        has_values = np.isfinite(rows.numbers[searched & ~labels]).any(axis=0)
        kept = has_values & ~np.isin(schema.measurements, without)
        if not 0 < kept.sum() <= _WIDEST:
            return None
        names = {name for name, keep in zip(schema.measurements, kept, strict=True) if keep}
        cells = {
            c: v
            for c, v in zip(schema.categories, rows.categories, strict=True)
            if c not in without
        }
        schema = dataclasses.replace(
            schema,
            columns=[name for name in schema.columns if name in names],
            features=[feature for feature in schema.features if feature.name in names],
            categories=list(cells),
        )
        return cls(
            schema,
            trial_settings(settings, Auto() if model.kind.is_scan else model.kind, 0.001),
            Observations(rows.numbers[:, kept], list(cells.values()), rows.groups, rows.times),
            labels,
            searched,
            odd.rate / normal.rate,
            ", both without the columns that give the label away" * bool(without),
        )

    def run(
        self, kind: str | None = None, features: Sequence[Floats] = (), taught: bool = True
    ) -> Outcome:
        """With another kind of model, with further columns, or without the labels."""
        settings = dataclasses.replace(
            self.settings, kind=KINDS[kind] if kind else self.settings.kind
        )
        names = self.schema.measurements + [f"\0{k}" for k in range(len(features))]
        schema = dataclasses.replace(self.schema, columns=names, features=[])
        numbers = np.column_stack([self.observations.numbers, *features])
        rows = as_modelled(schema, dataclasses.replace(self.observations, numbers=numbers))
        normal, odd = (rows.take(self.searched & kind) for kind in (~self.labels, self.labels))
        model = fit_observations(normal, schema, settings, odd if taught else None)
        scores = model.score(rows.take(~self.searched), settings.n_jobs).scores
        scores = np.nan_to_num(scores, nan=-np.inf)
        return Outcome(model, scores, average_precision(scores, self._checked, self.weight))

    @cached_property
    def base(self) -> Outcome:
        return self.run()

    @property
    def _checked(self) -> Flags:
        return self.labels[~self.searched]

    def holds(self, better: Outcome, worse: Outcome) -> bool:
        """Whether a gain is worth having, survives resampling, and leaves chance well behind."""
        labels, rng = self._checked, np.random.default_rng(0)
        chance = labels.sum() / (labels.sum() + self.weight * (~labels).sum())
        margin = _STANDARD_ERRORS * math.sqrt(chance * (1 - chance) / labels.sum())
        if better.precision < max(worse.precision + _LEAST_GAIN, chance + margin):
            return False
        gains = [
            average_precision(better.scores[rows], labels[rows], self.weight)
            - average_precision(worse.scores[rows], labels[rows], self.weight)
            for rows in rng.integers(len(labels), size=(_RESAMPLES, len(labels)))
        ]
        return bool(np.nanquantile(gains, _RISK) > 0)

    def where_measured(self) -> str:
        anomalies = counted(int(self._checked.sum()), "anomaly", "anomalies")
        return f"on held-out rows with {anomalies}{self.condition}"


def _against_the_default(trials: Trials, default: Outcome) -> list[Piece]:
    if not trials.holds(default, trials.base):
        return []
    text = (
        f"The default model does better than this Gaussian: average precision "
        f"{default.precision:.2f} against {trials.base.precision:.2f}, {trials.where_measured()}."
    )
    return [Piece("default model", text, option("model", "auto"))]


def label_advice(trials: Trials) -> list[Piece]:
    """For a model that was fitted without labels."""
    if trials.settings.kind.is_textbook or not trials.holds(
        trials.base, plain := trials.run(taught=False)
    ):
        return []
    text = (
        f"Learning from these labels does better: average precision {trials.base.precision:.2f} "
        f"against {plain.precision:.2f}, {trials.where_measured()}. Fit or tune with them."
    )
    return [Piece("labels", text)]


def rival_advice(trials: Trials) -> list[Piece]:
    """Another kind of model, where a trial favours it. The one in use is never advised."""
    kind = trials.settings.kind
    if kind.is_textbook:
        return _against_the_default(trials, trials.run(Auto.name))
    rival = trials.run(Auto.name if kind.is_supervised else Supervised.name)
    supervised, default = (trials.base, rival) if kind.is_supervised else (rival, trials.base)
    figures = (
        f"average precision {supervised.precision:.2f} against {default.precision:.2f} for the "
        f"default model, {trials.where_measured()}"
    )
    if trials.holds(supervised, default):
        best = Supervised.name
        text = (
            f"Going by the labels alone does better: {figures}. It is weaker on new kinds of fault."
        )
    else:
        best = Auto.name
        text = (
            f"Going by the labels alone is not clearly better: {figures}. The default model also "
            "finds kinds of fault that have no label yet."
        )
    return [Piece("supervised", text, None if best == kind.name else option("model", best))]
