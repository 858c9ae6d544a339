"""The density over two columns: as contours, and as a surface."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from likely._arrays import Floats
from likely._kernels.threads import single_threaded_blas
from likely.anomaly.advice.trials import fit_readings, trial_settings
from likely.anomaly.columns.observations import Observations
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.explain.attribution import dense_columns
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import TEXTBOOK, Settings
from likely.anomaly.survey import Survey
from likely.errors import LikelyError, check_choice
from likely.plot import style
from likely.plot.subjects import modelled_name, places_of, surveyed, telling_columns

_STEPS = 110
_ROWS_TO_FIT, _MOST_DOTS, _MOST_CROSSES = 5000, 2500, 300
_PAIRED = 12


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

    def density(self, kind: str | None) -> AnomalyModel:
        """The model itself, or its like fitted to these two columns, with as many false alarms."""
        own = "auto" if self.model.kind == "supervised" else self.model.kind
        if self.is_whole and kind in (None, self.model.kind) and own == self.model.kind:
            return self.model
        schema = dataclasses.replace(
            self.model.schema, columns=["x", "y"], features=[], transforms={}, often_infinite=[],
            categories=[], by=[], clock=None,
        )  # fmt: skip
        settings = trial_settings(self.settings, kind or own, self.model.info.share)
        with single_threaded_blas():
            return fit_readings(Observations(self.history, []), schema, settings)

    def scores(self, density: AnomalyModel, points: Floats) -> Floats:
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
        margin = span * (reach / 5.5 - (0.3 if self.model.kind in TEXTBOOK else 0.45))
        rows = np.vstack([self.quiet, self.flagged, self.missed, low - margin, high + margin])
        low, high = (
            np.maximum(rows.min(0), low - 1.5 * span),
            np.minimum(rows.max(0), high + 1.5 * span),
        )
        return np.array([low - (high - low) / 25, high + (high - low) / 25])

    def rows(self, judge: AnomalyModel | None) -> list[Floats]:
        """The quiet, flagged and missed rows, within the limits. `judge` flags them afresh."""
        kinds = [self.quiet, self.flagged, self.missed]
        if judge and len(rows := np.vstack(kinds)):
            flags = self.scores(judge, rows) > judge.threshold
            kinds = [rows[~flags], rows[flags], rows[:0]]
        return [np.clip(rows, *self.limits) for rows in kinds]

    def grid(self, density: AnomalyModel, steps: int) -> tuple[Floats, Floats, Floats]:
        """x, y and -log p(x)."""
        x, y = np.meshgrid(*np.linspace(self.limits[0], self.limits[1], steps).T)
        return x, y, self.scores(density, np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)

    def names(self, most: int) -> list[str]:
        unit = "\n(deviations from expected)" if self.model.baseline.scales else ""
        return [style.shortened(modelled_name(self.model, j), most) + unit for j in self.columns]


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
    merits = ((a * a + b * b - 2 * r * a * b) / (1 - r * r) > 14).sum(axis=0) + np.abs(r)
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


def draw_contours(ax: Axes, plane: Plane, kind: str | None = None) -> Axes:
    """With `kind`, the crosses are the rows that such a model of the two columns would flag."""
    density = plane.density(kind)
    x, y, scores = plane.grid(density, _STEPS)
    quiet, flagged, missed = plane.rows(density if kind else None)
    crowded = len(quiet) > 500
    dots: dict[str, Any] = {
        "ms": 2.5 if crowded else 4,
        "alpha": 0.35 if crowded else 0.6,
        "rasterized": crowded,
    }
    ax.plot(*quiet.T, "o", color=style.BLUE, mew=0, **dots)
    legend = [Line2D([], [], color=style.BLUE, marker="o", ms=3, ls="", label="rows")]
    inner = {density.calibration.score_at(-np.log10(share)) for share in (0.75, 0.4, 0.1, 0.02)}
    if levels := sorted(
        s for s in inner if scores.min() < s < min(density.threshold, scores.max())
    ):
        ax.contour(
            x,
            y,
            scores,
            levels,
            colors=style.INK,
            linewidths=0.5,
            alpha=0.6,
            linestyles="-",
            zorder=3,
        )
    if scores.min() < density.threshold < scores.max():
        look: dict[str, Any] = {"colors": style.INK, "linewidths": 1.4, "linestyles": "--"}
        ax.contour(x, y, scores, [density.threshold], **look)
        legend.append(Line2D([], [], color=style.INK, ls="--", lw=1.4, label="p(x) = ε"))
    style.mark_flagged(ax, *flagged.T)
    if len(missed):
        ax.plot(*missed.T, "o", mfc="none", mec=style.INK, ms=4, mew=0.8, label="missed")
    margin = np.ptp(plane.limits, axis=0) * [[-0.015], [0.015]]
    ax.set(xlim=(plane.limits + margin)[:, 0], ylim=(plane.limits + margin)[:, 1])
    style.plain_numbers(ax.xaxis)
    style.plain_numbers(ax.yaxis)
    return style.finish(ax, *plane.names(34), legend=legend + ax.get_legend_handles_labels()[0])  # type: ignore[misc]


def _plane(detector: AnomalyDetector, table: Any, columns: Iterable[str] | None) -> Plane:
    if not (plane := plane_of(*surveyed(detector, table), detector._settings(), columns)):
        raise LikelyError("This needs two measurements with values that vary. Try histograms.")
    return plane


def contours(
    detector: AnomalyDetector, table: Any, columns: Iterable[str] | None = None, *,
    model: str | None = None, ax: Axes | None = None,
) -> Axes:  # fmt: skip
    """Contours of p(x) for two columns, with the rows, the boundary p(x) = ε and the flagged rows.

    Without `columns`, the two that show the anomalies best. Of a detector with more columns, the
    contours are those of the same kind of model fitted to these two, with as many false alarms.
    `model` is "independent" or "multivariate", to see what that Gaussian would flag instead.
    """
    if model is not None:
        check_choice("model", model, TEXTBOOK)
    plane = _plane(detector, table, columns)
    return draw_contours(style.axes_or_new(ax, (5, 4.4)), plane, model)


def gaussians(
    detector: AnomalyDetector, table: Any, columns: Iterable[str] | None = None, *, axes: Any = None
) -> list[Axes]:
    """The `contours` of independent Gaussians and of a multivariate one, side by side."""
    plane, pair = _plane(detector, table, columns), style.several_or_new(axes, 2, (4.4, 4.2))
    for ax, kind in zip(pair, TEXTBOOK, strict=True):
        draw_contours(ax, plane, kind).set_title(kind, loc="left", pad=20, fontsize=11)
    return pair


def surface(
    detector: AnomalyDetector, table: Any, columns: Iterable[str] | None = None, *,
    model: str | None = None, ax: Any = None,
) -> Axes:  # fmt: skip
    """p(x) as a height, over the rows and the boundary. `ax` needs projection="3d"."""
    if model is not None:
        check_choice("model", model, TEXTBOOK)
    if ax is not None and ax.name != "3d":
        raise LikelyError('A surface needs axes made with projection="3d". Give those, or none.')
    plane = _plane(detector, table, columns)
    ax = ax or style.new_axes(1, (5.5, 4.6), projection="3d")[0]
    density = plane.density(model)
    x, y, scores = plane.grid(density, _STEPS)
    heights = np.exp(-scores)
    floor = -1.1 * heights.max()  # far enough under the surface to be seen
    quiet, flagged, _ = plane.rows(density if model else None)
    ax.computed_zorder = False
    ax.plot(*quiet.T, floor, "o", color=style.BLUE, ms=1.5, mew=0, alpha=0.4, zorder=1)
    ax.plot(*flagged.T, floor, "x", color=style.VERMILION, ms=4, zorder=1)
    if scores.min() < density.threshold < scores.max():
        look: dict[str, Any] = {"colors": style.INK, "linewidths": 1, "linestyles": "--"}
        ax.contour(x, y, scores, [density.threshold], offset=floor, **look)
    ax.plot_surface(x, y, heights, cmap="viridis", rcount=_STEPS, ccount=_STEPS, zorder=3)
    ax.set_zlim(floor, heights.max())
    for axis, name in zip((ax.xaxis, ax.yaxis, ax.zaxis), [*plane.names(28), "p(x)"], strict=True):
        axis.set_label_text(name, fontsize=style.SMALL, **style.as_text(name))
        style.plain_numbers(axis, 4)
    ax.set_zticks([tick for tick in ax.get_zticks() if 0 <= tick <= heights.max()])
    ax.view_init(elev=20)
    ax.tick_params(labelsize=style.SMALL)
    ax.set_box_aspect((4, 4, 3.8), zoom=0.92)
    return ax
