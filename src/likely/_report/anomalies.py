"""The page about a detector and a table."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np

from likely._report.findings import MOST_LINES, Findings, findings_in
from likely._report.page import Picture, rendered, svg
from likely.anomaly.advice import pieces_for
from likely.anomaly.detector import AnomalyDetector
from likely.anomaly.explain.drift import drift_notice
from likely.anomaly.explain.summary import summarise
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import TEXTBOOK, Settings
from likely.anomaly.survey import Survey, as_modelled
from likely.errors import counted, listed
from likely.plot.distributions import MOST_COLUMNS, column_values, draw_histogram, shown_transform
from likely.plot.planes import draw_contours, plane_of
from likely.plot.series import draw_timeline
from likely.plot.subjects import telling_columns
from likely.plot.thresholds import draw_precision_recall, draw_scores

_MOST_REASONS, _MOST_NOTES = 6, 40
_TOO_MANY_FOR_FAULTS = 0.1


def _has_learned_from(model: AnomalyModel, survey: Survey) -> bool:
    """Whether the table's rows turn up in the model's own sample as often as the history's do."""
    own, kept = as_modelled(model.schema, survey.normal.observations), model.memory.observations
    if not own.numbers.size:
        return survey.normal.total == model.info.rows
    keys, known = (
        np.nan_to_num(rows.numbers[:, :20]).cumsum(axis=1)[:, -1] for rows in (own, kept)
    )
    return bool(np.isin(keys, known).mean() > 0.5 * min(model.memory.rate, 1))


def _anomalies_in(found: dict[str, Any]) -> int:
    return int(found["true_positives"] + found["false_negatives"])


def _evaluations(model: AnomalyModel, findings: Findings) -> list[tuple[str, dict[str, Any]]]:
    """The fairest first."""
    own, kept = findings.evaluation, model.info.evaluation
    apart = [("Held-out rows", kept)] if kept else []
    if own is None:
        return apart
    was_tuned_on = kept and all(
        own[a] + own[b] == kept[a] + kept[b]
        for a, b in (("true_positives", "false_negatives"), ("true_negatives", "false_positives"))
    )
    if model.kind != "scan" and (was_tuned_on or _has_learned_from(model, findings.survey)):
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


def _what_was_found(model: AnomalyModel, findings: Findings) -> str:
    rows, flagged = findings.rows - findings.unscored, findings.flagged
    expected = rows * model.info.share
    usual = f"about {expected:,.0f}" if expected > 0.75 else "fewer than 1"
    text = f"{flagged:,} of {counted(rows, 'row')} {'is' if flagged == 1 else 'are'} flagged"
    if findings.incidents is not None and (count := findings.incidents.height):
        text = f"Found {counted(count, 'incident')}: {text}"
    elif not flagged:
        return f"No anomaly was found in {counted(rows, 'row')}."
    if findings.survey.anomalies:
        return f"{text} as {'an anomaly' if flagged == 1 else 'anomalies'}."
    return f"{text}, where normal data would give {usual}."


def _what_it_means(
    model: AnomalyModel, findings: Findings, measured: list[tuple[str, dict[str, Any]]]
) -> str:
    if findings.survey.anomalies and measured:
        found = measured[0][1]
        start = (
            "In a test on rows that it had not seen, the"
            if found is model.info.evaluation
            else "The"
        )
        return (
            f"{start} detector caught {found['true_positives']:,} of "
            f"{counted(_anomalies_in(found), 'known anomaly', 'known anomalies')}, with "
            f"{counted(found['false_positives'], 'false alarm')}."
        )
    if findings.incidents is not None and findings.incidents.height:
        line = findings.incidents.sort("peak").row(-1, named=True)
        who = line["group"] and f"on {' / '.join(model.schema.by)} {line['group']}"
        when = line["start"] and f"at {_span(line['start'], line['start'])}"
        where, reason = " ".join(filter(None, [who, when])) or "without a time", line["reason"]
    elif findings.worst:
        where, reason = findings.worst[0].name, findings.worst[0].reason
    else:
        return "Every row is within the range that the detector takes for normal."
    return f"The worst is {where}: {reason.split('; ')[0]}."


def _score_pictures(model: AnomalyModel, survey: Survey) -> Iterator[Picture]:
    meaning = (
        "A row is flagged where p(x) is below ε, to the left of the line."
        if model.kind in TEXTBOOK
        else "Rows to the right of the line are flagged."
    )
    yield Picture("Scores", svg(lambda ax: draw_scores(ax, model, survey), 3.2), meaning)
    if survey.anomalies:
        yield Picture(
            "Other thresholds, on this table",
            svg(lambda ax: draw_precision_recall(ax, model, survey), 3.2),
            "Precision: the share of flagged rows that are anomalies. Recall: the share of "
            "anomalies that are flagged.",
        )


