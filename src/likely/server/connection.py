"""Uvicorn's connection, with the two clocks that it lacks.

It would wait for ever for the rest of a request's head, and for a client to take a reply.
"""

import asyncio
import json

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from likely.server import settings


def _timed_out() -> bytes:
    detail = f"The request took more than {settings.STALL_SECONDS} seconds to come. Send it again."
    body = json.dumps({"detail": detail})
    head = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close"
    return f"HTTP/1.1 408 Request Timeout\r\n{head}\r\n\r\n{body}".encode()


class Connection(HttpToolsProtocol):
    _head_clock: asyncio.TimerHandle | None = None
    _reply_clock: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        if self.cycle is None or self.cycle.response_complete:
            self._await_head()

    def on_headers_complete(self) -> None:
        self._stop_head_clock()
        super().on_headers_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_head_clock()
        self._stop_reply_clock()
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._await_reader(None)

    def resume_writing(self) -> None:
        self._stop_reply_clock()
        super().resume_writing()

    def _await_head(self) -> None:
        if self._head_clock is None:  # a trickle of bytes does not start it again
            self._head_clock = self.loop.call_later(settings.STALL_SECONDS, self._give_up_on_head)

    def _give_up_on_head(self) -> None:
        answered = self.cycle.scope if self.cycle else None
        if getattr(self, "scope", None) is not answered and not self.transport.is_closing():
            self.transport.write(_timed_out())  # a request has begun, and waits for an answer
        self.transport.close()

    def _await_reader(self, unsent_before: int | None) -> None:
        if (unsent := self.transport.get_write_buffer_size()) == unsent_before:
            self.transport.abort()
        else:
            seconds = settings.STALL_SECONDS
            self._reply_clock = self.loop.call_later(seconds, self._await_reader, unsent)

    def _stop_head_clock(self) -> None:
        if self._head_clock is not None:
            self._head_clock.cancel()
            self._head_clock = None

    def _stop_reply_clock(self) -> None:
        if self._reply_clock is not None:
            self._reply_clock.cancel()
