"""Files in batches, and standard input as it arrives."""

import gzip
import os
import sys
import threading
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likely
from likely.data.batches import batches
from likely.data.cells.formats import TableFormat
from likely.data.live import is_live, live_answers
from likely.data.options import MAX_LINE_BYTES
from likely.data.table import as_table

FRAME = pl.DataFrame(
    {
        "name": ["plain", "two\nlines", 'a "quote"', "é, comma"] * 150,
        "size": np.arange(600) / 4,
    }
)
TEXT = FRAME.write_csv()


@pytest.mark.parametrize("size", [3000, 4099, 10**6])
@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        f"Export\n\n{TEXT}Total,1\n",
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("cp1252"),
        gzip.compress(TEXT.encode()),
        FRAME.write_ndjson(),
        None,
    ],
    ids=["csv", "title", "utf-16", "utf-16-be", "cp1252", "gzip", "json lines", "parquet"],
)
def test_batches_hold_the_rows_and_places_of_the_whole_file(content, size, saved):
    path = saved(content or b"")
    if content is None:
        FRAME.write_parquet(path)
    parts, whole = list(batches(path, size=size)), as_table(path)
    assert (len(parts) > 1) == (size < 10**6)
    assert_frame_equal(pl.concat([part.typed() for part in parts if part.height]), FRAME)
    places = [part.place(row) for part in parts for row in range(part.height)]
    assert places == [whole.place(row) for row in range(whole.height)]


def test_a_late_date_settles_the_order_of_day_and_month_for_the_first_batch(saved):
    path = saved("day,n\n" + "03/04/2025,1\n" * 500 + "13/04/2025,1\n")
    assert next(batches(path, size=1000)).times("day")[0] == datetime(2025, 4, 3)


def test_every_batch_is_read_as_the_whole_file_shows(saved):
    path = saved("kind;size\n" + "Big;1,5\n" * 200 + "BIG;1,234\n" * 500)
    last = [(b.labels("kind")[-1], b.numbers(["size"])[0, 0]) for b in batches(path, size=1000)]
    assert (last[0], last[-1]) == (("BIG", 1.5), ("BIG", 1.234))


def test_a_bad_line_late_in_a_file_is_named(saved):
    path = saved("a,b\n" + "1,2\n" * 2000 + "1,x\n")
    with pytest.raises(likely.LikelyError, match='line 2002: "x"'):
        for batch in batches(path, size=1000):
            batch.numbers(["b"])


def test_a_header_alone_gives_one_empty_batch(saved):
    assert [(b.columns, b.height) for b in batches(saved("a,b\n"))] == [(["a", "b"], 0)]


@pytest.fixture
def pipe(monkeypatch):
    """The end to write to, of a pipe that is this process's standard input."""
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as sender:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield sender


def sizes(table):
    return pl.DataFrame({"size": table.numbers(["size"])[:, 0]})


def send_all(pipe, data):
    def send():
        with pipe:
            view = memoryview(data)
            while view:
                view = view[pipe.write(view) :]

    threading.Thread(target=send, daemon=True).start()


@pytest.mark.parametrize(
    ("start", "line"),
    [
        ("name,size\n", "a,{}\n"),
        ("name,size\n", 'a 12" disk,{}\n'),
        ("", '{{"size": {}}}\n'),
        ("", '{{"cpu": {{"user": 1}}, "size": {}, "tags": [{{}}]}}\n'),
    ],
)
def test_each_line_is_answered_before_the_next_is_sent(start, line, pipe):
    assert is_live("-")
    pipe.write(start.encode())
    answers = live_answers(sizes)
    for size in range(3):
        pipe.write(line.format(size).encode())
        assert next(answers)["size"].to_list() == [size]
    pipe.close()
    assert list(answers) == []


def test_a_quoted_cell_may_pause_in_the_middle(pipe):
    pipe.write(b'name,size\n"two\n')
    threading.Timer(0.4, send_all, [pipe, b'lines",1\nb,2\n']).start()
    assert pl.concat(live_answers(sizes))["size"].to_list() == [1, 2]


def test_a_quote_that_never_closes_holds_back_no_row(pipe):
    pipe.write(b'name,size\n"Heroes,1\nb,2\n')
    assert next(live_answers(sizes))["size"].to_list() == [1, 2]


def test_a_bad_line_does_not_cut_a_cell_beside_it(pipe):
    send_all(pipe, b'name,size\na,x\n"1\n2\n3\n4",5\n')
    with pytest.warns(likely.LikelyWarning) as said:
        assert pl.concat(live_answers(sizes))["size"].to_list() == [5]
    assert len(said) == 1


def test_lines_without_a_header_take_the_names_seen_at_fit(pipe):
    send_all(pipe, b"a,1,\n")
    answers = live_answers(sizes, formats=TableFormat(["name", "size", "remark"]))
    assert next(answers)["size"].to_list() == [1]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"name,size\na,1\nb,two\nc,3\n", 'line 3: "two"'),
        (b"name,size\na,1\nb,2,2\nc,3\n", "line 3 has more cells"),
        (b'{"size": 1}\n{"size": \n{"size": 3}\n', "line 2 is not valid JSON"),
        (b'{"size": \n{"size": 1}\n{"size": 3}\n', "line 1 is not valid JSON"),
        (b"name,size\na,1\n" + b"x" * 3 * MAX_LINE_BYTES + b"\nc,3\n", "more than 4 MB"),
        (b"name,size\na,1\n" + b"x" * (MAX_LINE_BYTES + 9) + b"\nc,3\n", "more than 4 MB"),
    ],
    ids=range(6),
)
def test_a_bad_line_is_reported_and_the_stream_goes_on(data, said, pipe):
    send_all(pipe, data)
    with pytest.warns(likely.LikelyWarning, match=said):
        assert pl.concat(live_answers(sizes))["size"].to_list() == [1, 3]


def test_a_stream_of_another_format_is_read_whole(pipe):
    send_all(pipe, gzip.compress(TEXT.encode()))
    assert pl.concat(live_answers(sizes))["size"].equals(FRAME["size"])


@pytest.mark.filterwarnings("ignore::likely.LikelyWarning")
@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "is empty"), (b"a,b\n1,2\n", "no column size"), (b"n,size\n1,x\n", "No row could")],
)
def test_a_stream_with_no_usable_row_is_an_error(data, cause, pipe):
    send_all(pipe, data)
    with pytest.raises(likely.LikelyError, match=cause):
        list(live_answers(sizes))
