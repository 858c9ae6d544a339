"""Awkward inputs at the defaults. T is a history, F is fresh, and S has x2 at 8 deviations."""

import json

import numpy as np
import polars as pl
import pytest
from polars import col

from likely import AnomalyDetector, LikelyError, LikelyWarning, load

pytestmark = pytest.mark.filterwarnings("error")


def row(*values):
    return pl.DataFrame({f"x{j + 1}": [float(value)] for j, value in enumerate(values)})


S = row(0, 8, 0, 0, 0)
MOST_FLAGGED = 0.006  # 12 rows of F: the budget is 2, and T is too short to place it closely


@pytest.fixture(params=[0, 10])
def tables(request, normal_table):
    return normal_table(request.param), normal_table(request.param + 1)


def first_reason(detector, table):
    answer = detector.annotate(table).row(0, named=True)
    assert answer["is_anomaly"]
    return answer["reason_column"]


def assert_works(detector, fresh, strange=S, most=MOST_FLAGGED):
    assert detector.is_anomaly(fresh).mean() <= most
    assert np.isfinite(detector.anomaly_score(fresh)).all()
    assert first_reason(detector, strange) == "x2"


def fitted_and_working(tables, *recipe):
    history, fresh, strange = (table.with_columns(*recipe) for table in (*tables, S))
    detector = AnomalyDetector().fit(history)
    assert_works(detector, fresh, strange)
    return detector, fresh


def with_cell(table, column, rows, change):
    values = table[column].to_numpy().copy()
    values[rows] = change(values[rows])
    return table.with_columns(pl.Series(column, values))


def test_clean_rows_are_not_flagged_by_quota(tables):
    detector, fresh = fitted_and_working(tables)
    assert detector.is_anomaly(fresh).mean() < 0.005


def test_a_thousand_columns(normal_table):
    with pytest.warns(LikelyWarning, match="few rows"):
        detector = AnomalyDetector().fit(normal_table(0, columns=1000))
    fresh = with_cell(normal_table(1, columns=1000), "x8", [0], lambda _: 30)
    scores = detector.score_samples(fresh)
    assert np.isfinite(scores).all() and len(np.unique(scores)) > 1900
    assert detector.is_anomaly(fresh).mean() <= MOST_FLAGGED
    assert first_reason(detector, fresh[:1]) == "x8"


def test_change_in_a_constant_column(tables):
    detector, _ = fitted_and_working(tables, pl.lit(5.0).alias("x1"))
    assert detector.annotate(row(6, 0, 0, 0, 0))["reason"][0] == "x1 6, expected 5"


def test_history_of_one_repeated_row():
    detector = AnomalyDetector().fit(pl.concat([row(1, 1, 1, 1, 1)] * 100))
    assert not detector.is_anomaly(row(1, 1, 1, 1, 1))[0]
    assert first_reason(detector, row(1, 2, 1, 1, 1)) == "x2"


def test_copied_column(tables):
    fitted_and_working(tables, col("x1").alias("x6"))


def test_broken_sum(tables):
    detector, _ = fitted_and_working(tables, (col("x4") + col("x5")).alias("x3"))
    assert first_reason(detector, row(0, 0, 0.5, 0, 0)) in ("x3", "x4", "x5")


@pytest.mark.parametrize("seed", range(5))
def test_fewer_rows_than_columns(normal_table, seed):
    with pytest.warns(LikelyWarning, match="few rows"):
        detector = AnomalyDetector().fit(normal_table(seed, 20, 50))
    fresh = normal_table(seed + 10, columns=50)
    assert detector.is_anomaly(fresh[:1] + 10)[0]
    assert detector.is_anomaly(fresh).mean() <= 0.1


def test_huge_offset(tables):
    plain, fresh = fitted_and_working(tables)
    shifted, shifted_fresh = fitted_and_working(tables, pl.all() / 1000 + 1e9)
    assert (plain.is_anomaly(fresh) != shifted.is_anomaly(shifted_fresh)).sum() <= 5


@pytest.mark.parametrize(
    "recipe", [(col("x1") * 1e6, col("x2") * 1e-6), (col("x1") * 1.8 + 32, col("x3") * 1000)]
)
def test_change_of_unit(tables, recipe):
    plain, changed = (
        d.annotate(f) for d, f in (fitted_and_working(tables, *r) for r in ((), recipe))
    )
    assert plain["is_anomaly", "reason_column"].equals(changed["is_anomaly", "reason_column"])


