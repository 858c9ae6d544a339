"""A fitted state's answers as frames: what the estimator and the Spark executors both call."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from likely._arrays import Ints
from likely._kernels.threads import over_ranges
from likely._progress import progress
from likely.data.ids import ids_in
from likely.data.table import as_table
from likely.errors import warn
from likely.recommend.inputs.origin import later_columns
from likely.recommend.query.frames import SOURCE_NAMES, Presenter
from likely.recommend.query.predict import predict, sources_of
from likely.recommend.query.ranking import Ranker, Request
from likely.recommend.query.requests import asked_users
from likely.recommend.settings import whole_number
from likely.recommend.state import RecommenderState

_ROWS_IN_A_TASK, _ROWS_IN_A_BATCH = 20_000, 400_000


class Answers:
    def __init__(self, state: RecommenderState) -> None:
        self.state, self.ranker, self.presenter = state, Ranker(state), Presenter(state)

    def request(
        self, n: int, where: str | None, *, exclude: Any, among: Any, repeat: bool
    ) -> Request:
        shelf = self.ranker.shelf(where, exclude, among)
        return Request(shelf, whole_number("n", n, 0), bool(repeat))

    def lists(self, users: Any, request: Request, n_jobs: int | None) -> Iterator[pl.DataFrame]:
        """The lists of any number of users, in frames of bounded size."""
        return self._batches(*asked_users(self.state, users), request, n_jobs)

    def _batches(
        self, ids: pl.Series, users: Ints, request: Request, n_jobs: int | None
    ) -> Iterator[pl.DataFrame]:
        length = max(min(request.n, request.shelf.count), 10)
        task, batch = (max(rows // length, 4) for rows in (_ROWS_IN_A_TASK, _ROWS_IN_A_BATCH))

        def frame(ids: pl.Series, users: Ints) -> pl.DataFrame:
            return self.presenter.lists(ids, self.ranker.lists_of(users, request, n_jobs))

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
