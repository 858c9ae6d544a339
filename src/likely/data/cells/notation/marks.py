"""Which decimal mark a column is written with. `1,5` shows it; `1,234` may have either."""

import re
from typing import NamedTuple

import polars as pl

from likely.data.cells.notation.shapes import digits_in, shapes_of

OTHER = {".": ",", ",": "."}
PLAIN_CELLS, _PLAIN_SHARE = 3, 0.2

_DOUBTFUL = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")


def _number_pattern(mark: str) -> re.Pattern[str]:
    group = rf"[{OTHER[mark]}'\u2019\s]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    return re.compile(rf"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?")


_NUMBER = {mark: _number_pattern(mark) for mark in OTHER}


def marks_that_fit(digits: str) -> str:
    """The decimal marks with which these digits are a number."""
    return "".join(mark for mark in OTHER if _NUMBER[mark].fullmatch(digits))


def doubtful_mark(digits: str) -> str:
    """The mark in digits such as 1,234, which may separate thousands or decimals; else empty."""
    found = _DOUBTFUL.fullmatch(digits)
    return found[1] if found else ""


class Marks(NamedTuple):
    sure: dict[str, int]  # cells that are numbers only with this decimal mark
    doubtful: dict[str, int]  # cells such as 1,234, by the mark that stands in them

    @property
    def commonest(self) -> str:
        """Empty if no cell shows the mark."""
        return max(self.sure, key=self.sure.__getitem__) if any(self.sure.values()) else ""


def count_marks(cells: pl.Series) -> Marks:
    found, shapes = Marks(dict.fromkeys(OTHER, 0), dict.fromkeys(OTHER, 0)), shapes_of(cells)
    for shape, count in zip(shapes.texts, shapes.counts.tolist(), strict=True):
        digits = digits_in(shape).rstrip(".,")
        if mark := doubtful_mark(digits):
            found.doubtful[mark] += count
        elif (mark := marks_that_fit(digits)) in OTHER:
            found.sure[mark] += count
    return found


def is_plain(showing: int, doubtful: int) -> bool:
    """Whether so many cells, which show another convention, may change how the doubtful are read.

    One or two are slips, and so are a few among thousands.
    """
    return not doubtful or showing >= max(PLAIN_CELLS, _PLAIN_SHARE * doubtful)
