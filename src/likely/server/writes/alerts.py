"""The openings and ends of incidents, kept in the journal until every receiver has them.

A line goes in with the rows that caused it, in one transaction, so a kill cannot lose it.
"""

import json
import time
from collections.abc import Callable, Sequence

from filelock import FileLock, Timeout

from likely._atomic import hidden_beside
from likely.alerting.delivery import Event, Receiver
from likely.errors import DeliveryError
from likely.server.models import Count, log_failure
from likely.server.writes.journal import KEY_SECONDS, Journal

_REPEAT_SECONDS = 60  # an Alertmanager that has restarted knows nothing until it is told again
_RETRY_SECONDS = 5  # a receiver has made its own retries by then
_MOST_LINES = 1000  # in one delivery
_ENDED = "SELECT incident FROM alerts WHERE event = 'resolve'"


class Alerts:
    def __init__(self, journal: Journal, receivers: Sequence[Receiver]) -> None:
        self.journal, self._receivers = journal, [receiver.name for receiver in receivers]
        for name in self._receivers:  # a new receiver is not told of what has long ended
            journal.run(
                "INSERT OR IGNORE INTO facts SELECT ?, coalesce(max(number), 0) FROM alerts", name
            )

    def _lines(self, condition: str, *values: object) -> list[Event]:
        query = f"SELECT line FROM alerts WHERE {condition} ORDER BY number"
        return [json.loads(line) for (line,) in self.journal.run(query, *values)]

    def add(self, events: Sequence[Event], position: int | None) -> None:
        for event in events:
            incident, change = event["incident"], event["event"]
            if change == "open":  # a new model may find again what ended with the old one
                query = f"DELETE FROM alerts WHERE incident IN ({_ENDED} AND incident = ?)"
                self.journal.run(query, incident)
            self.journal.run(
                "INSERT OR IGNORE INTO alerts VALUES (NULL, ?, ?, ?, ?, ?)",
                *(incident, change, position, time.time(), json.dumps(event)),
            )

    def caused_by(self, position: int) -> list[Event]:
        return self._lines("position = ?", position)

    def still_open(self) -> list[Event]:
        return self._lines(f"incident NOT IN ({_ENDED})")

    def match(self, open_in_model: Sequence[Event], time_of_rows: str) -> None:
        """After the model was replaced: end what it does not know, and open what only it knows."""
        known = {event["incident"] for event in open_in_model}
        ending = {"event": "resolve", "time": time_of_rows, "reason": "the model was replaced"}
        ended = [event | ending for event in self.still_open() if event["incident"] not in known]
        self.add([*ended, *open_in_model], None)

    def unsent(self, receiver: str) -> tuple[int, list[Event]]:
        """The number of the last line, and the lines."""
        found = self.journal.run(
            "SELECT number, line FROM alerts WHERE number > ? ORDER BY number LIMIT ?",
            self.journal.fact(receiver),
            _MOST_LINES,
        )
        return found[-1][0] if found else 0, [json.loads(line) for _, line in found]

    def _sent_to_all(self) -> float:
        return min(map(self.journal.fact, self._receivers), default=float("inf"))

    def undelivered(self) -> int:
        query = "SELECT count(*) FROM alerts WHERE number > ?"
        return self.journal.run(query, self._sent_to_all())[0][0]

    def trim(self) -> None:
        """An incident goes once its end is delivered, and no retry can ask for its lines."""
        self.journal.run(
            f"DELETE FROM alerts WHERE incident IN ({_ENDED} AND number <= ? AND at < ?)",
            self._sent_to_all(),
            time.time() - KEY_SECONDS,
        )


class Sender:
    """Delivers to one receiver. Every worker has one, and a lock lets one at a time send."""

    def __init__(
        self, alerts: Alerts, receiver: Receiver, model: str, step: Callable[[], float]
    ) -> None:
        self._alerts, self._receiver, self._model, self._step = alerts, receiver, model, step
        self._lock = FileLock(hidden_beside(alerts.journal.path, f"{receiver.name}.lock"))
        self._repeat_at, self._retry_at, self._failing = 0.0, 0.0, False
        self._sent = 0

    def poll(self, count: Count) -> None:
        now = time.monotonic()
        has_news = bool(self._alerts.unsent(self._receiver.name)[1])
        if now < self._retry_at or not (has_news or now > self._repeat_at):
            return
        try:
            with self._lock.acquire(0):
                self._send()
        except Timeout:
            return
        except DeliveryError as error:
            if not self._failing:
                log_failure(f"The alerts of {self._model} wait in its journal.", error)
            count("delivery_failures")
            self._retry_at, self._failing = time.monotonic() + _RETRY_SECONDS, True
        else:
            self._repeat_at, self._failing = now + _REPEAT_SECONDS, False

    def _send(self) -> None:
        journal, name = self._alerts.journal, self._receiver.name
        if self._sent > journal.fact(name):  # the disk was full: note it before anything is sent
            journal.set_fact(name, self._sent)
        last, events = self._alerts.unsent(name)
        self._receiver.send(self._model, events, self._alerts.still_open(), self._step())
        if events:
            self._sent = last
            journal.set_fact(name, last)
