"""Error analysis: the missed anomalies and the false alarms, and what sets them apart."""

import math

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely.anomaly.columns.observations import Observations
from likely.anomaly.explain.attribution import reason_counts
from likely.anomaly.explain.reasons import decimals_for, group_names, written
from likely.anomaly.explain.suggestions import Piece, ignore_option, rounded
from likely.anomaly.model import AnomalyModel, Scored
from likely.anomaly.stats.metrics import Costs, merit, roc_auc
from likely.anomaly.survey import Survey, weight_of
from likely.errors import counted, listed, option

_FEWEST_TO_COMPARE = 4
_LEAST_AUC_GAP, _LEAST_SHARE_GAP = 0.15, 0.25  # a smaller difference would not help to find them
_LEAST_VARIANCE = 0.1  # of a level's share, so that a rare level is not certain from a few rows
_CHANCE_MARGIN = 7  # z ** 2 beyond Bonferroni's 2 log(columns): under 1% of false contrasts
_LOWEST_CUT, _HIGHEST_CUT = 0.3, 8  # anomaly scores: from half of the rows to 1 in 100 million
_CLEARANCE = 0.03  # of a new threshold from the row that it should pass, since options are rounded
_CAUGHT_TO_CLEAR_A_COLUMN = 10
_ROWS_TO_COMPARE_WITH = 2000
_LOOKS_NORMAL = 1.0  # an anomaly score that one normal row in ten reaches
_COSTS = (2, 3, 5, 10, 20, 50, 100)


def _number_contrast(name: str, own: Floats, rest: Floats) -> tuple[float, str]:
    """How many standard errors apart the two lie, and that in words."""
    own, rest = own[np.isfinite(own)], rest[np.isfinite(rest)]
    if min(len(own), len(rest)) < _FEWEST_TO_COMPARE:
        return 0, ""
    higher = roc_auc(np.append(own, rest), np.arange(len(own) + len(rest)) < len(own)) - 0.5
    medians = np.array([np.median(own), np.median(rest)])
    if abs(higher) < _LEAST_AUC_GAP or medians[0] == medians[1]:
        return 0, ""
    mine, theirs = written(medians, decimals_for(np.ptp(medians) / 3))
    side = "higher" if medians[0] > medians[1] else "lower"
    certainty = abs(higher) / math.sqrt((1 / len(own) + 1 / len(rest)) / 12)
    return certainty, f"{side} {name} (median {mine}, against {theirs})"


def _level_contrast(name: str, own: pl.Series, rest: pl.Series) -> tuple[float, str]:
    if not own.count():
        return 0, ""
    level = own.drop_nulls().mode().sort().head(1)
    mine, theirs = ((cells == level[0]).sum() / len(cells) for cells in (own, rest))
    if mine < theirs + _LEAST_SHARE_GAP or mine * len(own) < _FEWEST_TO_COMPARE:
        return 0, ""
    certainty = (mine - theirs) / math.sqrt(max(theirs * (1 - theirs), _LEAST_VARIANCE) / len(own))
    words = f"{name} {group_names(level)[0]} more often ({mine:.0%}, against {theirs:.0%})"
    return certainty, words


def _contrasts(model: AnomalyModel, own: Observations, survey: Survey) -> str:
    """What sets these rows apart from normal ones, beyond chance; or nothing."""
    schema, rest = model.schema, survey.quiet.cut(_ROWS_TO_COMPARE_WITH).observations
    if min(len(own), len(rest)) < _FEWEST_TO_COMPARE:
        return ""
    found = list(map(_number_contrast, schema.measurements, own.numbers.T, rest.numbers.T))
    found += map(_level_contrast, schema.categories, own.categories, rest.categories)
    if own.groups is not None and rest.groups is not None:
        found.append(_level_contrast(" / ".join(schema.by), own.groups, rest.groups))
    chance = math.sqrt(2 * math.log(len(found)) + _CHANCE_MARGIN)
    words = [words for certainty, words in sorted(found, reverse=True)[:3] if certainty > chance]
    return f" Beside normal rows they have {listed(words)}." if words else ""


def _budget_option(model: AnomalyModel, rarity: float) -> tuple[float, str]:
    """The option that moves a threshold which labels did not choose, and where it then lies."""
    if model.info.threshold_from == "epsilon":
        log_epsilon = round(-model.calibration.score_at(rarity), 2)
        moved = float(model.calibration.rarity(np.array(-log_epsilon)))
        return moved, option("log_epsilon", log_epsilon)
    share = rounded(10**-rarity)
    return -math.log10(share), option("false_alarms", share)


def _cheapest_cut(odd: Floats, normal_rows: float, costs: Costs) -> float:
    """The calibration counts the false alarms, since the model may have learned from these rows."""
    cuts = np.linspace(_LOWEST_CUT, _HIGHEST_CUT, 400)
    caught = (odd > cuts[:, None]).sum(axis=1)
    return float(cuts[merit(caught, normal_rows * 10**-cuts, len(odd) - caught, costs).argmax()])


