"""A map on which items lie near those that the model takes for similar."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from likely._arrays import Floats
from likely.errors import LikelyError, option
from likely.plot import style
from likely.recommend.inspection import Inspection, Recommender

FEWEST_ITEMS, MOST_ITEMS = 5, 1500  # the layout takes time by the square of the items
_LEAST_GAIN = 0.05  # over chance, in how often linked items share an attribute, for it to colour
_NEIGHBOURS, _STEPS, _MOST_NAMES = 10, 250, 14
_COLOURS = (
    style.BLUE,
    style.VERMILION,
    style.GREEN,
    style.ORANGE,
    style.PURPLE,
    style.SKY,
    style.INK,
)
_MARKERS = "os^Dv<P"


@dataclass
class ItemMap:
    points: Floats  # the most popular item first
    names: list[str]
    kinds: pl.Series | None  # the attribute that colours them


def _affinities(inspection: Inspection, items: pl.Series) -> Floats:
    sources, targets, ranks = inspection.neighbours(items, _NEIGHBOURS)
    links = np.zeros((len(items), len(items)))
    links[sources, targets] = 1 / np.sqrt(1 + ranks)
    return links + links.T


def _laid_out(links: Floats) -> Floats:
    """t-SNE on given affinities: linked items attract, and all others repel a little."""
    wanted = (links / links.sum()).astype(np.float32)
    points = np.random.default_rng(0).normal(0, 0.01, (len(links), 2)).astype(np.float32)
    speed = np.zeros_like(points)
    for step in range(_STEPS):
        x, y = points.T
        near = 1 / (1 + (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2)
        stress = 6 if step < _STEPS // 3 else 1.5  # at first, so that the clusters form
        pull = (stress * wanted - near / (near.sum() - len(near))) * near
        speed = 0.7 * speed - len(links) / 4 * (pull.sum(axis=1)[:, None] * points - pull @ points)
        points += speed
    return points


def _kinds(attributes: pl.DataFrame, links: Floats) -> pl.Series | None:
    """The text attribute that linked items share most often beyond chance; of a list, its first."""
    best, best_gain = None, _LEAST_GAIN
    for cells in attributes:
        if cells.dtype == pl.String:
            cells = cells.str.split("|").list.first()
            codes = cells.rank("dense").to_numpy().astype(float)
            same = codes[:, None] == codes
            gain = (links * same).sum() / links.sum() - same.mean()
            if gain > best_gain and cells.n_unique() < len(cells) / 3:
                best, best_gain = cells, gain
    return best


def map_of(inspection: Inspection, count: int) -> ItemMap | None:
    """None where the model knows too few similar items."""
    items = inspection.items.head(count)
    links = _affinities(inspection, items["item"])
    if len(linked := np.flatnonzero(links.any(axis=1))) < FEWEST_ITEMS:
        return None
    items, links = items[linked], links[np.ix_(linked, linked)]
    kinds = _kinds(inspection.attributes(items["item"]), links)
    return ItemMap(_laid_out(links), items["name"].to_list(), kinds)


def _name_some(ax: Axes, points: Floats, names: list[str]) -> None:
    """The most popular, wherever there is room. `points` run from 0 to 1."""
    width, height = 0.9 * np.array(ax.bbox.size) * 72 / ax.figure.dpi
    taken: list[tuple[float, float, float]] = []
    for (x, y), name in zip(points.tolist(), names, strict=True):
        name = style.shortened(name, 32 if width > 400 else 20, end=0)
        half = 0.31 * (style.SMALL - 1) * sum(style.letter_widths(name)) / width
        side = "left" if x < half else "right" if x > 1 - half else "center"
        middle, above = x + half * {"left": 1, "center": 0, "right": -1}[side], y + 6 / height
        if any(
            abs(middle - a) < half + h + 0.03 and abs(above - b) < 26 / height for a, b, h in taken
        ):
            continue
        taken.append((middle, above, half))
        ax.plot(x, y, "o", mfc="none", mec=style.INK, ms=6.5, mew=0.9)
        ax.text(
            x, above, name, ha=side, va="bottom", fontsize=style.SMALL - 1,
            bbox={"facecolor": "white", "alpha": 0.8, "pad": 0.8, "lw": 0}, **style.as_text(name),
        )  # fmt: skip
        if len(taken) == _MOST_NAMES:
            return


def draw_item_map(ax: Axes, found: ItemMap) -> Axes:
    low, high = found.points.min(axis=0), found.points.max(axis=0)
    points, rest = (
        (found.points - low) / np.maximum(high - low, 1e-9),
        np.ones(len(found.names), bool),
    )
    handles = []
    if found.kinds is not None:
        counts = found.kinds.alias("kind").drop_nulls().value_counts()
        common = counts.sort(["count", "kind"], descending=[True, False])["kind"]
        for kind, colour, marker in zip(common, _COLOURS, _MARKERS, strict=False):
            own = found.kinds.eq_missing(kind).to_numpy()
            label = style.shortened(kind, 16, end=0)
            handles += ax.plot(*points[own].T, marker, color=colour, ms=4, mew=0, label=label)
            rest &= ~own
    if rest.any():
        colour = "#b9bdc4" if handles else style.SKY
        others = ax.plot(*points[rest].T, "o", color=colour, ms=3.5, mew=0, label="other", zorder=1)
        handles += others if handles else []
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.03, 1.1), xticks=[], yticks=[])
    _name_some(ax, points, found.names)
    style.finish(ax, "", "", handles).spines[:].set_visible(False)
    return ax


def item_map(recommender: Recommender, n: int = 300, *, ax: Axes | None = None) -> Axes:
    """The `n` most popular items, each near its `similar_items`. The axes have no meaning."""
    if not isinstance(n, Integral) or not FEWEST_ITEMS <= n <= MOST_ITEMS:
        raise LikelyError(
            f"{option('n', n)} is not a whole number from {FEWEST_ITEMS} to {MOST_ITEMS:,}. "
            "Give one that is."
        )
    if not (found := map_of(Inspection(recommender), n)):
        raise LikelyError(
            "This model knows too few similar items for a map. Fit model='auto' to more of them."
        )
    return draw_item_map(style.axes_or_new(ax, (7, 5.5)), found)
