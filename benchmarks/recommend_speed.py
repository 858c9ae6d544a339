"""Fitting and listing beside `implicit` and Surprise, on the same data and threads."""

import itertools
import warnings
from functools import partial

import numpy as np
import polars as pl
import surprise
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

import likely
from benchmarks.measure import best_seconds, duration, print_table
from benchmarks.recommend_data import (
    ALL_SETS,
    RATING_SETS,
    load,
    made_up,
    made_up_catalogue,
    ndcg,
    rmse,
)

PENALTY, CONFIDENCE = 30.0, 4.0  # among the best settings for `implicit` on these sets


def matrix_of(rows: pl.DataFrame) -> sparse.csr_matrix:
    pairs = rows.select("user", "item").unique()
    return sparse.csr_matrix((np.ones(len(pairs), np.float32), pairs.to_numpy().T))


def implicit_als(matrix: sparse.csr_matrix, factors: int) -> AlternatingLeastSquares:
    model = AlternatingLeastSquares(factors, PENALTY, 1 + CONFIDENCE, random_state=0)
    model.fit(matrix, show_progress=False)
    return model


def compared(own: float, peer: float) -> list[str]:
    return [duration(own), duration(peer), f"{peer / own:.1f}x"]


def als_fits() -> None:
    sets = {name: load(name)[::2] for name in ("lastfm", "book-history", "anime")}
    train, test = likely.split(made_up(1_000_000, 20_000, ratings=False))
    sets["made up, 1 million"] = train, test.filter(pl.col("user") < 3000).unique(["user", "item"])
    rows = []
    for (name, (train, likes)), factors in itertools.product(sets.items(), (32, 64)):
        matrix = matrix_of(train)
        users = np.intersect1d(likes["user"], train["user"])
        model = likely.Recommender("als", factors=factors, regularization=PENALTY)
        fits = partial(model.fit, matrix), partial(implicit_als, matrix, factors)
        seconds = best_seconds(*fits, rounds=2)
        items = implicit_als(matrix, factors).recommend(users, matrix[users])[0]
        ranks = np.tile(np.arange(1, 11), len(users))
        theirs = pl.DataFrame({"user": users.repeat(10), "rank": ranks, "item": items.ravel()})
        quality = (f"{ndcg(lists, likes):.4f}" for lists in (model.recommend(users), theirs))
        rows.append([name, factors, *compared(*seconds), *quality])
    print_table(
        "Implicit ALS, the whole fit",
        ["set", "factors", "likely", "implicit", "ratio (target: 2x)", "NDCG@10", "implicit's"],
        rows,
    )


def time_to_surprise() -> None:
    rows = []
    for name in RATING_SETS:
        train, test = load(name)[:2]
        reader = surprise.Reader(rating_scale=(train["value"].min(), train["value"].max()))
        trainset = surprise.Dataset.load_from_df(train.to_pandas(), reader).build_full_trainset()
        model, peer = likely.Recommender("als"), surprise.SVD(random_state=0)
        seconds = best_seconds(partial(model.fit, train), partial(peer.fit, trainset), rounds=2)
        theirs = np.array([peer.predict(user, item).est for user, item, _ in test.iter_rows()])
        own = model.predict(test["user"], test["item"])
        rows.append(
            [name, *compared(*seconds), f"{rmse(own, test):.4f}", f"{rmse(theirs, test):.4f}"]
        )
    print_table(
        'model="als" from a frame, and Surprise\'s SVD from its own prepared set',
        [
            "set",
            "likely",
            "Surprise",
            "ratio (target: 5x)",
            "RMSE (target: no higher)",
            "Surprise's",
        ],
        rows,
    )


def real_lists() -> list[list[str]]:
    rows = []
    for name in ALL_SETS:
        train, _, _, genres = load(name)
        matrix = matrix_of(train.select(pl.col("user", "item").rank("dense") - 1))
        peer, users = implicit_als(matrix, 64), np.arange(matrix.shape[0])
        model = likely.Recommender().fit(train, genres)
        seconds = best_seconds(model.recommend, partial(peer.recommend, users, matrix), rounds=3)
        rows.append([name, "auto", *compared(*seconds), "2x"])
    return rows


def lists() -> None:
    everyone, single = real_lists(), []
    for items, ratings in itertools.product((5_000, 50_000), (False, True)):
        rows, catalogue = made_up(1_000_000, items, ratings=ratings), made_up_catalogue(items)
        matrix = matrix_of(rows)
        peer, users = implicit_als(matrix, 64), np.arange(matrix.shape[0])
        data = f"25,000 users, {items:,} items, {'ratings' if ratings else 'purchases'}"
        for name in ("auto",) if ratings else ("auto", "als"):
            model = likely.Recommender(name).fit(rows, catalogue)
            seconds = best_seconds(
                model.recommend, partial(peer.recommend, users, matrix), rounds=2
            )
            everyone.append([data, name, *compared(*seconds), "2x" if name == "auto" else "2.5x"])
            if items < 50_000:
                continue
            row = matrix[[7]]
            rated = dict.fromkeys(row.indices.tolist(), 4 if ratings else 1)
            rivals = {
                "a user": (partial(model.recommend, 7), partial(peer.recommend, 7, row)),
                "a visitor": (
                    partial(model.recommend_for, rated),
                    partial(peer.recommend, 0, row, recalculate_user=True),
                ),
            }
            for who, calls in rivals.items():
                single.append([data, name, who, *compared(*best_seconds(*calls, calls=100))])
    print_table(
        "Top 10 for everyone, with titles and reasons, against bare lists at 64 factors",
        ["data", "model", "likely", "implicit", "ratio", "target"],
        everyone,
    )
    print_table(
        "One list, with titles and reasons, against a bare one",
        ["data", "model", "for", "likely", "implicit", "ratio (target: over 0.5x)"],
        single,
    )


def main() -> None:
    threadpool_limits(1, "blas")  # as the manual of `implicit` asks; it has threads of its own
    with warnings.catch_warnings(action="ignore", category=likely.LikelyWarning):
        als_fits()
        time_to_surprise()
        lists()


if __name__ == "__main__":
    main()
