"""The options that several of the anomaly commands share, and what they are turned into."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import likely
from likely.cli.output import say
from likely.errors import LikelyError

if TYPE_CHECKING:
    from likely.anomaly.detector import AnomalyDetector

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
Bands = Annotated[bool, Option("--bands", help="Add each measurement's expected value and range.")]
Incidents = Annotated[bool, Option("--incidents", help="Write a line for each incident.")]
FailOnAlarm = Annotated[bool, Option("--fail-on-alarm", help="Exit with 1 if anything is found.")]
Report = Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML report.")]
Changed = Annotated[Path | None, Option("--output", "-o", help="Default: replace MODEL.")]
Direction = Annotated[
    list[str] | None, Option(metavar="[COLUMN=]high|low", help="Only that way is an incident.")
]
MinChange = Annotated[
    list[str] | None, Option(metavar="[COLUMN=]5|10%", help="A smaller departure is no incident.")
]
Holidays = Annotated[
    str | None, Option(metavar="COUNTRY", help="Its holidays, such as US or DE-BY.")
]
OptionalTable = Annotated[
    str | None, Argument(metavar="[TABLE]", help="A file, a folder, or - for standard input.")
]
PrometheusUrl = Annotated[str | None, Option(metavar="URL", help="Read from there, not a table.")]
Query = Annotated[
    list[str] | None, Option(metavar="NAME=PROMQL", help="With --prometheus: a metric. Repeatable.")
]


def _pairs(given: list[str] | None, flag: str, example: str) -> dict[str, str] | None:
    if wrong := [pair for pair in given or [] if "=" not in pair.strip("= ")]:
        raise LikelyError(f"{flag} {wrong[0]!r} has no name. Write it as {flag} {example}.")
    split = (pair.split("=", 1) for pair in given or [])
    pairs = {name.strip(): value.strip() for name, value in split}
    if len(pairs) < len(given or []):
        raise LikelyError(f"{flag} has the same name twice. Give each name once.")
    return pairs or None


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


def _columns(given: list[str] | None, table: str | None) -> list[str] | None:
    """Both `--by a --by b` and `--by a,b`, unless a column's own name has the comma."""
    if not given or not any("," in name for name in given):
        return given or None
    from likely.data.batches import batches, can_be_read_again

    known = next(batches(table)).columns if table and can_be_read_again(table) else []
    split = ([name] if name in known else name.split(",") for name in given)
    return [name.strip() for names in split for name in names]


def parsed(
    table: str | None, by: By, ignore: Ignore, feature: Feature, transform: Transform
) -> Any:
    return {
        "by": _columns(by, table),
        "ignore": _columns(ignore, table),
        "features": _pairs(feature, "--feature", "'load=cpu / traffic'"),
        "transforms": _transforms(transform),
    }


def queries_in(given: Query) -> dict[str, str]:
    queries = _pairs(given, "--query", "'load=node_load1'") or {}
    if unnamed := [name for name in queries if set(name) & set("{(")]:
        raise LikelyError(f"--query {unnamed[0]}... has no name. Write it as 'NAME=PROMQL'.")
    return queries


def check_one_source(table: str | None, url: str | None, **only_for_prometheus: object) -> None:
    if (table is None) == (url is None):
        raise LikelyError("Give a table, or --prometheus with a --query; one of the two.")
    for name, value in only_for_prometheus.items():
        if value and url is None:
            raise LikelyError(f"--{name} goes with --prometheus. Leave it out for a table.")


def _by_column_or_for_all(given: list[str] | None, flag: str, example: str) -> Any:
    is_for_all = given is not None and len(given) == 1 and "=" not in given[0]
    return given[0] if given and is_for_all else _pairs(given, flag, example)


def watch_options(direction: Direction, min_change: MinChange, holidays: Holidays) -> Any:
    return {
        "direction": _by_column_or_for_all(direction, "--direction", "latency_ms=high"),
        "min_change": _by_column_or_for_all(min_change, "--min-change", "orders=10%"),
        "holidays": holidays,
    }


def load_detector(path: Path, threads: int | None = None) -> "AnomalyDetector":
    detector = likely.load(path)
    if not isinstance(detector, likely.AnomalyDetector):
        raise LikelyError(f"{path} is a recommender. Use it with `likely recommend`.")
    return detector.set_params(n_jobs=threads)


def kept_for_reuse(table: str, again: bool) -> Any:
    """A pipe can be read only once."""
    from likely.data.batches import rereadable

    return rereadable(table) if again else table


def write_report(detector: "AnomalyDetector", table: Any, path: Path | None, y: Any = None) -> None:
    if path:
        likely.report(detector, table, path, y=y)
        say(f"Wrote {path}.")
