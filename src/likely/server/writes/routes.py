"""The routes that `--writable` opens."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from likely.errors import LikelyError
from likely.server.answers import notes_into
from likely.server.dispatcher import Dispatcher
from likely.server.gate import Endpoint, admit_writer
from likely.server.metrics import Metrics
from likely.server.models import Slot, find, log_failure
from likely.server.requests import Asked, id_of, query_fields
from likely.server.settings import RefusalError, Settings
from likely.server.writes.detector import DetectorReplica
from likely.server.writes.journal import Key, Receipt
from likely.server.writes.recommender.events import checked_write, count_of, plain_write
from likely.server.writes.recommender.replica import RecommenderReplica
from likely.server.writes.replica import STORAGE_ERRORS

Result = TypeVar("Result")

_READ_ONLY = "This server takes no writes. Start it with --writable."


class _Call(NamedTuple):
    request: Request
    asked: Asked
    key: Key | None
    notes: list[str]

    async def on(self, thread: Executor, work: Callable[..., Result], *arguments: Any) -> Result:
        def noting() -> Result:
            with notes_into(self.notes):
                return work(*arguments)

        return await asyncio.wrap_future(thread.submit(noting))


class _Done(NamedTuple):
    receipt: Receipt
    accepted: int
    rows: list[Any] | None = None


Handler = Callable[[Any, _Call], Awaitable[_Done]]


def _reply(done: _Done, notes: list[str]) -> Response:
    if done.receipt.conflicts:
        raise LikelyError("This Idempotency-Key came with another request. Give each its own.")
    content: dict[str, Any] = {"accepted": done.accepted}
    if done.rows is not None:
        content["rows"] = done.rows
    if notes:
        content["notes"] = list(dict.fromkeys(notes))
    headers = {"Idempotent-Replayed": "true"} if done.receipt.repeated else None
    return Response(json.dumps(content), 200, headers, "application/json")


class WriteRoutes:
    def __init__(
        self,
        settings: Settings,
        slots: Mapping[str, Slot],
        dispatcher: Dispatcher,
        metrics: Metrics,
    ) -> None:
        self._settings = settings
        self._slots = slots
        self._dispatcher = dispatcher
        self._metrics = metrics
        self._eraser = ThreadPoolExecutor(1)  # a fold may wait for a lock, and lists must not
        self._failing = False

    def endpoints(self) -> dict[tuple[str, str], Endpoint]:
        """By method, and by the path that follows a model's name."""

        async def incidents(request: Request) -> Response:
            query_fields(Asked(request.scope["query_string"], b"", ""), ())
            rows = await asyncio.to_thread(
                self._replica(request, DetectorReplica.kind).open_incidents
            )
            return Response(json.dumps({"rows": rows}), media_type="application/json")

        write = self._endpoint
        return {
            ("POST", "events"): write(RecommenderReplica.kind, self._events, "events_written"),
            ("POST", "items"): write(RecommenderReplica.kind, self._items, "items_written"),
            ("DELETE", "users/{user:path}"): write(
                RecommenderReplica.kind, self._forget, "users_forgotten"
            ),
            ("POST", "watch"): write(DetectorReplica.kind, self._watch, "rows_watched"),
            ("GET", "incidents"): incidents,
        }

    def _replica(self, request: Request, kind: str) -> Any:
        slot = find(self._slots, request.scope["path_params"]["name"], kind)
        if not self._settings.writable:
            raise RefusalError(403, _READ_ONLY)
        return slot

    def _endpoint(self, kind: str, handler: Handler, counter: str) -> Endpoint:
        async def write(request: Request, replica: Any, key: bytes, asked: Asked) -> Response:
            what = b"\n".join([request.scope["raw_path"], asked.query, asked.body]) if key else b""
            call = _Call(request, asked, replica.journal.key_of(key or None, what), [])
            try:
                done = await handler(replica, call)
            except STORAGE_ERRORS as error:
                raise self._unavailable(error) from None
            self._failing = False
            if not done.receipt.repeated:
                self._metrics.count(replica.served.name, {counter: done.accepted})
            return _reply(done, call.notes)

        async def endpoint(request: Request) -> Response:
            replica, headers = self._replica(request, kind), dict(request.scope["headers"])
            admit_writer(self._settings, headers)
            key = headers.get(b"idempotency-key", b"")
            return await self._dispatcher.serve(request, partial(write, request, replica, key))

        return endpoint

    def _unavailable(self, error: Exception) -> RefusalError:
        if not self._failing:
            log_failure("Writes are refused for now.", error)
        self._failing = True
        return RefusalError(
            503, "The server cannot write its files; its disk may be full. Send this again later."
        )

    async def _events(self, replica: RecommenderReplica, call: _Call) -> _Done:
        asked, ledger = call.asked, replica.ledger
        write = await plain_write(ledger, asked, call.key)
        if write is None:
            thread = self._dispatcher.thread_for(asked)
            write = await call.on(thread, checked_write, ledger, asked, call.key)
        if not write.body:
            return _Done(Receipt(0), 0)
        receipt = await replica.commits.append(write)
        replica.backlog.wrote(call.request.scope["client"], receipt.position, replica.position)
        return _Done(receipt, count_of(write.body))

    async def _items(self, replica: RecommenderReplica, call: _Call) -> _Done:
        return _Done(*await call.on(replica.writer, replica.change_items, call.asked, call.key))

    async def _forget(self, replica: RecommenderReplica, call: _Call) -> _Done:
        query_fields(call.asked, ())
        user = id_of("The user", call.request.scope["path_params"]["user"])
        return _Done(await call.on(self._eraser, replica.forget, user, call.key), 1)

    async def _watch(self, replica: DetectorReplica, call: _Call) -> _Done:
        return _Done(*await call.on(replica.writer, replica.watch, call.asked, call.key))
