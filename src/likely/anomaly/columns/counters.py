"""Counters: columns that only grow, but for a reset. Their rate says something; their value not."""

import dataclasses

import numpy as np

from likely._arrays import Floats, Ints
from likely.anomaly.columns.observations import Observations, Sample
from likely.anomaly.columns.schema import Schema
from likely.errors import listed

_ROWS_LOOKED_AT = 20_000
_LEAST_STEPS = 20  # so many rises in a row are no chance
_MOST_RESETS = 0.02  # of the steps
_LEAST_RISES = 0.3  # of the steps; a gauge that was raised once or twice is no counter
_RESET_TO = 0.5  # of its reading, at most
_NAMES = ("_total", "_count", "_sum")  # as Prometheus names counters, which may rise only rarely


def steps_within_groups(codes: Ints, times: Floats, values: Floats) -> tuple[Floats, Floats]:
    """From each row to the next of its group in time: the change, and the values before it."""
    timed = np.flatnonzero(np.isfinite(times))
    order = timed[np.lexsort([times[timed], codes[timed]])]
    same = codes[order[1:]] == codes[order[:-1]]
    before = values[order[:-1][same]]
    return values[order[1:][same]] - before, before


def _counters(schema: Schema, rows: Observations, among: list[int]) -> list[int]:
    assert rows.times is not None
    steps, before = steps_within_groups(
        rows.group_codes(), rows.times[:, 0], rows.numbers[:, among]
    )
    known, rises, falls = (
        np.count_nonzero(a, axis=0) for a in (steps == steps, steps > 0, steps < 0)
    )
    resets = np.count_nonzero(steps < -_RESET_TO * np.abs(before), axis=0)
    is_named = np.array([schema.measurements[j].lower().endswith(_NAMES) for j in among], bool)
    grows = np.where(is_named, rises > 3 * falls, rises > _LEAST_RISES * known)
    is_counter = grows & (known >= _LEAST_STEPS) & (falls <= _MOST_RESETS * known)
    is_counter &= (2 * resets >= falls) & ~(before < 0).any(axis=0)
    return [j for j, found in zip(among, is_counter, strict=True) if found]


def counters_among(schema: Schema, rows: Observations) -> list[str]:
    """`rows` may be a sample. Features and transformed columns are taken as the user gave them."""
    if rows.times is None:
        return []
    among = [j for j, name in enumerate(schema.columns) if name not in schema.transforms]
    if len(rows) > _ROWS_LOOKED_AT:  # most columns show at once that they fall
        among = _counters(schema, rows.take(np.arange(_ROWS_LOOKED_AT)), among)
    return [schema.columns[j] for j in _counters(schema, rows, among)] if among else []


def at_rest(schema: Schema, sample: Sample) -> Sample:
    """With each counter at 0, as the schema now reads it: one row alone does not show a rate."""
    numbers = sample.observations.numbers
    numbers = np.where(
        np.isin(schema.measurements, schema.counters) & ~np.isnan(numbers), 0, numbers
    )
    return dataclasses.replace(
        sample, observations=dataclasses.replace(sample.observations, numbers=numbers)
    )


def counters_note(names: list[str]) -> str:
    return (
        f"Took {listed(names)} for {'a counter' if len(names) == 1 else 'counters'}: incidents are "
        "found in the rate, and a row's own score leaves the running total out."
    )
