"""A level and a spread for each group, by empirical Bayes shrinkage towards its family.

    x | g ~ N(mu_g, sigma_g^2)      mu_g ~ N(centre, between)      log sigma_g^2 ~ (log within, v)

The prior is estimated from all groups by the method of moments. A group with the mean m and the
variance s^2 over n effective rows (its count over the design effect of rows of one day) gets

    sigma_g^2 = (nu0 within + (n - 1) s^2) / (nu0 + n - 1),   nu0 = 2 / v
    mu_g = centre + n between / (sigma_g^2 + n between) * (m - centre)

and its next cell has the variance sigma_g^2 plus that of mu_g. The variances are moderated as in
limma; the prior widens for a group that plainly lies outside it (see _kernels/density/levels.py).

A family is the groups whose names agree up to the first digit: web-01 and web-07.
"""

import dataclasses
import re
from functools import cached_property

import numpy as np
import polars as pl

from likely._arrays import Floats, Ints
from likely._kernels.density.levels import STUDENT_WIDENING, shrunk_levels
from likely._kernels.jit import read_only
from likely._model.records import record, require, require_array
from likely.anomaly.columns.schema import KEY_SEPARATOR
from likely.anomaly.stats.group_moments import GroupMoments, padded, sums_by
from likely.data.ids import Ids

WHOLE = 0  # the family of every group that has no other
_MOST_FAMILIES = 50  # each has a cycle of its own to fit and to store
_SERIAL = re.compile(rf"\d[^{KEY_SEPARATOR}]*")  # a name from its first digit on
# Kubernetes ends a pod's name with one or two words drawn from letters and digits without vowels.
_GENERATED = re.compile(
    rf"(-[b-df-hj-np-tv-z\d]{{6,10}})?-[b-df-hj-np-tv-z\d]{{5}}(?![^{KEY_SEPARATOR}])"
)
_HALF_A_VOTE = 2  # rows: a group's mean counts by n / (n + 2), so large groups do not rule
_MOST_DOF = 30  # and its variance by its degrees of freedom, up to this
_LEAST_DOF = 4  # for a group's variance to say how variances differ
_LOG_VARIANCE_NOISE = 3  # over dof: what chance adds to a squared log ratio; 2 for a Gaussian
_LEAST_SPREAD = 0.02  # of log variances: under it, all groups share one variance
_UNTESTED_SPREAD = 0.3  # where no group is large enough to tell: deviations differ by a third
_CONSTANT = 1e-12  # of a column's scale, squared: the variance of a value that never changes
_NO_FAMILIES = Ids(pl.Series([], dtype=pl.String), 0)


def stem_of(name: str) -> str:
    """What the names of one family share: `web-` of web-07, `cart-` of cart-7d9c5b6f4d-x2kqp."""
    return _SERIAL.sub("", _GENERATED.sub("-", name.lower()))


def _stems(names: pl.Series) -> pl.Series:
    return pl.Series([name and stem_of(name) for name in names.to_list()], dtype=pl.String)


def find_families(names: pl.Series) -> Ids:
    counts = _stems(names).alias("stem").value_counts().filter(pl.col("count") > 1)
    counts = counts.sort(["count", "stem"], descending=[True, False]).head(_MOST_FAMILIES)
    sizes = counts["count"].to_numpy()
    if 2 * sizes.sum() < len(names) or sizes.max(initial=0) == len(names):
        return _NO_FAMILIES
    return Ids.factorize(counts["stem"])[0]


def families_of(families: Ids, names: pl.Series) -> Ints:
    return families.find(_stems(names)) + 1 if len(families) else np.zeros(len(names), np.int32)


@record("anomaly.prior")
class Prior:
    """What is known of a group before its first row. Matrices are families x columns."""

    centre: Floats
    between: Floats  # the variance of the groups' levels
    within: Floats  # the usual variance about a level
    log_variance_spread: Floats  # for each column, the variance of the logarithm of that variance
    intraday_correlation: Floats  # the correlation of rows of one day, which makes them tell less
    rows_a_day: float
    variance_inflation: Floats  # how much less a column varies once the others are known

    def posterior(self, moments: GroupMoments, codes: Ints, family: Ints, own: Floats) -> Floats:
        """For each row and column: the centre, the deviation and the count of its group.

        The moments are taken without the row's `own` cell, unless that is NaN.
        """
        out = np.empty((3, *own.shape))
        shrunk_levels(
            read_only(codes, np.int64),
            read_only(family, np.int64),
            read_only(own, np.float64),
            np.stack([moments.count, moments.mean, moments.scatter]),
            np.stack([self.centre, self.between, self.within]),
            np.stack(
                [self.log_variance_spread, self.intraday_correlation, self.variance_inflation]
            ),
            float(self.rows_a_day),
            out,
        )
        return out

    def check(self) -> None:
        for matrix in (self.centre, self.between, self.within):
            require_array(matrix, np.float64, *self.centre.shape)
        for trait in (self.log_variance_spread, self.intraday_correlation, self.variance_inflation):
            require_array(trait, np.float64, self.centre.shape[1])


