"""A watch from each kind of source, to its end or for ever. Each yields frames of events."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from likely.alerting.prometheus import Prometheus
from likely.alerting.series import splits_of, wide_table
from likely.alerting.session import Session
from likely.alerting.streams import with_pauses
from likely.anomaly.streaming import live_answers_of
from likely.errors import DeliveryError, LikelyError, SourceError, listed, warn

_TICK_SECONDS = 60.0  # how often an endless watch looks for silence, and renews its alerts
_PATIENCE_SECONDS = 600.0  # it outlasts a restart of the other side, but no longer


class _Patience:
    """Lets an endless watch go on through an error, once it has worked and for a while."""

    def __init__(self, error: type[LikelyError]) -> None:
        self._error = error
        self._worked_at: float | None = None

    @contextmanager
    def trying(self) -> Iterator[None]:
        try:
            yield
        except self._error as error:
            if self._worked_at is None or time.monotonic() - self._worked_at > _PATIENCE_SECONDS:
                raise
            warn(f"{error} Trying again.")
        else:
            self._worked_at = time.monotonic()


def watch_table(session: Session, table: str, now: datetime | str | None) -> Iterator[pl.DataFrame]:
    try:
        yield from session.take(table, now, save=True)
    finally:
        session.deliver()


def watch_stream(session: Session, pipe: io.BufferedReader, name: str) -> Iterator[pl.DataFrame]:
    """While no row comes, the data's clock is taken to run on as the wall's does."""

    def checked(rows: Any) -> Any:
        session.detector.is_anomaly(rows)  # a bad line raises here, where it can be skipped
        return rows

    def read() -> Iterator[Any]:
        return live_answers_of(session.detector, checked, pipe=pipe, name=name)

    delivery, events, has_rows = _Patience(DeliveryError), 0, False
    arrived_at = delivered_at = time.monotonic()
    try:
        for rows in with_pauses(read, min(session.detector.step_, _TICK_SECONDS)):
            if rows is None:
                pause = timedelta(seconds=time.monotonic() - arrived_at)
                yield from session.take([], session.detector.watched_until_ + pause)
            elif rows.height:
                arrived_at, has_rows = time.monotonic(), True
                yield from session.take(rows)
            is_due = time.monotonic() - delivered_at > _TICK_SECONDS
            if is_due or events < session.opened + session.resolved:
                with delivery.trying():
                    session.deliver()
                events, delivered_at = session.opened + session.resolved, time.monotonic()
    except LikelyError:
        yield from session.finish()
        raise
    yield from session.finish()
    session.deliver()
    if not has_rows:
        raise SourceError(f"No row came from {name}, which is not to say that all is well.")


def _catch_up(session: Session, source: Prometheus) -> Iterator[pl.DataFrame]:
    """Every step since the last one that the model has seen."""
    detector, answers = session.detector, None
    by, time_column, metrics = detector.watched_columns_
    splits = splits_of(list(source.queries), metrics)
    for piece in source.pieces(detector.watched_until_.timestamp(), source.latest()):
        rows: Any = []
        if answers := source.answers([piece]):
            rows = wide_table(answers, by, splits, time_column)
            if unknown := [
                name for name in rows.columns if name not in (time_column, *by, *metrics)
            ]:
                warn(f"The model has not learned {listed(unknown)}. Fit again to watch it.")
            absent = [name for name in metrics if name not in rows.columns]
            rows = rows.with_columns(pl.lit(None, pl.Float64).alias(name) for name in absent)
        yield from session.take(rows, datetime.fromtimestamp(piece[1], UTC), save=True)
    if answers is None:  # no step is due, but a server that is down must not pass for quiet
        answers = source.answers([(source.latest(), source.latest())])
    if lacking := [name for name in source.queries if name not in answers]:
        raise SourceError(
            f"No series for {listed(lacking)} came from {source.name}. Check its targets, and "
            "whether the metric was renamed."
        )


def watch_prometheus(session: Session, source: Prometheus, follow: bool) -> Iterator[pl.DataFrame]:
    reading, delivery = _Patience(SourceError), _Patience(DeliveryError)
    while True:
        try:
            with reading.trying():
                yield from _catch_up(session, source)
        finally:
            with delivery.trying():
                session.deliver()
        if not follow:
            return
        time.sleep(min(source.seconds_to_next_step(), _TICK_SECONDS))
