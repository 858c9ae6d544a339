"""Every route of a real server gives what Python gives, and refuses bad input with its cause."""

import gzip
import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

import likely
from likely.server.settings import MAX_BODY_BYTES, MAX_IDS, MAX_ROWS


def rows_of(reply):
    assert reply.status_code == 200, reply.text
    return json.loads(reply.text, parse_constant=pytest.fail)["rows"]


def as_json(frame):
    return json.loads(frame.write_json())


@pytest.fixture(scope="module")
def client(demo, in_process):
    with in_process(*(demo / f"{name}.likely" for name in ("ops", "parts", "shop"))) as client:
        yield client


@pytest.fixture(scope="module")
def ops(demo):
    return likely.load(demo / "ops.likely")


@pytest.fixture(scope="module")
def shop(demo):
    return likely.load(demo / "shop.likely")


@pytest.fixture(scope="module")
def today(demo):
    return pl.read_csv(demo / "today.csv").to_dicts()


def test_score_gives_what_annotate_gives_for_json_and_for_csv(client, ops, today, demo):
    expected = as_json(ops.annotate(today))
    assert any(row["reason"] for row in expected)
    assert rows_of(client.post("/models/ops/score", json={"rows": today})) == expected
    csv = (demo / "today.csv").read_bytes()
    for headers in ({"content-type": "text/csv"}, {}):
        assert rows_of(client.post("/models/ops/score", content=csv, headers=headers)) == expected


def test_a_row_alone_scores_as_it_does_among_others(client, ops, today):
    among = ops.annotate(today).with_row_index().sort("anomaly_score").row(-1, named=True)
    [alone] = rows_of(client.post("/models/ops/score", json={"rows": [today[among["index"]]]}))
    assert alone["anomaly_score"] == pytest.approx(among["anomaly_score"], rel=1e-9)
    assert (alone["is_anomaly"], alone["reason"]) == (True, among["reason"])


def test_a_missing_key_a_new_host_and_odd_numbers_are_answered_in_valid_json(client, today):
    lacking = {key: value for key, value in today[0].items() if key != "mem_pct"}
    blank = dict.fromkeys(today[0])
    rows = [today[0] | {"host": "new"}, today[0] | {"cpu_pct": float("inf")}, blank]
    new, infinite, empty = rows_of(
        client.post("/models/ops/score", content=json.dumps({"rows": rows}))
    )
    assert new["note"] and infinite["is_anomaly"]
    assert empty["note"] and not empty["is_anomaly"]
    assert (
        "mem_pct" in rows_of(client.post("/models/ops/score", json={"rows": [lacking]}))[0]["note"]
    )
    assert rows_of(client.post("/models/ops/score", json={"rows": []})) == []


def test_lists_are_those_of_python(client, shop):
    path, where = "/models/shop/recommend", "in_stock and price < 50"
    asked = {"n": 5, "where": where, "exclude": ["0451", "0977"]}
    for user in ("007", "nobody"):
        reply = client.get(path, params={"user": user} | asked)
        assert rows_of(reply) == as_json(shop.recommend(user, **asked))
    for rated in ({"0451": 5, "0977": 2}, ["0451"]):
        reply = client.post(path, json={"rated": rated} | asked)
        assert rows_of(reply) == as_json(shop.recommend_for(rated, **asked))
    reply = client.post(path, json={"users": ["007", "008"], "repeat": True})
    assert rows_of(reply) == as_json(shop.recommend(["007", "008"], repeat=True))
    reply = client.get("/models/shop/similar", params={"item": "0451"} | asked)
    assert rows_of(reply) == as_json(shop.similar_items("0451", **asked))


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("cart=0451&cart=0977", {"cart": ["0451", "0977"]}),
        ("repeat=only", {"repeat": "only"}),
        ("at_most=category=1", {"at_most": {"category": 1}}),
    ],
)
def test_the_options_of_a_list_have_the_names_that_python_has(client, shop, query, options):
    path, expected = "/models/shop/recommend", as_json(shop.recommend("007", **options))
    assert expected != as_json(shop.recommend("007")) and all(row["why"] for row in expected)
    assert rows_of(client.get(f"{path}?user=007&{query}")) == expected
    assert rows_of(client.post(path, json={"user": "007"} | options)) == expected


