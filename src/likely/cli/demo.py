"""`likely demo`: three jobs from start to end, on made-up data."""

import shlex
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import likely
from likely.cli.output import emit
from likely.errors import LikelyError, listed

if TYPE_CHECKING:
    import polars as pl

# What the demo writes besides its tables, and the table that shows an earlier demo wrote it.
_RESULTS = {
    f"{job}.{ending}": table
    for job, table in [("parts", "parts.csv"), ("ops", "history.csv"), ("shop", "ratings.csv")]
    for ending in ("likely", "html")
}


def _write_tables(folder: Path) -> None:
    """Unless that, or a model, would replace a file that is not the demo's own."""
    from likely.cli.demo_data import sample_tables

    with tempfile.TemporaryDirectory() as drafts:
        contents = {}
        for name, frame in sample_tables().items():
            emit(frame, Path(drafts, name))
            contents[name] = Path(drafts, name).read_bytes()
    own = {
        n for n in contents if (folder / n).is_file() and (folder / n).read_bytes() == contents[n]
    }
    own |= {name for name, table in _RESULTS.items() if table in own}
    if others := [n for n in (*contents, *_RESULTS) if n not in own and (folder / n).exists()]:
        raise LikelyError(
            f"The demo would replace {listed(others)} in {folder}. Name a new folder."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise LikelyError(f"Cannot write to {folder}: {error.strerror}. Name another.") from error


def _show(command: str, result: "str | pl.DataFrame") -> None:
    print(f"\n$ likely {command}", flush=True)
    if isinstance(result, str):
        print(result, flush=True)
    else:
        emit(result, format="table")


def _factory() -> None:
    print("1. Faulty parts, from measurements and a few known failures", flush=True)
    detector = likely.AnomalyDetector(by="line", ignore=["serial"]).fit("parts.csv", "result")
    detector.save("parts.likely")
    options = "--by line --ignore serial --label result"
    _show(f"anomaly fit parts.csv -o parts.likely {options}", detector.summary())
    flagged = detector.annotate("new_parts.csv").filter("is_anomaly")
    _show(
        "anomaly score parts.likely new_parts.csv --only-flagged",
        flagged.select("serial", "line", "anomaly_score", "reason"),
    )
    likely.report(detector, "parts.csv", "parts.html")


def _fleet() -> None:
    print("\n\n2. Incidents on servers, from two weeks of metrics", flush=True)
    detector = likely.AnomalyDetector(by="host", time="timestamp", false_alarms="1/week")
    detector.fit("history.csv").save("ops.likely")
    options = "--by host --time timestamp --false-alarms 1/week"
    _show(f"anomaly fit history.csv -o ops.likely {options}", detector.summary())
    likely.report(detector, "today.csv", "ops.html")
    _show("anomaly watch ops.likely today.csv", detector.watch("today.csv").drop("column"))


def _shop() -> None:
    print("\n\n3. What to offer a customer, from ratings and a catalogue", flush=True)
    recommender = likely.Recommender().fit("ratings.csv", items="items.csv", evaluate=True)
    recommender.save("shop.likely")
    _show("recommend fit ratings.csv -o shop.likely --items items.csv", recommender.summary())
    top = recommender.recommend("007", n=5, where="in_stock")
    _show(
        "recommend top shop.likely --user 007 -n 5 --where in_stock",
        top.select("rank", "item", "title", "because"),
    )
    likely.report(recommender, None, "shop.html")


def demo(
    folder: Annotated[Path, Argument(help="Where its data and models go.")] = Path("likely-demo"),
) -> None:
    """Make small data, fit a model for each of three jobs, and show and report what they find."""
    folder = folder.expanduser()
    _write_tables(folder)
    with chdir(folder):
        _factory()
        _fleet()
        _shop()
    print("\n\nOpen the reports in a browser: parts.html, ops.html and shop.html.", flush=True)
    if folder != Path():
        print(f"They are beside the data and the models: cd {shlex.quote(str(folder))}", flush=True)
