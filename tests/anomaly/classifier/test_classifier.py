"""The detector with enough labels for trees."""

import copy
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import likely
from likely import AnomalyDetector

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")


def welds(seed, rows=2500):
    """A weld fails if it is hot and slow, or from supplier C with no check. Few are outliers."""
    rng = np.random.default_rng(seed)
    heat, speed, gap = rng.normal([[500], [30], [2]], [[20], [4], [0.1]], (3, rows))
    supplier, unchecked = rng.choice(list("ABCD"), rows), rng.random(rows) < 0.08
    check = pl.Series(np.where(unchecked, np.nan, rng.normal(size=rows)), nan_to_null=True)
    failed = ((heat > 518) & (speed < 27)) | (unchecked & (supplier == "C"))
    cells = {"heat": heat, "speed": speed, "gap": gap, "check": check, "supplier": supplier}
    return pl.DataFrame(cells | {"failed": failed})


def weld(**cells):
    usual = {"heat": 500.0, "speed": 30.0, "gap": 2.0, "check": 0.0, "supplier": "A"}
    return pl.DataFrame([usual | cells], schema_overrides={"check": pl.Float64})


@pytest.fixture(scope="module")
def taught():
    return AnomalyDetector(transforms={"heat": "log"}).fit(welds(0), "failed")


def test_the_held_out_figures_hold_on_new_rows(taught):
    found = taught.evaluate(welds(1, 10_000), "failed")
    assert found["f1"] > 0.93
    assert taught.evaluation_["f1"] == pytest.approx(found["f1"], abs=0.05)


def test_reasons_name_the_cells_of_the_rule_in_the_users_units(taught):
    hot, unchecked = taught.annotate(
        pl.concat([weld(heat=530.0, speed=25.0), weld(check=None, supplier="C")])
    )["reason"]
    found = sorted(re.findall(r"(\w+) (\d+) is (\w+), as in labelled .*?usually ([\d.]+)", hot))
    assert [words[:3] for words in found] == [("heat", "530", "high"), ("speed", "25", "low")]
    assert [float(words[3]) for words in found] == pytest.approx([500, 30], abs=2)
    assert sorted(unchecked.split("; ")) == [
        "check is blank, as in labelled anomalies",
        'supplier is "C", as in labelled anomalies',
    ]


@pytest.mark.parametrize(
    ("cells", "column"), [({"gap": 3.0}, "gap"), ({"supplier": "Z"}, "supplier")]
)
def test_a_kind_of_fault_that_no_label_has_shown_is_flagged_and_said_to_be_new(
    taught, cells, column
):
    rows = taught.annotate(pl.concat([weld(heat=530.0, speed=25.0), weld(**cells), weld()]))
    assert rows["is_anomaly"].to_list() == [True, True, False]
    assert rows["reason_column"][1] == column
    assert ["new kind" in (note or "") for note in rows["note"]] == [False, True, False]


def test_the_command_says_which_part_raised_the_flags(taught, tmp_path, likely_command):
    taught.save(tmp_path / "m.likely")
    rows = [weld(heat=530.0, speed=25.0), weld(check=None, supplier="C"), weld(gap=3.0), weld()]
    pl.concat(rows).write_csv(tmp_path / "new.csv")
    said = likely_command("anomaly", "score", "m.likely", "new.csv").stderr
    assert "Flagged 3 of 4 rows. The trees flagged 2, and the density alone 1" in said


def test_the_anomaly_score_still_says_how_rare_a_row_is(taught):
    normal = welds(2, 20_000).filter(~pl.col("failed"))
    scores = taught.anomaly_score(normal)
    for rarity in (1, 2):
        assert 0.5 < np.mean(scores > rarity) * 10**rarity < 1.5


def test_a_row_scores_alike_alone_and_in_a_batch(taught):
    rows = welds(3, 9000)
    scores = taught.anomaly_score(rows)
    assert [taught.anomaly_score(rows[k])[0] for k in range(0, 9000, 450)] == scores[::450].tolist()


