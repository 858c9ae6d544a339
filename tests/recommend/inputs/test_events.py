"""Orders, guests, kinds of event, fees and titles, as real exports give them."""

import re
import warnings

import numpy as np
import polars as pl
import pytest

import likely
from likely import LikelyError, LikelyWarning, Recommender
from likely.recommend.fit import read
from likely.recommend.inputs.events import GUEST
from likely.recommend.inputs.fees import find_fees
from likely.recommend.inputs.kinds import GOAL, INTEREST, NEGATIVE, Kinds
from likely.recommend.inputs.preparing import Stated, prepared

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")


def csv(tmp_path, text):
    (path := tmp_path / "events.csv").write_text(text.replace("\n    ", "\n").strip() + "\n")
    return path


def log(source, items=None, **options):
    """The events as (user, item, value, kind), and how they were read."""
    stated = Stated.of(Recommender(**options).get_params())
    events, origin, _ = prepared(read(source, stated), stated, items, None)
    users = [None if user == GUEST else events.user_ids[user] for user in events.users.tolist()]
    kinds = [origin.vocabulary.names[kind] for kind in events.kinds]
    rows = zip(users, events.item_ids.gather(events.items), events.values, kinds, strict=True)
    return list(rows), origin


def taken(source, **options):
    return {k: v for k, v in Recommender("popular", **options).fit(source).columns_.items() if v}


@pytest.fixture
def baskets():
    """10 customers with 10 baskets each, of 3 lines."""
    basket = np.repeat(np.arange(100), 3)
    return pl.DataFrame({"who": basket % 10, "basket_id": basket, "sku": np.arange(300) % 17})


@pytest.mark.parametrize("name", ["household_id", "card_no", "Email", "KundenID"])
def test_an_order_is_not_taken_for_the_user(baskets, name):
    assert taken(baskets.rename({"who": name})) == {
        "user": name,
        "item": "sku",
        "order": "basket_id",
    }


def test_baskets_stand_for_users_where_there_are_none(baskets):
    expected = {"user": "basket_id", "item": "sku", "order": "basket_id"}
    assert taken(baskets.rename({"who": "store_id"})) == expected
    assert taken(baskets.select("basket_id", "sku", customer_id=None)) == expected
    assert taken(baskets.drop("who"), order="basket_id") == expected


def test_orders_that_are_numbered_within_each_customer_stay_apart(baskets):
    rows = baskets.select("sku", user="who", order_number=pl.col("basket_id") // 10)
    assert log(rows)[1].census.orders == 100


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("transactionid", lambda k: pl.when(k % 20 == 0).then(k)),
        ("tracking", lambda k: 100_000 + k),
        ("helpful", lambda k: pl.when(k % 3 == 0).then(k % 5)),
        ("rating", lambda k: pl.when(k % 3 == 0).then(k % 5)),
        ("store", lambda k: k % 5 + 1),
        ("weight", lambda k: pl.col("sku") % 4 + 1),
        ("purchase_date", lambda k: (k + 19_000).cast(pl.Date)),
    ],
)
def test_ids_dates_and_mostly_blank_columns_are_never_the_rating(baskets, name, cells):
    rows = baskets.select("sku", cells(pl.int_range(300)).alias(name), user="basket_id")
    events, origin = log(rows)
    assert (origin.columns[2], origin.implicit, len(events)) == ("", True, 300)


def test_a_guessed_value_column_is_said(camps):
    with pytest.warns(LikelyWarning, match="Guessed that column note holds ratings"):
        Recommender("popular").fit(camps.rename({"rating": "note"}))


def test_a_blank_count_is_one_event():
    events, _ = log({"user": [1, 1, 2], "item": [*"abb"], "quantity": [2, None, 3]})
    assert [value for _, _, value, _ in events] == [2, 1, 3]


@pytest.mark.parametrize("no", [0, False, None])
def test_a_table_of_every_pair_marked_bought_or_not_is_purchases(no):
    grid = [(user, item) for user in range(8) for item in range(6)]
    yes = True if no is False else 1
    rows = [{"user": u, "item": i, "bought": yes if u % 6 == i else no} for u, i in grid]
    model = Recommender("popular").fit(rows)
    assert model.implicit_
    assert sorted(model.recommend(0)["item"]) == [1, 2, 3, 4, 5]


