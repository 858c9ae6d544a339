"""Saves a small model of every kind, with questions and its answers, for one format version.

Run it once when a format version is released: python -m tests.model.saved_models
"""

import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import likely
from likely._model.file import FORMAT_VERSION

FOLDER = Path(__file__).with_name("saved")


def records(frame):
    return json.loads(frame.write_json())


def answer(model, method, arguments, options):
    result = getattr(model, method)(*arguments, **options)
    if isinstance(result, np.ndarray):
        result = pl.DataFrame({method: result})
    return records(result)


def _detector_case(detector, rows, later):
    asked = [[method, [records(rows)], {}] for method in ("annotate", "explain", "score_samples")]
    return detector, asked, records(later)


def _detectors(tables):
    make = likely.AnomalyDetector
    labelled = tables["parts.csv"].drop("length_mm")
    labelled = pl.concat([labelled.head(400), labelled.filter(result="fail").tail(24)])
    parts = labelled.filter(result="pass").drop("result")
    later = tables["new_parts.csv"].drop("length_mm").head(40)
    usual = parts.row(0, named=True)
    changes = [{}, {"hardness_hrc": 52.0}, {"roughness_um": 1.5}, {"mass_g": None}, {"line": "C"}]
    rows = pl.DataFrame([usual | change for change in changes])
    features = {
        "mass_per_mm": "mass_g / diameter_mm",
        "on_a": "case when line = 'A' then 1 else 0 end",
    }
    for name, detector in {
        "default": make().fit(parts),
        "labelled": make().fit(labelled, "result"),
        "supervised": make("supervised").fit(labelled, "result"),
        "independent": make("independent", transforms={"roughness_um": "log"}).fit(parts),
        "multivariate": make("multivariate").fit(labelled, "result"),
        "features": make(features=features).fit(parts),
        "updated": make().fit(parts.head(300)).update(parts.tail(90), half_life=500),
    }.items():
        yield name, _detector_case(detector, rows, later)

    def of_two_hosts(table):
        return table.filter(pl.col("host").is_in(["web-01", "db-01"])).select(list(usual))

    usual = {"timestamp": "2025-03-06 03:00", "host": "web-01", "cpu_pct": 15.0, "net_mbps": 90.0}
    fleet = of_two_hosts(tables["history.csv"])
    fleet, later = fleet.head(600), fleet.slice(600, 40)
    changes = [{}, {"cpu_pct": 60.0}, {"host": "new"}, {"net_mbps": None}]
    rows = pl.DataFrame([usual | change for change in changes])
    by_time = {"by": "host", "time": "timestamp"}
    zoned = fleet.with_columns(pl.col("timestamp").dt.replace_time_zone("Europe/Berlin"))
    yield "by", _detector_case(make(by="host").fit(fleet), rows, later)
    yield "by-time", _detector_case(make(**by_time, false_alarms="1/day").fit(fleet), rows, later)
    yield "zoned", _detector_case(make(**by_time).fit(zoned), rows, later)
    yield "textbook-by", _detector_case(make("multivariate", **by_time).fit(fleet), rows, later)

    def long(table):
        return table.unpivot(index=["timestamp", "host"], variable_name="metric")

    detector = make(**by_time, metric="metric").fit(long(fleet))
    yield "metric", _detector_case(detector, long(rows[1]), long(later))


def _recommenders(tables):
    items = tables["items.csv"].head(40)
    users = pl.DataFrame({"user": [f"{number:03}" for number in range(1, 160)]}).with_columns(
        region=pl.Series(["north", "south", "west"] * 53)
    )
    for data in ("ratings", "purchases"):
        events = tables[f"{data}.csv"].join(items, on="item", how="semi", maintain_order="left")
        events = events.filter(pl.col("user") < "150")
        events, later = events.head(-30), events.tail(30)
        user = events["user"][0]
        visitor = {"0401": 5, "0403": 2} if data == "ratings" else ["0401", "0403"]
        asked = [
            ["recommend", [[user, "155", "nobody"], 5], {"where": "in_stock"}],
            ["recommend", [user, 5], {"repeat": True}],
            ["recommend_for", [visitor, 5], {}],
            ["similar_items", ["0401", 5], {}],
            ["annotate", [[{"user": user, "item": "0401"}]], {}],
        ]
        of_ratings = ["gradient", "content"] if data == "ratings" else []
        for model in ["auto", "als", "popular", *of_ratings]:
            factors = 4 if model in ("als", "gradient") else None
            fitted = likely.Recommender(model, factors=factors).fit(events, items, users)
            yield f"{data}-{model}", (fitted, asked, records(later))
        fitted = likely.Recommender().fit(events.head(-40), items).update(events.tail(40))
        yield f"{data}-updated", (fitted, asked, records(later))


def save_models():
    from likely.cli.demo_data import sample_tables

    tables, folder = sample_tables(), FOLDER / str(FORMAT_VERSION)
    folder.mkdir(parents=True, exist_ok=True)
    for job, cases in {"anomaly": _detectors(tables), "recommend": _recommenders(tables)}.items():
        for name, (model, asked, later) in cases:
            model.save(path := folder / f"{job}-{name}.likely")
            model = likely.load(path)
            questions = [[*question, answer(model, *question)] for question in asked]
            case = json.dumps({"questions": questions, "later": later})
            path.with_suffix(".json").write_text(case + "\n", encoding="utf-8")
            model.update(later)


if __name__ == "__main__":
    warnings.simplefilter("ignore", likely.LikelyWarning)
    save_models()
