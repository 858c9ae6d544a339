"""A row of untidy text gets one answer: alone, in any batch, as a dict, in a stream, over HTTP."""

import csv
import io
import json
import os
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import likely
from likely.data.batches import batches
from likely.data.live import live_answers

pytestmark = pytest.mark.filterwarnings("ignore::likely.LikelyWarning")

HISTORY, LATER = 700, 14
START = datetime(2025, 3, 3, tzinfo=UTC)
ANSWER = ["anomaly_score", "is_anomaly", "reason"]
TIMES = [
    lambda t: t.astimezone(ZoneInfo("Europe/Berlin")).isoformat(),
    lambda t: t.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat(" "),
    lambda t: t.strftime("%d/%m/%Y %H:%M"),
    lambda t: t.strftime("%m/%d/%y %I:%M %p"),
    lambda t: str(int((t - START).total_seconds()) // 40),  # later rows look like spreadsheet days
    lambda t: str(int(t.timestamp() * 1000)),
]
FEATURES = {
    "at_night": "case when shift = 'N' then gauge else 0 end",
    "per_order": "memory / orders",
    "when_open": "case when open then load else 0 end",
}


def untidy_rows(seed):
    """As dicts of text; and the file's separator. Each seed has its own conventions."""
    random = np.random.default_rng(seed)
    has_commas = seed % 2 == 1
    marks = str.maketrans(".,", ",.") if has_commas else {}

    def some(usual, *odd):
        return str(random.choice(odd)) if random.random() < 0.12 else usual

    rows = []
    for number in range(HISTORY + LATER):
        moment = START + timedelta(hours=number + 3 * max(0, number - HISTORY))
        load = 40 + 10 * np.sin(moment.hour / 24 * 2 * np.pi) + random.normal()
        load += 30 * (number > HISTORY and number % 5 == 0)
        memory = random.normal(1000, 60)
        size = f"{memory:.0f} MiB" if memory < 1024 else f"{memory / 1024:.2f} GiB"
        is_later = number >= HISTORY
        rows.append(
            {
                "time": TIMES[seed % len(TIMES)](moment),
                "host": some(f"web-{number % 2}", "WEB-0", " web-1"),
                "gauge": f"{random.normal(22, 0.05):.3f}".translate(marks),
                "orders": f"{int(random.normal(1000, 90)):,}".translate(marks),
                "load": some(f"{load:.1f}%".translate(marks), "unavailable", "n/a", "", "Warmup"),
                "memory": size.translate(marks),
                "shift": "NDE"[number % 3],
                "open": some("yes", "No", "TRUE"),
                "grade": some("good", "NA", "Good ", *["AS", "US", "odd", "ODD"] * is_later),
                "bins": some("3", "4,5", "4.5", "7"),
                **({"remark": some("", "1,5", "2.25", "13/13/2025")} if is_later else {}),
            }
        )
    return rows, ";" if has_commas else ","


def as_csv(rows, separator):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=separator, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def answers(frames):
    rows = [row for frame in frames for row in pl.DataFrame(frame).select(ANSWER).rows()]
    return [(pytest.approx(score, rel=1e-9), *rest) for score, *rest in rows]


def streamed(detector, header, lines):
    """Each line is answered before the next is sent."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe, os.fdopen(writing, "wb", buffering=0) as sender:
        stream = live_answers(detector.annotate, formats=detector._fitted.schema.formats, pipe=pipe)
        for number, line in enumerate(lines):
            sender.write(f"{'' if number else header}{line}\n".encode())
            yield next(stream)
        sender.close()
        assert list(stream) == []


@pytest.mark.parametrize("seed", range(len(TIMES)))
def test_a_row_gets_one_answer_whatever_is_beside_it_and_however_it_comes(
    seed, tmp_path, in_process
):
    rows, separator = untidy_rows(seed)
    history, later = rows[:HISTORY], rows[HISTORY:]

    def file_of(rows):
        (path := tmp_path / "table.csv").write_text(as_csv(rows, separator), encoding="utf-8")
        return path

    features = FEATURES | ({"hour": "extract(hour from time)"} if seed < 4 else {})
    options = {"by": "host", "time": "time", "ignore": "bins", "features": features}
    likely.AnomalyDetector(**options).fit(file_of(history)).save(tmp_path / "model.likely")
    detector = likely.load(tmp_path / "model.likely")

    whole = detector.annotate(file_of(later))
    expected = whole.select(ANSWER).rows()
    assert 0 < whole["is_anomaly"].sum() < LATER
    assert whole["gauge"].is_between(21, 23).all()
    assert whole["orders"].is_between(500, 1500).all()

    assert answers(detector.annotate(file_of([row])) for row in later) == expected
    assert answers(map(detector.annotate, later)) == expected
    assert answers([detector.annotate(later)]) == expected
    assert answers([detector.annotate(pl.DataFrame(later))]) == expected
    order = np.random.default_rng(seed).permutation(LATER)
    parts = [[later[row] for row in part] for part in np.split(order, [2, 5])]
    assert answers(detector.annotate(file_of(part)) for part in parts) == [
        expected[row] for row in order
    ]
    among_many = file_of([row | {"remark": ""} for row in history] + later)
    in_batches = batches(among_many, formats=detector._fitted.schema.formats, size=25_000)
    assert answers(map(detector.annotate, in_batches))[HISTORY:] == expected

    header, *lines = as_csv(later, separator).splitlines()
    assert answers(streamed(detector, f"{header}\n", lines)) == expected
    assert answers(streamed(detector, "", map(json.dumps, later))) == expected

    with in_process(tmp_path / "model.likely") as client:

        def ask(**request):
            reply = client.post("/models/model/score", **request)
            assert reply.status_code == 200, reply.text
            return [{name: row[name] for name in ANSWER} for row in reply.json()["rows"]]

        assert answers(ask(json={"rows": [row]}) for row in later) == expected
        assert answers([ask(json={"rows": later})]) == expected
        assert answers([ask(content=as_csv(later, separator))]) == expected
