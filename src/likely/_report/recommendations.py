"""The page about a recommender."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likely._report.page import Picture, rendered, svg
from likely.data.batches import batches
from likely.data.table import Table, as_table
from likely.errors import LikelyWarning, counted
from likely.plot import cost, popularity, ratings
from likely.plot.neighbourhood import draw_item_map, map_of
from likely.plot.recommending import draw_quality
from likely.recommend.csr import among, pair_keys
from likely.recommend.evaluation.splitting import split
from likely.recommend.inputs.attributes import Attributes
from likely.recommend.inputs.events import is_matrix
from likely.recommend.query.requests import later_columns, later_events
from likely.recommend.query.similar import SIMILAR_SOURCES, similar_items
from likely.recommend.recommender import Recommender
from likely.recommend.state import RecommenderState
from likely.recommend.summary import compared, verdict

_HISTORY, _LIST, _SIMILAR = 8, 5, 5
_ROWS_FOR_A_GLANCE, _USERS_FOR_COVERAGE, _ITEMS_ON_THE_MAP = 2000, 500, 300


class Customer(NamedTuple):
    id: Any
    entries: int
    history: list[tuple[str, float]]  # the best liked first
    offers: list[tuple[str, str]]  # each with its reason


def _has_learned_from(state: RecommenderState, source: Any) -> bool:
    """By a glance at some of its rows."""
    if not is_matrix(source):
        table = next(batches(source, learned=state.origin.spellings, size=2**20))
        source = table.take(slice(None, None, table.height // _ROWS_FOR_A_GLANCE + 1))
    events = later_events(state, source)
    step = len(events.users) // _ROWS_FOR_A_GLANCE + 1
    users = state.users.find(events.user_ids)[events.users[::step]]
    items = state.items.find(events.item_ids)[events.items[::step]]
    known = (users >= 0) & (items >= 0)
    asked = pair_keys(np.arange(known.sum()), items[known])
    return bool(2 * among(asked, state.history.take(users[known]).rated.keys()).sum() > len(users))


def _listing(attributes: Attributes | None, ids: pl.Series) -> pl.DataFrame | None:
    if attributes is None:
        return None
    return pl.DataFrame([ids.alias(attributes.key), *attributes.frame]).filter(attributes.listed)


def _trial(recommender: Recommender, source: Any) -> dict[str, Any] | None:
    """Fit the same kind of model to most of each user's interactions, and test on the rest."""
    state, columns = recommender._fitted, dict[str, Any]()
    if not is_matrix(source):
        source = as_table(source, learned=state.origin.spellings)
        columns = {k: v or "" for k, v in later_columns(state, source, True)._asdict().items()}
    train, held_out = split(source, random_state=recommender.random_state, **columns)
    if not held_out.shape[0] or not getattr(held_out, "nnz", True):
        return None
    trial = Recommender(**recommender.get_params())
    trial.set_params(**columns, implicit=state.scale.implicit)
    items = _listing(state.item_attributes, state.items.values)
    with warnings.catch_warnings(action="ignore", category=LikelyWarning):  # said at the real fit
        return trial.fit(
            train, items, _listing(state.user_attributes, state.users.values)
        ).evaluate(held_out)


def _tested(recommender: Recommender, source: Any) -> tuple[dict[str, Any] | None, str]:
    """The figures, and how they came about."""
    state = recommender._fitted
    if source is not None and not _has_learned_from(state, source):
        return recommender.evaluate(source), "The model has not learned from these interactions."
    found = state.evaluation or (None if source is None else _trial(recommender, source))
    which = "the latest" if state.origin.columns[3] else "a random"
    return found, f"A trial model was fitted without {which} fifth of each user's items."


def _verdict(state: RecommenderState, found: dict[str, Any] | None) -> list[str]:
    if not found or not found["users"]:
        return [
            f"The model knows {counted(len(state.users), 'user')} and "
            f"{counted(len(state.items), 'item')}.",
            "Its lists have not been tested on likes that it had not seen.",
        ]
    return [
        f"The lists are {compared(found['hit_rate_gain_interval'], found['users'])} the "
        "bestsellers.",
        f"In a test, {found['hit_rate']:.1%} of {counted(found['users'], 'user')} had something "
        f"that they really liked in their top {found['n']}, against "
        f"{found['popular_hit_rate']:.1%} with bestsellers.",
    ]


def _lists(recommender: Recommender, users: np.ndarray, n: int) -> pl.DataFrame:
    ids = recommender._fitted.users.values.gather(users)
    return pl.concat(recommender.recommend_in_batches(ids, n))


