"""One user's list as JSON, as a server mostly gives it, without the making of a frame."""

from typing import Any

import numpy as np

from likely.recommend.query.lists import POPULAR
from likely.recommend.recommender import Recommender


def list_as_json(recommender: Recommender, user: str, **options: Any) -> tuple[str, bool] | None:
    """The rows of `recommend` with ids as text, and whether the first is merely popular.

    None where the id or an option needs the usual way.
    """
    if "new_share" in options or user.endswith(".0") or not user.isprintable():
        return None
    answers = recommender._answers()
    request = answers.request(**options)
    users = np.array([answers.state.users.number_of(user)], np.int32)
    lists, because, why = answers.explained(users, answers.ranker.log_of(users, request), request)
    text = answers.presenter.as_json(user, lists, because, why, answers.wording)
    return text, text != "[]" and bool(lists.sources[0, 0] == POPULAR)
