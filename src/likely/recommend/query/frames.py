"""From row numbers back to frames of ids, titles and attributes."""

import math
from functools import cached_property
from json.encoder import encode_basestring

import numpy as np
import polars as pl

from likely._arrays import Floats, Ints
from likely.data.cells.categories import as_text
from likely.data.cells.short_path import FEW_ROWS
from likely.recommend.query.lists import SOURCES, Lists
from likely.recommend.query.similar import SIMILAR_SOURCES
from likely.recommend.query.why import Wording
from likely.recommend.state import RecommenderState

_OWN_COLUMNS = ("user", "rank", "item", "score", "source", "because", "why")
_BETWEEN = "; "
_TEXTS_KEPT = 20_000  # items whose JSON is at hand: those that fill nearly all lists
_RANKS = pl.Series("rank", np.arange(1, FEW_ROWS + 1))
SOURCE_NAMES = pl.Series("source", SOURCES)
_SIMILAR_NAMES = pl.Series("source", SIMILAR_SOURCES)


class Presenter:
    """It reads only a state's items and their attributes, so it outlives updates of events."""

    def __init__(self, state: RecommenderState) -> None:
        self._state = state
        self._texts: dict[int, tuple[str, str]] = {}

    @cached_property
    def _items(self) -> list[pl.Series]:
        """Each item's id, then its attributes, with `item_` before a name that a result has."""
        columns = {"item": self._state.items.values}
        attributes = (
            pl.DataFrame()
            if self._state.item_attributes is None
            else self._state.item_attributes.frame
        )
        for cells in attributes:
            name = cells.name
            while name in _OWN_COLUMNS or (name != cells.name and name in attributes.columns):
                name = f"item_{name}"
            columns[name] = cells
        return [cells.alias(name).rechunk() for name, cells in columns.items()]

    @cached_property
    def labels(self) -> pl.Series:
        """What to call each item, and a null at -1."""
        catalogue, labels = self._state.item_attributes, as_text(self._state.items.values)
        if catalogue is not None and catalogue.title is not None:
            titles = as_text(catalogue.frame[catalogue.title])
            labels = titles.zip_with(titles.is_not_null(), labels)
        return labels.extend_constant(None, 1).rechunk()

    @cached_property
    def names(self) -> list[str]:
        return self.labels.to_list()

    def _because(self, reasons: Ints) -> pl.Series:
        labels = self.labels
        if len(reasons) <= FEW_ROWS:
            names = self.names
            named = ([names[item] for item in row if item >= 0] for row in reasons.tolist())
            return pl.Series("because", [_BETWEEN.join(row) or None for row in named], pl.String)
        places = np.where(reasons < 0, len(labels) - 1, reasons).astype(np.uint32).T
        ranks = pl.DataFrame({str(rank): labels[at] for rank, at in enumerate(places)})
        joined = pl.concat_str(pl.all(), separator=_BETWEEN, ignore_nulls=True)
        return ranks.select(because=pl.when(pl.first().is_not_null()).then(joined)).to_series()

    def _frame(
        self, before: list[pl.Series], items: Ints, scores: Floats, after: list[pl.Series]
    ) -> pl.DataFrame:
        rows = pl.Series(items.astype(np.uint32))
        ids, *attributes = (cells[rows] for cells in self._items)
        return pl.DataFrame([*before, ids, pl.Series("score", scores), *after, *attributes])

    def lists(
        self, users: pl.Series | None, lists: Lists, because: Ints, why: Ints, wording: Wording
    ) -> pl.DataFrame:
        """A visitor's list has no column of users."""
        real = lists.items >= 0
        owners, places = real.nonzero()
        before = [] if users is None else [_chosen(users, owners).alias("user")]
        is_one_list = len(real) == 1 and len(places) <= FEW_ROWS
        before.append(
            _RANKS.slice(0, len(places)) if is_one_list else pl.Series("rank", places + 1)
        )
        after = [
            _chosen(SOURCE_NAMES, lists.sources[real]),
            self._because(because[real]),
            _in_words(why[real], wording),
        ]
        return self._frame(before, lists.items[real], lists.scores[real], after)

    def _items_as_json(self, items: list[int]) -> list[tuple[str, str]]:
        """Each one's id as text; and the end of its row, from the comma before its attributes."""
        texts = self._texts
        if new := [item for item in items if item not in texts]:
            ids, *attributes = (cells.gather(new) for cells in self._items)
            rows = pl.DataFrame(attributes).write_ndjson().split("\n") if attributes else None
            for place, (item, name) in enumerate(zip(new, as_text(ids), strict=True)):
                texts[item] = encode_basestring(name), f",{rows[place][1:]}" if rows else "}"
            if len(texts) > _TEXTS_KEPT:
                self._texts = {}
        return [texts[item] for item in items]

    def as_json(self, user: str, lists: Lists, because: Ints, why: Ints, wording: Wording) -> str:
        """What `lists` gives for one user, as its `write_json` would with ids as text."""
        items = [item for item in lists.items[0].tolist() if item >= 0]
        parts = (part[0].tolist() for part in (lists.scores, lists.sources, because, why))
        start, names, rows = f'{{"user":{encode_basestring(user)},"rank":', self.names, list[str]()
        for (item, end), score, source, own, key in zip(
            self._items_as_json(items), *parts, strict=False
        ):
            named = _BETWEEN.join([names[number] for number in own if number >= 0])
            rows.append(
                f'{start}{len(rows) + 1},"item":{item}'
                f',"score":{score if math.isfinite(score) else "null"},"source":"{SOURCES[source]}"'
                f',"because":{encode_basestring(named) if named else "null"}'
                f',"why":{encode_basestring(wording(key))}{end}'
            )
        return f"[{','.join(rows)}]"

    def similar(self, items: Ints, scores: Floats, sources: Ints) -> pl.DataFrame:
        ranks = pl.Series("rank", np.arange(1, len(items) + 1))
        return self._frame([ranks], items, scores, [_chosen(_SIMILAR_NAMES, sources)])


def _in_words(keys: Ints, wording: Wording) -> pl.Series:
    distinct, places = (
        (keys, None) if len(keys) <= FEW_ROWS else np.unique(keys, return_inverse=True)
    )
    texts = pl.Series("why", [*map(wording, distinct.tolist())], pl.String)
    return texts if places is None else texts[places.astype(np.uint32)]


def _chosen(values: pl.Series, places: Ints) -> pl.Series:
    if 0 < len(places) <= FEW_ROWS and len(set(few := places.tolist())) == 1:
        return values.new_from_index(few[0], len(few))  # a tenth of the cost of a gather
    return values[places.astype(np.uint32)]
