"""A histogram of the scores of a whole table, with an edge at the threshold."""

from dataclasses import dataclass

import numpy as np

from likely._arrays import Floats
from likely.anomaly.model import AnomalyModel
from likely.anomaly.stats.metrics import f1_score
from likely.anomaly.survey import Survey, weight_of


@dataclass
class ScoreCounts:
    """The rows of the whole table in each bin of a scale on which higher is stranger."""

    edges: Floats  # one of them is the threshold
    normal: Floats
    anomalies: Floats
    threshold: float
    sign: int  # -1 where the picture shows log p(x), which falls as a row gets stranger
    is_cut_short: bool

    def curves(self) -> tuple[Floats, Floats, Floats]:
        """Precision, recall and F1 of a threshold at the lower edge of each bin."""
        caught, alarms = (part[::-1].cumsum()[::-1] for part in (self.anomalies, self.normal))
        precision = caught / np.where(caught + alarms > 0, caught + alarms, np.nan)
        return precision, caught / caught[0], f1_score(caught, alarms, caught[0] - caught)


def score_counts(model: AnomalyModel, survey: Survey, bins: int) -> ScoreCounts:
    found = [survey.scored(model, sample).scores for sample in survey.samples]
    threshold, sign = model.threshold, -1
    if not model.kind.is_textbook:
        found, threshold, sign = [*map(model.calibration.rarity, found)], model.threshold_rarity, 1
    every = np.concatenate(found)
    low = min(every.min(), model.calibration.scores[0], threshold - 1) if sign < 0 else 0.0
    reach = max(threshold - low, 1)
    high = np.clip(every.max(), threshold + reach / 4, threshold + 2 * reach)
    below = max(1, round(bins * (threshold - low) / (high - low)))
    step = max(threshold - low, reach / bins) / below
    edges = threshold + step * np.arange(-below, np.ceil((high - threshold) / step) + 1)
    quiet, alarms, *anomalies = (
        np.bincount(edges[1:-1].searchsorted(scores), minlength=len(edges) - 1) * weight_of(sample)
        for scores, sample in zip(found, survey.samples, strict=True)
    )
    odd = anomalies[0] if anomalies else 0 * quiet
    return ScoreCounts(edges, quiet + alarms, odd, threshold, sign, every.max() > edges[-1])
