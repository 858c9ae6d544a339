import os

import pytest
from filelock import FileLock

from tests.commands import run_likely


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `likely demo` makes, with what it printed in demo.txt. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base  # one for all workers
    folder = base / "demo"
    with FileLock(base / "demo.lock"):
        if not (folder / "demo.txt").exists():
            done = run_likely(["demo", folder], base)
            assert done.returncode == 0, done.stderr
            (folder / "demo.txt").write_text(done.stdout, encoding="utf-8")
    return folder
