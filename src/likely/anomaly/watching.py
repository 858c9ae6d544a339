"""The detector's methods for rows that come in the order of time."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import polars as pl

from likely._forks import require_polars_threads
from likely._model.estimator import Estimator
from likely._spark import is_spark
from likely.anomaly.columns.clock import Clock
from likely.anomaly.inputs import comes_in_batches, wide_table, wide_tables
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import Settings, settings_from
from likely.anomaly.watch import operator, start
from likely.anomaly.watch.incidents import Found, incident_lines, incidents_among
from likely.anomaly.watch.one_row import plain_row
from likely.anomaly.watch.pager import Event
from likely.anomaly.watch.plan import rules_for
from likely.anomaly.watch.rows import EARLIEST, instants, pieces_of, plausible_rows
from likely.anomaly.watch.watcher import Observer, Watcher
from likely.data.partitions import LocalParts, Parts
from likely.data.table import Table
from likely.errors import LikelyError, SourceError, counted, option, warn

_EVENTS = {name: pl.Float64 if name == "time" else pl.String for name in Event._fields}


def _is_nothing(rows: Any) -> bool:
    return rows is None or (isinstance(rows, list | tuple | dict) and not rows)


def _frame(events: list[Event], clock: Clock) -> pl.DataFrame:
    frame = pl.DataFrame(events, _EVENTS, orient="row")
    return frame.with_columns(time=clock.shown(frame["time"].to_numpy()))


def _learned(watcher: Watcher, model: AnomalyModel, parts: Any, since: float) -> Watcher:
    if isinstance(parts, LocalParts):
        return start.learn(watcher, model, pieces_of(model.schema, parts.tables(), [], since))
    from likely.anomaly.spark.api import learned_on_spark

    return learned_on_spark(watcher, model, parts, since)


class Watching(Estimator[AnomalyModel]):
    """The watcher is made when it is first needed, unless only the fit has the rows for it."""

    _watcher: Watcher | None = None

    def _settings(self) -> Settings:
        return settings_from(self.get_params())

    def _clock(self) -> Clock:
        if (clock := self._fitted.schema.clock) is None:
            raise LikelyError(
                f"Only rows with times can be watched. Name their column with {option('time')}."
            )
        return clock

    def _watching(self) -> Watcher:
        if self._watcher is None:
            self._clock()
            self._watcher = start.from_memory(self._fitted, self._settings())
        return self._watcher

    def _start_anew(self, model: AnomalyModel, settings: Settings, parts: Parts) -> None:
        rules_for(model.schema, settings)
        watcher = None
        if start.needs_the_history(model) and (new := start.new_watcher(model, settings)).is_series:
            since = start.history_since(new, model)
            watcher = _learned(new, model, parts.read_as(model.schema.formats), since)
        vars(self).pop("_no_events", None)
        self._state, self._watcher = model, watcher

    def _catch_up(self, model: AnomalyModel, parts: Parts) -> None:
        """After an update. A watcher at work is left alone, as it must judge every row itself."""
        watcher = self._watcher
        if watcher is None and start.needs_the_history(model):
            watcher = start.from_memory(self._fitted, self._settings())
        if watcher is not None and not watcher.watched:
            watcher = _learned(watcher.copy(), model, parts, EARLIEST)
        self._state, self._watcher = model, watcher

    def _tables(self, rows: Any) -> tuple[Iterable[Table], Table | None]:
        """And the table, if there is just one."""
        schema = self._fitted.schema
        if _is_nothing(rows):
            return [], None
        if comes_in_batches(schema, rows):
            return wide_tables(schema, rows), None
        table = wide_table(schema, rows)
        return [table], table

    @cached_property
    def _no_events(self) -> pl.DataFrame:
        return _frame([], self._clock())

    def _events(self, watcher: Watcher) -> pl.DataFrame:
        if not (events := watcher.pager.events):
            return self._no_events.clone()
        watcher.pager.events = []
        return _frame(events, self._clock())

    def _took_plain_row(self, watcher: Watcher, row: dict[Any, Any]) -> bool:
        if not watcher.is_series or self._state.classifier:
            return False
        if (plain := plain_row(self._state.schema, row)) is None:
            return False
        return watcher.take_one(self._state, *plain)

    def _moment(self, watcher: Watcher, now: Any) -> float:
        """After a `now` in the far future, no group would ever count as back from its silence."""
        moment = self._clock().instant(now)
        if not plausible_rows(np.array([moment]), watcher.latest, watcher.step):
            raise LikelyError(f"{option('now', now)} lies in the future. Check its date.")
        return moment

    def watch(self, rows: Any = None, now: Any = None) -> Any:
        """Judge each row by the rows before it, then learn from it.

        Gives a line whenever an incident opens or ends: event, incident, group, time, kind, column
        and reason. Silence is judged at `now`, or else at the time of the latest row.
        """
        watcher = self._watching()
        if now is None and type(rows) is dict and self._took_plain_row(watcher, rows):
            return self._events(watcher)
        require_polars_threads("watch rows")
        model, notes = self._fitted, list[str]()
        moment = None if now is None else self._moment(watcher, now)
        tables, table = self._tables(rows)
        pieces = pieces_of(model.schema, tables, notes)
        if (first := next(pieces, None)) is None and moment is None:
            raise SourceError(
                "There is no row with a time to watch, which is not to say that all is well. Check "
                f"the source, or give {option('now')} to have its silence judged."
            )
        for note in notes:
            warn(note)
        skipped, ahead = watcher.skipped, 0
        for piece in chain([first] if first else [], pieces):
            count = plausible_rows(instants(piece), watcher.latest, watcher.step)
            ahead += len(piece) - count
            if count:
                watcher.take(
                    model,
                    piece if count == len(piece) else piece.take(np.arange(count)),
                    self.get_params()["n_jobs"],
                )
        if moment is not None:
            watcher.call_the_roll(model, moment)
        if ahead:
            warn(f"Skipped {counted(ahead, 'row')} from the future. Check the source's clock.")
        if watcher.skipped > skipped:
            seen = counted(watcher.skipped - skipped, "row")
            warn(f"Skipped {seen}: the watcher has seen that time already, or a later one.")
        events = self._events(watcher)
        return events if table is None else table.like(events)

    def open_incidents(self) -> pl.DataFrame:
        """The `open` line of each incident that has not ended."""
        incidents = self._watching().pager.incidents.values()
        return _frame([incident.opening for incident in incidents], self._clock())

    def _incidents(
        self, tables: Iterable[Table], notes: list[str], observer: Observer | None = None
    ) -> list[Found]:
        require_polars_threads("find incidents")
        pieces: Iterator[Any] = pieces_of(self._fitted.schema, tables, notes)
        return incidents_among(self._watcher, self._fitted, self._settings(), pieces, observer)

    def incidents(self, table: Any) -> Any:
        """What `watch` would find: group, start, end, rows, peak, reason and kind."""
        if is_spark(table):
            from likely.anomaly.spark.api import incidents_on_spark

            return incidents_on_spark(self._watcher, self._fitted, self._settings(), table)
        (tables, whole), notes = self._tables(table), list[str]()
        lines = incident_lines(self._incidents(tables, notes), self._fitted)
        for note in notes:
            warn(note)
        return lines if whole is None else whole.like(lines)

    def mute(self, start: Any, end: Any, group: Any = None, column: str | None = None) -> Self:
        """For maintenance: between these times there is no alert, and nothing is learned.

        With `end=None` it lasts, as for a group that is retired.
        """
        clock = self._clock()
        span = clock.instant(start), np.inf if end is None else clock.instant(end)
        operator.mute(self._watching(), self._fitted.schema, *span, group, column)
        return self

    def feedback(self, incident: str, real: bool = False) -> Self:
        """Unless it was real, the like of it in that group and column is no incident again."""
        operator.feedback(self._watching(), self._fitted.schema, incident, real)
        return self

    def _watcher_for(self, name: str) -> Watcher:
        if not self.__sklearn_is_fitted__() or self._state.schema.clock is None:
            raise AttributeError(f"Only a detector that was fitted with a time column has {name}.")
        return self._watching()

    @property
    def watched_until_(self) -> datetime:
        """The time of the latest row, of the history or since. Bare times count as UTC."""
        seconds = self._watcher_for("watched_until_").latest
        return datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)

    @property
    def step_(self) -> float:
        """The usual seconds between the rows of a group."""
        return self._watcher_for("step_").step

    @property
    def watched_columns_(self) -> tuple[list[str], str, list[str]]:
        """The columns of the groups, that of the time, and those that are read as numbers."""
        self._watcher_for("watched_columns_")
        schema = self._state.schema
        numbers = {*schema.columns, *(c for feature in schema.features for c in feature.numbers)}
        return list(schema.by), self._clock().column, [c for c in schema.needed if c in numbers]

    @property
    def skipped_(self) -> int:
        """How many rows `watch` has skipped, as their group had been seen at that time or later."""
        return self._watcher_for("skipped_").skipped

    def _content(self) -> dict[str, Any]:
        return super()._content() | {"watcher": self._watcher and self._watcher.saved()}

    @classmethod
    def _restore(cls, content: dict[str, Any]) -> Self:
        detector = super()._restore(content)
        if (saved := content.get("watcher")) is not None:
            detector._watcher = Watcher.restored(saved, detector._state)
        return detector
