"""Lasting steps in a group's level, so that the latest level is the normal one.

With m_b the mean residual of one group and column in block b (a day or more), there is a step where

    |m_b - m_(b-1)| > max(5 x the robust deviation of such differences, 1.5 x that of a row)

and the level holds for three blocks on either side. Rows from before a step are expected at the
level of their own time, so they still teach the cycle and the spread.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require, require_array
from likely.anomaly.settings import DAY
from likely.anomaly.stats.group_moments import padded, sums_by
from likely.anomaly.stats.quantiles import DEVIATIONS_IN_A_MAD, column_quantiles, without_strays
from likely.data.ids import Ids

_MOST_BLOCKS = 128  # bounds the work; a longer history gets blocks of several days
_LASTING = 3  # blocks; a weekend or a long incident is shorter
_LOCAL = 7  # blocks beside a step give its size, so that a slow drift is no part of it
_LEAST_ROWS = 30  # of a group: fewer show no two levels
_ABRUPT = 5  # deviations of the change from block to block: no wander does that
_LEAST_STEP = 1.5  # deviations of a row: a smaller step hides nothing
_MOST_RETURNS = 1  # a column that keeps returning to its levels has states, which are all normal


@record("anomaly.level_shifts")
class LevelShifts:
    """One entry for each step, in the order of column, group and time."""

    names: Ids  # of the groups
    column: Ints
    group: Ints
    time: Floats  # of the first row after the step
    offset: Floats  # of the level before it from the latest one, on the working scale

    @cached_property
    def _times(self) -> Floats:
        return np.unique(self.time)

    def _keys(self, groups: Ints, ranks: Ints) -> Ints:
        return groups.astype(np.int64) * (len(self._times) + 1) + ranks

    def offsets(self, keys: pl.Series, times: Floats, width: int) -> Floats:
        """Rows x columns: how far the level of each row's time was from the latest one."""
        found = np.zeros((len(times), width))
        if not len(early := np.flatnonzero(times < self._times[-1])):
            return found
        groups = self.names.find(keys.gather(early))
        asked = self._keys(groups, self._times.searchsorted(times[early], "right"))
        for column in np.unique(self.column):
            own = self.column == column
            steps = self._keys(self.group[own], self._times.searchsorted(self.time[own]))
            following = steps.searchsorted(asked)
            applies = padded(self.group[own], -2)[following] == groups
            found[early, column] = padded(self.offset[own])[following] * applies
        return found

    def moved(self, names: Ids, width: int) -> Flags:
        """These groups x columns: which have had a step."""
        moved = np.zeros((len(self.names) + 1, width), bool)
        moved[self.group, self.column] = True
        return moved[self.names.find(names.values)]

    def check(self) -> None:
        require(len(self.time), "the shifts")
        require_array(self.group, np.int64, len(self.time), below=len(self.names))
        require_array(self.column, np.int64, len(self.time))
        require_array(self.offset, np.float64, len(self.time))


def _block_means(residuals: Floats, cell: Ints, groups: int, blocks: int) -> tuple[Floats, Floats]:
    """Blocks x series of means, and each series' usual deviation within a block."""
    present = np.isfinite(residuals)
    known = np.where(present, residuals, 0)
    count, sums, squares = (
        sums_by(cell, blocks * groups, part).reshape(blocks, -1)
        for part in (present, known, known**2)
    )
    means = sums / np.where(count > 0, count, np.nan)
    variances = (squares - sums * means) / np.where(count > 1, count - 1, np.nan)
    return means, np.sqrt(np.fmax(column_quantiles(variances, [0.5])[0], 0))


def _changes(means: Floats) -> Floats:
    """Of each block from the last one before it that has rows."""
    last = np.maximum.accumulate(np.arange(len(means))[:, None] * ~np.isnan(means))
    return np.abs(means[1:] - np.take_along_axis(means, last[:-1], 0))