def test_a_saved_model_scores_alike_without_scikit_learn(taught, tmp_path):
    taught.save(tmp_path / "m.likely")
    (rows := welds(4, 50)).write_parquet(tmp_path / "new.parquet")
    code = (
        "import sys, likely; found = likely.load('m.likely').annotate('new.parquet'); "
        "print(found['anomaly_score'].to_list(), 'sklearn' in sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert said.strip() == f"{taught.anomaly_score(rows).tolist()} False"


def test_the_number_of_threads_and_the_order_of_rows_change_nothing(taught):
    shuffled = welds(0).sample(fraction=1, shuffle=True, seed=0)
    again = AnomalyDetector(transforms={"heat": "log"}, n_jobs=1).fit(shuffled, "failed")
    assert again.anomaly_score(welds(1)) == pytest.approx(taught.anomaly_score(welds(1)), abs=1e-3)


def test_updates_keep_what_the_labels_taught_and_the_guard(taught):
    updated = copy.copy(taught)
    for seed in (5, 6):
        updated.update(welds(seed).drop("failed"))
    assert updated.evaluate(welds(1), "failed")["f1"] > 0.92
    assert updated.is_anomaly(weld(gap=3.0)).all()


def test_tuning_learns_the_labels_and_a_second_tuning_replaces_them():
    history, first = welds(0), welds(1)
    detector = AnomalyDetector().fit(history.filter(~pl.col("failed")).drop("failed"))
    assert detector.tune(first, "failed").score(welds(2), "failed") > 0.95
    detector.tune(first.with_columns(failed=pl.col("gap") < 1.85), "failed")
    rows = pl.concat([weld(gap=1.8), weld(heat=525.0, speed=26.0)])
    assert detector.is_anomaly(rows).tolist() == [True, False]


def test_plain_outliers_need_no_trees():
    rows, odd = np.random.default_rng(0).normal(size=(1000, 3)), np.arange(1000) % 25 == 0
    assert "trees" not in AnomalyDetector().fit(rows + 9 * odd[:, None], odd).summary()


def test_incidents_that_have_nothing_in_common_are_not_reported_as_learnable():
    """Each has its own ordinary values, and holds them. Trees could only learn them by heart."""
    rng = np.random.default_rng(0)
    rows, odd = rng.normal(size=(3000, 6)), np.arange(3000) % 150 >= 135
    rows[odd] = np.repeat(rng.normal(size=(20, 6)), 15, axis=0) + rng.normal(size=(300, 6)) / 50
    found = AnomalyDetector("supervised").fit(rows, odd).evaluation_
    assert found["average_precision"] < 0.35


def test_drift_does_not_pass_for_a_sign_of_anomalies():
    rng, steps = np.random.default_rng(0), np.arange(3000)
    times = np.datetime64("2025-01-01", "us") + steps * np.timedelta64(1, "m")
    rows = pl.DataFrame({"t": times, "a": steps / 300 + rng.normal(size=3000)})
    found = AnomalyDetector("supervised", time="t").fit(rows, rng.random(3000) < 0.05).evaluation_
    assert found["roc_auc"] < 0.58


@pytest.mark.parametrize("kind", ["few distinct rows", "many levels"])
def test_random_labels_are_not_learned_through(kind):
    rng = np.random.default_rng(0)
    cells = {"a": rng.integers(4, size=3000), "b": rng.integers(3, size=3000)}
    if kind == "many levels":
        cells["shop"] = [f"s{k}" for k in rng.integers(150, size=3000)]
    found = AnomalyDetector("supervised").fit(pl.DataFrame(cells), rng.random(3000) < 0.05)
    assert found.evaluation_["roc_auc"] < 0.58


@pytest.mark.parametrize("model", ["auto", "supervised"])
@pytest.mark.parametrize("faults", [1, 2, 3])
def test_a_few_labels_are_enough_to_fit_save_and_flag(model, faults, tmp_path):
    rows, odd = np.random.default_rng(0).normal(size=(300, 2)), np.arange(300) % 100 == 50
    odd[100 * faults :] = False
    rows[odd, 0] += 8
    AnomalyDetector(model).fit(rows, odd).save(tmp_path / "m.likely")
    flags = likely.load(tmp_path / "m.likely").is_anomaly(np.array([[9.0, 0], [0, 0]]))
    assert flags.tolist() == [True, False]


@pytest.mark.parametrize("kind", ["TWF", "HDF", "PWF", "OSF"])
def test_labels_of_other_failures_do_not_hide_one_of_ai4i(shared, kind):
    table = pl.read_csv(shared / "data/tables/ai4i2020.csv")
    known, odd = table.filter(pl.col(kind) == 0), "Machine failure"
    rows, labels = known[:, 3:8].to_numpy(), known[odd].to_numpy() > 0
    order = np.random.default_rng(0).permutation(len(rows))[:5000]
    rows, labels, unseen = rows[order], labels[order], table.filter(pl.col(kind) == 1)[:, 3:8]
    taught, plain = AnomalyDetector().fit(rows, labels), AnomalyDetector().fit(rows[~labels])
    assert taught.evaluation_["average_precision"] > 0.6
    flags, plain_flags = (d.is_anomaly(unseen.to_numpy()) for d in (taught, plain))
    assert (plain_flags & ~flags).sum() <= 2
    assert flags.mean() > (0.3 if kind == "PWF" else 0)
