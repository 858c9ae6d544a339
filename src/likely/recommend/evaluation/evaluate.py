"""How a model does on events that it has not learned from, beside the baselines."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likely._arrays import Flags, Floats, Ints
from likely.data.cells.categories import as_text
from likely.errors import LikelyError, warn
from likely.recommend.csr import Csr, among, no_entries, pair_keys
from likely.recommend.evaluation.baselines import Bestsellers, own_most_bought, purchases_of
from likely.recommend.inputs.events import UNDATED, Events
from likely.recommend.inputs.interactions import Interactions, interactions_of
from likely.recommend.inputs.kinds import GOAL, INTEREST
from likely.recommend.models.metrics import list_quality
from likely.recommend.query.predict import predict
from likely.recommend.query.ranking import Ranker, Request
from likely.recommend.state import RecommenderState

LIST_LENGTH = 10  # in a verdict
_FEWEST_REPEATS = 0.02  # of the wanted items; under this, nobody needs a buy-again list
MOST_USERS = 20_000  # their mean is right to half a point
_EVENTS_FOR_A_GLANCE = 2000  # enough to tell "most of them" from "few of them"
_HISTORY_BANDS = np.array([0, 1, 3, 6, 11, 21, 51, 101, 301])  # each about twice the last
_Z_95 = 1.96
_MEASURES = ("hit_rate", "recall", "ndcg")


class Judged(NamedTuple):
    """One test of one model. Those of several windows add up."""

    held_out: int
    lists: pl.DataFrame  # a row for each user: their measures, under each contender's prefix
    coverage: dict[str, float]  # by prefix
    ratings: pl.DataFrame  # a row for each rating: its user, and the errors
    recent_days: int | None = None


class Outcome(NamedTuple):
    """Of one window."""

    new: Judged
    again: Judged | None  # with repeats
    is_repeat: Flags  # of the wanted items
    span: tuple[str, str] | None = None


def _gain_interval(users: pl.Series, gains: Floats) -> tuple[float, float]:
    """Of the mean gain. One user's rows go together, so the interval counts users and not rows."""
    by_user = np.bincount(users.rank("dense").to_numpy(), gains - gains.mean())[1:]
    correction = np.sqrt(len(by_user) / max(len(by_user) - 1, 1))
    margin = _Z_95 * correction * float(np.linalg.norm(by_user)) / len(gains)
    return float(gains.mean() - margin), float(gains.mean() + margin)


def _rating_figures(errors: pl.DataFrame) -> dict[str, Any]:
    own, plain = errors["own"].to_numpy(), errors["plain"].to_numpy()
    rmse, plain_rmse = (float(np.sqrt(np.mean(misses**2))) for misses in (own, plain))
    gains = (plain**2 - own**2) / max(rmse + plain_rmse, 1e-30)  # their mean is the gain in RMSE
    return {
        "rmse": rmse,
        "mae": float(np.abs(own).mean()),
        "item_mean_rmse": plain_rmse,
        "item_mean_mae": float(np.abs(plain).mean()),
        "rmse_gain_interval": _gain_interval(errors["user"], gains),
    }


def _by_history(lists: pl.DataFrame) -> list[dict[str, Any]]:
    bands = _HISTORY_BANDS.searchsorted(lists["length"].to_numpy(), side="right") - 1
    return (
        lists.group_by(pl.Series("shortest", _HISTORY_BANDS[bands]))
        .agg(
            pl.max("length").alias("longest"),
            pl.len().cast(pl.Int64).alias("users"),
            pl.mean("hit_rate", "popular_hit_rate", "ndcg", "popular_ndcg"),
        )
        .sort("shortest")
        .to_dicts()
    )


def figures(tests: Sequence[Judged], n: int) -> dict[str, Any]:
    """The dict of `evaluate`, over the users of all these tests."""
    found: dict[str, Any] = {"n": n, "held_out": sum(test.held_out for test in tests), "users": 0}
    if rated := [test.ratings for test in tests if test.ratings.height]:
        found |= _rating_figures(pl.concat(rated))
    if not (tests := [test for test in tests if test.lists.height]):
        return found
    lists = pl.concat(test.lists for test in tests)
    found |= {"users": lists.height, "recent_days": tests[-1].recent_days}
    for prefix in tests[0].coverage:
        found |= {
            prefix + name: lists[prefix + name].to_numpy().mean().item() for name in _MEASURES
        }
        found[f"{prefix}coverage"] = float(np.mean([test.coverage[prefix] for test in tests]))
        for name in ("hit_rate", "ndcg") if prefix else ():
            gains = (lists[name] - lists[prefix + name]).to_numpy()
            key = f"{prefix.removeprefix('popular_')}{name}_gain_interval"
            found[key] = _gain_interval(lists["user"], gains)
    return found | {"by_history": _by_history(lists)}


def _with_windows(tests: list[Judged], outcomes: Sequence[Outcome]) -> dict[str, Any]:
    windows = []
    for test, (*_, span) in zip(tests, outcomes, strict=True):
        if span is not None and test.lists.height:
            means = test.lists.select(pl.col("^.*(hit_rate|ndcg)$").mean()).row(0, named=True)
            windows.append({"start": span[0], "end": span[1], "users": test.lists.height, **means})
    return figures(tests, LIST_LENGTH) | {"windows": windows}


