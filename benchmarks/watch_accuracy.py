"""`watch` on labelled real series beside two baselines, on the ops job, and on bikes and taxis."""

import json
import tempfile
import warnings
from datetime import datetime
from pathlib import Path

import holidays
import numpy as np
import polars as pl

import likely
from benchmarks.datasets import SHARED, make_jobs
from benchmarks.measure import print_table
from benchmarks.watch_series import DAY, FOLDER, PERIODS, SETS, Labelled, Tally

SEEDS = range(100, 105)
BASELINE_CALM, BASELINE_REFRESH = 24, 288  # rows
HURRICANE = datetime(2012, 10, 28, 12), datetime(2012, 10, 31)
DROPS_IN_A_RUN = 12  # about one a month, so that they do not become the normal


def openings(detector: likely.AnomalyDetector, rows: pl.DataFrame | Path) -> pl.DataFrame:
    return detector.watch(rows).filter(event="open")


def fitted(series: Labelled) -> likely.AnomalyDetector:
    detector = likely.AnomalyDetector(time="timestamp", false_alarms=series.budget)
    return detector.fit(series.table[: series.history])


def alerts_of(detector: likely.AnomalyDetector, series: Labelled) -> tuple[np.ndarray, list[str]]:
    found = openings(detector, series.table[series.history :]).sort("time")
    rows = np.maximum.accumulate(series.seconds).searchsorted(found["time"].dt.epoch("s"))
    return rows, found["column"].to_list()


def baseline_alerts(series: Labelled, expected: pl.DataFrame) -> np.ndarray:
    """Where the distance from `expected` is rarer than the budget among all earlier rows."""
    values = series.table.drop("timestamp").to_numpy().astype(float)
    gaps = np.nan_to_num(values - expected.to_numpy()) / (
        values[: series.history].std(axis=0) + 0.01
    )
    scores, flags = (gaps**2).sum(axis=1), np.zeros(len(values), bool)
    level = 1 - np.median(np.diff(series.seconds)) / PERIODS[series.budget]
    for first in range(series.history, len(scores), BASELINE_REFRESH):
        rows = slice(first, first + BASELINE_REFRESH)
        flags[rows] = scores[rows] > np.quantile(scores[:first], level, method="higher")
    flagged = np.flatnonzero(flags)
    return flagged[np.diff(flagged, prepend=-len(flags)) > BASELINE_CALM]


def rolling_median(series: Labelled) -> pl.DataFrame:
    return series.table.select(pl.exclude("timestamp").shift().rolling_median(120, min_samples=1))


def seasonal_median(series: Labelled) -> pl.DataFrame:
    day = max(round(DAY / np.median(np.diff(series.seconds))), 1)
    days_before = range(day, 8 * day, day)
    return series.table.select(
        pl.concat_list(map(pl.col(name).shift, days_before)).list.median()
        for name in series.table.columns[1:]
    )


def labelled_sets() -> None:
    tallies = {name: (Tally(), Tally(), Tally()) for name in SETS}
    for name, (own, *others) in tallies.items():
        for series in SETS[name]():
            own.add(series, *alerts_of(fitted(series), series))
            for tally, baseline in zip(others, (rolling_median, seasonal_median), strict=True):
                tally.add(series, baseline_alerts(series, baseline(series)))
    lines = [
        (
            f"{name}, {row[0].incidents} incidents",
            *(f"{t.caught}, {t.false / t.allowed:.2f}x" for t in row),
        )
        for name, row in tallies.items()
    ]
    shares = np.mean([[tally.share for tally in row] for row in tallies.values()], axis=0)
    lines.append(("mean share caught", *(f"{share:.1%}" for share in shares)))
    lines.append(("NAB's standard score", *(f"{tally.nab_score:.1f}" for tally in tallies["NAB"])))
    for name in ("ASD", "SMD"):
        own = tallies[name][0]
        lines.append(
            (
                f"{name}: first reason is a labelled cause",
                f"{own.right_causes} of {own.with_causes}",
                "",
                "",
            )
        )
    header = [
        "caught, and false alerts over the budget",
        "likely",
        "rolling median",
        "seasonal median",
    ]
    print_table("Labelled series", header, lines)


