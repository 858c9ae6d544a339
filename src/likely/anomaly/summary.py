"""What a detector has learned, guessed and skipped, in plain words."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from likely.anomaly.clock import DAY
from likely.anomaly.density import GAUSSIAN, MEMBERS, THREE_MIXTURES
from likely.anomaly.model import AnomalyModel, Cluster
from likely.anomaly.reasons import decimals_for, written
from likely.anomaly.settings import PERIODS, TEXTBOOK
from likely.errors import counted, listed, option

_ROLES = {"id": "an id", "date": "a date", "free text": "free text", "ignored": "as asked"}


def _learned(model: AnomalyModel) -> str:
    layout, by, facts = model.layout, model.baseline.by, model.facts
    parts = [counted(len(layout.measurements), "measurement")] * bool(layout.measurements)
    parts += [counted(len(layout.categories), "category", "categories")] * bool(layout.categories)
    text = f"Learned from {counted(round(facts.rows), 'row')}: {listed(parts)}"
    if by and layout.by:
        text += f" for {counted(len(by.effects.tally.names), 'group')} by {listed(layout.by)}"
    if by and by.cycle:
        kinds = ["daily"] * by.cycle.daily + ["weekly"] * by.cycle.weekly
        text += f", with a {listed(kinds)} cycle"
    elif layout.clock:
        text += f"; {layout.clock.column} shows no daily or weekly cycle"
    if facts.sampled < 0.999 * facts.rows and model.kind not in TEXTBOOK and not facts.updates:
        text += f". The density rests on a random sample of {facts.sampled:,}"
    return text + "."


def _columns(model: AnomalyModel) -> Iterator[str]:
    layout, scales = model.layout, model.baseline.scales
    formulas = {
        feature.name: f"{feature.name} = {feature.expression}" for feature in layout.features
    }
    names = [
        layout.transforms[name].formula(name) if name in layout.transforms else name
        for name in layout.measurements
    ]
    if names:
        yield f"Measurements: {listed(names, 12)}."
    if formulas:
        yield f"Features: {listed(formulas.values())}."
    for how, chosen in (
        (("on a log scale", scales.logged), ("as counts", scales.counted)) if scales else ()
    ):
        if chosen.any():
            yield f"Modelled {how}: {listed(np.array(names)[chosen])}."
    if layout.categories:
        sizes = (counted(len(category.levels), "level") for category in model.baseline.categories)
        yield f"Categories: {listed(map('{} ({})'.format, layout.categories, sizes))}."
    if carried := {
        c: _ROLES.get(role, f"a {role}") for c, role in layout.carried.items() if role != "empty"
    }:
        yield f"Carried along, not modelled: {listed(f'{c} ({role})' for c, role in carried.items())}."
    if not layout.clock and (dates := [c for c, role in layout.carried.items() if role == "date"]):
        yield f"For daily and weekly cycles, pass {option('time', dates[0])}."


def model_name(model: AnomalyModel) -> str:
    weights = model.density.weights
    if model.kind in TEXTBOOK:
        return "a Gaussian for each column" if model.kind == "independent" else MEMBERS[GAUSSIAN]
    if model.kind == "scan":
        return "the density of the rows that fit best"
    if model.density.stack:
        return "a logistic regression on the labels, which is weaker on new kinds of fault"
    if np.array_equal(weights, THREE_MIXTURES):
        return "three mixtures"
    best = MEMBERS[int(np.argmax(weights - THREE_MIXTURES))]
    return best if weights.max() == 1 else f"three mixtures and {best}"


def _number(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}" if value < 1e6 else f"{value:,.0f}"


def false_alarm_rate(model: AnomalyModel) -> str:
    """`1 false alarm in 1,000 normal rows, or 5.8 a day`."""
    share, pace = model.facts.share, model.facts.rows_per_second
    if share < 1e-9:
        return "no false alarms"
    text = f"about 1 false alarm in {_number(1 / share)} normal rows"
    if math.isfinite(pace):
        period = (
            "hour" if share * pace * DAY > 48 else "day" if share * pace * DAY > 0.9 else "week"
        )
        text += f", or {_number(share * pace * PERIODS[period])} {'an' if period == 'hour' else 'a'} {period}"
    return text


def _threshold(model: AnomalyModel) -> Iterator[str]:
    facts = model.facts
    source = "chosen for the lowest cost" if facts.costs else "chosen for the best F1"
    source = {"budget": "from the budget of false alarms", "epsilon": "as given"}.get(
        facts.threshold_from, source
    )
    if model.kind in TEXTBOOK:
        digits, power = math.modf(-model.threshold / math.log(10))
        epsilon = (
            f"{math.exp(-model.threshold):.3g}"
            if abs(power) < 300
            else f"{10**digits:.3g}e{power:.0f}"
        )
        rule = f"p(x) < {epsilon} (log epsilon {-model.threshold:.4g})"
    else:
        rule = f"anomaly_score > {model.threshold_rarity:.3g}"
    if facts.validation_f1 is not None and model.kind in TEXTBOOK:
        source += f" (F1 {facts.validation_f1:.3f} on the validation rows)"
    yield f"Model: {model_name(model)}. It flags {rule}, {source}."
    yield f"Expect {false_alarm_rate(model)}. Of the history itself, {100 * facts.flagged:.2g}% is flagged."
    if model.kind == "supervised" and not model.density.stack:
        yield "It has no labels yet, so it scores as the default model does until it is tuned."


def evaluation_text(found: dict[str, Any]) -> str:
    def figure(name: str) -> str:
        low, high = found[f"{name}_interval"]
        return f"{found[name]:.2f} ({low:.2f} to {high:.2f})"

    anomalies = found["true_positives"] + found["false_negatives"]
    normal = found["false_positives"] + found["true_negatives"]
    alarms = (
        f"{counted(found['false_positives'], 'false alarm')} in {counted(normal, 'normal row')}"
    )
    if not anomalies:
        return f"{alarms}; no anomaly was left to measure on."
    return (
        f"caught {found['true_positives']:,} of {counted(anomalies, 'anomaly', 'anomalies')}, with "
        f"{alarms}. Precision {figure('precision')}, recall {figure('recall')}, F1 {figure('f1')}, "
        f"average precision {figure('average_precision')}; 95% intervals."
    )


def cluster_text(cluster: Cluster) -> str:
    ends = np.array([cluster.low, cluster.high, cluster.usual_low, cluster.usual_high])
    low, high, usual_low, usual_high = written(ends, decimals_for(np.ptp(ends) / 10))
    own = low if low == high else f"from {low} to {high}"
    rest = usual_low if usual_low == usual_high else f"{usual_low} to {usual_high}"
    overlaps = cluster.low < cluster.usual_high and cluster.usual_low < cluster.high
    beside = "unusual for the rest of each row" if overlaps else f"against {rest} for the rest"
    return f"{counted(cluster.rows, 'row')} with {cluster.column} {own}, {beside}"


def _history(model: AnomalyModel) -> Iterator[str]:
    facts = model.facts
    if facts.past_incidents:
        yield f"Left out {counted(facts.past_incidents, 'row')} that look like past incidents."
    if facts.past_faults > 0:
        again = (
            "do not count as normal" if model.kind not in TEXTBOOK else "do not raise the threshold"
        )
        yield f"Found {counted(facts.past_faults, 'row')} far from all others: likely past faults, which {again}."
    for cluster in facts.left_out:
        yield f"Left out, as asked: {cluster_text(cluster)}."
    for number, cluster in enumerate(model.apart, 1):
        yield f"Group {number} lies apart: {cluster_text(cluster)}."
    if model.apart:
        lister = "likely anomaly apart" if option("by").startswith("--") else "rows_apart(table)"
        remedy = (
            ""
            if facts.left_out or facts.updates
            else f" If it is a fault, fit with {option('leave_out', 1)}."
        )
        yield f"Such a group counts as normal.{remedy} `{lister}` lists its rows."


def summarise(model: AnomalyModel) -> str:
    lines = [_learned(model), *_columns(model), *_history(model)]
    lines += [str(model.meaning)] if model.meaning else []
    lines += _threshold(model)
    if model.facts.evaluation:
        lines.append(
            f"On rows that took no part in that choice: {evaluation_text(model.facts.evaluation)}"
        )
    return "\n".join([*lines, *model.facts.notes, *model.facts.last_update])
