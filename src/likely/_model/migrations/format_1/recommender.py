"""A recommender of format 1, which kept pairs of a user and an item where format 2 keeps events."""

import numpy as np

from likely._arrays import Ints
from likely._kernels.ranker.events import EVENT, HAD, NO_STEPS, Records
from likely._model.migrations.format_1.origin import upgrade_origin
from likely._model.records import Stored, stored_in


def _as_events(pairs: Stored, users: Ints) -> Records:
    fields = pairs.fields
    events = np.zeros(len(fields["items"]), EVENT)
    events["user"] = np.repeat(users, np.diff(fields["indptr"]))
    events["item"], events["value"], events["effect"] = fields["items"], fields["values"], HAD
    if fields["times"] is not None:
        events["time"] = fields["times"]
    return events


def _upgrade_history(model: Stored) -> None:
    """The row of a user whom updates had changed replaced the fit's."""
    old = model.fields["history"].fields
    users = np.arange(len(old["fitted"].fields["indptr"]) - 1)
    fitted = _as_events(old["fitted"], users)
    later = _as_events(old["changed"], old["changed_users"])
    runs = fitted[~np.isin(fitted["user"], old["changed_users"])], later, later[:0]
    history = {
        "scale": model.fields.pop("scale"),
        "words": tuple(run.view(np.int64).reshape(-1, EVENT.itemsize // 8) for run in runs),
        "size": sum(map(len, runs)),
    }
    now = max(int(run["time"].max(initial=0)) for run in runs)
    timeline = {"steps": NO_STEPS, "has_carts": False, "span": 0.0, "dated": False, "now": now}
    model.fields |= {
        "history": Stored("recommend.history", history),
        "timeline": Stored("recommend.timeline", timeline),
        "fitted_users": len(users),
        "fitted_pairs": len(fitted),
    }


def upgrade_recommender(model: Stored) -> None:
    upgrade_origin(model)
    _upgrade_history(model)
    model.rename(catalogue="item_attributes", people="user_attributes")
    for factors in stored_in(model, "recommend.factors"):
        factors.rename(doubt="noise_sd")
    for blend in stored_in(model, "recommend.blend"):
        del blend.fields["share"], blend.fields["likeness"]  # they are in its weights already
