"""Saved models in a new process, on several threads, after a fork, and with nowhere to write."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import likely
from likely import _forks


def run(script, folder, **env):
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_threads_that_share_a_model_get_the_answers_of_one(demo):
    ops, shop = likely.load(demo / "ops.likely"), likely.load(demo / "shop.likely")
    history = pl.read_csv(demo / "history.csv")

    def answers(number):
        rows = history.slice(100 * number, 1 + 1500 * (number % 3))
        return ops.annotate(rows).rows(), shop.recommend(f"{number:03}", where="in_stock").rows()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(answers, range(24))) == list(map(answers, range(24)))


FORKED = """
import os, signal, traceback
import numpy as np, pandas as pd, polars as pl
import likely

array = np.random.default_rng(0).normal(size=(30_000, 4))
plain = likely.AnomalyDetector().fit(array[:2000])
ops, shop = likely.load("ops.likely"), likely.load("shop.likely")
rows = pl.read_csv("today.csv").to_dicts()

def answers():
    return [
        plain.anomaly_score(array).tolist(),
        ops.annotate(rows[:1]).rows(),
        ops.annotate(rows).rows(),
        ops.anomaly_score(pd.DataFrame(rows)).tolist(),
        shop.recommend("007").rows(),
        shop.recommend_for({"0451": 5}).rows(),
        shop.similar_items("0451").rows(),
        shop.predict("007", ["0451", "0977"]).tolist(),
    ]

expected = answers()
if not (child := os.fork()):
    signal.alarm(30)
    assert answers() == expected
    for needs_polars in (
        lambda: ops.annotate("today.csv"),
        lambda: shop.recommend("007", where="price < 9"),
        lambda: likely.load("shop.likely"),
    ):
        try:
            needs_polars()
        except likely.LikelyError as error:
            print(error, flush=True)
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="fork is Linux's default only")
def test_after_a_fork_models_answer_and_what_needs_polars_says_so_and_does_not_hang(demo):
    assert run(FORKED, demo).count("get_context('spawn')") == 3


def test_where_threads_cannot_be_seen_a_fork_is_taken_to_lose_them(monkeypatch, tmp_path):
    monkeypatch.setattr(_forks, "_TASKS", tmp_path / "no proc on macOS")
    monkeypatch.setattr(_forks._Threads, "running", False)
    _forks._before_fork()
    assert _forks._Threads.running


def test_an_install_that_cannot_be_written_to_works_without_a_home(tmp_path):
    """A file in the place of each cache folder stops root too, which permissions do not."""
    skipped = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(likely.__file__).parent, tmp_path / "likely", ignore=skipped)
    for marker in package.rglob("__init__.py"):
        marker.with_name("__pycache__").touch()
    before = set(tmp_path.rglob("*"))
    nowhere = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(package / "py.typed")
    )
    script = """
import numpy as np, likely
rows = np.random.default_rng(0).normal(size=(500, 2))
print(likely.__file__, likely.AnomalyDetector("independent").fit(rows).is_anomaly([[0, 9]]))
"""
    assert run(script, tmp_path, **nowhere).strip() == f"{package / '__init__.py'} [ True]"
    assert set(tmp_path.rglob("*")) == before
