"""The user's transforms: log, log(x + c), square root, power, or the most bell-shaped."""

from numbers import Real

import numpy as np

from likely._arrays import Floats
from likely._model.records import record, require
from likely.errors import LikelyError, option, options_are_flags

_ROWS_FOR_A_CHOICE = 20_000  # place every quantile that is compared to well within its step
_LEAST_ROWS, _LEAST_STEPS = 20, 5  # fewer rows, or fewer steps between values, show no shape
_QUANTILES = 200
_LOW_SHARE = 0.05  # of the values lie within the shift of the lowest
_POWERS = (0.5, 0.33, 0.25, 2.0)  # the rungs of Tukey's ladder that people use
_NEAR_TIE = 0.002  # of 1 - r^2
_MOST_LEFT, _LEAST_GAIN = 0.7, 0.003  # a transform must do better than chance would


@record("anomaly.transform")
class Transform:
    """(x + shift) ** power, where a power of 0 stands for the logarithm."""

    power: float
    shift: float = 0.0

    def __call__(self, values: Floats) -> Floats:
        """A value that has no logarithm or root lies below all others, and is not a blank."""
        with np.errstate(all="ignore"):
            shifted = values + self.shift
            result = shifted**self.power if self.power else np.log(shifted)
        return np.where(np.isnan(result) & ~np.isnan(values), -np.inf, result)

    def check(self) -> None:
        require(np.isfinite([self.power, self.shift]).all(), "a transform")

    def inverse(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            if not self.power:
                return np.exp(values) - self.shift
            below_zero = -np.abs(values) if self.power % 2 == 1 else 0
            roots = np.where(values < 0, below_zero, values)
            return np.sign(roots + (roots == 0)) * np.abs(roots) ** (1 / self.power) - self.shift

    @property
    def choice(self) -> str | tuple[str, float]:
        """As it is written in `transforms=`."""
        if not self.power:
            return ("log", self.shift) if self.shift else "log"
        return "sqrt" if self.power == 0.5 else ("power", self.power)

    def formula(self, column: str) -> str:
        inner = f"{column} {'+-'[self.shift < 0]} {abs(self.shift):g}" if self.shift else column
        name = {0.0: "log", 0.5: "sqrt"}.get(self.power)
        return f"{name}({inner})" if name else f"power({inner}, {self.power:g})"


def transform_option(column: str, transform: Transform) -> str:
    """The option that asks for this transform, in Python or on the command line."""
    choice = transform.choice
    written = (
        f"{choice[0]}:{choice[1]:g}"
        if options_are_flags() and isinstance(choice, tuple)
        else choice
    )
    return option("transforms", {column: written}, flag="transform")


def parse_transform(column: str, choice: object, values: Floats) -> Transform | None:
    """`choice` as the user wrote it. None means that the column is best left as it is."""
    match choice:
        case "auto":
            return most_bell_shaped(values)
        case "log":
            return Transform(0.0)
        case "sqrt":
            return Transform(0.5)
        case ["log", Real() as shift] if np.isfinite(float(shift)):
            return Transform(0.0, float(shift))
        case ["power", Real() as power] if power != 0 and np.isfinite(float(power)):
            return Transform(float(power))
    forms = "log:C, power:P" if options_are_flags() else "('log', c), ('power', p)"
    raise LikelyError(
        f"The transform {choice!r} of {column} is unknown. Choose log, sqrt, {forms} or auto."
    )


def shift_for_log(values: Floats) -> float:
    """A round constant that lifts the lowest value above 0 by a small part of the usual ones."""
    low = float(values.min())
    above = values[values > low] - low
    step = float(f"{np.quantile(above, _LOW_SHARE):.1g}") if len(above) else 1.0
    return float(np.ceil(-low / step) + 1) * step


def distance_from_bell(values: Floats) -> float:
    """1 - r^2 between the quantiles of the values and those of a Gaussian."""
    from statistics import NormalDist

    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    if not np.isfinite(values).all():
        return 1.0
    quantiles = np.quantile(values, shares)
    if quantiles[0] == quantiles[-1]:
        return 1.0
    bell = [NormalDist().inv_cdf(share) for share in shares]
    return 1 - float(np.corrcoef(quantiles / np.abs(quantiles).max(), bell)[0, 1]) ** 2


def most_bell_shaped(values: Floats) -> Transform | None:
    """None unless some transform takes away a good part of the distance from a bell."""
    values = np.sort(values[np.isfinite(values)])
    if len(values) < _LEAST_ROWS or np.count_nonzero(np.diff(values)) < _LEAST_STEPS:
        return None
    low, shift = values[0], shift_for_log(values)
    values = values[:: -(-len(values) // _ROWS_FOR_A_CHOICE)]
    candidates = [Transform(0.0, 0.0 if low > 0 else shift)]
    if low >= 0:
        candidates += map(Transform, _POWERS)
    distances = [distance_from_bell(transform(values)) for transform in candidates]
    # The logarithm is the easiest to read, so it wins a near tie.
    best = 0 if distances[0] < min(distances) + _NEAR_TIE else int(np.argmin(distances))
    enough = _MOST_LEFT * distance_from_bell(values) - _LEAST_GAIN
    return candidates[best] if distances[best] < enough else None
