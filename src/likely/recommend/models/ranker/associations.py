"""What the events say of items: four sparse tables of links between them, and two sets of vectors.

With S the steps x items matrix, each row over the root of its size, and w = S's column sums + 3:

    taste            sparse EASE on users x items (ease.py)
    follows[i, j]    sum over lags k > 0 of 0.7^(k-1) S[s, i] S[s + k, j] / (w[i]^0.7 w[j]^0.3)
    precedes[i, j]   the same, backwards
    together[i, j]   sum of S[s, i] S[s, j] / (w[i]^0.6 w[j]^0.4)

The taste vectors are diag(1 / d) V, with d = (item count + 10)^-0.5 and V the leading right
singular vectors of diag(user count^-0.25) X diag(d). The context vectors are the rows of the four
tables' sum, in its leading singular directions, at unit length.
"""

import dataclasses
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.alignment import aligned_zeros, padded
from likely._kernels.candidates import (
    CONTEXT_RANK,
    FOLLOWS,
    ITEM_FACT_COUNT,
    PRECEDES,
    TABLES,
    TASTE,
    TASTE_RANK,
    TOGETHER,
    Table,
)
from likely._kernels.events import HAD, NO_STEPS, NOT_LIKED, REFUSED
from likely._kernels.sparse import multiply
from likely._kernels.succession import keep_strongest, linked_items, place_rows
from likely._kernels.threads import in_parallel, over_ranges
from likely._model.records import record, require, require_array
from likely.recommend.csr import Csr, among, no_entries, pair_keys, starts_of
from likely.recommend.inputs.history import ANY_STATUS, Log
from likely.recommend.inputs.timeline import Timeline, step_starts
from likely.recommend.linalg import right_vectors, unit_rows
from likely.recommend.models.ease import PENALTY, Links, Neighbours, thinned
from likely.recommend.models.ranker.profiles import strengths_of
from likely.recommend.settings import Settings

LINKS, TASTE_LINKS = 64, 128  # from an item: in each table of steps, and by taste
_ITEMS_AT_A_TIME = 2048
_SMALL_STEP = 2  # items; under this mean, steps are clicks, and their neighbours are the context
_CLICKS_AHEAD, _ORDERS_AHEAD = 8, 3
_MASS_PRIOR, _COUNT_PRIOR = 3, 10  # what keeps the links and vectors of rare items small
_POWER_STEPS = 3
_MASS_FOR_A_BOOST = 1.5  # of a new item, for each time over that its steps may count
_GAPS_PRIOR = 2  # repeats' worth of the mean, in an item's share of repeats and its usual gap


class Rule(NamedTuple):
    """How one table of steps is made."""

    table: int
    reach: int  # the furthest lag
    source_power: float  # of its mass; the target's power is the rest of 1


class Steps:
    """The steps of a log, as a sparse matrix both ways."""

    def __init__(self, log: Log, timeline: Timeline, kind_weights: Floats, items: int) -> None:
        events, pairs = log.events, log.pairs(ANY_STATUS)
        had = (events["effect"] & HAD > 0) & ~np.isnan(events["value"])
        weights = np.where(had, np.float32(1), kind_weights[events["kind"]])
        weights[had & ~log.scale.likes(events["value"])] = NOT_LIKED
        starts = step_starts(log, timeline.steps)
        self.owners = log.owners()[starts[:-1]]
        rows = Csr(starts, events["item"].copy(), weights)
        if (events["effect"] & REFUSED).any():
            refused = pairs.rated.keys()[pairs.statuses & REFUSED > 0]
            void = among(pair_keys(log.owners(), rows.indices), refused)
            rows = rows.where(~void & (events["effect"] & REFUSED == 0))
        rows = thinned(rows)
        self.rows = rows.scaled(np.maximum(rows.lengths(), 1) ** -0.5, np.ones(items))
        self.by_item = self.rows.transposed(items)
        self.mass: Floats = np.bincount(rows.indices, self.rows.data, items) + np.float64(
            _MASS_PRIOR
        )

    def rules(self) -> list[Rule]:
        size = len(self.rows.data) / max(self.rows.height, 1)
        rules = [Rule(TOGETHER, 0, 0.6)] if self.rows.lengths().max(initial=0) > 1 else []
        if size >= _SMALL_STEP:
            return [*rules, Rule(FOLLOWS, _ORDERS_AHEAD, 0.7)]
        return [*rules, Rule(FOLLOWS, _CLICKS_AHEAD, 0.7), Rule(PRECEDES, -_CLICKS_AHEAD, 0.6)]

    def links(self, reach: int, power: float, mass: Floats, first: int, n_jobs: int | None) -> Csr:
        """A row for each item; those before `first` are empty."""
        scale = (mass ** (power - 1)).astype(np.float32)

        def work(a: int, b: int) -> tuple[Ints, Ints, Floats]:
            near, weights = linked_items(
                self.by_item, self.rows, self.owners, scale, reach, first + a, first + b, LINKS
            )
            weights *= (mass[first + a : first + b, None] ** -power).astype(np.float32)
            real = weights > 0
            return real.sum(axis=1), near[real], weights[real]

        parts = over_ranges(work, len(mass) - first, _ITEMS_AT_A_TIME, n_jobs)
        lengths, near, weights = map(np.concatenate, zip(*parts, strict=True))
        return Csr(starts_of(np.pad(lengths, (first, 0))), near, weights)


