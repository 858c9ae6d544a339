"""Learn from new rows without the old ones: merge the statistics, and learn from those again."""

import dataclasses
import datetime
import re
from collections import Counter
from dataclasses import dataclass
from numbers import Real

import numpy as np

from likely._arrays import Flags, Floats
from likely._kernels.threads import single_threaded_blas
from likely.anomaly.baseline.baseline import Baseline
from likely.anomaly.baseline.categories import merged_counts
from likely.anomaly.columns.clock import rows_per_second
from likely.anomaly.columns.observations import Sample
from likely.anomaly.columns.targets import BLANK, labels_of
from likely.anomaly.explain.attribution import reason_counts
from likely.anomaly.explain.drift import drift_notice, is_far_over_budget
from likely.anomaly.model import AnomalyModel, Scored
from likely.anomaly.settings import DAY, HOUR, WEEK, Settings
from likely.anomaly.stats.group_moments import GroupMoments, padded
from likely.anomaly.stats.moments import Moments
from likely.anomaly.stats.quantiles import without_strays
from likely.anomaly.training.build import Known, learn
from likely.anomaly.training.exact_moments import merged_moments
from likely.anomaly.training.sampling import Gathered, gather, sample_size, without_infinities
from likely.anomaly.training.screening import Foreknowledge, members_of, screen
from likely.anomaly.training.threshold import calibration_under
from likely.anomaly.watch.flags import rows_in_runs
from likely.data.partitions import Parts
from likely.data.table import Table
from likely.errors import LikelyError, counted, option

_FAR_BEYOND = 3  # a lone row a thousand times rarer than the threshold is no normal tail
_FEWEST_ROWS_LEFT = 20  # one component of a mixture
_NEARLY_A_DAY = 0.9 * DAY  # a shorter span shows the pace of some hours only
_MOST_AGEING = 30  # times the time that the new rows cover: as with a day's rows once a month
_UNITS = {"h": HOUR, "d": DAY, "w": WEEK}


@dataclass
class News:
    gathered: Gathered
    levels: GroupMoments | None
    moments: Moments | None
    rows: int
    flagged: int
    reasons: Counter[str]

    def merged(self, other: "News") -> "News":
        return News(
            self.gathered.merged(other.gathered),
            self.levels and other.levels and self.levels.merged(other.levels),
            merged_moments(self.moments, other.moments),
            self.rows + other.rows,
            self.flagged + other.flagged,
            self.reasons + other.reasons,
        )


def _not_normal(model: AnomalyModel, scored: Scored, is_flood: bool) -> Flags:
    """Rows of incidents. Lone, mild flags stay, or the tail would shrink each time."""
    if is_flood:
        skipped = scored.flags.copy()
    else:
        skipped = model.calibration.rarity(scored.scores) > model.threshold_rarity + _FAR_BEYOND
    for regime in model.regimes:
        skipped |= regime.is_fault and regime.rule.holds(scored.residuals.z)
    if scored.verdicts:
        skipped |= scored.verdicts.by_trees
    if model.schema.clock:
        skipped[rows_in_runs(scored)] = True
    new = scored.residuals.new_group
    if new is not None:  # a fallback cannot tell what is normal for a new group
        skipped &= ~new
    if scored.residuals.unseen is not None:  # and a new category is news, not a fault
        skipped &= ~scored.residuals.unseen.any(axis=1)
    return skipped


def _news_in(
    model: AnomalyModel, table: Table, first: int, settings: Settings, is_flood: bool
) -> News:
    schema, meaning = model.schema, model.meaning
    scored = model.score(schema.read(table), settings.n_jobs)
    skipped = _not_normal(model, scored, is_flood)
    if meaning and meaning.column and table.find(meaning.column):
        skipped |= meaning.flags(*labels_of(table, meaning.column))
    flagged, reasons = int(scored.flags.sum()), reason_counts(model, scored)
    kept, seed = scored.observations.take(~skipped), settings.seed + 1 + model.info.updates
    gathered = gather(
        table, kept, first, None, sample_size(schema, settings.kind.is_textbook), seed
    )
    kept = without_infinities(kept)[0]
    kept = kept.take(~kept.empty_rows())
    levels, moments = model.baseline.moments(kept) if schema.by else None, None
    if model.moments and len(kept):
        z = model.baseline.residuals(kept).z
        moments = model.kind.moments(z, settings.n_jobs, model.moments)
    return News(gathered, levels, moments, table.height, flagged, reasons)


def parse_half_life(given: object, has_time: bool) -> tuple[float, bool] | None:
    """The half-life, and whether it is in seconds rather than rows."""
    if given is None:
        return None
    if isinstance(given, datetime.timedelta):
        given = f"{given.total_seconds() / HOUR:f}h"
    text = f"{float(given):f}" if isinstance(given, Real) else str(given).strip().lower()
    found = re.fullmatch(r"(\d+(?:\.\d*)?) *(rows?|h|hours?|d|days?|w|weeks?)?", text)
    unit = _UNITS.get((found[2] or "r")[0]) if found else None
    if not found or not float(found[1]) or (unit and not has_time):
        raise LikelyError(
            f"{option('half_life', given)} is not a half-life. Give a number of rows, or, for a "
            "model with a time column, a duration such as 12h, 7d or 4w."
        )
    return float(found[1]) * (unit or 1), unit is not None


def _sound_times(sample: Sample) -> Floats:
    times = sample.observations.times
    return np.zeros(0) if times is None else times[without_strays(times[:, 0]), 0]


