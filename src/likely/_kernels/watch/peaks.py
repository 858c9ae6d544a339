"""How far a value stands beyond its own earlier peaks, by the method of peaks over a threshold.

    excess = (v - edge) / unit,    unit = mean(peaks - edge) + a (edge - centre) + floor

The peaks are the highest maxima of blocks of rows, and the edge is the lowest of them. Under an
exponential tail, each unit makes a peak e times as rare. A block counts once, so one long incident
cannot fill the tail, and a spiky series needs a larger spike.
"""

import math

from likely._arrays import Floats
from likely._kernels.jit import ordered_kernel
from likely._kernels.watch.layout import LOW, PEAKS, RESIDUAL, SLOW, VALUE, VIEWS, Record

WARM_BLOCKS = 3  # nothing is judged before
NOTHING = -1e30
_BLOCKS_FOR_A_PEAK = 4
# For each view. Few peaks give a rough unit, so a part of it comes from the edge's own height.
_EDGE_SHARE = (0.1, 0.1, 0.1, 0.25, 0.3, 0.4)
# The units by which a block may pass the highest peak or, for a view in deviations, the edge, and
# still be learned as it is. The first kind follows a spiky series; the second stays alert.
_MOST_GROWTH = (12.0, 12.0, 12.0, 3.0, 3.0, 3.0)
_LEAST_UNIT = 0.06  # of the series' whole spread: smaller wiggles on a large cycle matter to nobody
_QUANTUM_SHARE = 0.5  # one more of a count is never many units
_UNIT_OF_A_CONSTANT = 1e-3  # of its value
TINY = 1e-30


@ordered_kernel
def insert_peak(peaks: Floats, row: int, peak: float, centre: float, decay: float) -> None:
    """`peaks[row]` is in falling order. They sink towards the centre as they age."""
    for k in range(PEAKS):
        if peaks[row, k] > centre:
            peaks[row, k] = centre + (peaks[row, k] - centre) * decay
        if peak > peaks[row, k]:
            peaks[row, k], peak = peak, peaks[row, k]


@ordered_kernel
def peaks_in_use(blocks: float) -> int:
    return int(max(min(blocks, 2), min(blocks // _BLOCKS_FOR_A_PEAK, PEAKS), 1))


@ordered_kernel
def least_unit(s: Record) -> float:
    """In the metric's own units."""
    unit = max(_LEAST_UNIT * math.sqrt(s.variance), _QUANTUM_SHARE * s.quantum)
    return unit if unit > 0 else _UNIT_OF_A_CONSTANT * abs(s.previous) + TINY


@ordered_kernel
def close_block(s: Record, plan: Record, least_in_deviations: float) -> None:
    s.blocks += 1
    s.in_block = 0
    used, least = peaks_in_use(s.blocks), least_unit(s)
    for tail in range(2 * VIEWS):
        view, peak = tail // 2, float(s.highest[tail])
        centre = (-s.mean if tail == LOW else s.mean) if view == VALUE else 0.0
        # A series that has never moved has no unit to measure its first move by.
        if s.blocks > WARM_BLOCKS and s.sharpness[tail] < 1 / (2 * TINY):
            start = s.edge[tail] if view >= RESIDUAL else max(s.edge[tail], s.peaks[tail, 0])
            peak = min(peak, start + _MOST_GROWTH[view] / s.sharpness[tail])
        insert_peak(s.peaks, tail, max(peak, centre), centre, plan.peak_decay)
        edge, total = max(s.peaks[tail, used - 1], centre), 0.0
        for k in range(used):
            total += max(s.peaks[tail, k] - edge, 0)
        floor = least if view < RESIDUAL else least_in_deviations / (2 if view == SLOW else 1)
        s.edge[tail], s.highest[tail] = edge, NOTHING
        s.sharpness[tail] = 1 / (total / used + _EDGE_SHARE[view] * (edge - centre) + floor)
