"""Runs of flagged rows, and shifts that last, as one line each."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely.anomaly.density.shifts import window_ends, window_means, winsorised
from likely.anomaly.explain.annotate import scored_table
from likely.anomaly.explain.attribution import in_reading_units
from likely.anomaly.explain.reasons import (
    TEXT,
    Texts,
    decimals_for,
    explanation,
    group_names,
    in_user_units,
    join,
    texts,
    written,
)
from likely.anomaly.model import AnomalyModel, Scored
from likely.anomaly.stats.group_moments import sums_by
from likely.data.table import Table

_BRIDGED_ROWS = 3  # flagged rows this close belong to one incident
_BRIDGED_STEPS = 4  # unless this many usual steps of time lie between each two


@dataclass
class Runs:
    """The rows of all incidents, in order of group and time."""

    rows: Ints
    incident: Ints
    rarity: Floats  # the row's own, or that of the window around it


def _lasting(model: AnomalyModel, scored: Scored, order: Ints, codes: Ints) -> tuple[Floats, Ints]:
    """For each ordered row in a lasting shift: how rare that is, and the size of its window."""
    rarity, reach = np.zeros(len(order)), np.zeros(len(order), np.int64)
    group_rows = scored.residuals.group_rows
    if not model.windows or group_rows is None:
        return rarity, reach
    values = winsorised(scored.residuals.standard, scored.flags)[order]
    last = np.searchsorted(codes, codes, "right") - 1
    for window in model.windows:
        ends = window_ends(codes, group_rows[order], window.size)
        rare = window.calibration.rarity(
            window.gaussian.scores(window_means(values, ends, window.size))
        )
        shifted = rare > model.threshold_rarity + np.log10(len(model.windows))
        ends, rare = ends[shifted], rare[shifted]
        # A window speaks for its middle, and the last one also for the rows up to now.
        starts = ends - window.size * 2 // 3
        stops = np.where(ends == last[ends], ends, ends - window.size // 3) + 1
        edges = np.bincount(starts, minlength=len(order) + 1) - np.bincount(
            stops, minlength=len(order) + 1
        )
        inside = edges.cumsum()[:-1] > 0
        rarity[starts] = np.maximum(rarity[starts], rare)
        reach[inside], values[inside] = window.size, 0  # a longer window must not smear this shift
    return rarity, reach


def find_runs(model: AnomalyModel, scored: Scored) -> Runs:
    observations = scored.observations
    codes = observations.group_codes()
    when = (
        np.arange(len(observations), dtype=float)
        if observations.times is None
        else observations.times[:, 0]
    )
    order = np.lexsort([when, codes])
    codes, when = codes[order], when[order]
    rarity, reach = _lasting(model, scored, order, codes)
    places = np.flatnonzero(scored.flags[order] | (reach > 0))
    steps = np.diff(when)[codes[1:] == codes[:-1]]
    step = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    bridge = np.maximum(np.maximum(reach[places[1:]], reach[places[:-1]]), _BRIDGED_ROWS)
    # Rows that stay near the threshold do not end an incident.
    calm = np.cumsum(
        ~(scored.scores[order] > model.calibration.score_at(model.threshold_rarity * 0.6))
    )
    goes_on = (np.diff(calm[places]) < bridge) & (np.diff(codes[places]) == 0)
    goes_on &= np.diff(when[places]) <= _BRIDGED_STEPS * np.maximum(bridge, np.diff(places)) * step
    own = np.nan_to_num(model.calibration.rarity(scored.scores[order[places]]))
    incident = np.cumsum(np.append(False, ~goes_on))[: len(places)]
    return Runs(order[places], incident, np.maximum(own, rarity[places]))


def _shift_reasons(
    model: AnomalyModel, scored: Scored, runs: Runs, which: Flags
) -> tuple[Texts, Texts]:
    """Name the column whose mean is farthest out, given the others."""
    count, standard = len(which), scored.residuals.standard[runs.rows]
    sizes = np.bincount(runs.incident, minlength=count)[:, None]
    means = sums_by(runs.incident, count, winsorised(standard, runs.rows < 0)) / sizes
    gaussian = model.windows[0].gaussian
    z, precision = gaussian.scaler(means, np.float64), gaussian.precision
    z = z if precision is None else z @ precision / np.sqrt(precision.diagonal())
    columns = np.abs(z * means).argmax(axis=1)
    own = columns[runs.incident]
    seen = standard[np.arange(len(own)), own]
    pairs = in_reading_units(
        model, scored, runs.rows, own, np.column_stack([seen, np.zeros(len(seen))])
    )
    present = np.isfinite(pairs)
    averages = sums_by(runs.incident, count, np.where(present, pairs, 0))
    averages /= np.maximum(sums_by(runs.incident, count, present), 1)
    actual, usual = (in_user_units(model, columns, part[:, None])[:, 0] for part in averages.T)
    decimals = decimals_for(np.abs(actual - usual) / 2)
    side = np.where(actual > usual, texts(" stayed high: "), texts(" stayed low: "))
    names = texts(model.schema.measurements)[columns]
    reasons = join(
        names, side, written(actual, decimals), " on average, expected ", written(usual, decimals)
    )
    return names[which], reasons[which]


def _stamps(model: AnomalyModel, table: Table, name: str, rows: Ints) -> pl.Series:
    """Times as the table has them; without a time column, the numbers of the rows."""
    if model.schema.clock is None:
        return pl.Series(name, rows, pl.Int64)
    column = model.schema.names_in(table).get(model.schema.clock.column, model.schema.clock.column)
    times, zone = table.times(column).gather(rows).alias(name), table.zone(column)
    return times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone) if zone else times


def incident_lines(model: AnomalyModel, table: Table, n_jobs: int | None) -> pl.DataFrame:
    return incidents_in(model, table, *scored_table(model, table, n_jobs), n_jobs).drop("column")


def incidents_in(
    model: AnomalyModel, table: Table, scored: Scored, values: Floats, n_jobs: int | None
) -> pl.DataFrame:
    """With `column`, the first that each reason names."""
    runs = find_runs(model, scored)
    sizes = np.bincount(runs.incident)
    lasts, firsts = np.cumsum(sizes) - 1, np.cumsum(sizes) - sizes
    peaks = runs.rarity[np.lexsort([runs.rarity, runs.incident])[lasts]]
    worst = runs.rows[
        np.lexsort([np.nan_to_num(scored.scores[runs.rows], nan=-np.inf), runs.incident])[lasts]
    ]
    # A few flagged rows within a long shift do not explain it.
    sudden = 4 * np.bincount(runs.incident, scored.flags[runs.rows], len(sizes)) > np.minimum(
        sizes, 20
    )
    columns, reasons = np.empty(len(sizes), TEXT), np.empty(len(sizes), TEXT)
    columns[sudden], reasons[sudden] = explanation(
        model, scored, values, worst[sudden], n_jobs
    ).by_row()
    if not sudden.all():
        columns[~sudden], reasons[~sudden] = _shift_reasons(model, scored, runs, ~sudden)
    groups = scored.observations.groups
    names = [None] * len(sizes) if groups is None else group_names(groups.gather(worst)).tolist()
    lines = [
        pl.Series("group", names, pl.String),
        _stamps(model, table, "start", runs.rows[firsts]),
        _stamps(model, table, "end", runs.rows[lasts]),
        pl.Series("rows", sizes, pl.Int64),
        pl.Series("peak", peaks),
        pl.Series("reason", reasons.tolist(), pl.String),
        pl.Series("column", columns.tolist(), pl.String),
    ]
    return pl.DataFrame(lines).sort("start", "group", maintain_order=True)
