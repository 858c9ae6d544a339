"""Results go to standard output or a file; everything else goes to standard error."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from likely._atomic import check_target
from likely.data.output.terminal import printable
from likely.errors import LikelyError

if TYPE_CHECKING:
    import polars as pl

Place = str | os.PathLike[str] | None


def say(text: str) -> None:
    """A summary or a notice, without the characters that a terminal would take for commands."""
    if text:
        print(printable(text), file=sys.stderr, flush=True)


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.normcase(first.resolve()) == os.path.normcase(second.resolve())


def _files_of(source: Place) -> list[Path]:
    """Those of a folder or a glob too; and the one that the shell opened as standard input."""
    from likely.data.formats.files import paths_in

    if source is None:
        return []
    if str(source) == "-":
        return [Path("/dev/stdin")]
    if isinstance(source, os.PathLike):  # a model or another output, which may not exist yet
        return [Path(source).expanduser()]
    return [Path(name).expanduser() for name in paths_in(source)]


def check_output(output: Place, *others: Place) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file.

    `others` are the command's tables, as text, and its models and other outputs, as paths.
    """
    if output is None or str(output) == "-":
        return
    check_target(output)
    target = Path(output).expanduser()
    if target.is_char_device() or target.is_fifo():
        return
    if any(_same_file(target, path) for other in others for path in _files_of(other)):
        raise LikelyError(
            f"{output} is also an input or another output, and would be lost. Give another name."
        )


def emit(
    frames: "pl.DataFrame | Iterable[pl.DataFrame]",
    output: Place = None,
    format: str | None = None,
    exact: bool = False,
) -> None:
    """Write one frame, or each of many as it comes."""
    from likely.data.output.writing import write_table

    write_table(frames, output, format, exact)
