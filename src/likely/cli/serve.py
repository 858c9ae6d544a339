"""`likely serve`: saved models behind HTTP; and the export of the events that it took."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from likely.cli.options import Format, ModelFile, Output
from likely.cli.output import check_output, emit, say
from likely.errors import LikelyError, counted
from likely.server.settings import (
    KEEP_ALIVE_SECONDS,
    TOKEN_VARIABLE,
    WRITE_TOKEN_VARIABLE,
    Settings,
)

_EXTRA = ("fastapi", "fastapi_offline", "httptools", "prometheus_client", "uvicorn")


def serve(
    models: Annotated[
        list[Path], Argument(metavar="MODEL...", help="Each is named by its file's stem.")
    ],
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Beyond loopback, set LIKELY_TOKEN.")
    ] = "127.0.0.1",
    workers: Annotated[int, Option(min=1, help="Processes, at most one for each core.")] = 1,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A Host that a local proxy passes on.")
    ] = None,
    writable: Annotated[
        bool, Option("--writable", help="Take events, items and metrics, and forget users.")
    ] = False,
    alertmanager: Annotated[str | None, Option(metavar="URL", help="Send incidents there.")] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="Post incidents there.")] = None,
    keep_alive: Annotated[
        int, Option(min=1, metavar="SECONDS", help="Longer than a load balancer's idle time.")
    ] = KEEP_ALIVE_SECONDS,
) -> None:
    """Answer HTTP requests with saved models, and pick up each file that is replaced."""
    if not all(map(find_spec, _EXTRA)):
        raise LikelyError(
            "The server needs the extra `serve`. Install likely again with it, as in "
            "pip install '.[serve]' in its source folder."
        )
    from likely.server.running import run

    settings = Settings(
        paths=[str(model.expanduser().absolute()) for model in models],
        host=host,
        token=os.environ.get(TOKEN_VARIABLE, "").strip(),
        allowed_hosts=allow_host or [],
        writable=writable,
        write_token=os.environ.get(WRITE_TOKEN_VARIABLE, "").strip(),
        alertmanager=alertmanager,
        webhook=webhook,
        keep_alive=keep_alive,
    )
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(0))  # a server's usual end
    run(settings, port, workers)


def export(model: ModelFile, output: Output = None, format: Format = None) -> None:
    """Write every event that `likely serve --writable` has taken, as a table for the next fit."""
    from likely.server.writes.recommender.export import exported_events

    check_output(output, model)
    events = exported_events(model.expanduser())
    emit(events, output, format, exact=True)  # an apostrophe before an id would make another id
    say(f"Exported {counted(events.height, 'event')}.")
