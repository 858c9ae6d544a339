"""All that pictures and the report may know of a detector, as plain arrays and words.

    inspect(detector, table, y)        an `Inspection`: each column's `Marginal`, the `ScoreCounts`,
                                       a `Plane` of two columns, advice and the summary
    findings_in(detector, table, y)    `Findings`: the counts, the worst rows and an `Inspection`;
                                       with times, also a `Review` of the incidents
    timeline_of(detector, table, ...)  a `Series`: one measurement of one group through time

`plot` and `_report` import nothing else of `likely.anomaly`, so the model can change under them.
"""

from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.inspection.findings import Findings, findings_in
from likely.anomaly.inspection.marginals import Marginal
from likely.anomaly.inspection.monitoring.chronicle import Chronicle, Incident
from likely.anomaly.inspection.monitoring.lanes import Lanes
from likely.anomaly.inspection.monitoring.period import Period
from likely.anomaly.inspection.monitoring.review import Review
from likely.anomaly.inspection.monitoring.series import Series, timeline_of
from likely.anomaly.inspection.overview import Inspection, inspect
from likely.anomaly.inspection.planes import Field, Plane
from likely.anomaly.inspection.score_counts import ScoreCounts
from likely.anomaly.kinds import TEXTBOOK

__all__ = [
    "TEXTBOOK",
    "AnomalyDetector",
    "Chronicle",
    "Field",
    "Findings",
    "Incident",
    "Inspection",
    "Lanes",
    "Marginal",
    "Period",
    "Plane",
    "Review",
    "ScoreCounts",
    "Series",
    "findings_in",
    "inspect",
    "timeline_of",
]