def test_guests_count_through_their_order_and_returns_are_named(tmp_path):
    events, origin = log(
        csv(
            tmp_path,
            """InvoiceNo,StockCode,Quantity,CustomerID
    1,a,2,17850.0
    1,b,1,17850.0
    2,a,1,
    C3,b,-1,17850.0
    ,c,1,
    4,c,1,13047.0""",
        )
    )
    assert events == [
        ("17850", "a", 2, "purchase"),
        ("17850", "b", 1, "purchase"),
        (None, "a", 1, "purchase"),
        ("17850", "b", -1, "return"),
        ("13047", "c", 1, "purchase"),
    ]
    assert (origin.census.orders, origin.census.guest_orders) == (4, 1)
    assert "1 row with a blank CustomerID" in origin.notes[0]


def test_null_for_most_users_is_no_customer(tmp_path):
    lines = (f"{s},{s if s < 20 else 'NULL'},{s % 7 + j}" for s in range(100) for j in range(3))
    _, origin = log(csv(tmp_path, "session_id,user_id,item_id\n" + "\n".join(lines)))
    assert origin.census.guest_orders == 80


@pytest.mark.parametrize(("item", "kind"), [("a", "return"), ("z", "purchase")])
def test_a_cancelled_invoice_without_quantities_is_a_return_if_it_takes_one_back(item, kind):
    rows = {"invoice": ["1", "2", "3", "C4"], "user": [1, 1, 2, 1], "item": ["a", "b", "a", item]}
    assert log(rows)[0][-1][3] == kind


@pytest.mark.parametrize(
    ("goals", "signs", "against"),
    [
        ("transaction", "view addtocart", ""),
        ("purchase", "view_item add_to_cart begin_checkout remove_from_cart", "refund"),
        ("buy", "pv cart fav compare", ""),
        ("like", "view", "dislike thumbsDown"),
        ("paid partially_refunded on_hold", "", "refunded voided"),
        ("click view", "", "hide"),
        ("1 2 3", "", ""),
    ],
)
def test_kinds_are_told_by_their_words(goals, signs, against):
    kinds = Kinds.of(f"{goals} {signs} {against}".split(), True, None, None)
    for role, names in ((GOAL, goals), (INTEREST, signs), (NEGATIVE, against)):
        assert kinds.named(role) == sorted(names.lower().split())


def test_stated_kinds_win_or_are_refused():
    rows = {"user": [1, 1, 2, 2], "item": [*"abab"], "behavior_type": [1, 4, 4, 5]}
    vocabulary = log(rows, goal=4, negative=["5"])[1].vocabulary
    assert vocabulary.roles == (INTEREST, GOAL, NEGATIVE)
    for options, cause in [
        ({"goal": "buy"}, "no event is of that kind. Choose from 1, 4 or 5"),
        ({"goal": "4", "negative": "4"}, "in both"),
        ({"goal": "4", "event": "", "rating": ""}, "Name it with event="),
    ]:
        with pytest.raises(LikelyError, match=cause):
            log(rows, **options)


def test_a_history_of_dislikes_alone_is_refused():
    with pytest.raises(LikelyError, match="Every event speaks against"):
        log({"user": [1, 2], "item": [1, 2], "event": ["dislike"] * 2})


def test_a_flag_marks_only_its_own_lines():
    rows = {"user": [1] * 3, "order": [7] * 3, "item": [*"abc"], "returned": [None, True, False]}
    assert [value for _, _, value, _ in log(rows)[0]] == [1, -1, 1]


