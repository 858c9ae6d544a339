"""How many rows were flagged, not scored or scored by a fallback, over any number of batches."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from likely.anomaly.explain.drift import drift_notice
from likely.anomaly.model import AnomalyModel, Scored
from likely.errors import counted


@dataclass(kw_only=True)
class Totals:
    rows: int = 0
    flagged: int = 0
    unscored: int = 0
    fallbacks: int = 0
    unlike_labels: int = 0  # flagged by the density alone, beside a classifier
    reasons: Counter[str] = field(default_factory=Counter)  # flagged rows by their first column

    def count(self, scored: Scored) -> None:
        unscored, new = np.isnan(scored.scores), scored.residuals.new_group
        self.rows += len(unscored)
        self.flagged += int(scored.flags.sum())
        self.unscored += int(unscored.sum())
        self.fallbacks += 0 if new is None else int((new & ~unscored).sum())
        if scored.unlike_labels is not None:
            self.unlike_labels += int(scored.unlike_labels.sum())

    def by_part(self, model: AnomalyModel) -> str:
        """Which part of a model that has trees raised the flags."""
        if not (model.classifier and self.flagged):
            return ""
        text = f"The trees flagged {self.flagged - self.unlike_labels:,}"
        if not self.unlike_labels:
            return f"{text}."
        return f"{text}, and the density alone {self.unlike_labels:,}: perhaps new kinds of fault."

    def caveats(self) -> list[str]:
        counts = {
            "Not scored, as every modelled cell is blank": self.unscored,
            "Scored by a fallback, as the group is new": self.fallbacks,
        }
        return [f"{what}: {counted(rows, 'row')}." for what, rows in counts.items() if rows]

    def summary(self, model: AnomalyModel) -> str:
        lines = [f"Flagged {self.flagged:,} of {counted(self.rows, 'row')}.", self.by_part(model)]
        lines += self.caveats()
        if not model.kind.is_scan:
            lines.append(drift_notice(model, self.reasons, self.flagged, self.rows))
        return " ".join(filter(None, lines))
