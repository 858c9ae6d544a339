"""What a detector has learned, guessed and skipped, in plain words."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from likely.anomaly.classifier.classifier import Classifier
from likely.anomaly.columns.schema import role_in_words
from likely.anomaly.explain.reasons import decimals_for, written
from likely.anomaly.guards.regimes import Regime
from likely.anomaly.model import AnomalyModel
from likely.anomaly.settings import DAY, HOUR, WEEK
from likely.errors import counted, listed, option, options_are_flags

_LABEL_NAME = re.compile(
    r"(?i)y|label|result|outcome|verdict|passed|"
    r"(.*[ _])?(anomaly|outlier|fraud|failure|failed|defect)"
)
# By the false alarms in a day from which each is used, so that the rate is a handy number.
_PERIODS = {48: ("an hour", HOUR), 0.9: ("a day", DAY), -math.inf: ("a week", WEEK)}
_COLUMNS_OF_THE_TREES = 3
_SOURCES = {"budget": "from the budget of false alarms", "epsilon": "as given"}


def _learned(model: AnomalyModel) -> str:
    schema, by, info = model.schema, model.baseline.by, model.info
    parts = [counted(len(schema.measurements), "measurement")] * bool(schema.measurements)
    parts += [counted(len(schema.categories), "category", "categories")] * bool(schema.categories)
    text = f"Learned from {counted(round(info.rows), 'row')}: {listed(parts)}"
    if by and schema.by:
        text += f" for {counted(len(by.levels.moments.names), 'group')} by {listed(schema.by)}"
    kinds = ["daily"] * by.cycle.daily + ["weekly"] * by.cycle.weekly if by and by.cycle else []
    kinds += ["monthly"] if model.baseline.monthly else []
    if kinds:
        text += f", with a {listed(kinds)} cycle"
    elif schema.clock:
        text += f"; {schema.clock.column} shows no daily or weekly cycle"
    if info.sampled < 0.999 * info.rows and not model.kind.is_textbook and not info.updates:
        text += f". The density rests on a random sample of {info.sampled:,}"
    return text + "."


def _columns(model: AnomalyModel) -> Iterator[str]:
    schema, scales = model.schema, model.baseline.scales
    names = [
        schema.transforms[name].formula(name) if name in schema.transforms else name
        for name in schema.measurements
    ]
    if names:
        yield f"Measurements: {listed(names, 12)}."
    if schema.features:
        yield f"Features: {listed(f'{f.name} = {f.expression}' for f in schema.features)}."
    if scales and scales.logged.any():
        yield f"Modelled on a log scale: {listed(np.array(names)[scales.logged])}."
    if scales and scales.counted.any():
        yield f"Modelled as counts: {listed(np.array(names)[scales.counted])}."
    for rate in model.baseline.rates:
        yield f"{names[rate.column]} is judged as a share of {names[rate.count]}."
    if switches := [names[switch.column] for switch in model.baseline.switches]:
        yield f"What is normal depends on {listed(switches)}."
    if schema.categories:
        sizes = (counted(len(category.levels), "level") for category in model.baseline.categories)
        yield f"Categories: {listed(map('{} ({})'.format, schema.categories, sizes))}."
    carried = [role_in_words(c, role) for c, role in schema.carried.items() if role != "empty"]
    if carried:
        yield f"Carried along, not modelled: {listed(carried, 12)}."
    if not schema.clock and (dates := [c for c, role in schema.carried.items() if role == "date"]):
        yield f"For daily and weekly cycles, pass {option('time', dates[0])}."
    verdicts = [c for c in schema.columns + schema.categories if _LABEL_NAME.fullmatch(c)]
    if verdicts and not model.meaning:
        remedy = option("ignore", verdicts[:1])
        remedy = remedy if model.kind.is_scan else option("y", verdicts[0], flag="label")
        yield f"If {verdicts[0]} says which rows are anomalies, pass {remedy}."


def _number(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}" if value < 1e6 else f"{value:,.0f}"


def false_alarm_rate(model: AnomalyModel) -> str:
    """`1 false alarm in 1,000 normal rows, or 5.8 a day`."""
    share, pace = model.info.share, model.info.rows_per_second
    if share < 1e-9:
        return "hardly any false alarms"
    text = f"about 1 false alarm in {_number(1 / share)} normal rows"
    if math.isfinite(pace):
        daily = share * pace * DAY
        words, seconds = next(period for least, period in _PERIODS.items() if daily > least)
        text += f", or {_number(share * pace * seconds)} {words}"
    return text


def _epsilon(log_epsilon: float) -> str:
    if abs(log_epsilon) < 700:
        return f"{math.exp(log_epsilon):.3g}"
    power, digits = divmod(log_epsilon / math.log(10), 1)
    return f"{10**digits:.3g}e{power:.0f}"


def _parts(model: AnomalyModel, classifier: Classifier) -> str:
    names = model.schema.measurements + model.schema.categories
    telling = listed(names[column] for column in classifier.telling[:_COLUMNS_OF_THE_TREES])
    text = f"The trees flag rows like the labelled anomalies, mostly by {telling}."
    if model.kind.is_supervised:
        return f"{text} They may miss other kinds of fault, which the default model also looks for."
    caught, false_alarms = classifier.guard_record
    return (
        f"{text} The density flags other kinds of fault; on held-out rows it added "
        f"{counted(caught, 'anomaly', 'anomalies')} and {counted(false_alarms, 'false alarm')}."
    )


def _threshold(model: AnomalyModel) -> Iterator[str]:
    info = model.info
    aim = "chosen for the lowest cost" if info.costs else "chosen for the best F1"
    source = _SOURCES.get(info.threshold_from, aim)
    rule = f"anomaly_score > {model.threshold_rarity:.3g}"
    if model.kind.is_textbook:
        rule = f"p(x) < {_epsilon(-model.threshold)} (log epsilon {-model.threshold:.4g})"
        if info.validation_f1 is not None:
            source += f" (F1 {info.validation_f1:.3f} on the validation rows)"
    name = model.kind.describe(model.density)
    if model.classifier:
        name = (
            "boosted trees on the labels"
            if model.kind.is_supervised
            else f"boosted trees on the labels, and {name}"
        )
    yield f"Model: {name}. It flags {rule}, {source}."
    if model.classifier:
        yield _parts(model, model.classifier)
    if not model.kind.is_scan:
        flagged = f"Of the history itself, {_number(100 * model.flagged_share)}% is flagged."
        yield f"Expect {false_alarm_rate(model)}. {flagged}"
    if model.kind.is_supervised and not (model.classifier or model.density.stack):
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


def regime_text(regime: Regime) -> str:
    ends = np.array([regime.low, regime.high, regime.usual_low, regime.usual_high])
    low, high, usual_low, usual_high = written(ends, decimals_for(np.ptp(ends) / 10))
    own = low if low == high else f"from {low} to {high}"
    rest = usual_low if usual_low == usual_high else f"{usual_low} to {usual_high}"
    overlaps = regime.low <= regime.usual_high and regime.usual_low <= regime.high
    beside = "unusual for the rest of each row" if overlaps else f"against {rest} for the rest"
    return f"{counted(regime.rows, 'row')} with {regime.column} {own}, {beside}"


def _history(model: AnomalyModel) -> Iterator[str]:
    info = model.info
    if info.past_incidents:
        looks = "row that looks like a past incident", "rows that look like past incidents"
        yield f"Left out {counted(info.past_incidents, *looks)}."
    if info.past_faults > 0 and not model.kind.is_scan:
        faults = counted(info.past_faults, "row")
        yield f"Found {faults} far from all others: likely past faults, not counted as normal."
    for regime in info.left_out:
        yield f"Left out, as asked: {regime_text(regime)}."


def _shifts(model: AnomalyModel) -> Iterator[str]:
    schema, shifts = model.schema, model.baseline.shifts
    if not (shifts and schema.clock):
        return
    moves = []
    for column in np.unique(shifts.column):
        own = shifts.column == column
        latest = str(schema.clock.shown(shifts.time[own].max(keepdims=True))[0].date())
        groups = f" in {counted(len(np.unique(shifts.group[own])), 'group')}" if schema.by else ""
        last = "last " if len(np.unique(shifts.time[own] // DAY)) > 1 else ""
        moves.append(f"{schema.measurements[column]}{groups} ({last}on {latest})")
    yield f"Moved to a new level, which is now the normal one: {listed(moves)}."


def _groups_apart(model: AnomalyModel) -> Iterator[str]:
    info, numbers = model.info, defaultdict[bool, list[int]](list)
    for number, regime in enumerate(model.regimes, 1):
        numbers[regime.is_fault].append(number)
        verdict = "Rows like them are flagged" if regime.is_fault else "It counts as normal"
        yield f"Group {number} lies apart: {regime_text(regime)}. {verdict}."
    remedies = []
    if not (info.left_out or info.updates):  # else a fit would give the groups other numbers
        if numbers[True]:
            remedies.append(
                f"If a flagged group is normal, fit with {option('accept', numbers[True][0])}."
            )
        if numbers[False]:
            remedy = option("leave_out", numbers[False][0])
            remedies.append(f"If a normal group is a fault, fit with {remedy}.")
    if model.regimes:
        lister = "likely anomaly apart" if options_are_flags() else "rows_apart(table)"
        yield " ".join([*remedies, f"`{lister}` lists a group's rows."])


def summarise(model: AnomalyModel, warnings: bool = True) -> str:
    lines = [
        _learned(model),
        *_columns(model),
        *_shifts(model),
        *_history(model),
        *_groups_apart(model),
    ]
    lines += [str(model.meaning)] if model.meaning else []
    lines += _threshold(model)
    if model.info.evaluation:
        lines.append(
            f"On rows that took no part in that choice: {evaluation_text(model.info.evaluation)}"
        )
    notes, update = model.info.notes, model.info.last_update
    return "\n".join([*lines, *notes, *update] if warnings else [*lines, *update[:1]])
