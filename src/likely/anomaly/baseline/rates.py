"""A share that is judged with its count in mind: 1 failure in 3 says less than 400 in 2,000.

A share r of n trials, where p is expected, gets the signed root of its binomial deviance:

    z = sign(r - p) sqrt(2 m KL(r || p)),      1 / m = 1 / n + excess / (p (1 - p))

The excess is the variance of the share beyond the binomial one, so m is the effective count.
"""

import numpy as np

from likely._arrays import Floats
from likely._model.records import record, require
from likely.anomaly.stats.quantiles import column_quantiles, column_resolutions, whole_columns

_ROWS_TRIED, _LEAST_ROWS = 4000, 100
_MOST_TRIED = 20  # shares, and counts: every pair is tested
_WIDE_RANGE = 4  # from the low counts to the high ones; over less, the count hardly matters
_FEW_TRIALS = 1 / 4  # of the upper quartile: such rows would add more noise than they teach
_AGREEMENT = 3  # the factor within which the extra variance of low counts must be binomial
_ROUNDING, _NEARLY_ALL = 0.02, 0.98  # events that are whole numbers; 4% would be so by chance
_LEAST_FRACTIONS = 20  # distinct shares, for that to be no coincidence
_LEAST_EXCESS = 0.1  # of the share's variance, since what is left of it is a noisy difference


def _divergence(share: Floats, expected: Floats) -> Floats:
    pairs = (share, expected), (1 - share, 1 - expected)
    return np.sum([r * np.log(np.maximum(r, 1e-300) / p) for r, p in pairs], axis=0)


@record("anomaly.rate")
class Rate:
    column: int
    count: int  # the measurement that holds the trials
    whole: float  # 1, or 100 for percent
    least_count: float  # of the rows that the level and the cycle are learned from
    usual_count: float  # their harmonic mean

    def standardised(
        self, numbers: Floats, centre: Floats, deviation: Floats, rows: Floats
    ) -> tuple[Floats, Floats]:
        """Each row's z, and the deviation that leads from the centre to its value with that z.

        `centre` and `deviation` are what a row with the usual count would get, from `rows` rows.
        """
        least = 0.5 / (self.usual_count * (rows + 1) + 1)  # half an event, where none was seen
        p = np.clip(centre / self.whole, least, 1 - least)
        binomial, variance = p * (1 - p), (deviation / self.whole) ** 2
        excess = np.maximum(variance - binomial / self.usual_count, _LEAST_EXCESS * variance)
        trials = np.nan_to_num(numbers[:, self.count], nan=self.least_count)
        error = np.sqrt(binomial / np.maximum(trials, 1) + excess)
        value = numbers[:, self.column] / self.whole
        share = np.clip(value, 0, 1)
        root = np.sqrt(2 * binomial * np.maximum(_divergence(share, p), 0))
        z = (np.sign(share - p) * root + value - share) / error
        is_off = np.isfinite(z) & (np.abs(z) > 1)
        return z, self.whole * np.divide(value - p, z, out=error, where=is_off)

    def check(self) -> None:
        require(self.whole > 0 and self.usual_count > 0 and self.column != self.count, "a rate")


def without_few_trials(values: Floats, numbers: Floats, rates: list[Rate]) -> Floats:
    values = values.copy() if rates else values
    for rate in rates:
        values[~(numbers[:, rate.count] >= rate.least_count), rate.column] = np.nan
    return values


def _is_share_of(share: Floats, trials: Floats) -> bool:
    """Whether the share gives whole events. If rounding hides that, it must vary as a binomial."""
    known = np.isfinite(share) & (trials > 0)
    share, trials = share[known], trials[known]
    if len(share) < _LEAST_ROWS:
        return False
    events, partial = share * trials, (share > 0) & (share < 1)
    slack = _ROUNDING + trials[partial] * column_resolutions(share[:, None])[0] / 2
    errors = np.abs(events - np.rint(events))[partial]
    if not partial.any() or (errors < slack).mean() < _NEARLY_ALL:
        return False
    fractions = len(np.unique(share[partial & (events > 0.5)]))
    if fractions >= _LEAST_FRACTIONS and (errors < _ROUNDING).mean() > _NEARLY_ALL:
        return True
    few, *_, many = np.array_split(np.argsort(trials, kind="stable"), 4)
    p = events.sum() / trials.sum()
    seen = [np.mean((share[rows] - p) ** 2) for rows in (few, many)]
    binomial = p * (1 - p) * (np.mean(1 / trials[few]) - np.mean(1 / trials[many]))
    is_binomial = binomial / _AGREEMENT < seen[0] - seen[1] < binomial * _AGREEMENT
    is_same_share = abs(share[few].mean() - p) < min(p, 1 - p) / 2
    return bool(is_binomial and is_same_share and seen[0] > _AGREEMENT * seen[1])


def find_rates(numbers: Floats) -> list[Rate]:
    numbers = numbers[:: -(-len(numbers) // _ROWS_TRIED)]
    whole = whole_columns(numbers)
    if len(numbers) < _LEAST_ROWS or whole.all() or not whole.any():
        return []
    least, low, upper, high, most = column_quantiles(numbers, [0, 0.1, 0.75, 0.9, 1])
    counts = np.flatnonzero(whole & (least >= 0) & (high >= _WIDE_RANGE * np.maximum(low, 1)))
    rates = []
    for column in np.flatnonzero(~whole & (least >= 0) & (most <= 100))[:_MOST_TRIED]:
        pairs = (
            (count, unit)
            for unit in (1.0, 100.0)
            for count in counts[:_MOST_TRIED]
            if most[column] <= unit and _is_share_of(numbers[:, column] / unit, numbers[:, count])
        )
        if pair := next(pairs, None):
            trials, enough = numbers[:, pair[0]], max(_FEW_TRIALS * upper[pair[0]], 1.0)
            usual = 1 / np.mean(1 / trials[trials >= enough])
            rates.append(Rate(int(column), int(pair[0]), pair[1], float(enough), float(usual)))
    return rates
