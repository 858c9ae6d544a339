"""What each route asks of a model, and its reply as JSON."""

import json
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from likely.data.cells.categories import as_text
from likely.errors import LikelyError, LikelyWarning
from likely.server import requests
from likely.server.requests import Asked, id_of, ids_of, list_options
from likely.server.settings import MAX_BODY_BYTES

Route = Callable[[Any, Asked], "Answer"]

_SHELF = ("n", "where", "exclude", "among")
_notes = threading.local()


class Answer(NamedTuple):
    frame: pl.DataFrame
    counts: dict[str, int]  # for /metrics
    id_columns: tuple[str, ...] = ("user", "item")


def score(model: Any, asked: Asked) -> Answer:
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


def recommend(model: Any, asked: Asked) -> Answer:
    fields = requests.query_fields(asked, ("user", *_SHELF, "repeat"))
    return _lists(model.recommend(id_of("user", fields.get("user")), **list_options(fields)), 1)


def recommend_posted(model: Any, asked: Asked) -> Answer:
    fields = requests.body_fields(asked, ("rated", "users", *_SHELF, "repeat"))
    options = list_options(fields)
    if ("rated" in fields) == ("users" in fields):
        raise LikelyError('Give either "rated", as in {"0451": 5}, or a list of "users".')
    if "rated" in fields:
        return _lists(model.recommend_for(requests.rated_of(fields["rated"]), **options), 1)
    users = ids_of("users", fields["users"])
    requests.check_size(len(users) * options["n"])
    if sum(map(len, users)) * options["n"] > MAX_BODY_BYTES:  # each row repeats its user's id
        raise LikelyError("The ids in users are too long. Check them, or split the request.")
    return _lists(model.recommend(users, **options), len(set(users)))


def similar(model: Any, asked: Asked) -> Answer:
    fields = requests.query_fields(asked, ("item", *_SHELF))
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


def reply(route: Route, model: Any, asked: Asked) -> tuple[bytes, dict[str, int]]:
    """`{"rows": [...]}`, with `notes` if anything was skipped or guessed; and what to count."""
    notes = _notes.said = list[str]()
    try:
        frame, counts, id_columns = route(model, asked)
    except RecursionError:
        raise LikelyError("A value is nested too deeply. Give plain values.") from None
    finally:
        _notes.said = None
    for name in id_columns:
        cells = frame.get_column(name, default=None) if name else None
        if cells is not None and cells.dtype != pl.String:
            frame = frame.clone().replace_column(frame.get_column_index(name), as_text(cells))
    rest = f',"notes":{json.dumps(list(dict.fromkeys(notes)))}' if notes else ""
    return f'{{"rows":{frame.write_json()}{rest}}}'.encode(), counts
