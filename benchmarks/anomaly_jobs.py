"""Whole jobs with no tuning: parts (qc), a fleet (ops), and three real series."""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import likely
from benchmarks.datasets import SHARED, job_scorer, make_jobs
from benchmarks.measure import print_table

SEEDS = range(100, 105)


def command(*arguments: object) -> pl.DataFrame | None:
    call = [sys.executable, "-m", "likely", "anomaly", *map(str, arguments)]
    output = subprocess.run(call, capture_output=True, check=True).stdout
    return pl.read_csv(io.BytesIO(output), infer_schema=False) if output else None


def qc(job: Path) -> dict[str, float]:
    command("fit", job / "parts.csv", "-o", job / "m.likely", "--label", "result")
    scored = command("score", job / "m.likely", job / "next_batch.csv")
    score, flag = pl.col("anomaly_score").cast(float), pl.col("is_anomaly") == "true"
    return job_scorer("qc")(job, scored.select("serial", "reason", score=score, flag=flag))


def ops(job: Path, *options: str) -> dict[str, float]:
    fleet = "--by", "host", "--time", "timestamp"
    command("fit", job / "history.csv", "-o", job / "m.likely", *fleet, *options)
    flagged = command("score", job / "m.likely", job / "tomorrow.csv", "--only-flagged")
    return job_scorer("ops")(job, flagged)


def spread(runs: list[dict[str, float]], key: str, digits: int = 2) -> str:
    values = [run[key] for run in runs]
    return f"{np.mean(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def windows_and_false(starts: np.ndarray, ends: np.ndarray, windows: np.ndarray) -> tuple[int, int]:
    overlaps = (starts[:, None] <= windows[:, 1]) & (ends[:, None] >= windows[:, 0])
    return int(overlaps.any(axis=0).sum()), int((~overlaps.any(axis=1)).sum())


def forest_windows(past: pl.DataFrame, later: pl.DataFrame, windows: np.ndarray, false: int) -> int:
    """The most that IForest finds at any threshold with no more false incidents than that."""
    from pyod.models.iforest import IForest

    forest = IForest(random_state=0).fit(past[["value"]].to_numpy())
    scores, times = forest.decision_function(later[["value"]].to_numpy()), later["timestamp"]
    best = 0
    # Past a twentieth of the rows, runs merge into a few incidents that cover everything.
    for cut in np.unique(scores[scores >= np.quantile(scores, 0.95)]):
        rows = np.flatnonzero(scores >= cut)
        breaks = np.flatnonzero(np.diff(rows) > 3)
        starts, ends = rows[np.append(0, breaks + 1)], rows[np.append(breaks, -1)]
        found, wrong = windows_and_false(times[starts].to_numpy(), times[ends].to_numpy(), windows)
        best = max(best, found) if wrong <= false else best
    return best


def real_series() -> list[tuple]:
    folder, lines = SHARED / "data" / "tables", []
    for name, spans in json.loads((folder / "nab_windows.json").read_text()).items():
        windows = np.array(spans, "datetime64[us]")
        series = pl.read_csv(folder / Path(name).name, try_parse_dates=True)
        is_past = series["timestamp"] < windows[0, 0].item()
        past, later = series.filter(is_past), series.filter(~is_past)
        detector = likely.AnomalyDetector(time="timestamp", false_alarms="1/week").fit(past)
        incidents = detector.incidents(later)
        starts, ends = incidents["start"].to_numpy(), incidents["end"].to_numpy()
        found, false = windows_and_false(starts, ends, windows)
        weeks = (later["timestamp"].max() - later["timestamp"].min()).days / 7
        peer = forest_windows(past, later, windows, false)
        lines.append((Path(name).stem, len(windows), found, peer, false, round(weeks, 1)))
    return [
        *lines,
        ("all", *(round(sum(column), 1) for column in list(zip(*lines, strict=True))[1:])),
    ]


def main() -> None:
    parts, fleet, strict = [], [], []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            jobs = make_jobs(Path(folder), seed)
            parts.append(qc(jobs / "qc"))
            fleet.append(ops(jobs / "ops"))
            strict.append(ops(jobs / "ops", "--false-alarms", "1/day"))
    print_table(
        f"The qc and ops jobs, seeds {SEEDS[0]} to {SEEDS[-1]}",
        ["", "mean (range)", "target"],
        [
            ("qc: average precision", spread(parts, "average_precision"), "0.95"),
            ("qc: F1", spread(parts, "f1"), "0.90"),
            ("qc: right first reason", spread(parts, "reason_share"), "0.90"),
            ("ops: incidents caught, of 40", spread(fleet, "caught", 1), "39"),
            ("ops: false alarms a day", spread(fleet, "false_alarms_per_day", 1), "at most 10"),
            ("ops: right first reason", spread(fleet, "reason_share"), "0.90"),
            (
                "ops at `1/day`: false alarms",
                spread(strict, "false_alarms_per_day", 1),
                "at most 3",
            ),
            ("ops at `1/day`: incidents caught", spread(strict, "caught", 1), ""),
        ],
    )
    header = ["series", "windows", "likely finds", "IForest finds", "false incidents", "weeks"]
    print_table("Real series at `1/week`", header, real_series())


if __name__ == "__main__":
    main()
