"""When cells are read by Python's own loops and not by Polars."""

from likely._forks import polars_threads_lost

FEW_ROWS = 100  # a call to Polars costs about as much as a loop over this many cells


def is_few(rows: int, most: int = FEW_ROWS) -> bool:
    """The short path needs none of Polars' threads, so after a fork it takes any number of rows."""
    return rows <= most or polars_threads_lost()
