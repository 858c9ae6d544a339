"""Advice that needs no labels: transforms, redundant columns, and which Gaussian suits."""

import numpy as np

from likely._arrays import Floats
from likely.anomaly.columns.observations import Observations
from likely.anomaly.columns.transforms import (
    Transform,
    distance_from_bell,
    most_bell_shaped,
    transform_option,
)
from likely.anomaly.density.gaussian import redundancies
from likely.anomaly.explain.suggestions import Piece, ignore_option
from likely.anomaly.kinds import Independent, Kind, Multivariate
from likely.anomaly.model import AnomalyModel
from likely.anomaly.stats.moments import ROWS_FOR_A_COLUMN, Moments, moments_of
from likely.errors import counted, listed, option, options_are_flags

_WIDEST = 1000  # past this, a matrix of correlations takes longer than the advice is worth
_MOST_TRIED, _MOST_TRANSFORMS = 40, 8
_NEAR_A_BELL, _FAR_FROM_A_BELL = 0.02, 0.05
_RELATED = 0.5


def _lopsided_first(values: Floats) -> list[int]:
    """The columns, by how far their median lies from the middle of their range."""
    ordered, present = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    places = (np.outer([0.02, 0.5, 0.98], present - 1)).astype(int)
    low, middle, high = np.take_along_axis(ordered, places, 0)
    with np.errstate(all="ignore"):
        lean = np.nan_to_num(np.abs(high + low - 2 * middle) / (high - low))
    return np.argsort(-lean, kind="stable").tolist()


def _with_transforms(model: AnomalyModel, found: dict[str, Transform]) -> str:
    wanted = model.schema.transforms | found
    if options_are_flags():
        return " ".join(transform_option(name, transform) for name, transform in wanted.items())
    return option("transforms", {name: transform.choice for name, transform in wanted.items()})


def transform_advice(model: AnomalyModel, values: Floats, worst_only: bool = False) -> list[Piece]:
    """Only columns that have no transform are looked at."""
    names, scales, found = model.schema.measurements, model.baseline.scales, {}
    for j in _lopsided_first(values)[:_MOST_TRIED] if len(values) else ():
        column = values[np.isfinite(values[:, j]), j]
        has_one = names[j] in model.schema.transforms or (scales and scales.logged[j])
        transform = None if has_one else most_bell_shaped(column)
        if transform is None or distance_from_bell(transform(column)) > _FAR_FROM_A_BELL:
            continue
        if distance_from_bell(column) > (_FAR_FROM_A_BELL if worst_only else _NEAR_A_BELL):
            found[names[j]] = transform
    if not found:
        return []
    found = {name: found[name] for name in sorted([*found][:_MOST_TRANSFORMS], key=names.index)}
    formulas = listed((transform.formula(name) for name, transform in found.items()), 99)
    text = (
        f"{next(iter(found))} is skewed, but {formulas} is close to a bell shape."
        if len(found) == 1
        else f"Some columns are skewed, but {formulas} are close to a bell shape."
    )
    if not model.kind.is_textbook:
        text += " That matters to the textbook models; this one undoes skew by itself."
    return [Piece("transform", text, _with_transforms(model, found))]


def _full_moments(rows: Floats) -> Moments | None:
    """Of the rows that have every cell."""
    rows = rows[np.isfinite(rows).all(axis=1)]
    return moments_of(rows, full=True) if len(rows) > 2 and 1 < rows.shape[1] <= _WIDEST else None


def redundancy_advice(model: AnomalyModel, observations: Observations) -> list[Piece]:
    columns = model.schema.columns
    moments = _full_moments(observations.numbers[:, : len(columns)])
    if not moments or not (found := redundancies(moments, columns)):
        return []
    effect = (
        "The same evidence counts twice."
        if isinstance(model.kind, Independent)
        else "A row that breaks such a relation is flagged, so keep the columns if that is wanted."
    )
    text = f"Redundant {'column' if len(found) == 1 else 'columns'}: {listed(found.values(), 5)}."
    return [Piece("redundant", f"{text} {effect}", ignore_option(model.schema, found))]


def covariance_advice(model: AnomalyModel, standard: Floats) -> list[Piece]:
    """Independent or multivariate, given the rows, the columns and their correlations."""
    names, rows = model.schema.measurements, round(model.info.rows)
    if not (moments := _full_moments(standard)):
        return []
    deviation = np.sqrt(np.where(moments.variances > 0, moments.variances, np.inf))
    correlations = np.triu(moments.covariance / np.outer(deviation, deviation), 1)
    i, j = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
    # The largest of many correlations is well above 0 by chance alone.
    chance = (2 * np.sqrt(np.log(len(names))) + 1.5) / np.sqrt(moments.count[0])
    size = f"{counted(rows, 'row')} for {counted(len(names), 'column')}"
    has_enough_rows = rows >= ROWS_FOR_A_COLUMN * len(names)
    best: Kind = Independent()
    if not has_enough_rows:
        cause = f"{size} are too few to learn how the columns go together"
    elif abs(correlations[i, j]) > max(_RELATED, chance):
        best = Multivariate()
        cause = (
            f"{names[i]} and {names[j]} go together (correlation {correlations[i, j]:.2f}), "
            f"which independent Gaussians cannot see, and {size} are enough to learn that"
        )
    else:
        cause = (
            "No two columns go together strongly (the largest correlation is "
            f"{correlations[i, j]:.2f})"
        )
    change: str | None = option("model", best.name)
    if not model.kind.is_textbook:
        ending = f"Should you need a textbook model, choose the {best.name} one."
    elif isinstance(model.kind, type(best)):
        ending, change = f"The {best.name} model suits this data.", None
    elif isinstance(model.kind, Multivariate) and has_enough_rows:
        ending, change = f"With {size}, the multivariate model loses nothing by that.", None
    else:
        ending = f"The {best.name} model suits this data better."
    return [Piece("model", f"{cause}. {ending}", change)]
