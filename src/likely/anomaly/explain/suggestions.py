"""One piece of advice, and the spellings that several kinds share."""

from collections.abc import Iterable
from typing import NamedTuple

from likely.anomaly.columns.schema import Schema
from likely.errors import option


class Piece(NamedTuple):
    topic: str
    advice: str
    option: str | None = None  # None where no option would help

    def __str__(self) -> str:
        return f"{self.advice} Pass {self.option}." if self.option else self.advice


def ignore_option(schema: Schema, columns: Iterable[str]) -> str:
    """With the columns that are ignored already, since it takes the place of that option."""
    ignored = [column for column, role in schema.carried.items() if role == "ignored"]
    return option("ignore", [*ignored, *columns])


def rounded(value: float) -> float:
    """To two digits, as a person would type it."""
    return float(f"{value:.2g}")
