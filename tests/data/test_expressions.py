from datetime import datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import likely
from likely.data.expressions import evaluate

FRAME = pl.DataFrame(
    {
        "a": [1, 4],
        "b": [2, 2],
        "net mbps": [0.5, 8.0],
        "brand": ["Acme", "O'Neil"],
        "in_stock": [True, False],
        "date": [datetime(2024, 5, 1), datetime(2025, 5, 1)],
    }
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a / b", [0.5, 2]),
        ('power(A, 2) / "net mbps"', [2, 2]),
        ("net_mbps * 2", [1, 16]),
        ("log(a) > 1", [False, True]),
        ("in_stock and a < 50", [True, False]),
        ("not in_stock or brand == 'Acme'", [True, True]),
        ("brand in ('O''Neil', 'select (')", [False, True]),
        ("brand ilike 'ac%'", [True, False]),
        ("date > '2025-01-01'", [False, True]),
        ("cast(date as date) < date '2025-01-01'", [True, False]),
        ("extract(year from date)", [2024, 2025]),
        ("case a when 1 then 'one' else 'more' end", ["one", "more"]),
        ("true", [True, True]),
        (" and ".join(["a between 0 and 2"] * 30), [True, False]),
        (f"a in ({', '.join(map(str, range(2, 700)))})", [False, True]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_expression_gives_one_value_for_each_row(text, expected):
    assert evaluate(text, FRAME, "a feature").to_list() == expected


def nested(form, times):
    return form.format(nested(form, times - 1)) if times else "a"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a ^ 2", r"power\(x, 2\)"),
        ("a b", "not a whole expression"),
        ("a as c", "no column c"),
        ("a) , (b", "nothing is open"),
        ("(a", "not closed"),
        ("a - avg(a)", r"avg\(\) is not a function of one row"),
        ("a over (order by b)", "not a function of one row"),
        ("repeat(brand, 1000000000)", "not a function of one row"),
        ("a; b", "not allowed"),
        ("a -- b", "not allowed"),
        ("brnd = 'Acme'", "Did you mean brand"),
        ("brand = Acme", "single quotes"),
        ("brand > 1", "Compare numbers with numbers"),
        ("", "1 to 4,000 characters"),
        ("a + " * 1001 + "a", "1 to 4,000 characters"),
        (nested("({})", 21), "20 levels"),
        (nested("nullif({}, 1)", 19), "steps for each row"),
        (nested("{} between 1 and 2", 50), "steps for each row"),
        (nested("{} in (a, b, a)", 50), "steps for each row"),
        (nested("case {} when 1 then 1 when 2 then 2 when 3 then 3 end", 15), "steps for each"),
        (5, "as text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_or_costly_expression_is_refused_with_a_way_out(text, cause):
    with pytest.raises(likely.LikelyError, match=cause):
        evaluate(text, FRAME, "a feature")


def test_a_subquery_never_reaches_polars(saved, monkeypatch):
    path = saved("a\n1\n")
    monkeypatch.setattr(pl, "sql_expr", lambda text: pytest.fail(f"parsed {text}"))
    for text in (f"a in (select a from read_csv('{path}'))", f"(from read_csv('{path}'))"):
        with pytest.raises(likely.LikelyError):
            evaluate(text, FRAME, "a filter")


WORDS = """a b brand date in_stock 1 0 2.5 1e999 99999999999999999999 'x' '%' '2025-01-01' ( ) ,
+ - * / % < = and or not in is null like between case when then else end cast( as int from interval
abs( round( left( substr( power( coalesce( date( " '""".split()


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join))
def test_any_words_give_a_clear_error_or_values_that_depend_on_their_row_alone(text):
    try:
        values = evaluate(text, FRAME, "a feature")
    except likely.LikelyError:
        return
    assert values.tail(1).equals(evaluate(text, FRAME.tail(1), "a feature"))
