"""One pass over a table of any size: exact counts, and a bounded sample of each kind of row."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from likely._arrays import Flags, Floats
from likely.anomaly.columns.observations import Observations, Sample, random_keys
from likely.anomaly.columns.schema import Schema
from likely.anomaly.explain.annotate import scored_table
from likely.anomaly.inputs import row_labels, wide_table, wide_tables
from likely.anomaly.model import AnomalyModel, Scored
from likely.anomaly.settings import Settings
from likely.data.table import Table
from likely.errors import LikelyError

_MOST_CELLS, _MOST_ROWS = 400_000, 10_000  # of quiet rows: scored again in well under a second
_MOST_ODD_ROWS = 2000  # gives a share of them to within 2 points


@dataclass
class Part:
    """Some of a table's rows, scored."""

    table: Table
    first: int  # the position of its first row in the whole
    scored: Scored
    values: Floats  # the measurements in the user's units
    anomalous: Flags | None = None
    unlabelled: Flags | None = None

    @property
    def judged(self) -> Flags:
        """The rows that have a score and, where there are labels, a label."""
        has_score = ~np.isnan(self.scored.scores)
        return has_score if self.unlabelled is None else has_score & ~self.unlabelled


def scored_parts(model: AnomalyModel, source: Any, y: Any, settings: Settings) -> Iterator[Part]:
    """Without `y`, the labels are the column that the model was fitted with, if it is there."""
    if y is not None and not isinstance(y, str):  # the labels themselves fit only the whole table
        source = wide_table(model.schema, source)
    first = 0
    for table in wide_tables(model.schema, source):
        column = model.meaning and model.meaning.column
        labels = y if y is not None else column and table.named and table.find(column)
        part = Part(table, first, *scored_table(model, table, settings.n_jobs))
        if y is not None or (labels and table.cells(labels).count()):
            part.anomalous, part.unlabelled, meaning = row_labels(model, table, labels, settings)
            model = dataclasses.replace(model, meaning=meaning)
        first += table.height
        yield part


def _most_rows(width: int) -> int:
    return int(np.clip(_MOST_CELLS // max(width, 1), _MOST_ODD_ROWS, _MOST_ROWS))


@dataclass
class Survey:
    """The samples hold the measurements in the user's units, before any transform."""

    quiet: Sample  # not flagged, and not labelled as anomalies
    alarms: Sample  # flagged, and not labelled as anomalies
    anomalies: Sample | None  # None where no row is labelled as one
    labelled: bool

    @classmethod
    def of(cls, part: Part) -> "Survey":
        observations = dataclasses.replace(part.scored.observations, numbers=part.values)
        keys = random_keys(part.first, len(observations), 0)
        sample = partial(Sample.of, observations, keys)
        judged, flags = part.judged, part.scored.flags
        odd = judged & (False if part.anomalous is None else part.anomalous)
        return cls(
            sample(judged & ~odd & ~flags, _most_rows(part.values.shape[1])),
            sample(judged & ~odd & flags, _MOST_ODD_ROWS),
            sample(odd, _MOST_ODD_ROWS) if odd.any() else None,
            part.anomalous is not None,
        )

    @property
    def _most(self) -> int:
        return _most_rows(self.quiet.observations.numbers.shape[1])

    def merged(self, other: "Survey") -> "Survey":
        mine, theirs = self.anomalies, other.anomalies
        return Survey(
            self.quiet.merged(other.quiet, self._most),
            self.alarms.merged(other.alarms, _MOST_ODD_ROWS),
            mine.merged(theirs, _MOST_ODD_ROWS) if mine and theirs else mine or theirs,
            self.labelled or other.labelled,
        )

    @cached_property
    def normal(self) -> Sample:
        """An even sample of the rows that are not labelled as anomalies, flagged or not."""
        return self.quiet.merged(self.alarms, self._most)

    @property
    def usual(self) -> Sample:
        """Without the flagged rows, unless they are the rule."""
        return self.quiet if self.quiet.total >= self.alarms.total else self.normal

    @property
    def samples(self) -> list[Sample]:
        return [sample for sample in (self.quiet, self.alarms, self.anomalies) if sample]

    @staticmethod
    def scored(model: AnomalyModel, sample: Sample) -> Scored:
        return model.score(as_modelled(model.schema, sample.observations))

    def checked(self) -> "Survey":
        if not any(sample.total for sample in self.samples):
            raise LikelyError("The table has no row that can be scored. Give it rows with values.")
        return self


def as_modelled(schema: Schema, observations: Observations) -> Observations:
    return dataclasses.replace(observations, numbers=schema.transformed(observations.numbers))


def weight_of(sample: Sample) -> float:
    """How many rows each of the sample's stands for."""
    return sample.total / max(len(sample.keys), 1)


def survey_of(model: AnomalyModel, source: Any, y: Any, settings: Settings) -> Survey:
    return reduce(Survey.merged, map(Survey.of, scored_parts(model, source, y, settings))).checked()
