"""The kinds of model. Each says how its density is fitted, and what it asks of the other stages."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from likely._arrays import Flags, Floats
from likely._model.records import record
from likely.anomaly.density.ensemble import (
    DESCRIPTIONS,
    FINE_NORMAL,
    GAUSSIAN,
    Density,
    Weights,
    fit_ensemble,
    fit_majority,
    lone_gaussian,
)
from likely.anomaly.density.gaussian import fit_gaussian, textbook_moments
from likely.anomaly.stats.calibration import outlier_limit
from likely.anomaly.stats.moments import Moments

_ROWS_FOR_THE_DENSITY = 200_000  # more would only cost time: there are 256 components at most


class Kind:
    """What the default model does. The other kinds differ from it in a few methods."""

    name: ClassVar[str]
    least_rows: ClassVar[int] = 5  # one for each fold of the cross-fit
    is_textbook: ClassVar[bool] = False  # an exact Gaussian: no categories and no guards
    is_scan: ClassVar[bool] = False  # it judges the very rows that it learns from
    is_supervised: ClassVar[bool] = False  # where there are labels, it goes by them alone

    def fit_density(
        self, z: Floats, filled: Floats, rows: Flags, learnable: Flags, usual: Flags,
        n_jobs: int | None,
    ) -> Density:  # fmt: skip
        """Fit to some `rows` of the shuffled residuals `z`; `filled` has no blanks."""
        chosen = _learnable_among(rows, learnable)
        blanks = 0 if filled is z else np.isnan(z).sum() / len(z)
        return fit_ensemble(filled[chosen], usual[chosen], blanks, n_jobs)

    def rows_used(self, rows: int) -> int:
        return min(rows, _ROWS_FOR_THE_DENSITY)

    def weighted(self, density: Density, best_weights: Callable[[], Weights]) -> Density:
        """With the weights that held-out rows favour, where there is a choice."""
        return density.reweighted(best_weights())

    def normal_part(self, held_out: Floats, penalties: Callable[[], Floats]) -> Floats:
        """The held-out scores that count as those of normal rows."""
        return held_out

    def normal_scores(self, density: Density, z: Floats) -> Floats | None:
        """What a model that learns from labels needs of a row, beside its members' scores."""
        return None

    def moments(
        self, z: Floats, n_jobs: int | None = 1, pilot: Moments | None = None
    ) -> Moments | None:
        """The statistics that the whole density follows from, where there are such."""
        return None

    def describe(self, density: Density) -> str:
        if density.stack:
            return "a logistic regression on the labels, which is weaker on new kinds of fault"
        weights = density.weights
        if max(weights.values()) < 0.5:
            return "three mixtures"
        best = DESCRIPTIONS[max(weights, key=weights.__getitem__)]
        return best if len(weights) == 1 else f"three mixtures and {best}"


def _learnable_among(rows: Flags, learnable: Flags) -> np.ndarray:
    both = rows & learnable
    return np.flatnonzero(both if both.any() else learnable)[:_ROWS_FOR_THE_DENSITY]


@record("anomaly.kind.auto")
class Auto(Kind):
    name = "auto"


@record("anomaly.kind.supervised")
class Supervised(Kind):
    name, is_supervised = "supervised", True

    def normal_scores(self, density: Density, z: Floats) -> Floats:
        return density.members[FINE_NORMAL].scaler(z)


@record("anomaly.kind.scan")
class Scan(Kind):
    """Learns from the rows that fit best, since the table holds the very faults to be found."""

    name, is_scan = "scan", True

    def fit_density(
        self, z: Floats, filled: Floats, rows: Flags, learnable: Flags, usual: Flags,
        n_jobs: int | None,
    ) -> Density:  # fmt: skip
        return fit_majority(filled[_learnable_among(rows, learnable)], n_jobs)

    def weighted(self, density: Density, best_weights: Callable[[], Weights]) -> Density:
        return density

    def normal_part(self, held_out: Floats, penalties: Callable[[], Floats]) -> Floats:
        # The penalty sets in at a bound, and that bend would pass for the start of outliers.
        smooth = held_out - penalties()
        return held_out[smooth <= outlier_limit(smooth)]

    def describe(self, density: Density) -> str:
        return "the density of the rows that fit best"


class Textbook(Kind):
    least_rows, is_textbook = 2, True
    has_covariances: ClassVar[bool]

    def fit_density(
        self, z: Floats, filled: Floats, rows: Flags, learnable: Flags, usual: Flags,
        n_jobs: int | None,
    ) -> Density:  # fmt: skip
        return lone_gaussian(fit_gaussian(self.moments(z[rows])))

    def rows_used(self, rows: int) -> int:
        return rows

    def weighted(self, density: Density, best_weights: Callable[[], Weights]) -> Density:
        return density

    def moments(self, z: Floats, n_jobs: int | None = 1, pilot: Moments | None = None) -> Moments:
        return textbook_moments(z, self.has_covariances, n_jobs, pilot)

    def describe(self, density: Density) -> str:
        return DESCRIPTIONS[GAUSSIAN] if self.has_covariances else "a Gaussian for each column"


@record("anomaly.kind.independent")
class Independent(Textbook):
    name, has_covariances = "independent", False


@record("anomaly.kind.multivariate")
class Multivariate(Textbook):
    name, has_covariances = "multivariate", True


TEXTBOOK = {kind.name: kind for kind in (Independent(), Multivariate())}
KINDS: dict[str, Kind] = {
    Auto.name: Auto(),
    **TEXTBOOK,
    Supervised.name: Supervised(),
}  # by `model=`
