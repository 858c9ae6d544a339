"""From row numbers back to frames of ids, titles and attributes."""

from functools import cached_property

import numpy as np
import polars as pl

from likely._kernels.jit import Floats, Ints
from likely.data.labels import as_text
from likely.recommend.predicting import SOURCES
from likely.recommend.ranking import Lists
from likely.recommend.similar import SIMILAR_SOURCES
from likely.recommend.state import RecommenderState

_OWN_COLUMNS = ("user", "rank", "item", "score", "source", "because")
_BETWEEN_REASONS = "; "
_FEW_ROWS = 100  # up to here, Python joins text faster than a query can be planned
SOURCE_NAMES = pl.Series("source", SOURCES)
_SIMILAR_NAMES = pl.Series("source", SIMILAR_SOURCES)


class Presenter:
    def __init__(self, state: RecommenderState) -> None:
        self._state = state

    @cached_property
    def _items(self) -> pl.DataFrame:
        """Each item's id, then its attributes, with `item_` before a name that a result has."""
        columns = {"item": self._state.items.values}
        attributes = (
            pl.DataFrame() if self._state.catalogue is None else self._state.catalogue.frame
        )
        for cells in attributes:
            name = cells.name
            while name in _OWN_COLUMNS or (name != cells.name and name in attributes.columns):
                name = f"item_{name}"
            columns[name] = cells
        return pl.DataFrame(columns).rechunk()

    @cached_property
    def _labels(self) -> pl.Series:
        """What to call each item, and a null at -1."""
        catalogue, labels = self._state.catalogue, as_text(self._state.items.values)
        if catalogue is not None and catalogue.title is not None:
            titles = as_text(catalogue.frame[catalogue.title])
            labels = titles.zip_with(titles.is_not_null(), labels)
        return labels.extend_constant(None, 1).rechunk()

    def _because(self, reasons: Ints) -> pl.Series:
        labels = self._labels
        if len(reasons) <= _FEW_ROWS:
            named = ([labels[item] for item in row if item >= 0] for row in reasons.tolist())
            texts = [_BETWEEN_REASONS.join(names) or None for names in named]
            return pl.Series("because", texts, pl.String)
        places = np.where(reasons < 0, len(labels) - 1, reasons).astype(np.uint32).T
        names = pl.DataFrame({str(rank): labels[at] for rank, at in enumerate(places)})
        joined = pl.concat_str(pl.all(), separator=_BETWEEN_REASONS, ignore_nulls=True)
        return names.select(because=pl.when(pl.first().is_not_null()).then(joined)).to_series()

    def _frame(
        self, before: list[pl.Series], items: Ints, scores: Floats, after: list[pl.Series]
    ) -> pl.DataFrame:
        ids, *attributes = self._items[items.astype(np.uint32)].get_columns()
        return pl.DataFrame([*before, ids, pl.Series("score", scores), *after, *attributes])

    def lists(self, users: pl.Series | None, lists: Lists) -> pl.DataFrame:
        """A visitor's list has no column of users."""
        real = lists.items >= 0
        owners, places = real.nonzero()
        before = [] if users is None else [users[owners.astype(np.uint32)].alias("user")]
        after = [
            SOURCE_NAMES[lists.sources[real].astype(np.uint32)],
            self._because(lists.reasons[real]),
        ]
        before.append(pl.Series("rank", places + 1))
        return self._frame(before, lists.items[real], lists.scores[real], after)

    def similar(self, items: Ints, scores: Floats, sources: Ints) -> pl.DataFrame:
        ranks = pl.Series("rank", np.arange(1, len(items) + 1))
        return self._frame([ranks], items, scores, [_SIMILAR_NAMES[sources.astype(np.uint32)]])
