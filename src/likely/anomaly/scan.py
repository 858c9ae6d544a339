"""Find the outliers within one table."""

import dataclasses
from typing import Any

from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.kinds import Auto, Scan
from likely.anomaly.settings import Settings
from likely.data.batches import rereadable


class Scanner(AnomalyDetector):
    """A detector whose default model is the one for a scan."""

    def _settings(self) -> Settings:
        settings = super()._settings()
        return (
            dataclasses.replace(settings, kind=Scan())
            if isinstance(settings.kind, Auto)
            else settings
        )


def scan(table: Any, *, incidents: bool = False, **options: Any) -> Any:
    """Every row, in order, as `annotate` gives them. `options` are those of `AnomalyDetector`.

    With `incidents`, a backtest: the incidents that a watcher finds from the first row on.
    """
    table = rereadable(table)
    scanner = Scanner().set_params(**options).fit(table)
    return scanner.incidents(table) if incidents else scanner.annotate(table)
