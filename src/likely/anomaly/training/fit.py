"""A whole fit: find the columns, sample, learn, pass over every row where that counts, tune."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from likely._arrays import Flags
from likely._kernels.threads import single_threaded_blas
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
from likely.anomaly.density.ensemble import Density
from likely.anomaly.density.gaussian import fit_gaussian, singular_causes, textbook_moments
from likely.anomaly.model import AnomalyModel, Regime
from likely.anomaly.settings import Settings
from likely.anomaly.stats.group_moments import GroupMoments
from likely.anomaly.stats.metrics import Costs
from likely.anomaly.stats.moments import Moments
from likely.anomaly.training.cross_fit import learn_with_trials, with_flagged_share, with_info
from likely.anomaly.training.exact_moments import moments_of_every_row
from likely.anomaly.training.leakage import giveaway_notes
from likely.anomaly.training.sampling import (
    Gathered,
    gather,
    read_history,
    sample_size,
    without_infinities,
)
from likely.anomaly.training.screening import examine
from likely.anomaly.training.threshold import cross_tuned, textbook_tuned
from likely.data.partitions import Parts
from likely.data.table import Table
from likely.errors import LikelyError, counted, listed, option

NO_ANOMALIES = "No row is labelled as an anomaly, so the labels left the threshold as it was."
_LEAST_ROWS, _ROWS_FOR_A_COLUMN = 5, 10


def _require_rows(count: int, settings: Settings, what: str = "row") -> None:
    least = 2 if settings.is_textbook else _LEAST_ROWS
    if count < least:
        raise LikelyError(
            f"Cannot learn from {counted(count, what)} (n_samples={count}): at least {least} rows "
            f"are needed, and {_ROWS_FOR_A_COLUMN} or more for each column are best. Add rows."
        )


def _schema_of(parts: Parts, settings: Settings, y: Any) -> Schema:
    first = next(tables := parts.tables())
    if first.height < _LEAST_ROWS:
        _require_rows(first.height + sum(table.height for table in tables), settings)
    labels: list[str] = []
    if y is not None:
        labels = first.require([y]) if isinstance(y, str) else columns_equal_to(first, y)
    return infer_schema(parts.tables(), settings, labels, parts.share)


def _leaving_out(
    model: AnomalyModel, numbers: list[int]
) -> tuple[list[Regime], Callable[[Observations], Flags]]:
    """The groups that the summary gave these numbers, and a test for their rows."""
    if unknown := [number for number in numbers if not 1 <= number <= len(model.apart)]:
        raise LikelyError(
            f"There is no group {listed(unknown, last='or')} to leave out: this history has "
            f"{counted(len(model.apart), 'group')} apart. Fit without {option('leave_out')}, and "
            "read the summary."
        )
    clusters, baseline = [model.apart[number - 1] for number in numbers], model.baseline

    def is_member(observations: Observations) -> Flags:
        z = baseline.residuals(observations).z
        return np.any([cluster.rule.holds(z) for cluster in clusters], axis=0)

    return clusters, is_member


def exact_statistics(
    model: AnomalyModel, observations: Observations, n_jobs: int | None
) -> Moments | None:
    """A textbook model's moments of these rows."""
    if model.moments is None or not len(observations):
        return None
    z = model.baseline.residuals(observations).z
    return textbook_moments(z, model.kind == "multivariate", n_jobs, model.moments)


def with_moments(model: AnomalyModel, moments: Moments) -> AnomalyModel:
    density = Density([fit_gaussian(moments)], np.ones(1))
    return dataclasses.replace(model, moments=moments, density=density)


def _from_every_row(
    model: AnomalyModel,
    sample: Sample,
    parts: Parts,
    normal_rows: Callable[[Table], Observations],
    n_jobs: int | None,
) -> AnomalyModel:
    """The levels of groups, and a textbook Gaussian, do not rest on the sample."""
    if model.schema.by and not sample.is_whole:
        baseline = model.baseline
        tally = parts.fold(lambda table, _: baseline.tally(normal_rows(table)), GroupMoments.merged)
        model = dataclasses.replace(model, baseline=baseline.with_tally(tally))
    full, rows = model.kind == "multivariate", round(sample.total)
    if not model.moments or (
        sample.is_whole and not (full and np.isnan(sample.observations.numbers).any())
    ):
        return model
    residuals = model.baseline.residuals
    moments = moments_of_every_row(parts, lambda t: residuals(normal_rows(t)).z, rows, full, n_jobs)
    return with_moments(model, moments) if moments else model


