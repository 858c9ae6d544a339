"""Which of the watcher's options the incidents of a table speak for."""

from collections import Counter
from collections.abc import Iterator

from likely.anomaly.explain.suggestions import Piece, rounded
from likely.anomaly.inspection.monitoring.chronicle import Chronicle
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import DAY, WEEK, Settings
from likely.errors import counted, option

_MANY = 5  # incidents; fewer show no pattern
_SEASON = 8 * WEEK  # mostly has a public holiday
_BOLDER = 3  # times the budget


def _budget(daily: float) -> str:
    return f"{rounded(daily):g}/day" if daily >= 1 else f"{rounded(7 * daily):g}/week"


def tuning_advice(chronicle: Chronicle, model: AnomalyModel, settings: Settings) -> Iterator[Piece]:
    if not chronicle.is_series:
        return
    departures = [incident for incident in chronicle.incidents if not incident.is_absence]
    blamed = Counter(i.column for i in departures if i.column in model.schema.measurements)
    if len(departures) > max(chronicle.allowed, _MANY) and blamed:
        column, count = blamed.most_common(1)[0]
        share = f"It is behind {count:,} of {counted(len(departures), 'alert')}. "
        yield Piece(
            "fewer alerts",
            f"If only one side of {column} matters, say so with {option('direction')}; if small "
            f"changes do not, with {option('min_change')}. {share if len(blamed) > 1 else ''}"
            "Feedback on a false alert stops the like of it.",
        )
    elif len(departures) < chronicle.allowed:
        yield Piece(
            "milder incidents",
            "There are fewer alerts than the budget allows. A larger one shows milder incidents, "
            "and more false ones.",
            option("false_alarms", _budget(_BOLDER * chronicle.rate * DAY)),
        )
    cycle = model.baseline.by and model.baseline.by.cycle
    is_long = chronicle.period.seconds > _SEASON
    if departures and is_long and cycle and cycle.weekly and not settings.holidays:
        yield Piece(
            "holidays",
            "Weekends differ from working days here, so public holidays may too. If they should "
            f"raise no alert, name their country with {option('holidays')}.",
        )
