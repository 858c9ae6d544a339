"""How a sheet's cells look to a person, where the stored values do not tell."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, partial

_LITERAL = re.compile(r'"[^"]*"|\\.|_.|\*.|\[(?![hms]+\])[^\]]*\]')  # and colours, and locales
_SECONDS_A_DAY = 86_400
_DIGITS = 15  # all that a spreadsheet keeps


@dataclass
class Looks:
    """Rows and columns count from 0."""

    filled: int = 0
    last_row: int = 0
    last_column: int = 0
    shown: list[tuple[int, int, str]] = field(default_factory=list)  # row, column, text
    merged: list[tuple[int, int, int]] = field(default_factory=list)  # first row, last, column


def as_percent(value: float) -> str:
    """With every digit, not only those that the sheet shows."""
    return f"{Decimal(f'{value * 100:.{_DIGITS}g}'):f}%"


def as_duration(days: float) -> str:
    """`26:03:04`, with a fraction of a second only where there is one."""
    minutes, milliseconds = divmod(round(abs(days) * _SECONDS_A_DAY * 1000), 60_000)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}".removesuffix(".000")
    return f"-{text}" if days < 0 else text


def _as_code(pattern: str, value: float) -> str | None:
    """`0451` for the pattern 0000, and `02134-0001` for 00000-0000."""
    if value < 0 or not value.is_integer():
        return None
    others = pattern.split("-")[1:]
    digits = str(int(value)).zfill(pattern.count("0"))
    parts, end = [], len(digits)
    for part in reversed(others):
        parts.append(digits[end - len(part) : end])
        end -= len(part)
    return "-".join([digits[:end], *reversed(parts)])


@cache
def writer_for(number_format: str) -> Callable[[float], str | None] | None:
    """What writes a number as a CSV of the sheet would hold it; None if the number will do."""
    positive = number_format.partition(";")[0]
    if re.fullmatch(r"0{2,}(-0+)*", pattern := positive.replace("\\-", "-").replace('"-"', "-")):
        return partial(_as_code, pattern)
    code = _LITERAL.sub("", positive).lower()
    if "%" in code:
        return as_percent
    is_a_time = re.search(r"\[[hms]+\]|[hm]:[ms]", code) and not re.search("[dy]", code)
    return as_duration if is_a_time else None
