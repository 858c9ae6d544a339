"""Learned state as a tree of plain values and arrays, and back.

A record is a frozen dataclass. Its stored name and its fields are part of the file format; the
name of its class is not.
"""

import dataclasses
import io
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, dataclass_transform

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

Record = TypeVar("Record")
Arrays = dict[str, NDArray[Any]]

_CLASSES: dict[str, type] = {}
_STORED_NAMES: dict[type, str] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
def record(stored_name: str) -> Callable[[type[Record]], type[Record]]:
    """Declare a frozen dataclass that a model file may hold, under this name.

    If it has a method `check`, that runs on load, and must prove with `require` and
    `require_array` everything that kernels assume of its arrays.
    """

    def declare(cls: type[Record]) -> type[Record]:
        if _CLASSES.setdefault(stored_name, cls).__module__ != cls.__module__:
            raise TypeError(f"two records are stored as {stored_name}")
        _CLASSES[stored_name], _STORED_NAMES[cls] = cls, stored_name
        return dataclasses.dataclass(frozen=True, eq=False)(cls)

    return declare


@dataclasses.dataclass
class Stored:
    """A record as a file holds it, before any class has seen it. Migrations change these."""

    name: str
    fields: dict[str, Any]

    def rename(self, **new_names: str) -> None:
        self.fields = {new_names.get(key, key): value for key, value in self.fields.items()}


def stored_in(content: Any, name: str | None = None) -> Iterator[Stored]:
    """Every record in decoded content, or those of one name; the inner ones first."""
    match content:
        case Stored():
            yield from stored_in(content.fields, name)
            if name in (None, content.name):
                yield content
        case dict():
            yield from stored_in(list(content.values()), name)
        case list() | tuple():
            for item in content:
                yield from stored_in(item, name)


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} does not fit the rest")


def require_array(
    array: object, dtype: DTypeLike, *shape: int | None, below: int | None = None
) -> None:
    """None in `shape` allows any length. With `below`, the values are indices under it."""
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.ndim != len(shape):
        raise ValueError("an array has the wrong type")
    require(all(n in (None, m) for n, m in zip(shape, array.shape, strict=True)), "an array's size")
    if below is not None and array.size:
        require(array.min() >= 0 and array.max() < below, "an index")


def flatten(value: Any, arrays: Arrays) -> Any:
    """A tree for JSON, in which keys of `arrays` stand for arrays and frames."""

    def stored(array: NDArray[Any]) -> str:
        key = str(len(arrays))
        arrays[key] = np.asarray(array, order="C")  # safetensors silently misreads other orders
        return key

    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [flatten(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": flatten(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": flatten([list(pair) for pair in value.items()], arrays)}
    if isinstance(value, np.ndarray):
        return {"array": stored(value)}
    if isinstance(value, pl.Series):
        return {"series": flatten(value.to_frame(), arrays)}
    if isinstance(value, pl.DataFrame):
        value.write_parquet(buffer := io.BytesIO(), compression="lz4", statistics=False)
        return {"frame": stored(np.frombuffer(buffer.getvalue(), np.uint8))}
    kind: Any = type(value)
    if kind not in _STORED_NAMES:
        raise TypeError(f"a model file cannot hold a {type(value).__name__}")
    fields = {f.name: flatten(getattr(value, f.name), arrays) for f in dataclasses.fields(kind)}
    return {"record": _STORED_NAMES[kind], "fields": fields}


def decode(tree: Any, arrays: Arrays) -> Any:
    """The inverse of `flatten`, with a `Stored` for each record."""
    match tree:
        case list():
            return [decode(item, arrays) for item in tree]
        case {"tuple": items}:
            return tuple(decode(items, arrays))
        case {"dict": pairs}:
            return dict(decode(pairs, arrays))
        case {"array": key}:
            return np.require(arrays[key], requirements=["C", "A", "W"])
        case {"series": frame}:
            return decode(frame, arrays).to_series()
        case {"frame": key}:
            return pl.read_parquet(io.BytesIO(arrays[key].tobytes()))
        case {"record": name, "fields": fields}:
            return Stored(name, {key: decode(item, arrays) for key, item in fields.items()})
    return tree


def build(content: Any) -> Any:
    """Decoded content with its records made and checked. Only declared classes are made."""
    match content:
        case Stored(name, fields):
            built = _CLASSES[name](**build(fields))
            if hasattr(built, "check"):
                built.check()
            return built
        case dict():
            return {key: build(value) for key, value in content.items()}
        case list() | tuple():
            return type(content)(map(build, content))
    return content
