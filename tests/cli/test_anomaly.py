import io
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from polars import col

import likely
from benchmarks import anomaly_jobs
from benchmarks.datasets import make_jobs
from likely.anomaly import streaming
from likely.data.table import as_table

STREAM = [sys.executable, *"-m likely anomaly score m.likely - --format jsonl".split()]


@pytest.fixture
def fleet_model(fleet, tmp_path):
    likely.AnomalyDetector(by="host", time="timestamp").fit(fleet(0)).save(tmp_path / "m.likely")
    return likely.load(tmp_path / "m.likely")


def test_fit_score_tune_and_update_give_what_python_gives(normal_table, tmp_path, likely_command):
    history = normal_table(0).with_columns(col("x1").exp(), serial=pl.int_range(2000))
    odd = pl.int_range(2000) % 100 == 0
    labelled = normal_table(1).with_columns(col("x1").exp(), col("x2") + 7 * odd, bad=odd)
    history.write_csv(tmp_path / "history.csv")
    labelled.write_csv(tmp_path / "labelled.csv")
    options = "--ignore", "x4,x5", "--transform", "x1=log:1", "--feature", "sum=x2 + x3 * x1"
    for arguments in (
        ("fit", "history.csv", "-o", "m.likely", *options),
        ("update", "m.likely", "history.csv", "--half-life", "5000"),
        ("tune", "m.likely", "labelled.csv", "--label", "bad"),
    ):
        done = likely_command("anomaly", *arguments)
        assert done.returncode == 0 and not done.stdout and "Learned from" in done.stderr
    done = likely_command(
        "anomaly", "score", "m.likely", "labelled.csv", "--only-flagged", "--fail-on-alarm"
    )
    detector = likely.AnomalyDetector(
        ignore=["x4", "x5"], transforms={"x1": ("log", 1)}, features={"sum": "x2 + x3 * x1"}
    )
    detector.fit(history).update(history, half_life=5000).tune(labelled, "bad")
    expected = detector.annotate(labelled).filter("is_anomaly")
    assert done.returncode == 1 and f"Flagged {len(expected)} of 2,000 rows" in done.stderr
    assert pl.read_csv(io.StringIO(done.stdout))["anomaly_score", "reason"].equals(
        expected["anomaly_score", "reason"]
    )


def test_scan_reads_standard_input(normal_table, likely_command):
    text = normal_table(0).with_columns(col("x2") + 20 * (pl.int_range(2000) == 5)).write_csv()
    done = likely_command("anomaly", "scan", "-", input=text)
    assert pl.read_csv(io.StringIO(done.stdout))["reason_column"][5] == "x2"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit gone.csv -o old.likely", "gone.csv"),
        (
            "fit typo.csv -o old.likely",
            'line 8: "1.2O" in column x2 is not a number. '
            "Correct it, or leave the column out with --ignore x2.",
        ),
        ("fit good.csv -o old.likely --model forest", "--model forest is unknown"),
        ("fit good.csv -o old.likely --feature x1/x2", "has no name"),
        ("score old.likely good.csv -o good.csv", "also an input"),
        ("score good.csv good.csv", "not a likely model"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_files_whole(
    normal_table, tmp_path, likely_command, arguments, message
):
    normal_table(0, 100).write_csv(tmp_path / "good.csv")
    typo = pl.when(pl.int_range(100) == 6).then(pl.lit("1.2O")).otherwise(col("x2").cast(str))
    normal_table(0, 100).with_columns(x2=typo).write_csv(tmp_path / "typo.csv")
    (tmp_path / "old.likely").write_text("earlier")
    done = likely_command("anomaly", *arguments.split())
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / "old.likely").read_text() == "earlier"


