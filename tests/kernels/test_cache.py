"""A kernel that calls another file's, in a copy of the package's compiling code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from likely._kernels import jit

CALLEE = "from likely._kernels.jit import kernel\n@kernel\ndef callee(): return {}\n"
CALLER = """
from likely._kernels.callee import callee, kernel
@kernel
def caller(): return callee()
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); "


@pytest.fixture
def kernels(tmp_path):
    (folder := tmp_path / "likely" / "_kernels").mkdir(parents=True)
    (tmp_path / "likely" / "__init__.py").touch()
    for name in "jit.py", "cache.py":
        shutil.copy(Path(jit.__file__).with_name(name), folder)
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(1))
    return folder


def call(kernels, first=""):
    """The answer, and whether it came from the cache."""
    script = "from likely._kernels.caller import caller as c; print(c(), len(c.stats.cache_hits))"
    done = subprocess.run(
        [sys.executable, "-B", "-c", first + script],
        cwd=kernels.parents[1],
        env={name: text for name, text in os.environ.items() if name != "NUMBA_CACHE_DIR"},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    return tuple(map(int, done.stdout.split()))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_an_upgrade_of_a_callee_is_noticed_even_if_the_disk_was_full_at_first(kernels):
    assert call(kernels) == (1, False)
    (kernels / "callee.py").write_text(CALLEE.format(2))
    assert call(kernels, FULL_DISK) == (2, False)
    assert call(kernels) == (2, False)


def test_a_damaged_cache_is_a_miss_and_is_mended(kernels):
    call(kernels)
    for damaged in "caller*.nbc", "callee*.nbi":
        next(kernels.rglob(damaged)).write_bytes(b"")
    assert [call(kernels), call(kernels)] == [(1, False), (1, True)]
