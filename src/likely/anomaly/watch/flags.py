"""The fitted detector's flags as a signal, for what a series' own past cannot tell.

That is everything in a table of events, such as payments, and in any table a strange category or
a fault that labels have taught.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.watch.alarms import CALM_ROWS
from likely._kernels.watch.layout import Records
from likely.anomaly.columns.observations import Observations
from likely.anomaly.explain.reasons import Explanation, explanation
from likely.anomaly.model import AnomalyModel, Scored
from likely.anomaly.watch.wording import Finding

_JUST_OVER = 1 + 1e-9
_TINY_RARITY = 1e-9


def scored_rows(model: AnomalyModel, rows: Observations, n_jobs: int | None) -> Scored:
    """`rows` are in the user's units."""
    modelled = dataclasses.replace(rows, numbers=model.schema.transformed(rows.numbers))
    return model.score(modelled, n_jobs)


def _by_the_rules(found: Explanation, columns: Records, categories_only: bool) -> Flags:
    """For each column at fault: whether `direction` and `min_change` let it count."""
    is_category = found.faults.column >= len(columns)
    if categories_only or not len(columns):
        return is_category | found.faults.is_learned
    rules, expected = columns[np.where(is_category, 0, found.faults.column)], found.bounds[:, 1]
    gaps = found.values - expected
    least = np.maximum(rules["least_change"], rules["least_share"] * np.abs(expected))
    pages = np.where(gaps > 0, rules["pages"][:, 0], rules["pages"][:, 1]) > 0
    return is_category | (pages & ~(np.abs(gaps) < least))


def flag_signal(
    model: AnomalyModel,
    rows: Observations,
    columns: Records,
    is_series: bool,
    is_excused: Callable[[Ints, Ints, Floats], Flags],
    n_jobs: int | None,
) -> tuple[Floats, dict[int, Finding]]:
    """Each row's rarity over the threshold, and the reason of each row that is over it.

    `is_excused(rows, columns, signals)` says which faults are muted, or accepted by feedback.
    """
    scored = scored_rows(model, rows, n_jobs)
    signal = np.nan_to_num(model.calibration.rarity(scored.scores)) / max(
        model.threshold_rarity, _TINY_RARITY
    )
    signal = np.where(
        scored.flags, np.maximum(signal, _JUST_OVER), 0 if is_series else np.minimum(signal, 1)
    )
    if not len(flagged := np.flatnonzero(scored.flags)):
        return signal, {}
    found = explanation(model, scored, rows.numbers, flagged, n_jobs)
    row, column = found.faults.row, found.faults.column
    counts = _by_the_rules(found, columns, is_series) & ~is_excused(row, column, signal[row])
    signal[np.setdiff1d(flagged, row[counts])] = 0
    findings: dict[int, Finding] = {}
    for at, name, sentence in zip(
        *(part[counts].tolist() for part in (row, found.names, found.sentences)), strict=True
    ):
        if at in findings:
            findings[at].reason += f"; {sentence}"
        else:
            findings[at] = Finding("spike", name, sentence)
    return signal, findings


def rows_in_runs(scored: Scored) -> Ints:
    """The flagged rows that have another flagged row of their group near them."""
    rows = scored.observations
    assert rows.times is not None
    codes = rows.group_codes()
    order = np.lexsort([rows.times[:, 0], codes])
    places = np.flatnonzero(scored.flags[order])
    is_near = (np.diff(places) <= CALM_ROWS) & (np.diff(codes[order[places]]) == 0)
    return order[np.union1d(places[1:][is_near], places[:-1][is_near])]
