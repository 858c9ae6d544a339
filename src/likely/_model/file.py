"""The model file: safetensors, with a format version and a checksum."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from likely._atomic import replacing
from likely._model.migrations import FORMAT_VERSION, migrate
from likely._model.records import Arrays, build, decode, flatten
from likely.errors import LikelyError

_HEADER_START = 8  # safetensors begins with the length of its JSON header


def _checksum(arrays: Arrays) -> str:
    total = 0
    for key in sorted(arrays):
        array = arrays[key]
        total = zlib.crc32(f"{key}{array.dtype.str}{array.shape}".encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"


def write_model(path: str | os.PathLike[str], kind: str, content: Any) -> None:
    arrays: Arrays = {}
    tree = json.dumps(flatten(content, arrays))
    arrays["content"] = np.frombuffer(tree.encode(), np.uint8)
    header = {"likely_format": str(FORMAT_VERSION), "kind": kind, "crc32": _checksum(arrays)}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, header))


class ModelFile:
    """An opened file whose version and checksum are right."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        data = self._read()
        with self.reporting_damage():
            size = int.from_bytes(data[:_HEADER_START], "little")
            header = json.loads(data[_HEADER_START : _HEADER_START + size])["__metadata__"]
            version = int(header["likely_format"])
        if version > FORMAT_VERSION:
            raise LikelyError(
                f"{path} was saved by a newer likely: its format is {version}, and this one "
                f"reads up to {FORMAT_VERSION}. Upgrade likely."
            )
        with self.reporting_damage():
            self.version, self.kind = version, header["kind"]
            self._arrays = safetensors.numpy.load(data)
            if _checksum(self._arrays) != header["crc32"]:
                raise ValueError("its checksum is wrong")

    def _read(self) -> bytes:
        try:
            with Path(self.path).expanduser().open("rb") as file:
                start = file.read(256)
                if start[_HEADER_START:].startswith(b'{"') and b'"likely_format"' in start:
                    return start + file.read()
        except OSError as error:
            raise LikelyError(
                f"Cannot open the model {self.path}: {error.strerror}. Check the path."
            ) from error
        raise LikelyError(
            f"{self.path} is not a likely model. Give a file that `fit` or `save` wrote."
        )

    def content(self) -> Any:
        content = decode(json.loads(self._arrays["content"].tobytes()), self._arrays)
        migrate(content, self.version)
        return build(content)

    @contextmanager
    def reporting_damage(self) -> Iterator[None]:
        """Whatever goes wrong while the content is taken apart, the file is the cause."""
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            raise LikelyError(
                f"The model {self.path} is damaged or incomplete. Copy it again, or refit it."
            ) from error
