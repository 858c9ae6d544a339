"""How much each item sells, over all time and lately.

    sums[i, k] = sum over the events e of item i of weight[e] * 2 ** -(age[e] / half-life[k])

On a clock, ages and half-lives are shares of the fit's span. Where only each user's own order is
known, they count steps back from that user's last. The sums add up over users, so an update takes
its users' events out and puts their longer histories in.
"""

import dataclasses
from functools import cached_property

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.ranker.candidates import current_shares
from likely._kernels.ranker.events import steps_ago
from likely._kernels.ranker.profiles import HORIZONS, add_fading, fading, sale_weights
from likely._model.records import record, require, require_array
from likely.recommend.inputs.events import DAY
from likely.recommend.inputs.history import Log
from likely.recommend.inputs.timeline import Timeline

# Each is a fifth of the one before: of a year, ten weeks, a fortnight, three days and half a day.
_CLOCK_RATES = 1 / np.array([np.inf, 0.2, 0.04, 0.008, 0.0016])
_STEP_RATES = 1 / np.array([np.inf, 8, 3, 1.2, 0.5])
USUAL_HORIZON = 2
_REPEAT_GAP = 0.008  # of the span; a user's repeat that comes sooner counts for less than a sale
_WEEK = 7
_NEVER = np.iinfo(np.int64).max
_FEWEST_IN_A_SURGE, _WEEKS_TO_BE_USUAL = 8, 3  # with fewer sales or weeks, a ratio is chance


def weights_of(log: Log, timeline: Timeline, kind_weights: Floats) -> Floats:
    gap = _REPEAT_GAP * timeline.span if timeline.span else 1e-9 if timeline.steps else np.inf
    return sale_weights(log.indptr, log.events, log.by_item, kind_weights, gap)


@record("recommend.sales")
class Sales:
    sums: Floats  # items x HORIZONS
    firsts: Ints  # the time of each item's first sale
    days: tuple[Floats, ...]  # each item's sales today and on the six days before, if dated
    now: int
    breadth: float  # the number of items at fit
    horizon: int = 0  # the one that best foretells what a stranger wants

    def check(self) -> None:
        require_array(self.sums, np.float64, None, HORIZONS)
        require_array(self.firsts, np.int64, len(self.sums))
        for day in self.days:
            require_array(day, np.float32, len(self.sums))
        require(len(self.days) in (0, _WEEK) and 0 <= self.horizon < HORIZONS, "the sales")

    @classmethod
    def none(cls, items: int, breadth: int, timeline: Timeline) -> "Sales":
        days = (np.zeros(items, np.float32),) * (_WEEK if timeline.dated else 0)
        firsts, horizon = np.full(items, _NEVER), USUAL_HORIZON if timeline.span else 0
        return cls(np.zeros((items, HORIZONS)), firsts, days, timeline.now, float(breadth), horizon)

    def adding(self, timeline: Timeline, *parts: tuple[Log, Floats]) -> "Sales":
        """As of the timeline's `now`, with each log's events at these weights, which may be < 0."""
        span, now = timeline.span, timeline.now
        rates = _CLOCK_RATES / span if span else _STEP_RATES
        sums = fading(self.sums, np.exp2(-rates * (max(now - self.now, 0) if span else 0)))
        passed, firsts = min(max(now // DAY - self.now // DAY, 0), len(self.days)), self.firsts
        days = [*(np.zeros_like(day) for day in self.days[:passed]), *self.days][: len(self.days)]
        for log, weights in parts:
            items, times = log.events["item"].copy(), log.events["time"]
            ages = now - times if span else steps_ago(log.indptr, log.events, timeline.steps)
            add_fading(sums, items, weights, ages.astype(np.float64), rates)
            if span and len(at := np.flatnonzero((times < firsts[items]) & (weights > 0))):
                firsts = firsts.copy()
                np.minimum.at(firsts, items[at], times[at])
            ago = now // DAY - times // DAY
            for day in set(ago[ago < len(days)].tolist()):
                days[day], at = days[day].copy(), ago == day
                np.add.at(days[day], items[at], weights[at])
        return Sales(sums, firsts, tuple(days), now, self.breadth, self.horizon)

    def grown(self, count: int) -> "Sales":
        more = count - len(self.sums)
        return dataclasses.replace(
            self,
            sums=np.concatenate([self.sums, np.zeros((more, HORIZONS))]),
            firsts=np.concatenate([self.firsts, np.full(more, _NEVER)]),
            days=tuple(np.append(day, np.zeros(more, np.float32)) for day in self.days),
        )

    def keeping(self, kept: Flags) -> "Sales":
        days = tuple(day[kept] for day in self.days)
        return dataclasses.replace(self, sums=self.sums[kept], firsts=self.firsts[kept], days=days)

    @cached_property
    def totals(self) -> Floats:
        return np.maximum(np.einsum("ij->j", self.sums), 0)

    @cached_property
    def shares(self) -> Floats:
        """Of what sells now."""
        return current_shares(self.sums, self.totals, self.horizon)

    @cached_property
    def ages(self) -> Floats:
        """The time since each item's first sale; infinite for one that is unsold."""
        return np.where(self.firsts == _NEVER, np.inf, self.now - self.firsts.astype(np.float64))

    @cached_property
    def surges(self) -> Ints:
        """The last seven days' sales over the mean of each item's earlier weeks; 0 for unsure."""
        surges = np.zeros(len(self.sums), np.int64)
        if len(self.days):
            week = np.sum(self.days, axis=0)
            at = np.flatnonzero(week > _FEWEST_IN_A_SURGE - 0.5)
            weeks = self.ages[at] / (_WEEK * DAY) - 1
            usual = np.maximum(self.sums[at, 0] - week[at], 1) / np.maximum(weeks, 1)
            surges[at] = np.where(weeks >= _WEEKS_TO_BE_USUAL, week[at] / usual, 0)
        return surges


def leading(shares: Floats, allowed: Flags, count: int) -> Ints:
    """The `count` allowed items with the largest shares, in order. Ties go to the earlier."""
    items = np.flatnonzero(allowed)
    keys = -shares[items].view(np.int32).astype(np.int64) << 32 | items
    if count < len(keys):
        keys = np.partition(keys, count)[:count]
    return np.sort(keys).astype(np.int32)
