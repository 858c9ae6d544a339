import re

import numpy as np
import polars as pl
import pytest

from likely import AnomalyDetector, LikelyError
from likely.anomaly.advice import quick_advice
from likely.anomaly.classifier import boosting
from likely.anomaly.survey import survey_of
from likely.errors import spell_options_as_flags

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    """Each piece of advice takes several fits, and what is tested here is how they are compared."""
    monkeypatch.setitem(boosting._SETTINGS, "max_iter", 15)
    monkeypatch.setitem(boosting._SETTINGS, "learning_rate", 0.4)


def normal_table(rows=2000, columns=4, seed=0):
    cells = np.random.default_rng(seed).normal(size=(rows, columns))
    return pl.DataFrame(cells, schema=[f"x{j + 1}" for j in range(columns)])


def broken_relation(relation, seed=0, rows=4000):
    """`load` follows `traffic [Mb]`, but in the anomalies it is 30% higher."""
    rng = np.random.default_rng(seed)
    table, y = normal_table(rows, 6, seed).select((pl.all() * 0.6).exp()), np.arange(rows) < 100
    load = relation(table["x1"]) * np.exp(0.05 * rng.normal(size=rows)) * np.where(y, 1.3, 1)
    return table.with_columns(load=load, y=y).rename({"x1": "traffic [Mb]"})


def pieces(detector, table, y=None):
    return {topic: (text, option) for topic, text, option in detector.advise(table, y).rows()}


def arguments(option):
    return eval(f"dict({option})")


@pytest.mark.parametrize(
    ("model", "relation", "expression", "gain"),
    [
        ("independent", lambda x: x, r'load / "traffic \[Mb\]"|"traffic \[Mb\]" / load', 0.1),
        ("auto", lambda x: x**2, r'power\("traffic \[Mb\]", 2\) / load', 0.05),
    ],
)
def test_the_proposed_feature_is_the_broken_relation_and_helps_on_new_rows(
    model, relation, expression, gain
):
    table, fresh = broken_relation(relation), broken_relation(relation, seed=1)
    plain = AnomalyDetector(model).fit(table, "y")
    given = arguments(pieces(plain, table)["features"][1])
    assert re.fullmatch(expression, next(iter(given["features"].values())))
    better = AnomalyDetector(model, **given).fit(table, "y")
    assert better.score(fresh, "y") > plain.score(fresh, "y") + gain


@pytest.mark.parametrize("seed", range(6))
def test_shuffled_labels_get_no_feature_and_no_other_model(seed):
    table = broken_relation(lambda x: x, seed, rows=[400, 2000][seed % 2])
    table = table.with_columns(pl.col("y").shuffle(seed))
    found = pieces(AnomalyDetector().fit(table, "y"), table)
    assert not {"features", "giveaway"} & found.keys()
    assert found["supervised"][1] is None


def test_options_keep_what_the_detector_has_already():
    table = broken_relation(lambda x: x).with_columns(twice=2 * pl.col("x2"))
    options = {"features": {"sum": "x3 + x4"}, "ignore": "x5", "transforms": {"x6": "sqrt"}}
    found = pieces(AnomalyDetector("independent", **options).fit(table, "y"), table)
    assert arguments(found["features"][1])["features"]["sum"] == "x3 + x4"
    assert arguments(found["transform"][1])["transforms"]["x6"] == "sqrt"
    assert arguments(found["redundant"][1])["ignore"][0] == "x5"


@pytest.mark.parametrize(("model", "advised"), [("auto", None), ("supervised", "model='auto'")])
def test_the_default_is_advised_where_it_learns_the_labels_as_well(model, advised):
    table = normal_table(1500).with_columns(y=pl.col("x1") + pl.col("x2") > 2.2)
    text, option = pieces(AnomalyDetector(model).fit(table, "y"), table)["supervised"]
    assert option == advised
    assert min(map(float, re.search(r"(\d\.\d\d) against (\d\.\d\d)", text).groups())) > 0.85


def test_a_model_without_labels_is_told_that_they_would_help():
    table = normal_table(1500).with_columns(y=pl.col("x1") + pl.col("x2") > 2.2)
    detector = AnomalyDetector().fit(table.filter(~pl.col("y")).drop("y"))
    text, _ = pieces(detector, table, "y")["labels"]
    better, worse = map(float, re.search(r"(\d\.\d\d) against (\d\.\d\d)", text).groups())
    assert better > 0.85 > worse


def test_the_textbook_model_in_use_is_not_advised():
    assert (
        pieces(AnomalyDetector("independent").fit(normal_table()), normal_table())["model"][1]
        is None
    )


