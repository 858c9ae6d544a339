"""Whether the verdict of a fit comes true: its claim at three cuts, beside the next fortnight."""

import warnings
from datetime import datetime, timedelta

import polars as pl

import likely
from benchmarks.datasets import SHARED
from benchmarks.measure import print_table

CUTS = (datetime(2011, 6, 15), datetime(2011, 9, 15), datetime(2011, 11, 15))
FORTNIGHT = timedelta(days=14)


def _purchases(invoices: pl.DataFrame, start: datetime, end: datetime) -> pl.DataFrame:
    """Of products, by known customers. The future is judged without the library's own reading."""
    return (
        invoices.filter(
            pl.col("InvoiceDate").is_between(start, end, closed="left"),
            pl.col("Quantity") > 0,
            pl.col("StockCode").str.contains(r"^\d{5}"),
            pl.col("CustomerID").is_not_null(),
        )
        .select(user="CustomerID", item="StockCode")
        .unique()
    )


def _hit_rate(lists: pl.DataFrame, wanted: pl.DataFrame) -> float:
    hits = wanted.join(lists, on=["user", "item"], how="semi")
    return hits["user"].n_unique() / wanted["user"].n_unique()


def _future(
    model: likely.Recommender, invoices: pl.DataFrame, cut: datetime, repeat: bool
) -> tuple[float, float]:
    """The hit rates of the model and of the last fortnight's bestsellers."""
    past = _purchases(invoices, datetime.min, cut)
    hidden = past.clear() if repeat else past
    wanted = _purchases(invoices, cut, cut + FORTNIGHT).join(past, on="user", how="semi")
    wanted = wanted.join(hidden, on=["user", "item"], how="anti")
    users = wanted.select("user").unique()
    recent = _purchases(invoices, cut - FORTNIGHT, cut).group_by("item").len()
    best = users.join(recent, how="cross").join(hidden, on=["user", "item"], how="anti")
    best = best.sort("len", "item", descending=True).group_by("user").head(10)
    return _hit_rate(model.recommend(users["user"], repeat=repeat), wanted), _hit_rate(best, wanted)


def main(cuts: tuple[datetime, ...] = CUTS) -> None:
    warnings.simplefilter("ignore", likely.LikelyWarning)
    path = SHARED / "data" / "events" / "online-retail" / "invoices.csv.gz"
    invoices = pl.read_csv(path, infer_schema=False).with_columns(
        pl.col("InvoiceDate").str.to_datetime(),
        pl.col("Quantity").cast(int),
        pl.col("CustomerID").cast(float).cast(int),
    )
    rows = []
    for cut in cuts:
        model = likely.Recommender().fit(likely.split(invoices, at=cut)[0], evaluate=True)
        assert model.evaluation_ is not None
        claims = {"new items": model.evaluation_, "with repeats": model.evaluation_["with_repeats"]}
        for lists, claim in claims.items():
            claimed = claim["hit_rate"], claim["popular_hit_rate"]
            came = _future(model, invoices, cut, lists == "with repeats")
            gap = 100 * (claimed[0] - claimed[1] - came[0] + came[1])
            pairs = (f"{own:.1%} against {popular:.1%}" for own, popular in (claimed, came))
            rows.append((f"{cut:%F}", lists, *pairs, f"{gap:+.1f}"))
    header = ("cut", "lists", "claimed", "the next 14 days", "claimed lead less real, points")
    print_table("Hit rate at 10 on Online Retail, against recent bestsellers", header, rows)


if __name__ == "__main__":
    main()
