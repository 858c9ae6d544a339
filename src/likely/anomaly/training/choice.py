"""What some labelled rows favour: a weighting of the density's members, or the classifier."""

import math
from dataclasses import dataclass

import numpy as np

from likely._arrays import Flags, Floats
from likely.anomaly.classifier.bagging import Bag, best_tree_share, mixed
from likely.anomaly.classifier.classifier import margins
from likely.anomaly.density.ensemble import THREE_MIXTURES, Density
from likely.anomaly.density.supervised import fit_stack, score_scales
from likely.anomaly.model import AnomalyModel
from likely.anomaly.stats.cuts import smoothed_cut
from likely.anomaly.stats.metrics import Costs, average_precision, best_cut, precisions
from likely.anomaly.training.labelled import Labelled

LEAST_GAIN = 0.01  # in average precision, for the trees to be worth their time
# A series moves on, and its next incidents are less like the last: there, ask for Student's t test.
_LEAST_GAIN_IN_ORDER, _SURE_IN_ORDER = 0.05, 0.975


@dataclass
class Choice:
    density: Density
    scores: Floats  # of every labelled row, also those that had no say
    threshold: float
    tree_share: float | None = None  # with these two, the scores are the classifier's margins
    cut: float = math.nan


def combined(density: Density, members: Floats, normal_scores: Floats | None) -> Floats:
    if density.stack and normal_scores is not None:
        return density.stack.log_odds(members, normal_scores)
    return members @ density.weight_vector()


@dataclass
class Chooser:
    model: AnomalyModel
    rows: Labelled
    costs: Costs | None
    rarity: Floats  # of each row, by the density as it stands
    guard: float
    bag: Bag | None

    def precision(self, scores: Floats, known: Flags) -> float:
        return average_precision(scores[known], self.rows.labels[known], self.rows.weight)

    def _cut(self, scores: Floats, known: Flags) -> float:
        return smoothed_cut(scores[known], self.rows.labels[known], self.costs, self.rows.weight)

    def _density(self, known: Flags) -> Choice:
        density, members, labels = self.model.density, self.rows.members, self.rows.labels[known]
        if len(density.members) == 1:
            cut = best_cut(members[known, 0], labels, self.costs, self.rows.weight)
            return Choice(density, members[:, 0], cut)
        # Average precision, which is steadier than the F1 at one cut; the first wins a tie.
        singles, mixtures = np.eye(len(density.members)), density.weight_vector(THREE_MIXTURES)
        candidates = [density.weight_vector(), mixtures, *((singles + mixtures) / 2), *singles]
        weights = max(candidates, key=lambda w: self.precision(members @ w, known))
        stack, normal_scores = None, self.model.kind.normal_scores(density, self.rows.residuals.z)
        if normal_scores is not None:
            scales = score_scales(members[known][~labels])
            stack = fit_stack(members[known], normal_scores[known], labels, weights, scales)
        named = {name: float(w) for name, w in zip(density.members, weights, strict=True) if w}
        density = density.reweighted(named, stack)
        scores = combined(density, members, normal_scores)
        return Choice(density, scores, self._cut(scores, known))

    def _classifier(self, bag: Bag, known: Flags) -> Choice:
        share = best_tree_share(bag.held_out[known], self.rows.labels[known])
        log_odds = mixed(bag.held_out, share)
        cut = self._cut(log_odds, known)
        scores = margins(log_odds, cut, self.rarity, self.guard)
        return Choice(self.model.density, scores, 0.0, share, cut)

    def _is_better(self, scores: Floats, rival: Floats, known: Flags) -> bool:
        """In average precision, beyond its standard error. An incident's rows count as one."""
        labels, weight = self.rows.labels, self.rows.weight
        own, other = (precisions(s[known], labels[known], weight) for s in (scores, rival))
        incident = np.unique(self.rows.folds.incident[known[labels]], return_inverse=True)[1]
        gains = np.bincount(incident, own - other) / np.bincount(incident)
        if len(gains) < 2:
            return False
        least, error = LEAST_GAIN, gains.std(ddof=1) / math.sqrt(len(gains))
        if self.rows.folds.in_order:
            from scipy.special import stdtrit

            least, error = _LEAST_GAIN_IN_ORDER, error * stdtrit(len(gains) - 1, _SURE_IN_ORDER)
        return bool(gains.mean() > max(least, error))

    def choose(self, known: Flags) -> Choice:
        """By the labels of the `known` rows alone."""
        model, labels = self.model, self.rows.labels[known]
        if not labels.any() or labels.all():
            scores = combined(model.density, self.rows.members, None)
            return Choice(model.density, scores, model.threshold)
        if self.bag is None:
            return self._density(known)
        learned = self._classifier(self.bag, known)
        if model.kind.is_supervised:
            return learned
        plain = self._density(known)
        return learned if self._is_better(learned.scores, plain.scores, known) else plain
