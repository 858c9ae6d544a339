"""The place of each day in its week, month and year, and a country's holidays."""

from functools import lru_cache
from typing import Any

import numpy as np

from likely._kernels.watch.layout import DAY, Records
from likely.anomaly.baseline.monthly import days_of_month
from likely.errors import LikelyError, option

DAYS_IN_A_YEAR = 366
_THURSDAY = 3  # the first day of 1970


def holidays_of(place: str, years: range) -> Any:
    """`place` is a country, such as US, or a country and a region, such as DE-BY."""
    import holidays

    country, _, region = str(place).strip().partition("-")
    try:
        return holidays.country_holidays(country.upper(), region.upper() or None, years)
    except (NotImplementedError, AttributeError, TypeError):
        raise LikelyError(
            f"{option('holidays', place)} is no known country or region. Give an ISO code, such "
            "as US, or DE-BY for Bavaria."
        ) from None


def year_of(day: int) -> int:
    return int(np.datetime64(day, "D").astype("datetime64[Y]").astype(np.int64)) + 1970


@lru_cache(maxsize=16)
def calendar_of(first_year: int, last_year: int, place: str | None) -> tuple[int, Records]:
    """The number of the first day since 1970, and a record for each day."""
    ends = (
        np.datetime64(year - 1970, "Y").astype("datetime64[D]")
        for year in (first_year, last_year + 1)
    )
    dates = np.arange(*ends)
    months = dates.astype("datetime64[M]")
    days = np.zeros(len(dates), DAY)
    days["weekday"] = (dates.astype(np.int64) + _THURSDAY) % 7
    of_month = (dates - months).astype(np.int64)
    days["of_month"] = days_of_month(dates)
    in_leap_year = np.datetime64("2000-01") + months.astype(np.int64) % 12
    days["of_year"] = (in_leap_year - np.datetime64("2000-01-01")).astype(np.int64) + of_month
    if place is not None:
        free = holidays_of(place, range(first_year, last_year + 1))
        days["is_holiday"] = np.isin(dates, np.array(list(free), "datetime64[D]"))
    return int(dates[0].astype(np.int64)), days
