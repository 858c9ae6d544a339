"""Far more flags than the budget allows, and the columns behind them."""

import math
from collections import Counter

from likely.anomaly.model import AnomalyModel
from likely.errors import listed

_FAR_MORE = 5  # times the expected flags; a calibration is seldom off by more than 3
_CHANCE_DEVIATIONS, _ONE_INCIDENT = 4, 10  # and more than chance, or one incident, would add
_MOST_NAMED, _LEAST_SHARE = 4, 0.15  # of the flagged rows, for a column to be named


def _expected(model: AnomalyModel, rows: int) -> float:
    """False alarms, and as many faults as the history had."""
    info = model.info
    return rows * (info.share + (info.anomalies + info.past_incidents) / info.rows)


def is_far_over_budget(model: AnomalyModel, flagged: int, rows: int) -> bool:
    expected = _expected(model, rows)
    chance = _CHANCE_DEVIATIONS * math.sqrt(expected) + _ONE_INCIDENT
    return flagged > max(_FAR_MORE * expected, expected + chance)


def drift_notice(model: AnomalyModel, reasons: Counter[str], flagged: int, rows: int) -> str:
    """`reasons` counts the first reason's column over some or all of the flagged rows."""
    if not is_far_over_budget(model, flagged, rows):
        return ""
    least = _LEAST_SHARE * reasons.total()
    columns = [name for name, count in reasons.most_common(_MOST_NAMED) if count >= least]
    where = f"mostly for {listed(columns)}" if columns else "for many different columns"
    return (
        f"That is far more than the {rows * model.info.share:,.1f} that the budget allows, "
        f"{where}. Unless incidents explain it, the data has drifted there, "
        "and a refit on recent rows may be due."
    )
