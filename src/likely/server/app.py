"""The routes. A small request is answered at once, and a large one on a thread of its own."""

import asyncio
import json
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from prometheus_client import CONTENT_TYPE_LATEST

from likely.server import answers
from likely.server.description import describe, open_api
from likely.server.gate import Gate
from likely.server.metrics import Metrics
from likely.server.models import Models, Served
from likely.server.requests import Asked
from likely.server.settings import BODY_SECONDS, MAX_BODY_BYTES, RefusalError, Settings

_SMALL_BYTES = 2**14  # parsing more would hold the event loop for over a millisecond
_FEW_PARAMETERS = 20  # each further one is an id to look up
_FEW_ROWS = 64  # so many are scored in about the time of one
_LARGE_AT_ONCE = 4  # further large bodies wait unread, so that memory is bounded
_ROUTES = [
    ("POST", "score", "anomaly", answers.score),
    ("GET", "recommend", "recommend", answers.recommend),
    ("POST", "recommend", "recommend", answers.recommend_posted),
    ("GET", "similar", "recommend", answers.similar),
    ("POST", "predict", "recommend", answers.predict),
]


def _json(content: Any) -> Response:
    return Response(json.dumps(content, default=str), media_type="application/json")


def _check_length(size: int) -> None:
    if size > MAX_BODY_BYTES:
        limit = f"{MAX_BODY_BYTES // 2**20} MB"
        raise RefusalError(413, f"The body is larger than {limit}, the limit. Split the request.")


class _Desk:
    """Reads a request, chooses where it runs, and counts the result."""

    def __init__(self, models: Models, metrics: Metrics) -> None:
        self._models, self._metrics = models, metrics
        self._room = asyncio.Semaphore(_LARGE_AT_ONCE)
        # One thread for large requests: each more would take a share of the interpreter.
        self._large, self._medium = ThreadPoolExecutor(1), ThreadPoolExecutor(2)

    def endpoint(self, kind: str, route: answers.Route) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            scope, body, content_type = request.scope, b"", ""
            served = self._models.get(scope["path_params"]["name"], kind)
            if scope["method"] == "POST":
                headers = dict(scope["headers"])
                content_type = headers.get(b"content-type", b"").decode("latin-1").lower()
                _check_length(length := int(headers.get(b"content-length", -1)))
                if not 0 <= length <= _SMALL_BYTES:
                    return await self._answer_large(served, route, request, content_type)
                body = await request.body()
            asked = Asked(scope["query_string"], body, content_type)
            if served.quick and not _may_take_long(asked):
                return self._counted(served.name, *answers.reply(route, served.model, asked))
            return await self._on_thread(self._medium, served, route, asked)

        return answer

    async def _answer_large(
        self, served: Served, route: answers.Route, request: Request, content_type: str
    ) -> Response:
        body, large = bytearray(), False
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(BODY_SECONDS) as deadline:
                    async for chunk in request.stream():
                        body += chunk
                        _check_length(len(body))
                        if not large and (large := len(body) > _SMALL_BYTES):
                            deadline.reschedule(None)
                            await stack.enter_async_context(self._room)
                            deadline.reschedule(asyncio.get_running_loop().time() + BODY_SECONDS)
            except TimeoutError:
                message = f"The body took more than {BODY_SECONDS} seconds. Send less at once."
                raise RefusalError(408, message) from None
            asked = Asked(request.scope["query_string"], bytes(body), content_type)
            return await self._on_thread(
                self._large if large else self._medium, served, route, asked
            )

    async def _on_thread(
        self, pool: ThreadPoolExecutor, served: Served, route: answers.Route, asked: Asked
    ) -> Response:
        work = pool.submit(answers.reply, route, served.model, asked)
        return self._counted(served.name, *await asyncio.wrap_future(work))

    def _counted(self, name: str, body: bytes, counts: dict[str, int]) -> Response:
        self._metrics.count(name, counts)
        return Response(body, media_type="application/json")


def _may_take_long(asked: Asked) -> bool:
    """A few bytes can ask for much: CSV, an expression on every item, or many users' lists."""
    if b"where" in asked.query or asked.query.count(b"&") > _FEW_PARAMETERS:
        return True
    body = asked.body
    return bool(body) and (
        body[0] != ord("{")
        or b'"where"' in body
        or b'"users"' in body
        or body.count(b"{") > _FEW_ROWS
    )


def create_app(settings: Settings) -> FastAPI:
    """It returns once the models are warm, so whatever answers /health is ready."""
    answers.keep_warnings_for_replies()
    models = Models(settings.paths)
    metrics = Metrics(models.served)

    @asynccontextmanager
    async def watching(app: FastAPI) -> AsyncIterator[None]:
        stop = threading.Event()
        watcher = threading.Thread(target=models.watch, args=(stop, metrics.reloaded), daemon=True)
        watcher.start()
        yield
        stop.set()
        await asyncio.to_thread(watcher.join)

    app = FastAPI(openapi_url=None, lifespan=watching, redirect_slashes=False)
    app.add_middleware(Gate, settings=settings, metrics=metrics)

    @app.get("/health")
    async def health() -> Response:
        return _json({"status": "ready"})

    desk = _Desk(models, metrics)
    for method, name, kind, route in _ROUTES:
        endpoint = desk.endpoint(kind, route)
        endpoint.__name__ = name
        # They parse their own requests, and so skip FastAPI's search for dependencies.
        app.add_route(f"/models/{{name}}/{name}", endpoint, [method])

    @app.get("/models")
    def list_models() -> Response:
        return _json({"rows": [describe(served) for served in models.served.values()]})

    @app.get("/metrics")
    def show_metrics() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/openapi.json")
    def openapi() -> Response:
        return _json(open_api(list(models.served.values()), bool(settings.token)))

    @app.get("/docs")
    async def docs() -> Response:
        return get_swagger_ui_html(openapi_url="openapi.json", title="likely")

    return app
