"""Files that appear whole or not at all, and that one writer changes at a time."""

import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from likely.errors import LikelyError, warn

LOCK_SECONDS = 600  # an update of the largest model ends well within this
_SILENT_SECONDS = 2  # a shorter wait is not worth a notice
_NAME_LETTERS = 58  # of four bytes each, with an ending, still make a legal name

Place = str | os.PathLike[str]


class _Held(threading.local):
    def __init__(self) -> None:
        self.targets: set[Path] = set()


_held = _Held()


def hidden_beside(path: Place, ending: str) -> Path:
    """A file that belongs to this one, wherever a link to it leads."""
    target = Path(path).expanduser().resolve()
    return target.with_name(f".{target.name[-_NAME_LETTERS:]}.{ending}")


def check_target(path: Place) -> None:
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise LikelyError(f"{path} is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise LikelyError(f"Cannot write {path}: its folder does not exist. Create it first.")


def _unwritable(path: Place, error: OSError) -> LikelyError:
    return LikelyError(
        f"Cannot write {path}: {error.strerror or error}. Check the folder's permissions and "
        "free space, and that no other program has the file open."
    )


@contextmanager
def locked(path: Place, seconds: float = LOCK_SECONDS) -> Iterator[None]:
    """Keep other threads and processes from replacing the file. One thread may nest these.

    Hold it from loading a model to saving it, or two changes at once would lose one.
    """
    from filelock import FileLock, Timeout

    name = hidden_beside(path, "lock")
    if name in _held.targets:
        yield
        return
    check_target(path)
    lock = FileLock(name, mode=0o666)  # another account may have to wait for it
    try:
        try:
            lock.acquire(min(seconds, _SILENT_SECONDS))
        except Timeout:
            if seconds <= _SILENT_SECONDS:
                raise
            warn(f"Waiting for another program that is changing {path}.")
            lock.acquire(seconds - _SILENT_SECONDS)
    except Timeout:
        raise LikelyError(
            f"Another program is still changing {path}, so nothing was done. Try again once it "
            "has ended."
        ) from None
    except OSError as error:
        raise _unwritable(path, error) from error
    _held.targets.add(name)
    try:
        yield
    finally:
        _held.targets.remove(name)
        with suppress(OSError):  # filelock sees that a waiter's file is gone, and opens a new one
            name.unlink()
        lock.release()


def _take_over_access(draft: Path, old: os.stat_result) -> None:
    if hasattr(os, "chown"):
        for owner in (old.st_uid, -1):  # only root may give a file away; a member keeps the group
            with suppress(OSError):
                os.chown(draft, owner, old.st_gid)
                break
    draft.chmod(stat.S_IMODE(old.st_mode))


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut. Windows and some mounts cannot, and need not."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: Place) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block succeeds."""
    target = Path(path).expanduser()
    if target.is_char_device() or target.is_fifo():  # /dev/null must not be renamed over
        yield target
        return
    target, draft = target.resolve(), hidden_beside(path, "part")
    with locked(path):
        try:
            draft.unlink(missing_ok=True)  # what a killed save left
            draft.touch(exist_ok=False)
            if target.exists():
                _take_over_access(draft, target.stat())
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.replace(target)
            _sync_folder(target.parent)
        except OSError as error:
            raise _unwritable(path, error) from error
        finally:
            with suppress(OSError):
                draft.unlink()
