import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `likely demo` makes, with what it printed in demo.txt. Do not change it."""
    folder = tmp_path_factory.mktemp("demo")
    done = subprocess.run([sys.executable, "-m", "likely", "demo", folder], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    (folder / "demo.txt").write_bytes(done.stdout)
    return folder
