from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from matplotlib import dates, pyplot
from scipy import stats

from likely import AnomalyDetector, LikelyError, Recommender, plot, textbook

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    a, y = rng.normal(size=2000), np.arange(2000) < 40
    return pl.DataFrame({"a": a, "b": a + 0.3 * rng.normal(size=2000) + 1.5 * y, "y": y})


@pytest.fixture(scope="module")
def detector(table):
    return AnomalyDetector("multivariate").fit(table, "y")


def line(ax, label):
    (found,) = (drawn for drawn in ax.lines if drawn.get_label() == label)
    return np.array(found.get_xdata()), np.array(found.get_ydata())


def bars(ax, label):
    (found,) = (patch for patch in ax.patches if patch.get_label() == label)
    return found.get_data()[:2]


def test_histograms_show_the_fitted_gaussian_before_and_after_the_transform():
    values = np.random.default_rng(0).lognormal(1, 0.5, 3000)
    rows = pl.DataFrame({"wait": values})
    detector = AnomalyDetector("independent", transforms="log").fit(rows)
    before, after = plot.histograms(detector, rows)
    mean, deviation = np.log(values).mean(), np.log(values).std()
    for ax, law in (
        (before, stats.lognorm(deviation, scale=np.exp(mean))),
        (after, stats.norm(mean, deviation)),
    ):
        (x, heights), width = line(ax, "fitted"), np.diff(bars(ax, "rows")[1])[0]
        expected = 100 * (law.cdf(x + width / 2) - law.cdf(x - width / 2))
        assert heights == pytest.approx(expected, abs=0.02)
    assert (before.get_xlabel(), after.get_xlabel()) == ("wait", "log(wait)")


@pytest.mark.parametrize("by", [None, "kind"])
def test_the_default_density_follows_two_humps(by):
    rng = np.random.default_rng(0)
    kind, other = rng.integers(2, size=5000), rng.normal(size=5000)
    rows = pl.DataFrame({"a": other, "b": 8 * kind + other + rng.normal(size=5000) / 2})
    rows = rows.with_columns(kind=kind) if by else rows
    ax = plot.histogram(AnomalyDetector(by=by).fit(rows), rows, "b")
    heights, edges = bars(ax, "rows")
    curve = np.interp((edges[1:] + edges[:-1]) / 2, *line(ax, "fitted"))
    assert np.abs(curve - heights).sum() < 15  # of 200 for curves that share nothing


def test_no_histogram_is_one_block():
    row, sizes = np.arange(1000), np.random.default_rng(0).lognormal(0, 3, 1000)
    rows = pl.DataFrame({"jam": 1 * (row < 15), "bytes": sizes, "y": row < 20})
    jam, size = plot.histograms(AnomalyDetector("independent").fit(rows, "y"), rows)[:2]
    assert [[bar.get_height() for bar in kind] for kind in jam.containers] == [[100, 0], [25, 75]]
    heights = bars(size, "rows")[0]
    assert size.get_yscale() == "log" and size.get_ylim()[0] < heights[heights > 0].min()


@pytest.mark.parametrize("columns", [["a", "b"], ["b", "a"]])
def test_the_boundary_is_where_p_equals_epsilon(detector, table, columns):
    ax = plot.contours(detector, table, columns)
    boundary = pl.DataFrame(ax.collections[-1].get_paths()[0].vertices, schema=columns)
    log_p = textbook.multivariate_gaussian(
        boundary["a", "b"].to_numpy(), detector.mean_, detector.covariance_, log=True
    )
    assert log_p == pytest.approx(detector.offset_, abs=0.05)
    flagged = table.filter(detector.is_anomaly(table))[columns[0]]
    assert np.sort(line(ax, "flagged")[0]) == pytest.approx(flagged.sort().to_numpy())


def test_only_the_multivariate_side_flags_the_broken_relation(detector, table):
    sides = plot.gaussians(detector, table)
    x, y = line(sides[0], "flagged")
    assert (y - x > 1).sum() < 10
    x, y = line(sides[1], "flagged")
    assert (y - x > 1).sum() > 30


