"""Whole numbers that measure nothing: ids, phone and card numbers, row counters and epoch times."""

import re

import numpy as np

from likely._arrays import Floats
from likely.data.names import spaced

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|serial|zip|zipcode|postcode|sku)([\W_](no|nr|number))?$)"
    r"|[a-z]I[dD]$"
)
_COUNTER_NAME = re.compile(r"(?i)(^|[\W_])(index|key|no|nr|number|row|seq|code)$|^unnamed|^#?$")
_PERSONAL_NAME = re.compile(
    r"(phone|telefono?|mobile|fax|msisdn|imei|imsi|iccid|card|karten?|ssn|socialsecurity|iban"
    r"|account|acct|konto|routing|passport|licen[cs]e|taxid|nationalid|barcode|gtin|isbn)"
    r"(no|nr|num|number|nummer)?$|(cc|tel|cell|contact|customer|member|policy)(no|nr|num|number)$"
)
_PERSONAL_WORDS = frozenset("tel cell pan cc tin ein sin nino ean upc".split())
_SHORTEST_PERSONAL = 1e5  # a smaller number under such a name is a count or a share
_CARD_NUMBERS = (1e12, 2**53)
_NEARLY_ALL, _ROWS_TO_SEE_CHECK_DIGITS = 0.95, 5  # one number in ten passes the check by chance

_TIME_WORD = re.compile(r".*time(stamp)?|(epoch|unix|time).*|(?!up|vali|candi).*date|ts|at")
_DURATION_WORDS = frozenset(
    "response elapsed latency duration cpu gc wait run runtime uptime downtime idle exec".split()
)
_EPOCH_SECONDS = (6e8, 5e9)  # 1989 to 2128
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}

_COUNTER_GAPS = 1.5  # a row counter spans at most this many times its rows
_ROWS_TO_SEE_COUNTING, _ROWS_TO_SEE_DISTINCT = 30, 10  # fewer may be so by chance


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", spaced(name))


def has_id_name(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def has_personal_name(name: str) -> bool:
    """Such as `phone`, `card_no` and `Account Number`; not `account_balance`."""
    words = _words(name)
    return bool(words and (words[-1] in _PERSONAL_WORDS or _PERSONAL_NAME.search("".join(words))))


def _have_check_digits(values: Floats) -> bool:
    """By Luhn's formula, as card numbers and IMEIs have."""
    values = np.unique(values)
    fits = _CARD_NUMBERS[0] <= values[0] and values[-1] < _CARD_NUMBERS[1]
    if not fits or len(values) < _ROWS_TO_SEE_CHECK_DIGITS:
        return False
    digits = values.astype(np.int64)[:, None] // 10 ** np.arange(16) % 10
    digits[:, 1::2] = digits[:, 1::2] * 2 % 10 + digits[:, 1::2] // 5
    return bool((digits.sum(axis=1) % 10 == 0).mean() >= _NEARLY_ALL)


def are_personal(name: str, values: Floats) -> bool:
    """Phone, card and account numbers."""
    if has_personal_name(name):
        return bool((values >= _SHORTEST_PERSONAL).mean() >= 0.5 and values.min() >= 0)
    return bool(values.min() >= _CARD_NUMBERS[0]) and _have_check_digits(values[:1000])


def are_epoch_times(name: str, values: Floats) -> bool:
    """`created_at` may be; `response_time_ns` and `update_bytes` are not, whatever their size."""
    words = _words(name)
    if not any(map(_TIME_WORD.fullmatch, words)):
        return False
    if _DURATION_WORDS.intersection(words) and (np.diff(values) < 0).any():
        return False
    scales = [_PER_SECOND[words[-1]]] if words[-1] in _PER_SECOND else _PER_SECOND.values()
    low, high = _EPOCH_SECONDS
    return any(low * scale < values.min() and values.max() < high * scale for scale in scales)


def may_be_durations(name: str, values: Floats) -> bool:
    """Of numbers that pass for epoch times: `build_time` in no order may be nanoseconds."""
    words = _words(name)
    return len(words) > 1 and words[-1] == "time" and bool((np.diff(values) < 0).any())


def are_row_numbers(name: str, values: Floats, share: float) -> bool:
    """`values` are this share of the column."""
    rows = len(values)
    counts_up = np.ptp(values) < _COUNTER_GAPS * rows / share and rows >= _ROWS_TO_SEE_COUNTING
    is_counter = (counts_up or _COUNTER_NAME.search(name)) and rows >= _ROWS_TO_SEE_DISTINCT
    return bool(is_counter) and len(np.unique(values)) == rows
