"""How surprising a count is."""

import math

from likely._arrays import Floats
from likely._kernels.jit import ordered_kernel


@ordered_kernel
def count_surprises(counts: Floats, means: Floats, dispersions: Floats, out: Floats) -> None:
    """log p(mode) - log p(count) for a negative binomial whose variance is dispersion x mean.

    A count that cannot be, negative or infinite, is more surprising than any near it.
    """
    for i in range(len(counts)):
        excess = max(dispersions[i] - 1, 1e-3)
        size, mode = means[i] / excess, math.floor(max(means[i] - excess, 0.0))
        count = min(abs(counts[i]), 1e15)
        drop = math.lgamma(mode + size) - math.lgamma(mode + 1)
        drop -= math.lgamma(count + size) - math.lgamma(count + 1)
        drop += (count - mode) * math.log(1 + 1 / excess)
        out[i] = max(drop, 0.0) + (50 if counts[i] < 0 else 0) if counts[i] == counts[i] else 0.0
