"""The shell around the commands: help, the demo, info, outputs and exits."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pytest
from typer.main import get_command

import likely
from likely import errors
from likely._atomic import locked
from likely.cli import app

LIKELY = [sys.executable, "-m", "likely"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX pipes and signals")


def with_imports(*arguments, folder=None):
    command = [sys.executable, "-X", "importtime", *LIKELY[1:], *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return done, {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_scoring_loads_nothing_that_only_a_fit_or_a_server_needs(demo):
    _, imported = with_imports("anomaly", "score", "ops.likely", "today.csv", folder=demo)
    unneeded = {"likely.anomaly.training", "sklearn", "httpx", "holidays", "narwhals", "filelock"}
    assert "numba" in imported and imported.isdisjoint(unneeded)


def test_help_loads_no_numeric_library():
    done, imported = with_imports("--help")
    assert "typer" in imported and imported.isdisjoint({"numpy", "polars", "numba", "fastapi"})
    assert all(name in done.stdout for name in ("anomaly", "recommend", "demo", "info", "serve"))


def test_the_demo_finds_the_faults_that_its_data_holds(demo):
    factory, fleet, shop = (demo / "demo.txt").read_text(encoding="utf-8").split("\n\n\n")[:3]
    parts = factory.partition("--only-flagged")[2]
    assert all(column in parts for column in ("hardness_hrc", "roughness_um"))
    incidents = fleet.partition("anomaly watch")[2]
    assert all(host in incidents for host in ("web-07", "web-02", "db-01"))
    assert "because" in shop
    for made in ("*.likely", "*.html"):
        assert {path.stem for path in demo.glob(made)} == {"parts", "ops", "shop"}


@pytest.mark.parametrize("name", ["ratings.csv", "shop.likely"])
def test_the_demo_replaces_no_file_of_the_user(name, likely_command, tmp_path):
    (tmp_path / name).write_text("mine")
    done = likely_command("demo", ".")
    assert done.returncode == 2 and name in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_demo_runs_again_in_its_own_folder_with_the_same_result(demo, likely_command, tmp_path):
    shutil.copytree(demo, tmp_path / "likely-demo")
    before = (demo / "demo.txt").read_text(encoding="utf-8")
    assert likely_command("demo").stdout.splitlines()[:-2] == before.splitlines()[:-2]


def test_info_describes_a_model_in_words_and_in_json(demo, likely_command):
    assert "by='host'" in likely_command("info", demo / "ops.likely").stdout
    facts = json.loads(likely_command("info", demo / "shop.likely", "--format", "json").stdout)
    assert facts["kind"] == "Recommender" and facts["summary"] and facts["evaluation"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("info {demo}/parts.csv", "not a likely model"),
        ("anomaly score {demo}/parts.likely gone.csv -o out.csv", "gone.csv"),
        ("anomaly score {demo}/parts.likely {demo}/today.csv -o out.csv", "no column"),
        ("anomaly score {demo}/parts.likely bad.csv -o out.csv", 'line 301: "heavy"'),
        ("anomaly score {demo}/parts.likely out.csv -o out.csv", "also an input"),
        ("anomaly score {demo}/parts.likely bad.csv -o out.csv --format xml", "--format xml"),
        ("anomaly score {demo}/parts.likely bad.csv -o gone/out.csv", "does not exist"),
        ("anomaly score {demo}/parts.likely bad.csv --decimal x", "--decimal x"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_the_output(
    command, cause, demo, likely_command, tmp_path
):
    parts = pl.read_csv(demo / "new_parts.csv", infer_schema=False)
    parts[299, "mass_g"] = "heavy"
    parts.write_csv(tmp_path / "bad.csv")
    (tmp_path / "out.csv").write_text("old")
    done = likely_command(*(word.format(demo=demo) for word in command.split()))
    assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / "out.csv").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    "command",
    [
        "anomaly score {demo}/parts.likely logs -o logs/a.csv",
        "anomaly score {demo}/parts.likely logs/*.csv -o logs/../logs/a.csv",
        "anomaly score {demo}/parts.likely logs --report link.csv",
        "anomaly score {demo}/parts.likely logs -o new --report ./new",
        "anomaly fit logs -o new --report new",
        "recommend fit {demo}/ratings.csv --items logs -o logs/a.csv",
        "recommend fit {demo}/ratings.csv -o new --report logs/../new",
    ],
)
def test_an_output_replaces_no_input_and_no_other_output(command, demo, likely_command, tmp_path):
    (tmp_path / "logs").mkdir()
    table = Path(shutil.copy(demo / "new_parts.csv", tmp_path / "logs/a.csv"))
    (tmp_path / "link.csv").symlink_to(table)
    done = likely_command(*(word.format(demo=demo) for word in command.split()))
    assert done.returncode == 2 and "would be lost" in done.stderr
    assert table.read_bytes() == (demo / "new_parts.csv").read_bytes()
    assert not (tmp_path / "new").exists()


def test_an_update_waits_for_another_and_both_count(demo, tmp_path):
    model = Path(shutil.copy(demo / "shop.likely", tmp_path))
    (tmp_path / "bob.csv").write_text("user,item,rating,date\nbob,0451,5,2025-03-01\n")
    command = [*LIKELY, "recommend", "update", model, tmp_path / "bob.csv"]
    with locked(model):
        first = likely.load(model)
        second = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert "Waiting" in second.stderr.readline()
        first.update([{"user": "ann", "item": "0451", "rating": 4, "date": "2025-03-01"}])
        first.save(model)
    second.communicate()
    assert second.returncode == 0 and {"ann", "bob"} <= set(likely.load(model).user_ids_)


@pytest.mark.parametrize(
    ("error", "status"),
    [(EOFError, 2), (ZeroDivisionError, 70), (pl.exceptions.PanicException, 70)],
)
def test_no_failure_has_the_status_of_an_alarm(error, status, likely_command, monkeypatch):
    monkeypatch.setattr(likely, "load", mock.Mock(side_effect=error("cause")), raising=False)
    assert likely_command("info", "any.likely").returncode == status


def test_redirected_output_is_utf_8_whatever_the_system_prefers(tmp_path):
    rows = {"ΔP": np.random.default_rng(0).normal(size=50)}
    likely.AnomalyDetector("independent").fit(rows).save(model := tmp_path / "m.likely")
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*LIKELY, "info", model], env=windows, capture_output=True)
    assert "ΔP" in done.stdout.decode()


def test_a_suggested_option_is_quoted_for_the_systems_shell(monkeypatch):
    monkeypatch.setattr(errors, "_as_flags", True)
    for platform, quoted in ("linux", "'cpu load'"), ("win32", '"cpu load"'):
        monkeypatch.setattr(errors.sys, "platform", platform)
        assert errors.option("ignore", ["cpu load"]) == f"--ignore {quoted}"


def test_csv_carries_cells_as_written_and_json_has_numbers(demo, likely_command, tmp_path):
    lines = (demo / "new_parts.csv").read_text().splitlines()
    lines[1] = "007,A,22.000,64.00,191.0,60,0.20"
    (tmp_path / "new.csv").write_text("\n".join(lines))
    score = ["anomaly", "score", demo / "parts.likely", "new.csv"]
    assert likely_command(*score).stdout.splitlines()[1].startswith(lines[1])
    first = json.loads(likely_command(*score, "--format", "json").stdout)[0]
    assert (first["serial"], first["diameter_mm"]) == ("007", 22)


def test_a_file_saved_in_europe_scores_as_the_plain_one(demo, likely_command, tmp_path):
    today = pl.read_csv(demo / "today.csv", try_parse_dates=True)
    text = today.write_csv(separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M")
    (tmp_path / "today.csv").write_text(
        "Export\n\n" + text.replace("_pct", " PCT"), encoding="utf-16"
    )
    plain, local = (
        likely_command("anomaly", "score", demo / "ops.likely", folder / "today.csv")
        for folder in (demo, tmp_path)
    )
    assert pl.read_csv(local.stdout.encode())[:, -5:].equals(
        pl.read_csv(plain.stdout.encode())[:, -5:]
    )
    assert "above the table" in local.stderr


@posix
def test_a_closed_pipe_ends_quietly(demo):
    command = [*LIKELY, "anomaly", "score", demo / "ops.likely", demo / "history.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"timestamp")
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")
def test_a_full_disk_behind_standard_output_exits_with_2(demo):
    command = [*LIKELY, "recommend", "top", demo / "shop.likely", "--user", "007"]
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and "No space" in done.stderr and "Traceback" not in done.stderr


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stream_that_is_stopped_leaves_no_half_written_file(stop, demo, tmp_path):
    command = [*LIKELY, "anomaly", "score", demo / "ops.likely", "-", "-o", tmp_path / "out.csv"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write((demo / "today.csv").read_bytes())
        process.stdin.flush()
        while not any(draft.stat().st_size for draft in tmp_path.glob(".*.part")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 128 + stop and list(tmp_path.iterdir()) == []


def test_the_reference_names_every_command_and_option():
    manual = Path(__file__).parents[2] / "docs"
    text = "".join(page.read_text(encoding="utf-8") for page in manual.glob("*.md"))

    def unnamed(command):
        for name, inner in getattr(command, "commands", {}).items():
            yield from [name] * (name not in text)
            yield from unnamed(inner)
        for parameter in command.params:
            flags = [*parameter.opts, *parameter.secondary_opts]
            is_shown = flags[0].startswith("-") and not parameter.hidden
            if is_shown and not any(flag in text for flag in flags):
                yield flags[0]

    assert list(unnamed(get_command(app))) == []
