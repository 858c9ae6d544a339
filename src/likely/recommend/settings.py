"""The options of a fit, checked."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from likely._kernels.threads import thread_count
from likely.errors import LikelyError, check_choice, option, warn


class Method(NamedTuple):
    """What a choice of `model` takes, and what it learns."""

    description: str
    numbers: tuple[str, ...] = ("factors", "regularization", "iterations")  # the options it uses
    needs_ratings: bool = False
    needs_items: bool = False  # its items' factors are their features, in their own units
    is_personal: bool = True
    learns_a_ranker: bool = False


METHODS = {
    "auto": Method("", learns_a_ranker=True),
    "als": Method("alternating least squares"),
    "gradient": Method("collaborative filtering by gradient descent", needs_ratings=True),
    "content": Method(
        "a regression for each user on the items' features",
        ("regularization",),
        needs_ratings=True,
        needs_items=True,
    ),
    "popular": Method("the most popular items for everyone", (), is_personal=False),
}
MODELS = tuple(METHODS)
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

    @property
    def method(self) -> Method:
        return METHODS[self.model]

    def penalty(self, default: float) -> float:
        return default if self.regularization is None else self.regularization

    def rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.random_state, *purpose])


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
    for name in Method("").numbers:
        if params[name] is not None and name not in given.method.numbers:
            warn(f"{option('model', given.model)} has no use for {option(name)}. Leave it out.")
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
