"""The density over two columns, and the table's rows in them."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from likely._arrays import Floats
from likely._kernels.threads import single_threaded_blas
from likely.anomaly.advice.trials import fit_observations, trial_settings
from likely.anomaly.columns.observations import Observations
from likely.anomaly.explain.attribution import dense_columns
from likely.anomaly.inspection.subjects import places_of, telling_columns
from likely.anomaly.kinds import KINDS, Auto, Supervised
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Settings
from likely.anomaly.survey import Survey
from likely.errors import LikelyError

_STEPS = 110  # of the grid, in each direction
_ROWS_TO_FIT, _MOST_DOTS, _MOST_CROSSES = 5000, 2500, 300
_PAIRED = 12  # the most telling columns, among which a pair is chosen
_FAR_IN_A_PLANE = 14  # a squared Mahalanobis distance that 1 row in 1,000 passes in two columns
_INNER_SHARES = (0.75, 0.4, 0.1, 0.02)  # of normal rows that lie outside each inner contour


@dataclass
class Field:
    """-log p(x) on a grid, and the rows as points within its limits."""

    x: Floats
    y: Floats
    scores: Floats
    boundary: float | None  # the threshold, where the grid reaches it
    levels: list[float]  # for contours within it
    quiet: Floats
    flagged: Floats
    missed: Floats


@dataclass
class Plane:
    """Two columns as the density sees them, and the table's rows in them."""

    model: AnomalyModel
    settings: Settings
    columns: list[int]
    history: Floats
    quiet: Floats
    flagged: Floats
    missed: Floats

    @property
    def is_whole(self) -> bool:
        """Whether the model's scores depend on nothing else."""
        schema, baseline = self.model.schema, self.model.baseline
        return len(schema.measurements) == 2 and not schema.categories and not baseline.scales

    def _density(self, kind: str | None) -> AnomalyModel:
        """The model itself, or its like fitted to these two columns, with as many false alarms."""
        own = Auto() if isinstance(self.model.kind, Supervised) else self.model.kind
        if self.is_whole and kind in (None, own.name) and own is self.model.kind:
            return self.model
        schema = dataclasses.replace(
            self.model.schema, columns=["x", "y"], features=[], transforms={}, often_infinite=[],
            categories=[], by=[], clock=None,
        )  # fmt: skip
        settings = trial_settings(
            self.settings, KINDS[kind] if kind else own, self.model.info.share
        )
        with single_threaded_blas():
            return fit_observations(Observations(self.history, []), schema, settings)

    def _scores(self, density: AnomalyModel, points: Floats) -> Floats:
        swapped = density is self.model and self.columns[0] > self.columns[1]
        return density.score(Observations(np.array(points[:, :: -1 if swapped else 1]), [])).scores

    @property
    def limits(self) -> Floats:
        """Low and high x columns: the history with a margin, and flagged rows if they are near."""
        low, high = np.quantile(self.history, [0.003, 0.997], axis=0)
        span = np.where(high > low, high - low, np.ptp(self.history, axis=0))
        span = np.where(span > 0, span, 1)
        # As far as a Gaussian's boundary would lie, since the span is 5.5 of its deviations.
        reach = np.sqrt(-2 * np.log(np.clip(self.model.info.share, 1e-9, 0.01)))
        margin = span * (reach / 5.5 - (0.3 if self.model.kind.is_textbook else 0.45))
        rows = np.vstack([self.quiet, self.flagged, self.missed, low - margin, high + margin])
        low, high = (
            np.maximum(rows.min(0), low - 1.5 * span),
            np.minimum(rows.max(0), high + 1.5 * span),
        )
        return np.array([low - (high - low) / 25, high + (high - low) / 25])

    def _rows(self, judge: AnomalyModel | None) -> list[Floats]:
        """The quiet, flagged and missed rows, within the limits. `judge` flags them afresh."""
        kinds = [self.quiet, self.flagged, self.missed]
        if judge and len(rows := np.vstack(kinds)):
            flags = self._scores(judge, rows) > judge.threshold
            kinds = [rows[~flags], rows[flags], rows[:0]]
        return [np.clip(rows, *self.limits) for rows in kinds]

    def field(self, kind: str | None = None) -> Field:
        """With `kind`, that of such a model of the two columns, and the rows that it flags."""
        density = self._density(kind)
        x, y = np.meshgrid(*np.linspace(self.limits[0], self.limits[1], _STEPS).T)
        scores = self._scores(density, np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
        low, high, threshold = scores.min(), scores.max(), density.threshold
        inner = {density.calibration.score_at(-np.log10(share)) for share in _INNER_SHARES}
        levels = sorted(level for level in inner if low < level < min(threshold, high))
        boundary = threshold if low < threshold < high else None
        return Field(x, y, scores, boundary, levels, *self._rows(density if kind else None))

    @property
    def names(self) -> list[str]:
        """As modelled, after any transform."""
        schema = self.model.schema
        names = [schema.measurements[column] for column in self.columns]
        return [schema.transforms[n].formula(n) if n in schema.transforms else n for n in names]

    @property
    def is_standardised(self) -> bool:
        """Whether the axes count deviations from what each row's group and time lead to expect."""
        return self.model.baseline.scales is not None


def _telling_pair(history: Floats, odd: Floats, columns: list[int]) -> list[int]:
    """In which the most odd rows lie far out; without any, the two that go together most."""
    usual = history[:, columns]
    usual = np.where(np.isfinite(usual), usual, np.nanmedian(usual, axis=0))
    usual = np.clip(usual, *np.quantile(usual, [0.002, 0.998], axis=0))
    spread = np.where(usual.std(axis=0) > 0, usual.std(axis=0), np.inf)
    z, own = (usual - usual.mean(0)) / spread, (odd[:, columns] - usual.mean(0)) / spread
    own = np.clip(np.nan_to_num(own), -1e3, 1e3)
    r = np.clip(z.T @ z / len(z), -0.999, 0.999)
    a, b = own[:, :, None], own[:, None, :]
    merits = ((a * a + b * b - 2 * r * a * b) / (1 - r * r) > _FAR_IN_A_PLANE).sum(axis=0) + np.abs(
        r
    )
    merits[np.tril_indices(len(columns))] = -1
    return sorted(columns[k] for k in np.unravel_index(merits.argmax(), merits.shape))


def plane_of(
    model: AnomalyModel, survey: Survey, settings: Settings, columns: Iterable[str] | None = None
) -> Plane | None:
    """None where no two columns have values that vary."""
    history = model.baseline.residuals(model.memory.cut(_ROWS_TO_FIT).observations).standard
    scored = [survey.scored(model, sample) for sample in survey.samples]
    quiet = scored[0].residuals.standard[:_MOST_DOTS]
    odd = np.vstack([part.residuals.standard for part in scored[1:]])
    flags = np.concatenate([part.flags for part in scored[1:]])
    if columns is None:
        levels = {
            j: len(np.unique(history[np.isfinite(history[:, j]), j])) for j in dense_columns(model)
        }
        ranked = [j for j in telling_columns(model, survey) if levels.get(j, 0) > 1]
        smooth = [j for j in ranked if levels[j] > 10]
        if len(ranked) < 2:
            return None
        pair = _telling_pair(history, odd, (smooth if len(smooth) > 1 else ranked)[:_PAIRED])
    elif len(set(pair := places_of(model, columns))) != 2 or len(pair) != 2:
        raise LikelyError("This draws two different columns. Name them as columns=['a', 'b'].")

    def points(rows: Floats, most: int) -> Floats:
        rows = rows[np.isfinite(rows[:, pair]).all(axis=1)][:, pair]
        return rows[:: len(rows) // most + 1]

    if len(history := points(history, _ROWS_TO_FIT + 1)) < 5:
        return None
    crosses = (points(odd[rows], _MOST_CROSSES) for rows in (flags, ~flags))
    return Plane(model, settings, pair, history, points(quiet, _MOST_DOTS + 1), *crosses)
