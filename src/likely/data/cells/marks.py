"""Which decimal mark a column is written with. `1,5` shows it; `1,234` may have either."""

from typing import NamedTuple

import polars as pl

OTHER = {".": ",", ",": "."}
DOUBTFUL = r"^[+-]?[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}$"

_DIGITS = r"([0-9.,][0-9.,'\u2019\s]*[0-9])"
_MOST_CELLS = 5000
PLAIN_CELLS, _PLAIN_SHARE = 3, 0.2


def number_pattern(mark: str) -> str:
    group = rf"[{OTHER[mark]}'\u2019\s]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    pattern = rf"^[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?$"
    return pattern.replace(r"\d", "[0-9]")  # every script's digits take milliseconds to compile


NUMBER = {mark: number_pattern(mark) for mark in OTHER}


class Marks(NamedTuple):
    sure: dict[str, int]  # cells that are numbers only with this decimal mark
    doubtful: dict[str, int]  # cells such as 1,234, by the mark that stands in them

    @property
    def commonest(self) -> str:
        """Empty if no cell shows the mark."""
        return max(self.sure, key=self.sure.__getitem__) if any(self.sure.values()) else ""


def count_marks(cells: pl.Series) -> Marks:
    digits = cells.filter(cells.str.contains(r"[.,][0-9]")).str.extract(_DIGITS).alias("digits")
    doubts = digits.str.contains(DOUBTFUL.format(marks=".,"))
    telling, doubtful = digits.filter(~doubts).head(_MOST_CELLS), digits.filter(doubts)
    fits = {mark: telling.str.contains(NUMBER[mark]) for mark in OTHER}
    return Marks(
        {mark: int((fits[mark] & ~fits[OTHER[mark]]).sum()) for mark in OTHER},
        {mark: int(doubtful.str.contains(mark, literal=True).sum()) for mark in OTHER},
    )


def is_plain(showing: int, doubtful: int) -> bool:
    """Whether so many cells, which show another convention, may change how the doubtful are read.

    One or two are slips, and so are a few among thousands.
    """
    return not doubtful or showing >= max(PLAIN_CELLS, _PLAIN_SHARE * min(doubtful, _MOST_CELLS))
