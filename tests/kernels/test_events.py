"""The kernels of the event log, against NumPy."""

import numpy as np

from likely._kernels.ranker.events import EVENT, by_item


def test_histories_of_any_length_are_ordered_by_item_and_then_by_time():
    lengths = [0, 1, 7, 127, 128, 129, 700]
    events = np.zeros(sum(lengths), EVENT)
    events["item"] = np.random.default_rng(0).integers(60, size=len(events))
    users = np.repeat(np.arange(len(lengths)), lengths)
    places = by_item(np.cumsum([0, *lengths]), events)
    assert places.tolist() == np.lexsort((events["item"], users)).tolist()
