"""Open a saved model of either kind."""

import os
from importlib import import_module
from typing import Any

from likely._forks import require_polars_threads
from likely._model.file import ModelFile

_ESTIMATORS = {
    "anomaly": ("likely.anomaly.detector", "AnomalyDetector"),
    "recommend": ("likely.recommend.recommender", "Recommender"),
}


def load(path: str | os.PathLike[str]) -> Any:
    """The `AnomalyDetector` or `Recommender` saved at `path`. No code in the file is run."""
    require_polars_threads("load a model")
    file = ModelFile(path)
    with file.reporting_damage():
        module, name = _ESTIMATORS[file.kind]
        return getattr(import_module(module), name)._restore(file.content())
