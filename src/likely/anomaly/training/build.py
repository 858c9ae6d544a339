"""From a screened sample to a whole model with a calibrated threshold."""

import math
from dataclasses import dataclass, field

import numpy as np

from likely.anomaly.baseline.baseline import Baseline
from likely.anomaly.columns.clock import rows_per_second
from likely.anomaly.columns.observations import Sample
from likely.anomaly.columns.schema import Schema
from likely.anomaly.columns.targets import LabelMapping
from likely.anomaly.density.ensemble import lone_gaussian
from likely.anomaly.density.gaussian import fit_gaussian
from likely.anomaly.guards.guards import Guards, far_limits
from likely.anomaly.guards.ranges import fit_ranges
from likely.anomaly.guards.regimes import Regime
from likely.anomaly.kinds import Kind
from likely.anomaly.model import AnomalyModel, FitInfo
from likely.anomaly.settings import Settings
from likely.anomaly.stats.calibration import calibrate
from likely.anomaly.stats.moments import Moments
from likely.anomaly.training.cross_fit import Trial, cross_fit
from likely.anomaly.training.folds import Arrangement
from likely.anomaly.training.sampling import memory_size
from likely.anomaly.training.screening import ROWS_FOR_A_PILOT, ScreenedSample

_HELD_OUT_ALARMS = 10  # hold out enough rows to see this many false alarms,
_HELD_OUT_ROWS = 10_000, 40_000  # within what the time of a fit allows
_HELD_OUT_WITH_LABELS = 50_000  # these count the false alarms of every threshold that is tried
_ROWS_THAT_GO_TOGETHER = 24  # in a series, extremes come in runs, and a run counts once


@dataclass
class Known:
    """What the sample cannot show. Where a part is left out, the sample's own is taken."""

    baseline: Baseline | None = None  # with the levels of groups from every row
    moments: Moments | None = None  # a textbook model's, of every row
    rows_per_second: float = math.nan
    meaning: LabelMapping | None = None
    anomalies: int = 0
    left_out: list[Regime] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    updates: int = 0
    last_update: list[str] = field(default_factory=list)


def _guards(history: ScreenedSample, kind: Kind, share: float, is_labelled: bool) -> Guards:
    if kind.is_textbook:
        return Guards(-math.log10(share), regimes=history.regimes)
    normal = history.usual | history.learnable if is_labelled else history.usual
    rows = slice(None) if normal.all() else normal
    independent = normal.sum() / (
        1 if history.arrangement is Arrangement.INDEPENDENT else _ROWS_THAT_GO_TOGETHER
    )
    z, filled = history.residuals.z[rows], history.filled[rows]
    return Guards(
        -math.log10(share),
        fit_ranges(z, filled, independent, None if is_labelled else history.relations),
        far_limits(history.observations.numbers, share),
        history.regimes,
    )


def learn(
    history: ScreenedSample,
    sample: Sample,
    schema: Schema,
    settings: Settings,
    known: Known | None = None,
) -> tuple[AnomalyModel, list[Trial]]:
    """The model, and the fits of the cross-fit that labels may be judged by."""
    kind, known = settings.kind, known or Known()
    times, scale = history.observations.times, sample.total / len(sample.keys)
    pace = known.rows_per_second
    if times is not None and math.isnan(pace):
        pace = rows_per_second(times[:, 0]) * scale
    share = settings.budget.share(pace)
    most = int(np.clip(_HELD_OUT_ALARMS / share, *_HELD_OUT_ROWS))
    is_labelled = known.meaning is not None and not known.updates
    density, held_out, trials = cross_fit(
        history, settings, _HELD_OUT_WITH_LABELS if is_labelled else most
    )
    scores = held_out.members[held_out.usual] @ density.weight_vector()
    calibration = calibrate(
        kind.normal_part(scores, lambda: density.penalties(history.residuals.z)[held_out.usual])
    )
    threshold, source = calibration.score_at(-math.log10(share)), "budget"
    if settings.log_epsilon is not None:
        threshold, source = -settings.log_epsilon, "epsilon"
        share = 10 ** -float(calibration.rarity(np.array(threshold)))
    some = history.observations.numbers[:ROWS_FOR_A_PILOT]
    info = FitInfo(
        rows=sample.total,
        sampled=kind.rows_used(len(sample.keys)),
        share=share,
        rows_per_second=pace,
        anomalies=known.anomalies,
        past_faults=round(history.lone_faults * scale),
        past_incidents=round(history.past.sum() * scale),
        threshold_from=source,
        left_out=known.left_out,
        notes=known.notes,
        updates=known.updates,
        last_update=known.last_update,
        never_negative=np.count_nonzero(some < 0, axis=0) == 0,
        whole_numbers=np.count_nonzero(np.abs(some - np.rint(some)) > 0, axis=0) == 0,
    )
    model = AnomalyModel(
        kind=kind,
        schema=schema,
        baseline=known.baseline or history.baseline,
        density=lone_gaussian(fit_gaussian(known.moments)) if known.moments else density,
        guards=_guards(history, kind, share, is_labelled),
        calibration=calibration,
        threshold=threshold,
        held_out=held_out,
        memory=sample.cut(memory_size(schema)),
        moments=known.moments or kind.moments(history.residuals.z),
        info=info,
        meaning=known.meaning,
    )
    return model, trials
