"""What histories say of their users, and how much each kind of event counts in that."""

import numpy as np

from likely._arrays import Floats
from likely._kernels.ranker.events import HAD, REFUSED, steps_ago
from likely._kernels.ranker.profiles import Profiles, fill_profiles
from likely.recommend.csr import Csr, pair_keys
from likely.recommend.inputs.history import ANY_STATUS, Log
from likely.recommend.inputs.timeline import Timeline

KINDS = 256  # an event's kind is one byte
_USUAL_CONVERSION, _ITS_WORTH = 0.1, 10  # of a kind that is new or rare, and in how many events
_LEAST_WEIGHT = 0.05
USUAL_WEIGHTS = np.full(KINDS, np.sqrt(_USUAL_CONVERSION), np.float32)


def kind_weights_of(log: Log) -> Floats:
    """For each kind short of the goal, the root of the share of its events that convert."""
    events = log.events
    is_goal = (events["effect"] & HAD > 0) & ~np.isnan(events["value"])
    is_sign = ~is_goal & (events["effect"] & REFUSED == 0)
    if not is_sign.any():
        return USUAL_WEIGHTS.copy()
    pairs = np.empty(len(events), np.int64)
    keys = pair_keys(log.owners(), events["item"][log.by_item])
    pairs[log.by_item] = np.cumsum(np.diff(keys, prepend=keys[0]) > 0)
    last_goal = np.full(pairs.max() + 1, -np.inf)
    np.maximum.at(last_goal, pairs[is_goal], events["time"][is_goal].astype(np.float64))
    kinds, converts = events["kind"][is_sign], (last_goal[pairs] >= events["time"])[is_sign]
    converted = np.bincount(kinds, converts, KINDS) + _USUAL_CONVERSION * _ITS_WORTH
    shares = converted / (np.bincount(kinds, minlength=KINDS) + _ITS_WORTH)
    return np.maximum(np.sqrt(shares), _LEAST_WEIGHT).astype(np.float32)


def profiles_of(log: Log, timeline: Timeline, kind_weights: Floats) -> Profiles:
    if log.profiles is not None:
        return log.profiles
    pairs, ago = log.pairs(ANY_STATUS), steps_ago(log.indptr, log.events, timeline.steps)
    cells = fill_profiles(
        log.indptr, log.events, log.by_item, ago, kind_weights,
        pairs.indptr, pairs.items, pairs.strengths, pairs.statuses,
        timeline.steps, log.scale.implicit, timeline.now, timeline.span,
    )  # fmt: skip
    log.profiles = Profiles(pairs.indptr, pairs.items, pairs.statuses, *cells)
    return log.profiles


def strengths_of(log: Log, kind_weights: Floats) -> Csr:
    """Of what users have, and of what they have only looked at; never of what they refused."""
    pairs = log.pairs(ANY_STATUS)
    strengths = pairs.strengths
    if (pairs.statuses == HAD).all():
        return pairs.weighted
    keys, looks = pairs.rated.keys(), np.flatnonzero(log.events["effect"] & REFUSED == 0)
    places = keys.searchsorted(pair_keys(log.owners()[looks], log.events["item"][looks]))
    keenest = np.zeros(len(keys) + 1, np.float32)
    np.maximum.at(keenest, places, kind_weights[log.events["kind"][looks]])
    strengths = np.where(pairs.statuses & HAD, strengths, keenest[:-1])
    return pairs.rated.holding(strengths).where(pairs.statuses & REFUSED == 0)
