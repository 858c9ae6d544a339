"""The default density: a weighted mean of the negative log densities of a few mixtures.

    score(x) = sum over members m of  w_m * -log p_m(s_m(x))  +  penalty(x)  +  surprise(x)

s_m is the member's scaler, the penalty is that of the cells in far tails, and the surprise is that
of the row's counts and categories. It is a geometric mean of densities, so a row must be likely
under every member to pass.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from likely._arrays import Flags, Floats
from likely._kernels.jit import read_only
from likely._kernels.threads import in_parallel, over_ranges
from likely._model.records import record, require
from likely.anomaly.density.mixture import Mixture
from likely.anomaly.density.mixture_fit import fit_mixture, fit_scaled
from likely.anomaly.density.scalers import normal_scores, z_scores
from likely.anomaly.density.supervised import Stack
from likely.anomaly.density.tails import TailPenalty, fit_tail_penalty

Weights = dict[str, float]  # of the members in use

FINE, FINE_NORMAL, CORE = "fine", "fine_normal", "core"
GAUSSIAN, DIAGONAL = "gaussian", "diagonal"
GAUSSIAN_NORMAL, DIAGONAL_NORMAL = "gaussian_normal", "diagonal_normal"
DESCRIPTIONS = {
    FINE: "a fine mixture on standard scores",
    FINE_NORMAL: "a fine mixture on normal scores",
    CORE: "a mixture of the core rows",
    GAUSSIAN: "one multivariate Gaussian",
    DIAGONAL: "independent Gaussians",
    GAUSSIAN_NORMAL: "one multivariate Gaussian on normal scores",
    DIAGONAL_NORMAL: "independent Gaussians on normal scores",
}
THREE_MIXTURES: Weights = {FINE: 4 / 9, FINE_NORMAL: 4 / 9, CORE: 1 / 9}
ONE_GAUSSIAN: Weights = {GAUSSIAN: 1.0}

# These were chosen on ADBench, for clean histories and those with 2% of faults alike.
_CORE_SHARE = 0.96  # of the rows: twice as many are left out as such a history has faults
_FINE_DOF, _CORE_DOF = 50, 20  # heavier tails would hide a row that lies between clusters
_TAIL_WEIGHT = 10
_CORE_COMPONENTS = 32
_FINE_RIDGE = 1e-4  # a larger one would hide a broken relation between columns
_PLAIN_RIDGE, _CORE_RIDGE = 1e-3, 1e-2
_MAJORITY, _MAJORITY_ROUNDS = 0.75, 4  # as in the minimum covariance determinant
_MAJORITY_RIDGES = {GAUSSIAN: 0.01, GAUSSIAN_NORMAL: 0.1}

# The time to score grows with components x columns ** 2, and lanes take components in sixteens.
_COMPONENT_COLUMNS, _LANES, _FINE_COMPONENTS = 2560, 16, (96, 256)
_MOST_WORK_FOR_BLANKS = 100_000  # blanks ** 2 x columns, which each component costs a row
_ROWS_FOR_A_SHAPE = 200  # fewer cannot show that one Gaussian is enough
_COARSE_COMPONENTS, _KNOWN_SHARE = 4, 0.75
# In nats a row: the most that one row adds, what is worth a mixture, and what is for a wander.
_MOST_GAIN, _LEAST_GAIN, _LEAST_GAIN_OF_A_WANDER = 20, 0.02, 0.5
_WORK_IN_A_PART, _CELLS_IN_A_PART = 1 << 25, 1 << 17


@record("anomaly.density")
class Density:
    members: dict[str, Mixture]
    weights: Weights
    stack: Stack | None = None  # learned from labels; it takes the place of the weights
    tails: TailPenalty | None = None  # is part of every member's score

    @property
    def gaussian(self) -> Mixture:
        """The member with one component, which shows how the columns go together."""
        return self.members[GAUSSIAN]

    @cached_property
    def _in_use(self) -> list[tuple[float, Mixture]]:
        return [(self.weights[name], m) for name, m in self.members.items() if name in self.weights]

    def reweighted(self, weights: Weights, stack: Stack | None = None) -> "Density":
        return Density(self.members, weights, stack, self.tails)

    def weight_vector(self, weights: Weights | None = None) -> Floats:
        """Its own weights or others, in the order of the columns of `member_scores`."""
        return np.array([(weights or self.weights).get(name, 0.0) for name in self.members])

    def by_member(self, member_scores: Floats) -> dict[str, Floats]:
        return dict(zip(self.members, member_scores.T, strict=True))

    def penalties(self, rows: Floats) -> Floats:
        penalties = np.zeros(len(rows))
        if self.tails:
            self.tails.add(read_only(rows, np.float64), penalties)
        return penalties

    def member_scores(self, rows: Floats, n_jobs: int | None = 1) -> Floats:
        rows = read_only(rows, np.float64)
        members, penalties = list(self.members.values()), self.penalties(rows)
        return np.column_stack(in_parallel(lambda m: m.scores(rows) + penalties, members, n_jobs))

    def scores(self, rows: Floats, surprise: Floats | None, n_jobs: int | None) -> Floats:
        """Higher is stranger. `surprise` is what each row's counts and categories add."""
        total = np.empty(len(rows))

        def score_part(start: int, stop: int) -> None:
            part, out = read_only(rows[start:stop], np.float64), total[start:stop]
            extra = 0.0 if surprise is None else surprise[start:stop]
            if self.stack:
                members = (self.member_scores(part).T + extra).T
                out[:] = self.stack.log_odds(members, self.members[FINE_NORMAL].scaler(part))
                return
            (weight, member), *others = self._in_use
            member.scores(part, out)
            if weight != 1:
                out *= weight
            for weight, member in others:
                out += weight * member.scores(part)
            if self.tails:
                self.tails.add(part, out)
            if surprise is not None:
                out += extra

        parts = max(1, round(len(rows) / self._rows_in_a_part))
        over_ranges(score_part, len(rows), math.ceil(len(rows) / parts), n_jobs)
        return total

    @cached_property
    def _rows_in_a_part(self) -> int:
        """Enough work to be worth waking a thread for, in cells that stay in the cache."""
        work = sum(member.whitening.size for _, member in self._in_use)
        return max(128, min(_WORK_IN_A_PART // work, _CELLS_IN_A_PART // self.gaussian.width))

    def check(self) -> None:
        require(GAUSSIAN in self.members, "the members")
        require(self.weights and self.weights.keys() <= self.members.keys(), "the weights")
        require(len({member.width for member in self.members.values()}) == 1, "a member's width")
        require(not self.tails or self.tails.bounds.shape[1] == self.gaussian.width, "the tails")


def lone_gaussian(gaussian: Mixture) -> Density:
    return Density({GAUSSIAN: gaussian}, ONE_GAUSSIAN)


def _lowest(rows: Floats, scores: Floats, share: float) -> Floats:
    """That share of the rows with the lowest scores, in their own order."""
    return rows[np.sort(np.argsort(scores, kind="stable")[: max(1, round(share * len(rows)))])]


def _core(rows: Floats, normal: Floats) -> Floats:
    """Without the most remote rows, so that faults in the history cannot vouch for themselves."""
    return _lowest(rows, np.einsum("ij,ij->i", normal, normal), _CORE_SHARE)


def fit_ensemble(rows: Floats, trusted: Flags, blanks: float, n_jobs: int | None) -> Density:
    """Fit to shuffled rows, in each of which so many `blanks` were filled.

    Only the mixtures see the untrusted rows.
    """
    plain, gaussianise = in_parallel(lambda find: find(rows), [z_scores, normal_scores], n_jobs)
    z, normal = in_parallel(lambda scaler: scaler(rows), [plain, gaussianise], n_jobs)
    sound = slice(None) if trusted.all() or trusted.sum() < 2 else trusted
    sound_z, sound_normal = z[sound], normal[sound]
    components = int(
        np.clip(_COMPONENT_COLUMNS // rows.shape[1] // _LANES * _LANES, *_FINE_COMPONENTS)
    )
    if blanks**2 * rows.shape[1] > _MOST_WORK_FOR_BLANKS:
        components = _LANES

    def fit_core() -> Mixture:
        core = _core(rows, normal)
        count = min(_CORE_COMPONENTS, components)
        return fit_mixture(core, normal_scores(core), count, _CORE_RIDGE, _CORE_DOF)

    jobs: dict[str, Callable[[], Mixture]] = {
        FINE: partial(fit_scaled, z, plain, components, _FINE_RIDGE, _FINE_DOF),
        FINE_NORMAL: partial(fit_scaled, normal, gaussianise, components, _FINE_RIDGE, _FINE_DOF),
        CORE: fit_core,
        GAUSSIAN: partial(fit_scaled, sound_z, plain, 1, _FINE_RIDGE),
        DIAGONAL: partial(fit_scaled, sound_z, plain, 1, _PLAIN_RIDGE, diagonal=True),
        GAUSSIAN_NORMAL: partial(fit_scaled, sound_normal, gaussianise, 1, _PLAIN_RIDGE),
        DIAGONAL_NORMAL: partial(
            fit_scaled, sound_normal, gaussianise, 1, _PLAIN_RIDGE, diagonal=True
        ),
    }
    fitted = in_parallel(lambda job: job(), list(jobs.values()), n_jobs)
    members = dict(zip(jobs, fitted, strict=True))
    tails = fit_tail_penalty(members[CORE].scaler, rows, _TAIL_WEIGHT)
    return Density(members, THREE_MIXTURES, tails=tails)


def _gain(worse: Floats, better: Floats) -> float:
    return float(np.clip(worse - better, -_MOST_GAIN, _MOST_GAIN).mean())


def weights_for(rows: Floats, held_out: dict[str, Floats], is_near_random_walk: bool) -> Weights:
    """One Gaussian where neither the fine mixture nor a coarse one predicts unseen rows better.

    A slow wander has not shown where its range ends, so there a mixture must be far better.
    """
    if len(held_out[FINE]) < _ROWS_FOR_A_SHAPE:
        return THREE_MIXTURES
    gain = _gain(held_out[GAUSSIAN], held_out[FINE])
    if is_near_random_walk:
        return ONE_GAUSSIAN if gain < _LEAST_GAIN_OF_A_WANDER else THREE_MIXTURES
    if gain > 0:
        return THREE_MIXTURES
    known, unseen = np.split(rows, [int(_KNOWN_SHARE * len(rows))])
    scaler = z_scores(known)
    lone, coarse = (
        fit_mixture(known, scaler, k, _FINE_RIDGE).scores(unseen) for k in (1, _COARSE_COMPONENTS)
    )
    return ONE_GAUSSIAN if _gain(lone, coarse) < _LEAST_GAIN else THREE_MIXTURES


def fit_majority(rows: Floats, n_jobs: int | None) -> Density:
    """For a scan: on each scale, one Student t for the three quarters of the rows that fit best."""
    scalers = {GAUSSIAN: z_scores(rows), GAUSSIAN_NORMAL: normal_scores(rows)}

    def fit_one(name: str) -> Mixture:
        scaler, ridge = scalers[name], _MAJORITY_RIDGES[name]
        z = scaler(rows)
        scores = ((z - np.median(z, axis=0)) ** 2).sum(axis=1)
        for _ in range(_MAJORITY_ROUNDS):
            member = fit_scaled(_lowest(z, scores, _MAJORITY), scaler, 1, ridge, _CORE_DOF)
            scores = member.scores(rows)
        return member

    members = dict(zip(scalers, in_parallel(fit_one, list(scalers), n_jobs), strict=True))
    core = normal_scores(_core(rows, scalers[GAUSSIAN_NORMAL](rows)))
    tails = fit_tail_penalty(core, rows, _TAIL_WEIGHT)
    return Density(members, dict.fromkeys(members, 0.5), tails=tails)
