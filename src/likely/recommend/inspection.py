"""What a fitted recommender shows of itself. Plots and the report reach it through this alone."""

import dataclasses
import os
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Floats, Ints
from likely.data.batches import batches, rereadable
from likely.data.formats.files import name_of
from likely.data.table import Table
from likely.errors import LikelyError
from likely.recommend.evaluation import verdict
from likely.recommend.evaluation.baselines import RECENT_DAYS, buyers_of, end_of, purchases_of
from likely.recommend.evaluation.evaluate import evaluate_both, has_learned_from
from likely.recommend.inputs.events import DAY, are_dates
from likely.recommend.inputs.reading import is_matrix
from likely.recommend.query.lists import POPULAR
from likely.recommend.query.requests import later_events
from likely.recommend.query.similar import similar_items
from likely.recommend.recommender import Recommender
from likely.recommend.settings import checked_settings
from likely.recommend.summary import description

__all__ = ["Inspection", "Neighbours", "Recommender", "Rising", "verdict"]

_ROWS_FOR_A_GLANCE = 2000  # enough to tell "most of them" from "few of them"
_BYTES_FOR_A_GLANCE = 2**20
_STRETCHES_BEFORE = 4  # what is usual comes from so many fortnights
_CLEAR_RISE = 4  # standard deviations; among thousands of items, a few pass 3 by chance


class Neighbours(NamedTuple):
    """Links between some items, each of which is known by its place among them."""

    sources: Ints
    targets: Ints
    ranks: Ints  # from 0 for the most similar


class Rising(NamedTuple):
    days: int
    days_before: int
    items: pl.DataFrame  # name, buyers, and the usual number of them


