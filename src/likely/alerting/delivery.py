"""Sends the events of a watch to Alertmanager or to a webhook.

An event is a row of `watch` as JSON. Sending one again is harmless: it has the same id.
"""

import hashlib
import html
import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

import polars as pl

from likely.alerting.endpoint import Endpoint
from likely.errors import DeliveryError

Event = dict[str, Any]

_EVENTS_IN_A_REQUEST = 100
# Alertmanager ends an alert that is not sent again. This outlasts a run that comes each hour.
_LEAST_HOLD, _STEPS_HELD = timedelta(hours=2), 4
# It tells nobody of an alert that has ended before its `group_wait` has.
_LEAST_FIRING = timedelta(minutes=6)
_CLOCK_SKEW = timedelta(minutes=1)


def as_events(lines: pl.DataFrame) -> list[Event]:
    """The rows of `watch` or `open_incidents`, with plain values."""
    return [
        {key: cell.isoformat() if hasattr(cell, "isoformat") else cell for key, cell in row.items()}
        for row in lines.iter_rows(named=True)
    ]


class Receiver(Protocol):
    name: str

    def send(
        self, model: str, events: Sequence[Event], still_open: Sequence[Event], step: float
    ) -> None:
        """Raises `DeliveryError`. `step` is the usual number of seconds between rows.

        Call it at least once an hour, also without events: that keeps open alerts alive.
        """


def _in_requests(items: Sequence[Any]) -> list[Sequence[Any]]:
    starts = range(0, len(items), _EVENTS_IN_A_REQUEST)
    return [items[start : start + _EVENTS_IN_A_REQUEST] for start in starts]


def _sentence(event: Event) -> str:
    return f"{event['group']}: {event['reason']}" if event["group"] else event["reason"]


class Webhook:
    """Posts {"model", "events", "text"}. Chat tools show the text."""

    name = "webhook"

    def __init__(self, url: str) -> None:
        self._endpoint = Endpoint(self.name, url, DeliveryError)

    def send(
        self, model: str, events: Sequence[Event], still_open: Sequence[Event], step: float
    ) -> None:
        for part in _in_requests(events):
            text = "\n".join(f"[{event['event']}] {_sentence(event)}" for event in part)
            ids = json.dumps([model, [(event["incident"], event["event"]) for event in part]])
            self._endpoint.post(
                headers={"Idempotency-Key": hashlib.sha256(ids.encode()).hexdigest()},
                # Slack would take <...> in a group's name for a link or a mention.
                json={"model": model, "events": part, "text": html.escape(text, quote=False)},
            )


def _alert(model: str, event: Event, start: datetime, end: datetime) -> dict[str, Any]:
    """Labels are an alert's identity, so what may change while it is open is an annotation."""
    labels = {"alertname": "LikelyIncident", "model": model, "incident": event["incident"]}
    notes = {key: event[key] for key in ("kind", "column", "time")}
    return {
        "labels": labels | ({"group": str(event["group"])} if event["group"] else {}),
        "annotations": {"summary": _sentence(event)}
        | {key: str(note) for key, note in notes.items() if note is not None},
        "startsAt": start.isoformat(),
        "endsAt": end.isoformat(),
    }


class Alertmanager:
    name = "alertmanager"

    def __init__(self, url: str) -> None:
        self._endpoint = Endpoint(self.name, url, DeliveryError)

    def send(
        self, model: str, events: Sequence[Event], still_open: Sequence[Event], step: float
    ) -> None:
        now = datetime.now(UTC)
        hold = max(_LEAST_HOLD, timedelta(seconds=_STEPS_HELD * step))
        opened = {event["incident"]: event for event in events if event["event"] == "open"}
        firing = opened | {event["incident"]: event for event in still_open}
        alerts = {key: _alert(model, event, now, now + hold) for key, event in firing.items()}
        for event in events:
            if event["event"] != "resolve":
                continue
            if unheard := opened.get(key := event["incident"]):
                alerts[key] = _alert(model, unheard, now, now + _LEAST_FIRING)
            else:
                alerts[key] = _alert(model, event, now - _CLOCK_SKEW, now - _CLOCK_SKEW)
        for part in _in_requests(list(alerts.values())):
            self._endpoint.post("/api/v2/alerts", json=part)


def receivers(alertmanager: str | None, webhook: str | None) -> list[Receiver]:
    found: list[Receiver] = [Alertmanager(alertmanager)] if alertmanager is not None else []
    return found + ([Webhook(webhook)] if webhook is not None else [])
