"""Whole commands on small files, beside the time that PyOD takes to import."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measure import best_seconds, duration, print_table

_FIT_PARTS = "anomaly fit parts.csv -o new.likely --by line --label result --ignore serial"
_TARGETS = {
    "--help": "4x",
    "anomaly score parts.likely new_parts.csv": "1x",
    "anomaly score ops.likely today.csv": "1x",
    "recommend top shop.likely --user 007": "",
    "info ops.likely": "",
    _FIT_PARTS: "",
    "recommend fit ratings.csv -o new.likely --items items.csv": "",
}


def run(folder: str, arguments: list[str], **env: str) -> None:
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, check=True)


def first_run(folder: str, arguments: list[str]) -> float:
    """With an empty cache of kernels."""
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        run(folder, arguments, NUMBA_CACHE_DIR=cache)
        return time.perf_counter() - start


def main() -> None:
    script = str(Path(sys.executable).with_name("likely"))
    commands = [[script, *command.split()] for command in _TARGETS]
    with tempfile.TemporaryDirectory() as folder:
        run(folder, [script, "demo", "."])
        rivals = [["-c", "import pyod.models.iforest"], *commands]
        peer, *ours = best_seconds(
            *(partial(run, folder, arguments) for arguments in rivals), rounds=3
        )
        firsts = [first_run(folder, arguments) for arguments in commands]
    print_table(
        f"Commands on the demo's files; importing PyOD's IForest takes {duration(peer)}",
        ["likely ...", "once compiled", "faster than that", "target", "first run (target: 15 s)"],
        [
            [f"`{command}`", duration(seconds), f"{peer / seconds:.2f}x", target, duration(first)]
            for (command, target), seconds, first in zip(
                _TARGETS.items(), ours, firsts, strict=True
            )
        ],
    )
