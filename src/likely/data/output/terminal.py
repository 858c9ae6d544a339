"""Rows in aligned columns, for a person to read."""

import re
import shutil
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING

from likely.errors import listed, option, warn

if TYPE_CHECKING:
    import polars as pl

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_GAP = 2
_PAGE = 1000  # rows that share their column widths
_ANSWERS = {"anomaly_score", "group", "reason", "rank", "item", "title", "predicted"}


def printable(text: str) -> str:
    """Without the characters that a terminal would take for commands."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else printable(" ".join(str(value).split()))


def _fitting(widths: dict[str, int], room: int) -> list[str]:
    """The first columns and the answers; others go from the right until the rest fit."""
    kept, answers = list(widths), _ANSWERS | {"why" if "why" in widths else "because"}
    for name in [name for name in kept[2:] if name not in answers][::-1]:
        if sum(widths[column] + _GAP for column in kept) - _GAP <= room:
            break
        kept.remove(name)
    return kept


def print_table(frames: "Iterable[pl.DataFrame]", file: IO[bytes]) -> None:
    """Each batch as it comes. Only a terminal's width makes it leave columns out."""
    from rich.cells import cell_len

    widths: dict[str, int] = {}
    kept: list[str] = []
    for frame in frames:
        for start in range(0, max(frame.height, 1), _PAGE):
            page = frame.slice(start, _PAGE)
            cells = {series.name: list(map(_shown, series)) for series in page}
            for name, texts in cells.items():
                widths[name] = max(widths.get(name, 0), *map(cell_len, [_shown(name), *texts]))
            if not kept:
                room = shutil.get_terminal_size().columns if file.isatty() else 10**9
                kept = _fitting(widths, room)
                if hidden := [name for name in cells if name not in kept]:
                    warn(f"No room for {listed(hidden)}. {option('format', 'csv')} shows all.")
                cells = {name: [_shown(name), *cells[name]] for name in kept}
            columns = []
            for name in kept:
                pads = (" " * (widths[name] - cell_len(text)) for text in cells[name])
                right = page[name].dtype.is_numeric()
                columns.append(
                    [p + t if right else t + p for p, t in zip(pads, cells[name], strict=True)]
                )
            lines = ((" " * _GAP).join(row).rstrip() + "\n" for row in zip(*columns, strict=True))
            file.write("".join(lines).encode())
        file.flush()
