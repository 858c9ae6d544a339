"""Learned state as a tree of plain values and arrays, and back.

A record is a frozen dataclass. Its class and field names are part of the file format.
"""

import dataclasses
import io
from typing import Any, TypeVar, dataclass_transform

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

Record = TypeVar("Record")
Arrays = dict[str, NDArray[Any]]

_RECORDS: dict[str, type] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
def record(cls: type[Record]) -> type[Record]:
    """Declare a frozen dataclass that a model file may hold.

    If it has a method `check`, that runs on load, and must prove with `require` and
    `require_array` everything that kernels assume of its arrays.
    """
    if _RECORDS.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"two records are named {cls.__name__}")
    _RECORDS[cls.__name__] = cls
    return dataclasses.dataclass(frozen=True, eq=False)(cls)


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
    if kind not in _RECORDS.values():
        raise TypeError(f"a model file cannot hold a {type(value).__name__}")
    fields = {f.name: flatten(getattr(value, f.name), arrays) for f in dataclasses.fields(kind)}
    return {"record": type(value).__name__, "fields": fields}


def rebuild(tree: Any, arrays: Arrays) -> Any:
    """The inverse of `flatten`. It makes nothing but plain values and declared records."""
    match tree:
        case list():
            return [rebuild(item, arrays) for item in tree]
        case {"tuple": items}:
            return tuple(rebuild(items, arrays))
        case {"dict": pairs}:
            return dict(rebuild(pairs, arrays))
        case {"array": key}:
            return np.require(arrays[key], requirements=["C", "A", "W"])
        case {"series": frame}:
            return rebuild(frame, arrays).to_series()
        case {"frame": key}:
            return pl.read_parquet(io.BytesIO(arrays[key].tobytes()))
        case {"record": name, "fields": fields}:
            built = _RECORDS[name](**{key: rebuild(item, arrays) for key, item in fields.items()})
            if hasattr(built, "check"):
                built.check()
            return built
    return tree
