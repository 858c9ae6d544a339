import shutil
import socket
import threading
import warnings
from contextlib import contextmanager

import httpx
import pytest
import uvicorn

from benchmarks.serving import serving
from likely.server.app import create_app
from likely.server.settings import Settings


@pytest.fixture(scope="session")
def in_process():
    """Starts a server on a thread, which saves the seconds of a process, and gives a client."""

    @contextmanager
    def start(*paths, host="127.0.0.1", token="", allowed_hosts=(), **more):
        settings = Settings([str(path) for path in paths], host, token, list(allowed_hosts), **more)
        with warnings.catch_warnings(), socket.create_server(("127.0.0.1", 0)) as listener:
            server = uvicorn.Server(uvicorn.Config(create_app(settings), log_config=None))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                    client.get("/health")
                    yield client
            finally:
                server.should_exit = True
                thread.join()

    return start


@pytest.fixture(scope="module")
def client(demo):
    """Of one real server process, for the tests that do not disturb it."""
    with (
        serving(*(demo / f"{name}.likely" for name in ("ops", "parts", "shop"))) as server,
        httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client,
    ):
        yield client


@pytest.fixture
def parts(demo, tmp_path):
    """A model file that a test may replace."""
    return shutil.copy(demo / "parts.likely", tmp_path / "parts.likely")