def test_a_cart_without_a_user_is_a_visitors(client, shop):
    expected = as_json(shop.recommend_for(["0451", "0977"]))
    assert rows_of(client.get("/models/shop/recommend?cart=0451&cart=0977")) == expected
    assert (
        rows_of(client.post("/models/shop/recommend", json={"cart": ["0451", "0977"]})) == expected
    )


def test_predictions_are_those_of_python(client, shop):
    pairs = [{"user": "007", "item": "0451"}, {"user": "007", "item": "zz"}]
    expected = as_json(shop.annotate(pairs))
    assert rows_of(client.post("/models/shop/predict", json={"rows": pairs})) == expected
    assert (
        rows_of(client.post("/models/shop/predict", content="user,item\n007,0451\n007,zz\n"))
        == expected
    )


def test_what_was_skipped_is_said_in_the_reply(client):
    reply = client.post("/models/shop/recommend", json={"rated": {"0451": 5, "zz": 4}})
    assert "zz" in reply.json()["notes"][0]
    assert list(client.get("/models/shop/recommend?user=007").json()) == ["rows"]


WIDE = ",".join(f"c{number}" for number in range(5000))


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("nothing/score", "{}", 404, "ops, parts or shop"),
        ("shop/score", "{}", 404, "Use recommend"),
        ("ops/score", '{"rows": [', 400, "not valid JSON"),
        ("ops/score", "[" * 100_000, 400, "not valid JSON"),
        ("ops/score", "", 422, "is empty"),
        ("ops/score", '{"rows": "today.csv"}', 422, "no list of rows"),
        ("ops/score", '{"rows": [{"cpu_pct": "high"}]}', 422, '"high" in column cpu_pct'),
        ("ops/score", '{"rows": [{"timestamp": "soon"}]}', 422, "not a date"),
        ("ops/score", "host,cpu_pct\nweb-01,5\n", 422, "no column"),
        ("ops/score", gzip.compress(b"a,b\n" * 10**6, mtime=0), 422, "not a table"),
        ("ops/score?decimal=x", "a\n1\n", 422, "decimal"),
        ("ops/score", json.dumps({"rows": [{}] * (MAX_ROWS + 1)}), 413, "50,000 rows"),
        ("ops/score", "a\n" + "1\n" * (MAX_ROWS + 1), 413, "50,000 rows"),
        ("ops/score", WIDE + "\n1,2" * 1000, 413, "cells"),
        ("shop/recommend", None, 422, "user is missing"),
        ("shop/recommend?user=007&n=-1", None, 422, "0 to 1,000"),
        ("shop/recommend?user=007&n=1001", None, 422, "0 to 1,000"),
        ("shop/recommend?user=007&wher=in_stock", None, 422, 'no parameter "wher"'),
        ("shop/recommend?user=007&user=008", None, 422, "more than once"),
        ("shop/recommend?user=%ff", None, 422, "UTF-8"),
        ("shop/recommend?user=007&where=cost<5", None, 422, "no column cost"),
        ("shop/recommend?user=007&where=item in (select 1)", None, 422, "subqueries"),
        ("shop/recommend?user=007&repeat=often", None, 422, '"only"'),
        ("shop/recommend?user=007&at_most=2", None, 422, "at_most=category=2"),
        ("shop/recommend?user=007&at_most=colour=2", None, 422, "colour"),
        ("shop/recommend?user=007&new_share=nan", None, 422, "from 0 to 1"),
        ("shop/recommend", "{}", 422, "Give either"),
        ("shop/recommend", '{"rated": "items.csv"}', 422, "not a list"),
        ("shop/recommend", '{"rated": {"0451": 11}}', 422, "rating from 1 to 5"),
        ("shop/recommend", json.dumps({"rated": ["0451"] * (MAX_IDS + 1)}), 413, "limit"),
        ("shop/recommend", json.dumps({"users": ["007"] * 51, "n": 1000}), 413, "limit"),
        ("shop/similar?item=zz", None, 422, "no item zz"),
        ("shop/predict", '{"rows": [{"user": "007"}]}', 422, "item"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_a_4xx_that_names_the_cause(client, path, body, status, cause):
    reply = client.request("GET" if body is None else "POST", f"/models/{path}", content=body)
    assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text


def test_a_body_past_the_limit_is_refused_before_it_is_sent_or_as_it_comes(client):
    with socket.create_connection((client.base_url.host, client.base_url.port), 10) as connection:
        head = f"POST /models/ops/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: {10**12}"
        connection.sendall(f"{head}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(4096)
    chunks = iter([b"x" * 2**20] * (MAX_BODY_BYTES // 2**20) + [b"x"])
    assert client.post("/models/ops/score", content=chunks).status_code == 413


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost", 200), ("[::1]:80", 200), ("shop.example", 400), ("127.0.0.1.example:80", 400)],
)
def test_on_loopback_the_host_header_must_name_this_machine(client, host, status):
    assert client.get("/models", headers={"host": host}).status_code == status


@pytest.fixture(scope="module")
def writable(demo, in_process, tmp_path_factory):
    folder = tmp_path_factory.mktemp("writable")
    paths = (shutil.copy(demo / f"{name}.likely", folder) for name in ("ops", "parts", "shop"))
    with in_process(*paths, writable=True) as client:
        yield client


def test_the_description_has_each_models_columns_and_examples_that_work(writable):
    listed = {row["name"]: row for row in rows_of(writable.get("/models"))}
    assert listed["shop"]["kind"] == "recommend" and "cpu_pct" in listed["ops"]["columns"]
    paths = writable.get("/openapi.json").json()["paths"]
    assert "mass_g" in json.dumps(paths["/models/parts/score"]["post"]["requestBody"])
    assert "title" in json.dumps(paths["/models/shop/similar"]["get"]["responses"])
    posts = {path: methods["post"] for path, methods in paths.items() if "post" in methods}
    assert len(posts) == 7
    for path, post in posts.items():
        for kind, content in post["requestBody"]["content"].items():
            body = content["example"] if kind == "text/csv" else json.dumps(content["example"])
            reply = writable.post(path, content=body, headers={"content-type": kind})
            assert reply.json().get("accepted") or rows_of(reply)


def test_the_description_names_no_person_and_no_folder(tmp_path, demo, in_process):
    (folder := tmp_path / "secret-client").mkdir()
    person = pl.format("secret-{}@example.org", pl.int_range(pl.len()) % 5)
    tables = {"ratings.csv": "user", "parts.csv": "line"}
    for name, column in tables.items():
        rows = pl.read_csv(demo / name, n_rows=300).with_columns(person.alias(column))
        (folder / name).write_text(rows.write_csv() + "," * (rows.width - 1) + "\n")
    likely.Recommender("popular").fit(folder / "ratings.csv").save(folder / "shop.likely")
    detector = likely.AnomalyDetector(by="line", ignore=["serial", "result"])
    detector.fit(folder / "parts.csv").save(folder / "parts.likely")
    with in_process(folder / "shop.likely", folder / "parts.likely", writable=True) as client:
        for path in ("/models", "/openapi.json"):
            reply = client.get(path)
            assert reply.status_code == 200 and "secret" not in reply.text, reply.text


def test_metrics_count_the_work_and_hold_no_users_data(client, ops, today):
    def read():
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    before = read()
    client.post("/models/ops/score", json={"rows": today})
    for path in ("shop/recommend?user=007", "shop/recommend?user=secret", "secret/recommend"):
        client.get(f"/models/{path}")
    after = read()
    grown = {key: value - before.get(key, 0) for key, value in after.items()}
    assert grown["likely_rows_scored_total", "ops"] == len(today)
    assert grown["likely_rows_flagged_total", "ops"] == ops.is_anomaly(today).sum()
    assert (grown["likely_lists_total", "shop"], grown["likely_fallback_lists_total", "shop"]) == (
        2,
        1,
    )
    assert grown["likely_requests_total", "shop", "recommend", "200"] == 2
    assert grown["likely_request_seconds_count", "ops", "score"] == 1
    assert (
        0 < after["likely_flagged_share", "ops"] < 1 and after["likely_fallback_share", "shop"] > 0
    )
    assert after["likely_model_age_seconds", "ops"] > 0
    assert "secret" not in repr(after)


def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_description(
    writable, tmp_path
):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{writable.base_url}/openapi.json",
    ]
    options = "--seed 1 --max-examples 60 --phases examples,coverage,fuzzing --checks "
    options += "not_a_server_error,status_code_conformance,response_schema_conformance"
    done = subprocess.run(
        [*command, *options.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-4000:]
