"""Where the real data lies, and the three generated jobs. docs/benchmarks.md gives the layout."""

import os
import runpy
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

SHARED = Path(os.environ.get("LIKELY_SHARED", Path(__file__).parents[2] / "shared")).resolve()


def make_jobs(folder: Path, seed: int, scale: float = 1) -> Path:
    """Write the ops, qc and shop jobs under `folder`."""
    script = SHARED / "jobs" / "make_jobs.py"
    subprocess.run(
        [sys.executable, script, folder, "--seed", str(seed), "--scale", str(scale)], check=True
    )
    return folder


def job_scorer(job: str) -> Callable[..., dict[str, float]]:
    return runpy.run_path(str(SHARED / "jobs" / "score_jobs.py"))[f"score_{job}"]
