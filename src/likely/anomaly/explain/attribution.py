"""Attribution: which columns of a flagged row are at fault, and what each was expected to hold.

    relief(j) = score(x) - score(x with the cell j blank)

The column with the largest relief is blamed and blanked, and so on until the row would pass. Then
come the cells that a guard flags. A level never seen comes before all.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.threads import over_ranges
from likely.anomaly.baseline.categories import blank_cells
from likely.anomaly.baseline.scales import usual_counts
from likely.anomaly.density.ensemble import CORE, FINE, FINE_NORMAL, GAUSSIAN, THREE_MIXTURES
from likely.anomaly.density.mixture import Mixture
from likely.anomaly.explain.learned import Usual, blamed_by_classifier
from likely.anomaly.model import AnomalyModel, Scored

MOST_FAULTS = 3
_ALL_TRIED, _TRIED_BY_A_HINT = 8, 3  # each trial costs as much as scoring several rows
_LEAST_RELIEF = 2.0  # what blanking a further column must take off the score
_GUARDED, _UNSEEN = 1e290, 1e300  # reliefs that outrank any other
ROWS_FOR_REASONS = 300  # gives each column's share of the flags to within a few points
_ROWS_AT_ONCE = 512
_AN_OUTLIER = 3  # a rarity: from the default budget on, the density has a range to show
_USUAL_RANGE = np.array([-2.576, 0, 2.576])  # normal scores: the middle 99%, as in other ranges


@dataclass
class Attributions:
    """One entry for each row and column at fault; a row's worst comes first."""

    row: Ints
    rank: Ints
    column: Ints  # among the measurements, and then the categories
    bounds: Floats  # low, expected and high, as the readings hold them; NaN for a category
    is_learned: Flags  # the classifier blames it, and the bounds are those of any normal row


def dense_columns(model: AnomalyModel) -> Ints:
    """The measurement behind each of the density's first columns."""
    return model.baseline.dense(len(model.schema.measurements))


def _suspects(model: AnomalyModel, z: Floats, width: int) -> Ints:
    """The columns worth trying in each row: those farthest out, alone or given the rest."""
    if width <= _ALL_TRIED:
        return np.broadcast_to(np.arange(width), (len(z), width))
    gaussian = model.density.gaussian
    standard = np.nan_to_num(gaussian.scaler(z, np.float64) - gaussian.means[0])
    hints = [standard]
    if (precision := gaussian.precision) is not None:
        hints.append(np.einsum("ij,jk->ik", standard, precision) / np.sqrt(precision.diagonal()))
    count = 2 * _TRIED_BY_A_HINT // len(hints)
    sizes = [np.where(np.isnan(z), 1, -np.abs(hint))[:, :width] for hint in hints]
    return np.hstack([np.argsort(size, axis=1, kind="stable")[:, :count] for size in sizes])


def _reliefs(
    model: AnomalyModel, z: Floats, surprise: Floats, scores: Floats, width: int
) -> Floats:
    """Rows x columns: how much of the score goes when that cell is blank."""
    reliefs = np.full((len(z), width), -np.inf)
    if width:
        suspects = _suspects(model, z, width)
        row, column = np.repeat(np.arange(len(z)), suspects.shape[1]), suspects.ravel()
        trials = z[row]
        trials[np.arange(len(row)), column] = np.nan
        reliefs[row, column] = scores[row] - model.density.scores(trials, surprise[row], 1)
    return np.where(np.isnan(z[:, :width]), -np.inf, reliefs)


def _guarded_cells(model: AnomalyModel, scored: Scored, rows: Ints) -> Flags:
    """Those that a guard flags: the density's columns, then the counts and the categories."""
    found, width = scored.residuals, len(model.schema.measurements)
    categories = width + np.arange(len(model.schema.categories))
    order = np.concatenate([dense_columns(model), model.baseline.counted, categories])
    unseen = None if found.unseen is None else found.unseen[rows]
    alarms = model.guards.alarms(
        model.baseline, scored.observations.numbers[rows], found.z[rows], unseen
    )
    if alarms is None:
        return np.zeros((len(rows), len(order)), bool)
    return alarms.flagged_cells(len(rows), len(order))[:, order]


