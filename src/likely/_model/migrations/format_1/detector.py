"""A detector of format 1."""

import math
from typing import Any

import numpy as np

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
_DEFAULT_BUDGET = 3.0  # as a rarity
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


def _ranges(fences: dict[str, Any], rarity: float) -> Stored:
    """A fence flagged all that passed it alike."""
    bounds = np.stack([fences["low"], fences["high"]])
    if fences["gaussian"]:
        bounds = np.column_stack([bounds, [-np.inf, fences["limit"]]])
    ones = np.ones_like(bounds)
    parts = {"bounds": bounds, "rarities": rarity * ones, "scales": np.inf * ones, "shapes": ones}
    return Stored("anomaly.ranges", parts | {"gaussian": fences["gaussian"]})


def _gather_guards(model: dict[str, Any]) -> None:
    info, fences = model["info"].fields, model.pop("fences")
    budget = -math.log10(max(info["share"], 1e-300))
    if info["threshold_from"] == "labels":
        budget = min(budget, _DEFAULT_BUDGET)
    ranges = fences and _ranges(fences.fields, budget + 1e-6)
    parts = {"budget": budget, "ranges": ranges, "regimes": model.pop("regimes")}
    model["guards"] = Stored("anomaly.guards", parts)


def upgrade_detector(params: dict[str, Any], model: Stored) -> None:
    for stored in stored_in(model):
        stored.rename(**_RENAMED.get(stored.name, {}))
    fields = model.fields
    fields["kind"] = Stored(f"anomaly.kind.{fields['kind']}", {})
    _name_members(fields["density"].fields)
    _gather_guards(fields)
    del fields["info"].fields["flagged"]
    del fields["windows"]  # the watcher, which starts from the rows in `memory`, finds slow faults
