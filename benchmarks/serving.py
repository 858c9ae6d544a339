"""The server on loopback: beside PyOD behind the same FastAPI, beside /health, and under load."""

import json
import os
import re
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

import likely
from benchmarks.measure import duration, print_table
from likely.cli.demo_data import sample_tables
from likely.data.output.writing import write_table

METRICS = ["cpu_pct", "mem_pct", "net_mbps", "latency_ms", "errors"]
_PEER = f"""
import socket, sys
import numpy as np, polars as pl, uvicorn
from fastapi import FastAPI, Request
from pyod.models.iforest import IForest

forest = IForest(random_state=0).fit(pl.read_csv(sys.argv[1]).select({METRICS}).to_numpy())
app = FastAPI()

@app.post("/models/plain/score")
async def score(request: Request):
    rows = (await request.json())["rows"]
    scores = forest.decision_function(np.array([[row[name] for name in {METRICS}] for row in rows]))
    return {{"rows": [{{"anomaly_score": score}} for score in scores.tolist()]}}

with socket.create_server(("127.0.0.1", 0)) as trial:
    port = trial.getsockname()[1]
print(f"http://127.0.0.1:{{port}}", file=sys.stderr, flush=True)
uvicorn.run(app, port=port, access_log=False, log_level="warning")
"""


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    log_file: Path

    def log(self) -> str:
        return self.log_file.read_text()

    @property
    def port(self) -> int:
        found = re.search(r"http://127.0.0.1:(\d+)\n", self.log())
        return int(found[1]) if found else 0

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def workers(self) -> list[psutil.Process]:
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if "spawn_main" in " ".join(child.cmdline())]

    def kill(self) -> None:
        """As a power cut would: the parent and its workers, with no chance to finish."""
        parent = psutil.Process(self.process.pid)
        for process in [parent, *parent.children()]:
            process.kill()
        self.process.wait()

    def listens(self) -> bool:
        with socket.socket() as trial:
            return bool(self.port) and trial.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def _started(*arguments: object, token: str = "") -> Iterator[Server]:
    with tempfile.NamedTemporaryFile() as log:
        command, env = [sys.executable, *map(str, arguments)], os.environ | {"LIKELY_TOKEN": token}
        process = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        server = Server(process, Path(log.name))
        try:
            deadline = time.monotonic() + 300
            while not server.listens():
                if server.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"The server did not start:\n{server.log()}")
                time.sleep(0.05)
            yield server
        finally:
            server.process.terminate()
            server.process.wait(90)


def serving(*arguments: object, token: str = "") -> Any:
    """A `likely serve` process that is ready, on a free port of loopback."""
    return _started("-m", "likely", "serve", *arguments, "--port", 0, token=token)


def request(path: str, body: object = None, key: str = "") -> bytes:
    if body is None:
        return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    text = json.dumps(body)
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
    headers += f"\r\nIdempotency-Key: {key}" if key else ""
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{text}".encode()