def _interleaved(tables: dict[int, Csr], items: int) -> Csr:
    """Row `item * TABLES + table` of the result is row `item` of that table."""
    lengths = np.zeros((items, TABLES), np.int64)
    for table, rows in tables.items():
        lengths[: rows.height, table] = rows.lengths()
    indptr = starts_of(lengths.ravel())
    targets, weights = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    for table, rows in tables.items():
        starts = indptr[table::TABLES].copy()
        place_rows(rows.indptr, rows.indices, starts, targets)
        place_rows(rows.indptr, rows.data.view(np.int32), starts, weights.view(np.int32))
    return Csr(indptr, targets, weights)


def _side_by_side(one: Csr, other: Csr) -> Csr:
    """Two tables of one height that have no link in common, as one."""
    both = _interleaved({0: one, 1: other}, one.height)
    return both._replace(indptr=both.indptr[::TABLES].copy())


@record("recommend.link_tables")
class LinkTables:
    indptr: Ints
    targets: Ints
    weights: Floats

    def check(self) -> None:
        require_array(self.indptr, np.int64, None)
        require(len(self.indptr) % TABLES == 1 and self.indptr[0] == 0, "the links")
        require((np.diff(self.indptr) >= 0).all(), "a row's start")
        require_array(self.targets, np.int32, int(self.indptr[-1]), below=self.items)
        require_array(self.weights, np.float32, len(self.targets))

    @property
    def items(self) -> int:
        return len(self.indptr) // TABLES

    @cached_property
    def arrays(self) -> Table:
        return Table(self.indptr, self.targets, self.weights)

    def table(self, table: int) -> Csr:
        return Csr(*self.arrays).take(np.arange(self.items) * TABLES + table)

    def keeping(self, kept: Flags) -> "LinkTables":
        kept = kept[: self.items]
        rows = Csr(*self.arrays).where(kept[self.targets])
        rows = rows.take(np.flatnonzero(np.repeat(kept, TABLES)))
        return LinkTables(
            rows.indptr, (kept.cumsum() - 1).astype(np.int32)[rows.indices], rows.data
        )


def _taste_vectors(rows: Csr, counts: Ints, rank: int, settings: Settings) -> Floats:
    damping = ((counts + _COUNT_PRIOR) ** -0.5).astype(np.float32)
    scaled = rows.scaled(np.maximum(rows.lengths(), 1) ** -0.25, damping)
    passes, rng = _POWER_STEPS, settings.rng(1)
    return right_vectors(scaled, len(counts), rank, passes, rng, settings.n_jobs) / damping[:, None]


def _context_vectors(tables: Csr, mass: Floats, settings: Settings) -> Floats:
    rows = tables._replace(indptr=tables.indptr[::TABLES].copy()).scaled(mass**0.2, mass**-0.15)
    rng, n_jobs = settings.rng(2), settings.n_jobs
    directions = right_vectors(rows, len(mass), CONTEXT_RANK, _POWER_STEPS - 1, rng, n_jobs)
    return unit_rows(multiply(rows, directions, n_jobs)[:, :CONTEXT_RANK])


