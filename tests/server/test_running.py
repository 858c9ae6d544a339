"""A server's life: starting, tokens, replaced models, several workers, and stopping."""

import json
import re
import shutil
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import polars as pl
import psutil
import pytest

import likely
from benchmarks.serving import serving
from likely.cli import serve
from likely.server.settings import MAX_ROWS, Settings
from likely.server.writes.recommender.export import exported_events

get = partial(httpx.get, trust_env=False, timeout=60, verify=False)  # loading CAs takes 50 ms
post = partial(httpx.post, trust_env=False, timeout=60, verify=False)
TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def row(demo):
    return pl.read_csv(demo / "new_parts.csv").row(0, named=True)


def test_a_replaced_model_is_picked_up_and_a_damaged_one_is_not(
    parts, row, demo, in_process, caplog, wait_until
):
    other = likely.AnomalyDetector(ignore=["serial", "result"]).fit(demo / "parts.csv")
    old, new = (model.anomaly_score([row])[0] for model in (likely.load(parts), other))
    assert old != new
    seen, stop = [], threading.Event()

    def keep_asking(client):
        while not stop.is_set():
            reply = client.post("/models/parts/score", json={"rows": [row]})
            seen.append(reply.json()["rows"][0]["anomaly_score"])

    with in_process(parts) as client, ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking, client)
        try:
            wait_until(lambda: seen)
            parts.write_bytes(parts.read_bytes()[:-100])
            wait_until(lambda: "damaged" in caplog.text)
            parts.write_bytes((demo / "shop.likely").read_bytes())
            wait_until(lambda: "another kind" in caplog.text)
            assert set(seen) == {old}
            other.save(parts)
            wait_until(lambda: seen[-1] == new)
        finally:
            stop.set()
        asking.result()
        assert 'likely_model_reloads_total{model="parts"} 1' in client.get("/metrics").text
    assert seen == sorted(seen, key=[old, new].index)


@pytest.fixture(scope="module")
def guarded(demo, tmp_path_factory):
    """Two workers behind a token."""
    options = "--workers", 2, "--allow-host", "api.example"
    path = Path(shutil.copy(demo / "parts.likely", tmp_path_factory.mktemp("guarded")))
    with serving(path, *options, token=TOKEN) as server:
        server.model = path
        yield server
    assert server.process.returncode == 0


def test_a_token_guards_every_route_but_health_and_the_log_holds_no_users_data(guarded, row):
    for wrong in ("", TOKEN, f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
        for path in ("models", "metrics", "openapi.json", "models/parts/score"):
            reply = get(f"{guarded.url}/{path}", headers={"authorization": wrong})
            assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
    assert get(f"{guarded.url}/health").json() == {"status": "ready"}
    headers = {"authorization": f"Bearer {TOKEN}", "host": "api.example:443"}
    rows = [row | {"line": "secret"}], [row | {"mass_g": "secret"}]
    replies = [
        post(f"{guarded.url}/models/parts/score", json={"rows": r}, headers=headers) for r in rows
    ]
    assert [reply.status_code for reply in replies] == [200, 422]
    assert "secret" not in guarded.log() and TOKEN not in guarded.log()


def test_ids_that_are_numbers_come_as_text_with_every_digit(tmp_path, in_process):
    first = 2**53
    events = pl.DataFrame({"user": [0, 0, 1, 1, 1, 2], "item": [0, 1, 0, 1, 2, 3]}) + first
    likely.Recommender("popular").fit(events).save(path := tmp_path / "shop.likely")
    with in_process(path) as client:
        rows = client.get(f"/models/shop/recommend?user={first + 1}").json()["rows"]
        assert [(row["user"], row["item"]) for row in rows] == [(str(first + 1), str(first + 3))]
        pair = {"user": first + 1, "item": first + 3}
        [row] = client.post("/models/shop/predict", json={"rows": [pair]}).json()["rows"]
        assert row["user"] == str(first + 1)


@pytest.fixture(scope="module")
def single(demo, fitted_store, tmp_path_factory):
    """One process that takes writes. The test of SIGTERM ends it."""
    folder = tmp_path_factory.mktemp("single")
    fitted_store.save(shop := folder / "shop.likely")
    with serving(shop, shutil.copy(demo / "parts.likely", folder), "--writable") as server:
        server.model = shop
        yield server


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a running process's files")
def test_a_full_disk_is_a_503_that_harms_nothing_while_reads_go_on(single):
    def buy(item):
        body, key = {"rows": [{"user": "007", "item": item}]}, {"idempotency-key": item}
        return post(f"{single.url}/models/shop/events", json=body, headers=key).status_code

    def first_item():
        return get(f"{single.url}/models/shop/recommend?user=007").json()["rows"][0]["item"]

    assert buy(first := first_item()) == 200
    process, second = psutil.Process(single.process.pid), first_item()
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (4096, usual[1]))  # the log still fits
    stock = {"rows": [{"item": second, "price": 0.5}]}
    assert buy(second) == 503
    assert post(f"{single.url}/models/shop/items", json=stock).status_code == 503
    assert httpx.delete(f"{single.url}/models/shop/users/007", trust_env=False).status_code == 503
    assert first_item() == second != first
    process.rlimit(psutil.RLIMIT_FSIZE, usual)
    assert buy(second) == 200
    assert exported_events(single.model)["item"].to_list() == [first, second]
    assert "Writes are refused" in single.log()


