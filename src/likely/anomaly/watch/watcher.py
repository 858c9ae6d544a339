"""Pass rows through the kernels in order, with a place in the state for each group."""

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely._kernels.watch import layout
from likely._kernels.watch.alarms import call_the_roll, raise_alarms
from likely._kernels.watch.layout import Note, Records
from likely._kernels.watch.peaks import WARM_BLOCKS
from likely._kernels.watch.signals import judge_rows
from likely._model.records import require
from likely.anomaly.baseline.shrinkage import stem_of
from likely.anomaly.columns.observations import Observations
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import DAY
from likely.anomaly.watch.calendar import calendar_of, year_of
from likely.anomaly.watch.faults import FaultRecorder, Judged
from likely.anomaly.watch.flags import flag_signal
from likely.anomaly.watch.pager import Pager
from likely.anomaly.watch.roster import Roster
from likely.anomaly.watch.rows import instants
from likely.anomaly.watch.seeding import seed_cycles
from likely.anomaly.watch.state import GroupStates, fields_of, from_fields
from likely.anomaly.watch.wording import Finding, Wording
from likely.data.ids import Ids
from likely.errors import LikelyError

_ROWS_AT_ONCE = 16_384  # so that their verdicts stay in the cache
_IN_TURN = 12  # steps from the latest row
_NO_FORECASTS = np.empty((0, 0, 3))
OnRows = Callable[[Observations, Floats], None]


class Stretch(NamedTuple):
    """Some rows in order, just after they were judged."""

    watcher: "Watcher"
    piece: Observations
    rows: slice  # of the piece
    numbers: Ints  # of their groups, in the roster as it is now
    verdicts: Records
    forecasts: Floats  # as `judge_rows` fills them


Observer = Callable[[Stretch], None]


def _named(rows: Observations) -> tuple[list[str], Ints]:
    """The groups' names, and each row's place among them. A blank is the name ""."""
    if rows.groups is None:
        return [""], np.zeros(len(rows), np.int64)
    names, codes = Ids.factorize(rows.groups.cast(pl.String).fill_null(""))
    return names.values.to_list(), codes


