"""Numbers, truth values and blanks as people write them."""

import re
from collections.abc import Sequence

import polars as pl

from likely.data.cells.short_path import is_few
from likely.data.options import CellError, reading_option

# In lower case. A category may well be called "none"; a number cannot be.
NO_LABEL = ["", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "(null)", "\\n"]
NO_LABEL += ["?", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "(blank)", "(empty)"]
NO_NUMBER = [*NO_LABEL, "none", "nil", "missing", "unknown", "undefined", ".", "---", "n.d."]
NO_NUMBER += ["#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"]
TRUTH = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}

_SIGN = r"[\p{Sc}%]|EUR|USD|GBP|CHF"
# After a space, any short word. A single letter that touches the digits is rather part of a code.
_UNIT = r"\d(?:\s+([\pL°][\pL°/²³]{0,9})|([\pL°][\pL°/²³]{1,4}|[gms°]))$"
_OTHER = {".": ",", ",": "."}
_EITHER = r"^[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}$"
_PLAIN_FORMS = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,+-%"}  # full-width
_PLAIN_FORMS["\N{MINUS SIGN}"] = "-"


def _number_pattern(mark: str) -> str:
    group = rf"[{_OTHER[mark]}'\u2019\s]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    pattern = rf"^[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?$"
    return pattern.replace(r"\d", "[0-9]")  # every script's digits take milliseconds to compile


_NUMBER = {mark: _number_pattern(mark) for mark in ".,"}


def without_blanks(cells: pl.Series) -> pl.Series:
    """Trimmed, with null for every spelling of a missing value."""
    cell = pl.first().str.strip_chars()
    kept = pl.when(~cell.str.to_lowercase().is_in(NO_NUMBER)).then(cell)
    return cells.to_frame().select(kept).to_series()


def common_unit(cells: pl.Series) -> str | None:
    """The unit that follows every one of a few numbers, but for one in twenty."""
    found = re.search(r"\d\s*([^\d\s]+)$", cells[len(cells) // 2])
    if not found or not cells.str.ends_with(found[1]).sum() >= 0.95 * len(cells):
        return None
    units = cells.str.extract_groups(_UNIT).struct.unnest().select(pl.coalesce(pl.all()))
    return found[1] if (units.to_series() == found[1]).sum() >= 0.95 * len(cells) else None


def unit_in(name: str) -> str | None:
    """What may be a unit at the end of a column's name: `latency_ms`, `Torque [Nm]`."""
    found = re.search(r"[_ (\[]([^\W\d_]+|°\w)[)\]]?$", name)
    return found[1] if found else None


def without_units(cells: pl.Series, units: Sequence[str]) -> pl.Series:
    if not units:
        return cells
    choices = "|".join(pl.escape_regex(unit) for unit in units)
    return cells.str.replace(rf"([0-9])\s*(?:{choices})$", "${1}")


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency and per cent signs, and with a plain minus for an accountant's."""
    if not cells.str.contains(r"[^0-9.,+\-]|-$").any():
        return cells
    return (
        cells.str.replace_many(_PLAIN_FORMS)
        .str.replace(r"^\((.*)\)$|^([0-9.,]+)-$", "-${1}${2}")
        .str.replace(rf"^'?([+-]?)(?:{_SIGN})?\s*(.*?)\s*(?:{_SIGN})?$", "${1}${2}")
    )


def look_like_numbers(cells: pl.Series) -> pl.Series:
    """For cells without blanks: whether each is a number under either decimal mark."""
    plain = cells.cast(pl.Float64, strict=False).is_not_null()
    return plain if plain.all() else plain | _bare(cells).str.contains("|".join(_NUMBER.values()))


def decimal_mark(cells: pl.Series) -> str | None:
    """The mark that most of the first telling cells use. `1,234` and `12` tell nothing."""
    cells = cells.filter(cells.str.contains(r"[0-9][.,][0-9]"))
    cells = cells.filter(~cells.str.contains(_EITHER.format(marks=".,"))).head(5000)
    if cells.is_empty():
        return None
    bare = _bare(cells.str.strip_chars())
    point, comma = bare.str.contains(_NUMBER["."]), bare.str.contains(_NUMBER[","])
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return None if points == commas == 0 else "." if points >= commas else ","


def _truths(cells: pl.Series) -> pl.Series | None:
    present = without_blanks(cells.drop_nulls().head(100)).drop_nulls()
    if len(present) and present[0].lower() not in TRUTH:
        return None
    cells = without_blanks(cells)
    truths = cells.str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Float64)
    return truths if truths.null_count() == cells.null_count() else None


def _refuse(wrong: pl.Series, cause: str, remedy: str | None = None) -> None:
    if wrong.any():
        raise CellError(wrong.arg_true()[0], cause, remedy)


def _refuse_doubt(cells: pl.Series, marks: str) -> None:
    _refuse(
        cells.str.contains(_EITHER.format(marks=marks)),
        "is ambiguous: its mark may separate thousands or decimals",
        f"Give the decimal mark with {reading_option('decimal', ',')} or "
        f"{reading_option('decimal', '.')}.",
    )


def _dressed_numbers(cells: pl.Series, mark: str, doubtful_marks: str) -> pl.Series:
    """Numbers with signs, thousands marks or spaces around them; and blanks."""
    cells = without_blanks(cells)
    if not cells.count():
        return cells.cast(pl.Float64)
    bare = _bare(cells)
    if doubtful_marks:
        _refuse_doubt(bare, doubtful_marks)
    digits = bare.str.replace_all(rf"[{_OTHER[mark]}'\u2019\s]", "").str.replace(",", ".")
    fits = bare.str.contains(_NUMBER[mark]) | bare.str.contains(r"(?i)^[+-]?inf(inity)?$")
    values = digits.cast(pl.Float64, strict=False)
    wrong = cells.is_not_null() & ~(fits & values.is_not_null())
    other_mark = wrong.any() and bare.filter(wrong).head(1).str.contains(_NUMBER[_OTHER[mark]])[0]
    _refuse(wrong, "is not a number" + f" with '{mark}' as the decimal mark" * other_mark)
    signs = cells.str.extract(f"({_SIGN})").replace({"USD": "$", "EUR": "€", "GBP": "£"})
    if signs.count():
        first = signs.drop_nulls()[0]
        _refuse(signs != first, f"is not in {first}, as the numbers above it are")
    return values


def parse_numbers(
    cells: pl.Series, given: str | None, elsewhere: str | None, point_is_usual: bool
) -> tuple[pl.Series, str | None]:
    """Text as Float64, and the decimal mark that it was read with: None for truth values.

    The mark is the one `given`, else the one that these cells show, else the one found
    `elsewhere`. With none of those it is "", and `1,234` is refused, as is `1.234` unless
    `point_is_usual`.
    """
    if (truths := _truths(cells)) is not None:
        return truths, None
    mark = given or decimal_mark(cells.head(500)) or decimal_mark(cells) or elsewhere or ""
    doubtful_marks = "" if mark else "," if point_is_usual else ".,"
    if "." in doubtful_marks:
        _refuse_doubt(cells, doubtful_marks)
    plain = cells
    if mark == ",":  # a point is then a thousands mark, which the cast must not take
        plain = plain.str.replace(".", "'", literal=True).str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False)
    if values.null_count() > cells.null_count():
        rows = (values.is_null() & cells.is_not_null()).arg_true()
        try:
            values.scatter(rows, _dressed_numbers(cells[rows], mark or ".", doubtful_marks))
        except CellError as error:
            raise CellError(rows[error.row], error.cause, error.remedy) from None
    return values, mark


def cast_to_floats(columns: Sequence[pl.Series]) -> list[pl.Series | None]:
    """Each column as Float64; None for one that needs `parse_numbers`."""
    texts = {str(i): cells for i, cells in enumerate(columns) if cells.dtype == pl.String}
    if len(texts) > 1 and not is_few(len(columns[0])):
        texts = pl.DataFrame(texts).cast(pl.Float64, strict=False).to_dict()  # on every core
    found: list[pl.Series | None] = []
    for index, cells in enumerate(columns):
        dtype, cast = cells.dtype, None
        if dtype == pl.String or dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
            cast = texts.get(str(index), cells).cast(pl.Float64, strict=False)
        elif dtype == pl.Duration:
            cast = cells.dt.total_microseconds() / 1e6
        found.append(cast if cast is not None and cast.null_count() == cells.null_count() else None)
    return found


def narrowed(cells: pl.Series, values: pl.Series) -> pl.Series:
    """The `values` that were read from `cells`: integers if all are written so, null for NaN."""
    values = values.fill_nan(None).alias(cells.name)
    if (values != values.round()).any():
        return values
    whole = cells.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == values.null_count() else values
