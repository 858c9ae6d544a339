"""Quantiles of columns with blanks."""

import numpy as np

from likely._arrays import Floats

_ROWS_FOR_QUANTILES = 8000  # places the 3% point to within a fifth of a percent


def column_quantiles(rows: Floats, shares: list[float]) -> Floats:
    """Shares x columns, of the cells present in a few thousand of the rows."""
    ordered = np.sort(rows[:: -(-len(rows) // _ROWS_FOR_QUANTILES)].T.copy())
    last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
    places = np.rint(np.outer(last, shares)).astype(int)
    return np.take_along_axis(ordered, places, 1).T
