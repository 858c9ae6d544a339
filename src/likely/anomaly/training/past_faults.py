"""Which groups apart are faults that repeat, and which are normal regimes."""

from collections.abc import Iterator

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely.anomaly.baseline.baseline import text_columns
from likely.anomaly.columns.observations import Observations
from likely.anomaly.columns.schema import Schema
from likely.anomaly.guards.regimes import Candidate, Regime, has_states, state_codes
from likely.anomaly.settings import DAY, HOUR, WEEK
from likely.data.ids import Ids
from likely.errors import LikelyError, counted, listed, option

_USUAL_RANGE = [0.005, 0.995]  # as in a reason
_SLOT = HOUR // 12  # five minutes, as in a cycle


def _circumstances(observations: Observations, members: Flags, column: int) -> Iterator[Ints]:
    """Codes for all that could explain a group: the groups, categories, switches and times."""
    for cells in text_columns(observations):
        yield Ids.factorize(cells)[1]
    yield from state_codes(observations.numbers, column)
    if observations.times is not None:
        clock = np.nan_to_num(observations.times[:, 1]).astype(np.int64)
        dates = clock.astype("datetime64[s]").astype("datetime64[D]")
        yield clock % DAY // _SLOT
        if np.ptp(clock[members]) > WEEK / 2:  # else one incident would explain itself
            yield clock % WEEK // HOUR
            yield (dates - dates.astype("datetime64[M]")).astype(np.int64)


def looks_like_a_fault(
    group: Candidate, rows: Floats, observations: Observations, column: int
) -> bool:
    """`rows` are the density's, and `column` is the measurement that sets the group apart."""
    if not (group.is_far and group.is_small(rows)):
        return False
    if has_states(observations.numbers[~group.members, column]):
        return False
    return not group.is_explained_by(_circumstances(observations, group.members, column))


def described(
    group: Candidate, values: Floats, schema: Schema, column: int, scale: float, is_fault: bool
) -> Regime | None:
    """`values` are those of the measurement `column`; each row stands for `scale` rows."""
    members, name = group.members, schema.measurements[column]
    if not np.isfinite(values[members]).any():
        return None
    ranges = np.array(
        [np.nanquantile(values[members], [0, 1]), np.nanquantile(values[~members], _USUAL_RANGE)]
    )
    transform = schema.transforms.get(name)
    low, high, *usual = np.sort(transform.inverse(ranges) if transform else ranges).ravel().tolist()
    rows, farthest = round(members.sum() * scale), float(group.distances[members].max())
    return Regime(group.rule, name, rows, low, high, usual[0], usual[1], is_fault, farthest)


def require_groups(regimes: list[Regime], numbers: list[int], name: str) -> None:
    """`name` is the option that gave the numbers."""
    if unknown := [number for number in numbers if not 1 <= number <= len(regimes)]:
        raise LikelyError(
            f"There is no group {listed(unknown, last='or')} to {name.replace('_', ' ')}: this "
            f"history has {counted(len(regimes), 'group')} apart. Fit without {option(name)}, and "
            "read the summary."
        )
