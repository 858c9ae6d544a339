"""Brings the content of an older model file to the present format, before any class sees it.

No other code knows of older formats.
"""

from importlib import import_module
from typing import Any

FORMAT_VERSION = 2


def migrate(content: dict[str, Any], version: int) -> None:
    """Changes `content` in place. The package `format_N` takes it from N to N + 1."""
    for step in range(version, FORMAT_VERSION):
        import_module(f"{__name__}.format_{step}").upgrade(content)
