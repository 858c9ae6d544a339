import pytest

import likely
from tests.model.saved_models import FOLDER
from tests.model.test_saved_models import case_of


@pytest.mark.parametrize("name", ["by-time", "zoned", "textbook-by"])
def test_a_detector_of_format_1_watches_quietly_and_finds_a_fault(name):
    path = FOLDER / "1" / f"anomaly-{name}.likely"
    detector, (*usual, last) = likely.load(path), case_of(path)["later"]
    assert detector.watch(usual).is_empty()
    events = detector.watch([last | {"cpu_pct": 99.0}], now=last["timestamp"])
    assert events.select("event", "group", "column").rows() == [("open", last["host"], "cpu_pct")]
