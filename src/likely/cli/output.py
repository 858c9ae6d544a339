"""Results go to standard output or a file; everything else goes to standard error."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from likely.data.output.terminal import printable
from likely.errors import LikelyError

if TYPE_CHECKING:
    import polars as pl

Place = str | os.PathLike[str] | None


def say(text: str) -> None:
    """A summary or a notice, without the characters that a terminal would take for commands."""
    if text:
        print(printable(text), file=sys.stderr, flush=True)


def check_output(output: Place, *inputs: Place) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    if output is None or str(output) == "-":
        return
    target = Path(output).expanduser()
    if target.is_dir():
        raise LikelyError(f"{output} is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise LikelyError(f"Cannot write {output}: its folder does not exist. Create it first.")
    sources = (Path(source).expanduser() for source in inputs if source is not None)
    if target.is_file() and any(path.exists() and path.samefile(target) for path in sources):
        raise LikelyError(f"{output} is also an input, and would be lost. Give another name.")


def emit(
    frames: "pl.DataFrame | Iterable[pl.DataFrame]",
    output: Place = None,
    format: str | None = None,
    exact: bool = False,
) -> None:
    """Write one frame, or each of many as it comes."""
    from likely.data.output.writing import write_table

    write_table(frames, output, format, exact)
