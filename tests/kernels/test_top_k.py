import numpy as np
import pytest
from scipy import sparse, special

from likely._kernels.alignment import padded
from likely._kernels.factors.contributions import contributions
from likely._kernels.factors.heap import EMPTY, best_first
from likely._kernels.factors.top_k import barrier, fill_in_order, offer_items, panels_of


def random_sparse(rng, shape, density):
    return sparse.csr_array(
        (rng.uniform(0.1, 1, shape) * (rng.random(shape) < density)).astype("f")
    )


@pytest.mark.parametrize(("size", "liked", "n"), [(0, 0, 5), (7, 0, 1), (20, 16, 10), (7, 0, 300)])
def test_lists_equal_a_sort_of_all_scores(size, liked, n):
    rng = np.random.default_rng(size + n)
    history, links = random_sparse(rng, (11, 203), 0.1), random_sparse(rng, (203, 203), 0.05)
    tastes = rng.standard_normal((11, size), np.float32)
    vectors = rng.standard_normal((203, size), np.float32) / np.arange(1, 204, dtype="f")[:, None]
    liking, appeal = (rng.standard_normal((rows, liked), np.float32) / 2 for rows in (11, 203))
    allowed, floor = rng.random(203) < 0.8, 1e-4 if liked or not size else -1e30
    bonus = rng.random(203) / 10 if n == 10 else 0
    heaps = np.full((11, n), EMPTY)
    offer_items(
        *(heaps, history, links, tastes, panels_of(vectors), barrier(allowed, bonus)),
        np.arange(203, dtype=np.int32),
        liking=liking, appeal=appeal, own=-np.inf, floor=floor,
    )  # fmt: skip
    items, scores = best_first(heaps)

    raw = (history @ links).toarray() + tastes @ vectors.T + bonus
    final = raw * np.sqrt(special.ndtr(liking @ appeal.T)) if liked else raw
    for user in range(11):
        open_items = np.flatnonzero(allowed & (history.toarray()[user] == 0) & (raw[user] >= floor))
        best = open_items[np.argsort(-final[user, open_items], kind="stable")][:n]
        assert items[user].tolist() == [*best, *[-1] * (n - len(best))]
        np.testing.assert_allclose(scores[user, : len(best)], final[user, best], atol=1e-5)


def test_short_lists_are_filled_in_order_without_repeats_or_seen_items():
    lists = np.array([[2, -1, -1], [-1, -1, -1], [0, 1, 2]], np.int32)
    starts, seen = np.array([0, 1, 4, 4]), np.array([3, 0, 1, 3], np.int32)
    fill_in_order(
        starts, seen, True, np.array([3, 2, 1, 0], np.int32), lists, np.zeros(4, np.int32)
    )
    assert lists.tolist() == [[2, 1, 0], [2, -1, -1], [0, 1, 2]]


@pytest.mark.parametrize("size", [0, 10])
def test_contributions_are_the_largest_terms_of_the_score(size):
    rng = np.random.default_rng(size)
    history, links = random_sparse(rng, (5, 60), 0.3), random_sparse(rng, (60, 60), 0.2)
    sources, vectors = rng.standard_normal((2, 60, size), np.float32)
    chosen = np.concatenate([rng.permutation(60)[:21] for _ in range(5)]).astype(np.int32)
    totals, reasons = contributions(
        *(history, links, padded(sources), vectors, np.arange(6) * 21, chosen),
        nameable=0.5, with_totals=True,
    )  # fmt: skip
    for at, target in enumerate(chosen):
        entries = history.toarray()[at // 21]
        shares = entries * (links.toarray()[target] + sources @ vectors[target])
        assert totals[at] == pytest.approx(shares.sum(), abs=1e-4)
        shares[(entries <= 0.5) | (np.arange(60) == target)] = 0
        assert reasons[at].tolist() == [i if shares[i] > 0 else -1 for i in np.argsort(-shares)[:3]]
