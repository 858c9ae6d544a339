"""Who did what and when, as a model keeps it, and the pairs that this adds up to."""

from typing import NamedTuple

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.ranker import events as kernels
from likely._kernels.ranker.events import EVENT, HAD, IN_CART, REFUSED, SEEN, Records
from likely._kernels.ranker.profiles import Profiles
from likely._model.records import record, require, require_array
from likely.recommend.csr import Csr, every, some, spans

ANY_STATUS = HAD | SEEN | REFUSED
_WORDS = EVENT.itemsize // 8  # a file holds an event as so many int64
_MOST_RECENT = 4096  # events; an update copies these, and all later ones only when they overflow


@record("recommend.scale")
class Scale:
    """What the values are. A rating of `mean` or more is a like."""

    implicit: bool
    mean: float
    lowest: float
    highest: float
    again: float  # of counts: the share over 1, which stands for the chance of another purchase

    @classmethod
    def of(cls, values: Floats, implicit: bool) -> "Scale":
        lowest, highest = (float(str(end)) for end in (values.min(), values.max()))
        again = float(np.mean(values > 1)) if implicit else 0.0
        return cls(implicit, float(values.mean(dtype=np.float64)), lowest, highest, again)

    def likes(self, values: Floats) -> Flags:
        return np.ones(len(values), bool) if self.implicit else values >= np.float32(self.mean)


class Pairs(NamedTuple):
    """A row for each user, with their items in rising order.

    A strength is 1 for a like and 0.5 for another rating; for counts, 0.5 to 1.5 by rank within
    the user; and 0 for an item that the user does not have.
    """

    indptr: Ints
    items: Ints
    values: Floats
    strengths: Floats
    statuses: Ints

    @property
    def rated(self) -> Csr:
        return Csr(self.indptr, self.items, self.values)

    @property
    def weighted(self) -> Csr:
        return Csr(self.indptr, self.items, self.strengths)


class Log:
    """The events of some users, a row for each, oldest first."""

    def __init__(
        self, indptr: Ints, events: Records, scale: Scale, later: Ints | None = None
    ) -> None:
        """`later` counts each row's events that the fit has not seen; by default, all."""
        self.indptr, self.events, self.scale = indptr, events, scale
        self.later = self.lengths() if later is None else later
        self._pairs: dict[int, Pairs] = {}
        self._by_item: Ints | None = None
        self.profiles: Profiles | None = None  # a ranker keeps them here, to give reasons too

    @classmethod
    def grouped(cls, events: Records, height: int, scale: Scale) -> "Log":
        """From events whose `user` is their row. Those of a row keep their order."""
        return cls(*kernels.grouped_by_user(events, height), scale)

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    def lengths(self) -> Ints:
        return self.indptr[1:] - self.indptr[:-1]

    def owners(self) -> Ints:
        return np.repeat(np.arange(self.height, dtype=np.int32), self.lengths())

    @property
    def by_item(self) -> Ints:
        if self._by_item is None:
            self._by_item = kernels.by_item(self.indptr, self.events)
        return self._by_item

    def pairs(self, statuses: int = HAD) -> Pairs:
        """Those with any of these statuses."""
        known = self._pairs.get(ANY_STATUS)
        if known is not None and statuses == HAD and every(known.statuses == HAD):
            return known
        if statuses not in self._pairs:
            meaning = self.scale.implicit, self.scale.mean
            found = kernels.merge_pairs(self.indptr, self.events, self.by_item, *meaning, statuses)
            self._pairs[statuses] = Pairs(*found)
        return self._pairs[statuses]

    def barred(self, also_had: bool) -> Csr:
        """The items that no list may show to each user."""
        return self.pairs(REFUSED | IN_CART | (HAD if also_had else 0)).rated

    def where(self, kept: Flags) -> "Log":
        """The same rows, with only these events."""
        at = np.flatnonzero(kept)
        return Log(at.searchsorted(self.indptr), self.events.take(at), self.scale)

    def take(self, rows: Ints) -> "Log":
        indptr, at = spans(self.indptr, rows)
        return Log(indptr, self.events[at], self.scale, self.later[rows])

    def ending_with(self, last: Records) -> "Log":
        """With these events at the end of every row."""
        events = joined(self.events, np.tile(last, self.height))
        rows = np.repeat(np.arange(self.height), len(last))
        events["user"] = np.concatenate([self.owners(), rows])
        return Log.grouped(events, self.height, self.scale)


def joined(*parts: Records) -> Records:
    """Plain words are put together ten times as fast as records."""
    return records_of(np.concatenate([words_of(part) for part in parts]))


def words_of(events: Records) -> Ints:
    return events.view(np.int64).reshape(-1, _WORDS)


def records_of(words: Ints) -> Records:
    return words.reshape(-1).view(EVENT)


@record("recommend.history")
class History:
    """Every user's events, in three runs that are each sorted by user: those of the fit, those of
    updates, and those of the last few updates. So an update costs little however long the rest.
    """

    scale: Scale
    words: tuple[Ints, ...]
    size: int

    def check(self) -> None:
        require(isinstance(self.scale, Scale) and len(self.words) == 3, "the history")
        for words in self.words:
            require_array(words, np.int64, None, _WORDS)
        require(sum(map(len, self.words)) == self.size, "the number of events")
        for run in self.runs:
            require((np.diff(run["user"], prepend=0) >= 0).all(), "the order of events")
            require(run["item"].min(initial=0) >= 0, "an event's item")

    def stays_among(self, users: int, items: int) -> bool:
        return all(
            run["user"].max(initial=0) < users and run["item"].max(initial=0) < items
            for run in self.runs
        )

    @classmethod
    def of(cls, scale: Scale, *runs: Records) -> "History":
        three = (*runs, *[np.empty(0, EVENT)] * (3 - len(runs)))
        return cls(scale, tuple(map(words_of, three)), sum(map(len, runs)))

    @property
    def runs(self) -> tuple[Records, ...]:
        return tuple(map(records_of, self.words))

    def log_of(self, users: Ints) -> Log:
        """A user who does not exist, such as -1, has no events."""
        indptr, events, later = kernels.gathered(self.runs, np.array(users, np.int32))
        return Log(indptr, events, self.scale, later)

    def take(self, users: Ints) -> Pairs:
        """What these users have."""
        return self.log_of(users).pairs()

    def all(self) -> Records:
        """Every event, in no order of time."""
        return joined(*self.runs)

    def since_the_fit(self) -> Records:
        return joined(*self.runs[1:])

    def is_changed(self, users: Ints) -> Flags:
        """Whether each user has events that came after the fit."""
        return kernels.have_events(self.runs[1:], np.array(users, np.int32))

    def adding(self, events: Records) -> "History":
        fitted, later, recent = self.runs
        if len(events) > 1:
            events = events.take(events["user"].argsort(kind="stable"))
        recent = kernels.merged_runs(recent, events)
        if len(recent) > _MOST_RECENT:
            return History.of(self.scale, fitted, kernels.merged_runs(later, recent))
        return History.of(self.scale, fitted, later, recent)

    def renumbered(self, users: Ints, items: Ints) -> "History":
        """With new numbers in the same order. The events of those numbered -1 go."""
        runs = []
        for run in self.runs:
            run = run.copy()
            run["user"], run["item"] = users[run["user"]], items[run["item"]]
            gone = (run["user"] < 0) | (run["item"] < 0)
            runs.append(run[~gone] if some(gone) else run)
        return History.of(self.scale, *runs)