def _moved(model: AnomalyModel, odd: Floats, rows: float, goal: float) -> tuple[float, str] | None:
    """A threshold that reaches `goal`, and its option. `rows` are normal for each anomaly."""
    if model.info.threshold_from != "labels":
        return _budget_option(model, goal)
    lower = goal < model.threshold_rarity
    for cost in _COSTS:
        cut = _cheapest_cut(odd, rows * len(odd), (cost, 1) if lower else (1, cost))
        if (cut <= goal) if lower else (cut >= goal):
            return cut, option("miss_cost" if lower else "alarm_cost", cost)
    return None


def _anomalies(model: AnomalyModel, survey: Survey) -> tuple[Scored, Floats, float]:
    """Scored; their anomaly scores; and how many normal rows there are for each."""
    assert survey.anomalies is not None
    scored = survey.scored(model, survey.anomalies)
    rows = survey.normal.total / survey.anomalies.total
    return scored, model.calibration.rarity(scored.scores), rows


def miss_advice(model: AnomalyModel, survey: Survey) -> list[Piece]:
    if survey.anomalies is None:
        return []
    (scored, rarities, rows), weight = _anomalies(model, survey), weight_of(survey.anomalies)
    if not len(missed := rarities[~scored.flags]):
        return []
    total, count = round(survey.anomalies.total), round(len(missed) * weight)
    text = f"Missed {'about ' * (weight > 1)}{count:,} of {counted(total, 'anomaly', 'anomalies')}."
    text += _contrasts(model, survey.anomalies.observations.take(~scored.flags), survey)
    near = np.sort(missed[missed > _LOOKS_NORMAL])
    if alike := round((len(missed) - len(near)) * weight):
        who = "They score" if not len(near) else f"{alike:,} of them score"
        who = "It scores" if count == 1 else "One of them scores" if alike == 1 else who
        text += f" {who} no higher than many normal rows: that takes a new column, not a threshold."
    if not len(near):
        return [Piece("misses", text)]
    moves = (
        _moved(model, rarities, rows, goal) for goal in near[[len(near) // 2, -1]] - _CLEARANCE
    )
    if not (moved := next((m for m in moves if m and m[0] > _LOOKS_NORMAL - 0.1), None)):
        return [Piece("misses", f"{text} A lower threshold would add too many false alarms.")]
    more = round((missed > moved[0]).sum() * weight)
    alarms = round(survey.normal.total * (10 ** -moved[0] - model.info.share))
    text += (
        f" Flagging from an anomaly score of {moved[0]:.1f} would catch {more:,} more, for about "
        f"{counted(max(alarms, 1), 'more false alarm')} in as many new rows."
    )
    return [Piece("misses", text, moved[1])]


def false_alarm_advice(model: AnomalyModel, survey: Survey) -> list[Piece]:
    if not (count := round(survey.alarms.total)):
        return []
    alarms, schema = survey.scored(model, survey.alarms), model.schema
    text = (
        f"{counted(count, 'false alarm')} in {counted(round(survey.normal.total), 'normal row')}."
    )
    text += _contrasts(model, survey.alarms.observations, survey)
    caught, rarities, rows = _anomalies(model, survey) if survey.anomalies else (None, None, 0.0)
    column, times = (blamed := reason_counts(model, alarms)).most_common(1)[0]
    if (share := times / blamed.total()) > 0.5 and times >= _FEWEST_TO_COMPARE:
        text += f" {column} is the reason for {share:.0%} of them"
        is_idle = (
            caught
            and caught.flags.sum() >= _CAUGHT_TO_CLEAR_A_COLUMN
            and column not in reason_counts(model, caught)
        )
        if is_idle and column in schema.columns + schema.categories:
            text += ", and for none of the anomalies that were caught."
            return [Piece("false alarms", text, ignore_option(schema, [column]))]
        text += "."
    own = model.calibration.rarity(alarms.scores)
    goal = max(float(np.sort(own)[len(own) // 2]), model.threshold_rarity) + _CLEARANCE
    if goal > _HIGHEST_CUT or not (
        moved := _moved(model, np.zeros(1) if rarities is None else rarities, rows, goal)
    ):
        text += (
            " Most are too unusual for any threshold to drop: check that their labels are right."
        )
        return [Piece("false alarms", text)]
    fewer = round((own <= moved[0]).sum() * weight_of(survey.alarms))
    text += f" Flagging from an anomaly score of {moved[0]:.1f} would drop {fewer:,}"
    if caught and rarities is not None and survey.anomalies:
        lost = round((caught.flags & (rarities <= moved[0])).sum() * weight_of(survey.anomalies))
        text += f", and miss {counted(lost, 'more anomaly', 'more anomalies')}"
    return [Piece("false alarms", f"{text}.", moved[1])]
