"""Folds of labelled rows that never put the rows of one incident on both sides."""

from dataclasses import dataclass

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely.anomaly.columns.observations import Observations

FOLDS = 4  # five ranked no better, and each takes a fit and a set of trees to score
_BRIDGED_ROWS = 10  # labels flicker: so few normal rows of its group do not end an incident
_BURSTS = 0.5  # of the anomalies that chance would leave alone, so many must touch another
_SCRAMBLE = 997  # moves a score's leading digits, which tell its label, before the point


@dataclass
class Folds:
    fold: Ints  # for each row; every fold has an incident, if there are two or more
    incident: Ints  # for each anomaly
    in_order: bool = False

    @property
    def incidents(self) -> int:
        return int(self.incident.max()) + 1


def shuffled_ranks(scores: Floats) -> Ints:
    """An order as good as random that does not depend on the order of the rows."""
    return np.argsort(np.argsort(scores * _SCRAMBLE % 1, kind="stable"))


def _incident_starts(sequence: Floats, groups: Ints, labels: Flags, weight: float) -> Floats:
    """For each anomaly, where in the sequence its incident begins."""
    order = np.lexsort([labels, sequence, groups])
    odd = order[labels[order]]
    normal_before = np.cumsum(~labels[order])[labels[order]]
    goes_on = (np.diff(groups[odd]) == 0) & (weight * np.diff(normal_before) <= _BRIDGED_ROWS)
    first = np.maximum.accumulate(np.where(np.append(False, goes_on), 0, np.arange(len(odd))))
    starts = sequence.copy()
    starts[odd] = sequence[odd[first]]
    return starts[labels]


def _order_matters(positions: Floats, labels: Flags, follow: bool, weight: float) -> bool:
    """Without times: whether rows follow each other, or the anomalies come in bursts."""
    odd, normal = np.sort(positions[labels]), positions[~labels]
    if odd[0] > normal.max() or odd[-1] < normal.min():  # a file that is sorted by its label
        return False
    touching = np.mean(np.diff(odd) == 1) if len(odd) > 1 else 0.0
    by_chance = len(odd) / (len(odd) + weight * len(normal))
    return follow or bool(touching > by_chance + _BURSTS * (1 - by_chance))


def folds_of(
    rows: Observations, labels: Flags, scores: Floats, follow: bool, weight: float = 1,
    most: int = FOLDS,
) -> Folds:  # fmt: skip
    """Where order matters, each fold is one stretch of it, with as many incidents as the others.

    An incident that strikes many groups at once so stays together too. Other rows are dealt out by
    their `scores`. `follow` says that each row is like the one before it.
    """
    sequence = rows.sequence
    if sequence is not None and (
        rows.times is not None or _order_matters(sequence, labels, follow, weight)
    ):
        sequence = np.nan_to_num(sequence)
        starts = _incident_starts(sequence, rows.group_codes(), labels, weight)
        distinct = np.unique(starts)
        count = min(most, len(distinct))
        firsts = np.arange(1, count) * len(distinct) // count
        # An edge lies between an incident's start and the last anomaly before it.
        odd = np.sort(sequence[labels])
        edges = (odd[odd.searchsorted(distinct[firsts]) - 1] + distinct[firsts]) / 2
        fold = edges.searchsorted(sequence)
        fold[labels] = edges.searchsorted(starts)
        return Folds(fold, distinct.searchsorted(starts), in_order=True)
    fold, count = np.empty(len(labels), np.int64), int(np.clip(labels.sum(), 2, most))
    for kind in (labels, ~labels):
        fold[kind] = shuffled_ranks(scores[kind]) % count
    return Folds(fold, np.arange(labels.sum()))
