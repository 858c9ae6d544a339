"""From a request's bytes to the arguments of a Python call, within the limits.

Nothing that leaves here is a bare string where Python takes a table, for that would be a path.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from likely.data.formats.csv import DelimitedReader
from likely.data.formats.encoding import count_byte, plain_text
from likely.data.options import Reading
from likely.data.table import Table, as_table
from likely.errors import LikelyError, listed
from likely.server.settings import MAX_CELLS, MAX_IDS, MAX_N, MAX_ROWS, RefusalError

_BODY = "the request"
_SHOWN_LENGTH = 60  # of a value that a message quotes
_LONG_JSON = 2**16  # bytes that take about a millisecond to parse
_LISTS = ("exclude", "among", "users")
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
READING_FIELDS = ("separator", "decimal", "day_first")


class Asked(NamedTuple):
    query: bytes
    body: bytes
    content_type: str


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
        if name not in _LISTS and len(values) > 1:
            raise LikelyError(f"The query has {name} more than once. Give one.")
        fields[name] = value = values if name in _LISTS else values[0]
        if name == "n" and values[0].isdecimal() and len(value) < 20:
            fields[name] = int(values[0])
        elif name in ("repeat", "day_first"):
            fields[name] = _TRUTHS.get(values[0].lower(), value)
    return fields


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


def list_options(fields: Mapping[str, Any]) -> dict[str, Any]:
    """`n`, `where`, `exclude`, `among` and `repeat`, as far as they are given."""
    options = {name: ids_of(name, fields[name]) for name in ("exclude", "among") if name in fields}
    n, where = fields.get("n", 10), fields.get("where")
    if type(n) is not int or not 0 <= n <= MAX_N:
        raise LikelyError(f"n is {_shown(n)}. Give a whole number from 0 to {MAX_N:,}.")
    if where is not None and not isinstance(where, str):
        raise LikelyError(f"where is {_shown(where)}. Give text, such as 'price < 50'.")
    repeat = {"repeat": _flag("repeat", fields["repeat"])} if "repeat" in fields else {}
    return {"n": n, "where": where or None, **options, **repeat}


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


def table_of(asked: Asked, width: int) -> Table:
    """`{"rows": [...]}` or CSV, for a model that reads `width` columns."""
    options = query_fields(asked, READING_FIELDS)
    if "day_first" in options:
        _flag("day_first", options["day_first"])
    # curl calls both a form unless it is told otherwise, so the content decides too.
    looks_like_json = asked.body[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
    if "csv" in asked.content_type or not (looks_like_json or "json" in asked.content_type):
        return _csv_table(asked, Reading(**options), width)
    fields = _json(asked.body)
    rows = fields.get("rows") if isinstance(fields, dict) else None
    if not isinstance(rows, list) or not all(type(row) is dict for row in rows):
        raise LikelyError('The body has no list of rows. Write it as {"rows": [{"name": 1}]}.')
    _check_fields(fields, ("rows",))
    check_size(len(rows), width)
    table = as_table(rows, **options)
    check_size(len(rows), len(table.columns))
    return table
