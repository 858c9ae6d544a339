"""A writable server is killed again and again while clients read and write. What is left?"""

import http.client
import json
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

import likely
from benchmarks.measure import print_table
from benchmarks.serving import serving
from likely.cli.demo_data import sample_tables
from likely.server.writes.recommender.export import exported_events

_ROUTES = "/models/shop"
_ERASURES = 0.02  # of one client's turns; each folds the journal, so kills fall within folds too


class Outcome(NamedTuple):
    acknowledged: int
    sent_again: int
    lost: int
    doubled: int
    stale_lists: int  # that did not count the client's own last write
    lists: int
    different_lists: int  # from those of the same events given to `update`


class _Shoppers:
    """Each buys the first item of a list, and sends a write again until it is acknowledged."""

    def __init__(self, users: list[str], day: str) -> None:
        self.port, self.stop = 0, threading.Event()
        self.bought, self.stale, self.sent_again = list[tuple[str, str]](), list[str](), list[str]()
        self._users, self._day = users, day

    def call(self, method: str, path: str, body: Any = None, key: str = "") -> Any:
        """On a new connection, so that either worker may answer."""
        headers = {"Idempotency-Key": key} if key else {}
        for attempt in range(100_000):
            try:
                with closing(http.client.HTTPConnection("127.0.0.1", self.port, 120)) as server:
                    server.request(method, _ROUTES + path, body and json.dumps(body), headers)
                    reply = server.getresponse()
                    status, text = reply.status, reply.read()
            except (OSError, http.client.HTTPException):
                time.sleep(0.05)
                continue
            if status != 200:
                raise RuntimeError(f"{method} {path}: {status} {text.decode()}")
            if key and attempt:
                self.sent_again.append(key)
            return json.loads(text)
        raise TimeoutError("The server did not come back.")

    def items_for(self, user: str) -> list[str]:
        return [row["item"] for row in self.call("GET", f"/recommend?user={user}")["rows"]]

    def shop(self, client: int, clients: int) -> None:
        chance, turn = random.Random(client), 0
        while not self.stop.is_set():
            user, turn = chance.choice(self._users[client::clients]), turn + 1
            for item in self.items_for(user)[:1]:
                event = {"user": user, "item": item, "quantity": 1, "date": self._day}
                self.call("POST", "/events", {"rows": [event]}, f"{client}-{turn}")
                self.bought.append((user, item))
                if item in self.items_for(user):
                    self.stale.append(user)
            if client == 0 and (turn == 1 or chance.random() < _ERASURES):
                self.call("DELETE", f"/users/nobody-{turn}")


def kill_run(model: Path, day: str, kills: int, clients: int, seconds: float) -> Outcome:
    """`model` is shop.likely, of purchases that end on `day`. A server lives up to `seconds`."""
    expected = likely.load(model)
    users = expected.user_ids_.cast(str).to_list()
    shoppers, chance = _Shoppers(users, f"{day}T12:00:00"), random.Random(0)
    with ThreadPoolExecutor(clients) as pool:
        shopping = [pool.submit(shoppers.shop, client, clients) for client in range(clients)]
        for life in range(kills + 1):
            with serving(model, "--writable", "--workers", 2) as server:
                before, shoppers.port = len(shoppers.bought), server.port
                while len(shoppers.bought) < before + clients and not shopping[0].done():
                    time.sleep(0.01)
                if life < kills:
                    time.sleep(chance.uniform(0, seconds))
                    server.kill()
                    continue
                shoppers.stop.set()
                for client in shopping:
                    client.result()
                served = shoppers.call("POST", "/recommend", {"users": users})["rows"]
    sent, kept = (
        Counter(shoppers.bought),
        Counter(exported_events(model).select("user", "item").rows()),
    )
    events = pl.DataFrame(shoppers.bought, ["user", "item"], orient="row")
    expected.update(events.with_columns(quantity=1, date=pl.lit(f"{day}T12:00:00")))
    right = expected.recommend(users)
    different = {
        user
        for lists in (pl.DataFrame(served), likely.load(model).recommend(users))
        for user, *_ in set(right["user", "rank", "item"].rows())
        ^ set(lists["user", "rank", "item"].rows())
    }
    counts = sent.total(), len(shoppers.sent_again), (sent - kept).total(), (kept - sent).total()
    return Outcome(*counts, len(shoppers.stale), len(users), len(different))


def main() -> None:
    purchases = sample_tables()["purchases.csv"]
    with tempfile.TemporaryDirectory() as folder:
        likely.Recommender().fit(purchases).save(model := Path(folder, "shop.likely"))
        outcome = kill_run(
            model, str(purchases["date"].max())[:10], kills=20, clients=32, seconds=2
        )
    print_table(
        "Two workers and 32 clients; the server is killed 20 times",
        [name.replace("_", " ") for name in Outcome._fields],
        [[f"{count:,}" for count in outcome]],
    )
