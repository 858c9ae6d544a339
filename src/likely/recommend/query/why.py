"""Why an item is in a list, in words.

A reason is first a number: its ground in the low bits, and above them what the sentence needs.
Each distinct number is put into words once.
"""

import re
from datetime import date, timedelta

import numpy as np

from likely._arrays import Flags, Ints
from likely._kernels.ranker import profiles as profile
from likely._kernels.ranker.candidates import FOLLOWS, PRECEDES, TASTE, TOGETHER
from likely._kernels.ranker.events import HAD, NO_STEPS, SEEN
from likely._kernels.ranker.listing import BY_ATTRIBUTES, BY_CONTEXT, UNEXPLAINED
from likely.recommend.csr import pair_keys, some
from likely.recommend.inputs.events import DAY
from likely.recommend.inputs.header.words import words_of
from likely.recommend.inputs.history import ANY_STATUS, Log
from likely.recommend.inputs.kinds import GOAL
from likely.recommend.models.ranker.profiles import USUAL_WEIGHTS, profiles_of
from likely.recommend.query.kinds import PopularKind
from likely.recommend.query.lists import ATTRIBUTES, PERSONAL, POPULAR, Lists, Reasons, Repeat
from likely.recommend.state import RecommenderState

_POPULAR, _UNSOLD, _SEGMENT, _RATED_WELL, _SURGE, _AGAIN, _LOOKED = range(
    UNEXPLAINED + 1, UNEXPLAINED + 8
)
_GROUND_BITS, _FIELD_BITS = 4, 16
_FIELD = 2**_FIELD_BITS - 1
_CLEAR_SURGE, _STRIKING_SURGE = 2, 4  # the one is worth a mention, the other more than any link
_FEWEST_FOR_A_RHYTHM = 3
_DAYS_WITHOUT_A_YEAR = 330  # further off, a day could be taken for one of this month
_EPOCH = date(1970, 1, 1)
# A verb may stand within a word, as in pageview; but display, review and ready hold none.
_PAST_TENSES = {
    "(?<!dis)play|listen": "played",
    "click": "clicked",
    r"(?<!\bre)view": "viewed",
    "visit": "visited",
    "watch": "watched",
    r"\bread(?!y)": "read",
    "like": "liked",
    "download": "downloaded",
    "cart(?!on)": "put in the cart",
    "basket": "put in the basket",
    "wishlist": "put on the wish list",
}


def _own_reasons(state: RecommenderState, log: Log, lists: Lists, keys: Ints) -> Flags:
    """For listed items that the user has, or has looked at. Returns which those are."""
    weights = USUAL_WEIGHTS if state.ranker is None else state.ranker.kind_weights
    own = profiles_of(log, state.timeline, weights)
    known = pair_keys(np.repeat(np.arange(log.height), np.diff(own.indptr)), own.items)
    listed = pair_keys(np.arange(log.height)[:, None], lists.items)
    places = np.minimum(known.searchsorted(listed), len(known) - 1)
    if not some(is_own := (known[places] == listed) & (lists.items >= 0)):
        return is_own
    at = places[is_own]
    times = own.entries[at, profile.TIMES].astype(np.int64)
    if state.timeline.steps == NO_STEPS and not state.origin.column_of.rating:  # each row counted 1
        times = log.pairs(ANY_STATUS).values[at].astype(np.int64)
    first, last, kind = own.moments[at].T
    fields = [times, times * 0, times * 0]
    if state.timeline.dated:
        gaps = np.rint((last - first) / np.maximum(times - 1, 1) / DAY).astype(np.int64)
        fields[1:] = state.timeline.now // DAY - last // DAY, gaps * (times >= _FEWEST_FOR_A_RHYTHM)
    again = sum(field.clip(0, _FIELD) << _FIELD_BITS * at for at, field in enumerate(fields))
    has = own.statuses[at] & HAD > 0
    keys[is_own] = np.where(has, again << _GROUND_BITS | _AGAIN, kind << _GROUND_BITS | _LOOKED)
    return is_own


