"""The first pass over a history: a bounded sample for each label, and what was set aside."""

import dataclasses
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from likely._arrays import Ints
from likely.anomaly.baseline.categories import LevelCounts, merged_counts
from likely.anomaly.columns.observations import Observations, Sample, random_keys
from likely.anomaly.columns.schema import Schema, ignore_remedy
from likely.anomaly.columns.targets import BLANK, labels_of
from likely.data.table import Table
from likely.errors import counted, listed

_MOST_NOTES = 20  # a screenful
# The cells of a sample, and the least and the most rows. They bound a fit's time and memory.
_FOR_GROUPS, _FOR_A_DENSITY = (3_000_000, 20_000, 400_000), (6_000_000, 20_000, 200_000)
_FOR_A_TEXTBOOK = 20_000  # rows, for the calibration alone: its moments are of every row
# And of the sample in the model file, which so stays at about 8 MB.
_KEPT_FOR_GROUPS, _KEPT = (1_000_000, 1000, 150_000), (1_000_000, 1000, 50_000)
_INFINITE = 1e140  # past this, sums of squares overflow


def _rows_in(schema: Schema, cells: int, least: int, most: int) -> int:
    width = len(schema.measurements) + len(schema.categories)
    return int(np.clip(cells // width, least, most))


def sample_size(schema: Schema, textbook: bool) -> int:
    """How many rows a fit holds at once. Groups and cycles need more than a density does."""
    if schema.by or schema.clock:
        return _rows_in(schema, *_FOR_GROUPS)
    return _FOR_A_TEXTBOOK if textbook else _rows_in(schema, *_FOR_A_DENSITY)


def memory_size(schema: Schema) -> int:
    """How many of them the model keeps, for `update`."""
    return _rows_in(schema, *(_KEPT_FOR_GROUPS if schema.by or schema.clock else _KEPT))


def without_infinities(observations: Observations) -> tuple[Observations, Ints]:
    """With each infinite cell blank, and their number in each column."""
    infinite = (observations.numbers > _INFINITE) | (observations.numbers < -_INFINITE)
    if not infinite.any():
        return observations, np.zeros(infinite.shape[1], np.int64)
    numbers = np.where(infinite, np.nan, observations.numbers)
    return dataclasses.replace(observations, numbers=numbers), infinite.sum(axis=0)


@dataclass
class Gathered:
    samples: dict[str, Sample]  # for each label
    counts: dict[str, list[LevelCounts]]  # of the categories in every row, for each label
    most: int
    infinite: Ints
    empty: int
    notes: list[str]

    def merged(self, other: "Gathered") -> "Gathered":
        samples, counts = self.samples | other.samples, self.counts | other.counts
        for label in self.samples.keys() & other.samples.keys():
            samples[label] = self.samples[label].merged(other.samples[label], self.most)
            counts[label] = merged_counts(self.counts[label], other.counts[label])
        notes = list(dict.fromkeys(self.notes + other.notes))[:_MOST_NOTES]
        infinite, empty = self.infinite + other.infinite, self.empty + other.empty
        return Gathered(samples, counts, self.most, infinite, empty, notes)

    def sample_of(self, labels: list[str]) -> Sample | None:
        found = [self.samples[label] for label in labels if label in self.samples]
        return reduce(lambda a, b: a.merged(b, self.most), found) if found else None

    def counts_of(self, labels: list[str]) -> list[LevelCounts]:
        return reduce(merged_counts, (self.counts[own] for own in labels if own in self.counts))

    def set_aside(self, schema: Schema) -> list[str]:
        notes = list(self.notes)
        if self.infinite.any():
            cells = (
                f"{counted(int(self.infinite[j]), 'infinite cell')} in {schema.measurements[j]}"
                for j in np.flatnonzero(self.infinite)
            )
            notes.append(f"Set aside {listed(cells)}.")
        if self.empty:
            notes.append(
                f"Skipped {counted(self.empty, 'row')} in which every modelled cell is blank."
            )
        return notes


def gather(
    table: Table, observations: Observations, first: int, y: Any, most: int, seed: int
) -> Gathered:
    """`observations` are the table's, and `first` is the position of its first row in the input."""
    cleaned, infinite = without_infinities(observations)
    usable, keys = ~cleaned.empty_rows(), random_keys(first, len(observations), seed)
    labels, codes = ([BLANK], 0) if y is None else labels_of(table, y)
    cleaned = dataclasses.replace(cleaned, positions=np.arange(len(cleaned)) + float(first))
    samples = {
        label: Sample.of(cleaned, keys, usable & (codes == code), most)
        for code, label in enumerate(labels)
    }
    counts = {
        label: [
            LevelCounts.of(cells, 1.0 * (usable & (codes == code))) for cells in cleaned.categories
        ]
        for code, label in enumerate(labels)
    }
    empty = len(usable) - int(usable.sum())
    return Gathered(samples, counts, most, infinite, empty, list(table.notes))


def read_history(schema: Schema, table: Table) -> Observations:
    return schema.read(table, schema.values(table, ignore_remedy))