def _plane_pictures(model: AnomalyModel, survey: Survey, settings: Settings) -> Iterator[Picture]:
    if not (plane := plane_of(model, survey, settings)):
        return
    alone = "" if plane.is_whole else " by these two columns alone"
    others = "" if plane.is_whole else " A cross inside it was flagged for another column."
    yield Picture(
        "What is normal" if plane.is_whole else "The two most telling columns",
        svg(lambda ax: draw_contours(ax, plane), 3.2),
        f"The dashed line bounds what is normal{alone}.{others} Far rows sit at the edge.",
    )
    if model.kind in TEXTBOOK:
        (other,) = (kind for kind in TEXTBOOK if kind != model.kind)
        yield Picture(
            f"The {other} model instead",
            svg(lambda ax: draw_contours(ax, plane, other), 3.2),
            f"What it would flag{alone}, with as many false alarms.",
        )


def _histograms(model: AnomalyModel, survey: Survey) -> tuple[list[Picture], int]:
    """And how many columns they show. Only a textbook model needs a transform suggested."""
    names, pictures = model.schema.measurements, list[Picture]()
    present = [j for j in telling_columns(model, survey) if len(column_values(survey, j))]
    for shown, column in enumerate(present):
        is_own = names[column] in model.schema.transforms
        wanted = is_own or model.kind in TEXTBOOK
        transforms = dict.fromkeys(
            [None, shown_transform(model, survey, column) if wanted else None]
        )
        if len(pictures) + len(transforms) > MOST_COLUMNS:
            return pictures, shown
        for transform in transforms:
            title = transform.formula(names[column]) if transform else names[column]
            title += "" if not transform else ", as modelled" if is_own else ", worth trying"
            draw = partial(
                draw_histogram, model=model, survey=survey, column=column, transform=transform
            )
            pictures.append(Picture(title, svg(draw, 2.3)))
    return pictures, len(present)


def _timeline_pictures(findings: Findings) -> Iterator[Picture]:
    for line, series in findings.timelines:
        title = ": ".join(filter(None, [line["group"], series.name]))
        caption = f"{_span(line['start'], line['end'])}: {line['reason']}" if "peak" in line else ""
        yield Picture(title, svg(partial(draw_timeline, series=series), 2.2, 4.4), caption)


def _notes(model: AnomalyModel, findings: Findings) -> list[str]:
    notes = list(findings.notes)[:_MOST_NOTES] + findings.caveats()
    is_explained = findings.survey.anomalies or model.kind == "scan"
    if not is_explained and findings.flagged > _TOO_MANY_FOR_FAULTS * findings.rows:
        notes.insert(0, drift_notice(model, findings.reasons, findings.flagged, findings.rows))
    return list(filter(None, notes))


def anomaly_page(detector: AnomalyDetector, table: Any, y: Any) -> str:
    model, settings = detector._fitted, detector._settings()
    findings = findings_in(model, table, y, settings)
    survey, measured, lines = findings.survey, _evaluations(model, findings), findings.incidents
    histograms, columns_shown = _histograms(model, survey)
    worst = [] if lines is None else lines.top_k(MOST_LINES, by="peak").to_dicts()
    worst.sort(key=lambda line: -line["peak"])
    pieces = pieces_for(model, survey, settings)
    aside = () if model.kind in TEXTBOOK else ("transform", "model")
    return rendered(
        "anomalies.html",
        source=findings.name,
        verdict=[_what_was_found(model, findings), _what_it_means(model, findings, measured)],
        notes=[str(p) for p in pieces if p.topic == "giveaway"] + _notes(model, findings),
        findings=findings,
        incidents=[line | {"span": _span(line["start"], line["end"])} for line in worst],
        group_name=listed(model.schema.by),
        threshold=model.threshold_rarity,
        reasons=findings.reasons.most_common(_MOST_REASONS),
        timelines=list(_timeline_pictures(findings)),
        pictures=[*_score_pictures(model, survey), *_plane_pictures(model, survey, settings)],
        histograms=histograms,
        columns_shown=columns_shown,
        columns=len(model.schema.measurements),
        evaluations=measured,
        advice=[piece for piece in pieces if piece.topic not in aside],
        textbook_advice=[piece for piece in pieces if piece.topic in aside],
        summary=summarise(model).splitlines()[:_MOST_NOTES],
    )
