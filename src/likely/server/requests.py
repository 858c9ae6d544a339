"""From a request's bytes to the arguments of a Python call, within the limits.

Nothing that leaves here is a bare string where Python takes a table, for that would be a path.
"""

import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from likely.data.formats.text.csv import DelimitedReader
from likely.data.formats.text.encoding import count_byte, plain_text
from likely.data.options import Reading
from likely.data.table import Table, as_table
from likely.errors import LikelyError, listed
from likely.server.settings import MAX_CELLS, MAX_IDS, MAX_N, MAX_ROWS, RefusalError

_BODY = "the request"
_SHOWN_LENGTH = 60  # of a value that a message quotes
_LONG_JSON = 2**18  # bytes that take two or three milliseconds to parse
_ID_LISTS = ("exclude", "among", "cart")
_REPEATABLE = (*_ID_LISTS, "at_most")
_MOST_DIGITS = 18  # of a whole number that fits in 64 bits
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
READING_FIELDS = ("separator", "decimal", "day_first")


class Asked(NamedTuple):
    query: bytes
    body: bytes
    content_type: str

    def packed(self) -> bytes:
        """For the journal, from which each worker reads the request again."""
        head = json.dumps([self.query.decode("latin-1"), self.content_type]).encode()
        return zlib.compress(head + b"\n" + self.body, level=1)

    @classmethod
    def unpacked(cls, data: bytes) -> "Asked":
        head, _, body = zlib.decompress(data).partition(b"\n")
        query, content_type = json.loads(head)
        return cls(query.encode("latin-1"), body, content_type)


def _shown(value: object) -> str:
    text = json.dumps(value) if not isinstance(value, dict | list) else f"a {type(value).__name__}"
    return text if len(text) <= _SHOWN_LENGTH else text[:_SHOWN_LENGTH] + "..."


def _check_fields(fields: Mapping[str, Any], allowed: tuple[str, ...]) -> None:
    if unknown := [name for name in fields if name not in allowed]:
        choices = f"It takes {listed(allowed, last='or')}." if allowed else "Leave it out."
        raise LikelyError(f"This route has no parameter {_shown(unknown[0])} there. {choices}")


def query_fields(asked: Asked, allowed: tuple[str, ...]) -> dict[str, Any]:
    """A name that is mistyped is refused: a filter must not be dropped in silence."""
    if not asked.query:
        return {}
    try:
        given = parse_qs(asked.query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise LikelyError("The query is not UTF-8. Encode it so.") from None
    _check_fields(given, allowed)
    fields: dict[str, Any] = {}
    for name, values in given.items():
        if name not in _REPEATABLE and len(values) > 1:
            raise LikelyError(f"The query has {name} more than once. Give one.")
        fields[name] = _typed(name, values)
    return fields


def _whole(text: str) -> int | str:
    return int(text) if text.isdecimal() and len(text) <= _MOST_DIGITS else text


def _typed(name: str, texts: list[str]) -> Any:
    """As JSON would give it. Text that is not of the right type is refused later."""
    if name in _ID_LISTS:
        return texts
    if name == "at_most":
        pairs = (text.rpartition("=") for text in texts)
        return {column: _whole(count) for column, _, count in pairs}
    if name == "n":
        return _whole(texts[0])
    if name in ("repeat", "day_first"):
        return _TRUTHS.get(texts[0].lower(), texts[0])
    if name == "new_share":
        with suppress(ValueError):
            return float(texts[0])
    return texts[0]


def _json(body: bytes) -> Any:
    try:
        # A call to Python for each object lets other requests run while a long body is parsed.
        return json.loads(body, object_hook=(lambda row: row) if len(body) > _LONG_JSON else None)
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, json.JSONDecodeError) else "it cannot be parsed"
        raise RefusalError(400, f"The body is not valid JSON: {cause}. Correct it.") from None


def body_fields(asked: Asked, allowed: tuple[str, ...]) -> dict[str, Any]:
    query_fields(asked, ())
    if not isinstance(fields := _json(asked.body), dict):
        raise LikelyError('The body is not an object. Write it as {"rated": {"0451": 5}, "n": 10}.')
    _check_fields(fields, allowed)
    return {name: value for name, value in fields.items() if value is not None}


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise LikelyError(f"{name} is {_shown(value)}. Give true or false.")
    return value


def id_of(name: str, value: object) -> str:
    if value is None:
        raise LikelyError(f"{name} is missing. Give an id, as in {name}=007.")
    if type(value) not in (str, int) or value == "":
        raise LikelyError(f"{name} has {_shown(value)}, which is not an id. Give it as text.")
    return str(value)


def ids_of(name: str, values: object) -> list[str]:
    if not isinstance(values, list):
        raise LikelyError(f'{name} is not a list. Write it as ["0451", "0977"].')
    if len(values) > MAX_IDS:
        raise RefusalError(413, f"{name} has {len(values):,} ids. The limit is {MAX_IDS:,}.")
    return [id_of(name, value) for value in values]


