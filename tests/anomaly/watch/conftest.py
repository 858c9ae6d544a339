import copy

import pytest

from likely import AnomalyDetector


@pytest.fixture(scope="session")
def _fitted(fleet):
    detector = AnomalyDetector(by="host", time="timestamp", false_alarms="0.2/week", n_jobs=1)
    assert detector.fit(fleet(0)).step_ == 600
    return detector


@pytest.fixture
def watching(_fitted):
    """Makes a detector that has seen two weeks of the fleet, and nothing since."""
    return lambda: copy.deepcopy(_fitted)
