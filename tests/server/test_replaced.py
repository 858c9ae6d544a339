"""A fit, an update or a crash in a fold neither loses a write nor doubles one."""

import json
import shutil
from datetime import timedelta

import polars as pl
import pytest

import likely
from likely.recommend.ledger import Ledger
from likely.server.requests import Asked
from likely.server.writes import journal, replica
from likely.server.writes.recommender import archive
from likely.server.writes.recommender.events import checked_write
from likely.server.writes.recommender.export import exported_events
from likely.server.writes.recommender.refit import lacking_events
from likely.server.writes.recommender.replica import RecommenderReplica, all_events

SECRET = "zofia.secret@example.org"


def asked(*rows):
    return Asked(b"", json.dumps({"rows": rows}, default=str).encode(), "application/json")


def write(shop, events):
    for event in events.to_dicts():
        shop.journal.append([checked_write(shop.ledger, asked(event), None)])


def held(model):
    """How much the model holds of each user and item."""
    pairs = Ledger(model).holdings(model.user_ids_)
    return dict(
        pairs.group_by(pair=pl.col("user") + "/" + pl.col("item")).agg(pl.sum("amount")).rows()
    )


def summed(*tables):
    pairs = pl.concat(tables).group_by(pair=pl.col("user") + "/" + pl.col("item"))
    return dict(pairs.agg(pl.sum("quantity")).rows())


def served(shop):
    shop.fold()
    assert held(shop.served.model) == held(likely.load(shop.path))
    return held(shop.served.model)


@pytest.fixture(scope="module")
def live(purchases):
    """Six events after the history: old pairs again, new pairs, and both of them twice."""
    again = purchases.sort("date").tail(2)
    events = pl.concat([again, again.with_columns(user=pl.lit("newcomer"))])[[0, 2, 1, 0, 2, 3]]
    hours = pl.duration(hours=pl.int_range(1, 7))
    return events.with_columns(date=purchases["date"].max() + hours)


@pytest.fixture(params=["dated", "undated", "textbook"])
def fit(request):
    options = {"dated": {}, "undated": {"time": ""}, "textbook": {"model": "popular"}}
    return lambda *tables: likely.Recommender(**options[request.param]).fit(pl.concat(tables))


@pytest.mark.parametrize(("taken", "restarts"), [(0, False), (3, False), (3, True), (6, True)])
def test_a_fit_is_given_just_the_events_that_came_since_its_data_was_taken(
    fit, purchases, live, tmp_path, taken, restarts
):
    fit(purchases).save(path := tmp_path / "shop.likely")
    write(shop := RecommenderReplica(path), live[:4])
    shop.fold()
    write(shop, live[4:])
    for _night in range(2):
        fit(purchases, live[:taken]).save(path)
        shop = RecommenderReplica(path) if restarts else shop
        assert served(shop) == summed(purchases, live)


def test_a_fit_on_a_sliding_window_doubles_nothing_and_gets_no_old_event_back(
    store, purchases, live
):
    late = live.with_columns(pl.col("date") + timedelta(days=1))
    old = live[:1].with_columns(date=purchases["date"].min(), user=pl.lit("long-ago"))
    write(shop := RecommenderReplica(store), pl.concat([old, live]))
    window = purchases.filter(pl.col("date") > purchases["date"].max() - timedelta(days=1))
    likely.Recommender().fit(pl.concat([window, live[:3]])).save(store)
    write(shop, late)
    assert served(shop) == summed(window, live, late)


def test_events_from_before_the_history_outlast_a_fit_on_the_same_data(store, purchases, live):
    older = live.with_columns(date=purchases["date"].min() - timedelta(days=3))
    write(shop := RecommenderReplica(store), older)
    likely.Recommender().fit(purchases).save(store)
    assert served(shop) == summed(purchases, older)


def test_a_view_does_not_stand_in_for_a_purchase_and_a_guest_counts_once(purchases, live, tmp_path):
    def fit(*tables):
        likely.Recommender().fit(pl.concat(tables)).save(tmp_path / "shop.likely")

    ordered = pl.format("{}-{}", "user", "date").alias("order"), pl.lit("purchase").alias("event")
    history, live = purchases.with_columns(ordered), live.with_columns(ordered)
    view, guest = (
        live[:1].with_columns(event=pl.lit("view")),
        live.with_columns(user=pl.lit(None, pl.String)),
    )
    fit(history)
    write(
        shop := RecommenderReplica(tmp_path / "shop.likely"),
        pl.concat([view, guest[1], live[3], guest[5]]),
    )
    shop.fold()
    fit(history, guest[1], live[3])
    kept = all_events(shop.journal, archive.Archive(replica.history_folder(shop.path)), 4)
    lacking = lacking_events(kept, shop.ledger, Ledger(likely.load(shop.path)))
    assert lacking["position"].to_list() == [1, 4]


def test_an_update_keeps_the_writes_that_came_while_it_ran_even_over_several_folds(
    store, purchases, live
):
    write(shop := RecommenderReplica(store), live[:1])
    shop.fold()
    nightly = likely.load(store).update(more := purchases.head(3))
    for number in range(1, 5):
        write(shop, live[number])
        shop.fold()
    write(shop, live[5])
    nightly.save(store)
    assert served(shop) == summed(purchases, more, live)


def test_the_export_and_the_old_table_make_the_next_fit(
    store, demo, live, likely_command, tmp_path
):
    (folder := tmp_path / "events").mkdir()
    history = pl.read_csv(demo / "purchases.csv", infer_schema=False).filter(pl.col("user") < "080")
    history.write_csv(folder / "history.csv")
    write(shop := RecommenderReplica(store), live[:2])
    shop.fold()
    write(shop, live[2:4])
    before = served(RecommenderReplica(store))
    done = likely_command("recommend", "export", store, "-o", folder / "live.csv")
    assert done.returncode == 0 and "4 events" in done.stderr, done.stderr
    assert held(likely.Recommender().fit(folder)) == before


