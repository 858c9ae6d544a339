"""The page about a recommender."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likely._report.page import Picture, rendered, svg
from likely.errors import counted
from likely.plot import cost, popularity, ratings
from likely.plot.neighbourhood import draw_item_map, map_of
from likely.plot.recommending import draw_quality
from likely.recommend.inspection import Inspection, Recommender, compared

_HISTORY, _LIST, _SIMILAR = 8, 5, 5  # lines that fit beside each other on a phone's screen
_USERS_FOR_COVERAGE, _ITEMS_ON_THE_MAP = 500, 300
_HISTORY_QUANTILES = (0.15, 0.5, 0.85)  # a short, a usual and a long history
_POPULARITY_QUANTILES, _WELL_KNOWN_ITEMS = (0, 0.02, 0.15), 2000  # items that a reader knows
_POPULARITY_BANDS = (0.01, 0.1, 0.5, 1)


class Customer(NamedTuple):
    id: Any
    entries: int
    history: list[tuple[str, float]]  # the best liked first
    offers: list[tuple[str, str]]  # each with its reason


def _tested(
    recommender: Recommender, seen: Inspection, source: Any
) -> tuple[dict[str, Any] | None, str]:
    """The figures, and how they came about."""
    if source is not None and not seen.has_learned_from(source):
        return recommender.evaluate(source), "The model has not learned from these interactions."
    found = seen.evaluation or (None if source is None else seen.trial(source))
    which = "the latest" if recommender.columns_["time"] else "a random"
    return found, f"A trial model was fitted without {which} fifth of each user's items."


def _verdict(recommender: Recommender, found: dict[str, Any] | None) -> list[str]:
    if not found or not found["users"]:
        return [
            f"The model knows {counted(len(recommender.user_ids_), 'user')} and "
            f"{counted(len(recommender.item_ids_), 'item')}.",
            "Its lists have not been tested on likes that it had not seen.",
        ]
    standing = compared(found["hit_rate_gain_interval"], found["users"])
    return [
        f"The lists are {standing} the bestsellers.",
        f"In a test, {found['hit_rate']:.1%} of {counted(found['users'], 'user')} had something "
        f"that they really liked in their top {found['n']}, against "
        f"{found['popular_hit_rate']:.1%} with bestsellers.",
    ]


def _customers(recommender: Recommender, seen: Inspection) -> Iterator[Customer]:
    """Chosen by the length of their history alone, so that they are not the best cases."""
    users = seen.users
    for user in dict.fromkeys(users[int(share * len(users))] for share in _HISTORY_QUANTILES):
        history, offers = seen.history(user), recommender.recommend(user, _LIST)
        reasons = [
            f"because of {because}" if because else "popular" if source == "popular" else ""
            for because, source in offers.select("because", "source").rows()
        ]
        named = [*zip(seen.names(offers["item"]), reasons, strict=True)]
        yield Customer(user, history.height, history.head(_HISTORY).rows(), named)


def _similar(recommender: Recommender, seen: Inspection) -> Iterator[dict[str, Any]]:
    """For the bestseller, and for items further and further down."""
    items = seen.items.filter(pl.col("users") > 0).head(_WELL_KNOWN_ITEMS)
    for rank in dict.fromkeys(int(share * items.height) for share in _POPULARITY_QUANTILES):
        item = items.row(rank, named=True)
        if (alike := recommender.similar_items(item["item"], _SIMILAR)).height:
            yield item | {"others": [*zip(seen.names(alike["item"]), alike["source"], strict=True)]}


def _coverage(recommender: Recommender, seen: Inspection) -> dict[str, Any] | None:
    """Where the places in the lists of some users go, beside where the interactions went."""
    everyone, items = recommender.user_ids_, seen.items
    users = everyone.gather(
        np.random.default_rng(0).permutation(len(everyone))[:_USERS_FOR_COVERAGE]
    )
    if not (shown := recommender.recommend(users)).height:
        return None
    by_item = shown.group_by("item").len("places")
    items = items.join(by_item, on="item", how="left", maintain_order="left").fill_null(0)
    counts, places = items["users"].to_numpy(), items["places"].to_numpy()
    ends = sorted({max(1, round(share * items.height)) for share in _POPULARITY_BANDS})
    bands = [
        {
            "first": first + 1,
            "last": last,
            "interactions": counts[first:last].sum() / counts.sum(),
            "places": places[first:last].sum() / shown.height,
        }
        for first, last in zip([0, *ends], ends, strict=False)
    ]
    return {"users": len(users), "items": by_item.height, "of": items.height, "bands": bands}


def _data_pictures(recommender: Recommender, seen: Inspection) -> Iterator[Picture]:
    implicit, counts = recommender.implicit_, seen.items["users"].to_numpy()
    if seen.values_differ:
        like = "" if implicit else f"{seen.like_threshold:.2f} or more counts as a like."
        picture = svg(lambda ax: ratings(recommender, ax=ax), 2.4)
        yield Picture("Counts" if implicit else "Ratings", picture, like)
    top = counts[: max(1, len(counts) // 10)]
    yield Picture(
        "Popularity",
        svg(lambda ax: popularity(recommender, ax=ax), 2.4),
        f"The top tenth of the items has {top.sum() / counts.sum():.0%} of the interactions.",
    )
    if len(seen.costs) > 1:
        caption = "A curve that still falls at its end would gain from more iterations."
        if recommender.model == "auto":
            caption = "The error of each draw of the factors."
        yield Picture("Learning", svg(lambda ax: cost(recommender, ax=ax), 2.4), caption)


def recommender_page(recommender: Recommender, table: Any) -> str:
    recommender = copy.copy(recommender).set_output("polars")
    seen = Inspection(recommender)
    table, name = seen.opened(table)
    found, how = _tested(recommender, seen, table)
    tested, item_map = found and found["users"], map_of(seen, _ITEMS_ON_THE_MAP)
    return rendered(
        "recommendations.html",
        source=name,
        verdict=_verdict(recommender, found),
        notes=[],
        found=found,
        how=how,
        quality=found and tested and svg(lambda ax: draw_quality(ax, found), 2.7, 4.2),
        implicit=recommender.implicit_,
        shows_values=seen.values_differ,
        customers=list(_customers(recommender, seen)),
        similar=list(_similar(recommender, seen)),
        maps=item_map
        and [
            svg(lambda ax: draw_item_map(ax, item_map), *size) for size in ((5.6, 9.5), (4.6, 3.7))
        ],
        coverage=_coverage(recommender, seen),
        pictures=list(_data_pictures(recommender, seen)),
        summary=seen.description,
    )
