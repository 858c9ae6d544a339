import subprocess
import sys

import pytest

from benchmarks.datasets import SHARED


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which is not part of the repository."""
    if not (SHARED / "data").is_dir():
        pytest.skip(f"no real data at {SHARED}; see docs/benchmarks.md")
    return SHARED


@pytest.fixture
def likely_command(tmp_path):
    """Runs the command line in a process of its own, in an empty folder."""

    def run(*arguments, input=None):
        command = [sys.executable, "-m", "likely", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, input=input, capture_output=True, text=True)

    return run
