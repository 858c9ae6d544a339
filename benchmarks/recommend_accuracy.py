"""The default recommender, untuned, beside the recorded figures of tuned peers."""

import itertools
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import likely
from benchmarks.datasets import SHARED, job_scorer, make_jobs
from benchmarks.measure import duration, print_table
from benchmarks.recommend_data import ALL_SETS, RATING_SETS, load, ndcg, rmse

MYFM = "myFM with implicit features"


def recorded(task: str, method: str, name: str, column: str = "value") -> float:
    figures = pl.read_csv(
        SHARED / "figures" / "ratings.csv", schema_overrides={"cpu_s": pl.Float64}
    )
    return figures.filter(task=task, method=method, dataset=name)[column].item()


def public_sets() -> None:
    ratings, lists, leads = [], [], []
    likely.Recommender().fit(load("filmtrust").train)
    for name in ALL_SETS:
        train, test, likes, genres = load(name)
        start = time.process_time(), time.perf_counter()
        model = likely.Recommender().fit(train, genres)
        cpu, wall = time.process_time() - start[0], time.perf_counter() - start[1]
        own = ndcg(model.recommend(likes["user"].unique()), likes)
        peers = [recorded("ndcg@10", f"{p} best of grid", name) for p in ("implicit ALS", "EASE")]
        leads.append(own / max(peers) - 1)
        lists.append([name, *(f"{value:.4f}" for value in (own, *peers)), f"{leads[-1]:+.1%}"])
        if name in RATING_SETS:
            own = rmse(model.predict(test["user"], test["item"]), test)
            peer, plain = (recorded("rmse", method, name) for method in (MYFM, "reference"))
            seconds = recorded("rmse", MYFM, name, "cpu_s")
            figures = [f"{own:.4f}", f"{peer:.4f}", f"{own / plain - 1:+.2%}"]
            ratings.append([name, *figures, duration(wall), duration(cpu), f"{seconds / cpu:.0f}x"])
    print_table(
        "Predicted ratings (RMSE), and the whole fit",
        [
            "set",
            "likely",
            "myFM (target: below)",
            "against the plain method (target: +0.5% at most)",
            "fit",
            "CPU time",
            "myFM's recorded CPU time over that (target: 3x)",
        ],
        ratings,
    )
    print_table(
        "Top 10 (NDCG)",
        ["set", "likely", "tuned ALS", "tuned EASE", "lead (target: 0% on each, 8% on average)"],
        [*lists, ["mean", "", "", "", f"{np.mean(leads):+.1%}"]],
    )


def tuned_als(job: Path, history: str) -> float:
    """The hit rate of implicit's ALS with hand-written glue, tuned on a held-out fifth."""
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    rows, items, truth = (
        pl.read_csv(job / f"{name}.csv", infer_schema=False) for name in (history, "items", "truth")
    )
    rows = rows.sort("date", "customer", "sku").unique(
        ["customer", "sku"], keep="last", maintain_order=True
    )
    customers = pl.concat([rows["customer"], truth["customer"]]).unique().sort()
    user = rows["customer"].cast(pl.Enum(customers)).to_physical().to_numpy()
    item = rows["sku"].cast(pl.Enum(items["sku"])).to_physical().to_numpy()
    weight = (
        rows["stars"].cast(float).to_numpy() / 5 if history == "ratings" else np.ones(len(rows))
    )
    sold_out = (items["in_stock"] == "false").to_numpy()

    def top(kept: np.ndarray, factors: int, penalty: float, alpha: float) -> np.ndarray:
        x = sparse.csr_matrix(
            (weight[kept], (user[kept], item[kept])), (len(customers), len(items))
        )
        with threadpool_limits(1, "blas"):
            als = AlternatingLeastSquares(factors, penalty, alpha, random_state=0)
            als.fit(x, show_progress=False)
        scores = als.user_factors @ als.item_factors.T
        scores[x.getnnz(axis=1) == 0] = x.getnnz(axis=0)
        scores[(x.toarray() > 0) | sold_out] = -np.inf
        return np.argsort(-scores, axis=1)[:, :10]

    aside = np.random.default_rng(0).random(len(rows)) < 0.2
    liked = aside & (weight >= 0.8)

    def hits(setting: tuple[int, float, float]) -> int:
        found = (top(~aside, *setting)[user[liked]] == item[liked, None]).any(axis=1)
        return len(np.unique(user[liked][found]))

    best = max(itertools.product((12, 32), (20, 60, 150), (3, 10)), key=hits)
    skus = top(np.ones(len(rows), bool), *best).ravel()
    owners, ranks = np.divmod(np.arange(len(skus)), 10)
    lists = pl.DataFrame(
        {"customer": customers[owners], "sku": items["sku"][skus], "rank": ranks + 1}
    )
    return job_scorer("shop")(job, lists, history)["hit_rate_at_10"]


def shop() -> None:
    rows = []
    for seed in range(3):
        with tempfile.TemporaryDirectory() as folder:
            job = make_jobs(Path(folder), seed) / "shop"
            customers = pl.read_csv(job / "truth.csv", infer_schema=False)["customer"]
            for history in ("ratings", "purchases"):
                model = likely.Recommender().fit(job / f"{history}.csv", job / "items.csv")
                lists = model.recommend(customers, where="in_stock")
                found = job_scorer("shop")(
                    job, lists.rename({"user": "customer", "item": "sku"}), history
                )
                faults = sum(
                    found[n] for n in ("already_seen", "out_of_stock", "customers_without_list")
                )
                rates = found["hit_rate_at_10"], tuned_als(job, history)
                rows.append([history, seed, *(f"{rate:.3f}" for rate in rates), faults])
    print_table(
        "The shop job (hit rate at 10)",
        [
            "history",
            "seed",
            "likely",
            "tuned ALS (target: at least this)",
            "seen, sold out or no list",
        ],
        sorted(rows),
    )


def main() -> None:
    with warnings.catch_warnings(action="ignore", category=likely.LikelyWarning):
        public_sets()
        shop()


if __name__ == "__main__":
    main()
