"""A real Prometheus, a real Alertmanager and a webhook, each on a free port of the loopback."""

import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest

from likely.alerting import endpoint

STEP, HOURS = 300, 72
INSTANCES = ["web-1:9100", "web-2:9100", "db-1:9100"]
SPIKE, DEATH = slice(-20, -17), -12  # in steps from the end: web-2's load; db-1 stops reporting


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(endpoint, "RETRY_PAUSES", (0.01, 0.01))


@pytest.fixture
def closed_port():
    """Ours, so that nothing else can answer there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def _program(*names):
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"{names[0]} is not installed")
    return found


@contextmanager
def _running(command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [*command, f"--web.listen-address={address}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                assert process.poll() is None, f"{command} did not start"
                with suppress(httpx.HTTPError):
                    if httpx.get(f"http://{address}/-/ready", trust_env=False).is_success:
                        break
                time.sleep(0.05)
            yield f"http://{address}"
        finally:
            process.kill()


@pytest.fixture(scope="session")
def samples():
    """Times, and the values of each series. They go on past now, for as long as tests may run."""
    rng, now = np.random.default_rng(0), int(time.time()) // STEP * STEP
    ahead = 12
    times = np.arange(now - HOURS * 3600, now + ahead * STEP, STEP)
    series = {}
    for instance in INSTANCES:
        labels = f'instance="{instance}",job="node"'
        own = {f"load{{{labels}}}": rng.normal(2, 0.1, len(times))}
        for mount, level in ("/", 40), ("/var", 70):
            own[f'used{{{labels},mountpoint="{mount}"}}'] = rng.normal(level, 1, len(times))
        for name, values in own.items():
            if instance.startswith("db"):
                values[DEATH - ahead :] = np.nan
            if instance.startswith("web-2") and name.startswith("load"):
                values[SPIKE.start - ahead : SPIKE.stop - ahead] = 9
        series |= own
    return times, series


@pytest.fixture(scope="session")
def prometheus(samples, tmp_path_factory):
    server, tool = _program("prometheus"), _program("promtool")
    folder, (times, series) = tmp_path_factory.mktemp("prometheus"), samples
    lines = [
        f"{name} {value} {when}\n"
        for name in sorted(series)
        for when, value in zip(times, series[name], strict=True)
        if not np.isnan(value)
    ]
    (folder / "metrics.txt").write_text("".join(lines) + "# EOF\n")
    (folder / "config.yml").write_text("scrape_configs: []\n")
    fill = [tool, "tsdb", "create-blocks-from", "--max-block-duration=500h", "openmetrics"]
    subprocess.run(
        [*fill, folder / "metrics.txt", folder / "data"], check=True, capture_output=True
    )
    options = [f"--config.file={folder / 'config.yml'}", f"--storage.tsdb.path={folder / 'data'}"]
    with _running([server, *options, "--query.lookback-delta=4m"]) as url:
        yield url


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.server.tries.append((self.path, self.headers))
        if status == 200 and self.headers["Content-Type"] == "application/json":
            self.server.bodies.append(json.loads(body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook():
    """Answers with its `statuses` and then with 200. It keeps its `tries` and the `bodies`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.statuses, server.tries, server.bodies = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def alertmanager(webhook, tmp_path_factory):
    """Its address. It pages the webhook."""
    program = _program("prometheus-alertmanager", "alertmanager")
    folder = tmp_path_factory.mktemp("alertmanager")
    config = {
        "route": {"receiver": "pager", "group_wait": "0s", "group_by": ["..."]},
        "receivers": [{"name": "pager", "webhook_configs": [{"url": webhook.url}]}],
    }
    (folder / "config.yml").write_text(json.dumps(config))
    options = [f"--config.file={folder / 'config.yml'}", f"--storage.path={folder}"]
    with _running([program, *options, "--cluster.listen-address="]) as url:
        yield url


@pytest.fixture
def firing(alertmanager):
    """Gives Alertmanager's alerts by incident."""

    def alerts():
        found = httpx.get(f"{alertmanager}/api/v2/alerts", trust_env=False).json()
        return {alert["labels"]["incident"]: alert for alert in found}

    return alerts
