"""Which groups there are, whose normal a newcomer inherits, and which group it replaces."""

from dataclasses import dataclass, field

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.watch.layout import Records
from likely._kernels.watch.peaks import WARM_BLOCKS
from likely.anomaly.baseline.shrinkage import stem_of
from likely.anomaly.settings import HOUR
from likely.anomaly.watch.state import GroupStates

_MOST_DONORS = 256  # of a family are compared with a newcomer
_ALIKE = 4.0  # a stranger inherits only if each metric is within this many usual distances
_FAMILY_DEVIATIONS = 3.0  # of its family's levels, by which a newcomer may differ
_HANDOVER, _HANDOVER_STEPS = HOUR, 12  # between a group's last row and its successor's first


def handover(step: float) -> float:
    return max(_HANDOVER, _HANDOVER_STEPS * step)


@dataclass
class Roster:
    names: list[str] = field(default_factory=list)  # by number
    lineages: list[str] = field(default_factory=list)  # a name's stem, or that of its donor
    newcomers: dict[str, list[tuple[float, str]]] = field(default_factory=dict)  # by lineage
    began: float = np.inf  # the time of the first row

    def __post_init__(self) -> None:
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self._members: dict[str, list[int]] = {}
        for number, lineage in enumerate(self.lineages):
            self._members.setdefault(lineage, []).append(number)

    def enter(self, name: str, lineage: str, number: int) -> None:
        """`number` is the next one, or that of a group that is gone."""
        if number < len(self.names):
            del self.numbers[self.names[number]]
            (members := self._members[self.lineages[number]]).remove(number)
            if not members:
                del self._members[self.lineages[number]]
        self.names[number : number + 1], self.lineages[number : number + 1] = [name], [lineage]
        self.numbers[name] = number
        self._members.setdefault(lineage, []).append(number)

    def free_number(self, states: GroupStates) -> int:
        count = len(self.names)
        gone = ~states.alarms["is_used"][:count] & (states.groups["rows"][:count] > 0)
        return int(gone.argmax()) if gone.any() else count

    def donor(
        self, name: str, values: Floats, states: GroupStates, plan: Records, columns: Records
    ) -> tuple[int, Floats] | None:
        """The group most like a newcomer's first row, and how far their levels may differ."""
        kin = self._members.get(stem_of(name), [])
        numbers: Ints = np.array(kin[-_MOST_DONORS:]) if kin else np.arange(len(self.names))
        is_warm = states.groups["rows"][numbers] >= WARM_BLOCKS * plan["block"][0]
        if not len(numbers := numbers[is_warm & states.alarms["is_used"][numbers]]):
            return None
        recent, usual, last = (
            states.series[n][numbers] for n in ("recent", "recent_scale", "previous")
        )
        is_told = np.isfinite(values) & ~columns["is_counter"]
        with np.errstate(invalid="ignore", divide="ignore"):
            gaps = np.fmin(np.abs(values - recent), np.abs(values - last))
            distances = np.where(is_told & (gaps > 0), gaps / usual, 0).max(axis=1)
        if not kin and (distances.min() > _ALIKE or not is_told.any()):
            return None
        levels = states.series["level"][numbers] if kin else np.zeros((1, len(values)))
        return int(numbers[distances.argmin()]), _FAMILY_DEVIATIONS * levels.std(axis=0)

    def note_newcomer(self, name: str, time: float, step: float) -> None:
        own = self.lineages[self.numbers[name]]
        self.newcomers.setdefault(own, []).append((time, name))
        for lineage, known in list(self.newcomers.items()):
            while known and known[0][0] < time - 3 * handover(step):
                del known[0]
            if not known:
                del self.newcomers[lineage]

    def successor(self, name: str, last: float, step: float) -> str | None:
        """A newcomer of its lineage that came about when it stopped. Each replaces only one."""
        known = self.newcomers.get(self.lineages[self.numbers[name]], [])
        for place, (born, heir) in enumerate(known):
            if abs(born - last) <= handover(step) and heir != name:
                return known.pop(place)[1]
        return None
