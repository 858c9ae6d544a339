"""Takes a request's body within the limits, and chooses the thread that works on it."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from likely.server import settings
from likely.server.requests import Asked
from likely.server.settings import MAX_BODY_BYTES, RefusalError

_SMALL_BYTES = 2**14  # parsing more would hold the event loop for over a millisecond
_LARGE_AT_ONCE = 4  # further large bodies wait unread, so that memory is bounded
_FEW_PARAMETERS = 20  # each further one is an id to look up
_FEW_ROWS = 64  # so many are scored in about the time of one

Result = TypeVar("Result")


def _check_length(size: int) -> None:
    if size > MAX_BODY_BYTES:
        limit = f"{MAX_BODY_BYTES // 2**20} MB"
        raise RefusalError(413, f"The body is larger than {limit}, the limit. Split the request.")


def is_brief(asked: Asked) -> bool:
    """A few bytes can ask for much: CSV, an expression on every item, or many users' lists."""
    query, body = asked.query, asked.body
    if b"where" in query or query.count(b"&") > _FEW_PARAMETERS or len(body) > _SMALL_BYTES:
        return False
    return not body or (
        body[0] == ord("{")
        and b'"where"' not in body
        and b'"users"' not in body
        and body.count(b"{") <= _FEW_ROWS
    )


class Dispatcher:
    def __init__(self) -> None:
        self._room = asyncio.Semaphore(_LARGE_AT_ONCE)
        # One thread for large requests: each more would take a share of the interpreter.
        self._large, self._medium = ThreadPoolExecutor(1), ThreadPoolExecutor(2)

    def thread_for(self, asked: Asked) -> Executor:
        return self._large if len(asked.body) > _SMALL_BYTES else self._medium

    async def serve(self, request: Request, answer: Callable[[Asked], Awaitable[Result]]) -> Result:
        query = request.scope["query_string"]
        if request.scope["method"] != "POST":
            return await answer(Asked(query, b"", ""))
        headers = dict(request.scope["headers"])
        content_type = headers.get(b"content-type", b"").decode("latin-1").lower()
        _check_length(int(headers.get(b"content-length", 0)))
        body = bytearray()
        if await _read(request, body, _SMALL_BYTES):
            return await answer(Asked(query, bytes(body), content_type))
        async with self._room:
            await _read(request, body, MAX_BODY_BYTES)
            return await answer(Asked(query, bytes(body), content_type))


async def _read(request: Request, body: bytearray, enough: int) -> bool:
    """Add to `body` until it is whole, or longer than `enough`. Gives whether it is whole."""
    try:
        async with asyncio.timeout(settings.STALL_SECONDS):
            while len(body) <= enough:
                message = await request.receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                body += message["body"]
                _check_length(len(body))
                if not message.get("more_body"):
                    return True
    except TimeoutError:
        seconds = settings.STALL_SECONDS
        raise RefusalError(408, f"The body took more than {seconds} seconds. Send less.") from None
    return False
