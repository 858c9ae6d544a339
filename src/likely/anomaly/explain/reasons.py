"""Faults as sentences in the user's units, and notes on how a row was scored."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likely._arrays import Floats, Ints
from likely.anomaly.baseline.categories import blank_cells
from likely.anomaly.columns.schema import KEY_SEPARATOR
from likely.anomaly.explain.attribution import MOST_FAULTS, Attributions, attribute, dense_columns
from likely.anomaly.explain.privacy import are_impersonal
from likely.anomaly.model import AnomalyModel, Scored
from likely.errors import counted, listed

Texts = NDArray[Any]
TEXT = np.dtypes.StringDType()
_LEAST_PARTIAL_CORRELATION = 0.3  # a weaker link moves a range by less than a twentieth
_NAMES_IN_A_NOTE, _LEVELS_IN_A_REASON = 3, 5  # fit on a line
_COMMON_SHARE = 0.002  # of the rows: such a level is not rare by itself
_MOST_FURTHER_DECIMALS = 12  # a float has no more
_AS_LABELLED = ", as in labelled anomalies"
_UNLIKE_LABELS = "unlike the labelled anomalies: perhaps a new kind of fault"


def texts(words: Any) -> Texts:
    return np.array(words, TEXT)


def join(*parts: Any) -> Texts:
    return reduce(np.strings.add, parts[1:], texts(parts[0]))


def _rounded(values: Floats, decimals: Any) -> Floats:
    power = 10.0 ** np.clip(decimals, 0, 300)
    with np.errstate(over="ignore", invalid="ignore"):
        return (
            np.where(np.abs(values * power) < 1e15, np.rint(values * power) / power, values) + 0.0
        )


def written(values: Floats, decimals: Any) -> Texts:
    """Rounded, and with no zeros at the end."""
    rounded = _rounded(values, decimals)
    words = rounded.astype(TEXT)
    whole = (rounded == np.rint(rounded)) & (np.abs(rounded) < 1e15)
    words[whole] = rounded[whole].astype(np.int64).astype(TEXT)
    return words


def decimals_for(sizes: Floats) -> Floats:
    """Enough to show a difference of this size in one or two digits."""
    return np.ceil(-np.log10(np.clip(np.nan_to_num(sizes), 1e-300, 1e300) / 5))


def in_user_units(model: AnomalyModel, columns: Ints, values: Floats) -> Floats:
    """Undo the transforms. Each row of `values` is of one measurement, and comes back sorted."""
    schema, values = model.schema, values.copy()
    if model.info.never_negative is not None:
        floor = np.append(np.where(model.info.never_negative, 0, -np.inf), -np.inf)
        for name in schema.transforms:
            floor[schema.measurements.index(name)] = -np.inf
        values = np.maximum(values, floor[np.minimum(columns, len(floor) - 1), None])
    for name, transform in schema.transforms.items():
        own = columns == schema.measurements.index(name)
        values[own] = np.sort(transform.inverse(values[own]))
    return values


def _keep_to_whole_numbers(model: AnomalyModel, columns: Ints, bounds: Floats) -> None:
    if (whole := model.info.whole_numbers) is not None:
        low, high = np.ceil(bounds[:, 0] - 0.25), np.floor(bounds[:, 2] + 0.25)
        own = np.append(whole, False)[np.minimum(columns, len(whole))] & (low <= high)
        bounds[own, 0], bounds[own, 2] = low[own], high[own]
        bounds[own, 1] = np.clip(bounds[own, 1], low[own], high[own])


def _setting(model: AnomalyModel) -> str:
    """What every range depends on, as in ` for this host at this hour`."""
    schema, baseline = model.schema, model.baseline
    owners = schema.by + [schema.categories[index] for index in baseline.effects]
    owners += [schema.measurements[switch.column] for switch in baseline.switches]
    whose = f" for this {listed(owners, 3)}" if owners else ""
    cycle = baseline.by and baseline.by.cycle
    return whose + ("" if not cycle else " at this hour" if cycle.daily else " on this weekday")


def _contexts(model: AnomalyModel, scored: Scored, faults: Attributions) -> Texts:
    """With the column that each range depends on most, as in ` at this hour and this net_mbps`."""
    schema, dense, setting = model.schema, dense_columns(model), _setting(model)
    has_cycle = model.baseline.by and model.baseline.by.cycle
    contexts = np.full(len(faults.row), setting, TEXT)
    precision = model.density.gaussian.precision
    if precision is None or len(dense) < 2:
        return contexts
    own = np.flatnonzero(np.isin(faults.column, dense))
    columns, rows = dense.searchsorted(faults.column[own]), faults.row[own]
    size = np.sqrt(precision.diagonal()[: len(dense)])
    links = np.abs(precision[columns, : len(dense)]) / size / size[columns, None]
    # The range was worked out without blanks, and without the row's other faults.
    links[np.isnan(scored.residuals.z[rows, : len(dense)])] = 0
    for step in range(1 - MOST_FAULTS, MOST_FAULTS):
        other = np.clip(np.arange(len(own)) + step, 0, len(own) - 1)
        same = rows[other] == rows
        links[same, columns[other][same]] = 0
    partner = texts(schema.measurements)[dense[links.argmax(axis=1)]]
    linked = links.max(axis=1) > _LEAST_PARTIAL_CORRELATION
    contexts[own[linked]] = join(
        setting + (" and this " if has_cycle else " at this "), partner[linked]
    )
    return contexts


def _name_the_counts(model: AnomalyModel, columns: Ints, contexts: Texts) -> None:
    """The range of a rate depends on its count before all."""
    for rate in model.baseline.rates:
        count = model.schema.measurements[rate.count]
        contexts[columns == rate.column] = f"{_setting(model)} for so many {count}"


def _of_numbers(
    names: Texts, values: Floats, bounds: Floats, contexts: Texts, is_alone: bool
) -> Texts:
    low, expected, high = bounds.T
    with np.errstate(invalid="ignore"):
        distance = np.abs(values - expected)
        decimals = decimals_for(
            np.fmax(high - low, np.fmin(distance / 1000, np.abs(expected) / 100))
        )
    inside = (low <= values) & (values <= high)
    for _ in range(_MOST_FURTHER_DECIMALS):  # until a value outside its range is written so
        shown = _rounded(values, np.maximum(decimals, 0) + 1)
        blurred = ~inside & (_rounded(low, decimals) <= shown) & (shown <= _rounded(high, decimals))
        if not blurred.any():
            break
        decimals = np.where(blurred, np.maximum(decimals, 0) + 1, decimals)
    lows, highs = written(low, decimals), written(high, decimals)
    usual = np.where(lows == highs, lows, join(lows, " to ", highs))
    rare = " is rare" if is_alone else " is rare with these other values"
    verdict = np.where(inside, texts(f"{rare}, though within "), texts(", expected "))
    return join(names, " ", written(values, np.maximum(decimals, 0) + 1), verdict, usual, contexts)


def _of_learned_numbers(names: Texts, values: Floats, bounds: Floats, setting: str) -> Texts:
    low, usual, high = bounds.T
    with np.errstate(invalid="ignore"):
        decimals = decimals_for(
            np.fmin(np.abs(values - usual), np.where(high > low, high - low, np.nan))
        )
    side = np.where(values > usual, texts(" is high"), texts(" is low"))
    told = join(names, " ", written(values, np.maximum(decimals, 0) + 1), side, _AS_LABELLED)
    told = join(told, " (usually ", written(usual, np.maximum(decimals, 0)), f"{setting})")
    return np.where(np.isnan(values), join(names, " is blank", _AS_LABELLED), told)


def _of_learned_levels(names: Texts, cells: list[Any]) -> Texts:
    levels = ["blank" if cell is None else f'"{cell}"' for cell in cells]
    return join(names, " is ", levels, _AS_LABELLED)


def _of_category(model: AnomalyModel, scored: Scored, index: int, rows: Ints) -> Texts:
    schema = model.schema
    category = model.baseline.categories[index]
    observations = scored.observations
    cells = observations.categories[index].gather(rows)
    codes = category.levels.find(cells)
    start = join(f'{schema.categories[index]} "', cells.to_list(), '"')
    never = " was never seen"
    if are_impersonal(schema.categories[index], category):
        never += f", expected {listed(category.commonest(), _LEVELS_IN_A_REASON, 'or')}"
    seen = written(category.counts[codes], 0)
    rare = join(" is rare: ", seen, f" of {category.counts.sum():,.0f} rows")
    if category.pairing:
        parents = [listed(schema.by)] * bool(schema.by) + schema.categories
        is_common = category.counts[codes] > _COMMON_SHARE * category.counts.sum()
        rare[is_common] = f" is rare for this {parents[category.pairing.parent]}"
    return join(start, np.where(codes < 0, texts(never), rare))


def _say_what_was_seen_before(
    model: AnomalyModel, scored: Scored, values: Floats, faults: Attributions, sentences: Texts
) -> None:
    """Both spellings of the option, since a reason is the same wherever it is read."""
    first = np.flatnonzero(faults.rank == 0)
    for number, regime in enumerate(model.regimes, 1):
        if regime.is_fault:
            rows, column = faults.row[first], model.schema.measurements.index(regime.column)
            alike = regime.has_the_like_of(scored.residuals.z[rows], values[rows, column])
            own, first = first[alike], first[~alike]
            sentences[own] = join(
                sentences[own],
                f" (seen before, in {counted(regime.rows, 'row')} of the history: "
                f"if that is normal, fit with accept={number} or --accept {number})",
            )


@dataclass
class Explanation:
    faults: Attributions
    names: Texts
    values: Floats
    bounds: Floats  # low, expected and high
    sentences: Texts

    def by_row(self) -> tuple[Texts, Texts]:
        """For each row, its first column and all its sentences in one."""
        rank = self.faults.rank
        reasons, place = self.sentences[rank == 0], np.cumsum(rank == 0) - 1
        for later in range(1, rank.max(initial=0) + 1):
            own = place[rank == later]
            reasons[own] = join(reasons[own], "; ", self.sentences[rank == later])
        return self.names[rank == 0], reasons


def explanation(
    model: AnomalyModel, scored: Scored, values: Floats, rows: Ints, n_jobs: int | None
) -> Explanation:
    """Of some flagged rows. `values` are all the measurements in the user's units."""
    schema, faults = model.schema, attribute(model, scored, rows, n_jobs)
    width = len(schema.measurements)
    names = texts(schema.measurements + schema.categories)[faults.column]
    numeric, seen = faults.column < width, np.full(len(names), np.nan)
    seen[numeric] = values[faults.row[numeric], faults.column[numeric]]
    bounds = in_user_units(model, faults.column, faults.bounds)
    sentences = np.empty(len(names), TEXT)
    _keep_to_whole_numbers(model, faults.column, bounds)
    contexts = _contexts(model, scored, faults)[numeric]
    _name_the_counts(model, faults.column[numeric], contexts)
    is_alone = width + len(schema.categories) == 1
    sentences[numeric] = _of_numbers(
        names[numeric], seen[numeric], bounds[numeric], contexts, is_alone
    )
    if (own := numeric & faults.is_learned).any():
        sentences[own] = _of_learned_numbers(names[own], seen[own], bounds[own], _setting(model))
    for column in np.unique(faults.column[~numeric]):
        own = faults.column == column
        sentences[own] = _of_category(model, scored, column - width, faults.row[own])
        if (own := own & faults.is_learned).any():
            cells = scored.observations.categories[column - width].gather(faults.row[own])
            sentences[own] = _of_learned_levels(names[own], cells.to_list())
    _say_what_was_seen_before(model, scored, values, faults, sentences)
    return Explanation(faults, names, seen, bounds, sentences)


