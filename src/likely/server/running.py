"""Start Uvicorn, in this process or in several."""

import dataclasses
import gc
import json
import logging
import os
import socket
import sys
import tempfile
from contextlib import ExitStack
from typing import Any

import uvicorn

from likely.errors import LikelyError, listed, option, spell_options_as_flags
from likely.server.answers import keep_warnings_for_replies
from likely.server.models import Models, log
from likely.server.settings import Settings

_SETTINGS_VARIABLE = "LIKELY_SERVER_SETTINGS"  # how a worker learns them
_FINISH_SECONDS = 60  # under the 90 after which systemd kills
_SWITCH_SECONDS = 0.0005  # a large request's thread soon gives way to small ones


def _free_port(host: str, port: int) -> int:
    """Tried before the models load, so that a port in use is said at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as trial:
            return int(trial.getsockname()[1])
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise LikelyError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another with "
            f"{option('port')} or {option('host')}."
        ) from error


def _log_to_standard_error() -> None:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)


def worker_app() -> Any:
    from likely.server.app import create_app  # Prometheus reads the environment on import

    _log_to_standard_error()
    spell_options_as_flags(False)
    app = create_app(Settings(**json.loads(os.environ[_SETTINGS_VARIABLE])))
    gc.freeze()  # else each full collection walks all of Numba, and requests wait for it
    sys.setswitchinterval(_SWITCH_SECONDS)
    return app


def run(settings: Settings, port: int, workers: int) -> None:
    """Until SIGTERM or Ctrl-C, which let running requests finish."""
    _log_to_standard_error()
    port = _free_port(settings.host, port)
    os.environ[_SETTINGS_VARIABLE] = json.dumps(dataclasses.asdict(settings))
    with ExitStack() as stack:
        app: Any = f"{__name__}:{worker_app.__name__}"
        if workers == 1:
            app = worker_app()
        else:
            keep_warnings_for_replies()
            Models(settings.paths)  # a bad file is reported once, and kernels compile once
            counts = stack.enter_context(tempfile.TemporaryDirectory(prefix="likely-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = counts
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        log.info("Serving %s at http://%s:%d", listed(settings.names), host, port)
        uvicorn.run(
            app,
            factory=workers > 1,
            host=settings.host,
            port=port,
            workers=workers,
            access_log=False,  # an address holds a user's id
            log_level="warning",
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_FINISH_SECONDS,
        )
