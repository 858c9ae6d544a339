"""A detector of format 1."""

from typing import Any

from likely._model.records import Stored, stored_in

_RENAMED = {
    "anomaly.model": {"layout": "schema", "facts": "info", "apart": "regimes"},
    "anomaly.sample": {"readings": "observations"},
    "anomaly.observations": {"labels": "categories"},
    "anomaly.held_out": {"bell": "normal_scores"},
    "anomaly.mixture": {"view": "scaler", "tails": "dof"},
    "anomaly.baseline": {"shapes": "clusters"},
    "anomaly.group_effects": {"effects": "levels"},
    "anomaly.levels": {"tally": "moments"},
    "anomaly.prior": {
        "unevenness": "log_variance_spread",
        "persistence": "intraday_correlation",
        "tightness": "variance_inflation",
    },
}
# Members were known by their number and their position.
_MEMBERS = {
    1: ["gaussian"],
    2: ["gaussian", "gaussian_normal"],
    7: [
        "fine",
        "fine_normal",
        "core",
        "gaussian",
        "diagonal",
        "gaussian_normal",
        "diagonal_normal",
    ],
}


def _name_members(density: dict[str, Any]) -> None:
    names = _MEMBERS[len(density["members"])]
    density["members"] = dict(zip(names, density["members"], strict=True))
    weights = zip(names, density["weights"].tolist(), strict=True)
    density["weights"] = {name: weight for name, weight in weights if weight}


def upgrade_detector(params: dict[str, Any], model: Stored) -> None:
    for stored in stored_in(model):
        stored.rename(**_RENAMED.get(stored.name, {}))
    fields = model.fields
    fields["kind"] = Stored(f"anomaly.kind.{fields['kind']}", {})
    _name_members(fields["density"].fields)
    del fields["info"].fields["flagged"]
    del fields["windows"]  # the watcher, which starts from the rows in `memory`, finds slow faults
