import copy

import numpy as np
import polars as pl
import pytest

from benchmarks.recommend_data import made_up, made_up_catalogue
from likely import Recommender


@pytest.fixture(scope="session")
def ratings():
    return made_up(6000, 240, ratings=True, per_user=20).unique(
        ["user", "item"], maintain_order=True
    )


@pytest.fixture(scope="session")
def purchases():
    return made_up(6000, 240, ratings=False, per_user=20)


@pytest.fixture(scope="session")
def catalogue():
    """Items 240 to 255 have no interactions. An item's niche is its number mod 8."""
    return made_up_catalogue(256)


@pytest.fixture(scope="session")
def people():
    ages = np.random.default_rng(0).integers(18, 80, 310)
    return pl.DataFrame({"user": range(310), "age": ages, "land": ["north", "south"] * 155})


@pytest.fixture(
    params=["auto ratings", "auto purchases", "als ratings", "als purchases"]
    + [f"{model} ratings" for model in ("gradient", "content", "popular")]
)
def job(request):
    """Every model, with each kind of data that it takes."""
    model, data = request.param.split()
    return Recommender(model, iterations=10), request.getfixturevalue(data)


@pytest.fixture(scope="session")
def _fitted_models():
    return {}


@pytest.fixture
def model(job, catalogue, people, _fitted_models):
    """Fitted once. A copy shares the state, which an update replaces and never changes."""
    unfitted, rows = job
    key = (unfitted.model, *rows.columns)
    if key not in _fitted_models:
        _fitted_models[key] = copy.copy(unfitted).fit(rows, catalogue, people)
    return copy.copy(_fitted_models[key])
