"""The network's starting weights, and its training from there.

It minimises, over the training lists, the cross-entropy between the softmax of the scores and the
wanted items, plus a ridge penalty around the start. The penalty weighs as a fixed number of lists,
so a short history stays near the start and a long one is free of it.
"""

import numpy as np

from likely._arrays import Floats
from likely._kernels.ranker import candidates as feature
from likely._kernels.ranker import profiles as profile
from likely._kernels.ranker.network import FEATURES, HIDDEN, train
from likely._kernels.threads import in_parallel
from likely.recommend.csr import starts_of
from likely.recommend.models.ranker.examples import Examples
from likely.recommend.models.ranker.model import log_odds
from likely.recommend.settings import Settings

FEWEST_LISTS = 50  # fewer would teach more chance than sense
_BATCH, _PASSES, _FEWEST_STEPS, _MOST_STEPS = 32, 10, 300, 3000
_RATE = 0.01
_LINEAR_RIDGE, _HIDDEN_RIDGE = 6.0, 45.0  # in lists
_FIRST_SPREAD, _FIRST_OUTPUT = 0.5, 0.05  # of the hidden units, which start as a slight noise
_LEAST_SPREAD = 0.3  # doublings; a feature that hardly varies must not be blown up
_ROWS_FOR_MOMENTS = 50_000

# Log odds for each doubling of a feature: links first, then popularity and its trend, a like by
# the predicted rating, attributes, and the user's own looks and habits.
_START = {
    feature.EVIDENCE: 0.6,
    feature.POPULARITY: 0.35,
    feature.TRENDS + 1: 0.25,
    feature.TRENDS + 2: 0.1,
    feature.LIKING: 0.3,
    feature.DISLIKING: 0.5,
    feature.LIKENESS: 1.5,
    feature.OWN + profile.INTENT: 1.0,
    feature.OWN + profile.HABIT: 1.0,
    feature.OWN + profile.FADED_TIMES: 0.5,
    feature.ONE: -11.0,
}
_IF_ALL_COME_BACK = {feature.OWN + profile.OWNED: 3.0, feature.OWN + profile.STRENGTH: 4.0}


def starting_parameters(again: float) -> Floats:
    """A linear ranker. `again` is the chance that a user takes one of their items again."""
    parameters = np.zeros((FEATURES + 1, HIDDEN), np.float32)
    parameters[list(_START), 0] = list(_START.values())
    parameters[list(_IF_ALL_COME_BACK), 0] = np.sqrt(again) * np.array(
        [*_IF_ALL_COME_BACK.values()]
    )
    parameters[FEATURES, 0] = 1
    return parameters


def trained(
    examples: Examples, start: Floats, passes: int | None, count: int, settings: Settings
) -> Floats:
    """`count` networks, each from a random start. The examples' rows are standardised in place."""
    rows, owned, lists = examples.rows, examples.owned, len(examples.lengths)
    sample = rows[:: len(rows) // _ROWS_FOR_MOMENTS + 1]
    mean, spread = sample.mean(axis=0, dtype=np.float64), sample.std(axis=0, dtype=np.float64)
    varies = spread > 1e-4
    mean[feature.ONE], spread = 0, np.where(varies, np.maximum(spread, _LEAST_SPREAD), 1)
    odds = np.exp(log_odds(start[None], rows)) * examples.boosts
    indptr = starts_of(examples.lengths)
    excess = np.log(np.add.reduceat(odds, indptr[:-1])).mean()
    rows -= mean.astype(np.float32)
    rows *= (1 / spread).astype(np.float32)

    anchor = start.copy()
    anchor[:FEATURES, 0] *= spread
    anchor[feature.ONE, 0] += mean @ start[:FEATURES, 0] - excess
    decay = np.full_like(anchor, _HIDDEN_RIDGE / lists)
    decay[:, 0], decay[feature.ONE] = _LINEAR_RIDGE / lists, 0
    steps = int(np.clip(_PASSES * lists // _BATCH, _FEWEST_STEPS, _MOST_STEPS))
    steps = steps if passes is None else -(-passes * lists // _BATCH)
    unseen = np.append(~varies, False)  # of such a feature, nothing is learned but noise
    unseen[feature.ONE] = False

    def network(number: int) -> Floats:
        rng, parameters = settings.rng(7, number), anchor.copy()
        scatter = _FIRST_SPREAD / np.sqrt(max(varies.sum(), 1))
        parameters[:FEATURES, 1:] = rng.normal(0, scatter, (FEATURES, HIDDEN - 1)) * varies[:, None]
        parameters[FEATURES, 1:] = rng.normal(0, _FIRST_OUTPUT, HIDDEN - 1)
        turns = [rng.permutation(lists) for _ in range(steps * _BATCH // lists + 1)]
        batches = np.concatenate(turns)[: steps * _BATCH].reshape(steps, _BATCH)
        arrays = indptr, rows, examples.boosts, examples.wanted, owned
        train(*arrays, batches, parameters, anchor, decay, _RATE)
        parameters[unseen] = anchor[unseen]
        parameters[:FEATURES] /= spread[:, None].astype(np.float32)
        parameters[feature.ONE] -= (mean @ parameters[:FEATURES]).astype(np.float32)
        return parameters

    return np.stack(in_parallel(network, range(count), settings.n_jobs))
