"""The recommender's methods for a Spark frame."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from pyspark.sql import DataFrame, SparkSession, types

from likely._spark.answering import in_place_of, with_columns
from likely._spark.blocks import task_slots
from likely._spark.shipping import task_threads
from likely._spark.tables import TableMaker, column
from likely.data.ids import ids_in
from likely.data.table import Table
from likely.errors import LikelyError, listed, option
from likely.recommend import fit as fitting
from likely.recommend.inputs.events import Events
from likely.recommend.inputs.header.columns import find_columns, meaning_of
from likely.recommend.inputs.origin import events_after, later_columns
from likely.recommend.inputs.preparing import Stated
from likely.recommend.query.answers import Answers, annotate
from likely.recommend.settings import Settings
from likely.recommend.spark.als import fit_als_on_spark
from likely.recommend.spark.events import SparkEvents
from likely.recommend.spark.links import OnExecutors
from likely.recommend.state import RecommenderState

MOST_LISTED = 5_000_000
_ID_TYPES = (types.IntegralType, types.FloatType, types.DoubleType, types.StringType)


def listing(frame: DataFrame, role: str) -> Table:
    """Attributes are part of the model, so they come to the driver. `role` is items or users."""
    maker = TableMaker.of(frame)
    if (count := frame.count()) > MOST_LISTED:
        raise LikelyError(
            f"{option(role)} has {count:,} rows, and on Spark the limit is {MOST_LISTED:,}, since "
            f"a model holds them. Keep the {role} that are still active."
        )
    return maker.table(frame.toArrow())


def fit(
    frame: DataFrame, stated: Stated, items: Any, users: Any, settings: Settings, evaluate: bool
) -> RecommenderState:
    source = SparkEvents(frame, lambda table: find_columns(table, stated.columns, stated.implicit))
    # Where only the values tell counts from ratings, they must come as they are.
    value = source.sample.columns.rating
    are_counts = not value or meaning_of(value) if stated.implicit is None else stated.implicit
    learner = partial(fit_als_on_spark, frame.sparkSession) if settings.model == "als" else None
    spread = OnExecutors(frame.sparkSession)
    state = fitting.fit(
        source.gathered(bool(are_counts)), stated, items, users, settings, evaluate, learner, spread
    )
    spread.say_what_stayed()
    return state


def later_events(state: RecommenderState, frame: DataFrame) -> Events:
    choose = partial(later_columns, state.origin, with_values=True)
    rows = SparkEvents(frame, choose, state.origin.formats).gathered(are_counts=False)
    return events_after(state.origin, rows, state.items)


def annotated(state: RecommenderState, frame: DataFrame) -> DataFrame:
    header = TableMaker.of(frame, state.origin.formats).without_rows(frame)
    read = [str(name) for name in later_columns(state.origin, header, False)[:2]]

    def work(table: Table) -> pl.DataFrame:
        return annotate(state, table, task_threads()).select("predicted", "source")

    return with_columns(frame, work, read, work(header), state.origin.formats)


def _users_in(frame: DataFrame, fitted_name: str) -> DataFrame:
    """Each once, without blanks, and spread over the cluster."""
    header = TableMaker.of(frame).without_rows(frame)
    name = header.find(fitted_name) or header.find("user")
    if name is None and len(frame.columns) != 1:
        raise LikelyError(
            f"Cannot tell which column of the Spark frame holds the users: "
            f"{listed(frame.columns, 12, 'or')}. Select that one."
        )
    name = name or frame.columns[0]
    ids = column(name)
    ids = ids if isinstance(frame.schema[name].dataType, _ID_TYPES) else ids.cast("string")
    users = frame.select(ids.alias("user")).dropna()
    return users.repartition(task_slots(frame.sparkSession), "user").distinct()


def recommended(
    state: RecommenderState, users: DataFrame | None, n: int, where: str | None, **options: Any
) -> DataFrame:
    """Without `users`, for everyone."""
    # The request is checked on the driver, and a first list shows the columns.
    request = Answers(state).request(n, where, **options)
    sent, answers = copy.deepcopy(request), Answers(state)
    example = next(Answers(state).lists(state.users.values[:1], request, 1))

    def lists(ids: pl.Series) -> Iterator[pl.DataFrame]:
        for found in answers.lists(ids.drop_nulls(), sent, task_threads()):
            yield found.with_columns(found["user"].cast(ids.dtype))

    if users is not None:
        users = _users_in(users, state.origin.columns[0])
        asked = TableMaker.of(users).without_rows(users).cells("user").dtype
        example = example.clear().cast({"user": asked})
        return in_place_of(users, lambda table: lists(ids_in(table, "user")), example)

    def by_number(table: Table) -> Iterator[pl.DataFrame]:
        return lists(state.users.values.gather(np.asarray(table.cells("id"))))

    return in_place_of(SparkSession.active().range(len(state.users)), by_number, example)