def both_figures(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Those for new items; and under "with_repeats", where users buy again, those for all."""
    found = _with_windows([outcome.new for outcome in outcomes], outcomes)
    again = [outcome.again for outcome in outcomes if outcome.again is not None]
    is_repeat = np.concatenate([outcome.is_repeat for outcome in outcomes])
    if again and (share := float(is_repeat.mean())) >= _FEWEST_REPEATS:
        found["with_repeats"] = _with_windows(again, outcomes) | {"repeat_share": share}
    return found


def wanted_pairs(events: Events, implicit: bool) -> Interactions:
    """What was rated; or what was bought, and not sent back."""
    if implicit and (signs := events.roles == INTEREST).any():
        events = events.where(~signs)
    return interactions_of(events, implicit)[0]


class Evaluator:
    """A model, and pairs that it has not learned from."""

    def __init__(self, ranker: Ranker, held: Interactions, n: int, n_jobs: int | None) -> None:
        self._ranker, self._n, self._n_jobs = ranker, n, n_jobs
        state = ranker.state
        self._ids, self._users = as_text(held.user_ids), state.users.find(held.user_ids)
        numbers = state.items.find(held.item_ids)
        unknown = np.flatnonzero(numbers < 0)  # these count too, as misses
        numbers[unknown] = len(state.items) + np.arange(len(unknown))
        self._rows = held.rows._replace(indices=numbers[held.rows.indices])
        self._bestsellers = Bestsellers.recent(state)
        likes = self._rows.where(state.scale.likes(self._rows.data))
        judges = np.flatnonzero(likes.lengths())
        self._judges = np.sort(np.random.default_rng(0).permutation(judges)[:MOST_USERS])
        self._likes = likes.take(self._judges)
        history = state.history.take(self._users[self._judges]).rated
        self._is_repeat = among(self._likes.keys(), np.sort(history.keys()))

    def _ratings(self) -> pl.DataFrame:
        state, held = self._ranker.state, self._rows
        if state.scale.implicit:
            return pl.DataFrame()
        owners = held.owners()
        items = np.where(held.indices < len(state.items), held.indices, -1)
        own = predict(state, self._users[owners], items, self._n_jobs) - held.data
        plain = state.item_means(items) - held.data
        return pl.DataFrame({"user": self._ids.gather(owners), "own": own, "plain": plain})

    def _contenders(self, users: Ints, history: Csr, repeat: bool) -> dict[str, Ints]:
        ranker, state = self._ranker, self._ranker.state
        n = min(self._n, len(state.items))
        request = Request(ranker.eligible(), n, repeat)
        hidden = no_entries(len(users)) if repeat else history
        lists = {
            "": ranker.lists_of(users, request, self._n_jobs).items,
            "popular_": self._bestsellers.lists(hidden, n),
            "all_time_": Bestsellers.of_all_time(state).lists(hidden, n),
        }
        if repeat:
            lists["own_"] = own_most_bought(state, users, n, self._bestsellers)
        return lists

    def judged(self, repeat: bool) -> Judged:
        """Without `repeat`, what a user has already is neither listed nor wanted."""
        state = self._ranker.state
        wanted = self._likes if repeat else self._likes.where(~self._is_repeat)
        asked = np.flatnonzero(wanted.lengths())
        wanted, judges = wanted.take(asked), self._judges[asked]
        columns, coverage = dict[str, Any](), {}
        if len(asked):
            history = state.history.take(self._users[judges]).rated
            columns = {"user": self._ids.gather(judges), "length": history.lengths()}
            for prefix, lists in self._contenders(self._users[judges], history, repeat).items():
                quality = zip(_MEASURES, list_quality(lists, wanted), strict=True)
                columns |= {prefix + name: values for name, values in quality}
                coverage[prefix] = len(np.unique(lists[lists >= 0])) / len(state.items)
        held_out, days = len(self._rows.data), self._bestsellers.days
        return Judged(held_out, pl.DataFrame(columns), coverage, self._ratings(), days)

    def both(self) -> Outcome:
        again = self.judged(repeat=True) if self._ranker.state.scale.implicit else None
        return Outcome(self.judged(repeat=False), again, self._is_repeat)


def has_learned_from(state: RecommenderState, events: Events) -> bool:
    """Whether the model holds most of these events, by a glance. To buy again is a new event."""
    real = np.flatnonzero((events.users >= 0) & (events.roles == GOAL))
    if not len(real := real[:: len(real) // _EVENTS_FOR_A_GLANCE + 1]):
        return False
    distinct, places = np.unique(events.users[real], return_inverse=True)
    bought = purchases_of(state, state.users.find(events.user_ids.gather(distinct)))
    items = state.items.find(events.item_ids)[events.items[real]]
    held = among(pair_keys(places, items), np.sort(pair_keys(bought.users, bought.items)))
    if events.times is not None and bought.times is not None:
        latest = np.full(len(distinct), UNDATED)
        np.maximum.at(latest, bought.users, bought.times)
        held &= events.times[real] <= latest[places]
    return bool(2 * held.sum() > len(real))


def _evaluator(ranker: Ranker, events: Events, n: int, n_jobs: int | None) -> Evaluator:
    for note in events.notes:
        warn(note)
    held = wanted_pairs(events, ranker.state.scale.implicit)
    if not len(held.rows.data):
        raise LikelyError(
            f"There is nothing to test on in {events.name}. Give it purchases or ratings, with "
            "their users."
        )
    if has_learned_from(ranker.state, events):
        warn(
            "The model has learned from most of the events that it is tested on. Fit it on other "
            "rows, as likely.split gives them."
        )
    return Evaluator(ranker, held, n, n_jobs)


def evaluate(
    ranker: Ranker, events: Events, n: int, n_jobs: int | None, repeat: bool = False
) -> dict[str, Any]:
    return figures([_evaluator(ranker, events, n, n_jobs).judged(repeat)], n)


def evaluate_both(ranker: Ranker, events: Events, n_jobs: int | None) -> dict[str, Any]:
    return both_figures([_evaluator(ranker, events, LIST_LENGTH, n_jobs).both()])
