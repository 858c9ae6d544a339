"""The routes. A small request is answered at once, and a large one on a thread of its own."""

import asyncio
import json
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from likely.server import answers, page
from likely.server.description import describe, open_api
from likely.server.dispatcher import Dispatcher, is_brief
from likely.server.gate import Direct, Endpoint, Gate
from likely.server.metrics import Metrics
from likely.server.models import Slot, find, repeat_until
from likely.server.requests import Asked
from likely.server.settings import Settings
from likely.server.workers import Siblings, shared_folder
from likely.server.writes.recommender.replica import RecommenderReplica
from likely.server.writes.routes import WriteRoutes

_READS = [
    ("POST", "score", "anomaly", answers.score),
    ("GET", "recommend", "recommend", answers.recommend),
    ("POST", "recommend", "recommend", answers.recommend_posted),
    ("GET", "similar", "recommend", answers.similar),
    ("POST", "predict", "recommend", answers.predict),
]
_REPLIES_KEPT, _LONGEST_KEPT = 4096, 8192  # 32 MB at most for a model
_LAST_TASK_SECONDS = 5  # an alert whose receiver hangs is sent after the next start
_DEGRADED = {"status": "degraded", "detail": "A worker cannot start. The log says why."}


def _json(content: Any) -> Response:
    return Response(json.dumps(content, default=str), media_type="application/json")


def _reader(
    slots: Mapping[str, Slot],
    dispatcher: Dispatcher,
    metrics: Metrics,
    kind: str,
    route: answers.Route,
) -> Endpoint:
    async def answer(slot: Slot, connection: object, asked: Asked) -> Response:
        if isinstance(slot, RecommenderReplica) and slot.is_behind(connection, route, asked):
            await slot.caught_up()
        served = slot.served
        if not asked.body and (given := served.replies.get((route, asked.query))):
            body, counts = given
        elif served.quick and is_brief(asked):
            body, counts = answers.reply(route, served.model, asked)
        else:
            work = dispatcher.thread_for(asked).submit(answers.reply, route, served.model, asked)
            body, counts = await asyncio.wrap_future(work)
        if not asked.body and len(asked.query) + len(body) <= _LONGEST_KEPT:
            if len(served.replies) >= _REPLIES_KEPT:
                served.replies.clear()
            served.replies[route, asked.query] = body, counts
        metrics.count(served.name, counts)
        return Response(body, media_type="application/json")

    async def endpoint(request: Request) -> Response:
        slot = find(slots, request.scope["path_params"]["name"], kind)
        return await dispatcher.serve(request, partial(answer, slot, request.scope["client"]))

    return endpoint


def _lifespan(slots: Sequence[Slot], tasks: Sequence[Callable[[], None]]) -> Any:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        stop = threading.Event()
        threads = [
            threading.Thread(target=repeat_until, args=(stop, task), daemon=True) for task in tasks
        ]
        for thread in threads:
            thread.start()
        yield
        stop.set()
        for thread in threads:
            await asyncio.to_thread(thread.join, _LAST_TASK_SECONDS)
        for slot in slots:
            await asyncio.to_thread(slot.close)

    return lifespan


def create_app(settings: Settings, slots: Mapping[str, Slot]) -> FastAPI:
    """The models are warm already, so whatever answers /health is ready."""
    dispatcher, metrics = Dispatcher(), Metrics(slots)
    tasks = [
        task
        for name, slot in slots.items()
        for task in slot.periodic_tasks(partial(metrics.add, name))
    ]
    if siblings := (folder := shared_folder()) and Siblings(folder):
        tasks.append(siblings.poll)
    lifespan = _lifespan(list(slots.values()), tasks)
    app = FastAPI(openapi_url=None, lifespan=lifespan, redirect_slashes=False)

    @app.get("/health")
    async def health() -> Response:
        return _json(_DEGRADED if siblings and siblings.one_is_waiting else {"status": "ready"})

    endpoints = WriteRoutes(settings, slots, dispatcher, metrics).endpoints()
    for method, path, kind, route in _READS:
        endpoints[method, path] = _reader(slots, dispatcher, metrics, kind, route)
    direct: Direct = {}
    for (method, path), endpoint in endpoints.items():
        endpoint.__name__ = path.partition("/")[0]  # its label in /metrics
        app.add_route(f"/models/{{name}}/{path}", endpoint, [method])
        if "{" not in path:
            direct |= {(method, f"/models/{name}/{path}"): (endpoint, name) for name in slots}
    app.router.routes += page.routes()
    app.add_middleware(Gate, direct=direct, settings=settings, metrics=metrics)

    @app.get("/models")
    def list_models() -> Response:
        return _json({"rows": [describe(slot) for slot in slots.values()]})

    @app.get("/metrics")
    def show_metrics() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/openapi.json")
    def openapi() -> Response:
        return _json(open_api([slot.served for slot in slots.values()], settings))

    return app
