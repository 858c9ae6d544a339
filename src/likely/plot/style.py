"""The look that all pictures share, and users' text as plain text."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.font_manager import fontManager
from matplotlib.ticker import FuncFormatter, MaxNLocator

from likely.errors import LikelyError

# Okabe and Ito's colours. No meaning rests on colour alone: markers or dashes differ too.
BLUE, VERMILION, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
PURPLE, SKY = "#cc79a7", "#56b4e9"
PALE, GREY, SLATE, INK = "#a9cfe8", "#8a8f98", "#56687a", "#1c2127"
SMALL = 8.5
_LETTERS_ACROSS = 36

_WIDE_FONTS = (
    "Noto Sans CJK JP", "PingFang SC", "Hiragino Sans", "Microsoft YaHei", "Malgun Gothic",
    "Arial Unicode MS", "Nirmala UI", "Noto Sans Devanagari", "Noto Sans Thai",
)  # fmt: skip


def new_axes(count: int, size: tuple[float, float], **options: Any) -> list[Any]:
    """In rows of up to four, on a pyplot figure, so that a notebook shows them."""
    from matplotlib import pyplot

    across = count if count <= 4 else 3 if count in (5, 6, 9) else 4
    down = -(-count // across)
    figure = pyplot.figure(figsize=(size[0] * across, size[1] * down), layout="constrained")
    return [figure.add_subplot(down, across, k + 1, **options) for k in range(count)]


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (5.5, 3.6)) -> Axes:
    return new_axes(1, size)[0] if ax is None else ax


def several_or_new(axes: Any, count: int, size: tuple[float, float]) -> list[Axes]:
    if axes is None:
        return new_axes(count, size)
    if len(given := list(np.ravel(axes))) < count:
        raise LikelyError(f"This needs {count} axes, not {len(given)}. Give more, or none.")
    return given[:count]


@cache
def _installed_wide_fonts() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return [name for name in _WIDE_FONTS if name in installed]


def as_text(*words: str) -> dict[str, Any]:
    """Properties under which `$` is no mathematics, and other scripts find a font."""
    others = [] if "".join(words).isascii() else _installed_wide_fonts()
    return {"parse_math": False, "usetex": False, "fontfamily": ["sans-serif", *others]}


def letter_widths(text: str) -> list[int]:
    return [2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text]


def shortened(text: str, most: int, end: float = 0.3) -> str:
    """On one line. Long names often differ only at their end, so that share of it stays."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    if sum(widths := letter_widths(text)) <= most:
        return text
    head = sum(total <= (0.95 - end) * most for total in accumulate(widths))
    tail = sum(total <= end * most for total in accumulate(reversed(widths)))
    return f"{text[:head]}…{text[len(text) - tail :]}"


def _written(value: float, _: int | None = None) -> str:
    return f"{value:,.14g}".replace("-", "\N{MINUS SIGN}")


def rounded_number(value: float) -> str:
    return _written(round(value) if 1000 <= abs(value) < 1e14 else float(f"{value:.4g}"))


def short_numbers(values: Iterable[float]) -> list[str]:
    """Each written out; none if they would not fit side by side under a small picture."""
    words = [_written(value) for value in values]
    return words if len(words) * (max(map(len, words)) + 1) <= _LETTERS_ACROSS else []


def plain_numbers(axis: Axis, most: int = 5, whole: bool = False) -> None:
    """With no offset or power to add in one's head; so long numbers get fewer ticks."""
    low, high = sorted(axis.get_view_interval())
    locator = MaxNLocator(most, integer=bool(whole), steps=[1, 2, 5, 10], min_n_ticks=3 - whole)
    decimals = 3 - math.floor(math.log10(high - low))

    def written(value: float, _: int | None = None) -> str:
        return _written(round(float(value), decimals) + 0.0)

    longest = max(map(len, map(written, locator.tick_values(low, high))))
    if longest > 5 and isinstance(axis, XAxis):
        locator.set_params(nbins=min(most, 4 if longest < 8 else 3), min_n_ticks=2)
    axis.set_major_locator(locator)
    if longest > 10 and isinstance(axis, XAxis):
        axis.set_ticks(np.round(low + (high - low) * np.array([0.22, 0.78]), decimals - 2))
    axis.set_major_formatter(FuncFormatter(written))


def log_numbers(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(_written))
    axis.set_ticks([], minor=True)


def finish(ax: Axes, x: str, y: str, legend: Sequence[Any] | bool = True) -> Axes:
    """Name the axes, and put the legend above the picture, where it hides nothing."""
    ax.set_xlabel(x, fontsize=SMALL + 0.5, **as_text(x))
    ax.set_ylabel(y, fontsize=SMALL + 0.5, **as_text(y))
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(labelsize=SMALL, color=GREY)
    handles = ax.get_legend_handles_labels()[0] if legend is True else legend
    if handles:
        labels = [str(handle.get_label()) for handle in handles]
        fits = sum(sum(letter_widths(label)) + 5 for label in labels) < 16 * inches(ax)
        box = ax.legend(
            handles, labels, loc="lower left", bbox_to_anchor=(0, 1), frameon=False,
            ncols=len(labels) if fits else 2 if inches(ax) < 4.2 else 4, fontsize=SMALL,
            borderaxespad=0.2, borderpad=0, handlelength=1.4, handletextpad=0.4, columnspacing=1,
        )  # fmt: skip
        for text in box.get_texts():
            text.set(**as_text(text.get_text()))
    return ax


def inches(ax: Axes) -> float:
    return float(ax.bbox.width / ax.figure.dpi)


def mark_flagged(ax: Axes, x: Any, y: Any, label: str = "flagged") -> None:
    if len(x):
        size = 5.5 if len(x) < 100 else 3.5
        ax.plot(x, y, "x", color=VERMILION, markersize=size, mew=size / 4, label=label, zorder=4)
