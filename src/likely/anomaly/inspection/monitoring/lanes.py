"""Every group through time: a lane that shows when it had rows."""

import numpy as np

from likely._kernels.watch.layout import JUDGED
from likely.anomaly.inspection.monitoring.chronicle import Chronicle, times_in
from likely.anomaly.watch.watcher import Stretch

_MOST_NAMED = 40  # lanes with a name beside them fit on a screen
_MOST_THIN, _MOST_SLOTS = 500, 400  # beyond these a lane or a slot is thinner than a pixel
_STEPS_IN_A_SLOT = 2  # at least, so that a row that is a little late leaves no gap


def _named(chronicle: Chronicle) -> list[str]:
    if len(chronicle.groups) <= _MOST_NAMED:
        return chronicle.groups
    return sorted({incident.group for incident in chronicle.chosen})


class Lanes:
    """In a large fleet, the groups of the chosen incidents are named. Thin lanes follow."""

    def __init__(self, chronicle: Chronicle) -> None:
        self.named, self._period = _named(chronicle), chronicle.period
        self.lane_of = {group: lane for lane, group in enumerate(self.named)}
        rest = [group for group in chronicle.groups if group not in self.lane_of]
        self.others, thin = len(rest), min(len(rest), _MOST_THIN)
        self.lane_of |= {g: len(self.named) + k * thin // len(rest) for k, g in enumerate(rest)}
        slots = self._period.seconds // (_STEPS_IN_A_SLOT * self._period.step)
        self.has_rows = np.zeros(
            (len(self.named) + thin, int(np.clip(slots, 1, _MOST_SLOTS))), bool
        )

    def take(self, stretch: Stretch, groups: dict[str, int]) -> None:
        lanes, count = np.zeros(stretch.numbers.max() + 1, int), self.has_rows.shape[1]
        # A file that is still being written may have gained a group since the first run.
        lanes[list(groups.values())] = [self.lane_of.get(group, -1) for group in groups]
        slots = (times_in(stretch)[:, 0] - self._period.start) * count // self._period.seconds
        kept = (slots >= 0) & (slots < count) & (stretch.verdicts["status"] == JUDGED)
        kept &= lanes[stretch.numbers] >= 0
        self.has_rows[lanes[stretch.numbers[kept]], slots[kept].astype(int)] = True