def test_a_shopify_order_export_is_read_without_options(tmp_path):
    header = (
        "Name,Email,Financial Status,Paid at,Total,Discount Code,Created at,Lineitem quantity,"
        "Lineitem name,Lineitem price,Lineitem sku,Billing Name,Cancelled at,Id,Payment ID"
    )
    path = csv(
        tmp_path,
        f"""{header}
    #1001,a@x.org,paid,2025-01-02 10:05:00 -0500,30,,2025-01-02 10:00:00 -0500,1,Mug,10,M-1,Ann,,51,p1
    #1001,,,,,,,2,Tea,10,T-1,,,,
    #1002,b@x.org,refunded,2025-01-03 09:00:00 -0500,20,TEN,2025-01-03 09:00:00 -0500,1,Mug,10,M-1,Bo,,52,p2
    #1002,b@x.org,,,,,2025-01-03 09:00:00 -0500,1,Card,10,,,,,
    #1003,,paid,2025-01-04 09:00:00 -0500,10,,2025-01-04 09:00:00 -0500,1,Tea,10,T-1,,,53,p3""",  # noqa: E501
    )
    events, origin = log(path)
    assert origin.columns == (
        *("Email", "Lineitem sku", "Lineitem quantity", "Created at", "Name"),
        *("Financial Status", "Lineitem name"),
    )
    assert events == [
        ("a@x.org", "M-1", 1, "paid"),
        ("a@x.org", "T-1", 2, "paid"),
        ("b@x.org", "M-1", -1, "refunded"),
        ("b@x.org", "Card", -1, "refunded"),
        (None, "T-1", 1, "paid"),
    ]
    assert "@" not in Recommender().fit(path).summary()


@pytest.mark.parametrize(
    ("item", "title", "is_fee"),
    [
        ("POST", "POSTAGE", True),
        ("23444", "Next Day Carriage", True),
        ("CRUK", "CRUK Commission", True),
        ("M", "Manual", True),
        ("SHIPPING", None, True),
        ("10001", "Baby carriage", False),
        ("10002", "Owner's manual", False),
        ("10003", "Shipping box, small", False),
        ("PADS", "Pads to match all cushions", False),
        ("COFFEE", "Toffee coffee", False),
    ],
)
def test_fees_are_told_from_goods(item, title, is_fee):
    known = pl.int_range(10_000, 10_100, eager=True)
    assert find_fees(pl.Series([item]), pl.Series([title], dtype=pl.String), known) == [is_fee]


@pytest.fixture
def invoices():
    names = {"1": "Mug", "2": "Tea", "3": "Pot", "9": "Postage"}
    rows = [(user, item, names[item]) for user in range(9) for item in ("123"[user % 3], "9")]
    return pl.DataFrame([*rows, (0, "1", "damaged")], ["user", "item", "Description"], orient="row")


def test_fees_are_never_listed_and_titles_come_from_the_events(invoices):
    model = Recommender().fit(invoices)
    model.update([{"user": 50, "item": "9"}, {"user": 50, "item": "8", "Description": "Delivery"}])
    assert dict(model.recommend(99)["item", "Description"].rows()) == {
        "1": "Mug",
        "2": "Tea",
        "3": "Pot",
    }
    model.update(items=[{"item": "9", "Description": "Postage"}])
    assert "9" not in model.item_ids_
    assert "postage and fees, which nobody chooses: 9" in model.summary()
    assert sorted(Recommender(fees=[]).fit(invoices).item_ids_) == [*"1239"]
    assert sorted(Recommender(fees="3").fit(invoices).item_ids_) == [*"129"]


def test_a_customers_name_is_no_title(baskets):
    rows = baskets.select("sku", user="who", name=pl.format("Person {}", "who"))
    assert "name" not in Recommender().fit(rows).recommend(0).columns


def test_every_reading_note_is_kept(camps):
    table = likely.read_table(camps)
    table.notes += [f"Note {number}." for number in range(8)]
    summary = Recommender("popular").fit(table).summary()
    assert all(f"Note {number}." in summary for number in range(8))


def test_columns_that_were_left_out_are_not_saved_and_do_not_bind_later_files(tmp_path):
    lines = (f"{k},{k % 9},{k % 7},Person{k % 9},Town{k % 2},{k % 3}" for k in range(60))
    path = csv(tmp_path, "invoice,user,item,name,status,store\n" + "\n".join(lines))
    model = Recommender("popular").fit(path)
    model.save(tmp_path / "m.likely")
    assert not re.search(b"(?i)person|town", (tmp_path / "m.likely").read_bytes())
    model.update(csv(tmp_path, "invoice,user,item,name,status,store\nC7,007,1,x,y,web"))
    assert "007" in model.user_ids_


