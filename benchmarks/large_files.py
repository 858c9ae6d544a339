"""Peak memory and time of the anomaly commands, at 1 and at 10 million rows."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import duration, print_table

SIZES = (1_000_000, 10_000_000)
_HOSTS = 100
# A child's peak starts at its parent's size, so the command is started by a small process.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def made_up_metrics(rows: int, hosts: int = _HOSTS, seed: int = 0) -> pl.DataFrame:
    """A row a minute for each host: five measurements that follow a daily load."""
    rng = np.random.default_rng(seed)
    minute, host = np.divmod(np.arange(rows), hosts)
    size = np.random.default_rng(0).uniform(0.5, 1.5, hosts)[host]
    load = size * (1 + 0.5 * np.sin(minute * 2 * np.pi / 1440)) * rng.lognormal(0, 0.1, rows)
    return pl.DataFrame(
        {
            "timestamp": np.datetime64("2025-01-06", "us") + minute.astype("timedelta64[m]"),
            "host": "web-" + pl.Series(host).cast(pl.String),
            "cpu_pct": (25 * load + rng.normal(5, 1.5, rows)).round(2),
            "mem_pct": (40 * size + rng.normal(0, 2, rows)).round(2),
            "net_mbps": (200 * load + rng.normal(0, 8, rows)).round(2),
            "disk_mbps": rng.gamma(6, 3, rows).round(2),
            "latency_ms": (rng.lognormal(3, 0.2, rows) + 4 * load).round(2),
        }
    )


def cost_of(folder: Path, arguments: str) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in MB."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "likely", "anomaly"]
    start = time.perf_counter()
    done = subprocess.run(command + arguments.split(), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start, int(done.stdout) / (
        1e6 if sys.platform == "darwin" else 1e3
    )


COMMANDS = {
    "fit, CSV": "fit rows.csv -o plain.likely",
    "fit with by and time, CSV": "fit rows.csv -o ops.likely --by host --time timestamp",
    "fit with by and time, Parquet": "fit rows.parquet -o ops.likely --by host --time timestamp",
    "fit multivariate, folder of CSV.gz": "fit packed -o exact.likely --model multivariate",
    "score, CSV to CSV": "score ops.likely rows.csv -o out.csv",
    "score, Parquet to Parquet": "score ops.likely rows.parquet -o out.parquet",
    "score incidents, Parquet": "score ops.likely rows.parquet --incidents -o incidents.csv",
    "scan, Parquet": "scan rows.parquet --only-flagged -o flagged.csv",
    "update, Parquet": "update ops.likely rows.parquet -o newer.likely",
}


def write_inputs(folder: Path, rows: int) -> Path:
    (folder / "packed").mkdir(parents=True)
    frame = made_up_metrics(rows)
    frame.write_csv(folder / "rows.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    frame.write_parquet(folder / "rows.parquet")
    for number, part in enumerate(frame.iter_slices(500_000)):
        path = folder / "packed" / f"{number:02}.csv.gz"
        part.write_csv(path, compression="gzip", compression_level=1)
    return folder


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        warm, *folders = (write_inputs(Path(scratch, str(n)), n) for n in (20_000, *SIZES))
        os.sync()

        def line(name: str, arguments: str) -> list[str]:
            cost_of(warm, arguments)
            (small_s, small_mb), (large_s, large_mb) = (cost_of(f, arguments) for f in folders)
            times = [duration(small_s), duration(large_s), f"{large_s / small_s:.1f}x"]
            peaks = [f"{small_mb:,.0f} MB", f"{large_mb:,.0f} MB", f"{large_mb / small_mb:.2f}x"]
            return [name, *times, *peaks]

        print_table(
            "Whole commands on 7 columns of 100 hosts",
            [
                *("command", "time, 1M rows", "10M rows", "ratio (target: 11x at most)"),
                *("peak memory, 1M rows", "10M rows", "ratio (target: 1.5x at most)"),
            ],
            (line(name, arguments) for name, arguments in COMMANDS.items()),
        )
