"""Files that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from likely.errors import LikelyError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block succeeds."""
    target = Path(path).expanduser()
    if target.is_char_device() or target.is_fifo():  # /dev/null must not be renamed over
        yield target
        return
    target = target.resolve()
    if target.is_dir():
        raise LikelyError(f"{path} is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise LikelyError(f"Cannot write {path}: its folder does not exist. Create it first.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise LikelyError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check the folder's permissions and free space."
        ) from error
    finally:
        draft.unlink(missing_ok=True)