def _warnings(model: AnomalyModel, gathered: Gathered) -> list[str]:
    schema, rows = model.schema, round(model.info.rows)
    notes, width = gathered.set_aside(schema), len(schema.measurements)
    if empty := [column for column, role in schema.carried.items() if role == "empty"]:
        notes.append(f"Left out {listed(empty)}: every cell is blank.")
    if schema.often_infinite:
        notes.append(
            f"Infinity is common in {listed(schema.often_infinite)}, so it counts as a blank."
        )
    if rows < _ROWS_FOR_A_COLUMN * width and (model.kind != "independent" or rows < 10):
        notes.append(
            f"Only {counted(rows, 'row')} for {counted(width, 'column')}: with so few rows the "
            f"model is rough. {_ROWS_FOR_A_COLUMN} rows for each column or more are best."
        )
    if model.moments is not None:
        notes += singular_causes(model.moments, schema.measurements)
    return notes


def fit_model(
    parts: Parts, settings: Settings, y: Any = None, costs: Costs | None = None
) -> AnomalyModel:
    """`y` is a column's name or, for a table in memory, the labels themselves."""
    schema = _schema_of(parts, settings, y)
    most, seed = sample_size(schema, settings.is_textbook), settings.seed
    gathered = parts.fold(
        lambda table, first: gather(table, read_history(schema, table), first, y, most, seed),
        Gathered.merged,
    )
    schema = dataclasses.replace(schema, spellings=gathered.spellings)
    meaning: LabelMapping | None = None
    if y is not None:
        counts = {label: sample.total for label, sample in gathered.samples.items()}
        meaning = meaning_of(
            counts, y if isinstance(y, str) else None, settings.anomaly_labels, None
        )
        require_mostly_normal(meaning, counts, said=bool(settings.anomaly_labels))
    sample = gathered.sample_of(meaning.normal if meaning else [BLANK])
    _require_rows(len(sample.keys) if sample else 0, settings, "normal row" if meaning else "row")
    assert sample is not None

    with single_threaded_blas():
        history = examine(sample.observations, schema, settings)
        model, trials = learn_with_trials(history, sample, schema, settings, y is not None)
        is_left_out = None
        if settings.leave_out:
            clusters, is_left_out = _leaving_out(model, settings.leave_out)
            sample = sample.without(is_left_out(sample.observations))
            history = examine(sample.observations, schema, settings)
            model, trials = learn_with_trials(history, sample, schema, settings, y is not None)
            model = with_info(model, left_out=clusters)

        def normal_rows(table: Table) -> Observations:
            observations = without_infinities(schema.read(table))[0]
            skipped = observations.empty_rows()
            if meaning:
                skipped |= meaning.flags(*labels_of(table, y))
            if is_left_out:
                skipped |= is_left_out(observations)
            return observations.take(~skipped) if skipped.any() else observations

        model = _from_every_row(model, sample, parts, normal_rows, settings.n_jobs)
        model = with_info(model, notes=_warnings(model, gathered))
        model = dataclasses.replace(model, meaning=meaning)
        if meaning and (anomalies := gathered.sample_of(meaning.anomalous)) and anomalies.total:
            notes = model.info.notes + giveaway_notes(
                schema, sample.observations, anomalies.observations
            )
            model = with_info(model, anomalies=round(anomalies.total), notes=notes)
            if settings.is_textbook:
                model = textbook_tuned(model, history, anomalies.observations, costs)
            else:
                model = cross_tuned(model, anomalies.observations, costs, settings.n_jobs, trials)
        elif meaning:
            model = with_info(model, notes=[*model.info.notes, NO_ANOMALIES])
    return with_flagged_share(model, settings.n_jobs)