def test_a_blank_in_every_row_and_an_empty_column(tables):
    history, fresh = tables
    cells = history.to_numpy().copy()
    cells[np.arange(2000), np.random.default_rng(5).integers(5, size=2000)] = np.nan
    history = pl.DataFrame(cells, history.columns).with_columns(x6=pl.lit(None, pl.Float64))
    with pytest.warns(LikelyWarning, match="x6"):
        detector = AnomalyDetector().fit(history)
    assert_works(detector, fresh, most=0.01)  # no row of the history was as complete as these


def test_blank_column_is_left_out_of_the_score_and_not_filled(tables):
    history, fresh = (t.with_columns(x1=col("x3") + 0.1 * col("x1")) for t in tables)
    detector, blank = AnomalyDetector().fit(history), pl.lit(None, pl.Float64).alias("x1")
    assert_works(detector, fresh.with_columns(blank), S.with_columns(blank))
    assert "x1" not in detector.explain(fresh.with_columns(blank, col("x4") * 3))["column"]


def test_blank_row_and_infinite_cell(tables):
    detector = AnomalyDetector().fit(tables[0])
    answer = detector.annotate(pl.concat([row(*[np.nan] * 5), row(0, 0, 0, np.inf, 0)]))
    assert answer["is_anomaly"].to_list() == [False, True]
    assert "not scored" in answer["note"][0] and answer["anomaly_score"][0] is None
    assert answer["reason_column"][1] == "x4" and np.isfinite(answer["anomaly_score"][1])


def test_json_output_stays_valid_with_an_infinite_cell(tables, tmp_path, likely_command):
    AnomalyDetector().fit(tables[0]).save(tmp_path / "m.likely")
    row(0, 0, 0, np.inf, 0).write_parquet(tmp_path / "f.parquet")
    done = likely_command("anomaly", "score", "m.likely", "f.parquet", "--format", "json")
    assert json.loads(done.stdout, parse_constant=pytest.fail)[0]["reason_column"] == "x4"


def test_infinite_cell_in_the_history(tables):
    with pytest.warns(LikelyWarning, match="1 infinite cell in x2"):
        detector = AnomalyDetector().fit(with_cell(tables[0], "x2", [7], lambda _: np.inf))
    assert_works(detector, tables[1])


def test_wild_cell_does_not_blind_its_column(tables):
    history = with_cell(tables[0], "x2", [7], lambda _: 1e12)
    detector = AnomalyDetector().fit(history)
    assert_works(detector, tables[1])
    assert detector.is_anomaly(history)[7]


@pytest.mark.parametrize("rows", [0, 1])
def test_too_few_rows(normal_table, tmp_path, rows):
    normal_table(0)[:rows].write_csv(tmp_path / "few.csv")
    for table in normal_table(0)[:rows], tmp_path / "few.csv":
        with pytest.raises(LikelyError, match="at least 5 rows"):
            AnomalyDetector().fit(table)


def test_columns_are_matched_by_name(tables):
    detector, fresh = fitted_and_working(tables)
    reordered = fresh[fresh.columns[::-1]].with_columns(note=pl.lit("checked"))
    assert np.array_equal(detector.anomaly_score(reordered), detector.anomaly_score(fresh))
    for table in reordered, reordered.to_pandas():
        answer = detector.annotate(table)
        assert set(answer["input_note"]) == {"checked"}
        assert list(detector.annotate(answer).columns) == list(answer.columns)


def test_missing_column_is_an_error_for_a_table_and_a_blank_for_a_record(tables):
    detector, fresh = fitted_and_working(tables)
    with pytest.raises(LikelyError, match="no column x3"):
        detector.annotate(fresh.drop("x3"))
    answer = detector.annotate(S.drop("x3").to_dicts())
    assert answer["anomaly_score"][0] == detector.anomaly_score(S.with_columns(x3=np.nan))[0]
    assert "lacks x3" in answer["note"][0]


@pytest.mark.parametrize("bend", [pl.all(), pl.all().exp()])
def test_answer_does_not_depend_on_the_batch(tables, tmp_path, likely_command, bend):
    history, fresh, strange = (table.with_columns(bend) for table in (*tables, S))
    detector = AnomalyDetector().fit(history)
    alone = detector.annotate(strange).row(0)
    assert detector.annotate(pl.concat([fresh, strange])).row(-1) == alone
    assert detector.annotate(pl.concat([strange] * 500)).unique().rows() == [alone]
    detector.save(tmp_path / "m.likely")
    line = json.dumps(strange.row(0, named=True))
    done = likely_command("anomaly", "score", "m.likely", "-", "--format", "jsonl", input=line)
    assert tuple(json.loads(done.stdout).values())[5:] == alone[5:]


