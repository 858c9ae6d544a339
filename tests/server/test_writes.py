"""Events, items and erasures over HTTP count as they do in Python, once, and on every worker."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import likely
from likely.server.writes.recommender.export import exported_events

EVENTS, ITEMS = "/models/shop/events", "/models/shop/items"
TOKEN, WRITE_TOKEN = "0123456789abcdef", "fedcba9876543210"


def listed(client, user, **options):
    reply = client.get("/models/shop/recommend", params={"user": user} | options)
    assert reply.status_code == 200, reply.text
    return reply.json()["rows"]


def as_json(frame):
    return json.loads(frame.write_json())


def post(client, path, *rows, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return client.post(path, json={"rows": rows}, headers=headers)


@pytest.fixture
def workers(store, in_process):
    with in_process(store, writable=True) as first, in_process(store, writable=True) as second:
        yield first, second


@pytest.fixture(scope="module")
def ratings(demo, tmp_path_factory, in_process):
    """A server of the demo's ratings, for the tests whose writes are all refused."""
    path = shutil.copy(demo / "shop.likely", tmp_path_factory.mktemp("ratings"))
    with in_process(path, writable=True) as client:
        yield client
        assert client.slots["shop"].journal.head() == 0


def test_without_writable_nothing_is_taken_and_no_file_is_made(store, in_process):
    with in_process(store) as client:
        replies = [post(client, EVENTS), post(client, ITEMS), client.delete("/models/shop/users/7")]
        assert "/events" not in client.get("/openapi.json").text
    assert {(r.status_code, "--writable" in r.text) for r in replies} == {(403, True)}
    assert list(store.parent.iterdir()) == [store]


def test_a_write_counts_in_the_next_answer_of_every_worker_as_it_does_in_update(store, workers):
    expected = likely.load(store)
    for turn, user in enumerate(["007", "newcomer", "007", "008"]):
        writer, reader = workers[turn % 2], workers[1 - turn % 2]
        event = {"user": user, "item": listed(reader, user)[0]["item"], "quantity": 2}
        assert post(writer, EVENTS, event).json() == {"accepted": 1}
        expected.update([event])
        for client in (reader, writer):
            for anyone in (user, "009", "stranger"):
                assert listed(client, anyone) == as_json(expected.recommend(anyone))
    csv = "user,item,quantity,date\n007,0451,1,2025-03-02\n010,brand-new,3,2025-03-02\n"
    assert workers[0].post(EVENTS, content=csv).json()["accepted"] == 2
    (table := store.with_name("more.csv")).write_text(csv)
    similar = workers[1].get("/models/shop/similar?item=brand-new").json()["rows"]
    assert similar == as_json(expected.update(table).similar_items("brand-new"))


def test_under_a_stream_of_writes_a_list_still_counts_its_users_own(store, workers):
    writer, reader = workers
    for turn in range(40):
        user = f"{turn % 8 + 1:03}"
        item = listed(reader, user)[0]["item"]
        post(writer, EVENTS, {"user": user, "item": item})
        assert item not in [row["item"] for row in listed(reader, user)]
        post(writer, EVENTS, {"user": "someone-else", "item": item})


def test_a_write_that_is_sent_again_counts_once_also_after_a_restart(store, in_process):
    event = {"user": "007", "item": "0451"}
    with in_process(store, writable=True) as client, ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda _: post(client, EVENTS, event, idempotency_key="a"), range(8))
        )
        assert [reply.json() for reply in replies] == [{"accepted": 1}] * 8
        assert sum("idempotent-replayed" in reply.headers for reply in replies) == 7
        other = post(client, EVENTS, event | {"quantity": 2}, idempotency_key="a")
        assert (other.status_code, "another request" in other.text) == (422, True)
    with in_process(store, writable=True) as client:
        assert "idempotent-replayed" in post(client, EVENTS, event, idempotency_key="a").headers
        assert exported_events(store).height == 1
        post(client, EVENTS, event)
        assert exported_events(store).height == 2


def test_a_batch_counts_alike_as_json_and_as_csv(store, purchases, in_process):
    batch = purchases.head(300)
    with in_process(store, writable=True) as client:
        for body in (f'{{"rows":{batch.write_json()}}}', batch.write_csv()):
            assert client.post(EVENTS, content=body).json() == {"accepted": 300}
    assert exported_events(store).equals(batch.vstack(batch))


