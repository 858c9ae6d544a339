"""How a recommender of format 1 read its events."""

import re

from likely._model.records import Stored

_GOAL, _NEGATIVE = 0, 2


def _without_people(note: str) -> str:
    """Two notes about the table of users quoted some of their ids."""
    note = re.sub(r"^(The table of users lacks .*?) \(such as .*\)\.$", r"\1.", note, flags=re.S)
    return re.sub(r"^(The table of users repeats) .*;", r"\1 some ids;", note, flags=re.S)


def upgrade_origin(model: Stored) -> None:
    origin, implicit = model.fields["origin"].fields, model.fields["scale"].fields["implicit"]
    names, roles = (
        (("purchase", "return"), (_GOAL, _NEGATIVE)) if implicit else (("rating",), (_GOAL,))
    )
    origin["columns"] = (*origin["columns"], "", "", "")  # no order, event or title
    origin["vocabulary"] = Stored("recommend.kinds", {"names": names, "roles": roles})
    origin["notes"] = [_without_people(note) for note in origin["notes"]]
    origin |= {"implicit": implicit, "fees": [], "finds_fees": False}
    if (found := model.fields["evaluation"]) is not None:
        method = "latest" if origin["columns"][3] else "random"
        found |= {"method": method, "recent_days": None, "windows": []}
