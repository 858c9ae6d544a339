"""What the times and orders of a history mean, and its events as the records that a model keeps."""

import dataclasses
import math
import re
import time
import zlib

import numpy as np
import polars as pl

from likely._arrays import Ints
from likely._kernels.ranker import events as kernels
from likely._kernels.ranker.events import (
    BY_ORDER,
    BY_TIME,
    EVENT,
    HAD,
    NO_STEPS,
    REFUSED,
    SEEN,
    Records,
)
from likely._model.records import record, require
from likely.data.cells.categories import as_text
from likely.recommend.csr import some
from likely.recommend.inputs.events import DAY, SECOND, UNDATED, Events
from likely.recommend.inputs.history import Log
from likely.recommend.inputs.kinds import GOAL, INTEREST, NEGATIVE, NEGATIVE_COUNT

_TAGS = 2**16 - 1  # two orders in a row share one once in so many times, and then count as one
_RETURNS = re.compile(f"return|refund|cancel|void|credit|charge|fail|declin|{NEGATIVE_COUNT}")
_TIMES_SAMPLED = 100_000
_STRAY_SHARE = 0.02  # at either end, up to this share of the times may be slips of the pen
_LEAST_REACH = 30 * DAY  # a pause this long is never taken for a slip
_PATIENCE = 100  # far-off times in a row; an order has fewer lines, so these are no slip
_CART_SIZE = 1.5  # items in the mean step, from which events at one time are taken for orders


def as_records(events: Events, users: Ints, items: Ints, every_kind_counts: bool) -> Records:
    """`users` and `items` are each event's numbers in the model."""
    effects = np.zeros(3, np.uint8)
    effects[[GOAL, INTEREST, NEGATIVE]] = HAD, HAD if every_kind_counts else SEEN, REFUSED
    records = np.zeros(len(events), EVENT)
    records["time"] = UNDATED if events.times is None else events.times
    records["user"], records["item"], records["value"] = users, items, events.values
    records["kind"], records["effect"] = events.kinds, effects[events.roles]
    if some(against := records["effect"] == REFUSED):
        is_return = np.array([bool(_RETURNS.search(name)) for name in events.vocabulary.names])
        records["value"][against & ~is_return[events.kinds]] = -np.inf  # a dislike undoes all
    if events.orders is not None and events.order_ids is not None:
        texts = as_text(events.order_ids).cast(pl.Binary).to_list()
        tags = np.fromiter(map(zlib.crc32, texts), np.int64, len(texts)) % _TAGS + 1
        records["order"] = np.append(tags, 0)[events.orders]
    return records


def order_numbers(order_ids: pl.Series, orders: Ints) -> Ints:
    """What stands for the time where there is none: shops number their orders as they come."""
    texts = as_text(order_ids).to_frame("id")
    ranks = texts.select(pl.arg_sort_by(pl.col("id").str.len_bytes(), "id").arg_sort() + 1)
    return np.append(ranks.to_series().to_numpy().astype(np.int64), 0)[orders]


@record("recommend.timeline")
class Timeline:
    steps: int  # what parts a user's steps: NO_STEPS, BY_TIME or BY_ORDER
    has_carts: bool  # whether a step holds items that were chosen together
    span: float  # of the fit's events; 0 unless all users' times are on one clock
    dated: bool  # whether that clock tells real dates
    now: int  # the latest time
    doubted: int = 0  # how many events in a row have been implausibly far ahead

    def check(self) -> None:
        require(self.steps in (NO_STEPS, BY_TIME, BY_ORDER) and self.span >= 0, "the timeline")
        require(isinstance(self.now, int) and isinstance(self.doubted, int), "the timeline")

    @classmethod
    def of(cls, log: Log, events: Events, orders_are_sessions: bool) -> "Timeline":
        """It also brings the log's blank and stray times inside the span of the others."""
        times = log.events["time"]
        start, now = _plausible_span(times, _LEAST_REACH if events.dated else 0)
        np.clip(times, start, now, out=times)
        has_orders = events.orders is not None and not (orders_are_sessions and start < now)
        steps = BY_ORDER if has_orders else BY_TIME if start < now else NO_STEPS
        firsts = times[log.indptr[:-1][log.lengths() > 0]]
        # Where times number each user's own steps, nearly everyone starts at the same one.
        has_clock = events.times is not None and (events.dated or np.mean(firsts == start) < 0.5)
        span = float(now) - float(start) if has_clock else 0.0
        size = mean_step_size(log.where(log.events["effect"] == HAD), steps)
        has_carts = size > 1 if has_orders else steps == BY_TIME and size >= _CART_SIZE
        return cls(steps, has_carts, span, events.dated and span > 0, now)

    @classmethod
    def unordered(cls, log: Log) -> "Timeline":
        """For a model that takes from times only which of two ratings is the later."""
        times = log.events["time"]
        return cls(NO_STEPS, False, 0.0, False, int(times.max(initial=0)))

    def stamping(self, events: Records) -> "Timeline":
        """After these events, each of which is given a time if it has none that is plausible."""
        reach = max(self.span, float(_LEAST_REACH)) if self.dated else math.inf
        if self.dated:  # however many there are: lists would never again follow what sells now
            is_to_come = events["time"] > max(self.now, time.time() * SECOND) + reach
            events["time"][is_to_come] = UNDATED
        now, doubted = kernels.stamp(events, UNDATED, self.now, reach, self.doubted, _PATIENCE)
        return dataclasses.replace(self, now=now, doubted=doubted)


def _plausible_span(times: Ints, least_reach: int) -> tuple[int, int]:
    """The first and the last time that lie no further from the bulk than the bulk is long."""
    known = times[times != UNDATED]
    if not len(known):
        return 0, 0
    low, high = int(known.min()), int(known.max())
    if not least_reach:
        return low, high
    sample = known[:: len(known) // _TIMES_SAMPLED + 1]
    first = int(np.quantile(sample, _STRAY_SHARE, method="higher"))
    last = int(np.quantile(sample, 1 - _STRAY_SHARE, method="lower"))
    reach = max(last - first, least_reach)
    inside = known[(known >= max(first - reach, low)) & (known <= min(last + reach, high))]
    return int(inside.min()), int(inside.max())


def step_starts(log: Log, steps: int) -> Ints:
    """Where each step's events begin, and at last the number of events."""
    ago = kernels.steps_ago(log.indptr, log.events, steps)
    opens = np.ones(len(ago) + 1, bool)
    np.not_equal(ago[1:], ago[:-1], out=opens[1:-1])
    opens[log.indptr] = True
    return np.flatnonzero(opens)


def mean_step_size(log: Log, steps: int) -> float:
    return len(log.events) / max(len(step_starts(log, steps)) - 1, 1)
