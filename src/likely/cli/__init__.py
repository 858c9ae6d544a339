"""The command line. Nothing here loads a numeric library until a command needs it."""

import atexit
import gc
import io
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import likely
from likely.cli import anomaly, demo, info, recommend, serve, status
from likely.cli.output import say
from likely.cli.status import Alarm
from likely.errors import (
    DeliveryError,
    LikelyError,
    LikelyWarning,
    SourceError,
    spell_options_as_flags,
)

_WARNINGS_REMEMBERED = 1000  # each is said once, but an endless stream must not fill the memory
_STATUS_OF_ERROR = {SourceError: status.SOURCE_DOWN, DeliveryError: status.NOT_DELIVERED}
# New objects before garbage is collected. Loading the libraries and a model makes about 260,000.
_OBJECTS_AT_START, _OBJECTS_LATER = 400_000, 50_000

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(anomaly.app, name="anomaly")
recommend.app.command()(serve.export)
app.add_typer(recommend.app, name="recommend")
app.command()(demo.demo)
app.command()(info.info)
app.command()(serve.serve)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"likely {likely.__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find anomalies and recommend items, with reasons, from a raw table."""


def _say_warnings() -> None:
    show_other, said = warnings.showwarning, set[str]()

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if not issubclass(category, LikelyWarning):
            show_other(message, category, *rest, **named)
        elif str(message) not in said:
            if len(said) < _WARNINGS_REMEMBERED:
                said.add(str(message))
            say(str(message))

    warnings.simplefilter("always", LikelyWarning)
    warnings.showwarning = show


def run(arguments: Sequence[str]) -> int:
    """Do what the arguments say, and give the exit status."""
    spell_options_as_flags()
    _say_warnings()
    try:
        app(arguments, prog_name="likely")  # given a list, Typer expands no glob on Windows
    except Alarm:
        return status.ALARM
    except SystemExit as stop:
        if stop.code != status.ALARM:
            return int(stop.code or status.DONE)
        # Typer exits with 1 for a closed pipe, and for an input that ends too soon.
        return status.DONE if isinstance(stop.__context__, BrokenPipeError) else status.BAD_INPUT
    except LikelyError as error:
        say(str(error))
        return _STATUS_OF_ERROR.get(type(error), status.BAD_INPUT)
    except MemoryError:
        say("Out of memory. Free some, or give a smaller table.")
    except OSError as error:
        say(f"Cannot go on: {error.strerror or error}. Check free space and permissions.")
    except BaseException:  # a panic in Polars is no Exception
        say(f"{traceback.format_exc()}This is a fault in likely. Please report it.")
        return status.INTERNAL_ERROR
    return status.BAD_INPUT


def _collect_garbage_late() -> None:
    """Collecting while the libraries load, and again at exit, is slow and frees next to nothing."""
    gc.set_threshold(_OBJECTS_AT_START)
    gc.callbacks.append(lambda phase, counts: gc.set_threshold(_OBJECTS_LATER))
    atexit.register(gc.freeze)


def main() -> None:
    _collect_garbage_late()
    # Unwind as for Ctrl-C, so that no draft of an output is left behind.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected, Windows would choose cp1252
        sys.stdout.reconfigure(encoding="utf-8")
    code = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:
        os._exit(code)  # a usual exit would try to flush the failed output again
    sys.exit(code)
