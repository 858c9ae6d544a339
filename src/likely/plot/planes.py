"""The density over two columns: as contours, and as a surface."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from likely.anomaly.inspection import TEXTBOOK, AnomalyDetector, Plane, inspect
from likely.errors import LikelyError, check_choice
from likely.plot import style


def _axis_names(plane: Plane, most: int) -> list[str]:
    unit = "\n(deviations from expected)" if plane.is_standardised else ""
    return [style.shortened(name, most) + unit for name in plane.names]


def draw_contours(ax: Axes, plane: Plane, kind: str | None = None, symbols: bool = False) -> Axes:
    """With `kind`, the crosses are the rows that such a model of the two columns would flag.

    With `symbols`, the boundary has the textbook's name.
    """
    field = plane.field(kind)
    grid, quiet, flagged, missed = (
        (field.x, field.y, field.scores),
        field.quiet,
        field.flagged,
        field.missed,
    )
    crowded = len(quiet) > 500
    dots: dict[str, Any] = {
        "ms": 2.5 if crowded else 4,
        "alpha": 0.35 if crowded else 0.6,
        "rasterized": crowded,
    }
    ax.plot(*quiet.T, "o", color=style.BLUE, mew=0, **dots)
    legend = [Line2D([], [], color=style.BLUE, marker="o", ms=3, ls="", label="rows")]
    if field.levels:
        thin: dict[str, Any] = {"colors": style.INK, "linewidths": 0.5, "linestyles": "-"}
        ax.contour(*grid, field.levels, alpha=0.6, zorder=3, **thin)
    if field.boundary is not None:
        look: dict[str, Any] = {"colors": style.INK, "linewidths": 1.4, "linestyles": "--"}
        ax.contour(*grid, [field.boundary], **look)
        label = "p(x) = ε" if symbols else "limit of normal"
        legend.append(Line2D([], [], color=style.INK, ls="--", lw=1.4, label=label))
    style.mark_flagged(ax, *flagged.T)
    if len(missed):
        ax.plot(*missed.T, "o", mfc="none", mec=style.INK, ms=4, mew=0.8, label="missed")
    margin = np.ptp(plane.limits, axis=0) * [[-0.015], [0.015]]
    ax.set(xlim=(plane.limits + margin)[:, 0], ylim=(plane.limits + margin)[:, 1])
    style.plain_numbers(ax.xaxis)
    style.plain_numbers(ax.yaxis)
    return style.finish(
        ax, *_axis_names(plane, 34), legend=legend + ax.get_legend_handles_labels()[0]
    )  # type: ignore[misc]


def _plane(detector: AnomalyDetector, table: Any, columns: Iterable[str] | None) -> Plane:
    if not (plane := inspect(detector, table).plane(columns)):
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
        check_choice("model", model, tuple(TEXTBOOK))
    plane = _plane(detector, table, columns)
    symbols = (model or detector.model) in TEXTBOOK
    return draw_contours(style.axes_or_new(ax, (5, 4.4)), plane, model, symbols)


def gaussians(
    detector: AnomalyDetector, table: Any, columns: Iterable[str] | None = None, *, axes: Any = None
) -> list[Axes]:
    """The `contours` of independent Gaussians and of a multivariate one, side by side."""
    plane, pair = _plane(detector, table, columns), style.several_or_new(axes, 2, (4.4, 4.2))
    for ax, kind in zip(pair, TEXTBOOK, strict=True):
        draw_contours(ax, plane, kind, symbols=True).set_title(
            kind, loc="left", pad=20, fontsize=11
        )
    return pair


def surface(
    detector: AnomalyDetector, table: Any, columns: Iterable[str] | None = None, *,
    model: str | None = None, ax: Any = None,
) -> Axes:  # fmt: skip
    """p(x) as a height, over the rows and the boundary. `ax` needs projection="3d"."""
    if model is not None:
        check_choice("model", model, tuple(TEXTBOOK))
    if ax is not None and ax.name != "3d":
        raise LikelyError('A surface needs axes made with projection="3d". Give those, or none.')
    plane = _plane(detector, table, columns)
    ax = ax or style.new_axes(1, (5.5, 4.6), projection="3d")[0]
    field = plane.field(model)
    x, y, heights = field.x, field.y, np.exp(-field.scores)
    floor = -1.1 * heights.max()  # far enough under the surface to be seen
    ax.computed_zorder = False
    ax.plot(*field.quiet.T, floor, "o", color=style.BLUE, ms=1.5, mew=0, alpha=0.4, zorder=1)
    ax.plot(*field.flagged.T, floor, "x", color=style.VERMILION, ms=4, zorder=1)
    if field.boundary is not None:
        look: dict[str, Any] = {"colors": style.INK, "linewidths": 1, "linestyles": "--"}
        ax.contour(x, y, field.scores, [field.boundary], offset=floor, **look)
    ax.plot_surface(x, y, heights, cmap="viridis", rcount=len(x), ccount=len(x), zorder=3)
    ax.set_zlim(floor, heights.max())
    for axis, name in zip(
        (ax.xaxis, ax.yaxis, ax.zaxis), [*_axis_names(plane, 28), "p(x)"], strict=True
    ):
        axis.set_label_text(name, fontsize=style.SMALL, **style.as_text(name))
        style.plain_numbers(axis, 4)
    ax.set_zticks([tick for tick in ax.get_zticks() if 0 <= tick <= heights.max()])
    ax.view_init(elev=20)
    ax.tick_params(labelsize=style.SMALL)
    ax.set_box_aspect((4, 4, 3.8), zoom=0.92)
    return ax
