"""Turn the kernels' notes into the pager's faults."""

from dataclasses import dataclass
from itertools import groupby

from likely._arrays import Floats
from likely._kernels.watch import layout
from likely._kernels.watch.forecast import from_working
from likely._kernels.watch.layout import Note, Records
from likely.anomaly.watch.pager import Fault, Pager
from likely.anomaly.watch.roster import Roster
from likely.anomaly.watch.wording import Finding, Wording, duration, shown, silence

DEPARTURE, SILENCE = "departure", "silence"
STUCK = {layout.FROZE: "frozen", layout.WENT_BLANK: "blank"}


@dataclass
class Judged:
    """Some rows, as the kernels left them."""

    times: Floats
    verdicts: Records
    news: list[Note]  # on metrics
    flagged: dict[int, Finding]


@dataclass
class FaultRecorder:
    pager: Pager
    roster: Roster
    wording: Wording
    columns: Records
    step: float

    def take(self, notes: list[Note], judged: Judged) -> None:
        news = {row: list(some) for row, some in groupby(judged.news, lambda note: note[0])}
        for row, what, number, signal, first, second, third in notes:
            if what == layout.STEP_OVER:
                self.pager.decide(first)
                continue
            group, time = self.roster.names[number], float(judged.times[row, 0])
            if what == layout.OPENED:
                fault = Fault(
                    group, DEPARTURE, self._finding(judged, row, signal), time, time, time
                )
                self._measure(fault, judged, row, signal, third)
                self.pager.open(fault, second)
            elif what == layout.NEWS:
                self._of_metrics(group, time, news[row], second)
            elif what in (layout.WORSENED, layout.CLOSED):
                if (known := self.pager.faults.get((group, DEPARTURE))) is None:
                    continue
                if what == layout.CLOSED:
                    known.end, known.rows = second, int(third)
                    self.pager.close(group, DEPARTURE, time)
                    continue
                if known.finding.kind != "level":
                    known.finding = self._finding(judged, row, signal)
                self._measure(known, judged, row, signal, third)
            else:
                self._of_silence(what, group, first, second, third)

    def _finding(self, judged: Judged, row: int, signal: int) -> Finding:
        if signal == layout.FLAGGED:
            return judged.flagged[row]
        return self.wording.departure(judged.verdicts[row], signal)

    def _measure(
        self, fault: Fault, judged: Judged, row: int, signal: int, strength: float
    ) -> None:
        """Keep how far the metric went, for `feedback`."""
        fault.strength, verdict = strength, judged.verdicts[row]
        fault.at = float(judged.times[row, 0])
        if signal != layout.FLAGGED:
            j = int(verdict["column"][signal])
            gap = float(
                verdict["value"][signal] - from_working(self.columns[j], verdict["centre"][signal])
            )
            key = j, layout.HIGH if gap > 0 else layout.LOW
            fault.sizes[key] = max(fault.sizes.get(key, 0), abs(gap))

    def _of_metrics(self, group: str, time: float, news: list[Note], live: float) -> None:
        for what, cause in STUCK.items():
            if stuck := [note for note in news if note[1] == what]:
                columns, (value, rows) = [note[3] for note in stuck], stuck[0][4:6]
                found = self.wording.stuck(what, columns, value, rows)
                start = time - (rows - 1) * self.step
                fault = Fault(group, f"{cause} {time}", found, time, start, time, columns=columns)
                self.pager.open(fault, live)
        for _, what, _, j, first, second, _ in news:
            if what == layout.CAME_BACK:
                self._release(group, j, time)
            elif what == layout.MOVED and (known := self.pager.faults.get((group, DEPARTURE))):
                found = self.wording.new_level(j, first, second)
                if known.finding.kind != "level" or found.column == known.finding.column:
                    known.finding = found

    def _release(self, group: str, column: int, time: float) -> None:
        for fault in list(self.pager.faults.values()):
            if fault.group == group and column in fault.columns:
                fault.columns.remove(column)
                fault.end, fault.rows = time, round((time - fault.start) / self.step)
                if not fault.columns:
                    self.pager.close(group, fault.topic, time)

    def _of_silence(self, what: int, group: str, last: float, now: float, step: float) -> None:
        if what == layout.FELL_SILENT:
            if self.roster.successor(group, last, self.step) is None:
                self.pager.open(Fault(group, SILENCE, silence(now - last, step), now, last, now))
            else:
                self._retire(group, now, None)
        elif what == layout.GONE:
            self._retire(
                group, now, f"taken as retired after {duration(now - last)} without values"
            )
        elif fault := self.pager.faults.get((group, SILENCE)):
            fault.end = now
            fault.finding = Finding("silent", None, f"no values for {duration(now - last)}")
            self.pager.close(group, SILENCE, now)

    def _retire(self, group: str, now: float, reason: str | None) -> None:
        for fault in [fault for fault in self.pager.faults.values() if fault.group == group]:
            if fault.topic != DEPARTURE:
                fault.end = now
                self.pager.close(group, fault.topic, now, reason)

    def welcome(self, heir: str, time: float) -> None:
        """A newcomer may replace a group that has been reported silent already."""
        self.roster.note_newcomer(heir, time, self.step)
        lineage = self.roster.lineages[self.roster.numbers[heir]]
        for fault in self.pager.faults.values():
            if (
                fault.topic != SILENCE
                or self.roster.lineages[self.roster.numbers[fault.group]] != lineage
            ):
                continue
            if self.roster.successor(fault.group, fault.start, self.step):
                return self._retire(fault.group, time, f"replaced by {shown(heir)}")
        return None
