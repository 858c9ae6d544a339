"""`likely serve`: saved models behind HTTP."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from likely.errors import LikelyError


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
) -> None:
    """Answer HTTP requests with saved models, and pick up each file that is replaced."""
    if not all(map(find_spec, ("fastapi", "prometheus_client", "uvicorn"))):
        raise LikelyError(
            "The server needs the extra `serve`. Install likely again with it, as in "
            "pip install '.[serve]' in its source folder."
        )
    from likely.server.running import run
    from likely.server.settings import TOKEN_VARIABLE, Settings

    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(0))  # a server's usual end
    paths = [str(model.expanduser().absolute()) for model in models]
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    run(Settings(paths, host, token, allow_host or []), port, workers)
