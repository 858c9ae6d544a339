"""`likely anomaly`: each command calls the Python API."""

from typer import Typer

from likely.cli.anomaly.learning import fit, tune, update
from likely.cli.anomaly.scoring import apart, scan, score
from likely.cli.anomaly.watching import feedback, mute, watch

app = Typer(no_args_is_help=True, help="Learn what is normal, and flag the unlikely rows.")
for command in (fit, score, scan, watch, mute, feedback, tune, update, apart):
    app.command()(command)
