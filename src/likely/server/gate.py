"""What every request passes first: the Host header, the token, and the clock."""

import hmac
import json
import time
import traceback
from functools import lru_cache

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from likely.errors import LikelyError
from likely.server.metrics import Metrics
from likely.server.models import log
from likely.server.settings import RefusalError, Settings, is_loopback


@lru_cache(maxsize=64)
def _host_name(header: bytes) -> tuple[str, bool]:
    """Without its port; and whether it is this machine's own."""
    name, colon, port = header.decode("latin-1").lower().rpartition(":")
    name = (name if colon and port.isdecimal() else name + colon + port).strip("[]")
    return name, is_loopback(name)


def _error(status: int, message: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return Response(json.dumps({"detail": message}), status, headers, "application/json")


class Gate:
    """Plain ASGI: Starlette's middleware class takes longer than scoring a row."""

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app, self._metrics, self._token = app, metrics, settings.token.encode()
        self._checks_host = is_loopback(settings.host)
        self._hosts = {_host_name(host.encode())[0] for host in settings.allowed_hosts}

    def _admit(self, scope: Scope) -> None:
        headers = dict(scope["headers"])
        if self._checks_host:  # else any web page could reach it by pointing its own name here
            name, is_own = _host_name(headers.get(b"host", b""))
            if not is_own and name not in self._hosts:
                message = "This Host is not allowed. Use localhost, or serve with --allow-host."
                raise RefusalError(400, message)
        if self._token and scope["path"] != "/health":
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if not hmac.compare_digest(given.strip(), self._token) or scheme.lower() != b"bearer":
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
            await self._app(scope, receive, send_noting_status)
        except ClientDisconnect:
            pass
        except (RefusalError, LikelyError) as error:
            refusal = _error(getattr(error, "status", 422), str(error))
            await refusal(scope, receive, send_noting_status)
        except Exception as error:
            # The message may quote users' data, so only its type and place are logged.
            place = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s while answering a request:\n%s", type(error).__name__, place)
            await _error(500, "The server failed. See its log.")(scope, receive, send_noting_status)
        route = getattr(scope.get("endpoint"), "__name__", "other")
        model = scope.get("path_params", {}).get("name", "")
        return self._metrics.answered(route, model, status, time.perf_counter() - start)