def _elapsed(model: AnomalyModel, new: Sample) -> float:
    """In seconds. Rows cannot make up for far more time than they cover, whatever their dates."""
    old, now = _sound_times(model.memory), _sound_times(new)
    if not (len(old) and len(now)):
        return 0.0
    covered = new.total / model.info.rows_per_second
    return float(np.fmin(now.max() - old.max(), _MOST_AGEING * covered))


def _weight_of_the_past(
    model: AnomalyModel, new: Sample, half_life: tuple[float, bool] | None
) -> float:
    if half_life is None:
        return 1.0
    length, in_seconds = half_life
    age = _elapsed(model, new) if in_seconds else new.total
    return float(0.5 ** (max(age, 0) / length))


def _as_tuned(fresh: AnomalyModel, old: AnomalyModel) -> AnomalyModel:
    """What labels chose stays: the classifier, the members' weights and the share flagged."""
    density = fresh.density.reweighted(old.density.weights, old.density.stack)
    calibration = calibration_under(density, fresh.held_out)
    threshold = calibration.score_at(old.threshold_rarity)
    kept = ("share", "threshold_from", "costs", "validation_f1", "evaluation")
    return dataclasses.replace(
        fresh,
        density=density,
        classifier=old.classifier,
        calibration=calibration,
        threshold=threshold,
        guards=fresh.guards.as_wide_as(old.guards),
        info=dataclasses.replace(fresh.info, **{name: getattr(old.info, name) for name in kept}),
    )


def _with_levels(baseline: Baseline, levels: GroupMoments) -> Baseline:
    """The merged levels of every row; but those would mix the two sides of a step."""
    if baseline.shifts and baseline.by:
        own = baseline.by.levels.moments
        moved = baseline.shifts.moved(levels.names, own.mean.shape[1])
        places = own.names.find(levels.names.values)
        parts = zip(
            (own.count, own.mean, own.scatter),
            (levels.count, levels.mean, levels.scatter),
            strict=True,
        )
        levels = GroupMoments(
            levels.names, *(np.where(moved, padded(a)[places], b) for a, b in parts)
        )
    return baseline.with_moments(levels)


def _relearned(
    model: AnomalyModel, news: News, weight: float, settings: Settings, report: list[str]
) -> AnomalyModel:
    schema, new = model.schema, news.gathered.samples[BLANK]
    sample = model.memory.faded(weight).merged(new, news.gathered.most)
    if len(sample.keys) < min(_FEWEST_ROWS_LEFT, len(model.memory.keys)):
        raise LikelyError(f"So short a half-life leaves too few rows. Raise {option('half_life')}.")
    known = Known(
        rows_per_second=model.info.rows_per_second,
        meaning=model.meaning,
        left_out=model.info.left_out,
        notes=model.info.notes,
        updates=model.info.updates + 1,
        last_update=report,
    )
    if len(times := _sound_times(new)) and np.ptp(times) > _NEARLY_A_DAY:
        known.rows_per_second = rows_per_second(times) * news.rows / len(new.keys)
    baseline, accepted = model.baseline, [own for own in model.regimes if not own.is_fault]
    foreknowledge = Foreknowledge(
        sample.total / len(sample.keys),
        merged_counts(
            [own.faded(weight) for own in baseline.categories], news.gathered.counts[BLANK]
        ),
        baseline,
        is_accepted=members_of(accepted, baseline),
    )
    history = screen(sample.observations, schema, settings, foreknowledge)
    if (weight < 1 or not sample.is_whole) and news.levels and model.baseline.by:
        levels = model.baseline.by.levels.moments.faded(weight).merged(news.levels)
        known.baseline = _with_levels(history.baseline, levels)
    if model.moments and news.moments and not (model.baseline.by and sample.is_whole):
        known.moments = model.moments.faded(weight).merged(news.moments)
    fresh, _ = learn(history, sample, schema, settings, known)
    return _as_tuned(fresh, model) if model.info.threshold_from == "labels" else fresh


def _report(model: AnomalyModel, news: News, weight: float) -> list[str]:
    learned = round(news.gathered.samples[BLANK].total)
    first = f"The last update learned from {counted(learned, 'new row')}"
    if skipped := news.rows - learned - news.gathered.empty:
        first += f", and left out {skipped:,} that look like incidents or are labelled so"
    lines = [f"{first}. Earlier rows now count for {weight:.0%}." if weight < 1 else f"{first}."]
    if drift := drift_notice(model, news.reasons, news.flagged, news.rows):
        lines.append(f"Of the new rows, {news.flagged:,} were flagged. {drift}")
    return lines + news.gathered.set_aside(model.schema)


def updated(
    model: AnomalyModel, parts: Parts, settings: Settings, half_life: object
) -> AnomalyModel:
    fading = parse_half_life(half_life, model.schema.clock is not None)

    def news_if(is_flood: bool) -> News:
        return parts.fold(
            lambda table, first: _news_in(model, table, first, settings, is_flood), News.merged
        )

    with single_threaded_blas():
        news = news_if(is_flood=False)
        # Only the whole input tells a flood, or its cut into batches would change the model.
        if is_far_over_budget(model, news.flagged, news.rows):
            news = news_if(is_flood=True)
        if (new := news.gathered.samples[BLANK]).total:
            weight = _weight_of_the_past(model, new, fading)
            return _relearned(model, news, weight, settings, _report(model, news, weight))
    report = _report(model, news, 1.0)
    info = dataclasses.replace(model.info, updates=model.info.updates + 1, last_update=report)
    return dataclasses.replace(model, info=info)
