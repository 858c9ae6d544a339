"""A model file whose checksum is right but whose arrays do not fit together is refused."""

import numpy as np
import pytest

import likely
from benchmarks.recommend_data import made_up
from likely import LikelyError, Recommender
from likely._model import file


@pytest.mark.parametrize(("name", "ratings"), [("auto", True), ("auto", False), ("als", False)])
@pytest.mark.filterwarnings("ignore::likely.LikelyWarning")
def test_any_array_that_is_cut_retyped_or_points_outside_is_refused(
    name, ratings, catalogue, people, tmp_path, monkeypatch
):
    rows = made_up(3000, 240, ratings=ratings, per_user=10).with_columns(time=1_700_000_000)
    model = Recommender(name, iterations=2).fit(rows, catalogue, people)
    model.update(rows.head(9).with_columns(item=250))
    path, flatten, saved = tmp_path / "m.likely", file.flatten, {}

    def save(change):
        def changing(content, arrays):
            tree = flatten(content, arrays)
            change(arrays)
            return tree

        monkeypatch.setattr(file, "flatten", changing)
        model.save(path)

    save(saved.update)
    assert len(saved) > 20
    for key, array in saved.items():
        harms = [array[:-1], np.zeros_like(array, np.float16)] if array.size else []
        if array.size and array.dtype == np.int32:
            harms += [np.full_like(array, 10**6), np.full_like(array, -2)]
        for harmed in harms:
            save(lambda arrays: arrays.update({key: harmed}))  # noqa: B023
            with pytest.raises(LikelyError, match="damaged"):
                likely.load(path)
