"""From Prometheus' labelled series to a table with a row for each time and group."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from likely.errors import LikelyError, SourceError, counted, listed, option, warn

_LABEL_IN_A_NAME = re.compile(r'([^{,=]+)="(?:[^"\\]|\\.)*"')
# No label of Prometheus' own may start with two underscores, but for __name__.
_TIME, _VALUE, _SERIES, _COLUMN = "__time", "__value", "__series", "__column"


class Answer(NamedTuple):
    """What one query gave."""

    labels: pl.DataFrame  # a row for each series, with its number
    samples: pl.DataFrame  # series, time, value

    @property
    def label_names(self) -> list[str]:
        return sorted(name for name in self.labels.columns if name != _SERIES)

    def varying(self, within: Sequence[str]) -> list[str]:
        """The labels that tell apart series of one group and one time."""
        rows = self.samples.join(self.labels, on=_SERIES)
        keys = [_TIME, *(name for name in within if name in rows.columns)]
        rows = rows.filter(pl.len().over(keys) > 1)
        others = [name for name in self.label_names if name not in within]
        return [
            n for n in others if rows.select((pl.col(n).n_unique().over(keys) > 1).any()).item()
        ]


def answer_in(content: bytes, first_number: int) -> Answer | None:
    data = pl.read_json(io.BytesIO(content), infer_schema_length=None)["data"]
    found = data.struct.field("result")[0]
    if found.is_empty():
        return None
    series = found.struct.unnest().with_row_index(_SERIES, first_number)
    labels = series.select(_SERIES)
    if series["metric"].dtype != pl.Struct([]):
        labels = labels.hstack(series["metric"].struct.unnest())
    pair = pl.col("values").list
    samples = series.select(_SERIES, "values").explode("values")
    samples = samples.select(
        _SERIES,
        pair.get(0).cast(pl.Float64).cast(pl.Int64).alias(_TIME),
        pair.get(1).cast(pl.Float64).fill_nan(None).alias(_VALUE),
    )
    return Answer(labels, samples)


def _column_name(query: str, labels: Mapping[str, str | None]) -> str:
    pairs = (f"{key}={json.dumps(text or '', ensure_ascii=False)}" for key, text in labels.items())
    return f"{query}{{{','.join(pairs)}}}" if labels else query


def splits_of(queries: Sequence[str], columns: Sequence[str]) -> dict[str, list[str]]:
    """For each query, the labels that its columns have in their names."""
    splits: dict[str, list[str]] = {}
    for column in columns:
        query, brace, labels = (column, "", "") if column in queries else column.partition("{")
        if query not in queries:
            example = option("queries", {query: "PROMQL"}, flag="query")
            raise LikelyError(
                f"The model needs {query}, and no query has that name. Add {example}."
            )
        splits[query] = _LABEL_IN_A_NAME.findall(brace + labels)
    if spare := [query for query in queries if query not in splits]:
        raise LikelyError(
            f"The model has no metric {listed(spare)}, only {listed(splits)}. Leave it out, or "
            "fit again with it."
        )
    return splits


def _named_samples(query: str, answer: Answer, by: list[str], split: list[str]) -> pl.DataFrame:
    absent = [label for label in (*by, *split) if label not in answer.labels.columns]
    labels = answer.labels.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
    names = [
        _column_name(query, {k: row[k] for k in split}) for row in labels.iter_rows(named=True)
    ]
    labels = labels.select(_SERIES, *by, pl.Series(_COLUMN, names))
    rows = answer.samples.join(labels, on=_SERIES).drop(_SERIES)
    if clashes := rows.select(_TIME, *by, _COLUMN).is_duplicated().sum():
        raise SourceError(
            f"The query {query} gives {counted(int(clashes), 'value')} for a time and a group "
            f"that has another, told apart by {listed(answer.varying([*by, *split]))}. Add them "
            "up in the query, or fit again."
        )
    return rows


def wide_table(
    answers: Mapping[str, Answer], by: list[str], splits: Mapping[str, list[str]], time_column: str
) -> pl.DataFrame:
    """A column for each query, or for each value of the labels that split it."""
    if clash := {time_column, *by} & set(answers):
        raise LikelyError(f"The query {listed(clash)} has the name of another column. Rename it.")
    parts = [_named_samples(name, answer, by, splits[name]) for name, answer in answers.items()]
    table = pl.concat(parts).pivot(_COLUMN, index=[_TIME, *by], values=_VALUE, sort_columns=True)
    instants = pl.from_epoch(_TIME).cast(pl.Datetime("us")).dt.replace_time_zone("UTC")
    return table.sort(_TIME, *by).with_columns(instants).rename({_TIME: time_column})


def _groups_of(answers: Mapping[str, Answer]) -> list[str]:
    """The labels that tell series apart, and that every query has."""
    shared = set.intersection(*(set(answer.label_names) for answer in answers.values()))
    varying = {label for answer in answers.values() for label in answer.varying([])}
    if by := sorted(shared & varying - {"__name__"}):
        warn(f"Each {listed(by)} is a group. To choose other labels, give {option('by')}.")
    return by


def _other_labels(
    answers: Mapping[str, Answer],
    by: list[str],
    splits: Mapping[str, list[str]],
    taken: Sequence[str],
) -> pl.DataFrame:
    """A row for each group, with the latest value of each label that is not used otherwise."""
    frames = [answer.labels.drop(_SERIES, *splits[name]) for name, answer in answers.items()]
    labels = pl.concat(frames, how="diagonal")
    others = [name for name in labels.columns if name not in (*taken, "__name__")]
    latest = pl.col(others).drop_nulls().last()
    return labels.group_by(by).agg(latest) if by else labels.select(latest)


class History(NamedTuple):
    table: pl.DataFrame
    by: list[str]
    other_labels: list[str]  # columns that tell no series apart


def history_of(
    answers: Mapping[str, Answer], by: Sequence[str] | None, time_column: str
) -> History:
    """The table for a fit, which settles what each label becomes."""
    by = _groups_of(answers) if by is None else list(by)
    for name, answer in answers.items():
        if absent := [label for label in by if label not in answer.label_names]:
            raise LikelyError(
                f"The series of {name} have no label {listed(absent)}, only "
                f"{listed(answer.label_names) or 'none'}. Keep it in the query, or change "
                f"{option('by')}."
            )
    splits = {name: answer.varying(by) for name, answer in answers.items()}
    table = wide_table(answers, by, splits, time_column)
    labels = _other_labels(answers, by, splits, table.columns)
    if labels.width > len(by):
        join = {"on": by} if by else {"how": "cross"}
        table = table.join(labels, nulls_equal=True, maintain_order="left", **join)
    return History(table, by, labels.columns[len(by) :])
