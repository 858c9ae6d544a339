"""What reports say, against what the estimators answer."""

import html
import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import likely
from likely import AnomalyDetector, LikelyError, Recommender
from likely.anomaly.inspection import findings_in
from likely.data.batches import batches

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("likely.data.batches.BATCH_BYTES", 20_000)


def parts(seed, rows=2000):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.008
    cells = {"a": rng.normal(size=rows) + 4.5 * y, "b": rng.normal(size=rows)}
    return pl.DataFrame(cells | {"result": np.where(y, "fail", "pass")})


def test_new_labelled_rows_are_judged_as_evaluate_judges_them(text_of):
    detector, fresh = AnomalyDetector().fit(parts(0), "result"), parts(1)
    found, text = detector.evaluate(fresh, "result"), text_of(detector, fresh)
    assert f"{detector.is_anomaly(fresh).sum()} of 2,000 rows are flagged" in text
    assert (
        f"flagged: {found['true_positives']} of {(fresh['result'] == 'fail').sum()} known" in text
    )
    assert f"the detector caught {found['recall']:.0%} of the anomalies" in text
    assert f"F1 {found['f1']:.2f}" in text
    assert detector.annotate(fresh).sort("anomaly_score")["reason"][-1].split(";")[0] in text


def test_the_history_is_judged_by_held_out_figures(text_of):
    detector = AnomalyDetector().fit(parts(0), "result")
    text, found = text_of(detector, parts(0)[:1500]), detector.evaluation_
    assert f"had not seen, it caught {found['recall']:.0%} of" in text
    assert "This table, which the model has seen" in text


def test_the_verdicts_counts_add_up_and_its_words_are_plain(text_of):
    table = parts(0, 1000).with_columns(result=pl.col("a") - pl.col("b") > 2.6)
    detector = AnomalyDetector("supervised").fit(table, "result")
    table = table.with_columns(pl.when(pl.int_range(1000) >= 200).then("result"))
    flags, labels = pl.Series(detector.is_anomaly(table)), table["result"]
    text = text_of(detector, table)
    found = re.search(r"(\d+) of 1,000 .*?: (\d+) of (\d+) .*?(\d+) false .*?(\d+) without", text)
    counts = flags, flags & labels, labels, flags & ~labels, flags & labels.is_null()
    assert [*map(int, found.groups())] == [part.sum() for part in counts]
    assert "model='supervised'" not in text


def test_each_kind_of_fault_is_among_the_examples(text_of, tmp_path):
    detector, row = AnomalyDetector().fit(parts(0).select("a", "b")), np.arange(2000)
    table = parts(1).select(
        pl.col("a") + 40 * (row < 30) - 20 * (row == 40), pl.col("b") + 9 * (row == 50)
    )
    text = text_of(detector, table)
    assert {"row 40", "row 50"} <= set(re.findall(r"row \d+", text))
    assert "For all of them, run detector.annotate(table)" in text
    assert "ε" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_blank_label_column_is_no_labels(text_of):
    detector = AnomalyDetector().fit(parts(0), "result")
    assert "The worst is row" in text_of(detector, parts(1).with_columns(result=None))


def test_a_giveaway_is_said_before_the_rows(text_of):
    table = parts(0).with_columns(scrapped=(pl.col("result") == "fail") * pl.col("a"))
    text = text_of(AnomalyDetector().fit(table, "result"), table)
    assert text.index("scrapped gives the label away") < text.index("Reason")


def test_a_file_in_batches_gives_the_findings_of_the_whole(tmp_path, small_batches):
    detector, table = AnomalyDetector().fit(parts(0), "result"), parts(1, 30_000)
    table.write_csv(tmp_path / "parts.csv")
    whole, pieced = (
        findings_in(detector, source, None) for source in (table, tmp_path / "parts.csv")
    )
    assert pieced.evaluation == whole.evaluation == detector.evaluate(table, "result")
    assert [row.reason for row in pieced.worst] == [row.reason for row in whole.worst]
    assert pieced.worst[0].name == f"line {detector.anomaly_score(table).argmax() + 2}"
    assert np.array_equal(pieced._survey.normal.keys, whole._survey.normal.keys)
    assert len(pieced._survey.normal.keys) <= 10_000


