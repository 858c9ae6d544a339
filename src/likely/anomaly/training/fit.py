"""A whole fit: find the columns, sample, learn, pass over every row where that counts, tune."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from likely._kernels.threads import single_threaded_blas
from likely.anomaly.baseline.baseline import Baseline
from likely.anomaly.baseline.categories import LevelCounts
from likely.anomaly.columns.counters import at_rest, counters_among, counters_note
from likely.anomaly.columns.inference import infer_schema
from likely.anomaly.columns.observations import Observations, Sample
from likely.anomaly.columns.schema import Schema
from likely.anomaly.columns.targets import (
    BLANK,
    LabelMapping,
    columns_equal_to,
    labels_of,
    meaning_of,
    require_mostly_normal,
)
from likely.anomaly.density.gaussian import singular_causes
from likely.anomaly.guards.regimes import Regime
from likely.anomaly.kinds import Independent, Kind, Multivariate
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Settings
from likely.anomaly.stats.group_moments import GroupMoments
from likely.anomaly.stats.metrics import Costs
from likely.anomaly.stats.moments import ROWS_FOR_A_COLUMN, Moments
from likely.anomaly.training.build import Known, learn
from likely.anomaly.training.exact_moments import moments_of_every_row
from likely.anomaly.training.leakage import giveaway_notes
from likely.anomaly.training.past_faults import require_groups
from likely.anomaly.training.sampling import (
    Gathered,
    gather,
    read_history,
    sample_size,
    without_infinities,
)
from likely.anomaly.training.screening import (
    Foreknowledge,
    Membership,
    ScreenedSample,
    members_of,
    screen,
)
from likely.anomaly.training.threshold import cross_tuned, textbook_tuned
from likely.data.partitions import Parts
from likely.data.table import Table
from likely.errors import LikelyError, counted, listed

NO_ANOMALIES = "No row is labelled as an anomaly, so the labels left the threshold as it was."


def _require_rows(count: int, settings: Settings, what: str = "row") -> None:
    least = settings.kind.least_rows
    if count < least:
        raise LikelyError(
            f"Cannot learn from {counted(count, what)} (n_samples={count}): at least {least} rows "
            f"are needed, and {ROWS_FOR_A_COLUMN} or more for each column are best. Add rows."
        )


def _schema_of(parts: Parts, settings: Settings, y: Any) -> Schema:
    sample = parts.sample
    _require_rows(sample.height, settings)
    labels: list[str] = []
    if y is not None:
        labels = sample.require([y]) if isinstance(y, str) else columns_equal_to(sample, y)
    return infer_schema(sample, settings, labels)


def _meaning(gathered: Gathered, settings: Settings, y: Any) -> LabelMapping | None:
    if y is None:
        return None
    counts = {label: sample.total for label, sample in gathered.samples.items()}
    meaning = meaning_of(counts, y if isinstance(y, str) else None, settings.anomaly_labels, None)
    require_mostly_normal(meaning, counts, said=bool(settings.anomaly_labels))
    return meaning


def _screened(
    sample: Sample, schema: Schema, settings: Settings, counts: list[LevelCounts], is_labelled: bool
) -> tuple[ScreenedSample, Sample, list[Regime], Membership]:
    """The screened sample without the groups that `leave_out` names; those, and a test for them."""
    known = Foreknowledge(sample.total / len(sample.keys), counts, accept=settings.accept)
    if is_labelled:
        known.is_accepted = lambda observations: np.ones(len(observations), bool)
    history = screen(sample.observations, schema, settings, known)
    require_groups(history.regimes, settings.accept, "accept")
    require_groups(history.regimes, settings.leave_out, "leave_out")
    left_out = [history.regimes[number - 1] for number in settings.leave_out]
    is_left_out = members_of(left_out, history.baseline)
    if left_out:
        accepted = [history.regimes[number - 1] for number in settings.accept]
        known.accept = ()
        known.is_accepted = known.is_accepted or members_of(accepted, history.baseline)
        sample = sample.without(is_left_out(sample.observations))
        history = screen(sample.observations, schema, settings, known)
    return history, sample, left_out, is_left_out


def _from_every_row(
    history: ScreenedSample,
    sample: Sample,
    parts: Parts,
    normal_rows: Callable[[Table], Observations],
    settings: Settings,
) -> tuple[Baseline, Moments | None]:
    """The levels of groups, and a textbook Gaussian, do not rest on the sample."""
    baseline, kind = history.baseline, settings.kind
    if settings.by and not sample.is_whole:
        baseline = baseline.with_moments(
            parts.fold(lambda t, _: history.baseline.moments(normal_rows(t)), GroupMoments.merged)
        )
    full, moments = isinstance(kind, Multivariate), None
    has_blanks = full and np.isnan(sample.observations.numbers).any()
    if kind.is_textbook and (has_blanks or not sample.is_whole):
        moments = moments_of_every_row(
            parts,
            lambda table: baseline.residuals(normal_rows(table)).z,
            round(sample.total),
            full,
            settings.n_jobs,
        )
    return baseline, moments or kind.moments(history.residuals.z)


def _warnings(schema: Schema, kind: Kind, rows: int, moments: Moments | None) -> list[str]:
    notes, width = [], len(schema.measurements)
    if empty := [column for column, role in schema.carried.items() if role == "empty"]:
        notes.append(f"Left out {listed(empty)}: every cell is blank.")
    if schema.often_infinite:
        notes.append(
            f"Infinity is common in {listed(schema.often_infinite)}, so it counts as a blank."
        )
    together = min(width, 1) if isinstance(kind, Independent) else width
    if rows < ROWS_FOR_A_COLUMN * together:
        notes.append(
            f"Only {counted(rows, 'row')} for {counted(width, 'column')}: with so few rows the "
            f"model is rough. {ROWS_FOR_A_COLUMN} rows for each column or more are best."
        )
    if moments is not None:
        notes += singular_causes(moments, schema.measurements)
    return notes


def fit_model(
    parts: Parts,
    settings: Settings,
    y: Any = None,
    costs: Costs | None = None,
    long_columns: tuple[str, str] | None = None,
) -> AnomalyModel:
    """`y` is a column's name or, for a table in memory, the labels themselves."""
    schema, kind = _schema_of(parts, settings, y), settings.kind
    most, seed = sample_size(schema, kind.is_textbook), settings.seed
    guesses, parts = parts.sample.notes, parts.read_as(schema.formats)
    gathered = parts.fold(
        lambda table, first: gather(table, read_history(schema, table), first, y, most, seed),
        Gathered.merged,
    )
    gathered.notes = list(dict.fromkeys(gathered.notes + guesses))
    schema = dataclasses.replace(schema, metric=long_columns)
    meaning = _meaning(gathered, settings, y)
    sample = gathered.sample_of(meaning.normal if meaning else [BLANK])
    _require_rows(len(sample.keys) if sample else 0, settings, "normal row" if meaning else "row")
    assert sample is not None
    anomalies = gathered.sample_of(meaning.anomalous) if meaning else None

    if counters := counters_among(schema, sample.observations):
        schema = dataclasses.replace(schema, counters=counters)
        sample, anomalies = at_rest(schema, sample), anomalies and at_rest(schema, anomalies)
        gathered.notes.append(counters_note(counters))

    with single_threaded_blas():
        counts = gathered.counts_of(meaning.normal if meaning else [BLANK])
        history, sample, left_out, is_left_out = _screened(
            sample, schema, settings, counts, is_labelled=bool(anomalies and anomalies.total)
        )

        def normal_rows(table: Table) -> Observations:
            observations = without_infinities(schema.read(table))[0]
            skipped = observations.empty_rows()
            if meaning:
                skipped |= meaning.flags(*labels_of(table, y))
            skipped |= is_left_out(observations)
            return observations.take(~skipped) if skipped.any() else observations

        baseline, moments = _from_every_row(history, sample, parts, normal_rows, settings)
        notes = gathered.set_aside(schema) + _warnings(schema, kind, round(sample.total), moments)
        if anomalies and anomalies.total:
            notes += giveaway_notes(schema, sample.observations, anomalies.observations)
        elif meaning:
            notes.append(NO_ANOMALIES)
        known = Known(
            baseline,
            moments,
            meaning=meaning,
            anomalies=round(anomalies.total) if anomalies else 0,
            left_out=left_out,
            notes=notes,
        )
        model, trials = learn(history, sample, schema, settings, known)
        if not (anomalies and anomalies.total):
            return model
        if kind.is_textbook:
            return textbook_tuned(model, history, anomalies.observations, costs)
        return cross_tuned(model, history, trials, anomalies, settings, costs)