def reason_keys(kind: PopularKind, log: Log, lists: Lists, found: Reasons, repeat: Repeat) -> Ints:
    """It also marks the user's own items as personal in `lists`."""
    state, grounds = kind.state, found.grounds
    keys = found.items[..., 0].astype(np.int64) << _GROUND_BITS | grounds
    if some(plain := grounds == UNEXPLAINED):
        shares, sources = kind.shares[lists.items[plain]], lists.sources[plain]
        popular = np.where(shares >= kind.usual_share, _POPULAR, UNEXPLAINED)
        unsold = ~state.has_behaviour(lists.items[plain]) & (shares == 0)
        others = np.where(sources == ATTRIBUTES, _SEGMENT, _RATED_WELL)
        keys[plain] = np.where(unsold, _UNSOLD, np.where(sources == POPULAR, popular, others))
    if state.ranker is not None and state.timeline.dated:
        surges = state.ranker.sales.surges[lists.items]
        if some(surges >= _CLEAR_SURGE):
            tells = surges >= np.where(plain, _CLEAR_SURGE, _STRIKING_SURGE)
            tells &= grounds != TOGETHER
            keys[tells] = surges[tells] << _GROUND_BITS | _SURGE
    events = log.events
    if len(events) and (repeat or some((events["effect"] == SEEN) | np.isnan(events["value"]))):
        is_own = _own_reasons(state, log, lists, keys)
        lists.sources[is_own & kind.keeps_rules] = PERSONAL
    return keys


def _past_tense(names: list[str], otherwise: str) -> str:
    words = " ".join(word for name in names for word in words_of(name))
    return next((said for verb, said in _PAST_TENSES.items() if re.search(verb, words)), otherwise)


class Wording:
    """`labels` names each item."""

    def __init__(self, state: RecommenderState, labels: list[str]) -> None:
        origin, timeline, is_count = state.origin, state.timeline, state.scale.implicit
        self._labels, self._kinds, self._is_dated = labels, origin.vocabulary.names, timeline.dated
        self._today = _EPOCH + timedelta(days=timeline.now // DAY if timeline.dated else 0)
        named = [origin.column_of.rating or "", *origin.vocabulary.named(GOAL)]
        self._verb = verb = _past_tense(named, "bought") if is_count else "rated"
        sells = verb == "bought"
        self._surge = (
            "selling {}x its usual this week" if sells else verb + " {}x its usual this week"
        )
        by_taste = f"{verb} by people who {verb} " if is_count else "liked by people who liked "
        self._before_an_item = {
            TASTE: by_taste,
            FOLLOWS: f"often {verb} after ",
            PRECEDES: f"often {verb} before ",
            TOGETHER: "often in one order with " if sells else f"often {verb} along with ",
            BY_CONTEXT: "suits the same tastes as ",
            BY_ATTRIBUTES: "much like ",
        }
        is_current = state.ranker is not None and timeline.span > 0
        self._whole = {
            UNEXPLAINED: "next in popularity",
            _POPULAR: ("selling well now" if sells else "popular now") if is_current else "popular",
            _UNSOLD: f"new, and not {verb} by anyone yet",
            _SEGMENT: "popular with similar people",
            _RATED_WELL: "ranked high by the model",
        }

    def _day(self, days_ago: int) -> str:
        day = self._today - timedelta(days=days_ago)
        return f"{day.day} {day:%b}" + (
            f" {day.year}" if abs(days_ago) > _DAYS_WITHOUT_A_YEAR else ""
        )

    def _again(self, times: int, days_ago: int, gap: int) -> str:
        if times == 1:
            when = f"once, on {self._day(days_ago)}" if self._is_dated else "before"
            return f"{self._verb} {when}"
        text = f"{self._verb} {times} times"
        if self._is_dated:
            text += f", last on {self._day(days_ago)}"
        if gap and days_ago <= 2 * gap:  # a habit that has lapsed is due no more
            text += (
                "; due now" if days_ago >= gap else f"; next due about {self._day(days_ago - gap)}"
            )
        return text

    def __call__(self, key: int) -> str:
        ground, detail = key & 2**_GROUND_BITS - 1, key >> _GROUND_BITS
        if ground < UNEXPLAINED:
            return self._before_an_item[ground] + self._labels[detail]
        if ground == _AGAIN:
            return self._again(*(detail >> _FIELD_BITS * at & _FIELD for at in range(3)))
        if ground == _LOOKED:
            kind = self._kinds[detail] if detail < len(self._kinds) else ""
            return f"{_past_tense([kind], 'looked at')}, but not {self._verb} yet"
        return self._surge.format(detail) if ground == _SURGE else self._whole[ground]
