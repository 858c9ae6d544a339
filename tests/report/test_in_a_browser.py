"""Reports as Chromium shows them."""

import shutil
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import likely

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")

MARKUP = ['<img src="x.png">', "</text></svg><b>$a_{1$", "{{ 7 * 7 }} &amp; é"]
LONG_NAMES = [
    "主轴驱动端轴承振动加速度有效值" * 3,
    "Температура охлаждающей жидкости на выходе из теплообменника",
    "درجة حرارة سائل التبريد عند مخرج المبادل الحراري",
]
# Pairs of upright labels in one picture that overlap, and labels that leave their picture.
_CLASHES = """() => [...document.querySelectorAll("svg")].flatMap(svg => {
  const frame = svg.getBoundingClientRect(), slack = 2;
  const labels = [...svg.querySelectorAll("text")]
    .map(t => [t.textContent, t.getBoundingClientRect()]);
  const apart = (a, b) => a.right - slack < b.left || b.right - slack < a.left
    || a.bottom - 2 * slack < b.top || b.bottom - 2 * slack < a.top;
  const outside = b => b.left < frame.left - slack || b.right > frame.right + slack
    || b.top < frame.top - slack || b.bottom > frame.bottom + slack;
  return !frame.width ? [] : labels.flatMap(([text, box], k) => [
    ...(outside(box) ? [text] : []),
    ...labels.slice(0, k).filter(([, other]) => !apart(box, other)).map(([t]) => `${t} | ${text}`),
  ]);
})"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser):
    """Opens a report, and checks on a desktop and a phone what every report must do."""
    context = browser.new_context(offline=True)

    def open_report(path):
        page, said, asked = context.new_page(), [], []
        page.on("console", lambda message: said.append(message.text))
        page.on("pageerror", said.append)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        for width in (360, 1100):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(_CLASHES) == []
        assert said == []
        assert [url for url in asked if not url.startswith("data:")] == [path.as_uri()]
        assert path.stat().st_size < 3_000_000
        assert page.locator("svg").count() > 0
        assert page.locator("script, img, b, a").count() == 0
        return page

    yield open_report
    context.close()


@pytest.mark.parametrize(
    ("name", "verdict", "section"),
    [
        ("parts.html", "known anomalies", "How good it is"),
        ("ops.html", "incidents", "Each incident, up close"),
        ("shop.html", "better than the bestsellers", "Sample customers"),
    ],
)
def test_the_reports_of_the_demo(demo, opened, name, verdict, section):
    page = opened(demo / name)
    assert verdict in page.locator("p").first.inner_text()
    assert section in page.locator("h2").all_inner_texts()


@pytest.mark.parametrize("names", [MARKUP, LONG_NAMES], ids=["markup", "long"])
def test_names_of_columns_and_groups_stay_text(opened, tmp_path, names):
    cells = np.random.default_rng(0).normal(size=(900, 3)) * [1, 1e-9, 1e-3] + [0, 0, 1e9]
    cells[-1, 0] = 40
    times = [datetime(2025, 1, 1) + timedelta(minutes=k) for k in range(900)]
    groups = pl.Series(names[:2] * 450)
    table = pl.DataFrame(cells, schema=names).with_columns(t=pl.Series(times), g=groups)
    detector = likely.AnomalyDetector(by="g", time="t").fit(table[:800])
    likely.report(detector, table, tmp_path / "report.html")
    page = opened(tmp_path / "report.html")
    assert set(names) <= set(page.locator("h3").all_inner_texts())
    assert f"on g {names[1]} at" in page.locator(".verdict").inner_text()
    if names is MARKUP:
        assert set(names) <= set(page.locator("svg text").all_text_contents())


def test_titles_of_items_stay_text(opened, tmp_path):
    titles = [*MARKUP, "=SUM(1,2) mug", *LONG_NAMES, "_private", "a\x00b", "x" * 5_000_000]
    rows = [(f"<u>{k}", i) for k in range(40) for i in range(10) if i % 2 == k % 2 and i != k % 10]
    table = pl.DataFrame(rows, ["user", "item"], orient="row")
    recommender = likely.Recommender().fit(
        table, pl.DataFrame({"item": range(10), "title": titles})
    )
    likely.report(recommender, table, tmp_path / "report.html", ids=True)
    page = opened(tmp_path / "report.html")
    assert set(titles[:4]) <= set(page.locator("bdi").all_inner_texts())
    assert "Customer <u>" in page.locator(".customer h3").first.inner_text()


@pytest.mark.parametrize(("columns", "pictures"), [(1, 2), (200, 14)])
def test_one_column_and_many(opened, tmp_path, columns, pictures):
    rows = np.random.default_rng(0).normal(size=(600, columns))
    likely.report(likely.AnomalyDetector().fit(rows), rows, tmp_path / "report.html")
    assert opened(tmp_path / "report.html").locator("svg").count() == pictures
