"""`likely anomaly watch` from each source, through kills and outages."""

import json
import shutil
import subprocess
import sys
import time

import polars as pl
import pytest

import likely
from likely.alerting import runs, streams
from likely.alerting.prometheus import Prometheus
from likely.alerting.session import Session
from likely.errors import SourceError

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")

WATCH = ["anomaly", "watch", "ops.likely", "--format", "jsonl"]
QUERIES = ["--query", "load=load", "--query", "disk=used"]


def keys(lines):
    return [(line["incident"], line["event"]) for line in lines]


def printed(text):
    return [json.loads(line) for line in text.splitlines()]


def posted(webhook):
    return [event for body in webhook.bodies for event in body["events"]]


@pytest.fixture
def model(demo, tmp_path):
    return shutil.copyfile(demo / "ops.likely", tmp_path / "ops.likely")


@pytest.fixture(scope="module")
def today(demo):
    return (demo / "today.csv").read_text().splitlines(keepends=True)


@pytest.fixture(scope="module")
def expected(demo):
    events = likely.load(demo / "ops.likely").watch(demo / "today.csv")
    assert {"web-07", "web-02", "db-01"} <= set(events["group"])
    return keys(events.to_dicts())


def test_cron_on_a_growing_file_gives_each_event_once(
    model, today, expected, webhook, likely_command, tmp_path
):
    lines = []
    for end in 105, 400, 400, len(today):
        (tmp_path / "log.csv").write_text("".join(today[:end]))
        done = likely_command(*WATCH, "log.csv", "--webhook", webhook.url)
        assert done.returncode == 0, done.stderr
        lines += printed(done.stdout)
    assert keys(lines) == keys(posted(webhook)) == expected


def test_a_pipe_survives_a_bad_line_and_is_saved_at_its_end(model, today, expected, likely_command):
    bad = "2025-03-17 05:00:00,web-01,1,2,3,4,5,6,7\n"
    text = "".join([*today[:200], bad, *today[200:]])
    done = likely_command(*WATCH, "-", "--fail-on-alarm", input=text)
    assert done.returncode == 1 and keys(printed(done.stdout)) == expected
    assert "line 201" in done.stderr
    assert likely.load(model).watched_until_.hour == 23


@pytest.mark.parametrize("source", ["-", "header.csv"])
def test_an_input_without_rows_is_not_all_is_well(source, model, today, likely_command, tmp_path):
    (tmp_path / "header.csv").write_text(today[0])
    score = ["anomaly", "score", model, "--fail-on-alarm"]
    for command in WATCH, score, [*score, "--incidents"]:
        done = likely_command(*command, source, input=today[0])
        assert done.returncode == 3 and "row" in done.stderr


def test_alerts_that_could_not_be_delivered_go_out_with_the_next_run(
    model, demo, expected, webhook, closed_port, likely_command
):
    watch = [*WATCH, demo / "today.csv", "--fail-on-alarm", "--webhook"]
    assert likely_command(*watch, closed_port).returncode == 4
    assert likely_command(*watch, webhook.url).stdout == ""
    assert keys(posted(webhook)) == expected


def test_a_kill_before_the_save_loses_no_incident_and_renames_none(
    model, demo, expected, webhook, likely_command, monkeypatch
):
    watch = [*WATCH, demo / "today.csv", "--webhook", webhook.url]
    with monkeypatch.context() as killed:
        killed.setattr(likely.AnomalyDetector, "save", lambda *_: sys.exit(137))
        killed.setattr(Session, "deliver", lambda _: None)
        assert likely_command(*watch).returncode == 137
    assert likely_command(*watch).returncode == 0 and keys(posted(webhook)) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="renames a file that is open")
def test_follow_goes_on_across_a_rotation_a_kill_and_a_restart(
    model, today, expected, webhook, tmp_path
):
    def until_posted(count):
        command = [
            sys.executable,
            "-m",
            "likely",
            *WATCH,
            log,
            "--follow",
            "--webhook",
            webhook.url,
        ]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
            try:
                for change, least in count:
                    change()
                    while len(set(keys(posted(webhook)))) < least:
                        assert process.poll() is None
                        time.sleep(0.02)
            finally:
                process.kill()

    def rotate():
        log.rename(tmp_path / "log.1.csv")
        log.write_text("".join([today[0], *today[200:420]]))

    def grow():
        with log.open("a") as file:
            file.writelines(today[420:])

    (log := tmp_path / "log.csv").write_text("".join(today[:200]))
    until_posted([(lambda: None, 2), (rotate, 3)])
    until_posted([(grow, len(expected))])
    assert list(dict.fromkeys(keys(posted(webhook)))) == expected


