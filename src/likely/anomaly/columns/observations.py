"""The modelled cells of a table as arrays, and a bounded sample of them that merges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._model.records import record, require, require_array
from likely.data.ids import Ids


@record("anomaly.observations")
class Observations:
    numbers: Floats  # rows x measurements, after features and transforms; NaN for a blank
    categories: list[pl.Series]
    groups: pl.Series | None = None
    times: Floats | None = None  # rows x 2: seconds since 1970 in UTC, and on the local clock
    positions: Floats | None = None  # in the input, for the rows of a sample

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def sequence(self) -> Floats | None:
        """What puts the rows in order."""
        return self.positions if self.times is None else self.times[:, 0]

    def take(self, rows: Any) -> "Observations":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Observations(
            self.numbers[rows],
            [cells.gather(rows) for cells in self.categories],
            None if self.groups is None else self.groups.gather(rows),
            None if self.times is None else self.times[rows],
            None if self.positions is None else self.positions[rows],
        )

    def group_codes(self) -> Ints:
        """Without groups, all rows are one."""
        return np.zeros(len(self), int) if self.groups is None else Ids.factorize(self.groups)[1]

    def empty_rows(self) -> Flags:
        """Rows without a single modelled cell."""
        empty = np.isnan(self.numbers[:, 0]) if self.numbers.size else np.ones(len(self), bool)
        if empty.any():
            empty[empty] = np.isnan(self.numbers[empty]).all(axis=1)
            for cells in self.categories:
                empty &= cells.is_null().to_numpy()
        return empty

    def check(self) -> None:
        require_array(self.numbers, np.float64, None, None)
        others = [*self.categories, self.groups, self.times, self.positions]
        require(all(part is None or len(part) == len(self) for part in others), "a sample")


def joined(parts: Sequence[Observations]) -> Observations:
    groups = [part.groups for part in parts if part.groups is not None]
    times = [part.times for part in parts if part.times is not None]
    positions = [part.positions for part in parts if part.positions is not None]
    return Observations(
        np.concatenate([part.numbers for part in parts]),
        [pl.concat(cells) for cells in zip(*(part.categories for part in parts), strict=True)],
        pl.concat(groups) if groups else None,
        np.concatenate(times) if times else None,
        np.concatenate(positions) if len(positions) == len(parts) else None,
    )


def random_keys(first: int, count: int, seed: int) -> Floats:
    """A uniform number for each row that depends on its position alone, not on its batch."""
    stream = np.random.PCG64(seed)
    stream.advance(first)
    return np.random.Generator(stream).random(count)


def _rate_for(keys: Floats, most: int) -> float:
    """The rate under which `most` of the keys lie at most."""
    return 1.0 if len(keys) <= most else float(np.partition(keys, most)[most])


@record("anomaly.sample")
class Sample:
    """Every row whose key is under `rate`, in the order in which they came."""

    observations: Observations
    keys: Floats
    rate: float
    total: float  # how many rows it stands for

    @classmethod
    def of(cls, observations: Observations, keys: Floats, among: Flags, most: int) -> "Sample":
        """Bottom-k sampling: of the rows `among`, those with the `most` lowest keys."""
        rate = _rate_for(keys[among], most)
        kept = among & (keys < rate)
        return cls(observations.take(kept), keys[kept], rate, int(among.sum()))

    @property
    def is_whole(self) -> bool:
        return self.rate >= 1

    def _under(self, rate: float) -> "Sample":
        kept = self.keys < rate
        if kept.all():
            return Sample(self.observations, self.keys, rate, self.total)
        return Sample(self.observations.take(kept), self.keys[kept], rate, self.total)

    def cut(self, most: int) -> "Sample":
        return self if len(self.keys) <= most else self._under(_rate_for(self.keys, most))

    def merged(self, other: "Sample", most: int) -> "Sample":
        keys = np.concatenate([self.keys, other.keys])
        rate = min(self.rate, other.rate, _rate_for(keys, most))
        observations = joined([self._under(rate).observations, other._under(rate).observations])
        return Sample(observations, keys[keys < rate], rate, self.total + other.total)

    def without(self, rows: Flags) -> "Sample":
        total = self.total * (1 - rows.mean())
        return Sample(self.observations.take(~rows), self.keys[~rows], self.rate, total)

    def faded(self, weight: float) -> "Sample":
        """As if each row had been seen with this probability."""
        weight = max(weight, 1e-300)
        aged = Sample(self.observations, self.keys / weight, self.rate, self.total * weight)
        return aged._under(min(1.0, self.rate / weight))

    def check(self) -> None:
        require_array(self.keys, np.float64, len(self.observations))
