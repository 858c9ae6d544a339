"""How far a value stands beyond its own earlier peaks, by the method of peaks over a threshold.

The peaks are the highest maxima of blocks of rows, and the edge is the lowest of them. A block
counts once, so one long incident cannot fill the tail. In a metric's own units, on each side,

    excess = (v - edge) / unit,    unit = mean(peaks - edge) + 0.1 (edge - centre) + floor

Under an exponential tail each unit makes a peak e times as rare, and a spiky series needs a larger
spike. A view in deviations has the ratio |v| / edge instead, which past incidents do not move.
"""

import math

from likely._arrays import Floats
from likely._kernels.jit import ordered_kernel
from likely._kernels.watch.layout import LOW, PEAKS, RESIDUAL, SLOW, VALUE, VIEWS, Record

WARM_BLOCKS = 3  # nothing is judged before
NOTHING = -1e30
_BLOCKS_FOR_A_PEAK = 4
_EDGE_SHARE = 0.1  # few peaks give a rough unit, so a part of it comes from the edge's own height
_MOST_GROWTH = 12.0  # units by which a block may pass the highest peak and be learned as it is
QUANTUM_SPREAD = 0.4  # of a metric's smallest step: the least scale of its residuals
_WANDER = 2.5  # a mean that wanders far has few independent peaks, so its edge is easily passed
_LEAST_SLOW_EDGE = 0.35  # what independent noise gives
_EDGE_ADDED = 0.3  # deviations, so that a ratio is never one of trifles
_DOUBTFUL_BLOCKS = 4.0  # an edge from few blocks is too low
_LEAST_UNIT = 0.06  # of the series' whole spread: smaller wiggles on a large cycle matter to nobody
_QUANTUM_SHARE = 0.3  # one more of a count is never many units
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
def close_block(s: Record, plan: Record) -> None:
    s.blocks += 1
    s.in_block = 0
    used, least = peaks_in_use(s.blocks), least_unit(s)
    for tail in range(2 * RESIDUAL):
        centre = (-s.mean if tail == LOW else s.mean) if tail // 2 == VALUE else 0.0
        peak = max(s.highest[tail], centre)
        # A series that has never moved has no unit to measure its first move by.
        if s.blocks > WARM_BLOCKS and s.sharpness[tail] < 1 / (2 * TINY):
            start = max(s.edge[tail], s.peaks[tail, 0])
            peak = min(peak, start + _MOST_GROWTH / s.sharpness[tail])
        insert_peak(s.peaks, tail, peak, centre, plan.peak_decay)
        edge, total = max(s.peaks[tail, used - 1], centre), 0.0
        for k in range(used):
            total += max(s.peaks[tail, k] - edge, 0)
        unit = total / used + _EDGE_SHARE * (edge - centre) + least
        s.edge[tail], s.sharpness[tail] = (
            edge,
            1 / (unit * (1 + (_DOUBTFUL_BLOCKS / s.blocks) ** 3)),
        )
    for tail in range(2 * RESIDUAL, 2 * VIEWS):
        insert_peak(s.peaks, tail, max(s.highest[tail], 0), 0.0, plan.peak_decay)
    for tail in range(2 * RESIDUAL, 2 * VIEWS):
        both = tail // 2 * 2
        edge = max(s.peaks[both, used - 1], s.peaks[both + 1, used - 1])
        if tail // 2 == SLOW:
            edge = max(edge * (1 + _WANDER * edge), _LEAST_SLOW_EDGE)
        else:
            edge = max(edge, s.is_count / QUANTUM_SPREAD) + _EDGE_ADDED
        edge *= 1 + _DOUBTFUL_BLOCKS / s.blocks
        s.edge[tail], s.sharpness[tail] = edge, 1 / edge
    for tail in range(2 * VIEWS):
        s.highest[tail] = NOTHING