def test_a_clean_stop_leaves_every_write_in_the_models_file(store, in_process):
    event = {"user": "007", "item": "0451", "quantity": 3}
    expected = likely.load(store).update([event])
    with in_process(store, writable=True) as client:
        post(client, EVENTS, event)
    assert likely.load(store).recommend(repeat=True).equals(expected.recommend(repeat=True))


GOOD = {"user": "007", "item": "0451", "rating": 5}


@pytest.mark.parametrize(
    ("path", "bad", "cause"),
    [
        (EVENTS, GOOD | {"user": None}, "row 1: user is blank"),
        (EVENTS, GOOD | {"item": ""}, "row 1: item is blank"),
        (EVENTS, GOOD | {"rating": "high"}, '"high" in column rating'),
        (EVENTS, GOOD | {"rating": 11}, "row 1: rating is not from 1 to 5"),
        (EVENTS, GOOD | {"rating": None}, "row 1: rating is blank"),
        (EVENTS, GOOD | {"date": "soon"}, "soon"),
        (EVENTS, GOOD | {"date": "2098-01-01T00:00:00"}, "row 1: date lies in the future"),
        (EVENTS, GOOD | {"user": ["007"]}, "row 1: user"),
        (EVENTS, GOOD | {"item": {"id": 1}}, "row 1: item"),
        (ITEMS, {"price": 3}, "row 1 has no item"),
        (ITEMS, {"item": None, "price": 3}, "row 1: item is missing"),
        (ITEMS, {"item": "null", "price": 3}, "blank item"),
        (ITEMS, {"item": "0403", "price": "dear"}, "dear"),
    ],
)
def test_a_bad_row_refuses_its_whole_request(ratings, path, bad, cause):
    good = GOOD if path == EVENTS else {"item": "0451", "in_stock": False}
    reply = post(ratings, path, good, bad)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text


def test_a_change_of_an_item_leaves_the_cells_that_it_does_not_name(workers):
    writer, reader = workers
    first, second = listed(reader, "007", where="in_stock")[:2]
    changes = {"item": first["item"], "in_stock": False}, {"item": second["item"], "price": 1.5}
    assert post(writer, ITEMS, *changes).json() == {"accepted": 2}
    for client in workers:
        rows = {row["item"]: row for row in listed(client, "007", n=1000)}
        assert (rows[first["item"]]["price"], rows[second["item"]]["price"]) == (
            first["price"],
            1.5,
        )
        in_stock = [row["item"] for row in listed(client, "007", n=1000, where="in_stock")]
        assert first["item"] not in in_stock and second["item"] in in_stock


def test_an_item_that_a_write_adds_gets_its_share_of_slots(store, in_process):
    new = [{"item": f"new-{number}", "title": "New", "category": "Tea"} for number in range(10)]
    expected = as_json(likely.load(store).update(items=new).recommend("007", new_share=0.5))
    with in_process(store, writable=True) as client:
        post(client, ITEMS, *new)
        assert listed(client, "007", new_share=0.5) == expected != listed(client, "007")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://shop.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:1", "host": "localhost:2"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"origin": "http://rebound.example", "host": "rebound.example"}, 400),
        ({"origin": "http://localhost:2", "host": "localhost:2"}, 200),
        ({"sec-fetch-site": "same-origin"}, 200),
    ],
)
def test_a_page_of_another_site_cannot_write(ratings, headers, status):
    rows = [] if status == 200 else [GOOD]
    headers |= {"content-type": "text/plain"}  # which a browser sends without asking first
    reply = ratings.post(EVENTS, content=json.dumps({"rows": rows}), headers=headers)
    assert reply.status_code == status


def test_a_readers_token_cannot_write(store, in_process):
    tokens = {"token": TOKEN, "write_token": WRITE_TOKEN}
    with in_process(store, host="0.0.0.0", writable=True, **tokens) as client:
        for token, status in {"": 401, "x" * 16: 401, TOKEN: 403, WRITE_TOKEN: 200}.items():
            assert exported_events(store).height == 0
            bearer = f"Bearer {token}".strip()
            replies = [
                client.delete("/models/shop/users/nobody", headers={"authorization": bearer}),
                post(client, ITEMS, {"item": "0451", "price": 1}, authorization=bearer),
                post(client, EVENTS, {"user": "007", "item": "0451"}, authorization=bearer),
            ]
            assert [reply.status_code for reply in replies] == [status] * 3
        assert client.get("/models", headers={"authorization": bearer}).status_code == 200
