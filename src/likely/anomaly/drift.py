"""Far more flags than the budget allows, and the columns behind them."""

import math
from collections import Counter

from likely.errors import counted, listed

_FAR_MORE = 5


def is_far_over_budget(flagged: int, rows: int, share: float) -> bool:
    expected = rows * share
    return flagged > max(_FAR_MORE * expected, expected + 4 * math.sqrt(expected) + 10)


def drift_notice(reasons: Counter[str], flagged: int, rows: int, share: float) -> str:
    """`reasons` counts the first reason's column over some or all of the flagged rows."""
    if not is_far_over_budget(flagged, rows, share):
        return ""
    columns = [name for name, count in reasons.most_common(4) if count >= 0.15 * reasons.total()]
    where = f"mostly for {listed(columns)}" if columns else "for many different columns"
    return (
        f"{counted(flagged, 'row')} flagged where the budget allows {rows * share:,.1f}, {where}. "
        f"Unless incidents explain that, {'it has' if len(columns) == 1 else 'they have'} drifted, "
        "and a refit on recent rows may be due."
    )
