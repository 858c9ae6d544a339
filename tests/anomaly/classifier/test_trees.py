import dataclasses

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

from likely._kernels.density.classifier import partial_residuals
from likely.anomaly.classifier.boosting import as_arrays, boosted
from likely.anomaly.classifier.trees import weighted_sum
from likely.anomaly.density.supervised import fit_stack


def awkward_rows(seed, rows=1200):
    """With ties, blanks that tell the label, and blanks that do not."""
    rng = np.random.default_rng(seed)
    cells = rng.normal(size=(rows, 5))
    cells[:, 1] = np.rint(cells[:, 1])
    labels = cells[:, 0] * cells[:, 1] + rng.normal(size=rows) > 1.5
    cells[rng.random(rows) < 0.1 + 0.4 * labels, 2] = np.nan
    cells[rng.random(rows) < 0.1, 0] = np.nan
    return cells, labels


@pytest.fixture(scope="module")
def grown():
    """The library's model of four of the five columns, and the same as arrays."""
    (cells, labels), columns = awkward_rows(0), np.array([0, 1, 2, 4])
    model = boosted(cells[:, columns], labels, np.zeros(4, bool), seed=0)
    return model, columns, as_arrays(model, columns, 5)[0]


def test_the_kernel_gives_the_librarys_log_odds(grown):
    model, columns, trees = grown
    rows = awkward_rows(1)[0]
    rows[:20, 1], rows[20:40, 4], rows[40:60, 0], rows[60:80, 2] = np.nan, np.inf, -np.inf, np.inf
    on_an_edge = np.tile(rows[100], (len(trees.column), 1))
    on_an_edge[np.arange(len(on_an_edge)), trees.column] = trees.threshold
    rows = np.vstack([rows, on_an_edge])
    expected = model.decision_function(rows[:, columns])
    assert trees.add_to(np.zeros(len(rows)), rows) == pytest.approx(expected, abs=1e-9)
    both = weighted_sum([trees, trees], 0.25)
    assert both.add_to(np.ones(len(rows)), rows) == pytest.approx(1 + expected / 2, abs=1e-9)


def test_trees_without_a_split_give_the_base_rate():
    rows, labels = np.arange(10.0)[:, None], np.arange(10) < 2
    trees = as_arrays(boosted(rows, labels, np.zeros(1, bool), 0), np.arange(1), 1)[0]
    trees.check()
    assert trees.add_to(np.zeros(10), rows) == pytest.approx(special.logit(0.2), abs=1e-6)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("tree", 70),
        ("tree", -1),
        ("column", 5),
        ("left_leaves", 0xFFFF),
        ("threshold", np.nan),
        ("leaves", np.inf),
    ],
)
def test_damaged_trees_are_refused(grown, field, value):
    trees = grown[2]
    trees.check()
    damaged = getattr(trees, field).copy()
    damaged[3] = value
    with pytest.raises(ValueError, match="does not fit"):
        dataclasses.replace(trees, **{field: damaged}).check()


def test_the_logistic_regression_equals_scikit_learns():
    rng = np.random.default_rng(0)
    scores, z = rng.normal(size=(800, 1)), 2 * rng.normal(size=(800, 3)).astype(np.float32)
    labels = scores[:, 0] + z[:, 0] + np.abs(z[:, 1]) + rng.logistic(size=800) > 4
    z[:40, 2] = np.nan
    own = fit_stack(scores, z, labels, np.zeros(1), (np.zeros(1), np.ones(1)))
    clipped = np.clip(np.nan_to_num(z), -4, 4)
    x = np.hstack([np.arcsinh(scores), clipped, np.abs(clipped)])
    peer = LogisticRegression(C=1 / 3, tol=1e-8).fit(x, labels)
    assert own.log_odds(scores, z) == pytest.approx(peer.decision_function(x), abs=0.05)


def test_a_partial_residual_is_that_of_a_regression_on_the_other_columns():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 3)) + 2
    found = np.empty_like(rows)
    partial_residuals(rows, rows.mean(0), np.linalg.inv(np.cov(rows.T, bias=True)), found)
    others = np.column_stack([rows[:, 1:], np.ones(500)])
    residuals = rows[:, 0] - others @ np.linalg.lstsq(others, rows[:, 0])[0]
    assert found[:, 0] == pytest.approx(residuals / residuals.std())