@dataclass
class Watcher:
    plan: Records
    columns: Records
    holidays: str | None
    fleet: Records
    states: GroupStates
    roster: Roster
    pager: Pager
    mutes: Records = field(default_factory=lambda: np.zeros(0, layout.MUTE))
    accepted: dict[tuple[str, str], float] = field(default_factory=dict)  # flags, by feedback
    watched: int = 0  # rows, since the fit
    skipped: int = 0

    def __post_init__(self) -> None:
        self.step, self.is_series = float(self.plan["step"][0]), bool(self.plan["is_series"][0])
        self._first_day, self._calendar = 0, np.zeros(0, layout.DAY)
        self._one = np.empty((1, len(self.columns))), np.empty((1, 2)), np.empty(1, np.int64)
        self._verdict = np.zeros(1, layout.VERDICT)
        self.observer: Observer | None = None

    @property
    def latest(self) -> float:
        return float(self.fleet["latest"][0])

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def _recorder(self, model: AnomalyModel) -> FaultRecorder:
        return FaultRecorder(
            self.pager, self.roster, Wording(model, self.columns), self.columns, self.step
        )

    def _cover(self, earliest: float, latest: float) -> None:
        """Have the calendar hold these local times, and a day on each side."""
        first, last = int(earliest // DAY) - 1, int(latest // DAY) + 1
        if first < self._first_day or last >= self._first_day + len(self._calendar):
            self._first_day, self._calendar = calendar_of(
                year_of(first), year_of(last), self.holidays
            )
            self.plan["first_day"] = self._first_day

    def _judge(
        self, values: Floats, times: Floats, codes: Ints, verdicts: Records,
        forecasts: Floats = _NO_FORECASTS,
    ) -> list[Note]:  # fmt: skip
        states = self.states
        return judge_rows(
            values, times, codes, self.plan, self.columns, self._calendar, self.mutes,
            states.groups, states.series, states.tables, states.links, verdicts, forecasts,
        )  # fmt: skip

    def raise_alarms(self, model: AnomalyModel, codes: Ints, judged: Judged) -> None:
        """The step that concerns the whole fleet, for rows that have been judged."""
        times, verdicts, alarms = judged.times, judged.verdicts, self.states.alarms
        if notes := raise_alarms(times, codes, verdicts, self.fleet, self.plan, alarms, self.mutes):
            self._recorder(model).take(notes, judged)

    def take_one(
        self, model: AnomalyModel, group: str, when: tuple[float, float], cells: list[float]
    ) -> bool:
        """Only a row that comes in its turn, of a known group of a series. Says if it was one."""
        number, ahead = self.roster.numbers.get(group), when[0] - self.fleet["latest"].item()
        if number is None or abs(ahead) > _IN_TURN * self.step:
            return False
        if when[0] <= self.states.groups["seen"].item(number):
            return False
        values, times, codes = self._one
        values[0], times[0], codes[0] = cells, when, number
        self._cover(when[1], when[1])
        news = self._judge(values, times, codes, self._verdict)
        self.raise_alarms(model, codes, Judged(times, self._verdict, news, {}))
        self.watched += 1
        return True

    def _numbers(self, names: list[str]) -> Ints:
        return np.array([self.roster.numbers.get(name, -1) for name in names], np.int64)

    def numbers_of(self, rows: Observations) -> Ints:
        """Of each row's group; -1 for an unknown one."""
        names, codes = _named(rows)
        return self._numbers(names)[codes]

    def has_seen_any(self, rows: Observations) -> bool:
        seen = np.append(self.states.groups["seen"], -np.inf)
        return bool((instants(rows) <= seen[self.numbers_of(rows)]).any())

    def take_rules_of(self, other: Self) -> None:
        """Its mutes and its feedback, for the groups that both know."""
        numbers = np.array(
            [*(self.roster.numbers.get(name, -2) for name in other.roster.names), -1]
        )
        self.mutes, self.accepted = other.mutes.copy(), other.accepted
        self.mutes["group"] = numbers[other.mutes["group"]]
        shared = np.flatnonzero(numbers >= 0)
        for name in ("tolerated", "tolerated_rows") if self.is_series == other.is_series else ():
            self.states.series[name][numbers[shared]] = other.states.series[name][shared]

    def _prepare(
        self, model: AnomalyModel, rows: Observations, names: list[str], codes: Ints,
        n_jobs: int | None, learn_only: bool,
    ) -> tuple[Floats, dict[int, Finding]]:  # fmt: skip
        """Have the calendar cover the rows, and give the fitted detector's signal and reasons."""
        assert rows.times is not None
        if self.is_series:
            self._cover(rows.times[:, 1].min(), rows.times[:, 1].max())
        if learn_only or (self.is_series and not (model.schema.categories or model.classifier)):
            return np.zeros(len(rows)), {}
        excused = partial(self._is_excused, model, names, codes, instants(rows))
        return flag_signal(model, rows, self.columns, self.is_series, excused, n_jobs)

    def _judged(
        self, rows: Observations, some: slice, numbers: Ints, signal: Floats,
        flagged: dict[int, Finding], forecasts: Floats = _NO_FORECASTS,
    ) -> Judged:  # fmt: skip
        assert rows.times is not None
        verdicts = np.zeros(len(numbers), layout.VERDICT)
        verdicts["score"][:, layout.FLAGGED] = signal[some]
        values, times = (np.array(a[some], float, order="C") for a in (rows.numbers, rows.times))
        news = self._judge(values, times, numbers, verdicts, forecasts)
        return Judged(times, verdicts, news, flagged)

    def judge_apart(
        self, model: AnomalyModel, rows: Observations, n_jobs: int | None, learn_only: bool
    ) -> tuple[Ints, Judged]:
        """The part of `take` that needs no other group, for known groups; and their numbers."""
        names, codes = _named(rows)
        if (numbers := self._numbers(names)[codes]).min() < 0:
            raise LikelyError("The rows differ from one reading to the next. Cache them first.")
        signal, flagged = self._prepare(model, rows, names, codes, n_jobs, learn_only)
        return numbers, self._judged(rows, slice(None), numbers, signal, flagged)

    def admit_early(self, model: AnomalyModel, firsts: Observations) -> None:
        """Number the groups that begin before any other could be inherited from."""
        (names, codes), times = _named(firsts), instants(firsts)
        numbers, self.roster.began = self._numbers(names), min(self.roster.began, times[0])
        if len(early := np.flatnonzero((numbers[codes] < 0) & (times < self._warm_at()))):
            self._admit(model, firsts, int(early[0]), names, codes, numbers)

    def _warm_at(self) -> float:
        warming = WARM_BLOCKS * self.plan["block"][0] * self.step if self.is_series else np.inf
        return float(self.roster.began + warming)

    def take(
        self,
        model: AnomalyModel,
        rows: Observations,
        n_jobs: int | None,
        on_rows: OnRows | None = None,
        learn_only: bool = False,
    ) -> None:
        """`rows` are in order. `on_rows` gets them with the start of the fault that each is in."""
        names, codes = _named(rows)
        numbers, opened, start = self._numbers(names), np.empty(len(rows)), 0
        self.roster.began = min(self.roster.began, instants(rows)[0])
        signal, flagged = self._prepare(model, rows, names, codes, n_jobs, learn_only)
        flagged_rows = np.array(sorted(flagged), np.int64)
        while start < len(rows):
            if numbers[codes[start]] < 0:
                self._admit(model, rows, start, names, codes, numbers)
            own = numbers[codes[start : start + _ROWS_AT_ONCE]]
            stop = start + (int((own < 0).argmax()) or len(own))
            among = flagged_rows[slice(*flagged_rows.searchsorted([start, stop]))].tolist()
            own, findings = own[: stop - start], {row - start: flagged[row] for row in among}
            shape = len(own), len(self.columns), 3
            forecasts = np.full(shape, np.nan) if self.observer else _NO_FORECASTS
            judged = self._judged(rows, slice(start, stop), own, signal, findings, forecasts)
            self.raise_alarms(model, own, judged)
            verdicts = judged.verdicts
            if self.observer:
                self.observer(Stretch(self, rows, slice(start, stop), own, verdicts, forecasts))
            self.skipped += int(np.count_nonzero(verdicts["status"] == layout.SEEN))
            opened[start:stop], start = verdicts["opened"], stop
        self.watched += len(rows)
        if on_rows:
            on_rows(rows, opened)

    def _is_excused(
        self,
        model: AnomalyModel,
        names: list[str],
        codes: Ints,
        times: Floats,
        rows: Ints,
        columns: Ints,
        signals: Floats,
    ) -> Flags:
        groups, excused = [names[code] for code in codes[rows]], np.zeros(len(rows), bool)
        numbers = np.array([self.roster.numbers.get(group, -1) for group in groups])
        for start, end, group, column in self.mutes.tolist():
            is_during = (start <= times[rows]) & (times[rows] <= end)
            excused |= (
                is_during
                & ((group == -1) | (numbers == group))
                & ((column < 0) | (columns == column))
            )
        if self.accepted:
            every = model.schema.measurements + model.schema.categories
            keys = zip(groups, (every[j] for j in columns), strict=True)
            excused |= signals <= np.array([self.accepted.get(key, 0) for key in keys])
        return excused

    def _admit(
        self,
        model: AnomalyModel,
        rows: Observations,
        row: int,
        names: list[str],
        codes: Ints,
        numbers: Ints,
    ) -> None:
        """Number the group of this row; at the start, when none can inherit, many at once."""
        roster, states, times = self.roster, self.states, instants(rows)
        if times[row] < (warm_at := self._warm_at()):
            early = codes[row : times.searchsorted(warm_at)]
            new = pl.Series(early[numbers[early] < 0]).unique(maintain_order=True).to_numpy()
            numbers[new] = len(roster.names) + np.arange(len(new))
            for code in new.tolist():
                roster.enter(names[code], stem_of(names[code]), len(roster.names))
            states.make_room(len(roster.names))
            states.clear(numbers[new], self.plan)
            seed_cycles(
                states, numbers[new], [names[code] for code in new], model, self.plan, self.columns
            )
            return
        name, number = names[codes[row]], roster.free_number(states)
        donor = roster.donor(name, rows.numbers[row], states, self.plan, self.columns)
        roster.enter(name, roster.lineages[donor[0]] if donor else stem_of(name), number)
        numbers[numbers == number], self.mutes = -1, self.mutes[self.mutes["group"] != number]
        numbers[codes[row]] = number
        states.make_room(len(roster.names))
        states.clear(np.array([number]), self.plan)
        if donor:
            states.inherit(number, *donor)
        else:
            seed_cycles(states, np.array([number]), [name], model, self.plan, self.columns)
        self._recorder(model).welcome(name, float(times[row]))

    def call_the_roll(self, model: AnomalyModel, now: float) -> None:
        notes = call_the_roll(self.fleet, self.plan, self.states.alarms, self.mutes, now)
        self._recorder(model).take(notes, Judged(np.array([[now]]), self._verdict, [], {}))

    def forget_incidents(self) -> None:
        """After a history: nobody is paged for it, and a fault that goes on opens anew."""
        self.pager = Pager(self.pager.noun, self.pager.usual_openings)
        self.states.alarms["opened"], self.states.alarms["worst"] = np.nan, 0
        self.watched = self.skipped = 0

    def saved(self) -> dict[str, Any]:
        own = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}
        own |= {name: fields_of(own[name]) for name in ("plan", "columns", "fleet", "mutes")}
        states, roster = self.states.saved(len(self.roster.names)), dataclasses.asdict(self.roster)
        return own | {"states": states, "roster": roster, "pager": self.pager.saved()}

    @classmethod
    def restored(cls, saved: dict[str, Any], model: AnomalyModel) -> Self:
        width, roster = len(model.schema.measurements), Roster(**saved["roster"])
        plan = from_fields(saved["plan"], layout.PLAN, 1)
        is_sound = (plan["slots"] >= 0).all() and plan["block"] > 0 and plan["step"] > 0
        require(
            is_sound and ((plan["least"] >= 0.1) & (plan["least"] < 100)).all(),
            "the watcher's plan",
        )
        parts: dict[str, Any] = {
            "plan": plan,
            "columns": from_fields(saved["columns"], layout.COLUMN, width),
            "fleet": from_fields(saved["fleet"], layout.FLEET, 1),
            "mutes": from_fields(saved["mutes"], layout.MUTE, len(saved["mutes"]["start"])),
            "states": GroupStates.restored(saved["states"], plan, width, len(roster.names)),
            "roster": roster,
            "pager": Pager.restored(saved["pager"]),
        }
        return cls(**saved | parts)
