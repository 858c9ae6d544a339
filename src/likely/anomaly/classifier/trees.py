"""Boosted trees as arrays: f(x) = the sum over trees of the value of x's leaf.

Leaves are numbered from the left. A split that sends x to the right rules out the leaves on its
left, and x's leaf is the first that no split rules out. That is the idea of QuickScorer.
"""

from functools import cached_property

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.density.classifier import ALL_LEAVES, LEAVES, Masks, add_leaves
from likely._kernels.jit import read_only
from likely._model.records import record, require, require_array


@record("anomaly.trees")
class Trees:
    width: int  # of the rows
    leaves: Floats  # trees x LEAVES
    # For each split: a row goes left if its value in `column` is at most `threshold`.
    tree: Ints
    column: Ints
    threshold: Floats
    blank_goes_left: Flags
    left_leaves: Masks

    @cached_property
    def _tables(self) -> tuple[Ints, Ints, Floats, Masks]:
        """As the kernel takes them."""
        columns = np.unique(self.column)
        edges, masks = [np.zeros(0)], [np.zeros((0, len(self.leaves)), np.uint16)]
        for column in columns:
            own = self.column == column
            distinct, place = np.unique(self.threshold[own], return_inverse=True)
            tree, others = self.tree[own], ~self.left_leaves[own]
            lines = np.full((len(distinct) + 2, len(self.leaves)), ALL_LEAVES, np.uint16)
            np.bitwise_and.at(lines, (place + 1, tree), others)
            lines[:-1] = np.bitwise_and.accumulate(lines[:-1])
            right = ~self.blank_goes_left[own]
            np.bitwise_and.at(lines[-1], tree[right], others[right])
            edges.append(distinct)
            masks.append(lines)
        starts = np.cumsum([len(part) for part in edges], dtype=np.int64)
        return columns, starts, np.concatenate(edges), np.concatenate(masks)

    def add_to(self, out: Floats, rows: Floats) -> Floats:
        require(rows.shape == (len(out), self.width), "the shape of the rows")
        add_leaves(read_only(rows, np.float64), *self._tables, self.leaves, out)
        return out

    def check(self) -> None:
        splits = len(self.tree)
        require_array(self.leaves, np.float64, None, LEAVES)
        require_array(self.tree, np.int64, splits, below=len(self.leaves))
        require_array(self.column, np.int64, splits, below=self.width)
        require_array(self.threshold, np.float64, splits)
        require_array(self.blank_goes_left, np.bool_, splits)
        # The last leaf is on the left of no split, so every row reaches a leaf.
        require_array(self.left_leaves, np.uint16, splits, below=1 << (LEAVES - 1))
        require(np.isfinite(self.leaves).all() and not np.isnan(self.threshold).any(), "a tree")


def weighted_sum(parts: list[Trees], weight: float) -> Trees:
    """One set of trees that gives `weight` times the sum of the parts."""
    firsts = np.cumsum([0, *(len(part.leaves) for part in parts[:-1])])
    return Trees(
        parts[0].width,
        weight * np.concatenate([part.leaves for part in parts]),
        np.concatenate([part.tree + first for part, first in zip(parts, firsts, strict=True)]),
        np.concatenate([part.column for part in parts]),
        np.concatenate([part.threshold for part in parts]),
        np.concatenate([part.blank_goes_left for part in parts]),
        np.concatenate([part.left_leaves for part in parts]),
    )