def rated_of(rated: object) -> list[str] | dict[str, Any]:
    if not isinstance(rated, dict):
        return ids_of("rated", rated)
    ids_of("rated", list(rated))
    return rated


def _limits(at_most: object) -> dict[str, int]:
    if isinstance(at_most, dict) and all(
        column and type(count) is int and 0 < count <= MAX_N for column, count in at_most.items()
    ):
        return at_most
    raise LikelyError(
        f"at_most takes a column and a count from 1 to {MAX_N:,}. Write at_most=category=2 in a "
        'query, or {"category": 2} in JSON.'
    )


def list_options(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a list under Python's names, as far as they are given."""
    options: dict[str, Any] = {n: ids_of(n, fields[n]) for n in _ID_LISTS if n in fields}
    n, where = fields.get("n", 10), fields.get("where")
    if type(n) is not int or not 0 <= n <= MAX_N:
        raise LikelyError(f"n is {_shown(n)}. Give a whole number from 0 to {MAX_N:,}.")
    if where is not None and not isinstance(where, str):
        raise LikelyError(f"where is {_shown(where)}. Give text, such as 'price < 50'.")
    if "repeat" in fields:
        options["repeat"] = repeat = fields["repeat"]
        if not isinstance(repeat, bool) and repeat != "only":
            raise LikelyError(f'repeat is {_shown(repeat)}. Give true, false or "only".')
    if "new_share" in fields:
        options["new_share"] = share = fields["new_share"]
        if type(share) not in (int, float) or not 0 <= share <= 1:
            raise LikelyError(f"new_share is {_shown(share)}. Give a number from 0 to 1.")
    if "at_most" in fields:
        options["at_most"] = _limits(fields["at_most"])
    return {"n": n, "where": where or None, **options}


def check_size(rows: int, columns: int = 1) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise RefusalError(
            413,
            f"That makes {rows:,} rows and {rows * columns:,} cells. The limits are {MAX_ROWS:,} "
            f"rows and {MAX_CELLS:,} cells. Split the request.",
        )


def _csv_table(asked: Asked, reading: Reading, width: int) -> Table:
    """Only as text: a compressed file or a workbook could unpack to any size."""
    data, notes = plain_text(asked.body, _BODY, None)
    rows = count_byte(data, "\n") - data.endswith(b"\n")
    check_size(rows, width)
    reader = DelimitedReader(data, _BODY, reading)
    check_size(rows, reader.width)
    sheet = reader.read(data)
    sheet.notes[:0] = notes
    return Table.of_sheet(sheet, _BODY, reading, None)


def reading_of(asked: Asked) -> dict[str, Any]:
    """The options of `read_table` that the query gives."""
    options = query_fields(asked, READING_FIELDS)
    if "day_first" in options:
        _flag("day_first", options["day_first"])
    return options


def is_json(asked: Asked) -> bool:
    """curl calls both JSON and CSV a form unless it is told otherwise, so the content decides."""
    looks_like_json = asked.body[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
    return "csv" not in asked.content_type and (looks_like_json or "json" in asked.content_type)


def json_rows(body: bytes) -> list[dict[str, Any]]:
    fields = _json(body)
    rows = fields.get("rows") if isinstance(fields, dict) else None
    if not isinstance(rows, list) or not all(type(row) is dict for row in rows):
        raise LikelyError('The body has no list of rows. Write it as {"rows": [{"name": 1}]}.')
    _check_fields(fields, ("rows",))
    return rows


def only_row(asked: Asked) -> dict[str, Any] | None:
    """Of a body that is one flat row of JSON, with no option."""
    body = asked.body
    if asked.query or len(body) > _LONG_JSON or body.count(b"{") != 2 or not is_json(asked):
        return None
    return next(iter(json_rows(body)), None)


def check_flat(rows: list[dict[str, Any]], nested: tuple[type, ...] = (dict, list)) -> None:
    if {type(cell) for row in rows for cell in row.values()}.isdisjoint(nested):
        return
    for number, row in enumerate(rows):
        for name, cell in row.items():
            if isinstance(cell, nested):
                raise LikelyError(f"row {number}: {name} is {_shown(cell)}. Give one plain value.")


def table_of(asked: Asked, width: int, *, flat: bool = False) -> Table:
    """`{"rows": [...]}` or CSV, for a model that reads `width` columns.

    With `flat`, a list or an object in a cell is refused.
    """
    options = reading_of(asked)
    if not is_json(asked):
        return _csv_table(asked, Reading(**options), width)
    check_size(len(rows := json_rows(asked.body)), width)
    if flat:
        check_flat(rows)
    table = as_table(rows, **options)
    check_size(len(rows), len(table.columns))
    return table


def listed_user(asked: Asked) -> str | None:
    """The user of a list's query, unless it names items too, which another's write may add."""
    fields = parse_qs(asked.query.decode(errors="replace"))
    user = fields.get("user", [""])[0]
    may_be_respelled = user.endswith(".0")  # 13001.0 may be 13001
    return None if may_be_respelled or fields.keys() & {"cart", "among"} else user