def test_small_requests_are_answered_while_a_large_one_runs_and_sigterm_lets_it_finish(
    single, row, wait_until
):
    body = json.dumps({"rows": [row] * MAX_ROWS}).encode()
    head = f"POST /models/parts/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    server = single
    with socket.create_connection(("127.0.0.1", server.port), 60) as large:
        large.sendall(f"{head}\r\n\r\n".encode() + body[:-1])
        assert post(f"{server.url}/models/parts/score", json={"rows": [row]}).status_code == 200
        server.process.terminate()
        wait_until(lambda: not server.listens())
        large.sendall(body[-1:])
        reply = large.makefile("rb").read()
        assert len(json.loads(reply.partition(b"\r\n\r\n")[2])["rows"]) == MAX_ROWS
        assert server.process.wait(60) == 0


def test_workers_share_their_counts(guarded, row):
    headers = {"authorization": f"Bearer {TOKEN}"}

    def scored():
        text = get(f"{guarded.url}/metrics", headers=headers).text
        return float(re.search(r'likely_rows_scored_total{model="parts"} (.*)', text)[1])

    before = scored()
    for _ in range(20):
        reply = post(f"{guarded.url}/models/parts/score", json={"rows": [row]}, headers=headers)
        assert reply.status_code == 200
    assert scored() == before + 20


def has_counts(worker):
    """A worker opens its file of counts once it has loaded the models."""
    return [Path(file.path) for file in worker.open_files() if "counter_" in file.path]


def test_a_worker_that_cannot_start_waits_and_health_says_so(guarded, wait_until):
    def status():
        try:
            return get(f"{guarded.url}/health").json()["status"]
        except httpx.TransportError:  # the killed worker had taken the connection
            return None

    whole = guarded.model.read_bytes()
    wait_until(lambda: all(map(has_counts, guarded.workers())))
    guarded.model.write_bytes(whole[:-100])
    wait_until(lambda: guarded.log().count("Kept the old model") == 2)
    guarded.workers()[0].kill()
    wait_until(lambda: status() == "degraded")
    workers = guarded.workers()
    guarded.model.write_bytes(whole)
    wait_until(lambda: status() == "ready")
    assert guarded.workers() == workers
    assert guarded.log().count("died") == guarded.log().count("cannot start") == 1
    assert "Traceback" not in guarded.log()


def test_counts_whose_files_were_removed_are_an_error_and_not_zero(guarded, wait_until):
    wait_until(lambda: all(map(has_counts, guarded.workers())))
    for file in has_counts(guarded.workers()[0])[0].parent.glob("counter_*"):
        file.unlink()
    reply = get(f"{guarded.url}/metrics", headers={"authorization": f"Bearer {TOKEN}"})
    assert (reply.status_code, "removed" in reply.text) == (503, True)


@pytest.mark.parametrize(
    ("host", "token", "paths", "cause"),
    [
        ("0.0.0.0", "", ["a"], "needs a token"),
        ("", "", ["a"], "needs a token"),
        ("localhost.example", "", ["a"], "needs a token"),
        ("localhost", "short", ["a"], "16 or more"),
        ("localhost", "", ["old/a.likely", "new/a.likely"], "More than one model is named a"),
    ],
)
def test_unsafe_or_unclear_settings_are_refused(host, token, paths, cause):
    with pytest.raises(likely.LikelyError, match=cause):
        Settings(paths, host, token, [])


@pytest.mark.parametrize(
    ("host", "token", "allowed_hosts", "write_token"),
    [
        ("0.0.0.0", TOKEN, [], ""),
        ("0.0.0.0", TOKEN, [], TOKEN),
        ("localhost", TOKEN, [], ""),
        ("localhost", "", ["api.example"], ""),
        ("localhost", "", [], "short"),
    ],
)
def test_where_others_can_read_writes_need_a_token_of_their_own(
    host, token, allowed_hosts, write_token
):
    with pytest.raises(likely.LikelyError, match="LIKELY_WRITE_TOKEN"):
        Settings(["a"], host, token, allowed_hosts, writable=True, write_token=write_token)


def test_a_port_in_use_and_a_bad_model_get_a_message(parts, demo, likely_process):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = likely_process("serve", parts, "--port", taken.getsockname()[1])
    assert done.returncode == 2 and "in use" in done.stderr
    done = likely_process("serve", demo / "parts.csv", "--port", 0)
    assert done.returncode == 2 and "not a likely model" in done.stderr


def test_without_the_extra_the_command_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(serve, "find_spec", lambda name: None)
    with pytest.raises(likely.LikelyError, match=r"pip install .*\[serve\]"):
        serve.serve([])
