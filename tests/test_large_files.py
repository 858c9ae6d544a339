"""The anomaly commands on input of many batches."""

import gzip
import os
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
SMALL_BATCH = 2**16
IN_SMALL_BATCHES = f"""
import likely.data.batches, likely.cli
likely.data.batches.BATCH_BYTES = {SMALL_BATCH}
likely.cli.main()
"""


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("likely.data.batches.BATCH_BYTES", SMALL_BATCH)


@pytest.fixture(scope="module")
def rows():
    return made_up_metrics(12_000, hosts=5)


@pytest.fixture(scope="module")
def forms(rows, tmp_path_factory):
    """The same rows as each kind of input."""
    folder = tmp_path_factory.mktemp("forms")
    rows.write_csv(folder / "all.csv")
    rows.write_parquet(folder / "all.parquet")
    (folder / "all.csv.gz").write_bytes(gzip.compress((folder / "all.csv").read_bytes(), 1))
    (folder / "days").mkdir()
    for number, part in enumerate(rows.iter_slices(2500)):
        part.write_csv(folder / f"part-{number}.csv")
        part.write_parquet(folder / "days" / f"{number}.parquet")
    return folder


@pytest.fixture(scope="module")
def scores_from_a_frame(rows):
    choices = ({"model": "multivariate"}, {"by": "host", "time": "timestamp"})
    return [(o, AnomalyDetector(**o).fit(rows).score_samples(rows)) for o in choices]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("form", ["all.csv", "all.csv.gz", "all.parquet", "part-*.csv", "days"])
def test_each_form_of_input_gives_the_answers_of_a_frame(rows, forms, form, scores_from_a_frame):
    assert len(list(batches(forms / form))) > 4
    for options, expected in scores_from_a_frame:
        streamed = AnomalyDetector(**options).fit(forms / form)
        np.testing.assert_allclose(streamed.score_samples(rows), expected, 1e-9)
        np.testing.assert_allclose(streamed.score_samples(forms / form), expected, 1e-9)


@pytest.mark.usefixtures("small_batches")
def test_a_textbook_model_learns_from_every_row_in_fit_and_update(rows, forms):
    detector = AnomalyDetector("multivariate").fit(forms / "all.csv.gz")
    cells = rows.select(detector.feature_names_in_.tolist()).to_numpy()
    np.testing.assert_allclose(detector.covariance_, np.cov(cells.T, ddof=0), 1e-9)
    for history in rows[::7], rows[:500]:  # after the second, some days are flagged far over budget
        whole = AnomalyDetector("multivariate").fit(history).update(rows)
        streamed = AnomalyDetector("multivariate").fit(history).update(forms / "days")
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
    hot = (pl.col("host") == "web-3") & pl.int_range(pl.len()).is_between(2000, 7000)
    today = rows.with_columns(pl.col("mem_pct") + 40 * hot)
    today.write_csv(path := tmp_path / "today.csv")
    detector = AnomalyDetector(by="host", time=time_column).fit(rows)
    assert_frame_equal(found := detector.incidents(path), detector.incidents(today))
    rows = 180 if time_column else 1000  # to a watcher, three hours make a new level
    assert rows <= found["rows"].max() < 1.1 * rows


@pytest.mark.usefixtures("small_batches")
def test_a_fit_parses_each_row_once_for_the_sample_and_once_to_learn(rows, forms, monkeypatch):
    parsed, read_csv = [], pl.read_csv

    def counting(*arguments, **options):
        parsed.append(frame := read_csv(*arguments, **options))
        return frame

    monkeypatch.setattr(pl, "read_csv", counting)
    AnomalyDetector("independent").fit(forms / "all.csv")
    assert sum(map(len, parsed)) == 2 * rows.height


