"""Events that a receiver has yet to acknowledge, in a file beside the model."""

import json
from collections.abc import Sequence
from pathlib import Path

from likely._atomic import hidden_beside, locked, replacing
from likely.alerting.delivery import Event, Receiver
from likely.errors import DeliveryError, LikelyError, counted


class Outbox:
    """An event goes in before the model is saved, so a kill at any moment loses none."""

    def __init__(self, model: Path, receivers: Sequence[Receiver]) -> None:
        self._model, self._receivers = model.stem, receivers
        self._path = hidden_beside(model, "outbox")

    def _read(self) -> dict[str, list[Event]]:
        try:
            return dict(json.loads(self._path.read_bytes())) if self._path.exists() else {}
        except ValueError as error:
            raise LikelyError(
                f"{self._path}, which holds alerts that were not yet delivered, is damaged. Read "
                "what is left of it, and delete it."
            ) from error

    def _write(self, waiting: dict[str, list[Event]]) -> None:
        if not any(waiting.values()):
            self._path.unlink(missing_ok=True)
            return
        with replacing(self._path) as draft:
            draft.write_text(json.dumps(waiting), encoding="utf-8")

    def add(self, events: Sequence[Event]) -> None:
        if not (events and self._receivers):
            return
        with locked(self._path):
            waiting = self._read()
            for receiver in self._receivers:
                both = [*waiting.get(receiver.name, []), *events]
                distinct = {(event["incident"], event["event"]): event for event in both}
                waiting[receiver.name] = list(distinct.values())
            self._write(waiting)

    def deliver(self, still_open: Sequence[Event], step: float) -> None:
        """One receiver that fails does not hold up another."""
        failures = []
        for receiver in self._receivers:
            with locked(self._path):
                waiting = self._read()
                events = waiting.pop(receiver.name, [])
                try:
                    receiver.send(self._model, events, still_open, step)
                except DeliveryError as error:
                    kept = f" Kept {counted(len(events), 'event')} for the next try."
                    failures.append(f"{error}{kept if events else ''}")
                else:
                    self._write(waiting)
        if failures:
            raise DeliveryError("\n".join(failures))
