import json

import polars as pl
import pytest

import likely
from likely.recommend.single_list import list_as_json

ODD = 'a "b"\\\né\u2028'


@pytest.mark.parametrize("model", ["auto", "als", "popular"])
@pytest.mark.parametrize("has_catalogue", [False, True])
def test_one_list_as_json_is_the_frame_as_json(model, has_catalogue):
    rows = pl.int_range(90, eager=True)
    events = pl.DataFrame({"user": rows % 9, "item": rows * rows % 23})
    items = events.select(pl.col("item").unique().sort()).with_columns(
        title=ODD + pl.col("item").cast(str), score=float("nan"), new=pl.date(2025, 1, 2)
    )
    shop = likely.Recommender(model).fit(events, items=items if has_catalogue else None)
    for user in ("3", 'a "stranger"'):
        for options in ({"n": 0}, {"n": 50}, {"n": 3, "repeat": "only"}, {"n": 3, "cart": ["1"]}):
            frame = shop.recommend(user, **options).cast({"user": pl.String, "item": pl.String})
            text, is_fallback = list_as_json(shop, user, where=None, **options)
            assert json.loads(text) == json.loads(frame.write_json())
            assert is_fallback == (frame["source"].first() == "popular")