def test_a_mute_during_a_watch_counts_and_loses_no_row(model, demo, likely_command):
    rows = pl.read_csv(demo / "today.csv")
    session = Session(model, lambda: likely.load(model), [])
    assert pl.concat(session.take(rows[:40])).is_empty()
    times = ["--from", "2025-03-17 02:30", "--to", "2025-03-17 05:00"]
    assert likely_command("anomaly", "mute", model, *times, "--group", "web-07").returncode == 0
    events = pl.concat(session.take(rows[40:], save=True))
    alone = likely.load(demo / "ops.likely")
    alone.mute(times[1], times[3], "web-07")
    assert events.equals(alone.watch(rows)) and "web-07" not in events["group"]


@pytest.mark.parametrize(
    ("options", "groups"),
    [("--direction low", set()), ("--min-change cpu_pct=50 --direction high", {"web-02", "db-01"})],
)
def test_the_options_of_a_fit_say_what_is_an_incident(options, groups, demo, likely_command):
    fit = ["anomaly", "fit", demo / "history.csv", "--by", "host", "--time", "timestamp"]
    likely_command(*fit, "--false-alarms", "0.1/week", *options.split(), "-o", "ops.likely")
    done = likely_command(*WATCH, demo / "today.csv")
    assert done.returncode == 0 and {line["group"] for line in printed(done.stdout)} == groups


def test_feedback_takes_the_id_that_watch_gave(model, demo, likely_command):
    first = printed(likely_command(*WATCH, demo / "today.csv").stdout)[0]
    before = model.read_bytes()
    feedback = ["anomaly", "feedback", model, "--not-real"]
    assert likely_command(*feedback, "unknown").returncode == 2 and model.read_bytes() == before
    assert likely_command(*feedback, first["incident"]).returncode == 0
    assert model.read_bytes() != before


def test_a_pipe_that_goes_quiet_opens_an_incident(model, monkeypatch):
    clock = iter(range(0, 10**6, 600))
    monkeypatch.setattr(runs.time, "monotonic", lambda: next(clock))
    monkeypatch.setattr(runs, "with_pauses", lambda *_: [None] * 8)
    session = Session(model, lambda: likely.load(model), [])
    frames = []
    with pytest.raises(SourceError, match="No row came"):
        frames.extend(runs.watch_stream(session, None, "a pipe"))
    assert set(pl.concat(frames)["kind"]) == {"silent"}


def test_a_reader_that_waits_gives_pauses_and_then_its_error():
    def read():
        yield 1
        time.sleep(0.2)
        raise SourceError("down")

    seen = []
    with pytest.raises(SourceError):
        seen.extend(streams.with_pauses(read, 0.01))
    assert [item for item in seen if item is not None] == [1] and seen[-1] is None


@pytest.fixture
def fitted_on_prometheus(prometheus, likely_command, monkeypatch):
    """Six hours ago."""
    latest = Prometheus.latest
    with monkeypatch.context() as earlier:
        earlier.setattr(Prometheus, "latest", lambda source: latest(source) - 6 * 3600)
        options = ["--by", "instance", "--false-alarms", "1/week", "-o", "ops.likely"]
        done = likely_command("anomaly", "fit", "--prometheus", prometheus, *QUERIES, *options)
    assert done.returncode == 0, done.stderr


def test_from_prometheus_to_alertmanager(
    fitted_on_prometheus, prometheus, alertmanager, firing, likely_command
):
    watch = [*WATCH, "--prometheus", prometheus, *QUERIES, "--alertmanager", alertmanager]
    done = likely_command(*watch, "--fail-on-alarm")
    opened = [line for line in printed(done.stdout) if line["event"] == "open"]
    assert done.returncode == 1, done.stderr
    assert [line["group"] for line in opened] == ["web-2:9100", "db-1:9100"]
    assert (opened[0]["column"], opened[1]["kind"]) == ("load", "silent")
    assert set(firing()) == {line["incident"] for line in opened}
    assert likely_command(*watch).stdout == ""


def test_a_prometheus_that_is_down_or_has_lost_a_metric_exits_with_3(
    fitted_on_prometheus, prometheus, closed_port, likely_command, tmp_path
):
    before = (tmp_path / "ops.likely").read_bytes()
    for way in [], ["--follow"]:
        done = likely_command(*WATCH, "--prometheus", closed_port, *QUERIES, *way)
        assert done.returncode == 3 and "Cannot reach" in done.stderr
    assert (tmp_path / "ops.likely").read_bytes() == before
    renamed = ["--query", "load=renamed", *QUERIES[2:]]
    for _ in range(2):  # also when no step is due
        done = likely_command(*WATCH, "--prometheus", prometheus, *renamed)
        assert done.returncode == 3 and "No series for load" in done.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "Give a table, or --prometheus"),
        ("a.csv --query a=b", "goes with --prometheus"),
        ("a.parquet --follow", "one file of CSV or JSON lines"),
        ("a.csv --webhook localhost", "no URL"),
        ("--prometheus {url} --query cpu_pct=a", "needs mem_pct"),
        ('--prometheus {url} --query up{{job="a"}}', "has no name"),
    ],
)
def test_bad_options_are_refused(options, cause, model, closed_port, likely_command):
    done = likely_command(*WATCH, *options.format(url=closed_port).split())
    assert done.returncode == 2 and cause in done.stderr
