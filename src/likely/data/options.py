"""What a user can say about how a file is written, and the limits on what is read."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from likely.errors import LikelyError, listed, option, options_are_flags

MAX_COLUMNS = 20_000
MAX_LINE_BYTES = 4 * 2**20
MAX_UNPACKED_BYTES = 256 * 2**20  # of what is compressed or piped, and must be read whole
MAX_WORKBOOK_BYTES = 2**30  # of its XML: some 25 million cells
MAX_BLANK_CELLS, _NEARLY_BLANK = 50_000_000, 100  # blanks take memory, though no room in a file


def check_width(columns: int, name: str) -> None:
    if columns > MAX_COLUMNS:
        raise LikelyError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Leave some out."
        )


def check_blank_cells(name: str, columns: int, rows: int, filled: int) -> None:
    """`filled` may be an estimate from above."""
    if columns * rows > max(MAX_BLANK_CELLS, _NEARLY_BLANK * filled):
        raise LikelyError(
            f"{name} has {columns:,} columns that are nearly all blank, and the limit is "
            f"{MAX_BLANK_CELLS:,} blank cells. Give rows that share their columns: an id belongs "
            "in a value, not in a key."
        )


def too_much_unpacked(name: str) -> LikelyError:
    return LikelyError(
        f"{name} must be read whole and holds more than {MAX_UNPACKED_BYTES // 2**20} MB, which is "
        "the limit for what is compressed or piped. Give it as a plain file, or as JSON lines."
    )


@dataclass(frozen=True)
class Reading:
    """None means: find it from the file."""

    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    sheet: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    as_written: bool = False  # results carry a text file's cells as they were, not typed
    for_several_tables: bool = False  # so an option may be meant for another one

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise LikelyError(f"{option('decimal', self.decimal)} is unknown. Choose '.' or ','.")
        for name in ("header", "day_first"):
            if (value := getattr(self, name)) not in (None, True, False):
                raise LikelyError(f"{option(name, value)} is unknown. Choose True or False.")
        if self.separator is not None and (
            not self.separator or set(self.separator) & set('"\r\n')
        ):
            raise LikelyError(
                f"{option('separator', self.separator)} is no separator. Give one such as ';'."
            )


_OPTIONS_OF_FILES = ("encoding", "separator", "header", "sheet")
_default = Reading()


def default_reading() -> Reading:
    return _default


def set_default_reading(reading: Reading) -> None:
    """The command line's options hold for every file that the command reads."""
    global _default
    _default = reading


def with_options(reading: Reading, options: Mapping[str, Any], is_file: bool) -> Reading:
    """None leaves an option as it is. One that cannot apply is refused."""
    stated = {name: value for name, value in options.items() if value is not None}
    if not is_file and (idle := [n for n in _OPTIONS_OF_FILES if n in stated]):
        raise LikelyError(
            f"{option(idle[0], stated[idle[0]])} says how to read a file, but this table has been "
            "read already. Leave it out."
        )
    return replace(reading, **stated)


def check_options_apply(reading: Reading, heeded: Collection[str], name: str) -> list[str]:
    """Refuses an option that a format has no use for; or notes it, if it may serve another."""
    stated = {field: getattr(reading, field) for field in _OPTIONS_OF_FILES if field not in heeded}
    stated["header"] = False if stated.get("header") is False else None  # all others have names
    idle = [option(field, value) for field, value in stated.items() if value is not None]
    if not idle:
        return []
    cause = f"The format of {name} has no use for {listed(idle, last='or')}."
    if not reading.for_several_tables:
        raise LikelyError(f"{cause} Leave that out, or check the path.")
    return [cause]


def reading_option(name: str, value: object) -> str:
    """A field of `Reading` as the user would give it, in a shell or in Python."""
    spelled = "--month-first" if (name, value) == ("day_first", False) else option(name, value)
    if options_are_flags():
        return spelled
    return f"likely.read_table(source, {name}={value!r})"


class BadLine(LikelyError):
    """A fault in one line or row, which a live stream can skip."""


class CellError(Exception):
    """A cell that cannot be read. The table that holds it adds the place and the column."""

    def __init__(self, row: int, cause: str, remedy: str | None = None) -> None:
        self.row, self.cause, self.remedy = row, cause, remedy

    def placed(
        self, place: str, cells: Any, remedy: Callable[[str], str] | None = None
    ) -> LikelyError:
        """With a remedy of its own, the fault is the whole file's, and no line can be skipped."""
        value = str(cells[self.row])
        value = value if len(value) <= 60 else value[:57] + "..."
        way_out = self.remedy or (remedy(cells.name) if remedy else "Correct it.")
        message = f'{place}: "{value}" in column {cells.name} {self.cause}. {way_out}'
        return LikelyError(message) if self.remedy else BadLine(message)
