"""The learned ranker: all that it keeps, and the scores that it gives to candidates."""

import dataclasses

import numpy as np

from likely._arrays import Flags, Floats
from likely._kernels.events import Records
from likely._kernels.network import FEATURES, HIDDEN, score_rows
from likely._kernels.profiles import Profiles
from likely._model.records import record, require, require_array
from likely.recommend.csr import Csr
from likely.recommend.inputs.history import Log, Scale
from likely.recommend.inputs.timeline import Timeline
from likely.recommend.models.ranker.associations import Associations
from likely.recommend.models.ranker.candidates import Candidates, Pool
from likely.recommend.models.ranker.profiles import KINDS
from likely.recommend.models.ranker.sales import Sales, weights_of
from likely.recommend.models.scoring import Liking


def log_odds(parameters: Floats, rows: Floats, out: Floats) -> Floats:
    score_rows(rows, parameters, parameters[FEATURES], out, np.empty((4, HIDDEN), np.float32))
    return out


@record("recommend.ranker")
class LearnedRanker:
    associations: Associations
    sales: Sales
    kind_weights: Floats
    parameters: Floats  # the network's weights, and its output as a last row
    lessons: int  # the number of held-out lists that it learned from

    def check(self) -> None:
        require(isinstance(self.associations, Associations), "the links")
        known = max(len(self.associations.vectors), self.associations.later.items)
        require(isinstance(self.sales, Sales) and known <= len(self.sales.sums), "the sales")
        require_array(self.kind_weights, np.float32, KINDS)
        require(self.kind_weights.min() > 0, "a kind's weight")
        require_array(self.parameters, np.float32, FEATURES + 1, HIDDEN)

    def scored(
        self, profiles: Profiles, pool: Pool, span: float, directions: Floats, liking: Liking
    ) -> Csr:
        """Each user's candidates, and the logarithm of the chance of each."""
        candidates = Candidates(profiles, pool)
        scores = np.empty(len(candidates.items), np.float32)
        for run, rows in candidates.features(
            self.associations, self.sales, span, directions, liking
        ):
            log_odds(self.parameters, rows, scores[candidates.starts[run.start] :])
        return Csr(candidates.starts, candidates.items, scores)

    def replacing(self, old: Log, new: Log, timeline: Timeline) -> "LearnedRanker":
        """With the sales of some users' `new` histories in the place of their `old` ones."""
        less, more = (weights_of(log, timeline, self.kind_weights) for log in (old, new))
        sales = self.sales.adding(timeline, (old, -less), (new, more))
        return LearnedRanker(
            self.associations, sales, self.kind_weights, self.parameters, self.lessons
        )

    def counting_guests(self, events: Records, scale: Scale, timeline: Timeline) -> "LearnedRanker":
        """Each event stands alone, since the rest of its order may come in another update."""
        log = Log(np.arange(len(events) + 1), events, scale)
        weights = weights_of(log, timeline, self.kind_weights)
        return dataclasses.replace(self, sales=self.sales.adding(timeline, (log, weights)))

    def keeping(self, kept: Flags) -> "LearnedRanker":
        associations = self.associations.keeping(kept)
        return dataclasses.replace(self, associations=associations, sales=self.sales.keeping(kept))
