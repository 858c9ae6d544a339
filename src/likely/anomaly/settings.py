"""The detector's parameters, checked and in one form."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from likely._kernels.threads import thread_count
from likely.anomaly.kinds import KINDS, Kind
from likely.errors import LikelyError, check_choice, option

HOUR, DAY, WEEK = 3600, 86_400, 604_800
PERIODS = {"minute": 60, "hour": HOUR, "day": DAY, "week": WEEK}


@dataclass(frozen=True)
class Budget:
    """False alarms, as a share of normal rows or as a count in each period."""

    amount: float
    period: str | None = None

    def share(self, rows_per_second: float) -> float:
        if self.period is None:
            return self.amount
        share = self.amount / (rows_per_second * PERIODS[self.period])
        if not share <= 0.5:
            raise LikelyError(
                f"{option('false_alarms', f'{self.amount:g}/{self.period}')} is more than half of "
                "the rows in that time. Give fewer, or a share such as 0.001."
            )
        return share


def _budget(given: object, has_time: bool) -> Budget:
    form = r"([\d.]+(?:e-?\d+)?) *(?:(%)|(?:/|per|an?) *(minute|hour|day|week))?"
    found = re.fullmatch(form, str(given).strip().lower())
    try:
        amount = float(found[1]) / (100 if found[2] else 1) if found else 0.0
    except ValueError:
        amount = 0.0
    period = found[3] if found else None
    if not amount > 0 or (period is None and amount > 0.5):
        raise LikelyError(
            f"{option('false_alarms', given)} is not a budget. Give a share of normal rows above 0 "
            "and up to 0.5, such as 0.001, or a rate such as 1/hour, 1/day or 1/week."
        )
    if period and not has_time:
        raise LikelyError(
            f"{option('false_alarms', given)} needs a time column. Name it with {option('time')}."
        )
    return Budget(amount, period)


def _several(given: object) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _group_numbers(name: str, given: object) -> list[int]:
    numbers = _several(given)
    if not all(isinstance(number, Integral) for number in numbers):
        raise LikelyError(f"{option(name)} takes the numbers that the summary gives groups.")
    return [int(number) for number in numbers]


def _log_epsilon(kind: Kind, epsilon: Any, log_epsilon: Any) -> float | None:
    if epsilon is None and log_epsilon is None:
        return None
    if epsilon is not None and log_epsilon is not None:
        raise LikelyError(f"Give {option('epsilon')} or {option('log_epsilon')}, not both.")
    if not kind.is_textbook:
        raise LikelyError(
            f"{option('epsilon')} is a threshold on a textbook density. Add "
            f"{option('model', 'multivariate')}, or set {option('false_alarms')} instead."
        )
    if isinstance(epsilon, Real) and float(epsilon) > 0:
        log_epsilon = math.log(epsilon)
    if not (isinstance(log_epsilon, Real) and math.isfinite(log_epsilon)):
        raise LikelyError(
            f"{option('epsilon')} must be a number above 0. Where it is too small to write, "
            f"give its natural logarithm as {option('log_epsilon')}."
        )
    return float(log_epsilon)


def _mapping(name: str, given: object, example: dict[str, str]) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise LikelyError(f"{option(name, given)} must name columns, as in {name}={example}.")
    return {str(key): value for key, value in (given or {}).items()}


@dataclass(frozen=True)
class Settings:
    kind: Kind
    by: list[str]
    time: str | None
    time_zone: str | None
    metric: str | None
    ignore: list[str]
    features: dict[str, str]
    transforms: dict[str, Any] | str
    budget: Budget
    log_epsilon: float | None
    anomaly_labels: list[Any]
    leave_out: list[int]
    accept: list[int]
    seed: int
    n_jobs: int | None
    # Of incidents. These are checked once the columns are known.
    direction: Any = None
    min_change: Any = None
    holidays: str | None = None


def settings_from(params: Mapping[str, Any]) -> Settings:
    check_choice("model", params["model"], tuple(KINDS))
    kind = KINDS[params["model"]]
    thread_count(params["n_jobs"])
    seed = params["random_state"] or 0
    if not isinstance(seed, Integral) or seed < 0:
        raise LikelyError(
            f"{option('random_state', seed, flag='seed')} is no seed. Give 0 or more."
        )
    leave_out, accept = (_group_numbers(name, params[name]) for name in ("leave_out", "accept"))
    if both := sorted(set(leave_out) & set(accept)):
        raise LikelyError(
            f"Group {both[0]} is named by {option('leave_out')} and by {option('accept')}. "
            "Choose one."
        )
    for needy in ("metric", "time_zone", "holidays") if params["time"] is None else ():
        if params[needy]:
            raise LikelyError(
                f"{option(needy)} needs a time column. Name it with {option('time')}."
            )
    transforms = params["transforms"]
    if not isinstance(transforms, str):
        transforms = _mapping("transforms", transforms, {"latency_ms": "log"})
    return Settings(
        kind=kind,
        by=[str(column) for column in _several(params["by"])],
        time=None if params["time"] is None else str(params["time"]),
        time_zone=params["time_zone"],
        metric=params["metric"],
        ignore=[str(column) for column in _several(params["ignore"])],
        features=_mapping("features", params["features"], {"load": "cpu / traffic"}),
        transforms=transforms,
        budget=_budget(params["false_alarms"], params["time"] is not None),
        log_epsilon=_log_epsilon(kind, params["epsilon"], params["log_epsilon"]),
        anomaly_labels=_several(params["anomaly_label"]),
        leave_out=leave_out,
        accept=accept,
        seed=int(seed),
        n_jobs=params["n_jobs"],
        direction=params["direction"],
        min_change=params["min_change"],
        holidays=params["holidays"],
    )