def _customers(recommender: Recommender) -> Iterator[Customer]:
    """Chosen by the length of their history alone, so that they are not the best cases."""
    state, labels = recommender._fitted, recommender._answerers()[1].labels
    order = np.argsort(np.diff(state.history.fitted.indptr), kind="stable")
    for user in dict.fromkeys(order[(np.array([0.15, 0.5, 0.85]) * len(order)).astype(int)]):
        users = np.array([user], np.int32)
        pairs, offers = state.history.take(users), _lists(recommender, users, _LIST)
        best = np.argsort(-pairs.values, kind="stable")[:_HISTORY]
        history = zip(labels.gather(pairs.items[best]), pairs.values[best].tolist(), strict=True)
        reasons = [
            f"because of {because}" if because else "popular" if source == "popular" else ""
            for because, source in offers.select("because", "source").rows()
        ]
        names = labels.gather(state.items.find(offers["item"]))
        yield Customer(
            state.users.values[int(user)],
            len(pairs.items),
            [*history],
            [*zip(names, reasons, strict=True)],
        )


def _similar(recommender: Recommender) -> Iterator[dict[str, Any]]:
    """For the bestseller, and for items further and further down."""
    state, (ranker, presenter) = recommender._fitted, recommender._answerers()
    order = np.argsort(-state.counts, kind="stable")[: state.fitted_items]
    for rank in dict.fromkeys(int(share * min(len(order), 2000)) for share in (0, 0.02, 0.15)):
        items, _, sources = similar_items(
            ranker, item := int(order[rank]), _SIMILAR, ranker.shelf()
        )
        kinds = [SIMILAR_SOURCES[source] for source in sources]
        if len(items):
            yield {
                "name": presenter.labels[item],
                "users": int(state.counts[item]),
                "others": [*zip(presenter.labels.gather(items), kinds, strict=True)],
            }


def _coverage(recommender: Recommender) -> dict[str, Any] | None:
    """Where the places in the lists of some users go, beside where the interactions went."""
    state = recommender._fitted
    users = np.random.default_rng(0).permutation(len(state.users))[:_USERS_FOR_COVERAGE]
    if not len(shown := state.items.find(_lists(recommender, users, 10)["item"])):
        return None
    order = np.argsort(-state.counts, kind="stable")
    ends = sorted({max(1, round(share * len(order))) for share in (0.01, 0.1, 0.5, 1)})
    places = np.bincount(shown, minlength=len(order))
    bands = [
        {
            "first": first + 1,
            "last": last,
            "interactions": state.counts[order[first:last]].sum() / state.counts.sum(),
            "places": places[order[first:last]].sum() / len(shown),
        }
        for first, last in zip([0, *ends], ends, strict=False)
    ]
    return {"users": len(users), "items": int((places > 0).sum()), "of": len(order), "bands": bands}


def _data_pictures(recommender: Recommender) -> Iterator[Picture]:
    state = recommender._fitted
    if state.scale.lowest < state.scale.highest:
        title = "Counts" if state.scale.implicit else "Ratings"
        like = "" if state.scale.implicit else f"{state.scale.mean:.2f} or more counts as a like."
        yield Picture(title, svg(lambda ax: ratings(recommender, ax=ax), 2.4), like)
    top = np.sort(state.counts)[::-1][: max(1, len(state.counts) // 10)]
    yield Picture(
        "Popularity",
        svg(lambda ax: popularity(recommender, ax=ax), 2.4),
        f"The top tenth of the items has {top.sum() / state.counts.sum():.0%} of the interactions.",
    )
    if len(state.costs) > 1:
        caption = "A curve that still falls at its end would gain from more iterations."
        caption = "The error of each draw of the factors." if state.model == "auto" else caption
        yield Picture("Learning", svg(lambda ax: cost(recommender, ax=ax), 2.4), caption)


def recommender_page(recommender: Recommender, table: Any) -> str:
    state = recommender._fitted
    if isinstance(table, str | os.PathLike) and os.fspath(table) == "-":
        table = as_table(table, learned=state.origin.spellings)  # it can be read only once
    found, how = _tested(recommender, table)
    name = table.name if isinstance(table, Table) and table.name != Table.name else table
    tested, item_map = found and found["users"], map_of(recommender, _ITEMS_ON_THE_MAP)
    told = verdict(state.evaluation).splitlines() if state.evaluation else []
    summary = recommender.summary().splitlines()
    return rendered(
        "recommendations.html",
        source=Path(name).name if isinstance(name, str | os.PathLike) else None,
        verdict=_verdict(state, found),
        notes=[],
        found=found,
        how=how,
        quality=found and tested and svg(lambda ax: draw_quality(ax, found), 2.7, 4.2),
        implicit=state.scale.implicit,
        shows_values=state.scale.lowest < state.scale.highest,
        customers=list(_customers(recommender)),
        similar=list(_similar(recommender)),
        maps=item_map
        and [
            svg(lambda ax: draw_item_map(ax, item_map), *size) for size in ((5.6, 9.5), (4.6, 3.7))
        ],
        coverage=_coverage(recommender),
        pictures=list(_data_pictures(recommender)),
        summary=summary[: summary.index(told[0])] if told and told[0] in summary else summary,
    )
