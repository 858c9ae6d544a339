"""The recommender: one class for every model."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely._forks import require_polars_threads
from likely._kernels.threads import single_threaded_blas
from likely._model.estimator import Estimator
from likely._spark import is_spark, spark_is_running
from likely.data.ids import as_ids
from likely.data.table import to_kind
from likely.errors import LikelyError, check_choice, option
from likely.recommend import forget as forgetting
from likely.recommend import update as updating
from likely.recommend.evaluation.evaluate import evaluate
from likely.recommend.inputs.events import Events
from likely.recommend.inputs.header.columns import OPTIONS
from likely.recommend.inputs.preparing import Stated
from likely.recommend.models.factors import Factors
from likely.recommend.query.answers import Answers, annotate
from likely.recommend.query.lists import Repeat
from likely.recommend.query.predict import predict
from likely.recommend.query.requests import later_events
from likely.recommend.query.similar import similar_items
from likely.recommend.settings import checked_settings, whole_number
from likely.recommend.state import RecommenderState
from likely.recommend.summary import summary


def _listing(table: Any, role: str) -> Any:
    if not is_spark(table):
        return table
    from likely.recommend.spark import api as spark

    return spark.listing(table, role)


def _events(state: RecommenderState, source: Any) -> Events:
    if not is_spark(source):
        return later_events(state, source)
    from likely.recommend.spark import api as spark

    return spark.later_events(state, source)


class Recommender(Estimator[RecommenderState]):
    """Learns what people like from ratings, purchases or plays, and recommends more of it.

    Parameters
    ----------
    model
        "auto" needs no tuning. The textbook models are "als", "gradient", "content" and "popular".
    user, item, rating, time, order, event
        Column names, found from the header when left out. "" says that there is no such column.
        `order` holds invoices, baskets or sessions; `event` says view, purchase, return and so on.
    goal, negative
        The kinds of event that lists should lead to, and those that speak against an item. Found
        from the usual words when left out.
    fees
        Items that nobody chooses, such as postage. Found from their titles when left out.
    implicit
        True for purchases, plays or clicks, and False for ratings. Found when left out.
    factors, regularization, iterations
        Each model has its own defaults.
    random_state, n_jobs
        The same seed gives the same answers on any number of threads. None uses every core.
    """

    _kind = "recommend"
    _state_type = RecommenderState
    _output: str | None = None
    _fitted_on_spark = False

    def __init__(
        self,
        model: str = "auto",
        *,
        user: str | None = None,
        item: str | None = None,
        rating: str | None = None,
        time: str | None = None,
        order: str | None = None,
        event: str | None = None,
        goal: str | Sequence[str] | None = None,
        negative: str | Sequence[str] | None = None,
        fees: Any = None,
        implicit: bool | None = None,
        factors: int | None = None,
        regularization: float | None = None,
        iterations: int | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.user, self.item, self.rating, self.time = user, item, rating, time
        self.order, self.event, self.goal, self.negative = order, event, goal, negative
        self.fees, self.implicit = fees, implicit
        self.factors, self.regularization, self.iterations = factors, regularization, iterations
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(
        self, interactions: Any, items: Any = None, users: Any = None, *, evaluate: bool = False
    ) -> Self:
        """Learn from a table with a row for each event, or from a SciPy users x items matrix.

        `items` and `users` are tables of attributes, with a row for each id. With `evaluate`, a
        trial model is first tested on held-out interactions, which fills `evaluation_`.
        """
        from likely.recommend import fit as fitting  # loads much that answering has no use for

        settings = checked_settings(self.get_params())
        stated = Stated.of(self.get_params())
        items, users = _listing(items, "items"), _listing(users, "users")
        if is_spark(interactions):
            from likely.recommend.spark import api as spark

            self._state = spark.fit(interactions, stated, items, users, settings, evaluate)
        else:
            self._state = fitting.fit(
                fitting.read(interactions, stated), stated, items, users, settings, evaluate
            )
        self._fitted_on_spark = is_spark(interactions)
        self.journal_mark_ = None
        return self

    def update(self, interactions: Any = None, items: Any = None, users: Any = None) -> Self:
        """Take in new events, and new or changed rows of attributes, without a refit.

        A table of attributes needs only the ids and the columns that have changed.
        """
        items, users = _listing(items, "items"), _listing(users, "users")
        require_polars_threads("update a recommender")
        with self._update_lock, single_threaded_blas():
            state = self._fitted
            if items is not None:
                state = updating.with_item_attributes(state, items)
            if users is not None:
                state = updating.with_user_attributes(state, users)
            if interactions is not None:
                state = updating.with_events(state, _events(state, interactions), self.n_jobs)
            self._state = state
        return self

    def forget(self, users: Any = None, items: Any = None) -> Self:
        """Remove users or items, one or several, with their events and attributes."""
        require_polars_threads("change a recommender")
        with self._update_lock, single_threaded_blas():
            state = self._fitted
            if users is not None:
                state = forgetting.without_users(state, users, self.n_jobs)
            if items is not None:
                state = forgetting.without_items(state, items)
            self._state = state
            vars(self).pop("_kept", None)
        return self

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        where: str | None = None,
        *,
        exclude: Any = None,
        among: Any = None,
        repeat: Repeat = False,
        cart: Any = None,
        at_most: Mapping[str, int] | None = None,
        new_share: float | None = None,
    ) -> Any:
        """The best `n` items for one user, for several, or for everyone.

        Columns: user, rank, item, score, source, because, why, then the items' attributes. An
        unknown user gets what sells now.

        Parameters
        ----------
        where, exclude, among
            A condition on the items' attributes; items to leave out; the only items to rank.
        repeat
            True allows items that the user already has, and "only" allows no others.
        cart
            The items that the user holds now, which the list should complete.
        at_most
            A limit for each value of an attribute, such as {"category": 2}.
        new_share
            The share of all slots that goes to items that have had no chance yet.
        """
        options = {"exclude": exclude, "among": among, "repeat": repeat, "cart": cart}
        options |= {"at_most": at_most, "new_share": new_share}
        everyone_on_spark = users is None and self._fitted_on_spark and not self._output
        if is_spark(users) or (everyone_on_spark and spark_is_running()):
            from likely.recommend.spark import api as spark

            return spark.recommended(self._fitted, users, n, where, **options)
        frames = list(self.recommend_in_batches(users, n, where, **options))
        return self._result(frames[0] if len(frames) == 1 else pl.concat(frames))

    def recommend_in_batches(
        self, users: Any = None, n: int = 10, where: str | None = None, **options: Any
    ) -> Iterator[pl.DataFrame]:
        """The rows of `recommend` as Polars frames of bounded size, each made when asked for."""
        answers = self._answers()
        return answers.lists(users, answers.request(n, where, **options), self.n_jobs)

    def recommend_for(
        self,
        rated: Any,
        n: int = 10,
        where: str | None = None,
        *,
        exclude: Any = None,
        among: Any = None,
        repeat: Repeat = False,
        at_most: Mapping[str, int] | None = None,
        new_share: float | None = None,
    ) -> Any:
        """A list for a visitor, from {item: rating} or from a list of items.

        These are a cart where the history has orders, and otherwise clicks or likes, oldest first.
        """
        answers = self._answers()
        request = answers.request(
            n, where, exclude=exclude, among=among, repeat=repeat, at_most=at_most,
            new_share=new_share,
        )  # fmt: skip
        return self._result(answers.list_for(rated, request))

    def similar_items(
        self,
        item: Any,
        n: int = 10,
        where: str | None = None,
        *,
        exclude: Any = None,
        among: Any = None,
    ) -> Any:
        """The items that could replace one. Columns: rank, item, score, source, then attributes."""
        answers = self._answers()
        ranker, presenter = answers.ranker, answers.presenter
        known = ranker.state.items
        if len(numbers := known.find(as_ids(item))) != 1:
            raise LikelyError(f"similar_items takes one item, not {len(numbers)}. Ask for each.")
        if numbers[0] < 0:
            raise LikelyError(
                f"There is no item {item} in this model, whose ids look like {known.values[0]}. "
                f"Check the id, or add the item with update and {option('items')}."
            )
        eligible = ranker.eligible(where, exclude, among)
        found = similar_items(ranker, int(numbers[0]), whole_number("n", n, 0), eligible)
        return self._result(presenter.similar(*found))

    def predict(self, users: Any, items: Any) -> Floats:
        """A rating for each pair; for counts, the score that ranks lists. One id pairs with all."""
        state = self._fitted
        numbers = state.users.find(as_ids(users)), state.items.find(as_ids(items))
        if len({len(side) for side in numbers} - {1}) > 1:
            raise LikelyError(
                f"There are {len(numbers[0]):,} users and {len(numbers[1]):,} items. Give one of "
                "each for every pair."
            )
        user_numbers, item_numbers = map(np.array, np.broadcast_arrays(*numbers))
        return predict(state, user_numbers, item_numbers, self.n_jobs)

    def annotate(self, pairs: Any) -> Any:
        """The table of users and items, with `predicted` and `source` added."""
        if not is_spark(pairs):
            return annotate(self._fitted, pairs, self.n_jobs)
        from likely.recommend.spark import api as spark

        return spark.annotated(self._fitted, pairs)

    def evaluate(self, held_out: Any, n: int = 10, *, repeat: bool = False) -> dict[str, Any]:
        """Test lists of `n` items, and ratings, on events that the fit has not seen.

        With `repeat`, what a user buys again counts too, and their own most bought is a baseline.
        """
        ranker, n = self._answers().ranker, whole_number("n", n, 1)
        return evaluate(ranker, _events(ranker.state, held_out), n, self.n_jobs, bool(repeat))

    def summary(self) -> str:
        return summary(self._fitted)

    def set_output(self, kind: str) -> Self:
        """Give lists as "polars", "pandas" or "arrow" frames, whatever kind the fit was given."""
        check_choice("kind", kind, ("polars", "pandas", "arrow"))
        self._output = kind
        return self

    def _result(self, frame: pl.DataFrame) -> Any:
        return to_kind(frame, self._output or self._fitted.origin.kind)

    def _answers(self) -> Answers:
        state, kept = self._fitted, vars(self).get("_kept")
        if kept is None or kept.state is not state:
            kept = self._kept = Answers(state, kept)
        return kept

    @property
    def _update_lock(self) -> threading.Lock:
        return vars(self).setdefault("_lock", threading.Lock())

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        inputs = InputTags(sparse=True, string=True, categorical=True, dict=True, allow_nan=True)
        return Tags(None, TargetTags(required=False), input_tags=inputs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_kept", "_lock")}

    @property
    def columns_(self) -> dict[str, str | None]:
        """The columns that were taken as user, item, rating, time, order and event."""
        names = (name or None for name in self._fitted.origin.columns)
        return dict(zip(OPTIONS, names, strict=False))

    @property
    def implicit_(self) -> bool:
        return self._fitted.scale.implicit

    @property
    def user_ids_(self) -> pl.Series:
        """In the order of `user_factors_`. Users with no interactions at fit come last."""
        return self._fitted.users.values.alias("user")

    @property
    def item_ids_(self) -> pl.Series:
        """In the order of `item_factors_`: from the most popular at fit down."""
        return self._fitted.items.values.alias("item")

    @property
    def _factors(self) -> Factors:
        if (factors := self._fitted.factors) is None:
            raise AttributeError(f"This model has no factors; {option('model', 'als')} has.")
        return factors

    @property
    def user_factors_(self) -> Floats:
        """A rating is the product of the user's and the item's factors, plus both biases."""
        return self._factors.users.rows[:, :-1] * self._factors.spread

    @property
    def user_biases_(self) -> Floats:
        return self._factors.users.rows[:, -1] * self._factors.spread

    @property
    def item_factors_(self) -> Floats:
        return self._factors.items.rows[:, :-1].copy()

    @property
    def item_biases_(self) -> Floats:
        return self._factors.mean + self._factors.items.rows[:, -1] * self._factors.spread

    @property
    def costs_(self) -> Floats:
        """The cost after each step of learning the factors."""
        return np.array(self._fitted.costs)

    @property
    def evaluation_(self) -> dict[str, Any] | None:
        return self._fitted.evaluation
