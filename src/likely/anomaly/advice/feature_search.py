"""Search ratios, products and differences of columns for those that expose missed anomalies."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from likely._arrays import Flags, Floats
from likely.anomaly.advice.trials import Trials
from likely.anomaly.explain.suggestions import Piece
from likely.anomaly.stats.calibration import calibrate
from likely.anomaly.stats.group_moments import padded, sums_by
from likely.anomaly.stats.metrics import average_precision
from likely.anomaly.survey import as_modelled
from likely.data.ids import Ids
from likely.errors import listed, option

_COLUMNS_IN_PAIRS, _COLUMNS_IN_TRIPLES = 16, 7
_NORMAL_ROWS, _ANOMALIES = 3000, 500
_SHORTLIST, _MOST_FEATURES = 300, 3
_LEAST_PROMISE = 0.015  # in average precision, on the rows that the search sees
_LEAST_STEP = 0.005  # and on the others, for each further feature


class Form(NamedTuple):
    name: str
    expression: str
    compute: Callable[..., Floats]
    handicap: float  # so that the simpler of two that do about as well wins


RATIO = Form("{0}_per_{1}", "{0} / {1}", np.divide, 0)
PRODUCT = Form("{0}_times_{1}", "{0} * {1}", np.multiply, 0)
DIFFERENCE = Form("{0}_less_{1}", "{0} - {1}", np.subtract, 0)
SQUARE_OVER = Form("{0}_squared_per_{1}", "power({0}, 2) / {1}", lambda a, b: a * a / b, 0.01)
OVER_PRODUCT = Form("{0}_per_{1}_{2}", "{0} / ({1} * {2})", lambda a, b, c: a / (b * c), 0.015)


class Candidate(NamedTuple):
    form: Form
    columns: tuple[int, ...]

    def values(self, numbers: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.form.compute(*(numbers[:, j] for j in self.columns))

    def written(self, names: list[str]) -> tuple[str, str]:
        """Its name, and its expression."""
        own = [names[j] for j in self.columns]
        short = (re.sub(r"\W+", "_", re.sub(r"\s*[\[(].*", "", n) or n).strip("_") for n in own)
        quoted = (n if n.isidentifier() else '"' + n.replace('"', '""') + '"' for n in own)
        return self.form.name.format(*short).lower(), self.form.expression.format(*quoted)


def _candidates(numbers: Floats, columns: list[int]) -> Iterator[Candidate]:
    """`columns` come with the most telling first. A divisor must keep clear of 0."""
    low, high = np.nanmin(numbers, axis=0), np.nanmax(numbers, axis=0)
    divides, spread = (low > 0) | (high < 0), np.nanstd(numbers, axis=0)
    for a, b in combinations(sorted(columns), 2):
        yield Candidate(PRODUCT, (a, b))
        if 0.1 * spread[b] < spread[a] < 10 * spread[b]:
            yield Candidate(DIFFERENCE, (a, b))
    for a, b in permutations(columns, 2):
        if divides[b]:
            yield Candidate(SQUARE_OVER, (a, b))
            if a < b or not divides[a]:  # the ranks of a ratio and of its inverse say the same
                yield Candidate(RATIO, (a, b))
    for a in (few := columns[:_COLUMNS_IN_TRIPLES]):
        for b, c in combinations(sorted(j for j in few if j != a and divides[j]), 2):
            yield Candidate(OVER_PRODUCT, (a, b, c))


class _Screen:
    """A quick guess at what a column adds: a row is as rare as its density or that column says."""

    def __init__(self, trials: Trials) -> None:
        rows, odd = (np.flatnonzero(trials.searched & k) for k in (~trials.labels, trials.labels))
        steps = [-(-len(rows) // _NORMAL_ROWS), -(-len(odd) // _ANOMALIES)]
        rows = np.append(rows[:: steps[0]], odd[:: steps[1]])
        observations = trials.observations.take(rows)
        self.numbers = np.where(np.isinf(observations.numbers), np.nan, observations.numbers)
        self.labels: Flags = trials.labels[rows]
        self._weight = trials.weight * steps[0] / steps[1]
        self._groups = None if observations.groups is None else Ids.factorize(observations.groups)
        # The density's alone: trees have learned these very anomalies, and would miss none.
        model = dataclasses.replace(trials.base.model, classifier=None)
        scores = np.nan_to_num(model.score(as_modelled(trials.schema, observations)).scores)
        # The model has learned from the normal rows, so their held-out scores give the scale.
        known = model.calibration.rarity(scores)
        own = calibrate(scores[~self.labels]).rarity(scores)
        self.rarities: Floats = np.minimum(np.where(self.labels, known, own), 9)

    def rarities_of(self, values: Floats) -> Floats:
        """-log10 of the share of normal rows that lie as far out, on either side."""
        present = np.isfinite(values)
        usual = present & ~self.labels
        if usual.sum() < 10:
            return np.zeros(len(values))
        if self._groups:
            names, codes = self._groups
            sums = sums_by(codes, len(names), np.column_stack([np.where(usual, values, 0), usual]))
            values = values - padded(sums[:, 0] / np.maximum(sums[:, 1], 1), np.nan)[codes]
        # The rank of a tie must not depend on the order of the rows, which tells their labels.
        distinct, places = np.unique(np.where(present, values, np.inf), return_inverse=True)
        counts = np.bincount(places, usual, len(distinct))
        below = (counts.cumsum() - counts / 2)[places] - usual / 2
        beyond = np.minimum(below, usual.sum() - usual - below)
        return np.where(present, np.log10(usual.sum() / (2 * beyond + 1)), 0)

    def precision(self, rarities: Floats) -> float:
        return average_precision(rarities, self.labels, self._weight)

    def telling_columns(self, width: int) -> list[int]:
        """Those in which the anomalies that rank low lie farthest out. Switches are left out."""
        low = self.labels & (self.rarities <= np.median(self.rarities[self.labels]))
        usable = [j for j in range(width) if len(np.unique(self.numbers[:, j])) > 3]
        telling = {j: self.rarities_of(self.numbers[:, j])[low].mean() for j in usable}
        return sorted(telling, key=lambda j: -telling[j])[:_COLUMNS_IN_PAIRS]


def _either(first: Floats, second: Floats) -> Floats:
    return np.logaddexp(first * np.log(10), second * np.log(10)) / np.log(10)


def _promising(trials: Trials) -> list[Candidate]:
    """A few that add to each other, chosen on the searched half alone."""
    screen = _Screen(trials)
    columns = screen.telling_columns(len(trials.schema.columns))
    pool, current = list(_candidates(screen.numbers, columns)), screen.rarities
    chosen: list[Candidate] = []
    while pool and len(chosen) < _MOST_FEATURES:
        merits = {
            c: screen.precision(_either(current, screen.rarities_of(c.values(screen.numbers))))
            - c.form.handicap
            for c in pool
        }
        best, *pool = sorted(pool, key=lambda c: -merits[c])[:_SHORTLIST]
        if merits[best] < screen.precision(current) + _LEAST_PROMISE:
            break
        chosen.append(best)
        current = _either(current, screen.rarities_of(best.values(screen.numbers)))
        pool = [c for c in pool if set(c.columns) != set(best.columns)]
    return chosen


def feature_advice(trials: Trials) -> list[Piece]:
    """Only features whose gain holds, in a real fit, on rows that the search has not seen."""
    kept, best = list[Candidate](), trials.base
    for candidate in _promising(trials):
        tried = trials.run(
            features=[c.values(trials.observations.numbers) for c in (*kept, candidate)]
        )
        if tried.precision > best.precision + _LEAST_STEP:
            kept, best = [*kept, candidate], tried
    if not kept or not trials.holds(best, trials.base):
        return []
    schema = trials.schema
    features = {feature.name: feature.expression for feature in schema.features}
    for name, expression in (candidate.written(schema.columns) for candidate in kept):
        while name in features or name in map(str.lower, schema.inputs):
            name += "_2"
        features[name] = expression
    text = (
        f"Adding {listed(list(features.values())[-len(kept) :])} exposes more anomalies: average "
        f"precision {best.precision:.2f} against {trials.base.precision:.2f}, "
        f"{trials.where_measured()}."
    )
    return [Piece("features", text, option("features", features, flag="feature"))]
