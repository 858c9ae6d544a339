"""Whole jobs with no tuning: parts (qc) and a fleet (ops)."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.datasets import job_scorer, make_jobs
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


if __name__ == "__main__":
    main()
