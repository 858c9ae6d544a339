"""Labels as people write them, and which of them mean an anomaly."""

import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Flags, Ints
from likely._forks import require_polars_threads
from likely._model.records import record
from likely.data.ids import Ids
from likely.data.table import Table, as_table
from likely.errors import LikelyError, counted, listed, option

MOST_LABELS = 50
BLANK = ""


def plain_label(label: object) -> str:
    """One spelling for 1, 1.0 and True, and for a word in any letter case."""
    text = unicodedata.normalize("NFC", str(label)).strip().casefold()
    with suppress(ValueError, OverflowError):
        if (number := float(text.replace(",", "."))) == int(number):
            return str(int(number))
    return {"true": "1", "false": "0"}.get(text, text)


def _coded(cells: pl.Series) -> tuple[list[str], Ints]:
    written, codes = Ids.factorize(cells)
    if len(written) > MOST_LABELS:
        raise LikelyError(
            f"The labels have {len(written):,} different values. Give a column that says only "
            "whether each row is an anomaly, such as 0 and 1, or pass and fail."
        )
    plain = [*map(plain_label, written.values.to_list()), BLANK]
    labels = sorted(set(plain if cells.null_count() else plain[:-1]))
    return labels, np.array([labels.index(p) if p in labels else 0 for p in plain])[codes]


def labels_of(table: Table, y: Any) -> tuple[list[str], Ints]:
    """The distinct labels, and each row's place among them. `y` is a column's name or values."""
    require_polars_threads("read labels")
    if isinstance(y, str):
        return _coded(table.labels(table.require([y])[0]))
    if not hasattr(y, "columns") and not isinstance(y, pl.Series) and not hasattr(y, "to_frame"):
        y = np.asarray(y)
        y = y[:, None] if y.ndim == 1 else y
    given = as_table(y)
    if len(given.columns) != 1 or given.height != table.height:
        raise LikelyError(
            f"y has {counted(given.height, 'row')} of {counted(len(given.columns), 'column')}, and "
            f"the table has {counted(table.height, 'row')}. Give one label for each row."
        )
    return _coded(given.labels(given.columns[0]))


def columns_equal_to(table: Table, y: Any) -> list[str]:
    """The columns that hold the labels, also under other names for them."""
    codes = labels_of(table, y)[1]
    if not codes.any():
        return [name] if (name := getattr(y, "name", None)) in table.columns else []
    telling = np.concatenate([np.flatnonzero(codes == k)[:8] for k in range(codes.max() + 1)])
    glance, found = table.take(telling), []
    for column in table.columns:
        pairs = set(zip(glance.texts(column).to_list(), codes[telling], strict=True))
        if not len({cell for cell, _ in pairs}) == len(pairs) <= 2 * codes.max() + 2:
            continue
        with suppress(LikelyError):
            labels, own = _coded(table.labels(column))
            if len(labels) == codes.max() + 1 == len(np.unique(own * MOST_LABELS + codes)):
                found.append(column)
    return found


@record("anomaly.label_mapping")
class LabelMapping:
    column: str | None
    anomalous: list[str]
    normal: list[str]

    def flags(self, labels: list[str], codes: Ints) -> Flags:
        return np.array([label in self.anomalous for label in labels], bool)[codes]

    def __str__(self) -> str:
        def named(labels: list[str]) -> str:
            return listed((f'"{label}"' if label else "a blank" for label in labels), 4, "or")

        where = f" in {self.column}" if self.column else ""
        if not self.anomalous:
            return f"Every label{where} is {named(self.normal)}, taken for normal."
        normal = f", and {named(self.normal)} for normal" if self.normal else ""
        return f"Took {named(self.anomalous)}{where} for an anomaly{normal}."


def _guess(counts: Mapping[str, float]) -> list[str]:
    labels = set(counts) - {BLANK}
    if labels == {"1", "-1"} or labels == {"-1"}:
        return ["-1"]
    if labels <= {"0", "1"}:
        return sorted(labels - {"0"})
    if "0" in labels and all(label.isdigit() for label in labels):
        return sorted(labels - {"0"})
    # Beside one other label, a blank is a label too: only the faults were marked.
    rivals = counts if len(labels) == 1 else {label: counts[label] for label in labels}
    usual = max(sorted(rivals), key=lambda label: rivals[label])
    if 2 * rivals[usual] <= sum(rivals.values()):
        raise LikelyError(
            f"None of the labels {listed(sorted(labels))} is on most rows. "
            f"Say which means an anomaly with {option('anomaly_label')}."
        )
    return sorted(labels - {usual})


def meaning_of(
    counts: Mapping[str, float],
    column: str | None,
    given: Sequence[object],
    kept: LabelMapping | None,
) -> LabelMapping:
    """`given` is the option anomaly_label; `kept` is what the labels meant before, and yields."""
    labels, asked = set(counts) - {BLANK}, sorted(map(plain_label, given))
    if kept and kept.anomalous and labels <= (known := {*kept.anomalous, *kept.normal}):
        anomalous = asked if known & set(asked) else kept.anomalous
        return LabelMapping(column or kept.column, anomalous, sorted(known - set(anomalous)))
    if asked and (labels & set(asked) or len(labels) < 2):
        anomalous = asked
    elif asked and not kept:
        raise LikelyError(
            f"No row has the label {listed(asked, last='or')}: the labels are "
            f"{listed(sorted(labels))}. Check {option('anomaly_label')}."
        )
    elif kept and (words := {w for w in kept.normal if w[:1].isalpha()} & labels):
        anomalous = sorted(labels - words)
    else:
        anomalous = _guess(counts)
    return LabelMapping(column, anomalous, sorted(set(counts) - set(anomalous)))


def require_mostly_normal(meaning: LabelMapping, counts: Mapping[str, float], said: bool) -> None:
    odd, total = sum(counts.get(label, 0) for label in meaning.anomalous), sum(counts.values())
    if not said and 2 * odd > total:
        other = next((label for label in meaning.normal if label), "0")
        raise LikelyError(
            f"If {listed(meaning.anomalous, last='or')} means an anomaly, {odd:,.0f} of "
            f"{total:,.0f} rows are anomalies. If it means normal, pass "
            f"{option('anomaly_label', int(other) if other.isdigit() else other)}; "
            f"else confirm it with {option('anomaly_label')}."
        )
