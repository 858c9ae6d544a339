"""Kinds of event: those that lists should lead to, those that show interest, and those against."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from likely._arrays import Ints
from likely._model.records import record, require
from likely.data.names import spaced
from likely.errors import LikelyError, listed, option

GOAL, INTEREST, NEGATIVE = 0, 1, 2
MOST_KINDS = 200  # each has a weight to learn, and a number that fits in a byte
PURCHASE, RETURN = "purchase", "return"
NEGATIVE_COUNT = "negative count"  # the kind of a return, where that word has another role

# The stages of a funnel. The goal is the last stage that a history reaches.
_AGAINST, _LOOKS, _INTENDS, _USES, _BUYS = range(5)
_STAGE_WORDS = {  # in the order of trying, since "begin checkout" is no purchase yet
    _BUYS: r"part(ial)?ly \w+",  # of an order's status: most of its lines stand
    _AGAINST: r"return(s|ed)?|refund(s|ed)?|cancel\w*|void(ed)?|charge ?back|credit( note)?|failed"
    r"|declined|rejected|dislike[sd]?|unlike[sd]?|thumbs? ?down|down ?vote[sd]?|hid(e|den)"
    r"|not interested|dismiss(ed)?|block(ed)?|skip(s|ped)?|unsubscribed?",
    _LOOKS: r"\w*view(s|ed)?|pv|click(s|ed)?|impressions?|search(ed)?|visit(s|ed)?|browsed?"
    r"|select(ed)?|open(ed)?|details?|remove\w*",
    _INTENDS: r"\w*cart|\w*basket|add(ed)?|begin|start(ed)?|initiated?|wish ?list(ed)?|fav\w*"
    r"|saved?|bookmark(ed)?|shared?",
    _USES: r"like[sd]?|thumbs? ?up|up ?vote[sd]?|play(s|ed)?|watch(ed)?|listen(ed)?|read"
    r"|download(ed)?|install(ed)?|rat(e|ed|ing)",
}
_BUYING_WORDS = (
    r"purchase[sd]?|buy|bought|order(s|ed)?|transaction|sales?|sold|paid|checkout|book(ed|ing)"
    r"|subscribed?|conver(t|ted|sion)|completed?|delivered|shipped|fulfill?ed|invoiced?"
    r"|pending|processing|authori[sz]ed|approved"
)


@lru_cache(maxsize=1024)
def stage_of(name: str) -> int | None:
    """How far along the funnel the words of a kind put it; None for words that say nothing."""
    text = re.sub(r"[\W_]+", " ", spaced(name))
    patterns = [*_STAGE_WORDS.items(), (_BUYS, _BUYING_WORDS)]
    return next((stage for stage, words in patterns if re.search(rf"\b({words})\b", text)), None)


def speaks_against(name: str) -> bool:
    return stage_of(name) == _AGAINST


def folded_kind(name: object) -> str:
    return " ".join(str(name).split()).casefold()


def stated_kinds(given: object) -> tuple[str, ...] | None:
    """One kind or several, as an option gives them."""
    if given is None:
        return None
    names = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(dict.fromkeys(filter(None, map(folded_kind, names))))


def _roles_by_words(names: Sequence[str], every_kind_counts: bool) -> list[int]:
    stages = [stage_of(name) for name in names]
    known = [stage for stage in stages if stage not in (None, _AGAINST)]
    last = max(filter(None, known), default=_LOOKS)
    # Beside views and purchases an unknown kind is a step on the way; beside purchases alone, a
    # status of theirs; and beside views alone, what they lead to.
    goals: set[int | None] = {last, None} if len(set(known)) <= 1 else {last}
    return [
        NEGATIVE if stage == _AGAINST else GOAL if stage in goals or every_kind_counts else INTEREST
        for stage in stages
    ]


@record("recommend.kinds")
class Kinds:
    """Kind n is called `names[n]` and has `roles[n]`. Updates only add to the end."""

    names: tuple[str, ...]
    roles: tuple[int, ...]
    goal_is_stated: bool = False
    credit_prefix: str = ""  # what the number of a cancelled invoice starts with

    def check(self) -> None:
        require(len(self.names) == len(self.roles) <= MOST_KINDS + 1, "the kinds of event")
        require(GOAL in self.roles and set(self.roles) <= {GOAL, INTEREST, NEGATIVE}, "a role")

    @classmethod
    def plain(cls, implicit: bool) -> "Kinds":
        """Of a table that has no column of kinds."""
        return cls((PURCHASE, RETURN), (GOAL, NEGATIVE)) if implicit else cls(("rating",), (GOAL,))

    @classmethod
    def of(
        cls, found: Sequence[str], implicit: bool, goal: Sequence[str] | None,
        negative: Sequence[str] | None,
    ) -> "Kinds":  # fmt: skip
        """`found` are the kinds as the table writes them. A stated role wins over the words."""
        _check_stated(list(dict.fromkeys(map(folded_kind, found))), goal, negative)
        written = {folded_kind(name): name for name in found}
        free = [name for name in written if name not in (*(goal or ()), *(negative or ()))]
        roles = {}
        by_words = _roles_by_words([written[name] for name in free], not implicit)
        for name, role in zip(free, by_words, strict=True):
            overruled = goal is not None if role == GOAL else negative is not None
            roles[name] = INTEREST if overruled else role
        roles |= dict.fromkeys(goal or (), GOAL) | dict.fromkeys(negative or (), NEGATIVE)
        if GOAL not in roles.values():
            roles[PURCHASE] = GOAL  # the rows whose kind is blank
        _check_count(len(roles))
        names = tuple(sorted(roles))
        return cls(names, tuple(roles[name] for name in names), goal is not None)

    @cached_property
    def role_of(self) -> Ints:
        return np.array(self.roles, np.uint8)

    @property
    def usual(self) -> int:
        """The kind of an event that does not say."""
        return self.roles.index(GOAL)

    def named(self, role: int) -> list[str]:
        return [name for name, own in zip(self.names, self.roles, strict=True) if own == role]

    def including(self, found: Sequence[str]) -> tuple["Kinds", Ints]:
        """These kinds and the new ones among `found`, and the number of each of `found`."""
        kinds = self
        for written in found:
            if (name := folded_kind(written)) not in kinds.names:
                _check_count(len(kinds.names) + 1)
                role = _roles_by_words([*self.names, written], False)[-1]
                role = INTEREST if role == GOAL and self.goal_is_stated else role
                kinds = kinds._with(name, role)
        return kinds, np.array([kinds.names.index(folded_kind(n)) for n in found], np.uint8)

    def with_return(self) -> tuple["Kinds", int]:
        """These kinds and one for a count under 0, and its number."""
        name = RETURN if RETURN not in self.named(GOAL) + self.named(INTEREST) else NEGATIVE_COUNT
        kinds = self if name in self.names else self._with(name, NEGATIVE)
        return kinds, kinds.names.index(name)

    def _with(self, name: str, role: int) -> "Kinds":
        return dataclasses.replace(self, names=(*self.names, name), roles=(*self.roles, role))


def _check_count(count: int) -> None:
    if count > MOST_KINDS:
        raise LikelyError(
            f"There are over {MOST_KINDS} kinds of event, which is the limit. Name the column that "
            f"says view, purchase and the like with {option('event')}, or give "
            f"{option('event', '')}."
        )


def _check_stated(
    found: list[str], goal: Sequence[str] | None, negative: Sequence[str] | None
) -> None:
    if both := set(goal or ()) & set(negative or ()):
        raise LikelyError(
            f"{listed(sorted(both))} is in both {option('goal')} and {option('negative')}. "
            "Keep it in one."
        )
    if goal is not None and not goal:
        raise LikelyError(f"{option('goal')} names no kind. Choose from {listed(found, 12, 'or')}.")
    for name, stated in (("goal", goal), ("negative", negative)):
        if unknown := [kind for kind in stated or () if kind not in found]:
            raise LikelyError(
                f"{option(name)} names {listed(unknown)}, but no event is of that kind. Choose "
                f"from {listed(found, 12, 'or')}."
            )
    if negative is not None and set(found) <= set(negative):
        raise LikelyError(f"{option('negative')} names every kind of event. Leave one to lead to.")
