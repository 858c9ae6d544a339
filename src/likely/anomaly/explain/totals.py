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
    reasons: Counter[str] = field(default_factory=Counter)  # flagged rows by their first column

    def count(self, scored: Scored) -> None:
        unscored, new = np.isnan(scored.scores), scored.residuals.new_group
        self.rows += len(unscored)
        self.flagged += int(scored.flags.sum())
        self.unscored += int(unscored.sum())
        self.fallbacks += 0 if new is None else int((new & ~unscored).sum())

    def caveats(self) -> list[str]:
        counts = {
            "Not scored, as every modelled cell is blank": self.unscored,
            "Scored by a fallback, as the group is new": self.fallbacks,
        }
        return [f"{what}: {counted(rows, 'row')}." for what, rows in counts.items() if rows]

    def summary(self, model: AnomalyModel) -> str:
        lines = [f"Flagged {self.flagged:,} of {counted(self.rows, 'row')}.", *self.caveats()]
        if not model.kind.is_scan:
            lines.append(drift_notice(model, self.reasons, self.flagged, self.rows))
        return " ".join(filter(None, lines))
