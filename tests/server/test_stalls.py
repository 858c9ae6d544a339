"""A client that stalls, at whatever point, does not keep its connection."""

import json
import socket
import time

import pytest

from likely.server import settings

HEAD = "POST /models/parts/score HTTP/1.1\r\nHost: localhost\r\n"
SECONDS = 0.2


@pytest.fixture(scope="module")
def client(demo, in_process):
    with in_process(demo / "parts.likely") as client:
        yield client


@pytest.fixture
def connection(client, monkeypatch):
    monkeypatch.setattr(settings, "STALL_SECONDS", SECONDS)
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.settimeout(20)
        connection.connect((client.base_url.host, client.base_url.port))
        yield connection


@pytest.mark.parametrize(
    ("sent", "statuses"),
    [
        ("", []),
        ("\r\n", []),
        ("POST /mod", ["408"]),
        (HEAD, ["408"]),
        (f'{HEAD}Content-Length: 20\r\n\r\n{{"rows"', ["408"]),
        (f"{HEAD}Content-Length: 100000\r\n\r\n" + "a" * 50_000, ["408"]),
        (f"{HEAD}Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n", ["408"]),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_request_that_stops_halfway_is_timed_out(connection, sent, statuses):
    connection.sendall(sent.encode())
    assert connection.makefile().read().split(" ")[1:2] == statuses


def test_a_trickle_of_bytes_does_not_hold_a_connection(connection):
    connection.sendall(HEAD.encode())
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            connection.sendall(b"a")
            time.sleep(SECONDS / 10)


def test_an_idle_connection_outlasts_a_load_balancers_minute(connection, client):
    assert settings.KEEP_ALIVE_SECONDS > 60
    for _ in range(2):
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        time.sleep(2 * SECONDS)
        assert b"ready" in connection.recv(4096)


def test_a_client_that_takes_no_reply_is_dropped(connection, client, monkeypatch):
    row = client.slots["parts"].served.example | {"carried": "x" * 7_000_000}
    body = json.dumps({"rows": [row]})
    monkeypatch.setattr(settings, "STALL_SECONDS", 20)
    connection.sendall(f"{HEAD}Content-Length: {len(body)}\r\n\r\n{body[:-1]}".encode())
    monkeypatch.setattr(settings, "STALL_SECONDS", SECONDS)
    connection.sendall(b"}")
    assert b" 200 " in connection.recv(20)
    time.sleep(5 * SECONDS)
    assert len(connection.makefile("rb").read()) < len(body)