def ops_job(job: Path, detector: likely.AnomalyDetector | None = None) -> tuple[int, int, int]:
    """Incidents in whose rows one opens, false openings, and right first reasons."""
    if detector is None:
        detector = likely.AnomalyDetector(by="host", time="timestamp", false_alarms="1/day")
        detector.fit(job / "history.csv")
    found = openings(detector, job / "tomorrow.csv").rename({"group": "host", "column": "named"})
    truth = pl.read_csv(job / "truth.csv", try_parse_dates=True).with_row_index("fault")
    hits = found.join(truth, on="host").filter(pl.col("time").is_between("start", "end"))
    firsts = hits.sort("time").unique("fault", keep="first")
    right = firsts.filter(pl.col("column").str.split("|").list.contains(pl.col("named")))
    return firsts.height, found.height - hits.height, right.height


def bike_hours() -> tuple[pl.DataFrame, pl.DataFrame]:
    rows = pl.read_csv(FOLDER / "bike-hours.csv.gz").select(
        timestamp=pl.col("dteday").str.to_datetime("%m/%d/%y") + pl.duration(hours="hr"),
        rentals="cnt",
    )
    return tuple(rows.filter(pl.col("timestamp").dt.year() == year) for year in (2011, 2012))


def bikes(folder: Path) -> list[tuple[str, object]]:
    past, later = bike_hours()
    free, day = list(holidays.US(years=2012)), pl.col("time").dt.date()
    lines: list[tuple[str, object]] = []
    for place in (None, "US"):
        detector = likely.AnomalyDetector(time="timestamp", false_alarms="1/week", holidays=place)
        detector.fit(past).save(folder / "bikes.likely")
        found = openings(detector, later)
        storm, quiet = found["time"].is_between(*HURRICANE).any(), found.filter(day.is_in(free))
        text = f"{found.height}; {quiet.height}; {'found' if storm else 'missed'}"
        lines.append(
            (f"bikes, holidays={place}: incidents in 52 weeks; on holidays; the hurricane", text)
        )
    when = pl.col("timestamp").dt
    is_rush = when.hour().is_in([8, 17, 18]) & (when.weekday() < 6) & ~when.date().is_in(free)
    hours, caught = later.filter(is_rush)["timestamp"], 0
    for seed in SEEDS:
        planted = hours.sample(DROPS_IN_A_RUN, seed=seed).to_list()
        factor = pl.when(pl.col("timestamp").is_in(planted)).then(0.3).otherwise(1)
        rows = later.with_columns((pl.col("rentals") * factor).round())
        caught += openings(likely.load(folder / "bikes.likely"), rows)["time"].is_in(planted).sum()
    return [
        *lines,
        ("bikes: 70% drops in one rush hour", f"{caught} of {DROPS_IN_A_RUN * len(SEEDS)}"),
    ]


def taxis() -> tuple[str, str]:
    folder = SHARED / "data" / "tables"
    windows = json.loads((folder / "nab_windows.json").read_text())["realKnownCause/nyc_taxi.csv"]
    found = likely.scan(
        folder / "nyc_taxi.csv", time="timestamp", false_alarms="1/week", incidents=True
    )
    shown = sum(found["start"].is_between(*map(datetime.fromisoformat, w)).any() for w in windows)
    return (
        "taxis, a backtest of 31 weeks: known events; all incidents",
        f"{shown} of 5; {found.height}",
    )


def main() -> None:
    warnings.simplefilter("ignore", likely.LikelyWarning)
    labelled_sets()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runs = np.array([ops_job(make_jobs(folder / str(seed), seed) / "ops") for seed in SEEDS])
        names = "incidents caught, of 40", "false incidents", "right first reasons"
        lines = [
            (f"ops at `1/day`: {name}", f"{counts.mean():.1f} ({counts.min()} to {counts.max()})")
            for name, counts in zip(names, runs.T, strict=True)
        ]
        print_table("Whole jobs", ["", "likely"], [*lines, *bikes(folder), taxis()])


if __name__ == "__main__":
    main()
