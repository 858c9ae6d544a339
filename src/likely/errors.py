"""Errors and warnings that a user can cause, and how they spell an option."""

import shlex
import sys
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path


class LikelyError(ValueError):
    """Bad input. The message names the place, the cause and the remedy."""


class NotFittedError(LikelyError, AttributeError):
    """A model was used before `fit`."""


class SourceError(LikelyError):
    """The source of a watch's rows is down, or has none."""


class DeliveryError(LikelyError):
    """An alert could not be delivered."""


class LikelyWarning(UserWarning):
    """Something was skipped or guessed, or deserves a look."""


_PACKAGE = str(Path(__file__).parent)
_as_flags = False


def spell_options_as_flags(enabled: bool = True) -> None:
    """Make `option` speak the command line's language in this process."""
    global _as_flags
    _as_flags = enabled


def options_are_flags() -> bool:
    """Whether messages speak the command line's language."""
    return _as_flags


def option(name: str, value: object = ..., *, flag: str | None = None) -> str:
    """An option as the user would type it: `ignore=['a']` in Python, `--ignore a` in a shell.

    `flag` is the option's name on the command line, where that differs.
    """
    if not _as_flags:
        return f"{name}=" if value is ... else f"{name}={value!r}"
    flag = flag or name.replace("_", "-")
    if value is ... or value is True:
        return f"--{flag}"
    if value is False:
        return f"--no-{flag}"
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    values = value if isinstance(value, list) else [value]
    return " ".join(f"--{flag} {_quoted(str(item))}" for item in values)


def _quoted(word: str) -> str:
    """Windows' shells take only double quotes."""
    if sys.platform != "win32" or shlex.quote(word) == word:
        return shlex.quote(word)
    return '"{}"'.format(word.replace('"', '""'))


def listed(names: Iterable[object], most: int = 8, last: str = "and") -> str:
    """`a, b and c`, cut short past `most` names."""
    words = [str(name) for name in names]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 row`, `2,000 rows`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise LikelyError(f"{option(name, value)} is unknown. Choose {listed(choices, 99, 'or')}.")


def warn(message: str) -> None:
    """Raise a `LikelyWarning` at the caller's own line, outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, LikelyWarning, stacklevel=level)