def test_stream_answers_each_line_as_it_comes_and_survives_a_bad_one(fleet_model, fleet, tmp_path):
    rows = fleet(1, 14, 1)[:3].with_columns(col("timestamp").cast(str)).to_dicts()
    del rows[2]["cpu"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(STREAM, cwd=tmp_path, text=True, **pipes) as process:
        for row in rows:
            print(
                json.dumps(row),
                json.dumps(row | {"memory": "full"}),
                sep="\n",
                file=process.stdin,
                flush=True,
            )
            answer, expected = json.loads(process.stdout.readline()), fleet_model.annotate([row])
            assert (answer["anomaly_score"], answer["note"]) == expected[
                "anomaly_score", "note"
            ].row(0)
        errors = process.communicate()[1]
    assert process.returncode == 0 and errors.count('"full" in column memory') == 3


def test_long_stream_waits_for_a_rows_metrics(fleet, tmp_path):
    def long(table):
        return table.unpivot(index=["timestamp", "host"], variable_name="name").sort(
            "timestamp", "host"
        )

    detector = likely.AnomalyDetector(by="host", time="timestamp", metric="name").fit(
        long(fleet(0))
    )
    detector.save(tmp_path / "m.likely")
    today = fleet(1, 14, 1, ["db-1"])[:3]
    lines = long(today).write_csv().splitlines(keepends=True)
    with subprocess.Popen(
        STREAM, cwd=tmp_path, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        scores = []
        for piece in lines[:7], lines[7:11]:  # each ends in the middle of a row
            print("".join(piece), end="", file=process.stdin, flush=True)
            scores.append(json.loads(process.stdout.readline())["anomaly_score"])
        last = json.loads(process.communicate()[0])
    assert scores == detector.anomaly_score(today[:2]).tolist() and "lacks" in last["note"]


def test_incidents_and_drift_on_the_command_line(fleet_model, fleet, tmp_path, likely_command):
    fleet(1, 14, 1).with_columns(col("memory") + 9).write_csv(tmp_path / "today.csv")
    assert "mostly for memory" in likely_command("anomaly", "score", "m.likely", "today.csv").stderr
    done = likely_command("anomaly", "score", "m.likely", "today.csv", "--incidents")
    found = pl.read_csv(io.StringIO(done.stdout))
    assert found["rows"].sum() == 6 * 18  # on each host, the new level is normal after three hours
    assert found["kind"].to_list() == ["level"] * 2  # the first host, and then the fleet
    assert found["reason"].str.contains("memory moved from").all()


def test_qc_and_ops_jobs(shared, tmp_path):
    jobs = make_jobs(tmp_path, seed=42)
    parts, fleet = anomaly_jobs.qc(jobs / "qc"), anomaly_jobs.ops(jobs / "ops")
    assert (
        parts["average_precision"] >= 0.95 and parts["f1"] >= 0.9 and parts["reason_share"] >= 0.9
    )
    assert (
        fleet["caught"] >= 39
        and fleet["false_alarms_per_day"] <= 10
        and fleet["reason_share"] >= 0.9
    )


@pytest.mark.parametrize("by", ["host", None])
def test_long_stream_that_comes_one_metric_after_another_is_put_together(fleet, monkeypatch, by):
    def long(table):
        return table.unpivot(index=["timestamp", "host"], variable_name="name")

    today = fleet(1, 14, 1, ["db-1"])
    detector = likely.AnomalyDetector(by=by, time="timestamp", metric="name")
    detector.fit(long(fleet(0, hosts=["db-1"])))
    pieces = [as_table(piece) for piece in long(today).iter_slices(100)]
    monkeypatch.setattr(streaming, "is_live", lambda source: True)
    monkeypatch.setattr(streaming, "live_answers", lambda answer, formats: map(answer, pieces))
    answers = pl.concat(streaming.annotated_batches(detector, "-"))
    assert answers["anomaly_score"].to_list() == detector.anomaly_score(today).tolist()


@contextmanager
def substituted(text):
    """A path that can be read once, as a shell makes of <(command)."""
    reader, writer = os.pipe()
    os.write(writer, text.encode())
    os.close(writer)
    yield f"/dev/fd/{reader}"
    os.close(reader)


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="pipes have no paths here")
def test_a_pipe_with_a_path_is_scanned_like_a_file(normal_table, tmp_path, likely_command):
    normal_table(0).head(100).write_csv(file := tmp_path / "rows.csv")
    options = "--ignore", "x1,x2"
    with substituted(file.read_text()) as pipe:
        done = likely_command("anomaly", "scan", pipe, *options)
    assert done.returncode == 0, done.stderr
    assert done.stdout == likely_command("anomaly", "scan", file, *options).stdout
    with substituted(file.read_text()) as pipe:
        assert likely.scan(pipe).equals(likely.scan(file))
    with substituted(file.read_text()) as pipe:
        assert len(likely.AnomalyDetector().fit_predict(pipe)) == 100
