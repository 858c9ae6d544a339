"""`likely anomaly fit`, `tune` and `update`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import likely
from likely._atomic import locked
from likely.cli.anomaly.options import (
    AlarmCost,
    AnomalyLabel,
    By,
    Changed,
    Direction,
    FalseAlarms,
    Feature,
    Holidays,
    Ignore,
    Label,
    Metric,
    MinChange,
    MissCost,
    Model,
    OptionalTable,
    PrometheusUrl,
    Query,
    Report,
    Time,
    TimeZone,
    Transform,
    check_one_source,
    kept_for_reuse,
    load_detector,
    parsed,
    queries_in,
    watch_options,
    write_report,
)
from likely.cli.options import (
    ModelFile,
    ModelOutput,
    Seed,
    TableFile,
    Threads,
    reads_tables,
)
from likely.cli.output import check_output, say

if TYPE_CHECKING:
    import polars as pl


def _history_from(
    url: str, queries: dict[str, str], last: str | None, step: str | None, detector: Any
) -> "pl.DataFrame":
    """It also tells the detector which columns are the time, the groups and mere labels."""
    from likely.alerting.prometheus import USUAL_LAST, USUAL_STEP, Prometheus, seconds_in

    source = Prometheus(url, queries, seconds_in("step", step or USUAL_STEP))
    time = detector.time or "time"
    history = source.history(seconds_in("last", last or USUAL_LAST), detector.by, time)
    ignored = [*(detector.ignore or []), *history.other_labels]
    detector.set_params(by=history.by or None, time=time, ignore=ignored or None)
    return history.table


@reads_tables
def fit(
    output: ModelOutput,
    table: OptionalTable = None,
    prometheus: PrometheusUrl = None,
    query: Query = None,
    last: Annotated[str | None, Option(metavar="28d", help="With --prometheus: how much.")] = None,
    step: Annotated[str | None, Option(metavar="5m", help="With --prometheus: a row each.")] = None,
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
    direction: Direction = None,
    min_change: MinChange = None,
    holidays: Holidays = None,
    epsilon: Annotated[float | None, Option(help="Textbook models: flag p(x) below this.")] = None,
    log_epsilon: Annotated[float | None, Option(help="The same, as a natural logarithm.")] = None,
    anomaly_label: AnomalyLabel = None,
    miss_cost: MissCost = None,
    alarm_cost: AlarmCost = None,
    leave_out: Annotated[
        list[int] | None, Option(metavar="NUMBER", help="A group that the summary says lies apart.")
    ] = None,
    accept: Annotated[
        list[int] | None, Option(metavar="NUMBER", help="A flagged group apart that is normal.")
    ] = None,
    report: Report = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Learn from a history that is mostly normal."""
    check_one_source(table, prometheus, query=query, last=last, step=step)
    check_output(output, table)
    check_output(report, table, output)
    detector = likely.AnomalyDetector(
        model,
        **parsed(table, by, ignore, feature, transform),
        **watch_options(direction, min_change, holidays),
        time=time,
        time_zone=time_zone,
        metric=metric,
        false_alarms=false_alarms,
        epsilon=epsilon,
        log_epsilon=log_epsilon,
        anomaly_label=anomaly_label or None,
        leave_out=leave_out or None,
        accept=accept or None,
        random_state=seed,
        n_jobs=threads,
    )
    if table is None:
        rows = _history_from(str(prometheus), queries_in(query), last, step, detector)
    else:
        rows = kept_for_reuse(table, report is not None)
    detector.fit(rows, label, miss_cost=miss_cost, alarm_cost=alarm_cost).save(output)
    say(detector.summary(warnings=False))
    say(f"Saved {output}.")
    write_report(detector, rows, report, label)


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
        detector = load_detector(model, threads)
        if anomaly_label:
            detector.set_params(anomaly_label=anomaly_label)
        detector.tune(table, label, miss_cost=miss_cost, alarm_cost=alarm_cost)
        detector.save(output or model)
    say(detector.summary(warnings=False))
    say(f"Saved {output or model}.")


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
        detector = load_detector(model, threads)
        detector.update(table, half_life=half_life).save(output or model)
    say(detector.summary(warnings=False))
    say(f"Saved {output or model}.")