def test_equal_rows_get_equal_flags_in_any_order():
    values = np.repeat([0.0, 1, 9], [80, 10, 10])
    answers = set()
    for seed in range(4):
        table = pl.DataFrame({"x": np.random.default_rng(seed).permutation(values)})
        detector = AnomalyDetector(false_alarms=0.05).fit(table)
        answers.add(tuple(detector.annotate(table)["x", "is_anomaly"].unique().sort("x").rows()))
    assert answers == {((0, False), (1, False), (9, False))}
    assert "0% is flagged" in detector.summary()


def test_validation_rows_without_an_anomaly_keep_the_threshold(tables):
    detector, fresh = fitted_and_working(tables)
    before = detector.offset_
    with pytest.warns(LikelyWarning, match="No row is labelled as an anomaly"):
        detector.tune(fresh, np.zeros(len(fresh)))
    assert detector.offset_ == before


def test_unseen_and_blank_category(tables):
    kinds = pl.Series("kind", np.random.default_rng(2).choice(["a", "b"], 2000))
    detector = AnomalyDetector().fit(tables[0].with_columns(kinds))
    later = pl.concat([row(0, 0, 0, 0, 0)] * 2 + [S]).with_columns(
        kind=pl.Series(["c", None, None])
    )
    answer = detector.annotate(later)
    assert answer["reason_column"].to_list() == ["kind", None, "x2"]
    assert answer["reason"][0].startswith('kind "c" was never seen')
    assert answer["anomaly_score"][1] < 1


def test_new_host_is_scored_by_a_fallback(tables):
    history = tables[0].with_columns(host=pl.Series(["p", "q"] * 1000))
    detector, new = AnomalyDetector(by="host").fit(history), pl.lit("r").alias("host")
    assert_works(detector, tables[1].with_columns(new), S.with_columns(new))
    assert (
        detector.annotate(S.with_columns(new))["note"][0] == "host r is new: scored by a fallback"
    )


def test_saved_model_gives_the_same_answers(tables, tmp_path):
    detector, fresh = fitted_and_working(tables)
    detector.save(tmp_path / "m.likely")
    again, rows = load(tmp_path / "m.likely"), pl.concat([fresh, S])
    assert again.annotate(rows).equals(detector.annotate(rows))
    assert again.summary() == detector.summary()


def test_a_few_past_faults_are_counted_and_flagged_again(tables):
    detector = AnomalyDetector().fit(with_cell(tables[0], "x2", range(5), lambda x: x + 8))
    assert_works(detector, tables[1])
    assert "5 rows far from all others: likely past faults" in detector.summary()


def test_a_larger_group_apart_is_described_listed_and_can_be_left_out(tables):
    history = with_cell(tables[0], "x2", range(0, 2000, 16), lambda x: x / 2 + 8)
    detector = AnomalyDetector().fit(history)
    listed = detector.rows_apart(history).drop("group_apart")
    assert listed.equals(history.filter(col("x2") > 5)) and len(listed) == 125
    assert f"{len(listed)} rows with x2 from" in detector.summary()
    assert "counts as normal" in detector.summary() and "leave_out=1" in detector.summary()
    assert_works(AnomalyDetector(leave_out=1).fit(history), tables[1])


def test_a_small_group_apart_is_a_repeated_fault_until_it_is_accepted(tables):
    history = with_cell(tables[0], "x2", range(0, 2000, 50), lambda x: x + 8)
    detector = AnomalyDetector().fit(history)
    assert_works(detector, tables[1])
    assert "Rows like them are flagged" in detector.summary() and "accept=1" in detector.summary()
    seen, new = detector.annotate(pl.concat([S, S * 5]))["reason"]
    assert "seen before, in 40 rows" in seen and "accept=1" in seen and "seen before" not in new
    assert detector.update(pl.concat([tables[1], S])).is_anomaly(S)[0]
    accepting = AnomalyDetector(accept=1).fit(history)
    assert not accepting.is_anomaly(S)[0] and not accepting.update(tables[1]).is_anomaly(S)[0]


@pytest.mark.parametrize("seed", range(3))
def test_slow_wander_is_quiet(seed):
    from scipy.signal import lfilter

    rows = lfilter([1], [1, -0.99], np.random.default_rng(seed).normal(size=(22_000, 5)), axis=0)
    assert AnomalyDetector().fit(rows[:20_000]).is_anomaly(rows[20_000:]).mean() <= 0.02


def test_fifty_random_categories(tables):
    rng = np.random.default_rng(3)
    history, fresh = (
        t.with_columns(lot=pl.Series([f"k{k}" for k in rng.integers(50, size=2000)]))
        for t in tables
    )
    assert_works(AnomalyDetector().fit(history), fresh, S.with_columns(lot=pl.lit("k7")))