def test_a_wide_detector_shows_the_pair_with_the_anomalies(table):
    noise = pl.DataFrame(np.random.default_rng(1).normal(size=(2000, 6)))
    wide = noise.hstack(table)
    ax = plot.contours(AnomalyDetector().fit(wide, "y"), wide)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_the_surface_peaks_at_the_density_of_the_mean(detector, table):
    peak = textbook.multivariate_gaussian(detector.mean_, detector.mean_, detector.covariance_)
    assert plot.surface(detector, table).get_zlim()[1] == pytest.approx(peak[0], rel=0.02)


def test_scores_count_every_row_on_its_side_of_epsilon(detector, table):
    ax, found = plot.scores(detector, table), detector.evaluate(table, "y")
    for label, flagged in ("normal", "false_positives"), ("anomalies", "true_positives"):
        heights, edges = bars(ax, label)
        heights = np.floor(heights)
        assert heights[edges[1:] < detector.offset_ - 1e-9].sum() == found[flagged]
    assert heights.sum() == 40


def test_the_curves_cross_epsilon_at_the_measured_figures(detector, table):
    ax, found = plot.precision_recall(detector, table, table["y"]), detector.evaluate(table, "y")
    for label in ("precision", "recall", "F1"):
        x, y = line(ax, label)
        assert y[np.abs(x - detector.offset_).argmin()] == pytest.approx(found[label.lower()])


def test_a_long_timeline_keeps_the_worst_incident_and_the_range_of_its_reason():
    rng, step = np.random.default_rng(0), np.arange(12_000)
    times = [datetime(2025, 1, 1) + timedelta(minutes=5 * (k // 2)) for k in range(12_000)]
    rows = pl.DataFrame({"t": times, "host": ["p", "q"] * 6000})
    rows = rows.with_columns(a=rng.normal(size=12_000), b=rng.normal(size=12_000) + 50 * (step % 2))
    detector = AnomalyDetector(by="host", time="t", false_alarms=1e-6).fit(rows)
    faulty = rows.with_columns(pl.col("b") + 20 * (step == 7001))
    ax = plot.timeline(detector, faulty)
    assert (ax.get_title("right"), ax.get_ylabel()) == ("q", "b")
    when, values = line(ax, "unusual")
    assert (when.tolist(), values.tolist()) == ([dates.date2num(times[7001])], [faulty["b"][7001]])
    x, y = ax.collections[0].get_paths()[0].vertices.T
    low, high = np.unique(y[x == when[0]])
    assert detector.incidents(faulty)["reason"][0].endswith(f"expected {low:.0f} to {high:.0f}")
    assert len(x) < 5000


def test_pictures_go_on_the_axes_given(detector, table):
    for draw in (plot.contours, plot.scores, plot.precision_recall, plot.timeline):
        ax = pyplot.subplots()[1]
        assert draw(detector, table, ax=ax) is ax
        assert ax.has_data()


def test_a_name_that_looks_like_mathematics_is_text(table):
    name = r"$\nonsense{ and $"
    rows = table.select(pl.col("a").alias(name), "b")
    detector = AnomalyDetector().fit(rows)
    for ax in (plot.histogram(detector, rows, name), plot.contours(detector, rows, [name, "b"])):
        ax.figure.canvas.draw()
        assert ax.get_xlabel() == name
    plot.surface(detector, rows).figure.canvas.draw()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda d, t: plot.histogram(d, t, "c"), "no measurement c. Choose from a or b"),
        (lambda d, t: plot.contours(d, t, ["a"]), "two different columns"),
        (lambda d, t: plot.contours(d, t, model="other"), "independent or multivariate"),
        (lambda d, t: plot.precision_recall(d, t.drop("y")), "labelled as anomalies"),
        (lambda d, t: plot.surface(d, t, ax=pyplot.subplots()[1]), "3d"),
        (lambda d, t: plot.gaussians(d, t, axes=pyplot.subplots()[1]), "needs 2 axes"),
        (lambda d, t: plot.timeline(d, t, group="p"), "no groups"),
        (lambda d, t: plot.scores(Recommender(), t), "not a Recommender"),
        (lambda d, t: plot.scores(AnomalyDetector(), t), "not fitted"),
    ],
)
def test_a_picture_that_cannot_be_drawn_says_why(detector, table, draw, message):
    with pytest.raises(LikelyError, match=message):
        draw(detector, table)
