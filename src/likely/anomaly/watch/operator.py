"""What an operator tells a watcher: a time of maintenance, and that an incident was none."""

from typing import Any

import numpy as np

from likely._kernels.watch import layout
from likely.anomaly.columns.schema import KEY_SEPARATOR, Schema
from likely.anomaly.watch.faults import DEPARTURE, SILENCE
from likely.anomaly.watch.pager import Fault
from likely.anomaly.watch.plan import column_named
from likely.anomaly.watch.watcher import Watcher
from likely.anomaly.watch.wording import shown
from likely.errors import LikelyError, listed, option

_LIKE_IT = 1.5  # times an accepted incident's size
_AS_LONG, _LEAST_ROWS = 2.0, 6  # times its length


def _group_named(watcher: Watcher, schema: Schema, given: Any) -> int:
    if not schema.by:
        raise LikelyError(f"This detector has no groups. Leave {option('group')} out.")
    name = KEY_SEPARATOR.join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    if name in watcher.roster.numbers:
        return watcher.roster.numbers[name]
    names = [shown(known).casefold() for known in watcher.roster.names]
    if shown(name).casefold() not in names:
        known = listed(map(shown, watcher.roster.names))
        raise LikelyError(f"There is no {listed(schema.by)} {shown(name)}. There are {known}.")
    return names.index(shown(name).casefold())


def mute(
    watcher: Watcher, schema: Schema, start: float, end: float, group: Any, column: Any
) -> None:
    if not start < end:
        raise LikelyError("The end of a mute must come after its start. Check both times.")
    number = -1 if group is None else _group_named(watcher, schema, group)
    if column in schema.categories:
        j = len(schema.measurements) + schema.categories.index(column)
    else:
        j = -1 if column is None else column_named(schema, column)
    # Each row is compared with every mute, so those that no row can fall in any more go.
    alarms = watcher.states.alarms
    passed = alarms["reported"][alarms["is_used"]].min(initial=watcher.latest)
    patience = alarms["patience"].max(initial=0)
    kept = watcher.mutes[watcher.mutes["end"] >= passed - patience]
    watcher.mutes = np.append(kept, np.array([(start, end, number, j)], layout.MUTE))


def _accept(watcher: Watcher, schema: Schema, fault: Fault, number: int, real: bool) -> None:
    states, column = watcher.states, fault.finding.column
    if fault.topic == SILENCE:
        if not real:
            gaps = states.groups["longest_gap"][number]
            gaps[:] = np.maximum(gaps, fault.end - fault.start)
        return
    assert column is not None
    is_a_flag = not fault.sizes or column in schema.categories  # of the fitted detector
    if fault.topic == DEPARTURE and is_a_flag:
        known = watcher.accepted.pop((fault.group, column), 0)
        if not real:
            watcher.accepted[fault.group, column] = max(known, _LIKE_IT * fault.strength)
        return
    j = schema.measurements.index(column)
    series = states.series[number, j]
    rows = (max(fault.end, fault.time) - fault.start) / watcher.step + 1
    if fault.topic != DEPARTURE:
        if not real:
            longest = series["longest_same" if fault.finding.kind == "frozen" else "longest_blank"]
            longest[:] = np.maximum(longest, rows)
    elif real:
        series["tolerated"], series["tolerated_rows"] = 0, 0
    else:
        for side in (layout.HIGH, layout.LOW):
            size = _LIKE_IT * fault.sizes.get((j, side), 0)
            series["tolerated"][side] = max(series["tolerated"][side], size)
        series["tolerated_rows"] = max(series["tolerated_rows"], _AS_LONG * rows, _LEAST_ROWS)


def feedback(watcher: Watcher, schema: Schema, incident: str, real: bool) -> None:
    """That an incident was real takes back what was accepted in its group and column."""
    if not (faults := watcher.pager.faults_of(str(incident).strip())):
        raise LikelyError(
            f"There is no incident {incident} among the latest. Give the `incident` of a line "
            "that `watch` gave for this model."
        )
    for fault in faults:
        if (number := watcher.roster.numbers.get(fault.group)) is not None:
            if watcher.pager.faults.get((fault.group, fault.topic)) is fault:
                fault.end = max(fault.end, watcher.latest)
            _accept(watcher, schema, fault, number, real)
