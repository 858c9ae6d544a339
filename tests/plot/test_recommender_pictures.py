from itertools import combinations

import numpy as np
import polars as pl
import pytest

from likely import LikelyError, Recommender, plot


@pytest.fixture(scope="module")
def ratings(demo):
    return pl.read_csv(demo / "ratings.csv", schema_overrides={"user": str, "item": str})


@pytest.fixture(scope="module")
def shop(ratings, demo):
    return Recommender("als").fit(ratings, demo / "items.csv", evaluate=True)


def test_the_cost_is_drawn_by_step(shop):
    assert plot.cost(shop).lines[0].get_ydata() == pytest.approx(shop.costs_)


def test_ratings_and_popularity_are_those_of_the_table(shop, ratings):
    shares = ratings["rating"].value_counts(normalize=True).sort("rating")["proportion"]
    heights = [bar.get_height() for bar in plot.ratings(shop).patches]
    assert heights == pytest.approx((100 * shares).to_list())
    ranks, users = plot.popularity(shop).lines[0].get_data()
    assert users == pytest.approx(ratings["item"].value_counts(sort=True)["count"][ranks - 1])


def test_the_bars_of_quality_lie_round_the_overall_hit_rates(shop):
    own, popular = (bars.datavalues for bars in plot.quality(shop).containers)
    assert own.min() <= shop.evaluation_["hit_rate"] <= own.max()
    assert popular.min() <= shop.evaluation_["popular_hit_rate"] <= popular.max()


def test_items_of_a_category_lie_together_and_no_names_overlap(shop):
    ax = plot.item_map(shop)
    kinds = [line.get_xydata() for line in ax.lines if line.get_label()[0].isupper()]
    points, kind = np.vstack(kinds), np.repeat(np.arange(len(kinds)), [len(k) for k in kinds])
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1]
    assert len(kinds) > 3
    assert (kind[nearest] == kind).mean() > 2 / len(kinds)
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) > 5
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("draw", "message"),
    [(plot.cost, "no costs"), (plot.quality, "evaluate=True"), (plot.item_map, "similar items")],
)
def test_a_picture_that_the_model_cannot_give_says_why(ratings, draw, message):
    with pytest.raises(LikelyError, match=message):
        draw(Recommender("popular").fit(ratings))
