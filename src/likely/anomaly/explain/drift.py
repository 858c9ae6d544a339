"""Far more flags than the budget allows, and the columns behind them."""

import math
from collections import Counter

from likely.anomaly.model import AnomalyModel
from likely.errors import listed

_FAR_MORE = 5


def _expected(model: AnomalyModel, rows: int) -> float:
    """False alarms, and as many faults as the history had."""
    info = model.info
    return rows * (info.share + (info.anomalies + info.past_incidents) / info.rows)


def is_far_over_budget(model: AnomalyModel, flagged: int, rows: int) -> bool:
    expected = _expected(model, rows)
    return flagged > max(_FAR_MORE * expected, expected + 4 * math.sqrt(expected) + 10)


def drift_notice(model: AnomalyModel, reasons: Counter[str], flagged: int, rows: int) -> str:
    """`reasons` counts the first reason's column over some or all of the flagged rows."""
    if not is_far_over_budget(model, flagged, rows):
        return ""
    columns = [name for name, count in reasons.most_common(4) if count >= 0.15 * reasons.total()]
    where = f"mostly for {listed(columns)}" if columns else "for many different columns"
    return (
        f"That is far more than the {rows * model.info.share:,.1f} that the budget allows, "
        f"{where}. Unless incidents explain it, the data has drifted there, "
        "and a refit on recent rows may be due."
    )
