"""Arguments and options that several commands share."""

import functools
import inspect
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from likely.data.options import Reading, set_default_reading

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A saved model, such as ops.likely.")]
TableFile = Annotated[
    str,
    Argument(metavar="TABLE", help="CSV, TSV, Parquet, JSON Lines or xlsx; - for standard input."),
]
ModelOutput = Annotated[Path, Option("--output", "-o", help="Where to save the model.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", help="Write to this file, in the format of its extension."),
]
Format = Annotated[
    str | None,
    Option(
        "--format",
        metavar="table|csv|json|jsonl",
        help="Default: a table on a terminal, CSV in a pipe.",
    ),
]
Exact = Annotated[
    bool, Option("--exact", help="In CSV, put no apostrophe before text that looks like a formula.")
]
Seed = Annotated[int, Option("--seed", "--random-state", help="Seed for every random choice.")]
Threads = Annotated[int | None, Option("--threads", "--n-jobs", help="Default: every core.")]

_READING = {
    "encoding": Annotated[str | None, Option(metavar="NAME", help="The text's, such as cp1250.")],
    "separator": Annotated[str | None, Option(metavar="TEXT", help="What stands between cells.")],
    "header": Annotated[
        bool | None, Option("--header/--no-header", help="Whether a line names the columns.")
    ],
    "sheet": Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")],
    "decimal": Annotated[str | None, Option(metavar=".|,", help="The decimal mark, for 1,234.")],
    "day_first": Annotated[
        bool | None, Option("--day-first/--month-first", help="The order in 03/04/2025.")
    ],
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options for files that do not show how to read them. They hold for every table."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from likely.data.output.writing import output_format

        if hasattr(signal, "siginterrupt"):  # since Polars loaded, a waiting read ignores Ctrl-C
            signal.siginterrupt(signal.SIGINT, True)
        reading = {name: arguments.pop(name) for name in _READING}
        if "format" in arguments:
            format = output_format(arguments.get("output"), arguments["format"])
            reading["as_written"] = format in ("table", "csv", "tsv")
        tables = sum(bool(arguments.get(name)) for name in ("table", "items", "users"))
        set_default_reading(Reading(**reading, for_several_tables=tables > 1))
        command(**arguments)

    own = inspect.signature(command, eval_str=True)
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _READING.items()
    ]
    run.__signature__ = own.replace(parameters=[*own.parameters.values(), *added])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | _READING
    return run
