"""A fitted state's answers as frames: what the estimator and the Spark executors both call."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Flags, Ints
from likely._kernels.threads import over_ranges
from likely._progress import progress
from likely.data.cells.categories import as_text
from likely.data.ids import ids_in
from likely.data.table import as_table
from likely.errors import LikelyError, option, warn
from likely.recommend.inputs.history import Log
from likely.recommend.inputs.origin import later_columns
from likely.recommend.query.filters import ItemFilter
from likely.recommend.query.frames import SOURCE_NAMES, Presenter
from likely.recommend.query.lists import Lists
from likely.recommend.query.predict import predict, sources_of
from likely.recommend.query.ranking import Ranker, Request
from likely.recommend.query.requests import asked_users, visit
from likely.recommend.query.rules import Caps, Novelties, checked_caps, checked_share, groups_in
from likely.recommend.query.why import Wording, reason_keys
from likely.recommend.settings import whole_number
from likely.recommend.state import RecommenderState

_ROWS_IN_A_TASK, _ROWS_IN_A_BATCH = 20_000, 400_000
_VISITOR = np.array([-1], np.int32)

_MOST_GROUPINGS = 32  # kept for `at_most`; a client can spell one column in endless ways


class Answers:
    def __init__(self, state: RecommenderState, earlier: "Answers | None" = None) -> None:
        """What `earlier` has worked out of the items is kept, if they are the same."""
        self.state, self.presenter = state, Presenter(state)
        self._conditions: dict[str, Flags] = {}
        self._groups: dict[str, Ints] = {}
        if (
            earlier is not None
            and earlier.state.items is state.items
            and earlier.state.item_attributes is state.item_attributes
        ):
            self.presenter = earlier.presenter
            self._conditions, self._groups = earlier._conditions, earlier._groups
        self.ranker = Ranker(state, self._conditions)

    @cached_property
    def wording(self) -> Wording:
        return Wording(self.state, self.presenter.names)

    def _caps(self, at_most: Any) -> Caps | None:
        if not (limits := checked_caps(at_most)):
            return None
        groups = []
        for name in limits:
            if (found := self._groups.get(name)) is None:
                found = groups_in(self.state, name)
                if len(self._groups) < _MOST_GROUPINGS:
                    self._groups[name] = found
            groups.append(found)
        return Caps(np.stack(groups), np.array([*limits.values()]))

    def request(
        self, n: int, where: str | None, *, exclude: Any = None, among: Any = None,
        repeat: Any = False, cart: Any = None, at_most: Any = None, new_share: Any = None,
    ) -> Request:  # fmt: skip
        """The options of a call, checked and as row numbers."""
        eligible, novelties = self.ranker.eligible(where, exclude, among), None
        if not isinstance(repeat, Hashable) or repeat not in (True, False, None, "only"):
            raise LikelyError(f"{option('repeat', repeat)} is unknown. Give True, False or 'only'.")
        if new_share is not None and (share := checked_share(new_share)) and repeat != "only":
            untried = eligible.form(
                "untried", lambda items: ItemFilter(items & self.ranker.untried)
            )
            novelties = Novelties(untried, share)
        return Request(
            eligible,
            whole_number("n", n, 0),
            "only" if isinstance(repeat, str) else bool(repeat),
            None if cart is None else visit(self.state, cart, is_cart=True),
            None if at_most is None else self._caps(at_most),
            novelties,
        )

    def explained(
        self, users: Ints, log: Log, request: Request, lots: Ints | None = None
    ) -> tuple[Lists, Ints, Ints]:
        """The lists, the user's own items behind each entry, and the key of its reason."""
        kind, lists = self.ranker.kind, self.ranker.lists(users, log, request, lots)
        found = kind.reasons(log, lists, request.repeat)
        return lists, found.items, reason_keys(kind, log, lists, found, request.repeat)

    def _frame(
        self, ids: pl.Series | None, users: Ints, log: Log, request: Request
    ) -> pl.DataFrame:
        lots = None
        if request.novelties is not None:
            drawn = pl.Series([str(log.events["item"].tolist())]) if ids is None else as_text(ids)
            lots = (drawn.hash().to_numpy() >> 1).astype(np.int64)
        return self.presenter.lists(ids, *self.explained(users, log, request, lots), self.wording)

    def list_for(self, rated: Any, request: Request) -> pl.DataFrame:
        """For a visitor."""
        state = self.state
        events = visit(state, rated, is_cart=state.timeline.has_carts and state.scale.implicit)
        return self._frame(
            None, _VISITOR, Log(np.array([0, len(events)]), events, state.scale), request
        )

    def lists(self, users: Any, request: Request, n_jobs: int | None) -> Iterator[pl.DataFrame]:
        """The lists of any number of users, in frames of bounded size."""
        return self._batches(*asked_users(self.state, users), request, n_jobs)

    def _batches(
        self, ids: pl.Series, users: Ints, request: Request, n_jobs: int | None
    ) -> Iterator[pl.DataFrame]:
        length = max(min(request.n, request.eligible.count), 10)
        task, batch = (max(rows // length, 4) for rows in (_ROWS_IN_A_TASK, _ROWS_IN_A_BATCH))

        def frame(ids: pl.Series, users: Ints) -> pl.DataFrame:
            return self._frame(ids, users, self.ranker.log_of(users, request), request)

        def frames(ids: pl.Series, users: Ints) -> list[pl.DataFrame]:
            return over_ranges(lambda a, b: frame(ids[a:b], users[a:b]), len(users), task, n_jobs)

        if len(users) <= task:
            yield frame(ids, users)
            return
        with progress("Recommending", len(users)) as advance:
            for start in range(0, len(users), batch):
                yield pl.concat(frames(ids[start : start + batch], users[start : start + batch]))
                advance(batch)


def annotate(state: RecommenderState, pairs: Any, n_jobs: int | None) -> Any:
    table = as_table(pairs, formats=state.origin.formats)
    for note in table.notes:
        warn(note)
    columns = later_columns(state.origin, table, False)
    user, item = (ids_in(table, str(name)) for name in columns[:2])
    users, items = state.users.find(user), state.items.find(item)
    predicted = pl.Series("predicted", predict(state, users, items, n_jobs))
    sources = SOURCE_NAMES.gather(sources_of(state, users, items))
    return table.with_columns(pl.DataFrame([predicted, sources]))
