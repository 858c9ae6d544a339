"""The kernels of the learned ranker, against plain twins."""

import numpy as np
import pytest
from scipy import sparse, special, stats

from likely._kernels.ranker import events as log_kernels
from likely._kernels.ranker.events import EVENT, HAD, REFUSED
from likely._kernels.ranker.network import FEATURES, HIDDEN, add_list_slopes, score_rows
from likely._kernels.ranker.selection import BINS, largest
from likely._kernels.ranker.succession import linked_items


@pytest.fixture
def log():
    rng, events = np.random.default_rng(0), np.zeros(900, EVENT)
    events["user"] = rng.integers(8, size=900) ** 2 // 6  # some have many events, and some none
    events["item"], events["time"] = rng.integers(30, size=900), rng.integers(200, size=900)
    events["value"] = rng.choice([-3, 1, 2, 4], 900)
    events["effect"] = np.where(events["value"] < 0, REFUSED, HAD)
    return log_kernels.grouped_by_user(events, 10)


def test_each_users_events_are_sorted_by_time_and_ties_keep_their_order(log):
    indptr, events = log
    expected = events[np.lexsort((events["time"], events["user"]))]
    log_kernels.sort_each(indptr, events, False, -1)
    np.testing.assert_array_equal(events, expected)
    np.testing.assert_array_equal(indptr, expected["user"].searchsorted(np.arange(11)))


def test_pairs_add_up_in_order_and_counts_become_ranks_within_the_user(log):
    indptr, events = log
    places = log_kernels.by_item(indptr, events)
    starts, items, values, strengths, _ = log_kernels.merge_pairs(
        indptr, events, places, True, 0.0, HAD
    )
    sums = np.zeros((10, 30))
    for _, user, item, value, *_ in events.tolist():
        sums[user, item] = max(sums[user, item] + value, 0)
    np.testing.assert_array_equal(
        sparse.csr_array((values, items, starts), (10, 30)).toarray(), sums
    )
    ranks = [0.5 + (stats.rankdata(row[row > 0]) - 0.5) / max(np.sum(row > 0), 1) for row in sums]
    np.testing.assert_allclose(strengths, np.concatenate(ranks), rtol=1e-6)


@pytest.mark.parametrize("most", [1, 20, 400])
def test_the_chosen_values_are_the_largest_to_within_a_bin(most):
    values = np.random.default_rng(0).normal(size=500).astype(np.float32) ** 3
    chosen = np.empty(most + 1, np.int32)
    count = largest(values, len(values), most, chosen, np.empty(BINS, np.int32))
    assert count == min(most, np.sum(values > 0)) == len(set(chosen[:count]))
    assert values[chosen[:count]].min() * 1.07 > np.delete(values, chosen[:count]).max()


@pytest.mark.parametrize("reach", [0, 3, -2])
def test_links_are_faded_products_of_one_users_steps(reach):
    rng = np.random.default_rng(0)
    steps = ((rng.random((200, 12)) < 0.3) * rng.uniform(0.5, 1, (200, 12))).astype(np.float32)
    owners, scale = np.sort(rng.integers(20, size=200)).astype(np.int32), rng.uniform(1, 2, 12)
    lags = (np.arange(200) - np.arange(200)[:, None]) * (np.sign(reach) or 1)
    fades = (
        np.where((lags > 0) & (lags <= abs(reach)), 0.7 ** (lags - 1.0), 0)
        if reach
        else np.eye(200)
    )
    expected = steps.T @ (fades * (owners == owners[:, None])) @ steps * scale * (1 - np.eye(12))
    rows, by_item = sparse.csr_array(steps), sparse.csr_array(steps.T)
    near, links = linked_items(by_item, rows, owners, scale.astype(np.float32), reach, 4, 9, 11)
    found = np.zeros((5, 12))
    np.add.at(found, (np.arange(5)[:, None], near), links)
    np.testing.assert_allclose(found, expected[4:9], rtol=1e-5)


def plain_scores(rows, parameters):
    units = rows @ parameters[:FEATURES]
    return np.hstack([units[:, :1], units[:, 1:].clip(0)]) @ parameters[FEATURES]


def test_the_networks_scores_and_slopes_match_plain_ones():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((11, FEATURES), np.float32)
    parameters = rng.standard_normal((FEATURES + 1, HIDDEN), np.float32) / 6
    scores, units = np.empty(11, np.float32), np.zeros((15, HIDDEN), np.float32)
    score_rows(rows, parameters, parameters[FEATURES], scores, units[:4])
    np.testing.assert_allclose(scores, plain_scores(rows, parameters), atol=1e-5)

    boosts = rng.uniform(1, 4, 11).astype(np.float32)
    wanted, owned = np.arange(11) % 4 == 0, np.arange(11) < 3

    def loss(parameters):
        scores = plain_scores(rows.astype(float), parameters)
        whole, new = (special.logsumexp(scores[at], b=boosts[at]) for at in (slice(None), ~owned))
        return (
            whole + 0.01 * whole**2 - scores[wanted].mean() + new - scores[wanted & ~owned].mean()
        )

    slopes, space = np.zeros_like(parameters), np.zeros(33, np.float32)
    add_list_slopes(rows, boosts, wanted, owned, parameters, slopes, units, space)
    for step in rng.normal(0, 1e-6, (5, *parameters.shape)):
        change = loss(parameters + step) - loss(parameters - step)
        assert np.sum(slopes * step) == pytest.approx(change / 2, rel=1e-3)
