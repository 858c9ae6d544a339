"""Collaborative filtering as the textbook has it: J minimised over X and Theta together."""

import numpy as np

from likely._arrays import Floats, Ints
from likely._kernels.factors.sparse import multiply, pair_products
from likely._progress import progress
from likely.recommend.csr import Csr
from likely.recommend.models.factors import Factors, Side
from likely.recommend.models.training_set import Training


class Cost:
    """J = (sum of (theta . x - y)^2 over the ratings + penalty * (|X|^2 + |Theta|^2)) / 2"""

    def __init__(self, by_user: Csr, items: int, penalty: float, n_jobs: int | None = 1) -> None:
        self.by_user = by_user
        self.owners = by_user.owners()
        self.penalty = penalty
        self.n_jobs = n_jobs
        self.by_item = by_user.holding(np.arange(len(self.owners))).transposed(items)

    def __call__(self, x: Floats, theta: Floats) -> tuple[float, Floats, Floats]:
        """J, dJ/dX and dJ/dTheta."""
        by_user, by_item, n_jobs, size = self.by_user, self.by_item, self.n_jobs, x.shape[1]
        errors = pair_products(theta, x, self.owners, by_user.indices, n_jobs) - by_user.data
        to_x = multiply(by_item.holding(errors[by_item.data]), theta, n_jobs)[:, :size]
        to_theta = multiply(by_user.holding(errors), x, n_jobs)[:, :size]
        cost = (errors @ errors + self.penalty * (np.vdot(x, x) + np.vdot(theta, theta))) / 2
        return float(cost), to_x + self.penalty * x, to_theta + self.penalty * theta


def fit_gradient(data: Training) -> tuple[Factors, list[float]]:
    """L-BFGS from small random values, on ratings less each item's mean."""
    from scipy.optimize import OptimizeResult, minimize

    settings, pairs = data.settings, data.pairs
    size, penalty, steps = settings.factors or 10, settings.penalty(10), settings.iterations or 100
    means = data.item_totals / data.item_counts
    cost = Cost(
        pairs.rated.holding(pairs.values - means[pairs.items]), data.items, penalty, data.n_jobs
    )
    # The cost is about this much steeper along a row with many ratings; the search evens that out.
    steep = np.sqrt(penalty + 1 + np.concatenate([data.item_counts, data.user_counts]) / 4)[:, None]
    costs: list[float] = []

    def evened(flat: Floats) -> tuple[float, Floats]:
        rows = flat.reshape(-1, size) / steep
        value, *slopes = cost(rows[: data.items], rows[data.items :])
        return value, (np.vstack(slopes) / steep).ravel()

    with progress("Learning", steps) as advance:

        def note(intermediate_result: OptimizeResult) -> None:
            costs.append(float(intermediate_result.fun))
            advance(1)

        start = (0.1 * data.settings.rng(0).standard_normal((len(steep), size)) * steep).ravel()
        options = {"maxiter": steps, "maxcor": 5, "ftol": 1e-8}
        found = minimize(evened, start, jac=True, method="L-BFGS-B", callback=note, options=options)
    x, theta = np.split(found.x.reshape(-1, size) / steep, [data.items])

    def side(factors: Floats, biases: Floats, counts: Ints, features: Floats) -> Side:
        rows = np.column_stack([factors, biases]).astype(np.float32)
        return Side.of(rows, penalty * np.eye(size), counts, features, data.n_jobs)

    users = side(theta, np.zeros(data.users), data.user_counts, data.user_features)
    items = side(x, means - data.scale.mean, data.item_counts, data.item_features)
    return Factors(data.scale.mean, 1.0, users, items), costs
