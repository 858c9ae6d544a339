"""`likely anomaly`: each command calls the Python API."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import likely
from likely._atomic import locked
from likely.cli.options import (
    Exact,
    Format,
    ModelFile,
    ModelOutput,
    Output,
    Seed,
    TableFile,
    Threads,
    reads_tables,
)
from likely.cli.output import check_output, emit, say
from likely.cli.status import Alarm
from likely.errors import LikelyError, counted

if TYPE_CHECKING:
    import polars as pl

    from likely.anomaly.detector import AnomalyDetector

app = typer.Typer(no_args_is_help=True, help="Learn what is normal, and flag the unlikely rows.")

Model = Annotated[
    str, Option(metavar="NAME", help="auto, independent, multivariate or supervised.")
]
By = Annotated[list[str] | None, Option(metavar="COLUMN", help="Each group gets its own normal.")]
Time = Annotated[str | None, Option(metavar="COLUMN", help="For daily and weekly cycles.")]
TimeZone = Annotated[
    str | None, Option(metavar="NAME", help="The clock that cycles follow, such as Europe/Berlin.")
]
Metric = Annotated[
    str | None, Option(metavar="COLUMN", help="In a long table, the column that names the metric.")
]
Ignore = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Carry along, and do not model.")
]
Feature = Annotated[
    list[str] | None, Option(metavar="NAME=EXPRESSION", help="Such as 'load=cpu / traffic'.")
]
Transform = Annotated[
    list[str] | None,
    Option(metavar="[COLUMN=]KIND", help="log, log:C, sqrt, power:P or auto; alone, for all."),
]
FalseAlarms = Annotated[
    str, Option(metavar="RATE", help="A share of normal rows; with --time also 1/day.")
]
Label = Annotated[str | None, Option(metavar="COLUMN", help="Says which rows are anomalies.")]
AnomalyLabel = Annotated[
    list[str] | None, Option(metavar="VALUE", help="The label that means an anomaly.")
]
MissCost = Annotated[float | None, Option(help="With labels: the cost of a missed anomaly.")]
AlarmCost = Annotated[float | None, Option(help="With labels: the cost of a false alarm.")]
OnlyFlagged = Annotated[bool, Option("--only-flagged", help="Write the anomalies alone.")]
Incidents = Annotated[bool, Option("--incidents", help="Write a line for each run or slow fault.")]
FailOnAlarm = Annotated[bool, Option("--fail-on-alarm", help="Exit with 1 if anything is found.")]
Report = Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML report.")]
Changed = Annotated[Path | None, Option("--output", "-o", help="Default: replace MODEL.")]


def _pairs(given: list[str] | None, flag: str, example: str) -> dict[str, str] | None:
    if wrong := [pair for pair in given or [] if "=" not in pair.strip("= ")]:
        raise LikelyError(f"{flag} {wrong[0]!r} has no name. Write it as {flag} {example}.")
    split = (pair.split("=", 1) for pair in given or [])
    return {name.strip(): value.strip() for name, value in split} or None


def _transforms(given: list[str] | None) -> Any:
    def kind(text: str) -> Any:
        name, _, number = text.lower().partition(":")
        try:
            return (name, float(number)) if number else name
        except ValueError:
            return text

    if given and len(given) == 1 and "=" not in given[0] and ":" not in given[0]:
        return kind(given[0])
    pairs = _pairs(given, "--transform", "latency_ms=log")
    return pairs and {column: kind(text) for column, text in pairs.items()}


def _columns(given: list[str] | None, table: str) -> list[str] | None:
    """Both `--by a --by b` and `--by a,b`, unless a column's own name has the comma."""
    if not given or not any("," in name for name in given):
        return given or None
    from likely.data.batches import batches

    known = [] if table == "-" else next(batches(table)).columns
    split = ([name] if name in known else name.split(",") for name in given)
    return [name.strip() for names in split for name in names]


def _parsed(table: str, by: By, ignore: Ignore, feature: Feature, transform: Transform) -> Any:
    return {
        "by": _columns(by, table),
        "ignore": _columns(ignore, table),
        "features": _pairs(feature, "--feature", "'load=cpu / traffic'"),
        "transforms": _transforms(transform),
    }


def _detector(path: Path, threads: int | None) -> "AnomalyDetector":
    detector = likely.load(path)
    if not isinstance(detector, likely.AnomalyDetector):
        raise LikelyError(f"{path} is a recommender. Use it with `likely recommend`.")
    return detector.set_params(n_jobs=threads)


def _kept_for_reuse(table: str, again: bool) -> Any:
    """Standard input can be read only once."""
    return likely.read_table(table) if again and table == "-" else table


def _answer(
    detector: "AnomalyDetector", table: Any, only_flagged: bool, incidents: bool, *target: Any
) -> int:
    """Write the results and say what they come to. Returns the number of alarms."""
    if incidents:
        from likely.data.live import is_live

        say("Incidents are listed once the input ends." if is_live(table) else "")
        lines = detector.incidents(table)
        emit(lines, *target)
        say(f"Found {counted(lines.height, 'incident')}.")
        return int(lines.height)
    from likely.anomaly.explain.totals import Totals
    from likely.anomaly.streaming import annotated_batches

    totals = Totals()

    def frames() -> Iterator["pl.DataFrame"]:
        for frame in annotated_batches(detector, table, totals):
            yield frame.filter(frame["is_anomaly"]) if only_flagged else frame

    emit(frames(), *target)
    say(totals.summary(detector._fitted))
    return totals.flagged


