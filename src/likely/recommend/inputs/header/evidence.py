"""What a column's cells tell of its role, where its name does not settle it."""

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely.data.cells.categories import as_text
from likely.data.table import Table
from likely.recommend.inputs.kinds import speaks_against, stage_of

_EARLIEST_EPOCH = 1e7  # seconds since 1970, and days written as 20240131, lie above this
_MOST_WORDS = 50  # a column with more holds names or notes, not kinds of event
_SMALLEST_ID = 1000  # counts start near 1 and ratings end by 100, so none is always over this
_DISTINCT_IDS = 0.9  # counts and whole ratings repeat far more than this share of them differ
_FEWEST_TO_TELL = 30  # rows; among fewer, any of these patterns comes by chance
_AGREEING = 0.8  # of an item's rows share its title; the rest are typos, renamings and notes
_ORDERS_OF_A_CUSTOMER = 200  # on average; what has more is a store or a till
_CROWDED_END = 1 / 3  # counts have their mean within this much of the low end of their range


def _texts(table: Table, name: str) -> pl.Series:
    return as_text(table.cells(name))


def is_filled(table: Table, name: str) -> bool:
    return 2 * _texts(table, name).count() > table.height


def distinct(table: Table, name: str) -> int:
    return _texts(table, name).drop_nulls().n_unique()


def holds_times(table: Table, name: str) -> bool:
    kind = table.kinds([name])[name]
    if kind != "number":
        return kind == "time"
    return not (table.numbers([name]) < _EARLIEST_EPOCH).any()


def could_be_ids(table: Table, name: str) -> bool:
    """Not a date, an amount, or a column of yes and no."""
    kind = table.kinds([name])[name]
    if kind != "number":
        return kind == "text" or not table.height
    numbers = _texts(table, name).cast(pl.Float64, strict=False).drop_nulls()
    is_money = (numbers == numbers.round(2)).all() and (numbers != numbers.round()).any()
    return not is_money and set(numbers.unique()) != {0, 1}


def _agreement(table: Table, name: str, key: str) -> tuple[float, int]:
    """The share of the rows that repeat the cell of the key's row before, and how many could."""
    frame = pl.DataFrame({"key": _texts(table, key), "cell": _texts(table, name)}).drop_nulls()
    same = frame.select(pl.col("cell") == pl.col("cell").shift().over("key"))["cell"]
    return int(same.sum()) / max(same.count(), 1), same.count()


def could_be_values(table: Table, name: str, keys: tuple[str, str]) -> bool:
    """Numbers that are not mostly blank, not ids, and not a fact about the user or the item."""
    numbers = table.numbers([name])[:, 0]
    numbers = numbers[~np.isnan(numbers)]
    if 2 * len(numbers) <= table.height or numbers.min() >= _EARLIEST_EPOCH:
        return False
    different = len(np.unique(numbers))
    if len(numbers) < _FEWEST_TO_TELL or different == 1:
        return True
    whole = (numbers == numbers.round()).all()
    if whole and (numbers.min() >= _SMALLEST_ID or different > _DISTINCT_IDS * len(numbers)):
        return False
    agreements = (_agreement(table, name, key) for key in keys)
    return not any(share == 1 and rows >= _FEWEST_TO_TELL for share, rows in agreements)


def could_be_quantities(table: Table, name: str) -> bool:
    numbers = table.numbers([name])[:, 0]
    numbers = np.abs(numbers[~np.isnan(numbers)])
    return bool((numbers == numbers.round()).all() and numbers.all() and look_like_counts(numbers))


def owns_orders(table: Table, name: str, order: str) -> bool:
    """Whether each order has one value here, which some but not very many other orders share."""
    owners, orders = distinct(table, name), distinct(table, order)
    share, rows = _agreement(table, name, order)
    if not is_filled(table, name) or (rows and share < 1):
        return False
    return 1 < owners < orders <= _ORDERS_OF_A_CUSTOMER * owners


def describes_items(table: Table, name: str, item: str, unless_unseen: bool) -> bool:
    """Whether an item's rows agree on this text; `unless_unseen` where no item comes twice."""
    if table.kinds([name])[name] != "text":
        return False
    share, rows = _agreement(table, name, item)
    return share >= _AGREEING if rows else unless_unseen


def has_few_words(table: Table, name: str) -> bool:
    return 0 < distinct(table, name) <= _MOST_WORDS


def names_events(table: Table, name: str, by_any_word: bool) -> bool:
    """Whether most cells are usual words for events, of two stages or against an item."""
    if table.cells(name).dtype.is_numeric() or not has_few_words(table, name):
        return False
    counts = dict(_texts(table, name).alias("word").drop_nulls().value_counts().rows())
    known = {word: stage for word in counts if (stage := stage_of(word)) is not None}
    if by_any_word:
        return bool(known)
    is_mostly_known = 2 * sum(counts[word] for word in known) > sum(counts.values())
    return is_mostly_known and (len(set(known.values())) > 1 or any(map(speaks_against, known)))


def look_like_counts(values: Floats) -> bool:
    """Counts crowd at the low end of their range, and ratings do not."""
    lowest, highest = values.min(), values.max()
    if lowest == highest:
        return bool(lowest == 1)
    if lowest <= 0 and ((values == lowest) | (values == highest)).all():
        return False  # thumbs up and down
    low, high = np.percentile(values, [5, 95])
    low, high = (low, high) if low < high else (lowest, highest)
    return bool(values.clip(low, high).mean(dtype=np.float64) < low + (high - low) * _CROWDED_END)
