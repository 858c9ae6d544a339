"""One HTML page about a model and a table."""

import os
import warnings
from pathlib import Path
from typing import Any

from likely._atomic import replacing
from likely.anomaly.inspection import AnomalyDetector
from likely.errors import LikelyError
from likely.recommend.inspection import Recommender


def _refuse_own_table(table: Any, path: str | os.PathLike[str]) -> None:
    paths = [Path(p).expanduser() for p in (table, path) if isinstance(p, str | os.PathLike)]
    if len(paths) == 2 and all(map(Path.is_file, paths)) and paths[0].samefile(paths[1]):
        raise LikelyError(f"The report would replace the table {path}. Give it another name.")


def report(
    model: AnomalyDetector | Recommender,
    table: Any,
    path: str | os.PathLike[str],
    *,
    y: Any = None,
    ids: bool = False,
) -> None:
    """Write one HTML file, with the verdict first, that needs nothing else to be read.

    For a detector, `table` holds the rows to judge, and may be a file larger than memory. `y`
    is their labels: by default the column that the detector was fitted with, if it is there.

    For a recommender, `table` holds held-out interactions to test on, or those that it has
    learned from. It may be None after `fit(..., evaluate=True)`. Its sample customers are called
    A, B and C, unless you ask for their `ids`.
    """
    if not isinstance(model, AnomalyDetector | Recommender):
        raise LikelyError(
            f"A report is about an AnomalyDetector or a Recommender, not a {type(model).__name__}. "
            "Call report(model, table, path); likely.load opens a saved model."
        )
    if not isinstance(path, str | os.PathLike):
        raise LikelyError("The report needs a file's name. Call report(model, table, path).")
    if ids and not isinstance(model, Recommender):
        raise LikelyError("Only a recommender's report has sample customers. Leave ids out.")
    if y is not None and isinstance(model, Recommender):
        raise LikelyError("A recommender has no labels. Leave y out.")
    _refuse_own_table(table, path)
    with replacing(path) as draft, warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", r"Glyph \d+ |Matplotlib currently does not support")
        if isinstance(model, AnomalyDetector):
            from likely._report.anomalies import anomaly_page

            page = anomaly_page(model, table, y)
        else:
            from likely._report.recommendations import recommender_page

            page = recommender_page(model, table, ids)
        draft.write_text(page, encoding="utf-8", errors="replace")
