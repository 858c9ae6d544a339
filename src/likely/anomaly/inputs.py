"""What the caller hands to the detector, in the form that its parts take."""

from typing import Any

import numpy as np

from likely._kernels.jit import Flags
from likely._spark import is_spark
from likely.anomaly.labels import BLANK, Meaning, labels_of, meaning_of
from likely.anomaly.layout import Layout
from likely.anomaly.long_tables import find_long_columns, widened
from likely.anomaly.model import AnomalyModel
from likely.anomaly.parts import LocalParts, Parts
from likely.anomaly.readings import Readings
from likely.anomaly.settings import Settings
from likely.data.table import Table, as_table
from likely.errors import LikelyError, counted, option, warn


def is_long(layout: Layout, table: Table) -> bool:
    return layout.metric is not None and table.find(layout.metric[0]) is not None


def wide_table(layout: Layout, source: Any) -> Table:
    """Read as the history was. A model of a long table takes wide ones too."""
    table = as_table(source, learned=layout.spellings)
    if layout.metric and layout.clock and is_long(layout, table):
        return widened(table, layout.metric, [layout.clock.column, *layout.by], layout.needed)
    return table


def history_parts(source: Any, y: Any, settings: Settings) -> tuple[Parts, tuple[str, str] | None]:
    """And, for a long table, its columns of metric names and of values."""
    if is_spark(source):
        from likely.anomaly.on_spark import history_on_spark

        return history_on_spark(source, y, settings), None
    if settings.metric is None or settings.time is None:
        return LocalParts(source, whole=y is not None and not isinstance(y, str)), None
    if y is not None:
        raise LikelyError(
            f"A long table has no label for each row. Drop the labels, or {option('metric')}."
        )
    table, keys = as_table(source), [settings.time, *settings.by]
    ignored = [name for name in settings.ignore if table.find(name)]
    columns = find_long_columns(table, settings.metric, keys + ignored)
    return LocalParts(widened(table, columns, keys, table.require(ignored))), columns


def new_parts(layout: Layout, source: Any) -> Parts:
    if is_spark(source):
        from likely.anomaly.on_spark import news_on_spark

        return news_on_spark(layout, source)
    return LocalParts(wide_table(layout, source) if layout.metric else source, layout.spellings)


def row_labels(
    model: AnomalyModel, table: Table, y: Any, settings: Settings
) -> tuple[Flags, Flags, Meaning]:
    """Which rows are anomalies, which have no label, and what the labels mean."""
    if y is None:
        raise LikelyError("This needs labels. Give y, as the name of a column or as values.")
    labels, codes = labels_of(table, y)
    counts = dict(zip(labels, np.bincount(codes, minlength=len(labels)).tolist(), strict=True))
    column = y if isinstance(y, str) else None
    meaning = meaning_of(counts, column, settings.anomaly_labels, model.meaning)
    _refuse_modelled_label(model.layout, table.find(column) if column else getattr(y, "name", None))
    # Where only the faults were marked, a blank means normal.
    blank_is_unknown = BLANK in labels and set(labels) & set(meaning.normal) - {BLANK}
    unlabelled = codes == (labels.index(BLANK) if blank_is_unknown else -1)
    return meaning.flags(labels, codes), unlabelled, meaning


def labelled_rows(
    model: AnomalyModel, table: Table, y: Any, settings: Settings
) -> tuple[Readings, Flags, Meaning]:
    """The rows that have a label and a cell, and which of them are anomalies."""
    anomalous, unlabelled, meaning = row_labels(model, table, y, settings)
    readings = model.layout.read(table)
    if (skipped := unlabelled | readings.empty_rows()).any():
        warn(f"Left out {counted(int(skipped.sum()), 'row')} without a label or without any cell.")
    return readings.take(~skipped), anomalous[~skipped], meaning


def _refuse_modelled_label(layout: Layout, name: Any) -> None:
    if name in layout.columns + layout.categories:
        raise LikelyError(
            f"The model has learned {name} as one of its columns, so it cannot be the label. "
            f"Fit again with it as the label, or with {option('ignore', [name])}."
        )
