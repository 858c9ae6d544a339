"""What every request passes first: the Host header, the token, and the clock."""

import hmac
import json
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from likely.errors import LikelyError
from likely.server import page
from likely.server.metrics import Metrics
from likely.server.models import log_failure
from likely.server.settings import WRITE_TOKEN_VARIABLE, RefusalError, Settings, is_loopback

Headers = dict[bytes, bytes]
Endpoint = Callable[[Request], Awaitable[Response]]
Direct = dict[tuple[str, str], tuple[Endpoint, str]]  # and the model's name

_OPEN_PATHS = page.PATHS | {"/health"}
_ERROR_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "5"},
}


@lru_cache(maxsize=64)
def _host_name(header: bytes) -> tuple[str, bool]:
    """Without its port; and whether it is this machine's own."""
    name, colon, port = header.decode("latin-1").lower().rpartition(":")
    name = (name if colon and port.isdecimal() else name + colon + port).strip("[]")
    return name, is_loopback(name)


def _error(status: int, message: str) -> Response:
    body = json.dumps({"detail": message})
    return Response(body, status, _ERROR_HEADERS.get(status), "application/json")


def _bears(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    matches = hmac.compare_digest(given.strip(), token.encode())
    return matches and bool(token) and scheme.lower() == b"bearer"


def _is_from_another_site(headers: Headers) -> bool:
    """A browser says so in headers that a page cannot set. Other clients send neither."""
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")


def admit_writer(settings: Settings, headers: Headers) -> None:
    if not settings.write_token:
        if _is_from_another_site(headers):
            raise RefusalError(403, "A page of another site may not write. Call from a server.")
    elif not _bears(headers, settings.write_token):
        message = f"Writes need the token in {WRITE_TOKEN_VARIABLE}. Send that as the Bearer."
        raise RefusalError(403 if _bears(headers, settings.token) else 401, message)


class Gate:
    """Plain ASGI: Starlette's middleware class takes longer than scoring a row.

    `direct` has endpoints by method and path. They skip FastAPI's search among the routes, which
    would add a tenth to a request for one row.
    """

    def __init__(self, app: ASGIApp, direct: Direct, settings: Settings, metrics: Metrics) -> None:
        self._direct = direct
        self._app, self._metrics, self._settings = app, metrics, settings
        self._checks_host = is_loopback(settings.host)
        self._hosts = {_host_name(host.encode())[0] for host in settings.allowed_hosts}

    def _admit(self, scope: Scope) -> None:
        headers, settings = dict(scope["headers"]), self._settings
        if self._checks_host:  # else any web page could reach it by pointing its own name here
            name, is_own = _host_name(headers.get(b"host", b""))
            if not is_own and name not in self._hosts:
                message = "This Host is not allowed. Use localhost, or serve with --allow-host."
                raise RefusalError(400, message)
        if not settings.token or scope["path"] in _OPEN_PATHS:
            return
        if not _bears(headers, settings.token) and not _bears(headers, settings.write_token):
            message = "The token is missing or wrong. Send Authorization: Bearer TOKEN."
            raise RefusalError(401, message)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 499  # the client left before the answer

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            self._admit(scope)
            if found := self._direct.get((scope["method"], scope["path"])):
                scope["endpoint"], scope["path_params"] = found[0], {"name": found[1]}
                response = await found[0](Request(scope, receive))
                await response(scope, receive, send_noting_status)
            else:
                await self._app(scope, receive, send_noting_status)
        except ClientDisconnect:
            pass
        except (RefusalError, LikelyError) as error:
            refusal = _error(getattr(error, "status", 422), str(error))
            await refusal(scope, receive, send_noting_status)
        except Exception as error:
            log_failure("A request failed.", error)
            await _error(500, "The server failed. See its log.")(scope, receive, send_noting_status)
        route = getattr(scope.get("endpoint"), "__name__", "other")
        model = scope.get("path_params", {}).get("name", "")
        return self._metrics.answered(route, model, status, time.perf_counter() - start)
