"""Changes of the catalogue. A key that a row lacks is a cell that stays as it is."""

from collections import defaultdict
from typing import Any

from likely.data.ids import ids_in
from likely.data.names import folded
from likely.data.table import Table, as_table
from likely.errors import LikelyError
from likely.server.requests import (
    Asked,
    check_flat,
    check_size,
    id_of,
    is_json,
    json_rows,
    reading_of,
    table_of,
)

_MOST_SHAPES = 32  # each set of keys is an update of its own


def _key(names: list[str], keys: list[str], place: str) -> str:
    for key in map(folded, keys):
        if found := [name for name in names if folded(name) == key]:
            return found[0]
    raise LikelyError(f"{place} has no {keys[0]}. Give each item's id under that name.")


def _json_tables(asked: Asked, keys: list[str]) -> list[Table]:
    rows = json_rows(asked.body)
    check_size(len(rows))
    check_flat(rows, nested=(dict,))  # a list may hold an item's tags
    changes = defaultdict[str, dict[str, Any]](dict)
    for number, row in enumerate(rows):
        key = keys[0] if keys[0] in row else _key(list(row), keys, f"row {number}")
        item = id_of(f"row {number}: {key}", row.pop(key))
        changes[item] |= row | {keys[0]: item}
    shapes = defaultdict[frozenset[str], list[dict[str, Any]]](list)
    for change in changes.values():
        shapes[frozenset(change)].append(change)
    if len(shapes) > _MOST_SHAPES:
        raise LikelyError(
            f"The rows have {len(shapes):,} different sets of keys, and the limit is "
            f"{_MOST_SHAPES}. Split the request."
        )
    check_size(len(rows), max(map(len, shapes), default=1))
    return [as_table(same, **reading_of(asked)) for same in shapes.values()]


def item_tables(asked: Asked, keys: list[str]) -> list[tuple[Table, str]]:
    """Tables for `update`, each with its column of ids. `keys` are the names that it may have."""
    tables = _json_tables(asked, keys) if is_json(asked) else [table_of(asked, 1)]
    keyed = [(table, _key(list(table.columns), keys, "The header")) for table in tables]
    for table, key in keyed:
        if len(blank := ids_in(table, key).is_null().arg_true()):
            place = "A row" if is_json(asked) else table.place(blank[0])
            raise LikelyError(f"{place} has a blank {key}, or a word for none. Give the item's id.")
    return [(table, key) for table, key in keyed if table.height]
