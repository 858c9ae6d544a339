"""`likely anomaly score`, `scan` and `apart`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from likely.cli.anomaly.options import (
    Bands,
    By,
    Direction,
    FailOnAlarm,
    FalseAlarms,
    Feature,
    Holidays,
    Ignore,
    Incidents,
    Metric,
    MinChange,
    Model,
    OnlyFlagged,
    Report,
    Time,
    TimeZone,
    Transform,
    kept_for_reuse,
    load_detector,
    parsed,
    watch_options,
    write_report,
)
from likely.cli.options import (
    Exact,
    Format,
    ModelFile,
    Output,
    Seed,
    TableFile,
    Threads,
    reads_tables,
)
from likely.cli.output import check_output, emit, say
from likely.cli.status import Alarm
from likely.errors import SourceError, counted

if TYPE_CHECKING:
    import polars as pl

    from likely.anomaly.detector import AnomalyDetector


def _has_rows(table: Any) -> bool:
    from likely.data.batches import batches

    return any(part.height for part in (batches(table) if isinstance(table, str) else [table]))


def _raise_alarm(alarms: int | None) -> None:
    if alarms is None:
        raise SourceError("The input has no rows, so it cannot show that all is well. Check it.")
    if alarms:
        raise Alarm


def _answer(
    detector: "AnomalyDetector",
    table: Any,
    only_flagged: bool,
    incidents: bool,
    *target: Any,
    bands: bool = False,
) -> int | None:
    """Write the results and say what they come to. Gives the alarms, or None without rows."""
    if incidents:
        from likely.data.live import is_live

        say("Incidents are listed once the input ends." if is_live(table) else "")
        lines = detector.incidents(table := kept_for_reuse(table, again=True))
        emit(lines, *target)
        say(f"Found {counted(lines.height, 'incident')}.")
        return int(lines.height) if lines.height or _has_rows(table) else None
    from likely.anomaly.explain.totals import Totals
    from likely.anomaly.streaming import annotated_batches

    totals = Totals()

    def frames() -> Iterator["pl.DataFrame"]:
        for frame in annotated_batches(detector, table, totals, bands):
            yield frame.filter(frame["is_anomaly"]) if only_flagged else frame

    emit(frames(), *target)
    say(totals.summary(detector._fitted))
    return totals.flagged if totals.rows else None


@reads_tables
def score(
    model: ModelFile,
    table: TableFile,
    output: Output = None,
    only_flagged: OnlyFlagged = False,
    incidents: Incidents = False,
    bands: Bands = False,
    fail_on_alarm: FailOnAlarm = False,
    report: Report = None,
    format: Format = None,
    exact: Exact = False,
    threads: Threads = None,
) -> None:
    """Add a score, a flag and a reason to each row. Standard input is answered as it comes."""
    check_output(output, table, model)
    check_output(report, table, model, output)
    detector, rows = load_detector(model, threads), kept_for_reuse(table, report is not None)
    alarms = _answer(detector, rows, only_flagged, incidents, output, format, exact, bands=bands)
    write_report(detector, rows, report)
    if fail_on_alarm:
        _raise_alarm(alarms)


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
    direction: Direction = None,
    min_change: MinChange = None,
    holidays: Holidays = None,
    only_flagged: OnlyFlagged = False,
    incidents: Incidents = False,
    bands: Bands = False,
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
        **parsed(table, by, ignore, feature, transform),
        **watch_options(direction, min_change, holidays),
        time=time,
        time_zone=time_zone,
        metric=metric,
        false_alarms=false_alarms,
        random_state=seed,
        n_jobs=threads,
    )
    rows = kept_for_reuse(table, True)
    scanner.fit(rows)
    say(scanner.summary(warnings=False))
    alarms = _answer(scanner, rows, only_flagged, incidents, output, format, exact, bands=bands)
    write_report(scanner, rows, report)
    if fail_on_alarm:
        _raise_alarm(alarms)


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
    emit(load_detector(model).rows_apart(table), output, format, exact)