def test_a_change_of_stock_holds_over_a_fit_until_the_catalogue_agrees(store, purchases, demo):
    items = pl.read_csv(demo / "items.csv", schema_overrides={"item": pl.String})

    def price_after_a_fit(listed_price):
        changed = pl.when(item="0451").then(listed_price).otherwise("price")
        catalogue = items.with_columns(price=changed)
        likely.Recommender("popular").fit(purchases, items=catalogue).save(store)
        shop.fold()
        return likely.load(store).recommend("nobody", among=["0451"])["price"][0]

    (shop := RecommenderReplica(store)).change_items(asked({"item": "0451", "price": 7.25}), None)
    assert [price_after_a_fit(price) for price in (99.0, 99.0, 7.25, 50.0)] == [7.25] * 3 + [50.0]


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (likely.Recommender, "save"),
        (replica.shutil, "copyfile"),
        (archive.Archive, "append"),
        (journal.Journal, "run_each"),
        (journal.Journal, "trim"),
    ],
)
def test_a_fold_that_is_cut_short_at_any_step_counts_each_write_once(
    store, purchases, live, monkeypatch, owner, step
):
    write(shop := RecommenderReplica(store), live[:2])
    shop.fold()
    write(shop, live[2:5])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(owner, step, lambda *arguments: 1 / 0)
        shop.fold()
    write(shop := RecommenderReplica(store), live[5])
    assert exported_events(store).select("user", "item").equals(live["user", "item"])
    assert served(shop) == summed(purchases, live)
    assert exported_events(store).height == live.height


def test_a_worker_that_slept_through_folds_catches_up(store, purchases, live):
    busy, asleep = RecommenderReplica(store), RecommenderReplica(store)
    for number in range(live.height):
        write(busy, live[number])
        busy.fold()
    assert busy.journal.run("SELECT count(*) FROM writes") == [(2,)]
    asleep.catch_up()
    assert held(asleep.served.model) == summed(purchases, live)


def test_a_damaged_file_is_not_written_over_and_no_write_is_lost_meanwhile(store, purchases, live):
    shop, whole = RecommenderReplica(store), store.read_bytes()
    store.write_bytes(whole[:-100])  # as in the middle of a copy
    write(shop, live)
    with pytest.raises(likely.LikelyError, match="damaged"):
        shop.fold()
    assert store.read_bytes() == whole[:-100]
    store.write_bytes(whole)
    assert served(shop) == summed(purchases, live)


def test_a_history_without_its_journal_is_refused_and_the_reverse_starts_afresh(
    store, purchases, live
):
    write(shop := RecommenderReplica(store), live)
    shop.fold()
    shutil.move(replica.history_folder(store), elsewhere := store.with_name("elsewhere"))
    assert served(RecommenderReplica(store)) == summed(purchases, live)
    assert exported_events(store).height == 0
    other = shutil.copy(store, store.with_name("other.likely"))
    shutil.move(elsewhere, replica.history_folder(other))
    with pytest.raises(likely.LikelyError, match="does not belong"):
        RecommenderReplica(other)


def traces(folder):
    """The files that hold the id, as bytes or once unpacked."""
    found = []
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        text = file.read_bytes().decode("latin-1")
        if file.suffix == ".parquet":
            text += pl.read_parquet(file).write_csv()
        elif file.suffix == ".likely" or file.name == "folded":
            text += " ".join(likely.load(file).user_ids_)
        found += [file.name] * (SECRET in text)
    return found


def test_a_forgotten_user_is_in_no_file_once_the_reply_is_sent(
    purchases, live, tmp_path, in_process
):
    hers = live.with_columns(user=pl.lit(SECRET))
    likely.Recommender().fit(pl.concat([purchases, hers])).save(path := tmp_path / "shop.likely")
    batch = pl.concat([hers, live]).write_json()
    with in_process(path, writable=True) as client, in_process(path, writable=True) as other:
        for turn in range(3):
            headers = {"idempotency-key": f"{SECRET}-{turn}"}
            client.post("/models/shop/events", content=f'{{"rows":{batch}}}', headers=headers)
            if turn < 2:
                client.slots["shop"].fold()
        assert {"shop.likely", "folded", "shop.likely.journal-wal"} < set(traces(tmp_path))
        assert client.delete(f"/models/shop/users/{SECRET}").status_code == 200
        assert traces(tmp_path) == []
        other.post("/models/shop/events", content=f'{{"rows":{batch}}}', headers=headers)
        rows = other.get("/models/shop/recommend", params={"user": SECRET}).json()["rows"]
        assert {row["source"] for row in rows} == {"popular"}
    assert traces(tmp_path) == []
    assert held(likely.load(path)) == summed(purchases, live, live, live)
    assert exported_events(path).height == 3 * live.height


def test_a_user_is_forgotten_under_any_spelling_that_a_list_takes(store):
    (shop := RecommenderReplica(store)).forget("007.0", None)
    assert "007" not in shop.served.model.user_ids_


def test_a_forgotten_user_stays_so_through_fits_and_updates_but_may_come_back(
    store, purchases, live
):
    shop, others = RecommenderReplica(store), purchases.filter(pl.col("user") != "007")
    backup = likely.load(store)
    shop.forget("007", None)
    returned = live[:1].with_columns(user=pl.lit("007"))
    for since in (returned.clear(), returned):
        write(shop, since)
        for replacement in (
            likely.Recommender().fit(purchases),
            likely.load(store).update(purchases.filter(user="007")),
            backup,
        ):
            replacement.save(store)
            assert served(shop) == summed(others, since)
