import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

import likely
from likely.data.formats.text.encoding import plain_text
from likely.data.formats.text.lines import line_reader
from likely.data.options import Reading
from likely.data.table import as_table

PIECES = [*'ab1.,;\t "\n\r{}[]:#-/é\0', "\n", "2025-01-02", "Total", "NA", '{"a":', "sep="]


def sheet_of(text):
    data = plain_text(text.encode(), "text", None)[0]
    reader = line_reader(data, "text", Reading())
    return reader.parse(reader.piece(data))


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_is_read_or_refused_and_never_crashes(text):
    try:
        sheet = sheet_of(text)
        typed = as_table(sheet.frame).typed()
    except likely.LikelyError:
        return
    assert not typed.width or typed.height == len(sheet.lines)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.text('ab,;\t"\n é', min_size=1).map("x{}x".format), min_size=2, max_size=8),
    st.sampled_from(",;\t"),
)
def test_cells_survive_as_the_csv_module_wrote_them(cells, separator):
    rows = [[number, cell, 0.5] for number, cell in enumerate(cells)]
    csv.writer(file := io.StringIO(), delimiter=separator).writerows(
        [["id", "text", "size"], *rows]
    )
    text = file.getvalue()
    assert sheet_of(text).frame["text"].to_list() == cells
