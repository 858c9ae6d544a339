"""What a fitted recommender shows of itself. Plots and the report reach it through this alone."""

import dataclasses
import os
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Floats, Ints
from likely.data.batches import batches
from likely.data.table import Table, as_table
from likely.errors import LikelyError
from likely.recommend.evaluation.evaluate import has_learned_from
from likely.recommend.evaluation.verdict import compared
from likely.recommend.inputs.reading import is_matrix
from likely.recommend.query.predict import POPULAR
from likely.recommend.query.requests import later_events
from likely.recommend.query.similar import similar_items
from likely.recommend.recommender import Recommender
from likely.recommend.settings import checked_settings
from likely.recommend.summary import description

__all__ = ["Inspection", "Neighbours", "Recommender", "compared"]

_ROWS_FOR_A_GLANCE = 2000  # enough to tell "most of them" from "few of them"
_BYTES_FOR_A_GLANCE = 2**20


class Neighbours(NamedTuple):
    """Links between some items, each of which is known by its place among them."""

    sources: Ints
    targets: Ints
    ranks: Ints  # from 0 for the most similar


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
        return self._state.history.fitted.values

    @property
    def values_differ(self) -> bool:
        return self._state.scale.lowest < self._state.scale.highest

    @property
    def like_threshold(self) -> float:
        return self._state.scale.mean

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
        lengths = np.diff(self._state.history.fitted.indptr)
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
        numbers, allowed = self._state.items.find(items), self._ranker.shelf(among=items)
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

    def opened(self, source: Any) -> tuple[Any, str | None]:
        """Interactions that can be read more than once, and the name of their file, if any."""
        if isinstance(source, str | os.PathLike) and os.fspath(source) == "-":
            source = as_table(source, formats=self._state.origin.formats)
        name = source.name if isinstance(source, Table) and source.name != Table.name else source
        return source, Path(name).name if isinstance(name, str | os.PathLike) else None

    def has_learned_from(self, source: Any) -> bool:
        """Whether the model holds most of these interactions, by a glance at some."""
        state = self._state
        if not is_matrix(source):
            table = next(batches(source, formats=state.origin.formats, size=_BYTES_FOR_A_GLANCE))
            source = table.take(slice(None, None, table.height // _ROWS_FOR_A_GLANCE + 1))
        return has_learned_from(state, later_events(state, source))

    def trial(self, source: Any) -> dict[str, Any] | None:
        """What `fit(source, evaluate=True)` would find, with this model's attributes."""
        from likely.recommend.fit import trial

        state = self._state
        events = later_events(state, source)
        origin = dataclasses.replace(state.origin, vocabulary=events.vocabulary)
        items = state.item_attributes and state.item_attributes.listing(state.items.values)
        users = state.user_attributes and state.user_attributes.listing(state.users.values)
        return trial(events, origin, items, users, checked_settings(self._params))