def test_no_user_is_named_in_the_summary(camps):
    people = {"user": ["u10", "u10", "u11"], "age": [30, 31, 40]}
    summary = Recommender().fit(camps, users=people).summary()
    assert "lacks 38 users" in summary
    assert not any(user in summary for user in camps["user"])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"customer_id": 1, "sku": 1, "helpful": 1}, "no column stars"),
        ({"basket_id": 1, "sku": 1, "stars": 1}, "no column customer_id"),
        ({"customer_name": "Ann", "sku": 1, "stars": 1}, "no column customer_id"),
        ({"customer_id": 1, "product_name": "Mug", "stars": 1}, "no column sku"),
    ],
)
def test_an_update_never_takes_another_column_for_the_fitted_one(baskets, row, cause):
    rows = baskets.select("sku", customer_id="who", stars=pl.col("basket_id") % 5 + 1)
    model = Recommender("popular").fit(rows)
    with pytest.raises(LikelyError, match=cause):
        model.update([row])
    before = model.predict(99, 1)
    assert model.update([{"user": 50, "product_id": 1, "rating": 5}]).predict(99, 1) > before


def test_an_update_says_what_it_did_not_take_and_what_it_adds(baskets):
    rows = baskets.select("sku", user="who", quantity=1)
    model = Recommender("popular").fit(rows, {"sku": range(17), "in_stock": [True] * 17})
    for change, words in [
        ({"interactions": [{"user": 1, "sku": 1, "clicks": 9}]}, "no quantity, and clicks was not"),
        ({"interactions": [{"user": 1, "sku": 70}]}, "Added 1 new item: 70"),
        ({"interactions": [{"user": 1, "sku": 2, "event": "dislike"}]}, '"dislike" as against'),
        ({"items": [{"sku": 1, "available": False}]}, "new column available .* had in_stock"),
        ({"items": [{"sku": 71, "in_stock": False}]}, "Added 1 new item: 71"),
    ]:
        with pytest.warns(LikelyWarning, match=words):
            model.update(**change)
    with warnings.catch_warnings(action="error"):
        model.update([{"user": 500, "sku": 1}], items=[{"sku": 1, "In Stock": False}])


def test_catalogue_values_are_never_respelled(camps):
    units = {"item": [f"a{k}" for k in range(5)], "unit": ["mW", "mW", "MW", "mW", "NA"]}
    model = Recommender("popular").fit(camps, units).update(items=[{"item": "b0", "unit": "Mw"}])
    found = model.recommend("x", where="unit <> 'mW'").sort("item")
    assert found["item", "unit"].rows() == [("a2", "MW"), ("a4", "NA"), ("b0", "Mw")]


def test_a_catalogue_with_a_row_for_each_variant_gives_whole_products(tmp_path):
    text = "product,title,size,price,stock\na,Shirt,S,10,0\na,,M,12,3\nb,Cap,S,5,0\nb,,M,5,0"
    model = Recommender("popular").fit({"user": [1, 2], "product": [*"ab"]}, csv(tmp_path, text))
    assert model.recommend(9)["title", "price", "stock"].rows() == [("Shirt", 10, 3), ("Cap", 5, 0)]


def test_variants_with_ids_of_their_own_get_their_products_title(tmp_path):
    text = "Handle,Title,Type,Variant SKU\nshirt,Shirt,tops,s1\nshirt,,,s2\ncap,Cap,hats,c1"
    model = Recommender("popular").fit({"user": [1, 2], "sku": ["s2", "c1"]}, csv(tmp_path, text))
    assert model.recommend(9, among="s2")["Title", "Type"].rows() == [("Shirt", "tops")]


def test_ids_that_a_spreadsheet_rounded_are_refused(tmp_path):
    lines = (f"{k % 9},{4006381333000 + k * 99991:.5E}" for k in range(100))
    with pytest.raises(LikelyError, match="spreadsheet"):
        Recommender().fit(csv(tmp_path, "user,item\n" + "\n".join(lines)))


def test_raw_invoices_need_no_option(shared):
    model = Recommender("popular").fit(shared / "data/events/online-retail/invoices.csv.gz")
    assert [*model.columns_.values()] == [
        *("CustomerID", "StockCode", "Quantity", "InvoiceDate", "InvoiceNo", None)
    ]
    assert not {"POST", "DOT", "M", "BANK CHARGES", "AMAZONFEE"} & set(model.item_ids_)
    assert model.recommend("x", among="22423")["Description"][0] == "REGENCY CAKESTAND 3 TIER"
