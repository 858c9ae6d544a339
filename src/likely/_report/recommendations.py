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
from likely.recommend.inspection import Inspection, Recommender, verdict

_HISTORY, _LIST, _AGAIN, _SIMILAR, _RISING = (
    8,
    5,
    3,
    5,
    8,
)  # lines that fit beside each other on a phone's screen
_USERS_FOR_COVERAGE, _ITEMS_ON_THE_MAP = 500, 300
_HISTORY_QUANTILES = (0.15, 0.5, 0.85)  # a short, a usual and a long history
_POPULARITY_QUANTILES, _WELL_KNOWN_ITEMS = (0, 0.02, 0.15), 2000  # items that a reader knows
_CONTENDERS = {  # by the prefix of their figures
    "": "This model",
    "popular_": "Best\N{SOFT HYPHEN}sellers",
    "all_time_": "Of all time",
    "own_": "Own most bought",
}
_POPULARITY_BANDS = (0.01, 0.1, 0.5, 1)


class Customer(NamedTuple):
    name: Any
    entries: int
    history: list[tuple[str, float]]  # the best liked first
    offers: list[tuple[str, str]]  # each with its reason
    again: list[tuple[str, str]]


class Comparison(NamedTuple):
    title: str
    found: dict[str, Any]
    contenders: dict[str, str]  # by the prefix of their figures
    caption: str


def _tested(
    recommender: Recommender, seen: Inspection, source: Any
) -> tuple[dict[str, Any] | None, str]:
    """The figures, and how they came about."""
    if source is not None and not seen.has_learned_from(source):
        found: dict[str, Any] | None = seen.test_on(source)
        whose = "The model has not learned from these interactions."
    else:
        found = seen.evaluation or (None if source is None else seen.trial(source))
        whose = "A trial model gave the figures; this one has learned from everything."
    return found, f"{verdict.method(found)} {whose}" if found else ""


def _comparisons(found: dict[str, Any] | None) -> Iterator[Comparison]:
    again = (found or {}).get("with_repeats")
    for title, part in (("New items" if again else "Lists", found), ("With repeats", again)):
        if part and part["users"]:
            prefix, rival = verdict.rivals(part)[0]
            low, high = (100 * end for end in verdict.gain_interval(part, prefix))
            shown = {"", *dict(verdict.rivals(part))}
            contenders = {key: name for key, name in _CONTENDERS.items() if key in shown}
            caption = (
                f"Of {counted(part['users'], 'list')}. The gain in hits over {rival} is {low:.1f} "
                f"to {high:.1f} points, with 95% confidence."
            )
            yield Comparison(title, part, contenders, caption)


def _standing(found: dict[str, Any]) -> tuple[str, str]:
    """Against the stronger baseline: in words, and in figures."""
    prefix, rival = verdict.rivals(found)[0]
    compared = verdict.compared(verdict.gain_interval(found, prefix), found["users"])
    return f"{compared} {rival}", f"against {found[f'{prefix}hit_rate']:.1%}"


def _headline(recommender: Recommender, found: dict[str, Any] | None) -> list[str]:
    if not found or not found["users"]:
        return [
            f"The model knows {counted(len(recommender.user_ids_), 'user')} and "
            f"{counted(len(recommender.item_ids_), 'item')}.",
            "Its lists have not been tested on new items that it had not seen taken.",
        ]
    standing, against = _standing(found)
    detail = (
        f"In a test, {found['hit_rate']:.1%} of {counted(found['users'], 'list')} had a new item "
        f"in the top {found['n']} that the customer went on to "
        f"{'take' if recommender.implicit_ else 'like'}, {against}."
    )
    if again := found.get("with_repeats"):
        with_repeats, against = _standing(again)
        detail += f" With repeats they are {with_repeats}: {again['hit_rate']:.1%} {against}."
    return [f"The lists are {standing}.", detail]


def _offers(seen: Inspection, lists: pl.DataFrame) -> list[tuple[str, str]]:
    return [*zip(seen.names(lists["item"]), lists["why"].fill_null(""), strict=True)]


def _customers(
    recommender: Recommender, seen: Inspection, with_ids: bool, buy_again: bool
) -> Iterator[Customer]:
    """Chosen by the length of their history alone, so that they are not the best cases."""
    users = seen.users
    chosen = dict.fromkeys(users[int(share * len(users))] for share in _HISTORY_QUANTILES)
    for user, letter in zip(chosen, "ABC", strict=False):
        history, again = seen.history(user), []
        if buy_again:
            again = _offers(seen, recommender.recommend(user, _AGAIN, repeat="only"))
        offers = _offers(seen, recommender.recommend(user, _LIST))
        name = user if with_ids else letter
        yield Customer(name, history.height, history.head(_HISTORY).rows(), offers, again)


def _carts(recommender: Recommender, seen: Inspection) -> Iterator[tuple[str, list[str]]]:
    """Made of what sells now, so that none is a real customer's."""
    selling = recommender.recommend_for([], _WELL_KNOWN_ITEMS)["item"]
    for rank in dict.fromkeys(int(share * len(selling)) for share in _POPULARITY_QUANTILES):
        if len(cart := selling.slice(rank, 1)):
            offers = recommender.recommend_for(cart, _LIST)["item"]
            yield seen.names(cart)[0], seen.names(offers).to_list()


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
        like = "" if implicit else f"{seen.lowest_like:.4g} or more counts as a like."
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


def recommender_page(recommender: Recommender, table: Any, with_ids: bool) -> str:
    recommender = copy.copy(recommender).set_output("polars")
    seen = Inspection(recommender)
    table, name = seen.opened(table)
    found, how = _tested(recommender, seen, table)
    tested, item_map = found and found["users"], map_of(seen, _ITEMS_ON_THE_MAP)
    has_carts = recommender.model == "auto" and bool(recommender.columns_["order"])
    buy_again = bool(found and "with_repeats" in found)
    return rendered(
        "recommendations.html",
        source=name,
        verdict=_headline(recommender, found),
        notes=[],
        found=found,
        how=how,
        tests=list(_comparisons(found)),
        rising=seen.rising(_RISING),
        carts=list(_carts(recommender, seen)) if has_carts else [],
        quality=found and tested and svg(lambda ax: draw_quality(ax, found), 2.7, 4.2),
        implicit=recommender.implicit_,
        shows_values=seen.values_differ,
        customers=list(_customers(recommender, seen, with_ids, buy_again)),
        similar=list(_similar(recommender, seen)),
        maps=item_map
        and [
            svg(lambda ax: draw_item_map(ax, item_map), *size) for size in ((5.6, 9.5), (4.6, 3.7))
        ],
        coverage=_coverage(recommender, seen),
        pictures=list(_data_pictures(recommender, seen)),
        summary=seen.description,
    )