def sums_by_family(family: Ints, families: int, values: Floats) -> Floats:
    """Sums for each family; the whole takes every group."""
    sums = sums_by(family, families, values)
    sums[WHOLE] = sums.sum(axis=0)
    return sums


def fit_prior(moments: GroupMoments, family: Ints, families: int, resolution: Floats) -> Prior:
    """`resolution` is the smallest step between each column's values, or 0."""

    def average(values: Floats, weights: Floats) -> Floats:
        total = sums_by_family(family, families, weights)
        found = sums_by_family(family, families, values * weights) / np.maximum(total, 1e-300)
        return np.where(total > 0, found, found[WHOLE])

    count, dof = moments.count, np.maximum(moments.count - 1, 0)
    centre = average(moments.mean, weights := count / (count + _HALF_A_VOTE))
    offsets = moments.mean - centre[family]
    overall = average((moments.mean - centre[WHOLE]) ** 2, weights)[WHOLE]
    least = _CONSTANT * np.maximum(overall, np.where(resolution > 0, resolution**2, 1))
    own, votes = moments.scatter / np.maximum(dof, 1), np.minimum(dof, _MOST_DOF)
    within = np.maximum(average(own, votes), least)
    within = np.where(votes.any(axis=0), within, np.maximum(overall, least))

    sizes = np.maximum(sums_by_family(family, families, (count > 0) * 1.0) - 1, 0)
    noise = average(within[family] / np.maximum(count, 1), weights)
    between = np.maximum(
        average(offsets**2, weights) * (sizes + 1) / np.maximum(sizes, 1) - noise, 0
    )
    between[WHOLE] = np.maximum(between[WHOLE], overall - noise[WHOLE])
    if families > 1:  # a few groups say little of how groups differ
        usual = (between * sizes)[1:].sum(axis=0) / np.maximum(sizes[1:].sum(axis=0), 1)
        between[1:] = (between[1:] * sizes[1:] + usual) / (sizes[1:] + 1)
    between *= 1 + STUDENT_WIDENING / np.maximum(sizes, 1)

    tested = np.where(dof >= _LEAST_DOF, votes, 0)
    ratios = np.log(np.clip(own / within[family], 1e-3, None))
    excess = average(ratios**2 - _LOG_VARIANCE_NOISE / np.maximum(dof, 1), tested)[WHOLE]
    log_variance_spread = np.where(
        tested.any(axis=0), np.where(excess > _LEAST_SPREAD, excess, 1e-15), _UNTESTED_SPREAD
    )
    ones = np.ones(count.shape[1])
    return Prior(centre, between, within, log_variance_spread, 0 * ones, 1.0, ones)


@record("anomaly.levels")
class Levels:
    moments: GroupMoments
    families: Ids
    prior: Prior

    @cached_property
    def family(self) -> Ints:
        return padded(families_of(self.families, self.moments.names.values))

    @cached_property
    def posterior(self) -> Floats:
        """The centre, deviation and count of each group; then of a new one in each family."""
        families, width = self.prior.centre.shape
        codes = np.append(np.arange(len(self.moments.names)), np.full(families, -1))
        family = np.append(self.family[:-1], np.arange(families))
        return self.prior.posterior(
            self.moments, codes, family, np.full((len(codes), width), np.nan)
        )

    def places(self, cells: pl.Series) -> tuple[Ints, Ints, Ints]:
        """Each row's group (-1 if it is new), its family, and its row in `posterior`."""
        codes = self.moments.names.find(cells)
        family = self.family[codes]
        if not (new := codes < 0).any():
            return codes, family, codes
        if len(self.families):
            names, own = Ids.factorize(cells.gather(np.flatnonzero(new)))
            family[new] = padded(families_of(self.families, names.values))[own]
        return codes, family, np.where(new, len(self.moments.names) + family, codes)

    def with_moments(self, moments: GroupMoments) -> "Levels":
        return dataclasses.replace(self, moments=moments)

    def check(self) -> None:
        shape = len(self.families) + 1, self.moments.mean.shape[1]
        require(self.prior.centre.shape == shape, "the prior")
