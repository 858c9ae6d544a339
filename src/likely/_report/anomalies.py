"""The page about a detector and a table."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any

from likely._report.page import Picture, rendered, svg
from likely.anomaly.inspection import TEXTBOOK, AnomalyDetector, Findings, Inspection, findings_in
from likely.errors import counted, listed
from likely.plot.distributions import MOST_COLUMNS, draw_histogram
from likely.plot.planes import draw_contours
from likely.plot.series import draw_timeline
from likely.plot.thresholds import draw_precision_recall, draw_scores

_MOST_INCIDENTS, _MOST_REASONS, _MOST_NOTES = 15, 6, 40


def _anomalies_in(found: dict[str, Any]) -> int:
    return int(found["true_positives"] + found["false_negatives"])


def _evaluations(findings: Findings) -> list[tuple[str, dict[str, Any]]]:
    """The fairest first."""
    own, kept = findings.evaluation, findings.held_out_evaluation
    apart = [("Held-out rows", kept)] if kept else []
    if own is None:
        return apart
    if findings.is_seen:
        return [*apart, ("This table, which the model has seen", own)]
    return [("This table", own), *apart]


def _span(start: datetime | None, end: datetime | None) -> str:
    if start is None or end is None:
        return "no time"
    clock = "%H:%M:%S" if start.second or end.second else "%H:%M"
    first = f"{start:%Y-%m-%d {clock}}"
    if start == end:
        return first
    return f"{first} to {end:{clock if start.date() == end.date() else f'%Y-%m-%d {clock}'}}"


def _what_was_found(findings: Findings) -> str:
    rows, flagged = findings.rows - findings.unscored, findings.flagged
    expected = rows * findings.inspection.false_alarm_share
    usual = f"about {expected:,.0f}" if expected > 0.75 else "fewer than 1"
    text = f"{flagged:,} of {counted(rows, 'row')} {'is' if flagged == 1 else 'are'} flagged"
    if findings.incidents is not None and (count := findings.incidents.height):
        text = f"Found {counted(count, 'incident')}: {text}"
    elif not flagged:
        return f"No anomaly was found in {counted(rows, 'row')}."
    if findings.inspection.has_anomalies:
        return f"{text} as {'an anomaly' if flagged == 1 else 'anomalies'}."
    return f"{text}, where normal data would give {usual}."


def _what_it_means(findings: Findings, measured: list[tuple[str, dict[str, Any]]]) -> str:
    if findings.inspection.has_anomalies and measured:
        found = measured[0][1]
        start = (
            "In a test on rows that it had not seen, the"
            if found is findings.held_out_evaluation
            else "The"
        )
        return (
            f"{start} detector caught {found['true_positives']:,} of "
            f"{counted(_anomalies_in(found), 'known anomaly', 'known anomalies')}, with "
            f"{counted(found['false_positives'], 'false alarm')}."
        )
    if findings.incidents is not None and findings.incidents.height:
        line = findings.incidents.sort("peak").row(-1, named=True)
        who = line["group"] and f"on {' / '.join(findings.inspection.by)} {line['group']}"
        when = line["start"] and f"at {_span(line['start'], line['start'])}"
        where, reason = " ".join(filter(None, [who, when])) or "without a time", line["reason"]
    elif findings.worst:
        where, reason = findings.worst[0].name, findings.worst[0].reason
    else:
        return "Every row is within the range that the detector takes for normal."
    return f"The worst is {where}: {reason.split('; ')[0]}."


def _score_pictures(inspection: Inspection) -> Iterator[Picture]:
    meaning = (
        "A row is flagged where p(x) is below ε, to the left of the line."
        if inspection.textbook
        else "Rows to the right of the line are flagged."
    )
    yield Picture("Scores", svg(lambda ax: draw_scores(ax, inspection), 3.2), meaning)
    if inspection.has_anomalies:
        yield Picture(
            "Other thresholds, on this table",
            svg(lambda ax: draw_precision_recall(ax, inspection), 3.2),
            "Precision: the share of flagged rows that are anomalies. Recall: the share of "
            "anomalies that are flagged.",
        )


def _plane_pictures(inspection: Inspection) -> Iterator[Picture]:
    if not (plane := inspection.plane()):
        return
    alone = "" if plane.is_whole else " by these two columns alone"
    others = "" if plane.is_whole else " A cross inside it was flagged for another column."
    yield Picture(
        "What is normal" if plane.is_whole else "The two most telling columns",
        svg(lambda ax: draw_contours(ax, plane), 3.2),
        f"The dashed line bounds what is normal{alone}.{others} Far rows sit at the edge.",
    )
    if inspection.textbook:
        (other,) = (kind for kind in TEXTBOOK if kind != inspection.textbook)
        yield Picture(
            f"The {other} model instead",
            svg(lambda ax: draw_contours(ax, plane, other), 3.2),
            f"What it would flag{alone}, with as many false alarms.",
        )


def _histograms(inspection: Inspection) -> tuple[list[Picture], int]:
    """And how many columns they show. Only a textbook model needs a transform suggested."""
    pictures, present = list[Picture](), inspection.telling()
    for shown, column in enumerate(present):
        marginals = inspection.marginals(column, suggest=inspection.textbook is not None)
        if len(pictures) + len(marginals) > MOST_COLUMNS:
            return pictures, shown
        for marginal in marginals:
            title = marginal.formula(column)
            if marginal.transform:
                title += ", worth trying" if marginal.is_suggested else ", as modelled"
            pictures.append(Picture(title, svg(partial(draw_histogram, marginal=marginal), 2.3)))
    return pictures, len(present)


def _timeline_pictures(findings: Findings) -> Iterator[Picture]:
    for line, series in findings.timelines:
        title = ": ".join(filter(None, [line["group"], series.name]))
        caption = f"{_span(line['start'], line['end'])}: {line['reason']}" if "peak" in line else ""
        yield Picture(title, svg(partial(draw_timeline, series=series), 2.2, 4.4), caption)


def _notes(findings: Findings) -> list[str]:
    notes = list(findings.notes)[:_MOST_NOTES] + findings.caveats()
    return list(filter(None, [findings.drift, *notes]))


def anomaly_page(detector: AnomalyDetector, table: Any, y: Any) -> str:
    findings = findings_in(detector, table, y)
    inspection, measured, lines = findings.inspection, _evaluations(findings), findings.incidents
    histograms, columns_shown = _histograms(inspection)
    worst = (
        []
        if lines is None
        else lines.sort("peak", descending=True).head(_MOST_INCIDENTS).to_dicts()
    )
    pieces = inspection.advice()
    aside = () if inspection.textbook else ("transform", "model")
    return rendered(
        "anomalies.html",
        source=findings.name,
        verdict=[_what_was_found(findings), _what_it_means(findings, measured)],
        notes=[str(p) for p in pieces if p.topic == "giveaway"] + _notes(findings),
        findings=findings,
        incidents=[line | {"span": _span(line["start"], line["end"])} for line in worst],
        group_name=listed(inspection.by),
        threshold=inspection.threshold,
        reasons=findings.reasons.most_common(_MOST_REASONS),
        timelines=list(_timeline_pictures(findings)),
        pictures=[*_score_pictures(inspection), *_plane_pictures(inspection)],
        histograms=histograms,
        columns_shown=columns_shown,
        columns=len(inspection.measurements),
        evaluations=measured,
        advice=[piece for piece in pieces if piece.topic not in aside],
        textbook_advice=[piece for piece in pieces if piece.topic in aside],
        summary=inspection.summary()[:_MOST_NOTES],
    )
