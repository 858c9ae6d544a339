"""The anomaly commands on input of many batches."""

import gzip
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likely
from benchmarks.large_files import cost_of, made_up_metrics
from likely import AnomalyDetector
from likely.data.batches import BATCH_BYTES, batches

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and limits")
EARLIER = "an earlier result"


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setitem(batches.__kwdefaults__, "size", 2**17)


@pytest.fixture(scope="module")
def rows():
    return made_up_metrics(30_000, hosts=5)


@pytest.fixture(scope="module")
def forms(rows, tmp_path_factory):
    """The same rows as each kind of input."""
    folder = tmp_path_factory.mktemp("forms")
    rows.write_csv(folder / "all.csv")
    rows.write_parquet(folder / "all.parquet")
    (folder / "all.csv.gz").write_bytes(gzip.compress((folder / "all.csv").read_bytes(), 1))
    (folder / "days").mkdir()
    for number, part in enumerate(rows.iter_slices(7000)):
        part.write_csv(folder / f"part-{number}.csv")
        part.write_parquet(folder / "days" / f"{number}.parquet")
    return folder


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("form", ["all.csv", "all.csv.gz", "all.parquet", "part-*.csv", "days"])
def test_each_form_of_input_gives_the_answers_of_a_frame(rows, forms, form):
    assert len(list(batches(forms / form))) > 4
    for options in ({"model": "multivariate"}, {"by": "host", "time": "timestamp"}):
        streamed, whole = (AnomalyDetector(**options).fit(table) for table in (forms / form, rows))
        np.testing.assert_allclose(streamed.score_samples(rows), whole.score_samples(rows), 1e-9)


@pytest.mark.usefixtures("small_batches")
def test_a_textbook_model_learns_from_every_row_in_fit_and_update(rows, forms):
    detector = AnomalyDetector("multivariate").fit(forms / "all.csv.gz")
    cells = rows.select(detector.feature_names_in_.tolist()).to_numpy()
    np.testing.assert_allclose(detector.covariance_, np.cov(cells.T, ddof=0), 1e-9)
    whole = AnomalyDetector("multivariate").fit(rows[:500]).update(rows)
    streamed = AnomalyDetector("multivariate").fit(rows[:500]).update(forms / "days")
    np.testing.assert_allclose(streamed.mean_, whole.mean_, 1e-9)


@pytest.mark.usefixtures("small_batches")
def test_the_sample_is_of_the_whole_input_and_depends_on_the_seed_alone(tmp_path):
    cells = np.random.default_rng(0).normal(size=(500_000, 2))
    cells[400_000:] += 20  # a second normal state, which only the end shows
    pl.DataFrame(cells, ["a", "b"]).write_parquet(path := tmp_path / "rows.parquet")
    new = [{"a": 0, "b": 0}, {"a": 20, "b": 20}, {"a": 0, "b": 20}]
    detector = AnomalyDetector().fit(path)
    assert detector.is_anomaly(new).tolist() == [False, False, True]
    in_memory = AnomalyDetector().fit(pl.read_parquet(path))
    assert np.array_equal(detector.score_samples(new), in_memory.score_samples(new))


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("time_column", [None, "timestamp"])
def test_incidents_that_cross_batches_are_found_whole(rows, tmp_path, time_column):
    hot = (pl.col("host") == "web-3") & pl.int_range(pl.len()).is_between(10_000, 20_000)
    today = rows.with_columns(pl.col("mem_pct") + 40 * hot)
    today.write_csv(path := tmp_path / "today.csv")
    detector = AnomalyDetector(by="host", time=time_column).fit(rows)
    assert_frame_equal(found := detector.incidents(path), detector.incidents(today))
    assert 2000 <= found["rows"].max() < 2100


def test_scan_of_a_glob_writes_every_row_in_order(rows, forms, likely_command, tmp_path):
    done = likely_command("anomaly", "scan", forms / "part-*.csv", "-o", "out.parquet")
    assert done.returncode == 0, done.stderr
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert_frame_equal(written.drop("timestamp"), likely.scan(rows).drop("timestamp"))


@pytest.fixture(scope="module")
def large(rows, tmp_path_factory):
    """A model, and a file of several batches of the real size."""
    folder = tmp_path_factory.mktemp("large")
    AnomalyDetector(by="host").fit(rows).save(folder / "ops.likely")
    made_up_metrics(1_000_000, hosts=5).write_csv(folder / "rows.csv")
    assert (folder / "rows.csv").stat().st_size > 3 * BATCH_BYTES
    return folder


@posix_only
def test_five_times_the_rows_need_no_more_memory(large):
    for name, copies in (("once", 1), ("five", 5)):
        (large / name).mkdir()
        for number in range(copies):
            (large / name / f"{number}.csv").symlink_to(large / "rows.csv")
    for command in ("fit {} -o plain.likely", "score ops.likely {} --only-flagged -o out.csv"):
        once, five = (cost_of(large, command.format(name))[1] for name in ("once", "five"))
        assert five < 1.5 * once


def start(folder, *arguments, **options):
    """A command whose output, the last argument, has been written before."""
    (folder / arguments[-1]).write_text(EARLIER)
    command = [sys.executable, "-m", "likely", "anomaly", *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, **options)


def assert_nothing_written(process, folder, output, code):
    said = process.communicate(timeout=120)[1]
    assert process.returncode == code and "Traceback" not in said, said
    assert [path.name for path in folder.iterdir()] == [output]
    assert (folder / output).read_text() == EARLIER
    return said


@pytest.fixture(scope="module")
def damaged(large):
    lines = (large / "rows.csv").read_bytes() + b"2025-06-01T00:00:00,web-1,1,2,3,4,1O.5\n"
    (large / "damaged.csv").write_bytes(lines)
    return large / "damaged.csv"


@pytest.mark.parametrize(
    ("command", "output"),
    [("score", "out.csv"), ("score", "out.parquet"), ("update", "new.likely")],
)
def test_a_bad_last_line_leaves_the_output_as_it_was(large, damaged, tmp_path, command, output):
    process = start(tmp_path, command, large / "ops.likely", damaged, "-o", output)
    assert 'line 1000002: "1O.5"' in assert_nothing_written(process, tmp_path, output, 2)


@posix_only
@pytest.mark.parametrize("output", ["out.csv", "out.csv.gz", "out.parquet"])
def test_a_full_disk_leaves_the_output_as_it_was(large, tmp_path, output):
    import resource

    no_room = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2**21, 2**21))
    arguments = "score", large / "ops.likely", large / "rows.csv", "-o", output
    process = start(tmp_path, *arguments, preexec_fn=no_room)
    assert f"Cannot write {output}" in assert_nothing_written(process, tmp_path, output, 2)


@posix_only
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_an_interrupt_leaves_the_output_as_it_was(large, tmp_path, output, stop):
    # A shell starts background jobs with Ctrl-C ignored.
    heeded = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    arguments = "score", large / "ops.likely", large / "rows.csv", "-o", output
    process = start(tmp_path, *arguments, preexec_fn=heeded)
    while not any(p.is_file() and p.stat().st_size > 1000 for p in tmp_path.rglob("*")):
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(stop)
    assert_nothing_written(process, tmp_path, output, 128 + stop)
