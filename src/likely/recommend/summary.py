"""What a recommender has learned, guessed and skipped, in plain words."""

from typing import Any

from likely.errors import counted, listed, option
from likely.recommend.inputs.attributes import Attributes
from likely.recommend.state import RecommenderState

_STALE_SHARE = 0.2  # of updates among the events, past which a refit is advised
_FEWEST_TO_TELL = 30  # under this, a normal interval of a mean is not to be trusted
_MODELS = {
    "als": "alternating least squares",
    "gradient": "collaborative filtering by gradient descent",
    "content": "a regression for each user on the items' features",
    "popular": "the most popular items for everyone",
}


def _columns(state: RecommenderState) -> str:
    origin, scale = state.origin, state.scale
    user, item, value, time = origin.columns[:4]
    taken = [f"{user} as the user", f"{item} as the item"]
    if value:
        what = (
            "a count" if scale.implicit else f"a rating from {scale.lowest:g} to {scale.highest:g}"
        )
        taken.append(f"{value} as {what}")
    text = f"Took {listed(taken + [f'{time} as the time'] * bool(time))}"
    text += f"; left out {listed(origin.unused)}." if origin.unused else "."
    if origin.guessed:
        other = "ratings" if scale.implicit else "purchases, plays or clicks"
        text += (
            f" Only its values tell what {value} is; if they are {other}, give "
            f"{option('implicit', not scale.implicit)}."
        )
    if not value:
        text += (
            f" With no ratings, each row counts as a purchase; name any with {option('rating')}."
        )
    if scale.implicit and origin.repeats:
        text += f" Added up {counted(origin.repeats, 'repeat')} of a user and an item."
    return text


def _attributes(attributes: Attributes | None, role: str, new: int) -> str:
    if attributes is None:
        return ""
    used = [field.column for field in attributes.encoder.fields]
    if not used:
        return f"No attribute of the {role}s is used in scores."
    text = f"The {role}s are described by {listed(used)}."
    return text + (f" That is all that is known of {counted(new, role)}." if new else "")


def compared(interval: tuple[float, float], count: int) -> str:
    if count < _FEWEST_TO_TELL:
        return "tested on too few to be told from"
    low, high = interval
    return "better than" if low > 0 else "worse than" if high < 0 else "not clearly apart from"


def verdict(found: dict[str, Any]) -> str:
    """What the figures of `evaluate` come to."""
    lines = [f"Tested on {counted(found['held_out'], 'held-out interaction')}."]
    if found["users"]:
        low, high = gain = found["hit_rate_gain_interval"]
        lines.append(
            f"The lists are {compared(gain, found['users'])} the bestsellers: "
            f"{found['hit_rate']:.1%} of {counted(found['users'], 'user')} find a held-out like "
            f"in their top {found['n']}, against {found['popular_hit_rate']:.1%} (a gain of "
            f"{100 * low:.1f} to {100 * high:.1f} points, with 95% confidence). They show "
            f"{found['coverage']:.1%} of the items, against {found['popular_coverage']:.1%}."
        )
    else:
        lines.append("None is a new like, so the lists could not be tested.")
    if "rmse" in found:
        low, high = gain = found["rmse_gain_interval"]
        lines.append(
            f"The predicted ratings are {compared(gain, found['held_out'])} each item's mean: "
            f"they are off by {found['rmse']:.3f} (RMSE), against {found['item_mean_rmse']:.3f} "
            f"(a gain of {low:.3f} to {high:.3f})."
        )
    return "\n".join(lines)


def description(state: RecommenderState) -> list[str]:
    """What was learned, guessed and skipped."""
    entries = len(state.history.fitted.items)
    learned = (
        f"Learned from {counted(entries, 'interaction' if state.scale.implicit else 'rating')} "
        f"of {counted(state.fitted_items, 'item')} by {counted(state.fitted_users, 'user')}"
    )
    learned += f", with {_MODELS[state.model]}." if state.model in _MODELS else "."
    new_items = int((state.counts == 0).sum())
    new_users = len(state.users) - state.fitted_users
    new_users -= int((state.history.changed_users >= state.fitted_users).sum())
    lines = [
        learned,
        _columns(state),
        _attributes(state.item_attributes, "item", new_items),
        _attributes(state.user_attributes, "user", new_users),
        *state.origin.notes,
    ]
    if state.updates:
        advice = " Fit again, to learn fully from them." * (state.updates > _STALE_SHARE * entries)
        lines.append(f"Updates have added {counted(state.updates, 'event')} since.{advice}")
    return [line for line in lines if line]


def summary(state: RecommenderState) -> str:
    lines = description(state)
    if state.evaluation is not None:
        lines += [verdict(state.evaluation), "The model has since learned from those too."]
    return "\n".join(lines)
