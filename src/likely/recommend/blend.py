"""The default ranking: item-to-item links, with a low-rank term where held-out entries favour it.

weights = (1 - share) * links + share * diag(d) V V' diag(1 / d),   d = (item count + 10) ** -0.5
"""

from functools import cached_property

import numpy as np

from likely._kernels.heap import best_first
from likely._kernels.jit import Floats, Ints
from likely._kernels.threads import in_parallel
from likely._kernels.top_k import barrier
from likely._model.records import record, require_array
from likely.recommend.dense import right_vectors
from likely.recommend.metrics import list_quality
from likely.recommend.neighbours import PENALTY, Neighbours
from likely.recommend.rows import Sparse
from likely.recommend.scoring import Scorer, empty_heaps
from likely.recommend.training import Training

FLOOR = 1e-4  # under this, rounding would outrank popularity
_RANKS = (8, 12, 16, 24, 32, 48, 64)
_SHARES = (0.25, 0.5, 0.75)
_MOST_JUDGES, _LEAST_JUDGES = 2000, 100
_STANDARD_ERRORS = 3


@record
class Blend:
    neighbours: Neighbours  # with weights times 1 - share
    sources: Floats  # diag(d) V
    vectors: Floats  # share * diag(1 / d) V
    share: float

    def check(self) -> None:
        require_array(self.sources, np.float32, self.neighbours.count, None)
        require_array(self.vectors, np.float32, *self.sources.shape)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.neighbours.links, self.sources, self.vectors, FLOOR)


def _low_rank(rows: Sparse, data: Training, rank: int) -> tuple[Floats, Floats]:
    damping = ((np.bincount(rows.indices, minlength=data.items) + 10) ** -0.5).astype(np.float32)
    scaled = rows.scaled(np.maximum(rows.lengths(), 1) ** -0.25, damping)
    directions = right_vectors(scaled, data.items, rank, 6, data.rng(1), data.n_jobs)
    return directions * damping[:, None], directions / damping[:, None]


def _choose(data: Training, penalty: float) -> tuple[int, float]:
    """The rank and share that clearly beat the links alone on a fifth of the entries, else 0."""
    rng, rows, items = data.rng(2), data.pairs.weighted, data.items
    aside = rng.random(len(rows.data), np.float32) < 0.2
    rest, wanted = rows.where(~aside), rows.where(aside & data.scale.likes(data.pairs.values))
    judges = np.flatnonzero((wanted.lengths() > 0) & (rest.lengths() > 0))
    if len(judges) < _LEAST_JUDGES:
        return 0, 0.0
    judges = np.sort(rng.permutation(judges)[:_MOST_JUDGES])
    history, wanted = rest.take(judges), wanted.take(judges)
    links = Neighbours.of(rest, items, penalty, data.n_jobs).links
    sources, vectors = _low_rank(rest, data, max(_RANKS))
    whole = Scorer(links, sources, vectors, FLOOR)
    barred, places = barrier(np.ones(items, bool)), np.arange(items, dtype=np.int32)

    def gains(rank: int) -> dict[tuple[int, float], Floats]:
        scorer, found = whole.with_vectors(sources[:, :rank], vectors[:, :rank]), {}
        tastes = scorer.tastes(history)
        for share in _SHARES if rank else (0.0,):
            heaps, linked = empty_heaps(len(judges), 10), history.data * np.float32(1 - share)
            scorer.offer(heaps, history.holding(linked), tastes * np.float32(share), barred, places)
            lists: Ints = best_first(heaps)[0]
            found[rank, share] = list_quality(lists, wanted).ndcg
        return found

    ranks = sorted({0, *(min(rank, sources.shape[1]) for rank in _RANKS)}, reverse=True)
    tried = {
        key: gain for found in in_parallel(gains, ranks, data.n_jobs) for key, gain in found.items()
    }
    best = max(tried, key=lambda key: tried[key].mean())
    lead = tried[best] - tried[0, 0.0]
    return best if lead.mean() > _STANDARD_ERRORS * lead.std() / np.sqrt(len(lead)) else (0, 0.0)


def fit_blend(data: Training) -> Blend:
    penalty, rows = data.settings.penalty(PENALTY), data.pairs.weighted
    rank, share = _choose(data, penalty)
    nothing = np.zeros((data.items, 0), np.float32)
    sources, vectors = _low_rank(rows, data, rank) if rank else (nothing, nothing)
    neighbours = Neighbours.of(rows, data.items, penalty, data.n_jobs)
    neighbours.links.weights[:] *= 1 - share
    return Blend(neighbours, sources, vectors * np.float32(share), share)
