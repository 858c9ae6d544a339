"""One measurement's values, and its marginal distribution under the model.

For a mixture, F(x) = sum over k of w_k T((x - mu_k) / sigma_k), with T the Student t's or the
Gaussian's distribution function. It is averaged over the table's own groups and times.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from likely._arrays import Floats
from likely.anomaly.columns.transforms import Transform, most_bell_shaped
from likely.anomaly.density.ensemble import FINE_NORMAL
from likely.anomaly.density.mixture import Mixture
from likely.anomaly.explain.attribution import dense_columns, in_reading_units
from likely.anomaly.model import AnomalyModel
from likely.anomaly.survey import Survey
from likely.errors import LikelyError

_STANDARD = np.linspace(-8, 8, 1601)  # standard scores; no mass beyond them shows in a picture
_ROWS_FOR_A_CURVE = 800
_MOST_MARKS = 150  # more ticks than this merge into a bar

Cdf = Callable[[Floats], Floats]  # the share of the rows that lie below each value


@dataclass
class Marginal:
    name: str
    transform: Transform | None  # under which the values are given
    is_suggested: bool  # the model does not use that transform, and `cdf` is a plain Gaussian's
    values: Floats  # of the normal rows
    marks: Floats  # of some anomalies or, where none is labelled, of some flagged rows
    marks_are_labelled: bool
    cdf: Cdf | None

    def formula(self, name: str) -> str:
        """With the column spelled as `name`."""
        return self.transform.formula(name) if self.transform else name


def _mixture_cdf(mixture: Mixture, column: int) -> Floats:
    """The share of the mixture's mass below each of `_STANDARD`, in one column of its view."""
    from scipy.special import stdtr

    if mixture.whitening.shape == mixture.means.shape:
        deviations = 1 / mixture.whitening[:, column]
    else:
        size = column + 1  # a triangle's inverse needs only the rows above
        inverse = np.zeros((len(mixture.means), size, size))
        row, place = np.tril_indices(size)
        inverse[:, row, place] = mixture.whitening[:, : len(row)]
        deviations = np.linalg.norm(np.linalg.inv(inverse)[:, column], axis=1)
    z = (_STANDARD[:, None] - mixture.means[:, column]) / deviations
    return np.interp(z, _STANDARD, stdtr(mixture.dof or 1e9, _STANDARD)) @ mixture.weights


def _fitted_cdf(model: AnomalyModel, survey: Survey, column: int) -> Cdf | None:
    """After the column's transform, and over the table's groups and times. None for a count."""
    if column not in (dense := dense_columns(model).tolist()):
        return None
    density, own = model.density, dense.index(column)
    heaviest = max(density.weights, key=density.weights.__getitem__)
    mixture = density.members[FINE_NORMAL if FINE_NORMAL in density.weights else heaviest]
    standard, shares = (
        mixture.scaler.inverse(_STANDARD[None], np.array([own])),
        _mixture_cdf(mixture, own),
    )
    scored = survey.scored(model, survey.normal.cut(_ROWS_FOR_A_CURVE))
    rows = np.arange(len(scored.scores))
    curves = in_reading_units(model, scored, rows, np.full(len(rows), column), standard)
    curves = curves[np.isfinite(curves).all(axis=1)]
    if not len(curves):
        return None
    return lambda values: np.mean([np.interp(values, curve, shares) for curve in curves], axis=0)


def _finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def column_values(survey: Survey, column: int) -> Floats:
    """The finite cells of the normal rows, or of the anomalies if there are no others."""
    sample = survey.normal if survey.normal.total or not survey.anomalies else survey.anomalies
    return _finite(sample.observations.numbers[:, column])


def _marginal(
    model: AnomalyModel, survey: Survey, column: int, transform: Transform | None
) -> Marginal:
    name = model.schema.measurements[column]
    own, moved = model.schema.transforms.get(name), transform or (lambda values: values)
    if not len(values := _finite(moved(column_values(survey, column)))):
        raise LikelyError(f"{name} has no value in this table, so there is nothing to draw.")
    odd = survey.anomalies or survey.alarms
    marks = _finite(moved(odd.cut(_MOST_MARKS).observations.numbers[:, column]))
    is_suggested = bool(transform and not own)
    cdf: Cdf | None = None
    if is_suggested:
        cdf = np.vectorize(NormalDist(values.mean(), values.std() or 1).cdf)
    elif np.ptp(values) and (modelled := _fitted_cdf(model, survey, column)):
        cdf = modelled if transform or not own else lambda x: modelled(own(x))
    return Marginal(name, transform, is_suggested, values, marks, bool(survey.anomalies), cdf)


def marginals_of(model: AnomalyModel, survey: Survey, column: int, suggest: bool) -> list[Marginal]:
    transform = model.schema.transforms.get(model.schema.measurements[column])
    if suggest and not transform:
        transform = most_bell_shaped(survey.usual.observations.numbers[:, column])
    transforms = [None, transform] if transform else [None]
    return [_marginal(model, survey, column, transform) for transform in transforms]
