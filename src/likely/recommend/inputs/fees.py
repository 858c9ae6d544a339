"""Lines of an invoice that nobody chooses: postage, fees, discounts and corrections.

Either its words say nothing else, as "Next day delivery" does and "Baby carriage" does not; or
it has one such word, and an id without digits in a shop whose products have numbers.
"""

import numpy as np
import polars as pl

from likely._arrays import Flags
from likely.data.cells.categories import as_text

_CHARGES = (
    r"postage|shipping|carriage|delivery|freight|handling|fees?|charges?|surcharges?|commission"
    r"|discounts?|tax(es)?|vat|gratuity|adjust(ments?)?|rounding|p ?& ?p|s ?& ?h"
)
_QUALIFIERS = (
    r"and|for|of|the|standard|express|priority|economy|next|same|day|overnight|flat|rate|free"
    r"|local|domestic|international|extra|additional|bank|card|credit|payment|service|packing"
    r"|packaging|processing|transaction|order|sales|late|small|costs?|protection|insurance"
)
_BOOKKEEPING = r"post|ship|manual|samples?|misc(ellaneous)?|debt|deposit|tips?|insurance"
_NUMBERED_SHARE = 0.9  # with this many ids numbered, one that is a bare word was made by hand
_IDS_LOOKED_AT = 1000
# Matches whatever either rule could, so that most items are cleared by one search.
_ANY_WORD = rf"(?i){_CHARGES}|{_BOOKKEEPING}"


def _plain(cells: pl.Series) -> pl.Series:
    return as_text(cells).str.to_lowercase().str.replace_all(r"[^\p{L}&]+", " ").fill_null("")


def find_fees(ids: pl.Series, titles: pl.Series | None, known: pl.Series) -> Flags:
    """Which of these items are fees. `known` are the shop's ids."""
    names = as_text(ids) if titles is None else as_text(titles).fill_null(as_text(ids))
    fees = np.zeros(len(ids), bool)
    if not len(suspects := np.flatnonzero(names.str.contains(_ANY_WORD).to_numpy())):
        return fees
    words = _plain(names.gather(suspects))
    others = words.str.replace_all(rf"\b({_CHARGES}|{_QUALIFIERS})\b|&", "").str.strip_chars()
    found = words.str.contains(rf"\b({_CHARGES})\b") & (others == "")
    known = known.gather_every(len(known) // _IDS_LOOKED_AT + 1)
    if as_text(known).str.contains(r"\d").sum() >= _NUMBERED_SHARE * len(known):
        unnumbered = ~as_text(ids.gather(suspects)).str.contains(r"\d")
        found |= unnumbered & words.str.contains(rf"\b({_CHARGES}|{_BOOKKEEPING})\b")
    fees[suspects] = found.to_numpy()
    return fees
