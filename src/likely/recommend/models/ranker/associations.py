"""What the events say of items: four sparse tables of links between them, and two sets of vectors.

The tables are those of taste (ease.py) and of steps (steps.py). The taste vectors are
diag(1 / d) V, with d = (item count + 10)^-0.5 and V the leading right singular vectors of
diag(user count^-0.25) X diag(d). The context vectors are the rows of the four tables' sum, in its
leading singular directions, at unit length.
"""

import dataclasses
from functools import cached_property

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.alignment import aligned_zeros, padded
from likely._kernels.factors.sparse import multiply
from likely._kernels.ranker.candidates import (
    CONTEXT_RANK,
    ITEM_FACT_COUNT,
    TABLES,
    TASTE,
    TASTE_RANK,
    TOGETHER,
)
from likely._kernels.ranker.events import HAD, NO_STEPS
from likely._kernels.ranker.succession import keep_strongest
from likely._kernels.threads import in_parallel
from likely._model.records import record, require, require_array
from likely.recommend.csr import Csr, no_entries
from likely.recommend.inputs.history import ANY_STATUS, Log
from likely.recommend.inputs.timeline import Timeline
from likely.recommend.linalg import right_vectors, unit_rows
from likely.recommend.models.ease import PENALTY, Links, Neighbours
from likely.recommend.models.ranker.link_tables import LinkTables, interleaved, side_by_side
from likely.recommend.models.ranker.profiles import strengths_of
from likely.recommend.models.ranker.steps import MASS_PRIOR, Rule, Steps
from likely.recommend.models.spreading import Spread, on_threads
from likely.recommend.settings import Settings

TASTE_LINKS = 128  # from an item; a bestseller's further ones cost much time and add little
_COUNT_PRIOR = 10  # keeps the vectors of rare items small
_POWER_STEPS = 3  # of the randomized SVD; the ranker needs only rough directions
_MANY_LINKS = 5_000_000  # from here one step fewer serves, since each takes tenths of a second
_MASS_FOR_A_BOOST = 1.5  # of a new item, for each time over that its steps may count
_GAPS_PRIOR = 2  # repeats' worth of the mean, in an item's share of repeats and its usual gap


def _taste_vectors(rows: Csr, counts: Ints, rank: int, settings: Settings) -> Floats:
    damping = ((counts + _COUNT_PRIOR) ** -0.5).astype(np.float32)
    scaled = rows.scaled(np.maximum(rows.lengths(), 1) ** -0.25, damping)
    passes, rng = _POWER_STEPS, settings.rng(1)
    return right_vectors(scaled, len(counts), rank, passes, rng, settings.n_jobs) / damping[:, None]


def _context_vectors(tables: Csr, mass: Floats, settings: Settings) -> Floats:
    rows = tables._replace(indptr=tables.indptr[::TABLES].copy()).scaled(mass**0.2, mass**-0.15)
    rng, n_jobs = settings.rng(2), settings.n_jobs
    passes = _POWER_STEPS - 1 - (len(rows.data) >= _MANY_LINKS)
    directions = right_vectors(rows, len(mass), CONTEXT_RANK, passes, rng, n_jobs)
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
        cls, log: Log, timeline: Timeline, kind_weights: Floats, items: int, settings: Settings,
        spread: Spread = on_threads,
    ) -> "Associations":  # fmt: skip
        """The log has no item from `items` on."""
        rows, n_jobs = strengths_of(log, kind_weights), settings.n_jobs
        counts = np.bincount(rows.indices, minlength=items)
        vectors = aligned_zeros((items, TASTE_RANK + CONTEXT_RANK))

        def of_users() -> tuple[Neighbours, Csr]:
            neighbours = Neighbours.of(rows, items, settings.penalty(PENALTY), n_jobs, spread)
            links = neighbours.links.by_source(items)
            indptr, count = keep_strongest(*links, TASTE_LINKS)
            return neighbours, Csr(indptr, links.indices[:count], links.data[:count])

        def of_steps() -> tuple[list[Rule], Floats, dict[int, Csr], Floats]:
            rank = settings.factors if log.scale.implicit else None  # else it is the ratings'
            tastes = _taste_vectors(rows, counts, min(rank or TASTE_RANK, TASTE_RANK), settings)
            vectors[:, : tastes.shape[1]] = tastes
            facts = _facts(log, timeline, items)
            if timeline.steps == NO_STEPS:
                return [], counts + float(MASS_PRIOR), {}, facts
            steps = Steps(log, timeline, kind_weights, items)
            rules, mass = steps.rules(), steps.mass
            tables = {
                table: steps.links(reach, power, mass, 0, n_jobs, spread)
                for table, reach, power in rules
            }
            return rules, mass, tables, facts

        both: list = in_parallel(lambda job: job(), [of_steps, of_users], n_jobs)
        (rules, mass, tables, facts), (neighbours, by_taste) = both
        fitted = interleaved(tables | {TASTE: by_taste}, items)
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
            own = steps.mass[first:] - MASS_PRIOR
            boosts = np.append(np.ones(first), np.clip(own / _MASS_FOR_A_BOOST, 1, absence))
            mass = np.append(self.mass, own * boosts[first:] + MASS_PRIOR)
            steps.by_item = steps.by_item.scaled(boosts, np.ones(steps.rows.height))
        for table, reach, power in self.rules:
            into = steps.links(-reach, 1 - power, mass, first, n_jobs)
            into = into.where(into.indices < first).transposed(items)
            tables[table] = side_by_side(into, steps.links(reach, power, mass, first, n_jobs))
        # EASE makes an item a weighted sum of its neighbours, and so are its vectors.
        weights = by_taste.by_source(items).take(np.arange(first)).transposed(items)
        new = multiply(weights.take(np.arange(first, items)), self.vectors[:first], n_jobs)
        new[:, TASTE_RANK:] = unit_rows(new[:, TASTE_RANK:])
        counts = np.bincount(log.pairs(ANY_STATUS).items, minlength=items)[first:]
        return dataclasses.replace(
            self,
            later=LinkTables(*interleaved(tables, items)),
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
        surety = 1 - MASS_PRIOR / self.mass
        return sums * surety / (lengths * np.linalg.norm(own.data) + 1e-30)