def group_names(keys: Any) -> Texts:
    return np.strings.replace(texts([key or "" for key in keys.to_list()]), KEY_SEPARATOR, " / ")


def row_notes(model: AnomalyModel, scored: Scored) -> tuple[Ints, Texts]:
    """The rows that lack a cell, have a fallback or are unlike the labels; and their notes."""
    schema, observations, new = model.schema, scored.observations, scored.residuals.new_group
    blank = [np.isnan(observations.numbers)]
    blank += [blank_cells(cells)[:, None] for cells in observations.categories]
    blank += [] if observations.times is None else [np.isnan(observations.times[:, :1])]
    marks = [mark for mark in (new, scored.unlike_labels) if mark is not None]
    if not any(part.any() for part in blank + marks):
        return np.zeros(0, np.int64), texts([])
    lacking = np.hstack(blank)
    rows = np.flatnonzero(np.any([lacking.any(axis=1), *marks], axis=0))
    lacking, notes = lacking[rows], np.full(len(rows), "", TEXT)
    names = texts(schema.measurements + schema.categories + [schema.clock and schema.clock.column])
    counts = lacking.sum(axis=1)
    for place in range(_NAMES_IN_A_NOTE):
        own = np.flatnonzero(counts > place)
        first = lacking[own].argmax(axis=1)
        notes[own] = join(notes[own], ", " if place else "lacks ", names[first])
        lacking[own, first] = False
    more = counts > _NAMES_IN_A_NOTE
    notes[more] = join(
        notes[more], " and ", (counts[more] - _NAMES_IN_A_NOTE).astype(TEXT), " more"
    )
    notes[counts > 0] = join(notes[counts > 0], ": scored on the other cells")
    if new is not None and observations.groups is not None and new.any():
        own = np.flatnonzero(new[rows])
        who = group_names(observations.groups.gather(rows[own]))
        who = np.where(who == "", texts("is blank"), join(who, " is new"))
        fallback = join(" / ".join(schema.by) + " ", who, ": scored by a fallback")
        notes[own] = np.where(counts[own] > 0, join(fallback, "; ", notes[own]), fallback)
    if scored.unlike_labels is not None:
        own = np.flatnonzero(scored.unlike_labels[rows])
        notes[own] = join(_UNLIKE_LABELS, np.where(notes[own] == "", "", "; "), notes[own])
    notes[np.isnan(scored.scores[rows])] = "not scored: every modelled cell is blank"
    return rows, notes