def test_misses_are_counted_and_described_and_the_option_catches_more():
    y = np.arange(2000) < 60
    table = normal_table(seed=1).with_columns(x3=pl.col("x3") + 3.2 * y)
    detector = AnomalyDetector().fit(normal_table())
    text, option = pieces(detector, table, y)["misses"]
    missed = (y & ~detector.is_anomaly(table)).sum()
    assert text.startswith(f"Missed {missed} of 60 anomalies.")
    assert re.findall(r"(?:higher|lower) x\d", text) == ["higher x3"]
    looser = AnomalyDetector(**arguments(option)).fit(normal_table())
    promised = int(re.search(r"catch (\d+) more", text)[1])
    assert (y & looser.is_anomaly(table)).sum() - (60 - missed) == pytest.approx(promised, abs=2)


def test_a_column_that_raises_only_false_alarms_is_named():
    row = np.arange(2000)
    y, noisy = row < 30, row >= 1980
    table = normal_table(seed=1).with_columns(x1=pl.col("x1") + 9 * y, x4=pl.col("x4") + 9 * noisy)
    text, option = pieces(AnomalyDetector().fit(normal_table()), table, y)["false alarms"]
    assert "higher x4" in text
    assert option == "ignore=['x4']"


def test_columns_that_give_the_label_away_are_named_and_a_good_sensor_is_not():
    row = np.arange(2000)
    y = row < 60
    table = normal_table().with_columns(
        x1=pl.col("x1") + 4 * y,
        cause=np.where(y, "worn", "none"),
        refund=np.where(row < 30, row + 1.5, 0),
        x5=normal_table(seed=2)["x1"],
        night_shift=(row % 200 == 199) * 1,
        y=y,
    )
    option = pieces(AnomalyDetector().fit(table, "y"), table)["giveaway"][1]
    assert option == "ignore=['cause', 'refund']"


def test_anomalies_that_are_far_away_in_every_column_are_no_giveaway():
    y = np.arange(2000) < 60
    rows = normal_table().to_numpy() + 12 * y[:, None]
    assert "giveaway" not in pieces(AnomalyDetector().fit(rows, y), rows, y)


def test_the_causes_of_failure_in_ai4i_give_the_label_away(shared):
    path = shared / "data/tables/ai4i2020.csv"
    detector = AnomalyDetector().fit(path, "Machine failure")
    option = "ignore=['TWF', 'HDF', 'PWF', 'OSF']"
    assert pieces(detector, path)["giveaway"][1] == option
    assert option in detector.summary()


def test_transforms_redundancy_and_covariance_need_no_labels():
    table = normal_table().with_columns(x1=pl.col("x1").exp(), x5=pl.col("x2") + pl.col("x3"))
    found = pieces(AnomalyDetector("independent").fit(table), table)
    assert found["transform"][1] == "transforms={'x1': 'log'}"
    assert "x5 = x2 + x3" in found["redundant"][0]
    assert found["redundant"][1] == "ignore=['x5']"
    assert found["model"][1] == "model='multivariate'"


def test_few_rows_call_for_independent_gaussians():
    table = normal_table(60, 20).with_columns(x2=pl.col("x1") + 0.1 * pl.col("x2"))
    found = pieces(AnomalyDetector("multivariate").fit(table), table)
    assert found["model"][1] == "model='independent'"


def test_outliers_in_the_table_do_not_call_for_a_transform():
    table = normal_table(500, seed=1).with_columns(pl.col("x1") + 12 * (np.arange(500) < 8))
    assert "transform" not in pieces(AnomalyDetector("independent").fit(normal_table()), table)


def test_the_summary_advises_only_where_a_change_is_worth_it():
    skewed = normal_table().with_columns(pl.col("x1").exp())
    for kind, table in [("independent", normal_table()), ("auto", skewed)]:
        assert quick_advice(AnomalyDetector(kind).fit(table)._fitted) == []
    assert "transforms={'x1': 'log'}" in AnomalyDetector("independent").fit(skewed).summary()


def test_options_are_flags_on_the_command_line():
    table = normal_table().with_columns(pl.col("x1").exp(), pl.col("x2").exp() - 1)
    spell_options_as_flags()
    try:
        option = pieces(AnomalyDetector().fit(table), table)["transform"][1]
    finally:
        spell_options_as_flags(False)
    assert "--transform x1=log" in option
    assert "--transform x2=log:1" in option


def test_an_empty_table_gets_a_clear_error():
    with pytest.raises(LikelyError, match="no row that can be scored"):
        AnomalyDetector().fit(normal_table()).advise(normal_table().clear())


def test_a_long_file_of_several_batches_is_surveyed_as_whole_rows(fleet, tmp_path, monkeypatch):
    wide = fleet(0, days=3, hosts=("web-1", "web-2"))
    long = wide.unpivot(index=["timestamp", "host"], variable_name="metric")
    long.write_csv(tmp_path / "long.csv")
    detector = AnomalyDetector(by="host", time="timestamp", metric="metric").fit(long)
    monkeypatch.setattr("likely.data.batches.BATCH_BYTES", 20_000)
    survey = survey_of(detector._fitted, tmp_path / "long.csv", None, detector._settings())
    assert survey.normal.total == wide.height
    assert not np.isnan(survey.normal.observations.numbers).any()
