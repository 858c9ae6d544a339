"""Which cells made the classifier flag a row: those without which its log odds would fall most."""

from dataclasses import dataclass

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely.anomaly.classifier.classifier import Classifier
from likely.anomaly.classifier.inputs import Cells
from likely.anomaly.model import AnomalyModel

_USUAL_RARITY = 0.3  # that of the median normal row
_LEAST_RELIEF, _LEAST_SHARE = 1.0, 0.4  # of a further cell: in log odds, and beside the first's


@dataclass
class Usual:
    """What each telling column would hold in an ordinary row: rows x telling columns."""

    numbers: Floats
    standard: Floats


def _with_usual(
    classifier: Classifier, cells: Cells, usual: Usual, dense: Ints, place: int
) -> Cells:
    column, count = classifier.telling[place], classifier.encoder.measurements
    trial = Cells(*(part.copy() for part in vars(cells).values()))
    if column >= count:
        levels = classifier.encoder.categories[column - count]
        trial.codes[:, column - count] = levels.usual_code
    else:
        trial.numbers[:, column] = usual.numbers[:, place]
        trial.standard[:, column] = usual.standard[:, place]
        trial.z[:, np.flatnonzero(dense == column)] = usual.standard[:, [place]]
    return trial


def blamed_by_classifier(
    model: AnomalyModel, cells: Cells, usual: Usual, dense: Ints, most: int
) -> tuple[Ints, Flags]:
    """Rows x ranks of places among the telling columns, or -1.

    And the rows for which a cell counts more than how rare the whole row is. The density explains
    the others better.
    """
    classifier = model.classifier
    assert classifier is not None
    places = range(len(classifier.telling))
    trials = [cells, Cells(**vars(cells) | {"rarity": np.minimum(cells.rarity, _USUAL_RARITY)})]
    trials += [_with_usual(classifier, cells, usual, dense, place) for place in places]
    stacked = Cells(*map(np.concatenate, zip(*(vars(t).values() for t in trials), strict=True)))
    own, calm, *others = classifier.log_odds(model.density, stacked).reshape(len(trials), -1)
    reliefs = own[:, None] - np.column_stack(others)
    order = np.argsort(-reliefs, axis=1, kind="stable")[:, :most]
    reliefs = np.take_along_axis(reliefs, order, 1)
    counts = reliefs >= np.maximum(_LEAST_RELIEF, _LEAST_SHARE * reliefs[:, :1])
    counts[:, 0] = True
    return np.where(counts, order, -1), reliefs[:, 0] > np.maximum(own - calm, 0)
