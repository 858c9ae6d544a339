"""Start Uvicorn, in this process or in several."""

import dataclasses
import gc
import json
import logging
import multiprocessing
import os
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import uvicorn

from likely.errors import LikelyError, listed, option, spell_options_as_flags
from likely.server import workers
from likely.server.connection import Connection
from likely.server.models import log
from likely.server.opening import open_models
from likely.server.settings import Settings

_SETTINGS_VARIABLE = "LIKELY_SERVER_SETTINGS"  # how a worker learns them
_FINISH_SECONDS = 60  # under the 90 after which systemd kills
_SWITCH_SECONDS = 0.0001  # a large request's thread soon gives way to small ones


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


class _WarningsAndDeaths(logging.Filter):
    """Uvicorn logs the death of a worker as mere information."""

    def filter(self, record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING or record.funcName == "keep_subprocess_alive"


def _log_to_standard_error() -> None:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    logging.getLogger("uvicorn.error").addFilter(_WarningsAndDeaths())


def worker_app() -> Any:
    from likely.server.app import create_app  # Prometheus reads the environment on import

    _log_to_standard_error()
    spell_options_as_flags(False)
    settings = Settings(**json.loads(os.environ[_SETTINGS_VARIABLE]))
    if (folder := workers.shared_folder()) is None or multiprocessing.parent_process() is None:
        slots = open_models(settings)
    else:
        workers.end_with_parent()
        paths = [Path(path) for path in settings.paths]
        slots = workers.load_patiently(lambda: open_models(settings), paths, folder)
    app = create_app(settings, slots)
    gc.freeze()  # else each full collection walks all of Numba, and requests wait for it
    sys.setswitchinterval(_SWITCH_SECONDS)
    return app


def uvicorn_options(settings: Settings) -> dict[str, Any]:
    return {
        "http": Connection,
        "access_log": False,  # an address holds a user's id
        "log_config": None,
        "log_level": "info",
        "proxy_headers": False,
        "server_header": False,
        "ws": "none",
        "timeout_keep_alive": settings.keep_alive,
        "timeout_graceful_shutdown": _FINISH_SECONDS,
    }


def run(settings: Settings, port: int, processes: int) -> None:
    """Until SIGTERM or Ctrl-C, which let running requests finish."""
    _log_to_standard_error()
    port = _free_port(settings.host, port)
    os.environ[_SETTINGS_VARIABLE] = json.dumps(dataclasses.asdict(settings))
    with ExitStack() as stack:
        app: Any = f"{__name__}:{worker_app.__name__}"
        if processes == 1:
            app = worker_app()
        else:
            open_models(settings)  # a bad file is reported once, and kernels compile once
            counts = stack.enter_context(tempfile.TemporaryDirectory(prefix="likely-metrics-"))
            os.environ[workers.FOLDER_VARIABLE] = counts
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        log.info("Serving %s at http://%s:%d", listed(settings.names), host, port)
        options = uvicorn_options(settings)
        options.update(host=settings.host, port=port)
        uvicorn.run(app, factory=processes > 1, workers=processes, **options)
