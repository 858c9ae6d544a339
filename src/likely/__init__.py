"""Find anomalies and recommend items, with reasons, from a raw table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from likely import _forks  # noqa: F401  (it must see a fork that precedes any other import)
from likely.errors import LikelyError, LikelyWarning

if TYPE_CHECKING:
    from likely import plot, textbook
    from likely._loading import load
    from likely._report import report
    from likely.alerting.prometheus import read_prometheus
    from likely.anomaly.detector import AnomalyDetector
    from likely.anomaly.scan import scan
    from likely.data.table import read_table
    from likely.recommend.evaluation.splitting import split
    from likely.recommend.recommender import Recommender

__all__ = [
    "AnomalyDetector",
    "LikelyError",
    "LikelyWarning",
    "Recommender",
    "load",
    "plot",
    "read_prometheus",
    "read_table",
    "report",
    "scan",
    "split",
    "textbook",
]

# Imported on first use, so that `likely --help` loads no numeric library.
_HOMES = {
    "AnomalyDetector": "likely.anomaly.detector",
    "Recommender": "likely.recommend.recommender",
    "load": "likely._loading",
    "read_prometheus": "likely.alerting.prometheus",
    "read_table": "likely.data.table",
    "report": "likely._report",
    "scan": "likely.anomaly.scan",
    "split": "likely.recommend.evaluation.splitting",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in __all__:
        return import_module(f"likely.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("likely")
    raise AttributeError(f"module 'likely' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
