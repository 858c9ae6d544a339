"""A writable server: how fast it takes events, what that costs a list, and whether it grows."""

import multiprocessing
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
import psutil

import likely
from benchmarks.measure import duration, print_table
from benchmarks.serving import Server, per_second, request, send, serving, unseen_lists
from likely.server.writes.journal import journal_path
from likely.server.writes.replica import history_folder

USERS, ITEMS, HISTORY = 50_000, 5_000, 300_000
BATCH, BATCH_RATE = 1000, 20_000  # events in a request, and in a second
CLIENTS = 32
_START, _DAYS = datetime(2025, 1, 1), 120
_LOAD_SECONDS = 4
_EVENTS = "/models/shop/events"


def _purchases(count: int, users: range, seed: int) -> pl.DataFrame:
    chance = np.random.default_rng(seed)
    buyers = chance.integers(users.start, users.stop, count)
    items = (buyers % 20 * 250 + chance.zipf(1.3, count)) % ITEMS  # twenty tastes
    return pl.select(
        user=pl.format("u{}", pl.Series(buyers)),
        item=pl.format("i{}", pl.Series(items)),
        quantity=1,
    )


def _history() -> pl.DataFrame:
    seconds = pl.int_range(HISTORY) * (_DAYS * 86_400 // HISTORY)
    return _purchases(HISTORY, range(USERS), 0).with_columns(
        time=_START + pl.duration(seconds=seconds)
    )


class _Writes:
    """Requests with keys of their own, as a careful client sends them."""

    def __init__(self) -> None:
        self._made = 0

    def __call__(self, count: int, size: int, users: range = range(USERS)) -> list[bytes]:
        self._made += 1
        now = (_START + timedelta(days=_DAYS, seconds=self._made)).isoformat()
        events = _purchases(count * size, users, self._made).with_columns(time=pl.lit(now))
        return [
            request(_EVENTS, {"rows": part.to_dicts()}, key=f"{self._made}-{number}")
            for number, part in enumerate(events.iter_slices(size))
        ]


def _paced(port: int, requests: Sequence[bytes], rate: float) -> float:
    """Sends at this rate over several connections, and gives the rate that was acknowledged."""
    lines = [socket.create_connection(("127.0.0.1", port)) for _ in range(CLIENTS)]
    start = time.perf_counter()

    def take_reply(line: socket.socket) -> None:
        reply = line.recv(4096)
        while not reply.endswith(b"}"):
            reply += line.recv(4096)
        if b" 200 " not in reply[:20]:
            raise RuntimeError(reply.decode())

    for number, text in enumerate(requests):
        time.sleep(max(0, start + number / rate - time.perf_counter()))
        if number >= CLIENTS:
            take_reply(lines[number % CLIENTS])
        lines[number % CLIENTS].sendall(text)
    for line in lines:
        take_reply(line)
        line.close()
    return len(requests) / (time.perf_counter() - start)


def _lists_under_load(port: int, writes: _Writes, health: float) -> Iterator[list[str]]:
    readers = range(1000)
    lists = unseen_lists([f"u{user}" for user in readers])
    idle = np.quantile(send(port, [*islice(lists, 5000)]), [0.5, 0.99])
    yield ["none", "", *map(duration, idle), ""]
    loads = {
        "one event each": (1, health / 4),
        f"{BATCH:,} events each": (BATCH, BATCH_RATE / BATCH),
    }
    buyers = {"other users": range(readers.stop, USERS), "any user": range(USERS)}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer:
        writer.submit(_paced, port, [request("/health")] * CLIENTS, 1000).result()
        for name, (size, rate) in loads.items():
            for whose, users in buyers.items():
                requests = writes(int(rate * _LOAD_SECONDS), size, users)
                load, seconds = writer.submit(_paced, port, requests, rate), []
                while not load.done():
                    seconds.append(send(port, [*islice(lists, 200)]))
                usual, worst = np.quantile(np.hstack(seconds), [0.5, 0.99])
                times = duration(usual), duration(worst), f"{worst / idle[1]:.1f}x"
                yield [f"{name}, of {whose}", f"{load.result() * size:,.0f}", *times]


def _megabytes(*paths: Path) -> str:
    return f"{sum(path.stat().st_size for path in paths if path.is_file()) / 2**20:.1f}"


def _growth(server: Server, model: Path, writes: _Writes, steps: int = 5) -> Iterator[list[str]]:
    journal, each = journal_path(model), 200_000
    for step in range(1, steps + 1):
        requests, start = writes(each // BATCH, BATCH), time.perf_counter()
        send(server.port, [*requests], clients=4)
        send(server.port, [request("/models/shop/similar?item=i1")])  # waits until all count
        rate = each / (time.perf_counter() - start)
        yield [
            f"{step * each:,}",
            f"{rate:,.0f}",
            f"{psutil.Process(server.process.pid).memory_info().rss / 2**20:.0f}",
            _megabytes(*journal.parent.glob(f"{journal.name}*")),
            _megabytes(*history_folder(model).glob("*.parquet")),
            _megabytes(model),
        ]


def main() -> None:
    fitted, writes = likely.Recommender().fit(_history()), _Writes()
    with tempfile.TemporaryDirectory() as name:
        fitted.save(model := Path(name, "shop.likely"))
        with serving(model, "--writable") as server:
            port, checks = server.port, [request("/health")] * 5000
            send(port, [*writes(2, BATCH), request("/models/shop/similar?item=i1")])
            rates = [
                [per_second(port, load, CLIENTS) for load in (checks, writes(5000, 1))]
                for _ in range(3)
            ]
            health, single = np.max(rates, axis=0)
            print_table(
                f"Requests a second from {CLIENTS} clients; each write is durable and has a key",
                ["/health", "one event", "share"],
                [[f"{health:,.0f}", f"{single:,.0f}", f"{single / health:.2f}"]],
            )
            print_table(
                "One client's lists, while others write at a steady rate",
                ["writes", "events a second", "p50", "p99", "against idle"],
                _lists_under_load(port, writes, health),
            )
        (second := Path(name, "second")).mkdir()
        fitted.save(model := second / "shop.likely")
        with serving(model, "--writable") as server:
            print_table(
                f"A million events in batches of {BATCH:,}, until lists count them; sizes in MB",
                ["events", "a second", "memory", "journal", "kept events", "model"],
                _growth(server, model, writes),
            )
