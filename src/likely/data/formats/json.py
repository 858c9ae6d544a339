"""JSON lines, and JSON documents that hold a table."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from likely.data.formats.sheet import Sheet
from likely.data.frames.sources import RecordSource, numbered_columns
from likely.data.options import BadLine, check_width
from likely.errors import LikelyError


def is_json(data: bytes) -> bool:
    start = b"".join(data[:256].split())
    return start.startswith((b'{"', b"[{", b"{}", b"[]", b"[["))


def _record_sheet(records: list[Any], lines: list[int], name: str, unit: str) -> Sheet:
    for record, line in zip(records, lines, strict=True):
        if not isinstance(record, dict):
            raise BadLine(f'{name}, {unit} {line} is not a row. Write it as {{"a": 1}}.')
    cells = RecordSource(records)
    frame = cells.frame if cells.columns else pl.DataFrame(height=len(records))
    return Sheet(frame, np.array(lines, np.intp), unit=unit, from_text=False, records=True)


def read_json_lines(data: bytes, name: str, first_line: int = 1) -> Sheet:
    if len(data) > 2**16:
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_ndjson(data, infer_schema_length=None)
            while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
                frame = frame.unnest(nested, separator=".")
            if frame.height == data.count(b"\n") + (not data.endswith(b"\n")):
                check_width(frame.width, name)
                lines = np.arange(first_line, first_line + frame.height)
                return Sheet(frame, lines, from_text=False, records=True)
    records, numbers = [], []
    for number, line in enumerate(data.split(b"\n"), first_line):
        if line.strip():
            try:
                records.append(json.loads(line))
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "it cannot be parsed")
                raise BadLine(
                    f"{name}, line {number} is not valid JSON ({cause}). Correct or remove it."
                ) from error
            numbers.append(number)
    return _record_sheet(records, numbers, name, "line")


def _records_in(document: dict[str, Any]) -> list[Any]:
    """The rows of an object: its one list of objects, or a table as pandas writes it."""
    values = list(document.values())
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list):
        return _named([names, *rows])
    lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(lists) == 1:
        return lists[0]
    if values and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        return _named([list(document), *map(list, zip(*values, strict=True))])
    if values and all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
        if all(key.isdecimal() for key in document):
            return values
        return [{name: cells[key] for name, cells in document.items()} for key in values[0]]
    return [document]


def _named(rows: list[Any]) -> list[Any]:
    """Lists under the names in the first. What does not fit is left as it is, to be refused."""
    names = list(map(str, rows[0]))
    return [
        dict(zip(names, row, strict=True)) if type(row) is list and len(row) == len(names) else row
        for row in rows[1:]
    ]


def read_json(data: bytes, name: str) -> Sheet:
    """One document, or one object on each line."""
    start = data[: 2**16].lstrip()
    if start.startswith(b"{") and (b"}\n{" in start or b"}\r\n{" in start):
        return read_json_lines(data, name)
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        if start.startswith(b"{") and b"\n{" in data:
            return read_json_lines(data, name)
        raise LikelyError(f"{name} is not valid JSON: {error}. Correct it.") from error
    if isinstance(document, dict):
        document = _records_in(document)
    elif document and isinstance(document[0], list):
        named = all(isinstance(cell, str) for cell in document[0])
        document = _named(document if named else [numbered_columns(len(document[0])), *document])
    return _record_sheet(document, list(range(1, len(document) + 1)), name, "record")
