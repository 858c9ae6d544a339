"""What the kernels found, as sentences in the user's units."""

from dataclasses import dataclass

import numpy as np

from likely._arrays import Floats
from likely._kernels.watch import layout
from likely._kernels.watch.layout import Record, Records
from likely.anomaly.baseline.scales import Scales
from likely.anomaly.columns.schema import KEY_SEPARATOR
from likely.anomaly.explain.reasons import decimals_for, written
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import DAY, HOUR
from likely.errors import counted, listed

_BAND = 3.5  # mean absolute residuals: one normal row in 200 lies outside
_UNITS = ((2 * DAY, DAY, "day"), (2 * HOUR, HOUR, "hour"), (120, 60, "minute"), (0, 1, "second"))


@dataclass
class Finding:
    kind: str
    column: str | None
    reason: str
    usual: list[float] | None = None  # the range that the reason names, if it is one row's


def shown(group: str) -> str:
    return group.replace(KEY_SEPARATOR, " / ")


def duration(seconds: float) -> str:
    unit, name = next((unit, name) for least, unit, name in _UNITS if seconds >= least)
    return counted(max(round(seconds / unit), 1), name)


def _numbers(values: list[float], size: float) -> list[str]:
    """With as many digits as show a difference of this size."""
    return list(written(np.array(values), decimals_for(np.array(size))).tolist())


def _exactly(value: float) -> str:
    """A fraction that was stored in single precision gets the digits that it had there."""
    is_single = not float(value).is_integer() and float(np.float32(value)) == value
    return str(np.float32(value)) if is_single else f"{value:.15g}"


class Wording:
    def __init__(self, model: AnomalyModel, columns: Records) -> None:
        self._model, self._columns, self._names = model, columns, model.schema.measurements
        logged = columns["is_logged"]
        self._scales = Scales(logged, ~logged, columns["origin"] * logged, columns["floor"])

    def subject(self, j: int) -> str:
        return self._names[j] + (" per second" if self._columns["is_counter"][j] else "")

    def bands(self, j: int, centres: Floats, spreads: Floats) -> Floats:
        """Low, expected and high in the user's units, from a forecast on the working scale."""
        working = centres[:, None] + _BAND * spreads[:, None] * np.array([-1.0, 0, 1])
        bands = self._scales.inverse(working, np.full(len(working), j))
        never_negative = self._model.info.never_negative
        if self._columns["is_counter"][j] or (never_negative is not None and never_negative[j]):
            bands = np.maximum(bands, 0)
        return bands

    def departure(self, verdict: Record, signal: int) -> Finding:
        j, view, value = (verdict[name][signal].item() for name in ("column", "seen_in", "value"))
        low, expected, high = self.bands(j, verdict["centre"], verdict["spread"])[signal].tolist()
        name, subject, distance = self._names[j], self.subject(j), abs(value - expected)
        side = "high" if value > expected else "low"
        if view in (layout.LASTING, layout.SLOW):
            mean, usual = _numbers([value, expected], distance / 2)
            return Finding(
                "drift", name, f"{subject} stayed {side}: {mean} on average, expected {usual}"
            )
        size = max(high - low, min(distance / 1000, abs(expected) / 100)) or distance
        lowest, highest = _numbers([low, high], size)
        reason = f"{subject} {_numbers([value], min(size, 5) / 10)[0]}"
        band = lowest if lowest == highest else f"{lowest} to {highest}"
        reason += f", {side} within {band}" if low <= value <= high else f", expected {band}"
        if view == layout.LINKED:
            partner = verdict["partner"]
            reason += (
                " after the row before" if partner == j else f" at this {self._names[partner]}"
            )
        if signal in (layout.TOGETHER, layout.SUDDEN):
            reason += "; other metrics moved with it"
        return Finding("spike", name, reason, [low, high])

    def new_level(self, j: int, before: float, after: float) -> Finding:
        old, new = _numbers([before, after], abs(after - before) / 2)
        return Finding("level", self._names[j], f"{self.subject(j)} moved from {old} to {new}")

    def stuck(self, what: int, columns: list[int], value: float, rows: float) -> Finding:
        names, length = [self._names[j] for j in columns], counted(int(rows), "row")
        has = f"{listed(names, 4)} {'has' if len(names) == 1 else 'have'}"
        if what == layout.WENT_BLANK:
            return Finding("silent", names[0], f"{has} been blank for {length}")
        if len(names) > 1:
            return Finding("frozen", names[0], f"{has} not changed for {length}")
        return Finding("frozen", names[0], f"{has} been exactly {_exactly(value)} for {length}")


def silence(seconds: float, step: float) -> Finding:
    reason = f"no values for {duration(seconds)}, expected every {duration(step)}"
    return Finding("silent", None, reason)
