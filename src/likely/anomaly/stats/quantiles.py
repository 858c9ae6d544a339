"""Order statistics of columns with blanks."""

import numpy as np

from likely._arrays import Flags, Floats

_ROWS_FOR_QUANTILES = 8000  # places the 3% point to within a fifth of a percent
_ROWS_FOR_STEPS = 2000
_ROUNDING = 1e-9  # of the size of two values: they are one
_FAR_OUT = 3  # times the interquartile range, as Tukey has it
DEVIATIONS_IN_A_MAD = 1.4826  # of a Gaussian


def column_quantiles(rows: Floats, shares: list[float]) -> Floats:
    """Shares x columns, of the cells present in a few thousand of the rows."""
    ordered = np.sort(rows[:: -(-len(rows) // _ROWS_FOR_QUANTILES)].T.copy())
    last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
    places = np.rint(np.outer(last, shares)).astype(int)
    return np.take_along_axis(ordered, places, 1).T


def _smallest_steps(rows: Floats) -> Floats:
    ordered = np.sort(rows.T.copy())
    steps = np.diff(ordered)
    return np.where(steps > _ROUNDING * np.abs(ordered[:, 1:]), steps, np.inf).min(
        axis=1, initial=np.inf
    )


def column_resolutions(rows: Floats) -> Floats:
    """About the smallest step between each column's values; 0 for a constant one."""
    steps = _smallest_steps(rows[:: -(-len(rows) // _ROWS_FOR_STEPS)])
    flat = np.isinf(steps)
    steps[flat] = _smallest_steps(rows[:, flat])
    return np.where(np.isinf(steps), 0, steps)


def without_strays(times: Floats) -> Flags:
    """The times that are neither blank nor far from the rest, as one with a mistyped year is."""
    lower, upper = column_quantiles(times[:, None], [0.25, 0.75])[:, 0]
    reach = _FAR_OUT * (upper - lower)
    return (times >= lower - reach) & (times <= upper + reach)


def whole_columns(rows: Floats) -> Flags:
    """Those that hold only whole numbers and blanks."""
    return ((rows == np.rint(rows)) | np.isnan(rows)).all(axis=0)