class Inspection:
    """A view that changes nothing. It speaks in ids and names, never in row numbers."""

    def __init__(self, recommender: Recommender) -> None:
        if not isinstance(recommender, Recommender):
            raise LikelyError(f"This draws a Recommender, not a {type(recommender).__name__}.")
        answers = recommender._answers()
        self._ranker, self._state = answers.ranker, answers.ranker.state
        self._names, self._params = answers.presenter.labels, recommender.get_params()

    @property
    def description(self) -> list[str]:
        """The lines of the summary that come before its verdict."""
        return description(self._state)

    @property
    def evaluation(self) -> dict[str, Any] | None:
        return self._state.evaluation

    @property
    def costs(self) -> Floats:
        return np.array(self._state.costs)

    @property
    def values(self) -> Floats:
        """The rating or the count of each pair of a user and an item."""
        return self._state.history.take(np.arange(self._state.fitted_users)).values

    @property
    def values_differ(self) -> bool:
        return self._state.scale.lowest < self._state.scale.highest

    @property
    def lowest_like(self) -> float:
        """The lowest rating that was given and counts as a like."""
        return float(self.values[self._state.scale.likes(self.values)].min())

    @cached_property
    def items(self) -> pl.DataFrame:
        """`item`, `name` and the number of its `users`, from the most popular down."""
        state = self._state
        frame = pl.DataFrame(
            {"item": state.items.values, "name": self._names[:-1], "users": state.counts}
        )
        return frame.sort("users", descending=True, maintain_order=True)

    @property
    def users(self) -> pl.Series:
        """Those of the fit, from the shortest history to the longest."""
        lengths = np.diff(self._state.history.take(np.arange(self._state.fitted_users)).indptr)
        return self._state.users.values.gather(np.argsort(lengths, kind="stable"))

    def names(self, items: pl.Series) -> pl.Series:
        """Each item's title, or else its id."""
        return self._names.gather(self._state.items.find(items))

    def attributes(self, items: pl.Series) -> pl.DataFrame:
        """A row for each item; no columns where there is no catalogue."""
        catalogue = self._state.item_attributes
        if catalogue is None or not catalogue.frame.width:
            return pl.DataFrame()
        return catalogue.frame[self._state.items.find(items)]

    def history(self, user: Any) -> pl.DataFrame:
        """The `name` and the `value` of each of the user's items, from the highest value down."""
        pairs = self._state.history.take(self._state.users.find(pl.Series([user])))
        frame = pl.DataFrame({"name": self._names.gather(pairs.items), "value": pairs.values})
        return frame.sort("value", descending=True, maintain_order=True)

    def neighbours(self, items: pl.Series, n: int) -> Neighbours:
        """From each of these items to the `n` among them that are most like it."""
        numbers, allowed = self._state.items.find(items), self._ranker.eligible(among=items)
        places = np.zeros(len(self._state.items), int)
        places[numbers] = np.arange(len(numbers))
        found = (similar_items(self._ranker, item, n, allowed) for item in numbers.tolist())
        targets = [places[near[sources != POPULAR]] for near, _, sources in found]
        lengths = [len(near) for near in targets]
        return Neighbours(
            np.repeat(np.arange(len(numbers)), lengths),
            np.concatenate(targets),
            np.concatenate([np.arange(length) for length in lengths]),
        )

    def rising(self, n: int) -> Rising | None:
        """The items whose share of the buyers has most clearly grown; None if none has."""
        bought, count = purchases_of(self._state), len(self._state.items)
        if bought.times is None or not are_dates(bought.times):
            return None
        stretch = (end_of(bought.times) - bought.times.clip(0)) // (RECENT_DAYS * DAY)
        buyers = np.zeros((1 + _STRETCHES_BEFORE, count))
        for back, row in enumerate(buyers):
            row += buyers_of(bought, stretch == back, count)
        recent, before = buyers[0], buyers[1:].sum(axis=0)
        usual = before * recent.sum() / max(before.sum(), 1)
        rise = 2 * (np.sqrt(recent) - np.sqrt(usual + 1))  # the root of a count has a spread of 1/2
        if not before.any() or not len(best := np.flatnonzero(rise >= _CLEAR_RISE)):
            return None
        best = best[np.argsort(-rise[best], kind="stable")[:n]]
        columns = {"name": self._names.gather(best), "buyers": recent[best].astype(int)}
        frame = pl.DataFrame(columns | {"usual": usual[best]})
        return Rising(RECENT_DAYS, _STRETCHES_BEFORE * RECENT_DAYS, frame)

    def opened(self, source: Any) -> tuple[Any, str | None]:
        """Interactions that can be read more than once, and the name of their file, if any."""
        source = rereadable(source, self._state.origin.formats)
        name = source.name if isinstance(source, Table) and source.name != Table.name else source
        return source, name_of(os.fspath(name)) if isinstance(name, str | os.PathLike) else None

    def has_learned_from(self, source: Any) -> bool:
        """Whether the model holds most of these interactions, by a glance at some."""
        state = self._state
        if not is_matrix(source):
            table = next(batches(source, formats=state.origin.formats, size=_BYTES_FOR_A_GLANCE))
            source = table.take(slice(None, None, table.height // _ROWS_FOR_A_GLANCE + 1))
        return has_learned_from(state, later_events(state, source))

    def test_on(self, source: Any) -> dict[str, Any]:
        """The figures of `evaluate`, with those for repeats as a fit's verdict has them."""
        events = later_events(self._state, source)
        return evaluate_both(self._ranker, events, self._params["n_jobs"])

    def trial(self, source: Any) -> dict[str, Any] | None:
        """What `fit(source, evaluate=True)` would find, with this model's attributes."""
        from likely.recommend.fit import trial

        state = self._state
        events = later_events(state, source)
        origin = dataclasses.replace(state.origin, vocabulary=events.vocabulary)
        sides = ((state.item_attributes, state.items), (state.user_attributes, state.users))
        items, users = (table.listing(ids.values) if table else None for table, ids in sides)
        return trial(events, origin, items, users, checked_settings(self._params))
