"""Sums by group, and a group's level and spread once it has borrowed from its family."""

import math

from likely._arrays import Floats, Ints
from likely._kernels.jit import ordered_kernel


@ordered_kernel
def add_by_group(codes: Ints, values: Floats, sums: Floats) -> None:
    """Rows with a negative code count for nothing."""
    for row in range(len(codes)):
        for j in range(values.shape[1] if codes[row] >= 0 else 0):
            sums[codes[row], j] += values[row, j]


@ordered_kernel
def tally_by_group(codes: Ints, values: Floats, weights: Floats, out: Floats) -> None:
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
def borrowed_norms(
    codes: Ints,
    family: Ints,
    own: Floats,
    tally: Floats,
    prior: Floats,
    traits: Floats,
    rows_a_day: float,
    out: Floats,
) -> None:
    """For each row: the centre of its group's next cell, the deviation, and the cells behind them.

    `tally` holds counts, means and scatters; a row's `own` cell, unless NaN, is first taken out.
    `prior` holds each family's centre and its variances between and within groups; `traits`, each
    column's unevenness, persistence and tightness. A negative code is a group with no rows.
    """
    for row in range(len(codes)):
        group, kin = codes[row], family[row]
        for j in range(own.shape[1]):
            centre, between, within = prior[0, kin, j], prior[1, kin, j], prior[2, kin, j]
            count = offset = scatter = 0.0
            if group >= 0:
                count, mean, scatter = tally[0, group, j], tally[1, group, j], tally[2, group, j]
                if own[row, j] == own[row, j]:
                    step = (own[row, j] - mean) / max(count - 1, 1.0)
                    scatter = max(scatter - (own[row, j] - mean) * step * count, 0.0)
                    count, mean = count - 1, mean - step
                offset = mean - centre if count > 0 else 0.0
            spare = max(count - 1, 0.0)
            worth = 1 / (1 + traits[1, j] * min(spare, rows_a_day))
            rows, freedom, shown = count * worth, spare * worth, scatter / max(spare, 1e-9)
            # A group that plainly differs from the rest borrows less than the rest suggest.
            oddness = math.log(max(shown / within, 1e-6)) ** 2 / 4 - 8 / (freedom + 1e-9)
            borrowed = max(2.0, 2 / max(traits[0, j], oddness)) / (1 + freedom / 30) ** 2
            variance = (borrowed * within + freedom * shown) / (borrowed + freedom)
            variance = max(variance * (1 + 3 / (borrowed + freedom)), 1e-12 * (between + within))
            between = max(max(between, offset * offset / 4), variance / 20)
            share = between / (variance + rows * between)
            doubt = share * variance * (1.0 if count > 0 else traits[2, j])
            out[0, row, j] = centre + rows * share * offset
            out[1, row, j], out[2, row, j] = math.sqrt(variance + doubt), count