def test_an_incident_that_spans_batches_counts_once(tmp_path, small_batches):
    times = [datetime(2025, 1, 1) + timedelta(minutes=k // 2) for k in range(3000)]
    table = parts(0, 3000).select("b", t=pl.Series(times), host=pl.Series(["p", "q"] * 1500))
    detector = AnomalyDetector(by="host", time="t", false_alarms=1e-7).fit(table)
    faulty = (pl.col("host") == "q") & pl.int_range(3000).is_between(300, 599)
    table.with_columns(pl.col("b") + 30 * faulty).write_csv(path := tmp_path / "today.csv")
    found = findings_in(detector, path, None)
    (incident,), (line,) = found.review.chronicle.incidents, detector.incidents(path).to_dicts()
    assert (incident.reason, line["rows"]) == (line["reason"], pytest.approx(150, abs=3))
    assert found.review.timelines[0][1].when[[0, -1]] == pytest.approx(
        [incident.start - 150 * 60, incident.end + 150 * 60], abs=400
    )
    assert 300 < next(batches(path)).height < 599


def test_the_page_does_not_show_the_folder_of_the_table(text_of, tmp_path):
    parts(1).write_csv(tmp_path / "parts.csv")
    text = text_of(AnomalyDetector().fit(parts(0), "result"), tmp_path / "parts.csv")
    assert "parts.csv" in text
    assert tmp_path.name not in text


def test_a_recommender_is_tested_only_on_what_it_has_not_learned(text_of, demo):
    train, held_out = likely.split(demo / "ratings.csv")
    recommender = Recommender("als").fit(train)
    rate = f"In a test, {recommender.evaluate(held_out)['hit_rate']:.1%} of"
    assert rate in text_of(recommender, held_out)
    assert "have not been tested" in text_of(recommender, None)
    text = text_of(Recommender("als").fit(demo / "ratings.csv"), demo / "ratings.csv")
    found = Recommender("als").fit(demo / "ratings.csv", evaluate=True).evaluation_
    assert f"In a test, {found['hit_rate']:.1%} of" in text
    assert "A trial model" in text


def test_a_shops_report_shows_the_future_and_carts_and_names_no_customer(text_of, demo):
    orders = pl.read_csv(demo / "orders.csv", infer_schema=False)
    orders = orders.with_columns(pl.col("user") + "@example.org")
    text = text_of(Recommender().fit(orders, evaluate=True), None)
    for words in ("Customer A", "on the future", "Own most bought", "Buy again", "Sample carts"):
        assert words in text
    assert "@example.org" not in text
    assert "Postage" not in text


def test_a_report_names_what_is_rising_and_the_real_cut_for_a_like(text_of):
    rng = np.random.default_rng(0)
    day, item = rng.integers(100, size=4000), rng.integers(30, size=4000)
    item[(day > 85) & (item < 8)] = 0
    rows = pl.DataFrame(
        {
            "user": rng.integers(2000, size=4000),
            "item": [f"film-{number}" for number in item],
            "rating": [4.0] * 9 + [3.5] * 3991,  # the mean is just over 3.5
            "date": pl.Series(day + 19_000).cast(pl.Date),
        }
    ).unique(["user", "item"], maintain_order=True)
    text = text_of(Recommender("popular").fit(rows), None)
    assert "4 or more counts as a like" in text
    rising = text[text.index("What is rising") : text.index("Sample customers")]
    assert rising.count("film-") == rising.count("film-0") == 1


def test_a_failed_report_leaves_the_files_as_they_were(tmp_path):
    detector, table, page = AnomalyDetector().fit(parts(0)), tmp_path / "t.csv", tmp_path / "p.html"
    parts(1).write_csv(table)
    page.write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, message in [
        ((detector, parts(1).drop("a"), page), "column a"),
        ((detector, table, table), "would replace the table"),
        ((detector, table, tmp_path / "none" / "p.html"), "folder does not exist"),
        (("ops.likely", table, page), "likely.load"),
        ((AnomalyDetector(), table, page), "not fitted"),
    ]:
        with pytest.raises(LikelyError, match=message):
            likely.report(*arguments)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_notebook_shows_the_summary_as_text():
    detector = AnomalyDetector().fit(parts(0).rename({"a": "<b>"}), "result")
    assert html.escape(detector.summary()) in detector._repr_html_()
