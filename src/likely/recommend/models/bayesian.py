"""Ratings by Bayesian matrix factorisation, with Gibbs sampling. Nothing in it needs tuning.

With standardised ratings z, and a row x = (factors, bias) for every user and item:

    z[u, i] ~ Normal(factors[u] . factors[i] + bias[u] + bias[i], 1 / (tau w[u] w[i]))
    x       ~ Normal(covariates @ B, inv(L))         L ~ Wishart(len(x), inv(3 I))
    B[f]    ~ Normal(0, inv(shrink[group of f] L)) w ~ Gamma(10, 10)

The covariates are the attributes, the log count, and SVD scores of who rated what: the choice of
what to rate tells much about a row with few ratings.
"""

import dataclasses

import numpy as np
from scipy import linalg

from likely._arrays import Floats
from likely._kernels.factors.least_squares import solve_rows
from likely._kernels.factors.sparse import multiply
from likely._progress import progress
from likely.recommend.csr import Csr
from likely.recommend.linalg import cross, product, right_vectors
from likely.recommend.models.factors import Factors, Side, on_features, problem_of, with_intercept
from likely.recommend.models.posterior import RunningMean
from likely.recommend.models.training_set import Training

FACTORS = 15
SWEEPS = 100
_SCORES = 64
_SCORE_GROUPS = (4, 8, 16, 32)
_WISHART_SCALE = 3.0
_WEIGHT_PRIOR = 10.0
_SHRINK_SHAPE, _SHRINK_RATE = 1.0, 0.03
_NEW_OVER_TRAINING_ERROR = 1.1


def _choice_scores(z: Csr, partners: int, rng: np.random.Generator, n_jobs: int | None) -> Floats:
    rated = z.holding(np.float32(1)).scaled(z.lengths() ** -0.5, np.bincount(z.indices) ** -0.25)
    directions = right_vectors(rated, partners, _SCORES, 3, rng, n_jobs)
    scores = multiply(rated, directions, n_jobs)[:, : directions.shape[1]]
    return scores / np.sqrt(np.mean(scores**2))


