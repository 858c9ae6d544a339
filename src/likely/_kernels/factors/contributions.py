"""What each item of a history adds to the score of chosen targets.

share of item i in target j = entry[i] * (links[j, i] + sources[i] . vectors[j])
"""

import threading

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.alignment import LANES
from likely._kernels.factors.sparse import Rows, arrays_of
from likely._kernels.jit import ordered_kernel
from likely._kernels.lanes import first_lane, load, reaching, spread, store, zeros

REASONS = 3
_scratch = threading.local()
_TINY = np.float32(1e-30)


@ordered_kernel
def _contributions(
    starts: Ints, items: Ints, entries: Floats, nameable: float,
    link_starts: Ints, linked: Ints, links: Floats, sources: Floats, vectors: Floats,
    chosen_starts: Ints, chosen: Ints, totals: Floats, reasons: Ints,
    row_of: Ints, table: Floats, panel: Floats, shares: Floats, best: Floats,
) -> None:  # fmt: skip
    size, width = vectors.shape[1], sources.shape[1]
    for user in range(len(starts) - 1):
        begin, end = starts[user], starts[user + 1]
        for entry in range(begin, end):  # row 0 of `table` collects the links from all other items
            row_of[items[entry] + 1] = entry - begin + 1
        for first in range(chosen_starts[user], chosen_starts[user + 1], LANES):
            for row in range(end - begin + 1):
                store(table, row * LANES, zeros(table))
            lanes = min(LANES, chosen_starts[user + 1] - first)
            for lane in range(lanes):
                target = chosen[first + lane]
                if target + 1 < len(link_starts):
                    for n in range(
                        np.uint64(link_starts[target]), np.uint64(link_starts[target + 1])
                    ):
                        table[row_of[np.uint32(linked[n] + 1)], lane] = links[n]
                for k in range(size):
                    panel[k, lane] = vectors[target, k]
            for rank in range(REASONS):
                store(best, rank * LANES, zeros(best) + _TINY)
            summed = zeros(shares)
            for entry in range(begin, end):
                item, value = items[entry], entries[entry]
                if value <= nameable and len(totals) == 0:
                    continue
                a = b = c = d = zeros(shares)
                for k in range(0, size, 4):  # both sides are padded with zeros
                    a += load(panel, k * LANES) * spread(sources, item * width + k)
                    b += load(panel, (k + 1) * LANES) * spread(sources, item * width + k + 1)
                    c += load(panel, (k + 2) * LANES) * spread(sources, item * width + k + 2)
                    d += load(panel, (k + 3) * LANES) * spread(sources, item * width + k + 3)
                share = ((a + b) + (c + d) + load(table, (entry - begin + 1) * LANES)) * value
                summed += share
                if value <= nameable:
                    continue
                store(shares, 0, share)
                bits = reaching(share, load(best, (REASONS - 1) * LANES)) & (1 << lanes) - 1
                while bits:
                    lane, rank = first_lane(bits), REASONS
                    bits &= bits - 1
                    at = first + lane
                    while rank and shares[lane] > best[rank - 1, lane] and item != chosen[at]:
                        rank -= 1
                        if rank + 1 < REASONS:
                            best[rank + 1, lane] = best[rank, lane]
                            reasons[at, rank + 1] = reasons[at, rank]
                        best[rank, lane], reasons[at, rank] = shares[lane], item
            store(shares, 0, summed)
            for lane in range(lanes if len(totals) else 0):
                totals[first + lane] = shares[lane]
        for entry in range(begin, end):
            row_of[items[entry] + 1] = 0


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

    `links` has a row for each target, in which item -1 is none. Only items whose entry exceeds
    `nameable` are named. `sources` is padded to whole lanes.
    """
    totals = np.zeros(len(chosen) if with_totals else 0, np.float32)
    reasons = np.full((len(chosen), REASONS), -1, np.int32)
    row_of = getattr(_scratch, "row_of", None)  # the kernel leaves it zeroed
    if row_of is None or len(row_of) <= len(vectors):
        row_of = _scratch.row_of = np.zeros(len(vectors) + 1, np.uint32)
    starts, items, entries = arrays_of(history)
    rows, width = 1 + (starts[1:] - starts[:-1]).max(initial=0), sources.shape[1]
    space = np.zeros((rows + width + REASONS + 1, LANES), np.float32)
    _contributions(
        *(starts, items, entries, nameable, *arrays_of(links), sources, vectors),
        *(chosen_starts, chosen, totals, reasons, row_of, space[:rows], space[rows : rows + width]),
        *(space[-1], space[-1 - REASONS : -1]),
    )
    return totals, reasons