def _facts(log: Log, timeline: Timeline, items: int) -> Floats:
    """Each item's share of repeats and its usual gap between them; then the means of all."""
    places = log.by_item
    had = np.flatnonzero((log.events["effect"] & HAD > 0)[places])
    item, time = (log.events[name][places[had]] for name in ("item", "time"))
    user = log.owners()[had]
    is_repeat = (item[1:] == item[:-1]) & (user[1:] == user[:-1])
    at = np.flatnonzero(is_repeat & (time[1:] > time[:-1]))
    repeats = np.append(np.bincount(item[at], minlength=items), 0)
    events = np.append(np.bincount(item, minlength=items), 0)
    facts = np.zeros((items + 1, ITEM_FACT_COUNT), np.float32)
    facts[:, 0] = (repeats + _GAPS_PRIOR * len(at) / max(len(item), 1)) / (events + _GAPS_PRIOR)
    if timeline.span and len(at):
        gaps = (time[at + 1] - time[at]) / timeline.span
        sums = np.append(np.bincount(item[at], gaps, items), 0)
        facts[:, 1] = (sums + _GAPS_PRIOR * gaps.mean()) / (repeats + _GAPS_PRIOR)
    return facts


@record("recommend.associations")
class Associations:
    neighbours: Neighbours
    fitted: LinkTables
    later: LinkTables  # from and into the items that came after the fit
    rules: tuple[tuple[int, int, float], ...]
    mass: Floats
    vectors: Floats  # of taste, then of context
    scales: Floats  # d squared, which makes a taste vector a source
    facts: Floats

    def check(self) -> None:
        count = self.neighbours.count
        require(self.fitted.items == count <= len(self.vectors), "the links")
        require_array(self.mass, np.float64, count)
        require_array(self.vectors, np.float32, None, TASTE_RANK + CONTEXT_RANK)
        require_array(self.scales, np.float32, len(self.vectors))
        require_array(self.facts, np.float32, count + 1, ITEM_FACT_COUNT)
        require(all(TASTE < Rule(*rule).table < TABLES for rule in self.rules), "a table")

    @classmethod
    def of(
        cls, log: Log, timeline: Timeline, kind_weights: Floats, items: int, settings: Settings
    ) -> "Associations":
        """The log has no item from `items` on."""
        rows, n_jobs = strengths_of(log, kind_weights), settings.n_jobs
        counts = np.bincount(rows.indices, minlength=items)
        vectors = aligned_zeros((items, TASTE_RANK + CONTEXT_RANK))

        def of_users() -> tuple[Neighbours, Csr]:
            neighbours = Neighbours.of(rows, items, settings.penalty(PENALTY), n_jobs)
            links = neighbours.links.by_source(items)
            indptr, count = keep_strongest(*links, TASTE_LINKS)
            return neighbours, Csr(indptr, links.indices[:count], links.data[:count])

        def of_steps() -> tuple[list[Rule], Floats, dict[int, Csr], Floats]:
            rank = settings.factors if log.scale.implicit else None  # else it is the ratings'
            tastes = _taste_vectors(rows, counts, min(rank or TASTE_RANK, TASTE_RANK), settings)
            vectors[:, : tastes.shape[1]] = tastes
            facts = _facts(log, timeline, items)
            if timeline.steps == NO_STEPS:
                return [], counts + float(_MASS_PRIOR), {}, facts
            steps = Steps(log, timeline, kind_weights, items)
            rules, mass = steps.rules(), steps.mass
            tables = {
                table: steps.links(reach, power, mass, 0, n_jobs) for table, reach, power in rules
            }
            return rules, mass, tables, facts

        both: list = in_parallel(lambda job: job(), [of_steps, of_users], n_jobs)
        (rules, mass, tables, facts), (neighbours, by_taste) = both
        fitted = _interleaved(tables | {TASTE: by_taste}, items)
        contexts = _context_vectors(fitted, mass, settings)
        vectors[:, TASTE_RANK : TASTE_RANK + contexts.shape[1]] = contexts
        return cls(
            neighbours=neighbours,
            fitted=LinkTables(*fitted),
            later=LinkTables(*no_entries()),
            rules=tuple(map(tuple, rules)),
            mass=mass,
            vectors=vectors,
            scales=(1 / (counts + _COUNT_PRIOR)).astype(np.float32),
            facts=facts,
        )

    @cached_property
    def aligned_vectors(self) -> Floats:
        return padded(self.vectors)

    @cached_property
    def has_links(self) -> Flags:
        """For each item, and last for any other."""
        found = np.zeros(max(self.fitted.items, self.later.items) + 1, bool)
        for tables in (self.fitted, self.later):
            found[: tables.items] |= np.diff(tables.indptr[::TABLES]) > 0
        return found

    def with_later_items(
        self, log: Log, timeline: Timeline, kind_weights: Floats, by_taste: Links, items: int,
        absence: float, n_jobs: int | None,
    ) -> "Associations":  # fmt: skip
        """`log` holds every user who has one of those items, and `by_taste` the links into them.

        The history is `absence` times as long as the part in which they could be chosen. Their
        steps count that many times over, as far as they are many enough to go by.
        """
        first, tables = self.neighbours.count, {TASTE: by_taste.by_source(items)}
        if self.rules:
            steps = Steps(log, timeline, kind_weights, items)
            own = steps.mass[first:] - _MASS_PRIOR
            boosts = np.append(np.ones(first), np.clip(own / _MASS_FOR_A_BOOST, 1, absence))
            mass = np.append(self.mass, own * boosts[first:] + _MASS_PRIOR)
            steps.by_item = steps.by_item.scaled(boosts, np.ones(steps.rows.height))
        for table, reach, power in self.rules:
            into = steps.links(-reach, 1 - power, mass, first, n_jobs)
            into = into.where(into.indices < first).transposed(items)
            tables[table] = _side_by_side(into, steps.links(reach, power, mass, first, n_jobs))
        # EASE makes an item a weighted sum of its neighbours, and so are its vectors.
        weights = by_taste.by_source(items).take(np.arange(first)).transposed(items)
        new = multiply(weights.take(np.arange(first, items)), self.vectors[:first], n_jobs)
        new[:, TASTE_RANK:] = unit_rows(new[:, TASTE_RANK:])
        counts = np.bincount(log.pairs(ANY_STATUS).items, minlength=items)[first:]
        return dataclasses.replace(
            self,
            later=LinkTables(*_interleaved(tables, items)),
            vectors=np.concatenate([self.vectors[:first], new]),
            scales=np.append(self.scales[:first], (1 / (counts + _COUNT_PRIOR)).astype(np.float32)),
        )

    def keeping(self, kept: Flags) -> "Associations":
        fitted, known = kept[: self.neighbours.count], kept[: len(self.vectors)]
        return dataclasses.replace(
            self,
            neighbours=self.neighbours.keeping(kept),
            fitted=self.fitted.keeping(kept),
            later=self.later.keeping(kept),
            mass=self.mass[fitted],
            vectors=self.vectors[known],
            scales=self.scales[known],
            facts=self.facts[np.append(fitted, True)],
        )

    @cached_property
    def _companions(self) -> tuple[Csr, Csr, Floats]:
        rows = self.fitted.table(TOGETHER)
        squares = np.bincount(rows.owners(), rows.data**2, rows.height)
        return rows, rows.transposed(rows.height), np.sqrt(squares)

    def substitutes(self, item: int) -> Floats:
        """For each fitted item, the cosine of its companions in orders with those of `item`."""
        rows, by_companion, lengths = self._companions
        tables = self.fitted if item < rows.height else self.later
        own = Csr(*tables.arrays).take(np.array([item * TABLES + TOGETHER]))
        shared = by_companion.take(own.indices)
        products = shared.data * np.repeat(own.data, shared.lengths())
        sums = np.bincount(shared.indices, products, rows.height)
        # Two rare items of one large order have the same companions by chance.
        surety = 1 - _MASS_PRIOR / self.mass
        return sums * surety / (lengths * np.linalg.norm(own.data) + 1e-30)
