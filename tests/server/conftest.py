import shutil

import httpx
import pytest

from benchmarks.serving import serving


@pytest.fixture(scope="module")
def client(demo):
    """Of one real server process, for the tests that do not disturb it."""
    with (
        serving(*(demo / f"{name}.likely" for name in ("ops", "parts", "shop"))) as server,
        httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client,
    ):
        yield client


@pytest.fixture
def parts(demo, tmp_path):
    """A model file that a test may replace."""
    return shutil.copy(demo / "parts.likely", tmp_path / "parts.likely")
