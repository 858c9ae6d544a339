"""The models that are served: loaded, warmed, and replaced when their files are."""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import likely
from likely.errors import LikelyError, listed
from likely.server.settings import RefusalError

log = logging.getLogger("likely.server")

Count = Callable[[str], None]  # adds one to a counter of /metrics

EXAMPLE_USER = "example-user"  # the description of the routes names no real person
POLL_SECONDS = 0.25  # a replaced file is served before a script can ask for it twice
_QUICK_SECONDS = 0.003  # the longest that a request may hold the event loop
_TIMINGS = 5  # the best of so many passes over a noisy moment
_FAR = 50  # times a typical value: a row that is flagged, and so needs a reason
_BATCH = 200  # repeats: enough rows to reach the kernels for batches
_ROUTES = {"anomaly": "score or watch", "recommend": "recommend, similar, predict or events"}


@dataclass(frozen=True)
class Served:
    name: str
    kind: str  # "anomaly" or "recommend"
    model: Any
    example: dict[str, Any]  # a row to score, or a user and an item
    quick: bool  # a small request takes less time than is worth handing to a thread
    # A visitor's every page asks for the same list. A changed model starts with none.
    replies: dict[object, Any] = field(init=False, default_factory=dict)


def log_failure(consequence: str, error: BaseException) -> None:
    """Python's own messages may quote users' data, so of those only type and place are logged."""
    if isinstance(error, LikelyError | OSError) or hasattr(error, "sqlite_errorcode"):
        log.error("%s %s", consequence, error)
    else:
        place = "".join(traceback.format_tb(error.__traceback__))
        log.error("%s %s:\n%s", consequence, type(error).__name__, place)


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
    users, item = [*model.user_ids_.head(_BATCH).cast(str), EXAMPLE_USER], str(model.item_ids_[0])
    model.recommend(users)
    with suppress(LikelyError):  # the items may have no attributes
        model.recommend(users[0], where="true")
    model.recommend_for([item])
    model.similar_items(item)
    model.annotate([{"user": users[0], "item": item}])
    return {"user": EXAMPLE_USER, "item": item}, lambda: model.recommend(users[0])


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def warmed(model: Any, path: Path, expected_kind: str | None = None) -> Served:
    """With every kernel that a request may need compiled, and every index built."""
    kind = "recommend" if hasattr(type(model), "recommend") else "anomaly"
    if expected_kind not in (None, kind):
        raise LikelyError(f"{path} is now another kind of model. Restart to serve it.")
    model.set_params(n_jobs=1)  # other cores are for other requests
    example, call = (_warm_recommender if kind == "recommend" else _warm_detector)(model)
    quick = min(_seconds(call) for _ in range(_TIMINGS)) < _QUICK_SECONDS
    return Served(path.stem, kind, model, example, quick)


def version_of(path: Path) -> tuple[int, ...] | None:
    """Its file number, size, time of writing, and time of any change."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Slot:
    """The model of one file. A request takes `served` once, so it never mixes two models."""

    def __init__(self, path: Path) -> None:
        self.path, self._version = path, version_of(path)
        self.served = warmed(likely.load(path), path)
        self.saved_at = path.stat().st_mtime

    def poll(self, count: Count) -> None:
        if (version := version_of(self.path)) == self._version:
            return
        self._version = version
        try:
            served = warmed(likely.load(self.path), self.path, self.served.kind)
            self.served, self.saved_at = served, self.path.stat().st_mtime
        except Exception as error:  # whatever is wrong with the new one, the old one still answers
            log_failure(f"Kept the old model {self.path.stem}.", error)
            count("model_reload_failures")
        else:
            log.info("Loaded the new model %s.", self.path.stem)
            count("model_reloads")

    def periodic_tasks(self, count: Count) -> list[Callable[[], None]]:
        """Each is done again and again, on a thread of its own."""
        return [lambda: self.poll(count)]

    def close(self) -> None:
        """Once the last request has been answered."""

    def gauges(self) -> dict[str, float]:
        return {"model_age_seconds": time.time() - self.saved_at}


def repeat_until(stop: threading.Event, task: Callable[[], None]) -> None:
    failing = False
    while not stop.wait(POLL_SECONDS):
        try:
            task()
            failing = False
        except Exception as error:
            if not failing:
                log_failure("Work in the background failed, and will be tried again.", error)
            failing = True


def find(slots: Mapping[str, Slot], name: str, kind: str) -> Slot:
    if (slot := slots.get(name)) is None:
        raise RefusalError(404, f"There is no such model. Choose {listed(slots, 20, 'or')}.")
    if (own := slot.served.kind) != kind:
        raise RefusalError(404, f"The model {name} has no such route. Use {_ROUTES[own]}.")
    return slot
