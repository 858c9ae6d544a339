"""`likely anomaly watch`, `mute` and `feedback`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from likely._atomic import locked
from likely.cli.anomaly.options import (
    FailOnAlarm,
    OptionalTable,
    PrometheusUrl,
    Query,
    check_one_source,
    load_detector,
    queries_in,
)
from likely.cli.options import Exact, Format, ModelFile, Threads, reads_tables
from likely.cli.output import emit, say
from likely.cli.status import Alarm
from likely.errors import LikelyError, counted

if TYPE_CHECKING:
    import polars as pl

    from likely.alerting.session import Session


def _events(
    session: "Session",
    table: str | None,
    url: str | None,
    query: Query,
    follow: bool,
    now: str | None,
) -> Iterator["pl.DataFrame"]:
    from likely.alerting import runs, streams
    from likely.alerting.prometheus import Prometheus
    from likely.data.live import is_live

    if now is not None and (table is None or follow or is_live(table)):
        raise LikelyError("--now is for a table that is read once. Here the clock tells the time.")
    if table is None:
        source = Prometheus(str(url), queries_in(query), max(round(session.detector.step_), 1))
        return runs.watch_prometheus(session, source, follow)
    if is_live(table):
        return runs.watch_stream(session, streams.standard_input(), "standard input")
    if follow:
        return runs.watch_stream(session, streams.followed(table), table)
    return runs.watch_table(session, table, datetime.now(UTC) if now == "now" else now)


@reads_tables
def watch(
    model: ModelFile,
    table: OptionalTable = None,
    prometheus: PrometheusUrl = None,
    query: Query = None,
    follow: Annotated[bool, Option("--follow", help="Keep on as new rows come.")] = False,
    alertmanager: Annotated[str | None, Option(metavar="URL", help="Send alerts there.")] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="Post events there.")] = None,
    now: Annotated[
        str | None, Option(metavar="TIME|now", help="Judge silence then. Default: at the last row.")
    ] = None,
    fail_on_alarm: FailOnAlarm = False,
    format: Format = None,
    exact: Exact = False,
    threads: Threads = None,
) -> None:
    """Judge new rows, learn from them, and say when an incident opens or ends. Saves MODEL."""
    from likely.alerting.delivery import receivers
    from likely.alerting.session import Session

    check_one_source(table, prometheus, query=query)
    session = Session(
        model, lambda: load_detector(model, threads), receivers(alertmanager, webhook)
    )
    emit(_events(session, table, prometheus, query, follow, now), None, format, exact)
    still_open = session.detector.open_incidents().height
    say(
        f"{counted(session.opened, 'incident')} opened, {session.resolved:,} resolved, "
        f"{still_open:,} open now. Saved {model}."
    )
    if fail_on_alarm and (session.opened or still_open):
        raise Alarm


def mute(
    model: ModelFile,
    start: Annotated[str, Option("--from", metavar="TIME", help="When the maintenance begins.")],
    end: Annotated[str, Option("--to", metavar="TIME", help="When it ends.")],
    group: Annotated[str | None, Option(metavar="NAME", help="Default: every group.")] = None,
    column: Annotated[str | None, Option(metavar="NAME", help="Default: every column.")] = None,
) -> None:
    """Raise no alert in that time, and learn nothing from it."""
    with locked(model):
        detector = load_detector(model)
        detector.mute(start, end, group, column)
        detector.save(model)
    say(f"Muted {column or 'every column'} of {group or 'every group'} from {start} to {end}.")


def feedback(
    model: ModelFile,
    incident: Annotated[str, Argument(help="Its id, as `watch` gave it.")],
    real: Annotated[bool, Option("--real/--not-real", help="Whether it was worth an alert.")],
) -> None:
    """Say whether an incident was real. The like of one that was not is no longer an incident."""
    with locked(model):
        detector = load_detector(model)
        detector.feedback(incident, real=real)
        detector.save(model)
    say(f"Noted that {incident} was {'real' if real else 'not real'}.")