def _blame(model: AnomalyModel, scored: Scored, rows: Ints) -> tuple[Ints, Floats]:
    """Rows x ranks of the columns at fault, or -1; and the density's rows with those blank.

    Columns count the density's own, then the counts, then the categories.
    """
    found, width = scored.residuals, len(dense_columns(model))
    z = found.z[rows]
    surprises = np.zeros((len(rows), 0)) if found.surprises is None else found.surprises[rows]
    present = np.hstack(
        [~np.isnan(scored.observations.numbers[rows][:, model.baseline.counted])]
        + [~blank_cells(cells.gather(rows))[:, None] for cells in scored.observations.categories]
    )
    guarded = _guarded_cells(model, scored, rows)
    is_category = np.arange(guarded.shape[1]) >= len(model.schema.measurements)
    blamed, active = np.full((len(rows), MOST_FAULTS), -1), np.arange(len(rows))
    for rank in range(MOST_FAULTS):
        surprise = surprises[active].sum(axis=1)
        scores = model.density.scores(z[active], surprise, 1)
        passes = scores <= model.threshold
        going_on = ~passes | guarded[active].any(axis=1) | (rank == 0)
        active, surprise, scores = active[going_on], surprise[going_on], scores[going_on]
        if not len(active):
            break
        own = np.where(present[active], surprises[active], -np.inf)
        reliefs = np.hstack([_reliefs(model, z[active], surprise, scores, width), own])
        reliefs[guarded[active] & passes[going_on, None]] = _GUARDED
        reliefs[guarded[active] & is_category] = _UNSEEN
        worth_it = (reliefs.max(axis=1) > _LEAST_RELIEF) | (rank == 0)
        active, column = active[worth_it], reliefs.argmax(axis=1)[worth_it]
        blamed[active, rank], guarded[active, column], dense = column, False, column < width
        z[active[dense], column[dense]] = np.nan
        surprises[active[~dense], column[~dense] - width] = 0
    return blamed, z


def _range_givers(model: AnomalyModel) -> list[Mixture]:
    members, weights = model.density.members, model.density.weights
    order = [FINE_NORMAL, FINE, CORE, GAUSSIAN] if FINE in members else list(members)[::-1]
    if FINE in members and not weights.keys() & THREE_MIXTURES.keys():
        order = [*weights, *order]
    return [members[name] for name in order]


def expected_ranges(model: AnomalyModel, z: Floats, columns: Ints, values: Floats) -> Floats:
    """From the first member whose range leaves the value out: a fine one may know it as a fault."""
    first, *others = _range_givers(model)
    bounds = first.expected(z, columns)
    for member in others:
        inside = np.flatnonzero((bounds[:, 0] <= values) & (values <= bounds[:, 2]))
        if not len(inside):
            break
        trial = member.expected(z[inside], columns[inside])
        better = (values[inside] < trial[:, 0]) | (values[inside] > trial[:, 2])
        bounds[inside[better]] = trial[better]
    return bounds


def in_reading_units(
    model: AnomalyModel, scored: Scored, rows: Ints, columns: Ints, standard: Floats
) -> Floats:
    """Undo the baseline for values of the measurement `columns[k]` in the row `rows[k]`."""
    found, scales = scored.residuals, model.baseline.scales
    if scales is None or found.centre is None or found.deviation is None:
        return standard
    values = found.centre[rows, columns, None] + found.deviation[rows, columns, None] * standard
    return scales.inverse(values, columns)


