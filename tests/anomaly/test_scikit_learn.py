import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from likely import AnomalyDetector

pytestmark = pytest.mark.filterwarnings("ignore")


class Unlabelled(AnomalyDetector):
    """The checks pass class numbers as y, which an outlier detector is expected to ignore."""

    def fit(self, table, y=None):
        return super().fit(table)


@parametrize_with_checks(
    [Unlabelled(false_alarms=0.1), Unlabelled("multivariate", false_alarms=0.1)],
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipeline_clone_pickle_and_grid_search():
    rng = np.random.default_rng(0)
    rows, odd = rng.normal(size=(900, 2)) @ [[1, 1], [0, 0.1]], np.arange(900) % 30 == 0
    rows[odd, 1] += 1
    pipeline = make_pipeline(StandardScaler(), AnomalyDetector())
    grid = {"anomalydetector__model": ["independent", "multivariate"]}
    search = GridSearchCV(clone(pipeline), grid, cv=3, error_score="raise").fit(rows, odd)
    assert search.best_params_ == {"anomalydetector__model": "multivariate"}
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(rows) == -1, odd)


def test_a_search_scores_every_fold_when_the_anomalies_come_last():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(300, 2)), np.arange(300) >= 290
    rows[labels] += 9
    detector = AnomalyDetector("independent")
    assert cross_val_score(detector, rows, labels, cv=3).round(1).tolist() == [1, 1, 1]
    normal = rows[~labels]
    entropy = np.log(2 * np.pi * np.e)
    assert cross_val_score(detector, normal, cv=3).mean() == pytest.approx(-entropy, abs=0.15)


def test_the_error_of_an_unfitted_detector_can_be_pickled():
    with pytest.raises(NotFittedError) as raised:
        AnomalyDetector().predict([[1.0]])
    copied = pickle.loads(pickle.dumps(raised.value))
    assert (type(copied), str(copied)) == (raised.type, str(raised.value))
