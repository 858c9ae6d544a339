"""How a model does on interactions that it has not learned from."""

from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Floats, Ints
from likely.errors import counted, warn
from likely.recommend.csr import Csr, among
from likely.recommend.inputs.interactions import Interactions
from likely.recommend.models.metrics import Quality, list_quality
from likely.recommend.query.predict import predict
from likely.recommend.query.ranking import Ranker, Request

MOST_USERS = 20_000
_HISTORY_BANDS = np.array([0, 1, 3, 6, 11, 21, 51, 101, 301])
_Z_95 = 1.96


def _interval(gains: Floats) -> tuple[float, float]:
    margin = _Z_95 * gains.std() / np.sqrt(max(len(gains) - 1, 1))
    return float(gains.mean() - margin), float(gains.mean() + margin)


def _ratings(ranker: Ranker, users: Ints, held: Csr, n_jobs: int | None) -> dict[str, Any]:
    state, owners = ranker.state, held.owners()
    items = np.where(held.indices < len(state.items), held.indices, -1)
    own = predict(state, users[owners], items, n_jobs) - held.data
    plain = state.item_means(items) - held.data
    rmse, plain_rmse = (float(np.sqrt(np.mean(misses**2))) for misses in (own, plain))
    # One user's errors go together, so the interval counts users and not ratings.
    gains = (plain**2 - own**2) / max(rmse + plain_rmse, 1e-30)
    by_user = np.bincount(owners, gains - gains.mean())
    margin = _Z_95 * float(np.linalg.norm(by_user)) / len(gains)
    return {
        "rmse": rmse,
        "mae": float(np.abs(own).mean()),
        "item_mean_rmse": plain_rmse,
        "item_mean_mae": float(np.abs(plain).mean()),
        "rmse_gain_interval": (plain_rmse - rmse - margin, plain_rmse - rmse + margin),
    }


def _by_history(lengths: Ints, own: Quality, popular: Quality) -> pl.DataFrame:
    shortest = _HISTORY_BANDS[_HISTORY_BANDS.searchsorted(lengths, side="right") - 1]
    figures = {"hit_rate": own.hit, "popular_hit_rate": popular.hit}
    figures |= {"ndcg": own.ndcg, "popular_ndcg": popular.ndcg}
    frame = pl.DataFrame({"shortest": shortest, "longest": lengths, **figures})
    users = pl.len().cast(pl.Int64).alias("users")
    return (
        frame.group_by("shortest").agg(pl.max("longest"), users, pl.mean(*figures)).sort("shortest")
    )


def _lists(ranker: Ranker, users: Ints, wanted: Csr, n: int, n_jobs: int | None) -> dict[str, Any]:
    state, request = ranker.state, Request(ranker.shelf(), n, with_reasons=False)

    history, ranked = state.history.take(users).weighted, ranker.lists_of(users, request, n_jobs)
    both, lengths = (ranked.items, np.full_like(ranked.items, -1)), history.lengths()
    ranker.fill(both[1], history, request)
    own, popular = (list_quality(lists, wanted) for lists in both)
    figures: dict[str, Any] = {"hit_rate_gain_interval": _interval(own.hit - popular.hit)}
    for prefix, quality, lists in zip(("", "popular_"), (own, popular), both, strict=True):
        for name, values in zip(("hit_rate", "recall", "ndcg"), quality, strict=True):
            figures[prefix + name] = float(values.mean())
        figures[prefix + "coverage"] = len(np.unique(lists[lists >= 0])) / len(state.items)
    return figures | {"by_history": _by_history(lengths, own, popular).to_dicts()}


def _unseen(ranker: Ranker, users: Ints, wanted: Csr) -> Csr:
    """Without the items that a user has already, which no list would show."""
    history = ranker.state.history.take(users).weighted
    seen = among(wanted.keys(), history.keys())
    if seen.mean() > 0.5:
        warn(
            f"The model has learned from {seen.sum():,} of the {counted(len(seen), 'like')} that "
            "it is tested on. Fit it on other rows, as likely.split gives them."
        )
    return wanted.where(~seen)


def evaluate(ranker: Ranker, held: Interactions, n: int, n_jobs: int | None) -> dict[str, Any]:
    state = ranker.state
    users, numbers = state.users.find(held.user_ids), state.items.find(held.item_ids)
    unknown = np.flatnonzero(numbers < 0)  # these count too, as misses
    numbers[unknown] = len(state.items) + np.arange(len(unknown))
    rows = held.rows._replace(indices=numbers[held.rows.indices])
    figures = {} if state.scale.implicit else _ratings(ranker, users, rows, n_jobs)

    wanted = rows.where(state.scale.likes(rows.data))
    if len(judges := np.flatnonzero(wanted.lengths())):
        judges = np.sort(np.random.default_rng(0).permutation(judges)[:MOST_USERS])
        users, wanted = users[judges], _unseen(ranker, users[judges], wanted.take(judges))
        judges = np.flatnonzero(wanted.lengths())
    if len(judges):
        figures |= _lists(ranker, users[judges], wanted.take(judges), n, n_jobs)
    return {"n": n, "held_out": len(rows.data), "users": len(judges), **figures}
