"""The default ranking: item-to-item links, plus the terms that held-out entries favour.

    score[u] = strengths[u] @ weights + prior * (each item's share of the users)
    weights  = (1 - share) * links + share * diag(d) V V' diag(1 / d) + likeness * (by attributes)

V holds leading singular vectors, and d is (item count + 10) ** -0.5. The prior matters on sparse
data, where most links rest on one or two users and the links alone lose to the bestsellers.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likely._arrays import Floats
from likely._kernels.heap import best_first
from likely._kernels.threads import in_parallel
from likely._kernels.top_k import barrier
from likely._model.records import record, require_array
from likely.recommend.csr import Csr
from likely.recommend.linalg import right_vectors
from likely.recommend.models.cold_start import ContentScorer
from likely.recommend.models.ease import PENALTY, Neighbours
from likely.recommend.models.metrics import list_quality
from likely.recommend.models.scoring import Scorer, empty_heaps
from likely.recommend.models.training_set import Training

FLOOR = 1e-4  # under this, rounding would outrank popularity
_RANKS = (8, 12, 16, 24, 32, 48, 64)
_SHARES = (0.25, 0.5, 0.75)
_PRIORS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)
_LIKENESSES = (0.0, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0)
_MOST_JUDGES, _LEAST_JUDGES, _LEAST_FOR_LOW_RANK = 2000, 30, 100


@record("recommend.blend")
class Blend:
    neighbours: Neighbours  # with weights times 1 - share
    sources: Floats
    vectors: Floats  # sources @ vectors.T is the rest of the weights
    share: float
    likeness: float
    prior: float

    def check(self) -> None:
        require_array(self.sources, np.float32, self.neighbours.count, None)
        require_array(self.vectors, np.float32, *self.sources.shape)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.neighbours.links, self.sources, self.vectors, FLOOR)


class _Mix(NamedTuple):
    rank: int = 0
    share: float = 0.0
    likeness: float = 0.0
    prior: float = 0.0


class _Terms:
    """The terms, as learned from some of the entries."""

    def __init__(self, rows: Csr, data: Training, lookalikes: ContentScorer, rank: int) -> None:
        penalty, items = data.settings.penalty(PENALTY), data.items
        self.neighbours = Neighbours.of(rows, items, penalty, data.n_jobs)
        self.counts = np.bincount(rows.indices, minlength=items)
        self._damping = ((self.counts + 10) ** -0.5).astype(np.float32)[:, None]
        self._lookalikes = lookalikes
        self.directions: Floats = np.zeros((items, 0), np.float32)
        if rank:
            scaled = rows.scaled(np.maximum(rows.lengths(), 1) ** -0.25, self._damping[:, 0])
            self.directions = right_vectors(scaled, items, rank, 6, data.rng(1), data.n_jobs)

    def dense(self, mix: _Mix) -> tuple[Floats, Floats]:
        directions = self.directions[:, : mix.rank]
        sources, vectors = [directions * self._damping], [directions * (mix.share / self._damping)]
        if mix.likeness:
            demand = self.counts * (mix.likeness * self._lookalikes.gain / self.counts.mean())
            sources.append(self._lookalikes.directions[: len(demand)].copy())
            vectors.append(sources[-1] * demand.astype(np.float32)[:, None])
        if mix.likeness and mix.rank:
            # Ranking skips items by the lengths of whole vectors, which is a loose bound unless
            # each term is shared out alike between its two sides.
            for source, vector in zip(sources, vectors, strict=True):
                usual = np.average(np.linalg.norm(source, axis=1), weights=self.counts)
                ratio = (np.linalg.norm(vector, axis=1).mean() + 1e-12) / (usual + 1e-12)
                source *= np.float32(np.sqrt(ratio))
                vector /= np.float32(np.sqrt(ratio))
        return np.hstack(sources), np.hstack(vectors)


class _Trial:
    """Judges mixes by the lists of users, from whom `wanted` has been held back."""

    def __init__(self, terms: _Terms, history: Csr, wanted: Csr, data: Training) -> None:
        self._terms, self._history, self._wanted, self._data = terms, history, wanted, data
        self._linked = Scorer(terms.neighbours.links, *terms.dense(_Mix()), FLOOR)
        self._gains: dict[_Mix, Floats] = {}

    def _judge(self, mix: _Mix) -> Floats:
        history, items = self._history, self._data.items
        scorer, heaps = (
            self._linked.with_vectors(*self._terms.dense(mix)),
            empty_heaps(history.height, 10),
        )
        barred = barrier(np.ones(items, bool), mix.prior * self._terms.counts / self._data.users)
        linked = history.holding(history.data * np.float32(1 - mix.share))
        scorer.offer(
            heaps, linked, scorer.user_vectors(history), barred, np.arange(items, dtype=np.int32)
        )
        return list_quality(best_first(heaps)[0], self._wanted).ndcg

    def first_as_good(self, mixes: Sequence[_Mix], standard_errors: float) -> _Mix:
        """The first mix that the best does not lead by so many standard errors of NDCG@10."""
        new = [mix for mix in mixes if mix not in self._gains]
        self._gains |= zip(new, in_parallel(self._judge, new, self._data.n_jobs), strict=True)
        best = max((self._gains[mix] for mix in mixes), key=np.mean)
        leads = {mix: best - self._gains[mix] for mix in mixes}
        margin = standard_errors / np.sqrt(len(best))
        return next(mix for mix, lead in leads.items() if lead.mean() <= margin * lead.std())

    def with_prior(self, mix: _Mix) -> _Mix:
        return self.first_as_good([mix._replace(prior=prior) for prior in _PRIORS], 1)


def _choose(data: Training, lookalikes: ContentScorer) -> _Mix:
    """On a fifth of the entries. In doubt, the simpler mix stays."""
    rng, rows = data.rng(2), data.pairs.weighted
    aside = rng.random(len(rows.data), np.float32) < 0.2
    rest, wanted = rows.where(~aside), rows.where(aside & data.scale.likes(data.pairs.values))
    judges = np.flatnonzero((wanted.lengths() > 0) & (rest.lengths() > 0))
    if len(judges) < _LEAST_JUDGES:
        return _Mix()
    judges = np.sort(rng.permutation(judges)[:_MOST_JUDGES])
    terms = _Terms(rest, data, lookalikes, max(_RANKS) if len(judges) >= _LEAST_FOR_LOW_RANK else 0)
    trial = _Trial(terms, rest.take(judges), wanted.take(judges), data)
    mix = trial.with_prior(_Mix())
    if most := terms.directions.shape[1]:
        ranks = sorted({min(rank, most) for rank in _RANKS})
        low = trial.first_as_good([_Mix(rank, share) for rank in ranks for share in _SHARES], 0)
        if trial.first_as_good([_Mix(), low], 3) == low:  # the best of many tries flatters
            mix = trial.first_as_good([mix, trial.with_prior(low)], 1)
    if lookalikes.gain:
        alike = trial.first_as_good([mix._replace(likeness=weight) for weight in _LIKENESSES], 0.5)
        mix = trial.first_as_good([mix, trial.with_prior(alike)], 1.5) if alike != mix else mix
    return mix


def fit_blend(data: Training, lookalikes: ContentScorer) -> Blend:
    mix = _choose(data, lookalikes)
    terms = _Terms(data.pairs.weighted, data, lookalikes, mix.rank)
    terms.neighbours.links.weights[:] *= 1 - mix.share
    return Blend(terms.neighbours, *terms.dense(mix), mix.share, mix.likeness, mix.prior)
