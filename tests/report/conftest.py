import html
import re

import pytest

import likely


@pytest.fixture
def text_of(tmp_path):
    def write(model, table, **options):
        likely.report(model, table, tmp_path / "report.html", **options)
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        words = re.sub(r"(?s)<(style|svg).*?</\1>|<[^>]*>", " ", page)
        return " ".join(html.unescape(words).split())

    return write
