"""Pictures of a recommender: its learning, its data, and its quality."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from likely.errors import LikelyError
from likely.plot import style
from likely.recommend.inspection import Inspection, Recommender

_MOST_BARS = 21  # a scale from 0 to 10 in halves
_MOST_STEPS_ACROSS = 50  # past this, bars one step wide would be hairlines
_MOST_MARKERS = 30  # more would merge into the line
_VALUES_LOOKED_AT = 200_000  # a bar's height is then right to a tenth of a percent
_FEWEST_IN_A_BAND, _MOST_BANDS = 20, 25


def cost(recommender: Recommender, *, ax: Axes | None = None) -> Axes:
    """The cost after each step of learning the factors."""
    costs = Inspection(recommender).costs
    if not len(costs):
        raise LikelyError(
            "This model was not learned in steps, so it has no costs. Fit with model='als'."
        )
    ax = style.axes_or_new(ax)
    marker = "o" if len(costs) <= _MOST_MARKERS else ""
    ax.plot(np.arange(1, len(costs) + 1), costs, color=style.BLUE, marker=marker, ms=3)
    style.plain_numbers(ax.xaxis, whole=True)
    if costs.max() > 100 * costs.min() > 0:
        ax.set_yscale("log")
        style.log_numbers(ax.yaxis)
    else:
        style.plain_numbers(ax.yaxis)
    return style.finish(ax, "step", "cost")


def ratings(recommender: Recommender, *, ax: Axes | None = None) -> Axes:
    """How often each rating was given; for purchases or plays, each count."""
    values, implicit = Inspection(recommender).values, recommender.implicit_
    values = values[:: len(values) // _VALUES_LOOKED_AT + 1]
    distinct, counts = np.unique(values, return_counts=True)
    ax = style.axes_or_new(ax)
    step = np.diff(distinct).min() if len(distinct) > 1 else 1
    if len(distinct) <= _MOST_BARS and np.ptp(distinct) <= _MOST_STEPS_ACROSS * step:
        ax.bar(distinct, 100 * counts / len(values), 0.8 * step, color=style.BLUE)
        ax.set_xlim(distinct[0] - 0.7 * step, distinct[-1] + 0.7 * step)
        style.plain_numbers(ax.xaxis, 8, whole=True)
    else:
        in_logs = implicit and distinct[-1] > 10 * distinct[0]
        edges = np.linspace(distinct[0], distinct[-1], _MOST_BARS)
        if in_logs:  # bins that double, since a narrower one could fall between two whole numbers
            edges = distinct[0] * 2.0 ** np.arange(-0.5, np.log2(distinct[-1] / distinct[0]) + 1)
        heights = 100 * np.histogram(values, edges)[0] / len(values)
        ax.stairs(heights, edges, fill=True, color=style.BLUE)
        if in_logs:
            ax.set_xscale("log")
        (style.log_numbers if in_logs else style.plain_numbers)(ax.xaxis)
    style.plain_numbers(ax.yaxis, 4)
    name = style.shortened(
        recommender.columns_["rating"] or ("count" if implicit else "rating"), 40
    )
    return style.finish(ax, name, f"% of {'interactions' if implicit else 'ratings'}")


def popularity(recommender: Recommender, *, ax: Axes | None = None) -> Axes:
    """The number of users of each item, from the bestseller down."""
    counts = Inspection(recommender).items["users"].to_numpy()
    counts = counts[counts > 0]
    ranks = np.unique(np.rint(np.geomspace(1, len(counts), 400)).astype(int))
    ax = style.axes_or_new(ax)
    ax.fill_between(ranks, 0.8, counts[ranks - 1], color=style.PALE, lw=0)
    marker = "o" if len(ranks) < _MOST_MARKERS else ""
    ax.loglog(ranks, counts[ranks - 1], color=style.BLUE, marker=marker, ms=3)
    ax.set(xlim=(0.9, max(11, len(counts))), ylim=(0.8, max(11, 1.3 * counts[0])))
    style.log_numbers(ax.xaxis)
    style.log_numbers(ax.yaxis)
    return style.finish(ax, "item, by rank of popularity", "users")


def _pooled(bands: list[dict[str, Any]], fewest: int) -> list[dict[str, Any]]:
    """A band of a few users would show only noise, so it joins its neighbour."""
    pooled: list[dict[str, Any]] = []
    for band in bands:
        if pooled and min(pooled[-1]["users"], band["users"]) < fewest:
            last, users = pooled.pop(), band["users"]
            rates = {
                name: (last[name] * last["users"] + band[name] * users) / (last["users"] + users)
                for name in ("hit_rate", "popular_hit_rate")
            }
            band = band | rates | {"shortest": last["shortest"], "users": last["users"] + users}
        pooled.append(band)
    return pooled


def draw_quality(ax: Axes, found: dict[str, Any]) -> Axes:
    bands = _pooled(found["by_history"], max(_FEWEST_IN_A_BAND, found["users"] // _MOST_BANDS))
    places = np.arange(len(bands))
    own, popular = ([band[name] for band in bands] for name in ("hit_rate", "popular_hit_rate"))
    ax.bar(places - 0.2, own, 0.4, color=style.BLUE, label="this model")
    look: dict[str, Any] = {"facecolor": "white", "edgecolor": style.GREY, "hatch": "/////"}
    ax.bar(places + 0.2, popular, 0.4, label="bestsellers", **look)
    ends = (dict.fromkeys([band["shortest"], band["longest"]]) for band in bands)
    dash = "\N{EN DASH}" + "\n" * (len(bands) > 4)
    ax.set_xticks(places, [dash.join(f"{end:,}" for end in pair) for pair in ends])
    ax.set(xlim=(-0.7, len(bands) - 0.3), ylim=(0, 1.05 * max(*own, *popular, 0.01)))
    style.plain_numbers(ax.yaxis, 4)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return style.finish(
        ax, "items in the user's history", f"users with a hit in the top {found['n']}"
    )


def quality(recommender: Recommender, held_out: Any = None, *, ax: Axes | None = None) -> Axes:
    """How often a list holds a held-out like, beside the bestsellers, by length of history.

    Without `held_out`, the figures of `fit(..., evaluate=True)`.
    """
    found = Inspection(recommender).evaluation
    if held_out is not None:
        found = recommender.evaluate(held_out)
    if not found or not found["users"]:
        raise LikelyError(
            "This needs held-out likes. Give held_out, as likely.split makes it, or fit with "
            "evaluate=True."
        )
    return draw_quality(style.axes_or_new(ax), found)