def unseen_lists(users: Sequence[str]) -> Iterator[bytes]:
    """No two are written alike, so that none is answered from the replies that a server keeps."""
    for turn in count():
        padding = "&" * (turn // 16) + "n=" + "0" * (turn % 16)
        yield from (request(f"/models/shop/recommend?user={user}&{padding}10") for user in users)


def send(
    port: int,
    requests: Sequence[bytes],
    clients: int = 1,
    check: Callable[[int, bytes], None] | None = None,
) -> np.ndarray:
    """Each request's seconds. The client is bare sockets, so that the time is the server's."""
    seconds, waiting = np.zeros(len(requests)), iter(enumerate(requests))
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        pending: dict[Any, tuple[int, float, bytearray]] = {}

        def ask(connection: socket.socket) -> None:
            if following := next(waiting, None):
                pending[connection] = following[0], time.perf_counter(), bytearray()
                connection.sendall(following[1])

        for _ in range(clients):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(connection, selectors.EVENT_READ)
            ask(connection)
        while pending:
            if not (ready := selector.select(60)):
                raise TimeoutError("The server does not answer.")
            for key, _ in ready:
                connection = key.fileobj
                index, start, received = pending[connection]
                if not (chunk := connection.recv(2**20)):
                    raise ConnectionError("The server dropped a request.")
                received += chunk
                head = re.match(rb"(?s).{9}(\d+).*?content-length: (\d+).*?\r\n\r\n", received)
                if head and len(received) == head.end() + int(head[2]):
                    seconds[index] = time.perf_counter() - start
                    if head[1] != b"200":
                        raise RuntimeError(received.decode())
                    if check:
                        check(index, bytes(received[head.end() :]))
                    del pending[connection]
                    ask(connection)
    return seconds


def per_second(port: int, requests: Sequence[bytes], clients: int = 8) -> float:
    warm_up, requests = requests[:50], requests[50:]
    send(port, warm_up)
    start = time.perf_counter()
    send(port, requests, clients)
    return len(requests) / (time.perf_counter() - start)


def send_with_httpx(port: int, requests: Sequence[bytes]) -> np.ndarray:
    """The same requests as an application would send them."""
    seconds = []
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        for text in requests:
            (method, path, _), body = text.split(b" ", 2), text.partition(b"\r\n\r\n")[2]
            start = time.perf_counter()
            client.request(method.decode(), path.decode(), content=body).raise_for_status()
            seconds.append(time.perf_counter() - start)
    return np.array(seconds)


def latency_rows(port: int, kinds: dict[str, Iterator[bytes]]) -> Iterator[list[str]]:
    """The kinds take turns, so that a noisy moment costs each the same."""
    for client, sender in {"bare socket": send, "httpx": send_with_httpx}.items():
        rounds = [
            [sender(port, [*islice(requests, 300)]) for requests in kinds.values()]
            for _ in range(8)
        ]
        p50, p99 = np.quantile(np.hstack(rounds[1:]), [0.5, 0.99], axis=1)
        for name, usual, worst in zip(kinds, p50, p99, strict=True):
            yield [client, name, duration(usual), duration(worst), f"{usual / p50[0]:.2f}x"]


def beside_a_large_request(port: int, small: list[bytes], large: bytes) -> list[str]:
    seconds = send(port, [large, *small * 3], clients=2)
    during = seconds[1:][np.cumsum(seconds[1:]) - seconds[1:] < seconds[0]]
    return [
        duration(seconds[0]),
        str(len(during)),
        *map(duration, np.quantile(during, [0.5, 0.99])),
    ]


def under_load(server: Server, folder: Path, rows: list[Any], total: int = 50_000) -> list[str]:
    """Each answer must be what Python gives with the old model or with the new one."""
    history, ratings = folder / "history.csv", folder / "ratings.csv"
    detectors = [likely.load(folder / "ops.likely"), likely.AnomalyDetector(by="host")]
    detectors[1].set_params(time="timestamp", ignore=["errors"]).fit(history)
    shops = [likely.load(folder / "shop.likely"), likely.Recommender("als").fit(ratings)]
    cases = []
    for number, row in enumerate(rows[:200]):
        user, item = f"{number:03}", f"{401 + 2 * number:04}"
        cases += [
            (request("/models/ops/score", {"rows": [row]}), [m.annotate([row]) for m in detectors]),
            (request(f"/models/shop/recommend?user={user}"), [m.recommend(user) for m in shops]),
            (request(f"/models/shop/similar?item={item}"), [m.similar_items(item) for m in shops]),
            (
                request("/models/shop/recommend", {"rated": {item: 5}}),
                [m.recommend_for({item: 5}) for m in shops],
            ),
        ]
    right = [[json.loads(frame.write_json()) for frame in frames] for _, frames in cases]
    wrong, memory, process = [], [], psutil.Process(server.process.pid)

    def check(index: int, body: bytes) -> None:
        if json.loads(body)["rows"] not in right[index % len(cases)]:
            wrong.append(index)
        if index % (total // 10) == total // 50:
            turn = 1 - index // (total // 10) % 2
            detectors[turn].save(folder / "ops.likely")
            shops[turn].save(folder / "shop.likely")
        if index % (total // 5) == total // 5 - 1:
            memory.append(f"{process.memory_info().rss / 2**20:.0f}")

    start = time.perf_counter()
    seconds = send(server.port, [cases[i % len(cases)][0] for i in range(total)], 32, check)
    rate = total / (time.perf_counter() - start)
    replaced = server.log().count("Loaded the new model ops")
    times = map(duration, np.quantile(seconds, [0.5, 0.99]))
    return [f"{rate:,.0f}", *times, str(replaced), str(len(wrong)), ", ".join(memory)]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, tables = Path(name), sample_tables()
        for file, frame in tables.items():
            write_table(frame, folder / file)
        ops, shop, history = folder / "ops.likely", folder / "shop.likely", folder / "history.csv"
        likely.AnomalyDetector(by="host", time="timestamp").fit(history).save(ops)
        likely.Recommender().fit(folder / "ratings.csv", items=folder / "items.csv").save(shop)
        rows = json.loads(tables["today.csv"].write_json())
        scores = [request("/models/ops/score", {"rows": [row]}) for row in rows]
        lists = [request(f"/models/shop/recommend?user={n:03}") for n in range(1, 501)]
        likely.AnomalyDetector().fit(tables["history.csv"][METRICS]).save(folder / "plain.likely")
        plain = [
            request("/models/plain/score", {"rows": [{name: row[name] for name in METRICS}]})
            for row in rows
        ]
        with (
            _started("-c", _PEER, history) as peer,
            serving(ops, shop, folder / "plain.likely") as server,
        ):
            loads = [(peer.port, plain[:200]), (server.port, plain * 3), (server.port, scores * 3)]
            theirs, *ours = np.max(
                [[per_second(*load) for load in loads] for _ in range(5)], axis=0
            )
            print_table(
                f"One-row requests a second from 8 clients; PyOD's IForest answers {theirs:,.0f}",
                ["model", "likely", "ratio"],
                [
                    [model, f"{rate:,.0f}", f"{rate / theirs:.1f}x"]
                    for model, rate in zip(
                        ["the same columns", "by host and time"], ours, strict=True
                    )
                ],
            )
            kinds = {
                "/health": cycle([request("/health")]),
                "one row": cycle(plain),
                "one row, by host and time": cycle(scores),
                "one list": unseen_lists([f"{number:03}" for number in range(1, 501)]),
                "a list that was given before": cycle(lists),
            }
            print_table(
                "One client",
                ["client", "request", "p50", "p99", "against /health"],
                latency_rows(server.port, kinds),
            )
            large = request("/models/ops/score", {"rows": rows * 60})
            print_table(
                f"One-row requests while one of {60 * len(rows):,} rows runs",
                ["the large one", "small ones meanwhile", "their p50", "their p99"],
                [beside_a_large_request(server.port, scores, large)],
            )
            print_table(
                "50,000 mixed requests from 32 clients, while both models are replaced",
                ["a second", "p50", "p99", "replacements", "wrong", "MB after each 10,000"],
                [under_load(server, folder, rows)],
            )
