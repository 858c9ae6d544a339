"""From a request to the events of a write, and from writes back to a table.

A write holds its events as JSON Lines, by role.
"""

import asyncio
import json
import time
from collections.abc import Sequence

import polars as pl

from likely.recommend.ledger import SCHEMA, Ledger
from likely.server.requests import Asked, check_size, is_json, json_rows, table_of
from likely.server.writes.journal import Entry, Key, Write, listing

EVENTS, ITEMS, FORGET = "events", "items", "forget"  # the kinds of write, as a journal has them
_WIDTH = 2  # an event has a user and an item at the least
_LONGEST_PLAIN = 2**18  # bytes; parsing them holds the event loop for two or three milliseconds
_ROWS_IN_A_TURN = 20  # a tenth of a millisecond
_line = json.JSONEncoder(separators=(",", ":")).encode


def _now() -> int:
    return time.time_ns() // 1000


def write_of(events: pl.DataFrame, key: Key | None) -> Write:
    filled = events.select(name for name in SCHEMA if events[name].count())
    users = listing(events["user"].drop_nulls().unique().to_list())
    return Write(EVENTS, filled.write_ndjson().encode(), users, key)


def checked_write(ledger: Ledger, asked: Asked, key: Key | None) -> Write:
    if not (table := table_of(asked, _WIDTH, flat=True)).height:
        return Write(EVENTS, b"", "", key)
    return write_of(ledger.checked(table, _now()), key)


async def plain_write(ledger: Ledger, asked: Asked, key: Key | None) -> Write | None:
    """For rows of JSON, unless one needs a closer look.

    It runs on the event loop and gives way often. On a thread, it would hold a list up at each of
    the dozen times that the list asks for the interpreter again.
    """
    if asked.query or len(asked.body) > _LONGEST_PLAIN or not is_json(asked):
        return None
    now, lines, users = _now(), list[str](), list[str]()
    check_size(len(rows := json_rows(asked.body)), _WIDTH)
    for number, row in enumerate(rows, 1):
        # Lines of one order complete each other where one lacks a key.
        if row.keys() != rows[0].keys() or (event := ledger.plain(row, now)) is None:
            return None
        lines.append(f"{_line(event)}\n")
        users.append(event["user"])
        if number % _ROWS_IN_A_TURN == 0:
            await asyncio.sleep(0)
    return Write(EVENTS, "".join(lines).encode(), listing(users), key)


def count_of(body: bytes) -> int:
    return body.count(b"\n")


def events_of(entries: Sequence[Entry]) -> pl.DataFrame:
    if not (lines := b"".join(entry.body for entry in entries)):
        return SCHEMA.to_frame()
    return pl.read_ndjson(lines, schema=SCHEMA)


def placed_events_of(entries: Sequence[Entry]) -> pl.DataFrame:
    """With each event's `position`, and the second `at` which it came."""
    entries = [entry for entry in entries if entry.kind == EVENTS]
    places = pl.DataFrame(
        [(entry.position, int(entry.at), count_of(entry.body)) for entry in entries],
        {"position": pl.Int64, "at": pl.Int64, "count": pl.Int64},
        orient="row",
    ).filter(pl.col("count") > 0)
    places = places.select(pl.col("position", "at").repeat_by("count").explode())
    return events_of(entries).hstack(places)
