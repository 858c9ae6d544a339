"""Sums by group, and a group's level and spread once it has borrowed from its family."""

import math

from likely._arrays import Floats, Ints
from likely._kernels.jit import ordered_kernel

PLAIN_DIFFERENCE = 4  # a group two prior deviations out sets the prior variance itself
CHANCE_DIFFERENCE = 8  # over dof: four times the sampling variance of a log variance, 2 / dof
LEAST_PRIOR_DOF = 2  # so that two equal cells do not make a group's variance 0
SELF_SUFFICIENT_DOF = 30  # from here on a sample variance is good, and the prior fades quickly
STUDENT_WIDENING = 3  # over dof: a Gaussian with about the tails of the predictive Student t
LEAST_BETWEEN = 1 / 20  # of the variance within: twenty rows of its own outweigh any prior


@ordered_kernel
def add_by_group(codes: Ints, values: Floats, sums: Floats) -> None:
    """Rows with a negative code count for nothing."""
    for row in range(len(codes)):
        for j in range(values.shape[1] if codes[row] >= 0 else 0):
            sums[codes[row], j] += values[row, j]


@ordered_kernel
def welford_by_group(codes: Ints, values: Floats, weights: Floats, out: Floats) -> None:
    """Each group's count, mean and scatter, into out[:, group]. No weight means no cell."""
    for row in range(len(codes)):
        group = codes[row]
        for j in range(values.shape[1] if group >= 0 else 0):
            if weights[row, j] > 0:
                out[0, group, j] += weights[row, j]
                offset = values[row, j] - out[1, group, j]
                out[1, group, j] += offset * (weights[row, j] / out[0, group, j])
                out[2, group, j] += weights[row, j] * offset * (values[row, j] - out[1, group, j])


@ordered_kernel
def shrunk_levels(
    codes: Ints,
    family: Ints,
    own: Floats,
    moments: Floats,
    prior: Floats,
    traits: Floats,
    rows_a_day: float,
    out: Floats,
) -> None:
    """For each row: the centre of its group's next cell, the deviation, and the cells behind them.

    The formula is at the top of anomaly/baseline/shrinkage.py. `moments` holds counts, means and
    scatters; a row's `own` cell, unless NaN, is first taken out. `prior` holds each family's
    centre and its variances between and within groups; `traits`, each column's spread of log
    variances, correlation within a day and variance inflation. A negative code is a new group.
    """
    for row in range(len(codes)):
        group, kin = codes[row], family[row]
        for j in range(own.shape[1]):
            centre, between, within = prior[0, kin, j], prior[1, kin, j], prior[2, kin, j]
            count = offset = scatter = 0.0
            if group >= 0:
                count, mean = moments[0, group, j], moments[1, group, j]
                scatter = moments[2, group, j]
                if own[row, j] == own[row, j]:
                    step = (own[row, j] - mean) / max(count - 1, 1.0)
                    scatter = max(scatter - (own[row, j] - mean) * step * count, 0.0)
                    count, mean = count - 1, mean - step
                offset = mean - centre if count > 0 else 0.0
            spare = max(count - 1, 0.0)
            design_effect = 1 + traits[1, j] * min(spare, rows_a_day)
            rows, dof = count / design_effect, spare / design_effect
            shown = scatter / max(spare, 1e-9)

            # A group that plainly differs from the rest borrows less than the rest suggest.
            log_ratio = math.log(max(shown / within, 1e-6))
            own_spread = log_ratio**2 / PLAIN_DIFFERENCE - CHANCE_DIFFERENCE / (dof + 1e-9)
            prior_dof = max(LEAST_PRIOR_DOF, 2 / max(traits[0, j], own_spread))
            prior_dof /= (1 + dof / SELF_SUFFICIENT_DOF) ** 2
            variance = (prior_dof * within + dof * shown) / (prior_dof + dof)
            variance *= 1 + STUDENT_WIDENING / (prior_dof + dof)
            variance = max(variance, 1e-12 * (between + within))

            between = max(between, offset * offset / PLAIN_DIFFERENCE, variance * LEAST_BETWEEN)
            gain = between / (variance + rows * between)
            level_variance = gain * variance * (1.0 if count > 0 else traits[2, j])
            out[0, row, j] = centre + rows * gain * offset
            out[1, row, j], out[2, row, j] = math.sqrt(variance + level_variance), count
