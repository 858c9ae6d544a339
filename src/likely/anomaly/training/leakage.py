"""Columns that give the label away, because they were filled in once the outcome was known."""

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely.anomaly.columns.observations import Observations
from likely.anomaly.columns.schema import Schema
from likely.anomaly.explain.suggestions import Piece, ignore_option
from likely.anomaly.stats.metrics import roc_auc
from likely.data.ids import Ids
from likely.errors import listed

_FEWEST_CASES, _LEAST_SHARE = 5, 0.05  # of the anomalies
_LIKELIER = 500  # how many times more often an anomaly has such a value than a normal row
_RARE = 0.01
_BY_CHANCE = 1e-5  # so that a thousand columns give no false suspect
_PERFECT_AUC = 0.9999
_FEWEST_NORMAL_ROWS, _FEWEST_OF_A_LEVEL = 50, 3
_LEAST_SHARE_IN_LEVELS = 0.25  # of the anomalies: more than for numbers, as many levels are tried
_ROWS_LOOKED_AT = 20_000
_FEWEST_FOR_A_CLEAN_CUT = 30
_MOST_FLAGS, _MOST_CLEAN_CUTS = 50, 2

FLAG, CLEAN_CUT, _HARMLESS_FLAG = "flag", "clean cut", "harmless flag"


def _is_telling(normal: int, normal_rows: int, odd: int, odd_rows: int) -> bool:
    """Whether a value that so many rows of each kind have is all but confined to anomalies."""
    by_chance = (odd_rows / (odd_rows + normal_rows)) ** odd
    enough = odd >= max(_FEWEST_CASES, _LEAST_SHARE * odd_rows) and by_chance < _BY_CHANCE
    return enough and odd / odd_rows > _LIKELIER * normal / normal_rows


def _of_numbers(normal: Floats, odd: Floats) -> str | None:
    """A flag holds one value, or none, in normal rows."""
    both = np.nan_to_num(np.append(normal, odd), nan=-np.inf)
    is_odd = np.arange(len(both)) >= len(normal)
    departs = both != np.sort(both[~is_odd])[len(normal) // 2]
    if _is_telling(departs[~is_odd].sum(), len(normal), departs[is_odd].sum(), len(odd)):
        return FLAG
    if 0 < departs[~is_odd].mean() < _RARE and np.isin(both, (0, 1)).all():
        return _HARMLESS_FLAG
    is_cut = (
        len(odd) >= _FEWEST_FOR_A_CLEAN_CUT
        and abs(roc_auc(both, is_odd) - 0.5) > _PERFECT_AUC - 0.5
    )
    return CLEAN_CUT if is_cut else None


def _of_labels(normal: pl.Series, odd: pl.Series) -> str | None:
    names, codes = Ids.factorize(pl.concat([normal, odd]))
    usual, own = (
        np.bincount(part + 1, minlength=len(names) + 1) for part in np.split(codes, [len(normal)])
    )
    confined = (own >= _FEWEST_OF_A_LEVEL) & (own / len(odd) > _LIKELIER * usual / len(normal))
    telling = _is_telling(usual[confined].sum(), len(normal), own[confined].sum(), len(odd))
    return FLAG if telling and own[confined].sum() > _LEAST_SHARE_IN_LEVELS * len(odd) else None


def giveaways(schema: Schema, normal: Observations, anomalies: Observations) -> dict[str, str]:
    """The suspect columns in the table's order, each with the kind of evidence."""
    if len(normal) < _FEWEST_NORMAL_ROWS or len(anomalies) < _FEWEST_CASES:
        return {}
    normal = normal.take(np.arange(0, len(normal), -(-len(normal) // _ROWS_LOOKED_AT)))
    found = {
        name: _of_numbers(normal.numbers[:, j], anomalies.numbers[:, j])
        for j, name in enumerate(schema.columns)
    }
    for name, usual, odd in zip(
        schema.categories, normal.categories, anomalies.categories, strict=True
    ):
        found[name] = _of_labels(usual, odd)
    # Many such columns are the nature of the table, as with word counts, or anomalies far away.
    for alike, most in ((FLAG, _HARMLESS_FLAG), _MOST_FLAGS), ((CLEAN_CUT,), _MOST_CLEAN_CUTS):
        if sum(kind in alike for kind in found.values()) > most:
            found = {name: kind for name, kind in found.items() if kind not in alike}
    return {c: kind for c in schema.inputs if (kind := found.get(c)) and kind != _HARMLESS_FLAG}


def giveaway_advice(schema: Schema, found: dict[str, str]) -> list[Piece]:
    if not found:
        return []
    endings = {
        FLAG: "{give} the label away: some of {their} values occur almost only in anomalies.",
        CLEAN_CUT: "may give the label away: {each} alone parts the anomalies from the rest.",
    }
    one = {"give": "gives", "their": "its", "each": "it"}
    several = {"give": "give", "their": "their", "each": "each"}
    sentences = [
        f"{listed(names)} {ending.format_map(one if len(names) == 1 else several)}"
        for kind, ending in endings.items()
        if (names := [name for name in found if found[name] == kind])
    ]
    sentences.append(
        "If such a column is filled in only once the outcome is known, the measured quality "
        "will not hold on new rows."
    )
    return [Piece("giveaway", " ".join(sentences), ignore_option(schema, found))]


def giveaway_notes(schema: Schema, normal: Observations, anomalies: Observations) -> list[str]:
    """For the summary of a fit with labels."""
    return [str(piece) for piece in giveaway_advice(schema, giveaways(schema, normal, anomalies))]