def _faults_in(model: AnomalyModel, scored: Scored, rows: Ints) -> Attributions:
    blamed, blanked = _blame(model, scored, rows)
    index, rank = np.nonzero(blamed >= 0)
    row, own = rows[index], blamed[index, rank]
    dense, counted, found = dense_columns(model), model.baseline.counted, scored.residuals
    width = len(dense) + len(counted)
    column = np.concatenate([dense, counted, width + np.arange(len(model.schema.categories))])[own]
    bounds = np.full((len(row), 3), np.nan)
    if (some := own < len(dense)).any():
        ranges = expected_ranges(
            model, blanked[index[some]], own[some], found.z[row[some], own[some]]
        )
        bounds[some] = in_reading_units(model, scored, row[some], column[some], ranges)
    if found.counts and (some := ~some & (own < width)).any():
        bounds[some] = usual_counts(
            *(part[row[some], own[some] - len(dense)] for part in found.counts)
        )
    values = scored.observations.numbers[row, np.minimum(column, width - 1)] if width else np.nan
    told = (rank == 0) | ~((bounds[:, 0] <= values) & (values <= bounds[:, 2]))
    return Attributions(
        row[told], rank[told], column[told], bounds[told], np.zeros(told.sum(), bool)
    )


def _usual_ranges(model: AnomalyModel, scored: Scored, rows: Ints, column: int) -> Floats:
    """Rows x (low, usual, high, and the usual residual), whatever the other cells hold."""
    dense, counted = dense_columns(model).tolist(), model.baseline.counted.tolist()
    ranges = np.full((len(rows), 4), np.nan)
    if column in dense:
        scaler = model.density.members[FINE_NORMAL].scaler
        standard = scaler.inverse(_USUAL_RANGE[None], np.array([dense.index(column)]))
        ranges[:, :3] = in_reading_units(model, scored, rows, np.full(len(rows), column), standard)
        ranges[:, 3] = standard[0, 1]
    elif column in counted and (counts := scored.residuals.counts):
        ranges[:, :3] = usual_counts(*(part[rows, counted.index(column)] for part in counts))
        ranges[:, 3] = 0
    return ranges


def _faults_by_either(model: AnomalyModel, scored: Scored, rows: Ints) -> Attributions:
    """The classifier explains the rows that it flags for a cell, unless they are outliers too."""
    if not (model.classifier and (verdicts := scored.verdicts)):
        return _faults_in(model, scored, rows)
    places = np.flatnonzero(verdicts.by_trees[rows] & (verdicts.cells.rarity[rows] < _AN_OUTLIER))
    if not len(places):
        return _faults_in(model, scored, rows)
    own, telling = rows[places], model.classifier.telling
    ranges = np.stack([_usual_ranges(model, scored, own, column) for column in telling], axis=1)
    usual, cells = Usual(ranges[..., 1], ranges[..., 3]), verdicts.cells.take(own)
    blamed, is_learned = blamed_by_classifier(
        model, cells, usual, dense_columns(model), MOST_FAULTS
    )
    index, rank = np.nonzero((blamed >= 0) & is_learned[:, None])
    blamed = blamed[index, rank]
    bounds = ranges[index, blamed, :3]
    parts = [Attributions(own[index], rank, telling[blamed], bounds, np.ones(len(rank), bool))]
    if len(others := np.delete(rows, places[is_learned])):
        parts.append(_faults_in(model, scored, others))
    found, by_row = _joined(parts), np.argsort(rows)
    order = np.argsort(by_row[rows[by_row].searchsorted(found.row)], kind="stable")
    return Attributions(*(field[order] for field in vars(found).values()))


def _joined(parts: list[Attributions]) -> Attributions:
    return Attributions(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))


def attribute(model: AnomalyModel, scored: Scored, rows: Ints, n_jobs: int | None) -> Attributions:
    """`rows` are distinct."""

    def of_some(start: int, stop: int) -> Attributions:
        return _faults_by_either(model, scored, rows[start:stop])

    return _joined(over_ranges(of_some, len(rows), _ROWS_AT_ONCE, n_jobs))


def reason_counts(model: AnomalyModel, scored: Scored, n_jobs: int | None = 1) -> Counter[str]:
    """The flagged rows by their first column at fault; estimated from a sample if they are many."""
    flagged = np.flatnonzero(scored.flags)
    some = np.random.default_rng(0).permutation(flagged)[:ROWS_FOR_REASONS]
    faults = attribute(model, scored, some, n_jobs)
    names = model.schema.measurements + model.schema.categories
    counts = Counter(names[column] for column in faults.column[faults.rank == 0])
    return Counter({name: round(n * len(flagged) / len(some)) for name, n in counts.items()})
