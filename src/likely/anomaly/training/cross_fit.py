"""Fit the density, and score the history by fits that have not seen the row."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.threads import in_parallel
from likely._progress import progress
from likely.anomaly.density.ensemble import ONE_GAUSSIAN, Density, Weights, weights_for
from likely.anomaly.model import HeldOut
from likely.anomaly.settings import Settings
from likely.anomaly.training.folds import (
    Arrangement,
    Fold,
    held_out_folds,
    is_near_random_walk,
)
from likely.anomaly.training.screening import ROWS_FOR_A_PILOT, ScreenedSample


@dataclass
class Trial:
    """A density that has not seen some of the history. The trials' rows are the held-out ones."""

    density: Density
    rows: Ints


def _best_weights(history: ScreenedSample, density: Density, held_out: HeldOut) -> Weights:
    in_order = history.arrangement is not Arrangement.INDEPENDENT
    wanders = in_order and is_near_random_walk(history.filled[np.argsort(history.place)])
    rows = history.filled[np.flatnonzero(history.usual)[:ROWS_FOR_A_PILOT]]
    return weights_for(rows, density.by_member(held_out.members[held_out.usual]), wanders)


def cross_fit(
    history: ScreenedSample, settings: Settings, most: int
) -> tuple[Density, HeldOut, list[Trial]]:
    """The density of all rows, and the scores of about `most` by fits that had not seen them."""
    kind, z, surprise = settings.kind, history.residuals.z, history.residuals.surprise
    folds = [] if kind.is_scan else held_out_folds(history.place, history.arrangement, most)
    whole = np.ones(len(z), bool), np.zeros(len(z), bool)

    with progress("Learning", len(folds) + 1) as advance:

        def fit(fold: Fold) -> tuple[Density, Floats]:
            known, unseen = fold
            density = kind.fit_density(
                z, history.filled, known, history.learnable, history.usual, settings.n_jobs
            )
            members = density.member_scores(z[unseen], settings.n_jobs)
            advance(1)
            return density, members

        (density, _), *fits = in_parallel(fit, [whole, *folds], settings.n_jobs)
    if folds:
        rows = np.concatenate([np.flatnonzero(unseen) for _, unseen in folds])
        members = np.concatenate([members for _, members in fits])
    else:
        rows, members = np.arange(len(z)), density.member_scores(z, settings.n_jobs)
    members += 0 if surprise is None else surprise[rows, None]
    usual = history.usual[rows]
    held_out = HeldOut(
        members, kind.normal_scores(density, z[rows]), usual if usual.any() else ~usual
    )
    trials = [Trial(fit[0], np.flatnonzero(fold[1])) for fit, fold in zip(fits, folds, strict=True)]
    density = kind.weighted(density, lambda: _best_weights(history, density, held_out))
    if density.tails and density.weights == ONE_GAUSSIAN:
        # One Gaussian learns no faults, and the penalty would only raise its threshold.
        members -= np.concatenate([own.density.penalties(z[own.rows]) for own in trials])[:, None]
        trials = [Trial(dataclasses.replace(own.density, tails=None), own.rows) for own in trials]
        density = dataclasses.replace(density, tails=None)
    return density, held_out, trials
