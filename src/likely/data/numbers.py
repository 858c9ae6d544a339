"""Numbers, truth values and blanks as people write them."""

from collections.abc import Callable

import polars as pl

from likely.data.reading import CellError, reading_option

# In lower case. A category may well be called "none"; a number cannot be.
NO_LABEL = ["", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "(null)", "\\n"]
NO_LABEL += ["?", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "(blank)", "(empty)"]
NO_NUMBER = [*NO_LABEL, "none", "nil", "missing", "unknown", "undefined", ".", "---", "n.d."]
NO_NUMBER += ["#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"]
TRUTH = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}

_UNIT = r"[\p{Sc}%]|EUR|USD|GBP|CHF"
_OTHER = {".": ",", ",": "."}


def _number_pattern(mark: str) -> str:
    group = rf"[{_OTHER[mark]}'\u2019\s]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    return rf"^[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?$"


_NUMBER = {mark: _number_pattern(mark) for mark in ".,"}


def without_blanks(cells: pl.Series, blanks: list[str] = NO_NUMBER) -> pl.Series:
    """Trimmed, with null for every spelling of a missing value."""
    cell = pl.first().str.strip_chars()
    kept = pl.when(~cell.str.to_lowercase().is_in(blanks)).then(cell)
    return cells.to_frame().select(kept).to_series()


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency and per cent signs, and with a plain minus for an accountant's."""
    return (
        cells.str.replace("\N{MINUS SIGN}", "-", literal=True)
        .str.replace(r"^\((.*)\)$", "-${1}")
        .str.replace(rf"^'?([+-]?)(?:{_UNIT})?\s*(.*?)\s*(?:{_UNIT})?$", "${1}${2}")
    )


def look_like_numbers(cells: pl.Series) -> pl.Series:
    """For cells without blanks: whether each is a number under either decimal mark."""
    plain = cells.cast(pl.Float64, strict=False).is_not_null()
    return plain if plain.all() else plain | _bare(cells).str.contains("|".join(_NUMBER.values()))


def decimal_mark(cells: pl.Series) -> str | None:
    """The mark that most of the telling cells use. `1,234` and `12` tell nothing."""
    bare = _bare(cells.filter(cells.str.contains(r"\d[.,]\d")).str.strip_chars())
    point, comma = bare.str.contains(_NUMBER["."]), bare.str.contains(_NUMBER[","])
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return None if points == commas == 0 else "." if points >= commas else ","


def parse_numbers(
    cells: pl.Series, given: str | None, elsewhere: Callable[[], str | None], point_is_usual: bool
) -> tuple[pl.Series, str | None]:
    """Text as Float64, and the decimal mark that it was read with.

    The mark is the one `given`, else the one that these cells show, else the one found
    `elsewhere`. With none of those `1,234` is refused, as is `1.234` unless `point_is_usual`.
    """
    cells = without_blanks(cells)
    present = cells.drop_nulls()
    if len(present) and present[0].lower() in TRUTH:
        truth = cells.str.to_lowercase().replace_strict(TRUTH, default=None)
        if truth.null_count() == cells.null_count():
            return truth, None
    mark = given or decimal_mark(present.sample(min(len(present), 5000), seed=0))
    mark = mark or decimal_mark(present) or elsewhere()
    bare = _bare(cells)
    if mark is None:
        marks = "," if point_is_usual else ".,"
        doubtful = bare.str.contains(rf"^[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}$")
        if doubtful.any():
            raise CellError(
                doubtful.arg_true()[0],
                "is ambiguous: its mark may separate thousands or decimals",
                f"Give the decimal mark with {reading_option('decimal', ',')} or "
                f"{reading_option('decimal', '.')}.",
            )
    used = mark or "."
    digits = bare.str.replace_all(rf"[{_OTHER[used]}'\u2019\s]", "").str.replace(",", ".")
    fits = bare.str.contains(_NUMBER[used]) | bare.str.contains(r"(?i)^[+-]?inf(inity)?$")
    values = digits.cast(pl.Float64, strict=False)
    wrong = cells.is_not_null() & ~(fits & values.is_not_null())
    if wrong.any():
        row = wrong.arg_true()[0]
        other_mark = bare.slice(row, 1).str.contains(_NUMBER[_OTHER[used]])[0]
        raise CellError(row, "is not a number" + f" with '{used}' as the decimal mark" * other_mark)
    return values, mark
