"""Units after numbers: which of them convert into each other, and durations such as `1h 30m`."""

import re
from collections import Counter
from functools import lru_cache

import polars as pl

COUNT = "1"  # the unit of bare numbers that stand among 1.2 K and 3.4 Mil

_PREFIXES = {"n": -9, "u": -6, "\N{MICRO SIGN}": -6, "\N{GREEK SMALL LETTER MU}": -6, "m": -3}
_LARGE_PREFIXES = {"": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15}


def _scaled(*bases: str, powers: dict[str, int] = _PREFIXES | _LARGE_PREFIXES) -> dict[str, float]:
    return {prefix + base: 10.0**power for base in bases for prefix, power in powers.items()}


def _data_sizes(*bases: str) -> dict[str, float]:
    binary = {f"{p}i{base}": 1024.0**n for base in bases for n, p in enumerate("KMGTP", 1)}
    return _scaled(*bases, powers=_LARGE_PREFIXES | {"K": 3}) | binary


_LONG_TIMES = {
    1.0: "s sec secs second seconds",
    60.0: "min mins minute minutes m",
    3600.0: "h hr hrs hour hours",
    86_400.0: "d day days",
    604_800.0: "w week weeks",
}
SECONDS = _scaled("s", powers=_PREFIXES) | {
    name: size for size, names in _LONG_TIMES.items() for name in names.split()
}
# A unit belongs to the first family that has it: m is a metre unless it stands among times.
_FAMILIES = [
    _scaled("m", powers=_PREFIXES | {"c": -2, "": 0, "k": 3}),
    SECONDS,
    _data_sizes("B") | {"bytes": 1.0, "Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40},
    _data_sizes("B/s", "Bps"),
    _data_sizes("b/s", "bps", "bit/s"),
    _data_sizes("b", "bit"),
    _scaled("g", powers=_PREFIXES | {"": 0, "k": 3}),
    _scaled("l", "L", powers=_PREFIXES | {"c": -2, "d": -1, "": 0}),
    _scaled("Pa") | {"hPa": 100.0, "mbar": 100.0, "bar": 1e5},
    *map(
        _scaled, ["W", "Wh", "VA", "V", "A", "Ah", "Hz", "J", "N", "\N{GREEK CAPITAL LETTER OMEGA}"]
    ),
]
_COUNTS = {"K": 1e3, "k": 1e3, "M": 1e6, "Mil": 1e6, "Bil": 1e9, "Tri": 1e12}
UNITS = frozenset(unit for family in _FAMILIES for unit in family)

# After a space, any short word. A single letter that touches the digits is rather part of a code.
_UNIT = re.compile(r"\d(?:\s+((?:[^\W\d_]|[°/²³]){1,10})|((?:[^\W\d_]|[°/²³]){2,5}|[gms°]))$")
_ANY_UNIT = re.compile(r"\d\s*((?:[^\W\d_]|/)+)$")
_NEARLY_ALL = 0.95
_AMOUNT = r"[0-9]+(?:[.,][0-9]+)?"
_PARTS = {
    604_800: "w|weeks?",
    86_400: "d|days?",
    3600: "h|hrs?|hours?",
    60: "m|mins?|minutes?",
    1: "s|secs?|seconds?",
    1e-3: "ms",
}
_IN_PARTS = "".join(rf"(?:({_AMOUNT}) ?(?:{names})[, T]*)?" for names in _PARTS.values())
_DURATION = rf"(?i)^(?:PT?)?{_IN_PARTS}$"
_STOPWATCH = rf"^(?:(-?[0-9]+)(?: days?,? \+?|\.))?([0-9]+):([0-5][0-9]):({_AMOUNT})$"
_DURATION_NAME = re.compile(
    r"(?i)duration|dauer|elapsed|latency|delay|(?<![a-z])(wait|spent|taken|length|lap|age)"
    r"|(up|down|run|idle|cycle|lead|talk|hold|handle|response|cpu|total)[\W_]?time"
)


@lru_cache(maxsize=256)
def factors_to(unit: str) -> dict[str, float]:
    """By what a number in each unit of this one's family is multiplied."""
    if unit == COUNT:
        return _COUNTS
    family = next((family for family in _FAMILIES if unit in family), {unit: 1.0})
    return {name: size / family[unit] for name, size in family.items()}


def is_of_time(unit: str) -> bool:
    return "s" in factors_to(unit)


def unit_in(name: str) -> str:
    """What may be a unit at the end of a column's name: `latency_ms`, `Torque [Nm]`."""
    found = re.search(r"[_ (\[]((?:[^\W\d_]|/)+|°\w)[)\]]?$", name)
    return found[1] if found else ""


def _sum_of_groups(cells: pl.Series, pattern: str, sizes: list[float]) -> pl.Series:
    groups = cells.str.extract_groups(pattern).struct.unnest()
    parts = [
        pl.nth(place).str.replace(",", ".").cast(pl.Float64) * size
        for place, size in enumerate(sizes)
    ]
    total = pl.when(pl.any_horizontal(pl.all().is_not_null())).then(pl.sum_horizontal(parts))
    return groups.select(total).to_series()


def duration_seconds(cells: pl.Series) -> pl.Series:
    """Of `1h 30m`, `PT1H30M`, `01:30:00` and `0 days 01:30:00`; null for anything else."""
    has_months = cells.str.contains("^P[^T]*M")
    in_parts = _sum_of_groups(cells, _DURATION, list(_PARTS)).set(has_months.fill_null(False), None)
    return in_parts.fill_null(_sum_of_groups(cells, _STOPWATCH, [86_400, 3600, 60, 1]))


def _are_durations(cells: pl.Series) -> bool:
    """`14:30:00` is a time of day, unless the column's name or another cell says otherwise."""
    seconds = duration_seconds(cells)
    if seconds.count() < _NEARLY_ALL * len(cells):
        return False
    if cells.str.contains(r"^[0-9]+:").all():
        return bool((seconds > 86_400).any() or _DURATION_NAME.search(cells.name))
    # Sizes such as 2M and 3W, or 2D and 3D, are no durations.
    return not cells.str.contains(r"^[0-9]+[A-Z]$").any()


def find_unit(cells: pl.Series) -> tuple[str, bool]:
    """Of a few cells with digits: the unit to read them in, and whether they have several."""
    if not cells.str.contains(r"[^0-9.,\s]$|[:a-zA-Z].*[0-9]$").any():
        return "", False
    texts = cells.to_list()
    enough = _NEARLY_ALL * len(texts)
    endings = Counter(found[1] for text in texts if (found := _ANY_UNIT.search(text)))
    simple = [text for text in texts if not re.search(r"[^\W\deE].*\d|:", text)]
    named = unit_in(cells.name)
    for family in _FAMILIES if len(endings) > 1 and len(simple) == len(texts) else ():
        own = [unit for unit, _ in endings.most_common() if unit in family]
        if sum(endings[unit] for unit in own) + texts.count("0") >= enough and len(own) > 1:
            unit = named if named in family else own[0]
            return "min" if family is SECONDS and unit == "m" else unit, True
    units = Counter(found[1] or found[2] for text in simple if (found := _UNIT.search(text)))
    for unit, count in units.most_common(1):
        bare = len(simple) - endings.total() if unit in UNITS and count > len(texts) / 2 else 0
        if count + bare >= enough:
            return (named if named in factors_to(unit) else unit), False
    if endings and endings.keys() <= _COUNTS.keys() and any("." in text for text in texts):
        return COUNT, True
    if _are_durations(cells):
        return named if named and is_of_time(named) else "s", True
    return "", False