def _write_report(
    detector: "AnomalyDetector", table: Any, path: Path | None, y: Any = None
) -> None:
    if path:
        likely.report(detector, table, path, y=y)
        say(f"Wrote {path}.")


@app.command()
@reads_tables
def fit(
    table: TableFile,
    output: ModelOutput,
    by: By = None,
    time: Time = None,
    label: Label = None,
    ignore: Ignore = None,
    model: Model = "auto",
    false_alarms: FalseAlarms = "0.001",
    feature: Feature = None,
    transform: Transform = None,
    metric: Metric = None,
    time_zone: TimeZone = None,
    epsilon: Annotated[float | None, Option(help="Textbook models: flag p(x) below this.")] = None,
    log_epsilon: Annotated[float | None, Option(help="The same, as a natural logarithm.")] = None,
    anomaly_label: AnomalyLabel = None,
    miss_cost: MissCost = None,
    alarm_cost: AlarmCost = None,
    leave_out: Annotated[
        list[int] | None, Option(metavar="NUMBER", help="A group that the summary says lies apart.")
    ] = None,
    report: Report = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Learn from a history that is mostly normal."""
    check_output(output, table)
    check_output(report, table, output)
    detector = likely.AnomalyDetector(
        model,
        **_parsed(table, by, ignore, feature, transform),
        time=time,
        time_zone=time_zone,
        metric=metric,
        false_alarms=false_alarms,
        epsilon=epsilon,
        log_epsilon=log_epsilon,
        anomaly_label=anomaly_label or None,
        leave_out=leave_out or None,
        random_state=seed,
        n_jobs=threads,
    )
    rows = _kept_for_reuse(table, report is not None)
    detector.fit(rows, label, miss_cost=miss_cost, alarm_cost=alarm_cost).save(output)
    say(detector.summary(warnings=False))
    say(f"Saved {output}.")
    _write_report(detector, rows, report, label)


@app.command()
@reads_tables
def score(
    model: ModelFile,
    table: TableFile,
    output: Output = None,
    only_flagged: OnlyFlagged = False,
    incidents: Incidents = False,
    fail_on_alarm: FailOnAlarm = False,
    report: Report = None,
    format: Format = None,
    exact: Exact = False,
    threads: Threads = None,
) -> None:
    """Add a score, a flag and a reason to each row. Standard input is answered as it comes."""
    check_output(output, table, model)
    check_output(report, table, model, output)
    detector, rows = _detector(model, threads), _kept_for_reuse(table, report is not None)
    alarms = _answer(detector, rows, only_flagged, incidents, output, format, exact)
    _write_report(detector, rows, report)
    if fail_on_alarm and alarms:
        raise Alarm


@app.command()
@reads_tables
def scan(
    table: TableFile,
    output: Output = None,
    by: By = None,
    time: Time = None,
    ignore: Ignore = None,
    model: Model = "auto",
    false_alarms: FalseAlarms = "0.001",
    feature: Feature = None,
    transform: Transform = None,
    metric: Metric = None,
    time_zone: TimeZone = None,
    only_flagged: OnlyFlagged = False,
    incidents: Incidents = False,
    fail_on_alarm: FailOnAlarm = False,
    report: Report = None,
    format: Format = None,
    exact: Exact = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Find the outliers within one table."""
    from likely.anomaly.scan import Scanner

    check_output(output, table)
    check_output(report, table, output)
    scanner = Scanner(
        model,
        **_parsed(table, by, ignore, feature, transform),
        time=time,
        time_zone=time_zone,
        metric=metric,
        false_alarms=false_alarms,
        random_state=seed,
        n_jobs=threads,
    )
    rows = _kept_for_reuse(table, True)
    scanner.fit(rows)
    say(scanner.summary(warnings=False))
    alarms = _answer(scanner, rows, only_flagged, incidents, output, format, exact)
    _write_report(scanner, rows, report)
    if fail_on_alarm and alarms:
        raise Alarm


@app.command()
@reads_tables
def tune(
    model: ModelFile,
    table: TableFile,
    label: Annotated[str, Option(metavar="COLUMN", help="Says which rows are anomalies.")],
    output: Changed = None,
    anomaly_label: AnomalyLabel = None,
    miss_cost: MissCost = None,
    alarm_cost: AlarmCost = None,
    threads: Threads = None,
) -> None:
    """Choose the model and the threshold on labelled rows."""
    check_output(output, table)
    with locked(output or model):
        detector = _detector(model, threads)
        if anomaly_label:
            detector.set_params(anomaly_label=anomaly_label)
        detector.tune(table, label, miss_cost=miss_cost, alarm_cost=alarm_cost)
        detector.save(output or model)
    say(detector.summary(warnings=False))
    say(f"Saved {output or model}.")


@app.command()
@reads_tables
def update(
    model: ModelFile,
    table: TableFile,
    output: Changed = None,
    half_life: Annotated[
        str | None, Option(metavar="ROWS|7d", help="Earlier rows count half after this much.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Learn from new rows too, except from incidents."""
    check_output(output, table)
    with locked(output or model):
        detector = _detector(model, threads)
        detector.update(table, half_life=half_life).save(output or model)
    say(detector.summary(warnings=False))
    say(f"Saved {output or model}.")


@app.command()
@reads_tables
def apart(
    model: ModelFile,
    table: TableFile,
    output: Output = None,
    format: Format = None,
    exact: Exact = False,
) -> None:
    """List the rows of the groups that the summary says lie apart."""
    check_output(output, table, model)
    emit(_detector(model, None).rows_apart(table), output, format, exact)