class _Chain:
    """The sampler's state for one side; `z` has a row for each of its members."""

    def __init__(
        self, z: Csr, partners: int, features: Floats, size: int,
        rng: np.random.Generator, n_jobs: int | None,
    ) -> None:  # fmt: skip
        self.z = z
        self.counts = z.lengths()
        self.features = features
        self.rng = rng
        self.n_jobs = n_jobs
        scores = _choice_scores(z, partners, rng, n_jobs)
        known = with_intercept(features), np.log1p(self.counts)[:, None], scores
        self.covariates = np.hstack(known, dtype=np.float32)
        score_groups = np.searchsorted(_SCORE_GROUPS, np.arange(scores.shape[1]), side="right")
        self.groups = np.r_[0, np.ones(features.shape[1], int), 2, 3 + score_groups]
        self.gram = cross(self.covariates, self.covariates, n_jobs, exact=True)
        self.shrink = np.full(self.groups.max() + 1, 10.0)
        self.weights = np.ones(z.height, np.float32)
        self.rows = self.means = 0.1 * rng.standard_normal((z.height, size + 1), np.float32)
        self.noise = np.zeros(z.height)

    def _draw_prior(self) -> tuple[Floats, Floats]:
        """L with B integrated out, then B, then each group's shrinkage."""
        rng, (count, width) = self.rng, self.rows.shape
        root = np.linalg.cholesky(self.gram + np.diag(self.shrink[self.groups]))
        moments = cross(self.covariates, self.rows, self.n_jobs)
        explained = linalg.solve_triangular(root, moments, lower=True, check_finite=False)
        scatter = cross(self.rows, self.rows, self.n_jobs) - explained.T @ explained
        scatter_root = np.linalg.cholesky(scatter + _WISHART_SCALE * np.eye(width))
        bartlett = np.tril(rng.standard_normal((width, width)), -1)
        bartlett += np.diag(np.sqrt(rng.chisquare(width + count - np.arange(width))))
        precision_root = np.linalg.solve(scatter_root.T, bartlett)
        jitter = rng.standard_normal(explained.shape) @ np.linalg.inv(precision_root)
        coefficients = linalg.solve_triangular(root.T, explained + jitter, check_finite=False)
        sizes = np.sum((coefficients @ precision_root) ** 2, axis=1)
        shape = _SHRINK_SHAPE + np.bincount(self.groups) * width / 2
        self.shrink = rng.gamma(shape, 1 / (_SHRINK_RATE + np.bincount(self.groups, sizes) / 2))
        return precision_root @ precision_root.T, coefficients

    def sweep(self, other: "_Chain", tau: float) -> tuple[float, float]:
        """Draw the prior, the rows and their weights. Returns a new tau, and the squared error."""
        precision, coefficients = self._draw_prior()
        self.means, self.rows, errors = solve_rows(
            self.z,
            problem_of(other.rows, precision, other.weights),
            row_weights=tau * self.weights,
            prior=product(self.covariates, coefficients @ precision, self.n_jobs),
            noise=self.rng.standard_normal(self.rows.shape, np.float32),
            n_jobs=self.n_jobs,
        )
        weights = self.rng.standard_gamma(_WEIGHT_PRIOR + self.counts / 2)
        self.weights = (weights / (_WEIGHT_PRIOR + tau * errors / 2)).astype(np.float32)
        error = float(self.weights @ errors)
        return float(self.rng.gamma(1 + len(self.z.data) / 2, 1 / (1 + error / 2))), error

    def side(self, rows: Floats, covariance: Floats, draws: int) -> Side:
        values, vectors = np.linalg.eigh(covariance)
        precision = vectors / np.maximum(values, max(1e-4 * values[-1], 1e-6)) @ vectors.T
        # The sampler's own prior would read a newcomer's few ratings as a trait of theirs.
        typical = on_features(rows, self.features, self.counts * 1.0, self.n_jobs)
        unseen = on_features(rows, self.features, 1 / self.counts, self.n_jobs)
        return Side(rows, (draws / self.noise).astype(np.float32), precision, typical, unseen)


def fit_bayesian(data: Training) -> tuple[Factors, list[float]]:
    """The mean of the draws, and half the weighted squared error of each."""
    size, sweeps = data.settings.factors or FACTORS, data.settings.iterations or SWEEPS
    rng, n_jobs, burn_in = data.settings.rng(0), data.n_jobs, sweeps // 10
    z = data.pairs.rated.holding(data.standard_ratings())
    users = _Chain(z, data.items, data.user_features, size, rng, n_jobs)
    items = _Chain(z.transposed(data.items), data.users, data.item_features, size, rng, n_jobs)
    mean = RunningMean(data.users, data.items, size, 2 * size, n_jobs)
    tau, costs = 1.0, []
    with progress("Learning ratings", sweeps) as advance:
        for sweep in range(sweeps):
            tau, error = items.sweep(users, users.sweep(items, tau)[0])
            costs.append(error * data.spread**2 / 2)
            if sweep >= burn_in:
                mean.add(users.rows, items.means)  # a conditional mean has less noise than a draw
                for chain in (users, items):
                    chain.noise += 1 / (tau * chain.weights)
            advance(1)
    chains = zip((users, items), mean.summaries(), strict=True)
    user_side, item_side = (chain.side(*summary, sweeps - burn_in) for chain, summary in chains)
    model = Factors(data.scale.mean, data.spread, user_side, item_side)
    misses = model.predict(user_side.rows, z.owners(), z.indices, n_jobs) - data.pairs.values
    error = max(float(np.sqrt(np.mean(misses**2))), 0.1 * data.spread)
    return dataclasses.replace(model, noise_sd=_NEW_OVER_TRAINING_ERROR * error), costs
