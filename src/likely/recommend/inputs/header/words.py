"""The words by which exports name their columns."""

import re
from functools import lru_cache

from likely.data.names import spaced


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


USER_WORDS = word_set(
    """user customer client member visitor person account buyer shopper reviewer reader listener
    viewer player subscriber student guest patron rater cust uid consumer household loyalty"""
)
ITEM_WORDS = word_set(
    """item lineitem product sku movie film book isbn asin article song track artist game
    iid course recipe video business restaurant hotel content ean upc"""
)
BASKET_WORDS = word_set("order invoice basket cart transaction receipt checkout bill ticket")
SESSION_WORDS = word_set("session visit trip")
ORDER_WORDS = BASKET_WORDS | SESSION_WORDS
ID_WORDS = word_set("id code no nr num number key ref reference uuid")
TITLE_WORDS = ("title", "name", "label", "description", "desc")  # the likeliest title first
EVENT_WORDS = word_set("event action behavior behaviour interaction activity")
STATUS_WORDS = word_set("type kind status state feedback reaction")
RATING_WORDS = word_set("rating star score rate grade vote overall liked like thumb")
QUANTITY_WORDS = word_set("quantity qty unit")
COUNT_WORDS = QUANTITY_WORDS | word_set(
    """count play playcount playtime hours minutes seconds click view visit purchase listen
    duration times frequency purchased bought buy ordered sold owned clicked viewed visited
    watched played listened downloaded subscribed converted"""
)
TIME_WORDS = word_set("time timestamp date datetime ts day at")
# These say what can be sold today, and nothing of what an item is like.
STOCK_WORDS = word_set("stock instock available availability inventory active sold")
# Where, by whom or under which heading a sale was made: neither its buyer nor its worth.
CONTEXT_WORDS = word_set(
    """store shop branch outlet warehouse location site region country city till register terminal
    cashier employee staff seller vendor supplier merchant channel source device platform campaign
    promotion coupon category department brand payment shipping currency"""
)

_ID_STEMS = USER_WORDS | ITEM_WORDS | ORDER_WORDS
_SHORTEST_STEM = 4  # "storeid" is a store's id, but "paid" is no id


def _split(word: str) -> list[str]:
    word = word if word in TIME_WORDS | COUNT_WORDS | STATUS_WORDS else word.removesuffix("s")
    for ending in ("id", "no", "code", "number"):
        stem = word.removesuffix(ending)
        if stem != word and (stem in _ID_STEMS or (ending == "id" and len(stem) >= _SHORTEST_STEM)):
            return [stem, ending]
    return [word]


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """`userId`, `User IDs` and `userid` all give user and id. A stock or part number is a SKU."""
    text = re.sub(r"\b(stock|part|catalog(ue)?)[ _]?(code|no|number|id)\b", "sku", spaced(name))
    return tuple(part for word in re.findall(r"[^\W\d_]+", text) for part in _split(word))


def mentions(name: str, words: frozenset[str]) -> bool:
    return not words.isdisjoint(words_of(name))
