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
from likely.anomaly.density.regimes import find_regimes
from likely.anomaly.model import AnomalyModel, FitInfo, Regime
from likely.anomaly.settings import Settings
from likely.anomaly.stats.calibration import calibrate
from likely.anomaly.stats.moments import Moments
from likely.anomaly.training.cross_fit import Trial, cross_fit
from likely.anomaly.training.sampling import memory_size
from likely.anomaly.training.screening import ROWS_FOR_A_PILOT, ScreenedSample

_HELD_OUT_ALARMS = 10  # hold out enough rows to see this many false alarms,
_HELD_OUT_ROWS = 10_000, 40_000  # within what the time of a fit allows
_HELD_OUT_WITH_LABELS = 50_000  # these count the false alarms of every threshold that is tried
_USUAL_RANGE = [0.005, 0.995]  # as in a reason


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


def regimes_in(history: ScreenedSample, schema: Schema, scale: float) -> list[Regime]:
    """`scale` is how many rows each of the sample's stands for."""
    columns = np.delete(np.arange(len(schema.measurements)), history.baseline.counted)
    rows = np.flatnonzero(history.usual & history.learnable)
    regimes = []
    for rule in find_regimes(history.filled[rows[:ROWS_FOR_A_PILOT]], len(columns)):
        j, members = columns[rule.column], rule.holds(history.residuals.z)
        values = history.observations.numbers[:, j]
        if not np.isfinite(values[members]).any():
            continue
        ranges = [
            np.nanquantile(values[members], [0, 1]),
            np.nanquantile(values[~members], _USUAL_RANGE),
        ]
        transform = schema.transforms.get(schema.measurements[j])
        ends = np.sort(transform.inverse(np.array(ranges)) if transform else ranges).ravel()
        regimes.append(
            Regime(rule, schema.measurements[j], round(members.sum() * scale), *ends.tolist())
        )
    return regimes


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
    calibration = calibrate(kind.normal_part(scores))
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
        past_faults=round((int((~history.usual).sum()) - history.incidents) * scale),
        past_incidents=round(history.incidents * scale),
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
        fences=None if kind.is_textbook else history.fences,
        calibration=calibration,
        threshold=threshold,
        held_out=held_out,
        regimes=[] if kind.is_scan else regimes_in(history, schema, scale),
        memory=sample.cut(memory_size(schema)),
        moments=known.moments or kind.moments(history.residuals.z),
        info=info,
        meaning=known.meaning,
    )
    return model, trials