def test_scan_of_a_glob_writes_every_row_in_order(rows, forms, likely_command, tmp_path):
    done = likely_command("anomaly", "scan", forms / "part-*.csv", "-o", "out.parquet")
    assert done.returncode == 0, done.stderr
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert_frame_equal(written.drop("timestamp"), likely.scan(rows).drop("timestamp"))


@pytest.fixture(scope="module")
def model(rows, forms):
    AnomalyDetector("independent", by="host").fit(rows).save(path := forms / "ops.likely")
    return path


@posix_only
def test_five_times_the_rows_need_no_more_memory(rows, model, tmp_path):
    """Long remarks make a large file of rows that are few, and so quick to learn from."""
    rows.with_columns(remark=pl.lit("x" * 6000)).write_csv(path := tmp_path / "rows.csv")
    assert path.stat().st_size > 4 * BATCH_BYTES
    for name, copies in (("once", 1), ("five", 5)):
        (tmp_path / name).mkdir()
        for number in range(copies):
            (tmp_path / name / f"{number}.csv").symlink_to(path)
    for command in (
        "fit {} --ignore remark -o plain.likely",
        f"score {model} {{}} --only-flagged -o out.csv",
    ):
        once, five = (cost_of(tmp_path, command.format(name))[1] for name in ("once", "five"))
        assert five < 1.5 * once


def start(folder, *arguments, **options):
    """A command whose output, the last argument, has been written before."""
    (folder / arguments[-1]).write_text(EARLIER)
    command = [sys.executable, "-c", IN_SMALL_BATCHES, "anomaly", *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, **options)


def assert_as_it_was(folder, output):
    assert [path.name for path in folder.iterdir()] == [output]
    assert (folder / output).read_text() == EARLIER


def assert_nothing_written(process, folder, output, code):
    said = process.communicate(timeout=120)[1]
    assert process.returncode == code and "Traceback" not in said, said
    assert_as_it_was(folder, output)
    return said


@pytest.fixture(scope="module")
def damaged(forms):
    lines = (forms / "all.csv").read_bytes() + b"2025-06-01T00:00:00,web-1,1,2,3,4,1O.5\n"
    (forms / "damaged.csv").write_bytes(lines)
    return forms / "damaged.csv"


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("command", "output"),
    [("score", "out.csv"), ("score", "out.parquet"), ("update", "new.likely")],
)
def test_a_bad_last_line_leaves_the_output_as_it_was(
    model, damaged, likely_command, tmp_path, command, output
):
    (tmp_path / output).write_text(EARLIER)
    done = likely_command("anomaly", command, model, damaged, "-o", output)
    assert done.returncode == 2 and 'line 12002: "1O.5"' in done.stderr, done.stderr
    assert_as_it_was(tmp_path, output)


@posix_only
@pytest.mark.parametrize("output", ["out.csv", "out.csv.gz", "out.parquet", "out.xlsx"])
def test_a_full_disk_leaves_the_output_as_it_was(model, forms, tmp_path, output):
    import resource

    no_room = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2**17, 2**17))
    arguments = "score", model, forms / "all.csv", "-o", output
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # the limit would cut it short
    process = start(tmp_path, *arguments, preexec_fn=no_room, env=settings)
    assert f"Cannot write {output}" in assert_nothing_written(process, tmp_path, output, 2)


@posix_only
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_an_interrupt_leaves_the_output_as_it_was(model, forms, tmp_path, output, stop):
    # A shell starts background jobs with Ctrl-C ignored.
    heeded = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    os.mkfifo(
        source := forms / f"pipe-{stop}-{output}"
    )  # it stays open, so the command cannot finish
    process = start(tmp_path, "score", model, source, "-o", output, preexec_fn=heeded)
    with source.open("wb") as pipe:
        pipe.write((forms / "all.csv").read_bytes())
        pipe.flush()
        while not any(p.is_file() and p.stat().st_size > 1000 for p in tmp_path.rglob("*")):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(stop)
        assert_nothing_written(process, tmp_path, output, 128 + stop)
