"""The command line. Nothing here loads a numeric library until a command needs it."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import likely
from likely.cli import anomaly, demo, info, recommend, serve
from likely.cli.output import say
from likely.errors import LikelyError, LikelyWarning, spell_options_as_flags

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(anomaly.app, name="anomaly")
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
            if len(said) < 1000:  # an endless stream must not fill the memory
                said.add(str(message))
            say(str(message))

    warnings.simplefilter("always", LikelyWarning)
    warnings.showwarning = show


def run(arguments: Sequence[str]) -> int:
    """Do what the arguments say, and give the exit status."""
    spell_options_as_flags()
    _say_warnings()
    try:
        app(arguments, prog_name="likely")
    except SystemExit as stop:
        # Typer's 1 for a closed pipe would mean an alarm.
        return 0 if isinstance(stop.__context__, BrokenPipeError) else int(stop.code or 0)
    except LikelyError as error:
        say(str(error))
    except MemoryError:
        say("Out of memory. Free some, or give a smaller table.")
    except OSError as error:
        say(f"Cannot go on: {error.strerror or error}. Check free space and permissions.")
    return 2


def main() -> None:
    # Collecting garbage while Numba loads, and again at exit, takes a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Unwind as for Ctrl-C, so that no draft of an output is left behind.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:
        os._exit(status)  # a usual exit would try to flush the failed output again
    sys.exit(status)
