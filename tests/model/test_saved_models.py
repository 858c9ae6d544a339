"""Models that a released version saved must still load, answer as they did, and take updates."""

import json

import pytest

import likely
from tests.model.saved_models import FOLDER, answer

pytestmark = [
    pytest.mark.filterwarnings("ignore::likely.LikelyWarning"),
    pytest.mark.parametrize(
        "path",
        sorted(FOLDER.glob("*/*.likely")),
        ids=lambda path: f"{path.parent.name}-{path.stem}",
    ),
]


def case_of(path):
    return json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))


def near(value):
    return pytest.approx(value, rel=1e-4, abs=1e-6) if isinstance(value, float) else value


def was_a_fault(method, arguments, place, column):
    """The score of a level never seen was the threshold's, whatever its rarity."""
    is_score = (method, column) in [("annotate", "anomaly_score"), ("score_samples",) * 2]
    return is_score and arguments[0][place].get("line") == "C"


def assert_answers_as_saved(model, path):
    for *question, earlier in case_of(path)["questions"]:
        rows = answer(model, *question)
        assert len(rows) == len(earlier), question[0]
        for place, (row, saved) in enumerate(zip(rows, earlier, strict=True)):
            for column, value in saved.items():  # a later version may add columns
                if not was_a_fault(*question[:2], place, column):
                    assert row[column] == near(value), (question[0], column)


def test_a_model_saved_earlier_gives_the_answers_that_it_gave(path):
    model = likely.load(path)
    assert_answers_as_saved(model, path)
    assert model.summary()


def test_it_gives_them_after_a_save_in_the_present_format(path, tmp_path):
    likely.load(path).save(tmp_path / "again.likely")
    assert_answers_as_saved(likely.load(tmp_path / "again.likely"), path)


def test_it_learns_from_an_update(path, tmp_path):
    case, model = case_of(path), likely.load(path)
    before = model.summary()
    model.update(case["later"]).save(tmp_path / "updated.likely")
    updated = likely.load(tmp_path / "updated.likely")
    assert updated.summary() != before
    for *question, earlier in case["questions"]:
        rows = answer(updated, *question)
        assert rows == answer(model, *question)
        if question[0] != "explain":
            assert len(rows) == len(earlier)
