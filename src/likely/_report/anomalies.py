"""The page about a detector and a table."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from likely._report.monitoring import about, monitoring_part, the_worst, what_was_found
from likely._report.page import Picture, rendered, svg
from likely.anomaly.inspection import TEXTBOOK, AnomalyDetector, Findings, Inspection, findings_in
from likely.errors import counted, listed, options_are_flags
from likely.plot.distributions import MOST_COLUMNS, draw_histogram
from likely.plot.planes import draw_contours
from likely.plot.thresholds import draw_precision_recall, draw_scores

_MOST_REASONS, _MOST_NOTES = 6, 40


def _anomalies_in(found: dict[str, Any]) -> int:
    return int(found["true_positives"] + found["false_negatives"])


def _evaluations(findings: Findings) -> list[tuple[str, dict[str, Any]]]:
    own, kept = findings.evaluation, findings.held_out_evaluation
    name = "This table, which the model has seen" if own and findings.is_seen else "This table"
    return [(title, found) for title, found in ((name, own), ("Held-out rows", kept)) if found]


def _flagged_rows(findings: Findings) -> str:
    rows, flagged = findings.rows - findings.unscored, findings.flagged
    if not flagged:
        return f"No anomaly was found in {counted(rows, 'row')}."
    text = f"{flagged:,} of {counted(rows, 'row')} {'is' if flagged == 1 else 'are'} flagged"
    if findings.inspection.has_anomalies and (found := findings.evaluation):
        caught, false_alarms = found["true_positives"], found["false_positives"]
        known = counted(_anomalies_in(found), "known anomaly", "known anomalies")
        counts = [f"{caught:,} of {known}", counted(false_alarms, "false alarm")]
        if unlabelled := flagged - caught - false_alarms:
            counts.append(f"{unlabelled:,} without a label")
        return f"{text}: {listed(counts)}."
    usual = about(rows * findings.inspection.false_alarm_share)
    return f"{text}, where normal data would give {usual}."


def _what_was_found(findings: Findings) -> str:
    if (review := findings.review) is None:
        return _flagged_rows(findings)
    incidents = what_was_found(review.chronicle, findings.inspection.by)
    labelled = findings.inspection.has_anomalies
    return f"{incidents} {_flagged_rows(findings)}" if labelled else incidents


def _is_about_series(findings: Findings) -> bool:
    """Then incidents are the watcher's, which follows a drift, and are not runs of flagged rows."""
    return bool(findings.review and findings.review.chronicle.is_series)


def _row_by_row(findings: Findings) -> str:
    if not _is_about_series(findings):
        return _flagged_rows(findings) if findings.review else ""
    return (
        "An incident is judged by the rows before it. Each row also has a score of its own, from "
        f"the fitted model. By that score: {_flagged_rows(findings)} {findings.drift}"
    )


def _quality(found: dict[str, Any]) -> str:
    """In shares, so that they are not taken for counts of this table."""
    caught = f"{found['recall']:.0%} of the anomalies"
    if not found["true_positives"] + found["false_positives"]:
        return f"{caught}, and raised no false alarm"
    return f"{caught}, and {found['precision']:.0%} of its flags were right"


def _what_it_means(findings: Findings) -> str:
    if findings.inspection.has_anomalies and (own := findings.evaluation):
        if not findings.is_seen:
            return f"So the detector caught {_quality(own)}."
        if (kept := findings.held_out_evaluation) and _anomalies_in(kept):
            return (
                "The detector has learned from these rows. In a test on rows that it had not seen, "
                f"it caught {_quality(kept)}."
            )
    if findings.review and findings.review.chronicle.incidents:
        return the_worst(findings.review.chronicle, findings.inspection.by)
    if not findings.worst:
        return "Every row is within the range that the detector takes for normal."
    worst, which = findings.worst[0], "strangest single row" if findings.review else "worst"
    return f"The {which} is {worst.name}: {worst.reason.split('; ')[0]}."


def _score_pictures(inspection: Inspection) -> Iterator[Picture]:
    meaning = (
        "Rows to the left of the line are so unlikely that they are flagged."
        if inspection.textbook
        else "Rows to the right of the line are flagged."
    )
    yield Picture(
        "Scores", svg(lambda ax: draw_scores(ax, inspection, symbols=False), 3.2), meaning
    )
    if inspection.has_anomalies:
        yield Picture(
            "Other thresholds, on this table",
            svg(lambda ax: draw_precision_recall(ax, inspection, symbols=False), 3.2),
            "Precision: the share of flagged rows that are anomalies. Recall: the share of "
            "anomalies that are flagged.",
        )


def _plane_pictures(inspection: Inspection) -> Iterator[Picture]:
    if not (plane := inspection.plane()):
        return
    alone = "" if plane.is_whole else " by these two columns alone"
    others = "" if plane.is_whole else " A cross inside it was flagged for another reason."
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


def _notes(findings: Findings) -> list[str]:
    notes = list(findings.notes)[:_MOST_NOTES] + findings.caveats()
    drift = "" if _is_about_series(findings) else findings.drift
    if drift and findings.review:
        drift = f"{counted(findings.flagged, 'row')} are flagged. {drift}"
    return list(filter(None, [drift, *notes]))


def _for_the_rest(findings: Findings) -> str:
    """The call that lists all that the page shows some of."""
    has_incidents = findings.review and findings.review.chronicle.incidents
    if options_are_flags():
        flag = "--incidents" if has_incidents else "--only-flagged"
        return f"likely anomaly score MODEL TABLE {flag}"
    return "detector.incidents(table)" if has_incidents else "detector.annotate(table)"


def anomaly_page(detector: AnomalyDetector, table: Any, y: Any) -> str:
    findings = findings_in(detector, table, y)
    inspection, measured, review = findings.inspection, _evaluations(findings), findings.review
    histograms, columns_shown = _histograms(inspection)
    # That the model in use is the right one is nothing to try.
    pieces = [p for p in inspection.advice() if p.option or p.topic not in ("supervised", "model")]
    pieces += review.advice if review else []
    aside = () if inspection.textbook else ("transform", "model")
    return rendered(
        "anomalies.html",
        source=findings.name,
        verdict=[_what_was_found(findings), _what_it_means(findings)],
        notes=[str(p) for p in pieces if p.topic == "giveaway"] + _notes(findings),
        findings=findings,
        monitoring=review and monitoring_part(review),
        row_by_row=_row_by_row(findings),
        group_name=listed(inspection.by),
        threshold=inspection.threshold,
        for_the_rest=_for_the_rest(findings),
        reasons=findings.reasons.most_common(_MOST_REASONS),
        pictures=[*_score_pictures(inspection), *_plane_pictures(inspection)],
        histograms=histograms,
        columns_shown=columns_shown,
        columns=len(inspection.measurements),
        evaluations=measured,
        advice=[piece for piece in pieces if piece.topic not in aside],
        textbook_advice=[piece for piece in pieces if piece.topic in aside],
        summary=inspection.summary()[:_MOST_NOTES],
    )
