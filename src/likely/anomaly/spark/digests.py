"""What executors tell the driver of their groups' rows, for the step that concerns the fleet.

No threshold falls under its least. So a row whose signals are all below that can be in no
incident, and the fleet needs only its scores and its time.
"""

from typing import NamedTuple

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.watch import layout
from likely._kernels.watch.layout import Note, Records
from likely.anomaly.columns.observations import Observations, joined
from likely.anomaly.model import AnomalyModel
from likely.anomaly.watch.faults import Judged
from likely.anomaly.watch.rows import instants
from likely.anomaly.watch.state import new_fleet
from likely.anomaly.watch.watcher import OnRows, Watcher
from likely.anomaly.watch.wording import Finding

_OF_EVERY_ROW = ("status", "has_news", "patience", "step", "score")


class Digest(NamedTuple):
    times: Floats
    positions: Floats  # in the frame; they order the rows of one time
    numbers: Ints  # of the groups
    brief: dict[str, np.ndarray]  # some fields of every verdict
    loud: Ints  # the rows that may be in an incident
    loud_rows: Observations
    loud_verdicts: Records
    news: list[Note]
    flagged: dict[int, Finding]


def digest_of(
    watcher: Watcher, model: AnomalyModel, rows: Observations, n_jobs: int, learn_only: bool
) -> Digest:
    assert rows.positions is not None
    numbers, judged = watcher.judge_apart(model, rows, n_jobs, learn_only)
    verdicts, least = judged.verdicts, new_fleet(watcher.plan)["threshold"]
    loud = np.flatnonzero((verdicts["score"] > least).any(axis=1))
    brief = {name: verdicts[name].copy() for name in _OF_EVERY_ROW}
    return Digest(
        instants(rows).copy(), rows.positions, numbers.astype(np.int32), brief,
        loud, rows.take(loud), verdicts[loud], judged.news, judged.flagged,
    )  # fmt: skip


def take_digests(
    watcher: Watcher, model: AnomalyModel, digests: list[Digest], on_rows: OnRows | None
) -> None:
    """They cover the same stretch of time, for all groups."""
    times = np.concatenate([digest.times for digest in digests])
    order = np.lexsort([np.concatenate([digest.positions for digest in digests]), times])
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    verdicts = np.zeros(len(order), layout.VERDICT)
    news, flagged = list[Note](), dict[int, Finding]()
    ends, loud = np.cumsum([len(digest.times) for digest in digests]), []
    for digest, own in zip(digests, np.split(places, ends[:-1]), strict=True):
        for name, cells in digest.brief.items():
            verdicts[name][own] = cells
        loud.append(own[digest.loud])
        verdicts[loud[-1]] = digest.loud_verdicts
        news += [(int(own[note[0]]), *note[1:]) for note in digest.news]
        flagged |= {int(own[row]): finding for row, finding in digest.flagged.items()}
    news.sort(key=lambda note: note[0])
    numbers = np.concatenate([digest.numbers for digest in digests], dtype=np.int64)[order]
    watcher.raise_alarms(model, numbers, Judged(times[order, None], verdicts, news, flagged))
    if on_rows:
        rows = joined([digest.loud_rows for digest in digests])
        on_rows(rows, verdicts["opened"][np.concatenate(loud)])
