"""Models that an earlier version saved must still load, and give the answers that they gave.

A new format version adds its own files, with: python -m tests.model.test_saved_models
"""

import json
from pathlib import Path

import pytest

import likely
from likely._model.file import FORMAT_VERSION

FOLDER = Path(__file__).with_name("saved")
ROW = {"timestamp": "2025-03-06 03:00", "host": "web-01", "cpu_pct": 15.0, "net_mbps": 90.0}


def answers(model):
    if isinstance(model, likely.AnomalyDetector):
        odd = [{"cpu_pct": 60.0}, {"host": "new"}, {"net_mbps": None}]
        frames = [model.annotate([ROW, *(ROW | change for change in odd)])]
    else:
        frames = [
            model.recommend(["007", "nobody"], 5, where="in_stock"),
            model.recommend_for({"0401": 5, "0403": 2}, 5),
            model.similar_items("0401", 5),
            model.annotate([{"user": "007", "item": "0401"}]),
        ]
    return [row for frame in frames for row in json.loads(frame.write_json())]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.likely")), ids=lambda path: path.stem)
def test_a_model_saved_earlier_gives_the_answers_that_it_gave(path):
    earlier = json.loads(
        path.with_suffix(".json").read_text(encoding="utf-8"),
        parse_float=lambda text: pytest.approx(float(text), rel=1e-4),
    )
    assert answers(likely.load(path)) == earlier


def test_this_format_version_has_a_saved_model_of_each_kind():
    assert len(list(FOLDER.glob(f"*-{FORMAT_VERSION}.likely"))) == 2


def save_models():
    import polars as pl

    from likely.data.samples import sample_tables

    tables = sample_tables()
    history = tables["history.csv"].filter(pl.col("host").is_in(["web-01", "db-01"]))
    items = tables["items.csv"].head(40)
    ratings = (
        tables["ratings.csv"].join(items, on="item", how="semi").filter(pl.col("user") < "150")
    )
    models = {
        "anomaly": likely.AnomalyDetector(by="host", time="timestamp").fit(
            history.select(list(ROW)).head(600)
        ),
        "recommend": likely.Recommender().fit(ratings, items=items),
    }
    FOLDER.mkdir(exist_ok=True)
    for kind, model in models.items():
        model.save(path := FOLDER / f"{kind}-{FORMAT_VERSION}.likely")
        lines = ",\n".join(map(json.dumps, answers(model)))
        path.with_suffix(".json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")


if __name__ == "__main__":
    save_models()
