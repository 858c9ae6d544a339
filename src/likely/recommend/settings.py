"""The options of a fit, checked."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

from likely._kernels.threads import thread_count
from likely.errors import LikelyError, check_choice, option

MODELS = ("auto", "als", "gradient", "content", "popular")
MOST_FACTORS = 512
MOST_ITERATIONS = 100_000


class Settings(NamedTuple):
    """None leaves a number to the model."""

    model: str = "auto"
    implicit: bool | None = None
    factors: int | None = None
    regularization: float | None = None
    iterations: int | None = None
    random_state: int = 0
    n_jobs: int | None = None

    def penalty(self, default: float) -> float:
        return default if self.regularization is None else self.regularization


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"of {least} or more" if most == math.inf else f"from {least} to {most:,}"
        raise LikelyError(f"{option(name, value)} is not a whole number {span}. Give one that is.")
    return int(value)


def checked_settings(params: dict[str, Any]) -> Settings:
    given = Settings(**{name: params[name] for name in Settings._fields})
    check_choice("model", given.model, MODELS)
    if given.implicit not in (None, True, False):
        raise LikelyError(
            f"{option('implicit', given.implicit)} is unknown. Choose True for purchases, plays "
            "or clicks, or False for ratings."
        )
    penalty: Any = given.regularization
    if penalty is not None and not (isinstance(penalty, Real) and 0 <= float(penalty) < 1e12):
        raise LikelyError(f"{option('regularization', penalty)} is no penalty. Give 0 or more.")
    factors, iterations, seed = given.factors, given.iterations, params["random_state"]
    return Settings(
        given.model,
        None if given.implicit is None else bool(given.implicit),
        None if factors is None else whole_number("factors", factors, 1, MOST_FACTORS),
        None if penalty is None else float(penalty),
        None if iterations is None else whole_number("iterations", iterations, 1, MOST_ITERATIONS),
        0 if seed is None else whole_number("random_state", seed, 0),
        thread_count(given.n_jobs),
    )
