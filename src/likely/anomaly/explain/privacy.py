"""Whether a category's levels may be shown beside a row that is not theirs."""

import re

from likely.anomaly.baseline.categories import Category
from likely.anomaly.columns.identifying import has_id_name, has_personal_name

_MOST_LEVELS = 12  # kinds of things are few; people are many
_PEOPLE = re.compile(
    r"(?i)name|user|login|mail|customer|client|person|patient|member|employee|operator|owner|agent"
    r"|driver|author|buyer|seller|payee|payer|holder|staff|inspector|student|address|(^|[\W_])by$"
)
_PLAIN_WORD = re.compile(r"(?!.*\d{4})[\w-]{1,16}")  # so no address, full name or long number


def are_impersonal(column: str, category: Category) -> bool:
    """A few plain words, under a name that does not speak of people."""
    if len(category.levels) > _MOST_LEVELS or _PEOPLE.search(column):
        return False
    if has_id_name(column) or has_personal_name(column):
        return False
    return all(map(_PLAIN_WORD.fullmatch, category.commonest()))
