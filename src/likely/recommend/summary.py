"""What a recommender has learned, guessed and skipped, in plain words."""

import numpy as np

from likely.errors import counted, listed, option
from likely.recommend.evaluation.verdict import verdict
from likely.recommend.inputs.catalogue.attributes import Attributes
from likely.recommend.inputs.kinds import NEGATIVE
from likely.recommend.inputs.origin import ROLE_NAMES
from likely.recommend.settings import METHODS
from likely.recommend.state import RecommenderState

_STALE_SHARE = 0.2  # of updates among the events, past which a refit is advised


def _columns(state: RecommenderState) -> str:
    origin, scale = state.origin, state.scale
    columns = origin.column_of
    value = "a count" if scale.implicit else f"a rating from {scale.lowest:g} to {scale.highest:g}"
    roles = (
        "the user",
        "the item",
        value,
        "the time",
        "the order",
        "the kind of event",
        "the title",
    )
    taken = [f"{name} as {role}" for name, role in zip(columns, roles, strict=True) if name]
    text = f"Took {listed(taken)}"
    text += f"; left out {listed(origin.unused)}." if origin.unused else "."
    if origin.guessed:
        other = "ratings" if scale.implicit else "purchases, plays or clicks"
        text += (
            f" Only its values tell what {columns.rating} is; if they are {other}, give "
            f"{option('implicit', not scale.implicit)}."
        )
    if not columns.rating and not columns.event:
        text += (
            f" With no ratings, each row counts as a purchase; name any with {option('rating')}."
        )
    return text


def _events(state: RecommenderState) -> str:
    """How many there were, where that is not plain from the pairs of a user and an item."""
    origin = state.origin
    columns, census, kinds = origin.column_of, origin.census, origin.vocabulary
    sentences = []
    if census.orders:
        guests = f", {census.guest_orders:,} of them by guests" if census.guest_orders else ""
        events = counted(sum(census.kinds), "event")
        sentences.append(f"There were {events} in {counted(census.orders, 'order')}{guests}.")
    if origin.implicit and origin.repeats:
        sentences.append(f"Found {counted(origin.repeats, 'repeat')} of a user and an item.")
    by_role: dict[int, list[str]] = {}
    for name, role, count in zip(kinds.names, kinds.roles, census.kinds, strict=False):
        if count:
            by_role.setdefault(role, []).append(f"{name} ({count:,})")
    if columns.event:
        parts = [f"{listed(by_role[role])} as {ROLE_NAMES[role]}" for role in sorted(by_role)]
        change = f"{option('goal')} and {option('negative')} change that"
        sentences.append(f"Took {'; '.join(parts)}. The options {change}.")
    elif NEGATIVE in by_role:
        marked = f" or on an invoice that starts with {kinds.credit_prefix}"
        how = "a count under 0" + (marked if kinds.credit_prefix else "")
        returns = sum(census.kinds) - census.kinds[kinds.usual]
        sentences.append(f"Took {counted(returns, 'line')} with {how} as returns.")
    return " ".join(sentences)


def _attributes(attributes: Attributes | None, role: str, new: int) -> str:
    if attributes is None:
        return ""
    used = [field.column for field in attributes.encoder.fields]
    if not used:
        return f"No attribute of the {role}s is used in scores."
    text = f"The {role}s are described by {listed(used)}."
    others = "users" if role == "item" else "items"
    return f"{text} That includes {counted(new, role)} without {others}." if new else text


def description(state: RecommenderState) -> list[str]:
    """What was learned, guessed and skipped."""
    entries = state.fitted_pairs
    learned = (
        f"Learned from {counted(entries, 'interaction' if state.scale.implicit else 'rating')} "
        f"of {counted(state.fitted_items, 'item')} by {counted(state.fitted_users, 'user')}"
    )
    method = METHODS[state.model].description
    learned += f", with {method}." if method else "."
    new_items = int((state.counts == 0).sum())
    new_users = len(state.users) - state.fitted_users
    new_users -= int(
        state.history.is_changed(np.arange(state.fitted_users, len(state.users))).sum()
    )
    lines = [
        learned,
        _columns(state),
        _events(state),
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
        lines += [verdict(state.evaluation), "The model itself has learned from everything."]
    return "\n".join(lines)
