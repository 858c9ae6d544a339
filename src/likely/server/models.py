"""The models that are served: loaded, warmed, and replaced when their files are."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import likely
from likely.errors import LikelyError, listed
from likely.server.settings import RefusalError

log = logging.getLogger("likely.server")

_POLL_SECONDS = 0.25  # a replaced file is served before a script can ask for it twice
_QUICK_SECONDS = 0.003  # the longest that a request may hold the event loop
_TIMINGS = 5  # the best of so many passes over a noisy moment
_FAR = 50  # times a typical value: a row that is flagged, and so needs a reason
_BATCH = 200  # repeats: enough rows to reach the kernels for batches


@dataclass(frozen=True)
class Served:
    name: str
    kind: str  # "anomaly" or "recommend"
    model: Any
    saved_at: float
    example: dict[str, Any]  # a row to score, or a user and an item
    quick: bool  # a small request takes less time than is worth handing to a thread


def _warm_detector(model: Any) -> tuple[dict[str, Any], Callable[[], object]]:
    row = model.example()
    strange = {
        key: (value + 1) * _FAR if type(value) is float else value for key, value in row.items()
    }
    rows = [row, strange, *(row | {key: None} for key in list(row)[-3:])]
    for batch in (*([one] for one in rows), rows, rows * _BATCH):
        model.annotate(batch)
    return row, lambda: model.annotate([row])


def _warm_recommender(model: Any) -> tuple[dict[str, Any], Callable[[], object]]:
    model.set_output("polars")
    user, item = str(model.user_ids_[0]), str(model.item_ids_[0])
    model.recommend([*model.user_ids_.head(_BATCH).cast(str), "\0"])
    with suppress(LikelyError):  # the items may have no attributes
        model.recommend(user, where="true")
    model.recommend_for([item])
    model.similar_items(item)
    model.annotate([{"user": user, "item": item}])
    return {"user": user, "item": item}, lambda: model.recommend(user)


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def load_warm(path: Path) -> Served:
    """With every kernel that a request may need compiled, and every index built."""
    model = likely.load(path).set_params(n_jobs=1)  # other cores are for other requests
    recommends = hasattr(type(model), "recommend")
    example, call = (_warm_recommender if recommends else _warm_detector)(model)
    quick = min(_seconds(call) for _ in range(_TIMINGS)) < _QUICK_SECONDS
    kind = "recommend" if recommends else "anomaly"
    return Served(path.stem, kind, model, path.stat().st_mtime, example, quick)


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Models:
    """A request takes one `Served` and keeps it, so a replacement never mixes two models."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._versions = {Path(path): _version(Path(path)) for path in paths}
        self.served = {path.stem: load_warm(path) for path in self._versions}

    def get(self, name: str, kind: str) -> Served:
        if (served := self.served.get(name)) is None:
            raise RefusalError(
                404, f"There is no such model. Choose {listed(self.served, 20, 'or')}."
            )
        if served.kind != kind:
            routes = "score" if served.kind == "anomaly" else "recommend, similar or predict"
            raise RefusalError(404, f"The model {name} has no such route. Use {routes}.")
        return served

    def watch(self, stop: threading.Event, reloaded: Callable[[str, bool], None]) -> None:
        """Until `stop`. `reloaded(name, succeeded)` is told of each replacement."""
        while not stop.wait(_POLL_SECONDS):
            for path, known in self._versions.items():
                if (version := _version(path)) != known:
                    self._versions[path] = version
                    reloaded(path.stem, self._reload(path))

    def _reload(self, path: Path) -> bool:
        try:
            served = load_warm(path)
            if served.kind != self.served[path.stem].kind:
                raise LikelyError(f"{path} is now another kind of model. Restart to serve it.")
        except Exception as error:  # whatever is wrong with the new one, the old one still answers
            cause = error if isinstance(error, LikelyError) else type(error).__name__
            log.error("Kept the old model %s. %s", path.stem, cause)
            return False
        self.served[path.stem] = served
        log.info("Loaded the new model %s.", path.stem)
        return True
