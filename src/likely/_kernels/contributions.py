"""What each item of a history adds to the score of chosen targets.

share of item i in target j = entry[i] * (links[i, j] + sources[i] . vectors[j])
"""

import numpy as np

from likely._kernels.jit import Floats, Ints, ordered_kernel
from likely._kernels.lane_math import LANES, first_lane, reaching
from likely._kernels.lanes import load, spread, store, zeros
from likely._kernels.sparse import Rows, arrays_of

REASONS = 3
_TINY = np.float32(1e-30)


@ordered_kernel
def _contributions(
    starts: Ints, items: Ints, entries: Floats, nameable: float,
    link_starts: Ints, targets: Ints, links: Floats, sources: Floats, vectors: Floats,
    chosen_starts: Ints, chosen: Ints, totals: Floats, reasons: Ints,
    lane_of: Ints, panel: Floats, shares: Floats, best: Floats,
) -> None:  # fmt: skip
    size, width = vectors.shape[1], sources.shape[1]
    for user in range(len(starts) - 1):
        for first in range(chosen_starts[user], chosen_starts[user + 1], LANES):
            lanes = min(LANES, chosen_starts[user + 1] - first)
            for lane in range(lanes):
                target = chosen[first + lane]
                lane_of[target] = lane + 1
                for k in range(size):
                    panel[k, lane] = vectors[target, k]
            for rank in range(REASONS):
                store(best, rank * LANES, zeros(best) + _TINY)
            summed = zeros(shares)
            for entry in range(starts[user], starts[user + 1]):
                item, value = items[entry], entries[entry]
                if value <= nameable and len(totals) == 0:
                    continue
                a = b = c = d = zeros(shares)
                for k in range(0, size, 4):  # both sides are padded with zeros
                    a += load(panel, k * LANES) * spread(sources, item * width + k)
                    b += load(panel, (k + 1) * LANES) * spread(sources, item * width + k + 1)
                    c += load(panel, (k + 2) * LANES) * spread(sources, item * width + k + 2)
                    d += load(panel, (k + 3) * LANES) * spread(sources, item * width + k + 3)
                share = (a + b) + (c + d)
                if item + 1 < len(link_starts):
                    store(shares, 1, zeros(shares))  # its first cell collects all other targets
                    begin, end = np.uint64(link_starts[item]), np.uint64(link_starts[item + 1])
                    for link in range(begin, end):
                        shares[lane_of[np.uint32(targets[link])]] = links[link]
                    share += load(shares, 1)
                share *= value
                summed += share
                if value <= nameable:
                    continue
                store(shares, 1, share)
                bits = reaching(share, load(best, (REASONS - 1) * LANES)) & (1 << lanes) - 1
                while bits:
                    lane, rank = first_lane(bits), REASONS
                    bits &= bits - 1
                    at = first + lane
                    while rank and shares[lane + 1] > best[rank - 1, lane] and item != chosen[at]:
                        rank -= 1
                        if rank + 1 < REASONS:
                            best[rank + 1, lane] = best[rank, lane]
                            reasons[at, rank + 1] = reasons[at, rank]
                        best[rank, lane], reasons[at, rank] = shares[lane + 1], item
            store(shares, 1, summed)
            for lane in range(lanes):
                lane_of[chosen[first + lane]] = 0
                if len(totals):
                    totals[first + lane] = shares[lane + 1]


def contributions(
    history: Rows,
    links: Rows,
    sources: Floats,
    vectors: Floats,
    chosen_starts: Ints,
    chosen: Ints,
    *,
    nameable: float,
    with_totals: bool = False,
) -> tuple[Floats, Ints]:
    """For each chosen target, the sum of its shares, and the items with the largest, or -1.

    A user's targets are distinct. Only items whose entry exceeds `nameable` are named. `sources`
    is padded to whole lanes.
    """
    totals = np.zeros(len(chosen) if with_totals else 0, np.float32)
    reasons = np.full((len(chosen), REASONS), -1, np.int32)
    _contributions(
        *(*arrays_of(history), nameable, *arrays_of(links), sources, vectors),
        *(chosen_starts, chosen, totals, reasons, np.zeros(len(vectors), np.uint8)),
        *(np.zeros((sources.shape[1], LANES), np.float32), np.zeros(LANES + 1, np.float32)),
        np.zeros((REASONS, LANES), np.float32),
    )
    return totals, reasons
