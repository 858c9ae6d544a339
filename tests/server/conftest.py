import shutil
import socket
import threading
import time
import warnings
from contextlib import contextmanager

import httpx
import polars as pl
import pytest
import uvicorn

import likely
from likely.server.answers import keep_warnings_for_replies
from likely.server.app import create_app
from likely.server.opening import open_models
from likely.server.running import uvicorn_options
from likely.server.settings import Settings


@pytest.fixture(autouse=True)
def _warnings_go_to_replies():
    """pytest takes the hook back before each test, also from a server that is still running."""
    keep_warnings_for_replies()


@pytest.fixture(scope="session")
def in_process():
    """Starts a server on a thread, which saves the seconds of a process, and gives a client.

    It listens on loopback whatever `host` says. Two on one file are as two workers.
    """

    @contextmanager
    def start(*paths, host="127.0.0.1", token="", allowed_hosts=(), **more):
        settings = Settings([str(path) for path in paths], host, token, list(allowed_hosts), **more)
        with warnings.catch_warnings(), socket.create_server(("127.0.0.1", 0)) as listener:
            app = create_app(settings, slots := open_models(settings))
            server = uvicorn.Server(uvicorn.Config(app, **uvicorn_options(settings)))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                # Loading certificates, which plain HTTP never uses, takes longer than most tests.
                with httpx.Client(
                    base_url=url, timeout=60, trust_env=False, verify=False
                ) as client:
                    client.get("/health")
                    client.slots = slots
                    yield client
            finally:
                server.should_exit = True
                thread.join()

    return start


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait


@pytest.fixture
def parts(demo, tmp_path):
    """A model file that a test may replace."""
    return shutil.copy(demo / "parts.likely", tmp_path / "parts.likely")


@pytest.fixture
def shop_file(demo, tmp_path):
    """A model of dated ratings with a catalogue, which a server may write to."""
    return shutil.copy(demo / "shop.likely", tmp_path / "shop.likely")


@pytest.fixture(scope="session")
def purchases(demo):
    """Few enough to fit in a moment. A count shows a write that is doubled; a rating does not."""
    texts = {"user": pl.String, "item": pl.String}
    events = pl.read_csv(demo / "purchases.csv", schema_overrides=texts, try_parse_dates=True)
    return events.filter(pl.col("user") < "080").with_columns(
        pl.col("date").cast(pl.Datetime("us"))
    )


@pytest.fixture(scope="session")
def fitted_store(purchases, demo):
    return likely.Recommender().fit(purchases, items=demo / "items.csv")


@pytest.fixture
def store(fitted_store, tmp_path):
    """The file of a model of `purchases`."""
    fitted_store.save(path := tmp_path / "shop.likely")
    return path
