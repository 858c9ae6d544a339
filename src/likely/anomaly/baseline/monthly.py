"""Days of the month that stand out month after month, such as a billing run on the first.

With m the mean residual of one group and day, a day of the month has the effect median(m) where

    |median(m)| > 4 x the robust deviation of all the group's days

and three months in four, of at least three, show half of it or more.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from likely._arrays import Floats, Ints
from likely._model.records import record, require_array
from likely.anomaly.settings import DAY
from likely.anomaly.stats.quantiles import DEVIATIONS_IN_A_MAD
from likely.data.ids import Ids

DAYS_IN_A_MONTH = 31
_LEAST_MONTHS, _LEAST_SPAN = 3, 59 * DAY
_CLEAR = 4  # deviations: by chance, one day in 31 would not be so far out in even one month
_AGREEING = 0.75


def days_of_month(dates: NDArray[np.datetime64]) -> Ints:
    """From 0. A month's last day is one kind of day, however long the month is."""
    months = dates.astype("datetime64[M]")
    is_last = (dates + 1).astype("datetime64[M]") != months
    return np.where(is_last, DAYS_IN_A_MONTH - 1, (dates - months).astype(np.int64))


def _dates(clock: Floats) -> NDArray[np.datetime64]:
    return (np.nan_to_num(clock) // DAY).astype(np.int64).astype("datetime64[D]")


@record("anomaly.monthly_cycle")
class MonthlyCycle:
    names: Ids  # of the groups that have one
    effects: Floats  # groups x days of the month x columns, on the working scale

    def offsets(self, keys: pl.Series, clock: Floats) -> Floats:
        groups = self.names.find(keys)
        applies = (groups >= 0) & np.isfinite(clock)
        return self.effects[groups, days_of_month(_dates(clock))] * applies[:, None]

    def check(self) -> None:
        require_array(self.effects, np.float64, len(self.names), DAYS_IN_A_MONTH, None)


def _effects(daily: pl.DataFrame, column: str, tolerance: float) -> pl.DataFrame:
    mean = pl.col(column)
    effect, noise = mean.median(), DEVIATIONS_IN_A_MAD * mean.abs().median()
    return (
        daily.drop_nulls(column)
        .with_columns(mean - mean.median().over("group"))
        .with_columns(noise=noise.over("group"))
        .group_by("group", "day")
        .agg(pl.len(), pl.first("noise"), effect=effect, agreeing=(mean / effect > 0.5).mean())
        .filter(
            pl.col("len") >= _LEAST_MONTHS,
            pl.col("agreeing") >= _AGREEING,
            pl.col("effect").abs() > _CLEAR * pl.col("noise") + tolerance,
        )
        .select("group", "day", "effect", column=int(column))
    )


def find_monthly_cycle(
    residuals: Floats, keys: pl.Series, clock: Floats, tolerance: Floats
) -> MonthlyCycle | None:
    if not (residuals.size and np.fmax.reduce(clock) - np.fmin.reduce(clock) >= _LEAST_SPAN):
        return None
    dates, columns = _dates(clock), [str(j) for j in range(residuals.shape[1])]
    rows = pl.DataFrame(residuals, columns, orient="row", nan_to_null=True).with_columns(
        group=keys, date=dates.astype(np.int64), day=days_of_month(dates)
    )
    daily = (
        rows.filter(np.isfinite(clock)).drop_nulls("group").group_by("group", "date", "day").mean()
    )
    found = pl.concat(_effects(daily, column, tolerance[int(column)]) for column in columns)
    if not found.height:
        return None
    names, groups = Ids.factorize(found["group"])
    effects = np.zeros((len(names), DAYS_IN_A_MONTH, len(columns)))
    effects[groups, found["day"], found["column"]] = found["effect"]
    return MonthlyCycle(names, effects)
