"""Find the outliers within one table."""

import dataclasses
from typing import Any

from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.settings import Settings


class Scanner(AnomalyDetector):
    """Learns from the rows that fit best, since the table holds the very faults to be found."""

    def _settings(self) -> Settings:
        settings = super()._settings()
        return dataclasses.replace(settings, model="scan") if self.model == "auto" else settings


def scan(table: Any, **options: Any) -> Any:
    """Every row, in order, as `annotate` gives them. `options` are those of `AnomalyDetector`."""
    scanner = Scanner().set_params(**options)
    return scanner.fit(table).annotate(table)
