"""Reading and writing tables, beside pandas and beside Polars' own unchecked reader."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.measure import best_seconds, duration, print_table
from likely import AnomalyDetector
from likely.data.output.writing import write_table
from likely.data.table import as_table

_PEAK = """
import re, sys
from likely.data.batches import batches
from likely.data.output.writing import write_table
write_table((batch.typed() for batch in batches(sys.argv[1])), sys.argv[2])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def metrics(rows: int, columns: int = 6) -> pl.DataFrame:
    """Times, 20 hosts, and measurements with 1% blanks."""
    rng = np.random.default_rng(0)
    values = rng.lognormal(3, 1, (rows, columns)).round(2)
    values[rng.random(values.shape) < 0.01] = np.nan
    row = pl.int_range(rows)
    return pl.from_numpy(values, [f"m{n}" for n in range(columns)]).select(
        (pl.datetime(2025, 1, 13) + pl.duration(minutes=row // 20)).alias("timestamp"),
        ("web-" + (row % 20).cast(pl.String)).alias("host"),
        pl.all().fill_nan(None),
    )


def read_typed(path: Path) -> object:
    """What a fit does: find each column's kind, then read it so."""
    table = as_table(path)
    numbers = [name for name, kind in table.kinds().items() if kind == "number"]
    return table.numbers(numbers), table.labels("host"), table.times("timestamp")


def reading_rows(folder: Path) -> list[list[str]]:
    iso, local = "%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M"
    plain = {"datetime_format": iso}
    german = {"datetime_format": local, "separator": ";", "decimal_comma": True}
    cases = [
        ("1,000 rows", metrics(1000), plain),
        ("100,000 rows", metrics(100_000), plain),
        ("1,000,000 rows", metrics(1_000_000), plain),
        ("1,000,000 rows, NA for a blank", metrics(1_000_000), plain | {"null_value": "NA"}),
        ("1,000,000 rows, all quoted", metrics(1_000_000), plain | {"quote_style": "always"}),
        ("1,000,000 rows, 1,5 and 13.01.2025", metrics(1_000_000), german),
        ("5,000 rows, 1,000 columns", metrics(5000, 1000), plain),
    ]
    rows, path = [], folder / "table.csv"
    for name, frame, options in cases:
        frame.write_csv(path, **options)
        comma, separator = "decimal_comma" in options, options.get("separator", ",")
        told = {"sep": separator, "decimal": ".,"[comma], "date_format": options["datetime_format"]}
        ours, pandas, polars = best_seconds(
            partial(read_typed, path),
            partial(pd.read_csv, path, parse_dates=["timestamp"], **told),
            partial(
                pl.read_csv,
                path,
                separator=separator,
                decimal_comma=comma,
                null_values="NA",
                try_parse_dates=True,
            ),
            rounds=3,
        )
        rows.append([name, *map(duration, (ours, pandas, polars)), f"{pandas / ours:.1f}x"])
    return rows


def scoring_rows(folder: Path) -> list[list[str]]:
    def numbers(rows: int, columns: int) -> pl.DataFrame:
        return pl.from_numpy(np.random.default_rng(0).lognormal(3, 1, (rows, columns)).round(3))

    cases = {
        "1,000,000 rows of 6 numbers": partial(numbers, 1_000_000, 6),
        "1,000,000 rows of 11 numbers, every digit": lambda: numbers(1_000_000, 11) / 7,
        "1,000,000 rows of a time, a host and 6 numbers": partial(metrics, 1_000_000),
        "10,000 rows of 700 numbers": partial(numbers, 10_000, 700),
        "1,000 rows of 6 numbers": partial(numbers, 1000, 6),
    }
    rows, path, history = [], folder / "table.csv", folder / "history.csv"
    for name, made in cases.items():
        for file, frame in ((path, whole := made()), (history, whole.head(5000))):
            frame.write_csv(file, datetime_format="%Y-%m-%d %H:%M:%S")
        detector = AnomalyDetector("independent").fit(history)
        ours, pandas = best_seconds(partial(detector.is_anomaly, path), partial(pd.read_csv, path))
        rows.append([name, duration(ours), duration(pandas), f"{pandas / ours:.1f}x"])
    return rows


def folder_rows(folder: Path) -> list[list[str]]:
    frame, rows = metrics(1_000_000), []
    detector = AnomalyDetector("independent").fit(frame.head(5000))
    for ending in ("csv", "parquet"):
        write = getattr(pl.DataFrame, f"write_{ending}")
        write(frame, one := folder / f"all.{ending}")
        (many := folder / ending).mkdir()
        for number, part in enumerate(frame.iter_slices(1000)):
            write(part, many / f"{number:04}.{ending}")
        whole, parts = best_seconds(
            *(partial(detector.is_anomaly, p) for p in (one, many)), rounds=3
        )
        rows.append([ending, duration(whole), duration(parts), f"{parts / whole:.1f}x"])
    return rows


def writing_rows(folder: Path) -> list[list[str]]:
    frame = metrics(200_000)
    peer = frame.to_pandas()
    writers: dict[str, Callable[[Path], object]] = {
        "csv": partial(peer.to_csv, index=False),
        "jsonl": partial(peer.to_json, orient="records", lines=True, date_format="iso"),
        "parquet": peer.to_parquet,
    }
    rows = []
    for ending, write in writers.items():
        path = folder / f"out.{ending}"
        ours, pandas = best_seconds(
            partial(write_table, frame, path), partial(write, path), rounds=3
        )
        rows.append([ending, duration(ours), duration(pandas), f"{pandas / ours:.1f}x"])
    return rows


def peak_megabytes(folder: Path, rows: int) -> float:
    metrics(rows).write_csv(path := folder / "large.csv")
    command = [sys.executable, "-c", _PEAK, path, folder / "copy.csv"]
    return int(subprocess.run(command, capture_output=True, check=True).stdout) / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print_table(
            "`is_anomaly` of a CSV file with the independent model, beside pandas only reading it",
            ["file", "likely", "pandas", "ratio"],
            scoring_rows(folder),
        )
        print_table(
            "`is_anomaly` of 1,000,000 rows in one file, and in a folder of 1,000",
            ["format", "one file", "1,000 files", "ratio"],
            folder_rows(folder),
        )
        print_table(
            "A CSV file to numbers, categories and times (the peers are told its form)",
            ["file", "likely", "pandas", "Polars alone", "against pandas"],
            reading_rows(folder),
        )
        print_table(
            "Writing 200,000 rows",
            ["format", "likely", "pandas", "against pandas"],
            writing_rows(folder),
        )
        if sys.platform == "linux":
            small, large = (peak_megabytes(folder, rows) for rows in (1_000_000, 10_000_000))
            print_table(
                "Peak memory, reading and writing CSV in batches",
                ["1 million rows", "10 million rows", "ratio"],
                [[f"{small:.0f} MB", f"{large:.0f} MB", f"{large / small:.2f}x"]],
            )