def _steps(means: Floats, least: float) -> list[tuple[int, int, float, float]]:
    """Of one series: the last block before each step, the first after it, and the two levels."""
    blocks = np.flatnonzero(~np.isnan(means))
    if len(blocks) < 2 * _LASTING:
        return []
    edged = np.pad(means[blocks], 1, "edge")
    smooth = np.sort([edged[:-2], edged[1:-1], edged[2:]], axis=0)[1]  # without one-day incidents
    cuts = [0, *np.flatnonzero(np.abs(np.diff(smooth)) > least) + 1, len(smooth)]
    stretches = [(start, stop) for start, stop in pairwise(cuts) if stop - start >= _LASTING]
    steps = []
    for (first, end), (start, stop) in pairwise(stretches):
        before = float(np.median(smooth[first:end][-_LOCAL:]))
        after = float(np.median(smooth[start:stop][:_LOCAL]))
        if abs(after - before) > least:
            steps.append((int(blocks[end - 1]), int(blocks[start]), before, after))
    returns = sum(
        any(abs(step[3] - earlier[2]) <= least for earlier in steps[:k])
        for k, step in enumerate(steps)
    )
    return steps if returns <= _MOST_RETURNS else []


def _first_after(values: Floats, times: Floats, before: float, after: float) -> float:
    """The time that parts the rows best between the two levels."""
    order = np.argsort(times, kind="stable")
    gains = np.nan_to_num(np.abs(values - after) - np.abs(values - before))[order]
    return float(times[order[min(int(np.cumsum(gains).argmax()) + 1, len(order) - 1)]])


def find_level_shifts(
    residuals: Floats, keys: pl.Series, times: Floats, tolerance: Floats
) -> LevelShifts | None:
    """`residuals` are about the groups' levels and cycles; NaN where a column is not searched."""
    names, codes = Ids.factorize(keys)
    timed = without_strays(times) & (codes >= 0)
    large = np.flatnonzero(np.bincount(codes[timed], minlength=len(names)) >= _LEAST_ROWS)
    if not len(large) or not residuals.size:
        return None
    owner = np.full(len(names) + 1, -1)
    owner[large] = np.arange(len(large))
    owner = np.where(timed, owner[codes], -1)
    days_back = np.where(timed, times[timed].max() - times, 0) // DAY
    back = (days_back // (days_back.max() // _MOST_BLOCKS + 1)).astype(np.int64)
    block, blocks, width = back.max() - back, int(back.max()) + 1, residuals.shape[1]
    if blocks < 2 * _LASTING:
        return None
    cell = np.where(owner < 0, -1, block * len(large) + owner)
    means, within = _block_means(residuals, cell, len(large), blocks)
    changes = _changes(means)
    wander = DEVIATIONS_IN_A_MAD * column_quantiles(changes, [0.5])[0]
    least = np.fmax(np.fmax(_ABRUPT * wander, _LEAST_STEP * within), np.tile(tolerance, len(large)))
    stepped = {
        int(series): steps
        for series in np.flatnonzero((changes > least).any(axis=0))
        if (steps := _steps(means[:, series], least[series]))
    }
    if not stepped:
        return None
    order = np.argsort(owner, kind="stable")
    starts = owner[order].searchsorted(np.arange(len(large) + 1))

    def entries() -> Iterator[tuple[int, int, float, float]]:
        for series, steps in stepped.items():
            group, column = divmod(series, width)
            rows, offset = order[starts[group] : starts[group + 1]], 0.0
            for end, start, before, after in reversed(steps):
                near = rows[(block[rows] >= end) & (block[rows] <= start)]
                offset += before - after
                time = _first_after(residuals[near, column], times[near], before, after)
                yield column, large[group], time, offset

    column, group, time, offset = (np.array(part) for part in zip(*sorted(entries()), strict=True))
    return LevelShifts(names, column.astype(np.int64), group.astype(np.int64), time, offset)
