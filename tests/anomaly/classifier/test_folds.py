import numpy as np
import polars as pl
import pytest

from likely.anomaly.classifier.folds import folds_of
from likely.anomaly.columns.observations import Observations


def incidents_on_hosts(rng, hosts, steps=1500):
    """For each step and host: the number of its incident, or -1. Labels flicker within one."""
    incident = np.full((steps, hosts), -1)
    for number, start in enumerate(rng.choice(np.arange(1, steps // 60), 9, replace=False) * 60):
        struck = slice(None) if number == 0 else rng.integers(hosts)
        incident[start : start + rng.integers(1, 45), struck] = number
        incident[start + 1 : start + 45 : 4] = -1
    return incident.ravel()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("hosts", "timed"), [(1, False), (1, True), (4, True)])
def test_an_incident_lies_in_one_fold(seed, hosts, timed):
    rng = np.random.default_rng(seed)
    incident = incidents_on_hosts(rng, hosts)
    place, labels = np.arange(len(incident), dtype=float), incident >= 0
    times = np.tile(place // hosts * 60, (2, 1)).T if timed else None
    groups = pl.Series((place % hosts).astype(str)) if hosts > 1 else None
    rows = Observations(np.zeros((len(place), 1)), [], groups, times, place)
    order = rng.permutation(len(place))
    found = folds_of(rows.take(order), labels[order], rng.random(len(place)), follow=False)
    fold = found.fold[np.argsort(order)]
    assert found.incidents == 9
    assert all(len(set(fold[incident == number])) == 1 for number in range(9))
    assert set(fold[labels]) == set(fold[~labels]) == {0, 1, 2, 3}


@pytest.mark.parametrize("is_sorted", [False, True])
def test_scattered_anomalies_and_a_file_sorted_by_label_are_dealt_out_evenly(is_sorted):
    rng = np.random.default_rng(0)
    labels, scores = np.arange(1000) >= 920, rng.normal(size=1000)
    positions = np.arange(1000.0) if is_sorted else rng.permutation(np.arange(1000.0))
    rows = Observations(np.zeros((1000, 1)), [], positions=positions)
    found = folds_of(rows, labels, scores, follow=is_sorted)
    assert np.bincount(found.fold[labels]).tolist() == [20] * 4
    assert found.incidents == 80
