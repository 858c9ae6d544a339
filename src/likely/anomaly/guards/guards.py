"""The guards of a model. Each looks at one column, or one known fault, and gives its own rarity.

A row's score is the density's or a guard's, whichever is the rarer. A far value and a repeated
fault are flagged whatever the budget.
"""

import dataclasses
from dataclasses import dataclass, field

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require, require_array
from likely.anomaly.baseline.baseline import Baseline, Residuals
from likely.anomaly.baseline.categories import Category
from likely.anomaly.guards.ranges import BUDGET_SHARE, UNSEEN_ROWS, Ranges, extremes, outside
from likely.anomaly.guards.regimes import Regime

_FAR = 11  # deviations beyond the highest value
_FAR_IN_RANGES = 0.9  # or about the whole range, if the budget cannot pay for the nearer limit
_CROSSINGS = 0.2  # of that limit, by a heavy tail in as many rows as the history has
_TRUSTED_RARITY = 4  # about as far as the rows of a history can check it


@dataclass
class Alarms:
    """What the guards found: one entry for each cell."""

    row: Ints
    column: Ints  # among the measurements, and then the categories; -1 for the row as a whole
    rarity: Floats
    flagged: Flags

    @property
    def damped(self) -> Floats:
        """The rarities for a score. Far out they are guesses, and the density ranks better."""
        beyond = np.maximum(self.rarity - _TRUSTED_RARITY, 0)
        return np.minimum(self.rarity, _TRUSTED_RARITY) + np.log10(1 + beyond)

    def flagged_cells(self, rows: int, columns: int) -> Flags:
        cells = np.zeros((rows, columns + 1), bool)
        cells[self.row[self.flagged], self.column[self.flagged]] = True
        return cells[:, :-1]

    def flagged_rows(self, rows: int) -> Flags:
        return np.bincount(self.row[self.flagged], minlength=rows) > 0


def unseen_rarities(categories: list[Category]) -> Floats:
    """How rare a new level is in each column, or in any that shows new ones less often.

    Its chance is Good and Turing's share of the rows whose level occurs once, to which a level
    with the count c adds 1 / c^2. So the columns that flag one fit in any budget together.
    """
    counts = [category.counts for category in categories]
    lone = np.array([np.minimum(own, own**-2.0).sum() for own in counts])
    chances = (lone + UNSEEN_ROWS / len(counts)) / [own.sum() + 1 for own in counts]
    order = np.argsort(chances, kind="stable")
    chances[order] = np.cumsum(chances[order])
    return np.log10(BUDGET_SHARE / chances)


def far_limits(numbers: Floats, share: float) -> Floats:
    """2 x measurements: where a value is far outside all of the history, in its own units."""
    bounds, present = extremes(numbers), ~np.isnan(numbers)
    offsets = (
        np.where(present, numbers - bounds[0], 0) if not present.all() else numbers - bounds[0]
    )
    count = np.maximum(present.sum(axis=0), 1)
    variance = np.einsum("ij,ij->j", offsets, offsets) / count - (offsets.sum(axis=0) / count) ** 2
    margin = _FAR * np.sqrt(np.maximum(variance, 0))
    wider = _FAR_IN_RANGES * (bounds[1] - bounds[0])
    if _CROSSINGS * (wider > margin).sum() > share * len(numbers):
        margin = np.maximum(margin, wider)
    # A constant column is left to its range, which knows how often such columns change.
    varies = margin > 1e-12 * np.abs(bounds[1])
    return np.where(varies, bounds + margin * [[-1], [1]], [[-np.inf], [np.inf]])


@record("anomaly.guards")
class Guards:
    budget: float  # as a rarity. They flag from here on, also where labels move the threshold
    ranges: Ranges | None = None
    far: Floats | None = None
    regimes: list[Regime] = field(default_factory=list)

    def alarms(
        self, baseline: Baseline, numbers: Floats, z: Floats, unseen: Flags | None
    ) -> Alarms | None:
        found: list[tuple[Ints, Ints, Floats, Flags]] = []
        width = numbers.shape[1]

        def add(row: Ints, column: Ints | int, rarity: Floats | None = None) -> None:
            """Without a rarity, the cells are flagged all the same."""
            if len(row):
                own = np.zeros(len(row)) if rarity is None else rarity
                flagged = (own > self.budget) | (rarity is None)
                found.append((row, np.broadcast_to(column, len(row)), own, flagged))

        if self.ranges:
            row, column, rarity = self.ranges.passed(z)
            if len(row):
                dense = baseline.dense(width)
                add(row, np.append(dense, -1)[np.minimum(column, len(dense))], rarity)
        if self.far is not None:
            add(*outside(numbers, self.far))
        for regime in self.regimes:
            if regime.is_fault:
                add(np.flatnonzero(regime.rule.holds(z)), baseline.dense(width)[regime.rule.column])
        if unseen is not None and unseen.any():
            row, column = np.nonzero(unseen)
            add(row, width + column, unseen_rarities(baseline.categories)[column])
        return Alarms(*map(np.concatenate, zip(*found, strict=True))) if found else None

    def passing(self, numbers: Floats, residuals: Residuals, normal: Flags) -> "Guards":
        """Guards that let through the like of those rows that labels call normal."""
        ranges, far, z = self.ranges, self.far, residuals.z
        if ranges:
            seen = extremes(ranges.cells(z[normal]))
            ranges = dataclasses.replace(ranges, bounds=_outermost(ranges.bounds, seen))
        if far is not None:
            far = _outermost(far, extremes(numbers[normal]))

        def is_normal(regime: Regime) -> bool:
            members = regime.rule.holds(z)
            return bool((members & normal).sum() > (members & ~normal).sum())

        regimes = [
            dataclasses.replace(regime, is_fault=False) if is_normal(regime) else regime
            for regime in self.regimes
        ]
        return Guards(self.budget, ranges, far, regimes)

    def as_wide_as(self, other: "Guards") -> "Guards":
        """So that what labels have let through outlasts an update."""
        own, theirs = self.ranges, other.ranges
        if not (own and theirs and own.bounds.shape == theirs.bounds.shape):
            return self
        wider = dataclasses.replace(own, bounds=_outermost(own.bounds, theirs.bounds))
        return dataclasses.replace(self, ranges=wider)

    def check_against(self, measurements: int, dense: int) -> None:
        if self.far is not None:
            require_array(self.far, np.float64, 2, measurements)
        if self.ranges:
            width = dense + (self.ranges.gaussian is not None)
            require(self.ranges.bounds.shape[1] == width, "the ranges' width")
        require(all(len(own.rule.centre) == dense for own in self.regimes), "a group's width")


def _outermost(bounds: Floats, others: Floats) -> Floats:
    """An infinite value among the others opens no end."""
    others = np.where(np.isinf(others), np.nan, others)
    return np.stack([np.fmin(bounds[0], others[0]), np.fmax(bounds[1], others[1])])
