"""The default recommender on dated orders, beside `implicit`'s ALS at its defaults; and updates."""

import copy
import time
import warnings
from functools import partial

import numpy as np
import polars as pl
from implicit.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import likely
from benchmarks.measure import best_seconds, duration, print_table
from benchmarks.recommend_data import made_up_orders
from benchmarks.recommend_speed import compared, matrix_of

EVENTS, ITEMS, ORDER_SIZE = 2_000_000, 50_000, 2.5
_REPLAYED = 40_000


def _once(call: partial) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def beside_implicit(model: likely.Recommender, rows: pl.DataFrame) -> None:
    matrix, peer = matrix_of(rows), AlternatingLeastSquares()
    users, cart = np.arange(matrix.shape[0]), [70, 170, 900]
    fits = partial(model.fit, rows), partial(peer.fit, matrix, show_progress=False)
    table = [["the whole fit", *compared(*map(_once, fits))]]
    everyone = model.recommend, partial(peer.recommend, users, matrix)
    table.append(["lists for everyone", *compared(*best_seconds(*everyone, rounds=1))])
    some = users[:: len(users) // 200]
    histories, basket = (
        [matrix[[user]] for user in some],
        matrix_of(pl.DataFrame({"user": 0, "item": cart})),
    )
    basket.resize(1, matrix.shape[1])
    one = best_seconds(
        lambda: [model.recommend(user) for user in some.tolist()],
        lambda: [peer.recommend(*asked) for asked in zip(some, histories, strict=True)],
    )
    table.append(["one list", *compared(*(seconds / len(some) for seconds in one))])
    carts = (
        partial(model.recommend_for, cart),
        partial(peer.recommend, 0, basket, recalculate_user=True),
    )
    table.append(["one cart", *compared(*best_seconds(*carts, calls=200))])
    title = f"{EVENTS:,} dated events of {ITEMS:,} items, with reasons against bare lists"
    print_table(title, ["call", "likely", "implicit", "ratio"], table)


def updates(model: likely.Recommender, rows: pl.DataFrame) -> None:
    later = rows.tail(_REPLAYED).with_columns(pl.col("time") + 7 * 86_400, pl.col("order") + EVENTS)
    table = []
    for size, count in ((1, 2000), (100, _REPLAYED), (10_000, _REPLAYED)):
        pieces = [piece.to_dicts() for piece in later.head(count).iter_slices(size)]
        live = copy.copy(model).update(pieces[0])
        seconds = _once(partial(list, map(live.update, pieces)))
        table.append([f"{size:,}", duration(seconds / len(pieces)), f"{count / seconds:,.0f}"])
    print_table("Updates of that model", ["events in each", "time", "events a second"], table)


def main() -> None:
    threadpool_limits(1, "blas")  # as the manual of `implicit` asks; it has threads of its own
    warnings.simplefilter("ignore", likely.LikelyWarning)
    model = likely.Recommender().fit(made_up_orders(20_000, 500, ORDER_SIZE))
    rows = made_up_orders(EVENTS, ITEMS, ORDER_SIZE)
    beside_implicit(model, rows)
    updates(model, rows)


if __name__ == "__main__":
    main()
