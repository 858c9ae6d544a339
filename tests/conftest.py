import subprocess
import sys

import pytest

from benchmarks.datasets import SHARED
from tests.commands import run_likely


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to one worker. Spark's are longest, and start first."""
    for item in items:
        on_spark = item.path.parent.name == "spark"
        item.add_marker(pytest.mark.xdist_group("spark" if on_spark else item.path.stem))
    items.sort(key=lambda item: item.path.parent.name != "spark")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data, which is not part of the repository."""
    if not (SHARED / "data").is_dir():
        pytest.skip(f"no real data at {SHARED}; see docs/benchmarks.md")
    return SHARED


@pytest.fixture
def likely_command(tmp_path):
    """Runs the command line in this process, in an empty folder."""
    return lambda *arguments, input=None: run_likely(arguments, tmp_path, input)


@pytest.fixture
def likely_process(tmp_path):
    """The same in a process of its own, for what depends on a fresh start or on the process."""

    def run(*arguments, input=None):
        command = [sys.executable, "-m", "likely", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, input=input, capture_output=True, text=True)

    return run
