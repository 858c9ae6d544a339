"""Pictures as inline SVG, and templates in which every value is text."""

import io
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from likely.errors import counted

_LONGEST_TEXT = 1500  # so that no cell can blow up the page
_PAGE_WIDTH = 9.5  # inches
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "likely"}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


class Picture(NamedTuple):
    title: str
    svg: Markup
    caption: str = ""


def svg(draw: Callable[[Axes], object], height: float, width: float = 3.7) -> Markup:
    """The usual width is a phone's, so that its text keeps its size there."""
    with matplotlib.style.context(["default", _SETTINGS]):
        figure = Figure((width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(text := io.StringIO(), format="svg", dpi=200, metadata=_NO_METADATA)
    drawing = text.getvalue()
    # Every picture numbers its groups from 1, and ids must be unique within a page.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", drawing[drawing.index("<svg") :]))


def across_the_page(draw: Callable[[Axes], object], height: float) -> Markup:
    """Drawn twice, so that its text keeps its size on a phone."""
    form = Markup('<div class="on-paper">{}</div><div class="on-phone">{}</div>')
    return form.format(svg(draw, height, _PAGE_WIDTH), svg(draw, height))


def _as_text(value: Any) -> Any:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    value = re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", "\ufffd", value)
    return value if len(value) <= _LONGEST_TEXT else f"{value[:_LONGEST_TEXT]}…"


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("likely._report"), autoescape=True, undefined=StrictUndefined,
        trim_blocks=True, lstrip_blocks=True, finalize=_as_text,
    )  # fmt: skip
    templates.filters |= {"counted": counted, "as": lambda value, form: format(value, form)}
    return templates


def rendered(template: str, **content: Any) -> str:
    return _templates().get_template(template).render(content)
