"""What each route asks of a model, and its reply as JSON."""

import json
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from likely.anomaly.single_row import annotated_row
from likely.data.cells.categories import as_text
from likely.errors import LikelyError, LikelyWarning
from likely.recommend.single_list import list_as_json
from likely.server import requests
from likely.server.requests import Asked, id_of, ids_of, list_options
from likely.server.settings import MAX_BODY_BYTES

Route = Callable[[Any, Asked], "Answer"]

_FILTERS = ("n", "where", "exclude", "among")
_LIST_OPTIONS = (*_FILTERS, "repeat", "cart", "at_most", "new_share")
_compact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_notes = threading.local()


class Answer(NamedTuple):
    rows: pl.DataFrame | str  # text is JSON already
    counts: dict[str, int]  # for /metrics
    id_columns: tuple[str, ...] = ("user", "item")


def score(model: Any, asked: Asked) -> Answer:
    if (row := requests.only_row(asked)) and (ordinary := annotated_row(model, row)):
        return Answer(_compact_json([ordinary]), {"rows_scored": 1})
    frame = model.annotate(requests.table_of(asked, model.n_features_in_))
    flagged = frame.get_column("is_anomaly").sum()
    return Answer(frame, {"rows_scored": frame.height, "rows_flagged": flagged}, ())


def _lists(frame: pl.DataFrame, asked_for: int) -> Answer:
    """A list is a fallback if its first item is only a popular one."""
    sources = frame.get_column("source")
    if asked_for == 1:
        fallbacks = int(frame.height > 0 and sources[0] == "popular")
    else:
        fallbacks = int(((sources == "popular") & (frame["rank"] == 1)).sum())
    return Answer(frame, {"lists": asked_for, "fallback_lists": fallbacks})


def _for_user(model: Any, fields: dict[str, Any], options: dict[str, Any]) -> Answer:
    user = id_of("user", fields.get("user"))
    if found := list_as_json(model, user, **options):
        return Answer(found[0], {"lists": 1, "fallback_lists": found[1]})
    return _lists(model.recommend(user, **options), 1)


def _for_cart(model: Any, options: dict[str, Any]) -> Answer:
    return _lists(model.recommend_for(options.pop("cart"), **options), 1)


def recommend(model: Any, asked: Asked) -> Answer:
    fields = requests.query_fields(asked, ("user", *_LIST_OPTIONS))
    options = list_options(fields)
    if "cart" in fields and "user" not in fields:
        return _for_cart(model, options)
    return _for_user(model, fields, options)


def recommend_posted(model: Any, asked: Asked) -> Answer:
    fields = requests.body_fields(asked, ("rated", "user", "users", *_LIST_OPTIONS))
    options, subjects = list_options(fields), fields.keys() & {"rated", "user", "users"}
    if not subjects and "cart" in fields:
        return _for_cart(model, options)
    if len(subjects) != 1 or fields.keys() >= {"rated", "cart"}:
        raise LikelyError(
            'Give either "rated", as in {"0451": 5}; or a "user", a list of "users" or a "cart".'
        )
    if "rated" in fields:
        return _lists(model.recommend_for(requests.rated_of(fields["rated"]), **options), 1)
    if "user" in fields:
        return _for_user(model, fields, options)
    users = ids_of("users", fields["users"])
    requests.check_size(len(users) * options["n"])
    if sum(map(len, users)) * options["n"] > MAX_BODY_BYTES:  # each row repeats its user's id
        raise LikelyError("The ids in users are too long. Check them, or split the request.")
    return _lists(model.recommend(users, **options), len(set(users)))


def similar(model: Any, asked: Asked) -> Answer:
    fields = requests.query_fields(asked, ("item", *_FILTERS))
    return Answer(
        model.similar_items(id_of("item", fields.get("item")), **list_options(fields)), {}
    )


def predict(model: Any, asked: Asked) -> Answer:
    if not (pairs := requests.table_of(asked, 2)).height:
        return Answer(pl.DataFrame(), {})
    fitted = model.columns_
    return Answer(model.annotate(pairs), {}, ("user", "item", fitted["user"], fitted["item"]))


def keep_warnings_for_replies() -> None:
    """They quote users' data, so they go to the caller and never to the log."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if not issubclass(category, LikelyWarning):
            show_other(message, category, *rest, **named)
        elif (said := getattr(_notes, "said", None)) is not None:
            said.append(str(message))

    warnings.simplefilter("always", LikelyWarning)
    warnings.showwarning = show


class notes_into:  # a class, since `contextmanager` would cost each request a microsecond or two
    """Within the block, this thread's warnings are added to a list."""

    def __init__(self, notes: list[str]) -> None:
        self._notes = notes

    def __enter__(self) -> None:
        self._outer, _notes.said = getattr(_notes, "said", None), self._notes

    def __exit__(self, kind: type | None, *rest: object) -> None:
        _notes.said = self._outer
        if kind is RecursionError:
            raise LikelyError("A value is nested too deeply. Give plain values.") from None


def _frame_as_json(frame: pl.DataFrame, id_columns: tuple[str, ...]) -> str:
    for name in id_columns:
        cells = frame.get_column(name, default=None) if name else None
        if cells is not None and cells.dtype != pl.String:
            frame = frame.clone().replace_column(frame.get_column_index(name), as_text(cells))
    return frame.write_json()


def reply(route: Route, model: Any, asked: Asked) -> tuple[bytes, dict[str, int]]:
    """`{"rows": [...]}`, with `notes` if anything was skipped or guessed; and what to count."""
    with notes_into(notes := list[str]()):
        rows, counts, id_columns = route(model, asked)
    text = rows if isinstance(rows, str) else _frame_as_json(rows, id_columns)
    rest = f',"notes":{json.dumps(list(dict.fromkeys(notes)))}' if notes else ""
    return f'{{"rows":{text}{rest}}}'.encode(), counts
