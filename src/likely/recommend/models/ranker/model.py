"""The learned ranker: all that it keeps, and the scores that it gives to candidates."""

import dataclasses

import numpy as np

from likely._arrays import Flags, Floats
from likely._kernels.ranker.events import Records
from likely._kernels.ranker.network import FEATURES, HIDDEN, score_rows
from likely._kernels.ranker.profiles import Profiles
from likely._model.records import record, require, require_array
from likely.recommend.csr import Csr
from likely.recommend.inputs.history import Log, Scale
from likely.recommend.inputs.timeline import Timeline
from likely.recommend.models.ranker.associations import Associations
from likely.recommend.models.ranker.candidates import Candidates, Pool
from likely.recommend.models.ranker.profiles import KINDS
from likely.recommend.models.ranker.sales import Sales, weights_of
from likely.recommend.models.scoring import Liking

MOST_NETWORKS = 3  # from few examples each learns some chance, which their mean evens out


def log_odds(networks: Floats, rows: Floats) -> Floats:
    """The mean of the networks' scores."""
    scores = np.empty((len(networks), len(rows)), np.float32)
    units = np.empty((4, HIDDEN), np.float32)
    for parameters, out in zip(networks, scores, strict=True):
        score_rows(rows, parameters, parameters[FEATURES], out, units)
    return scores[0] if len(networks) == 1 else scores.mean(axis=0)


@record("recommend.ranker")
class LearnedRanker:
    associations: Associations
    sales: Sales
    kind_weights: Floats
    networks: Floats  # for each, its weights, and its output as a last row
    training_lists: int  # the number of held-out lists that it learned from

    def check(self) -> None:
        require(isinstance(self.associations, Associations), "the links")
        known = max(len(self.associations.vectors), self.associations.later.items)
        require(isinstance(self.sales, Sales) and known <= len(self.sales.sums), "the sales")
        require_array(self.kind_weights, np.float32, KINDS)
        require(self.kind_weights.min() > 0, "a kind's weight")
        require_array(self.networks, np.float32, None, FEATURES + 1, HIDDEN)
        require(len(self.networks) in (1, MOST_NETWORKS), "the number of networks")

    def scored(
        self, profiles: Profiles, pool: Pool, span: float, directions: Floats, liking: Liking
    ) -> Csr:
        """Each user's candidates, and the logarithm of the chance of each."""
        candidates = Candidates(profiles, pool)
        scores = np.empty(len(candidates.items), np.float32)
        for run, rows in candidates.features(
            self.associations, self.sales, span, directions, liking
        ):
            first = candidates.starts[run.start]
            scores[first : first + len(rows)] = log_odds(self.networks, rows)
        return Csr(candidates.starts, candidates.items, scores)

    def replacing(self, old: Log, new: Log, timeline: Timeline) -> "LearnedRanker":
        """With the sales of some users' `new` histories in the place of their `old` ones."""
        less, more = (weights_of(log, timeline, self.kind_weights) for log in (old, new))
        sales = self.sales.adding(timeline, (old, -less), (new, more))
        return LearnedRanker(
            self.associations, sales, self.kind_weights, self.networks, self.training_lists
        )

    def counting_guests(self, events: Records, scale: Scale, timeline: Timeline) -> "LearnedRanker":
        """Each event stands alone, since the rest of its order may come in another update."""
        log = Log(np.arange(len(events) + 1), events, scale)
        weights = weights_of(log, timeline, self.kind_weights)
        return dataclasses.replace(self, sales=self.sales.adding(timeline, (log, weights)))

    def keeping(self, kept: Flags) -> "LearnedRanker":
        associations = self.associations.keeping(kept)
        return dataclasses.replace(self, associations=associations, sales=self.sales.keeping(kept))
