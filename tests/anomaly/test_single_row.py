"""The short way for one dict gives what `annotate` gives, or declines."""

import json

import polars as pl
import pytest

import likely
from likely.anomaly.single_row import annotated_row

ODD_CELLS = [None, "", "7", " A", "a", "WEB-01", "new", True, 0, -1, 1e9, 2**60, float("inf"), [1]]


@pytest.fixture(scope="module", params=["ops", "parts", "categories", "textbook"])
def case(request, demo):
    """A detector, and rows for it."""
    if request.param == "ops":
        return likely.load(demo / "ops.likely"), pl.read_csv(demo / "today.csv")[::8].to_dicts()
    rows = pl.read_csv(demo / "new_parts.csv", n_rows=60).to_dicts()
    if request.param == "parts":
        return likely.load(demo / "parts.likely"), rows
    options = {"model": "multivariate", "transforms": "log"} if request.param == "textbook" else {}
    history = pl.read_csv(demo / "parts.csv", n_rows=600).drop("result")
    return likely.AnomalyDetector(ignore="serial", **options).fit(history), rows


def general(detector, row):
    return json.loads(detector.annotate([row]).write_json())[0]


def test_ordinary_rows_take_the_short_way_to_the_same_answer(case):
    detector, rows = case
    for row in rows:
        answer = general(detector, row)
        assert annotated_row(detector, row) == (None if answer["is_anomaly"] else answer)


@pytest.mark.filterwarnings("ignore::likely.LikelyWarning")
def test_a_row_with_an_odd_cell_gets_the_same_answer_or_none(case):
    detector, (row, *_) = case
    for name in [*row, "note", "carried"]:
        for cell in ODD_CELLS:
            if (short := annotated_row(detector, odd := row | {name: cell})) is not None:
                assert short == general(detector, odd)
