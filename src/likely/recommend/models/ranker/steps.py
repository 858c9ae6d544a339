"""Links between the items of one step, and of steps that follow each other.

With S the steps x items matrix, each row over the root of its size, and w = S's column sums + 3:

    follows[i, j]    sum over lags k > 0 of 0.7^(k-1) S[s, i] S[s + k, j] / (w[i]^0.7 w[j]^0.3)
    precedes[i, j]   the same backwards, over w[i]^0.6 w[j]^0.4
    together[i, j]   sum of S[s, i] S[s, j] / (w[i]^0.6 w[j]^0.4)
"""

from typing import NamedTuple

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.ranker.candidates import (
    FOLLOWS,
    PRECEDES,
    TOGETHER,
)
from likely._kernels.ranker.events import HAD, NOT_LIKED, REFUSED
from likely._kernels.ranker.succession import linked_items
from likely.recommend.csr import Csr, among, pair_keys, starts_of
from likely.recommend.inputs.history import ANY_STATUS, Log
from likely.recommend.inputs.timeline import Timeline, step_starts
from likely.recommend.models.ease import thinned
from likely.recommend.models.spreading import Spread, on_threads

LINKS = 64  # from an item, in each table
MASS_PRIOR = 3  # keeps the links of rare items small
_ITEMS_AT_A_TIME = 2048
_SMALL_STEP = 2  # items; under this mean, steps are clicks, and their neighbours are the context
_CLICKS_AHEAD, _ORDERS_AHEAD = 8, 3  # further steps have faded, or are too many pairs


class Rule(NamedTuple):
    """How one table of steps is made."""

    table: int
    reach: int  # the furthest lag
    source_power: float  # of its mass; the target's power is the rest of 1


class Steps:
    """The steps of a log, as a sparse matrix both ways."""

    def __init__(self, log: Log, timeline: Timeline, kind_weights: Floats, items: int) -> None:
        events, pairs = log.events, log.pairs(ANY_STATUS)
        had = (events["effect"] & HAD > 0) & ~np.isnan(events["value"])
        weights = np.where(had, np.float32(1), kind_weights[events["kind"]])
        weights[had & ~log.scale.likes(events["value"])] = NOT_LIKED
        starts = step_starts(log, timeline.steps)
        self.owners = log.owners()[starts[:-1]]
        rows = Csr(starts, events["item"].copy(), weights)
        if (events["effect"] & REFUSED).any():
            refused = pairs.rated.keys()[pairs.statuses & REFUSED > 0]
            void = among(pair_keys(log.owners(), rows.indices), refused)
            rows = rows.where(~void & (events["effect"] & REFUSED == 0))
        rows = thinned(rows)
        self.rows = rows.scaled(np.maximum(rows.lengths(), 1) ** -0.5, np.ones(items))
        self.by_item = self.rows.transposed(items)
        self.mass: Floats = np.bincount(rows.indices, self.rows.data, items) + np.float64(
            MASS_PRIOR
        )

    def rules(self) -> list[Rule]:
        size = len(self.rows.data) / max(self.rows.height, 1)
        rules = [Rule(TOGETHER, 0, 0.6)] if self.rows.lengths().max(initial=0) > 1 else []
        if size >= _SMALL_STEP:
            return [*rules, Rule(FOLLOWS, _ORDERS_AHEAD, 0.7)]
        return [*rules, Rule(FOLLOWS, _CLICKS_AHEAD, 0.7), Rule(PRECEDES, -_CLICKS_AHEAD, 0.6)]

    def links(
        self, reach: int, power: float, mass: Floats, first: int, n_jobs: int | None,
        spread: Spread = on_threads,
    ) -> Csr:  # fmt: skip
        """A row for each item; those before `first` are empty."""
        scale = (mass ** (power - 1)).astype(np.float32)

        def work(a: int, b: int) -> tuple[Ints, Ints, Floats]:
            near, weights = linked_items(
                self.by_item, self.rows, self.owners, scale, reach, first + a, first + b, LINKS
            )
            weights *= (mass[first + a : first + b, None] ** -power).astype(np.float32)
            real = weights > 0
            return real.sum(axis=1), near[real], weights[real]

        parts = spread(work, len(mass) - first, _ITEMS_AT_A_TIME, n_jobs)
        lengths, near, weights = map(np.concatenate, zip(*parts, strict=True))
        return Csr(starts_of(np.pad(lengths, (first, 0))), near, weights)
