"""What the figures of a test come to, in plain words."""

from typing import Any

from likely.errors import counted, listed

_FEWEST_TO_TELL = 30  # under this, a normal interval of a mean is not to be trusted
_HOURS_IN_A_DAY = 24
_HOLDOUTS = {
    "latest": "the latest fifth of each user's history. That is kinder than a test on the future",
    "random": "a random fifth of each user's items. With no times, the future cannot be tested",
    "carts": "half of the lines of a fifth of the orders, given the other half",
}


def compared(interval: tuple[float, float], count: int) -> str:
    if count < _FEWEST_TO_TELL:
        return "tested on too few to be told from"
    low, high = interval
    return "better than" if low > 0 else "worse than" if high < 0 else "not clearly apart from"


def bestsellers_name(found: dict[str, Any]) -> str:
    days = found["recent_days"]
    return f"the bestsellers of the last {days:,} days" if days else "the bestsellers"


def _length(days: float) -> str:
    if days >= 1:
        return counted(round(days), "day")
    return counted(max(round(days * _HOURS_IN_A_DAY), 1), "hour")


def method(found: dict[str, Any]) -> str:
    """How the figures came about."""
    held_out = counted(found["held_out"], "held-out interaction")
    if "method" not in found:
        return f"Tested on {held_out}."
    if found["method"] in _HOLDOUTS:
        return f"Tested on {held_out}: {_HOLDOUTS[found['method']]}."
    windows = found["windows"] or found.get("with_repeats", {}).get("windows", [])
    text = f"Tested on the future, in {counted(max(len(windows), 1), 'window')}"
    text += f" of {_length(found['window_days'])}" if "window_days" in found else ""
    text += f" from {windows[0]['start'].split()[0]}" if windows else ""
    text += ", each with a model that had learned only from before it."
    if found["method"] == "visits":
        text += " Few users come back, so the first half of each newcomer's events was known too."
    return text


def gain_interval(found: dict[str, Any], prefix: str) -> tuple[float, float]:
    return found[f"{prefix.removeprefix('popular_')}hit_rate_gain_interval"]


def _against(found: dict[str, Any], prefix: str, name: str) -> str:
    interval = gain_interval(found, prefix)
    low, high = (100 * end for end in interval)
    text = (
        f"{compared(interval, found['users'])} {name}: {found['hit_rate']:.1%} of "
        f"{counted(found['users'], 'list')} had a hit in the top {found['n']}, against "
        f"{found[prefix + 'hit_rate']:.1%}"
    )
    if found["users"] < _FEWEST_TO_TELL:
        return f"{text}."
    text += (
        f" (a gain of {low:.1f} to {high:.1f} points, with 95% confidence; NDCG "
        f"{found['ndcg']:.3f} against {found[prefix + 'ndcg']:.3f})."
    )
    if len(windows := found.get("windows", [])) > 1:
        leads = (100 * (window["hit_rate"] - window[prefix + "hit_rate"]) for window in windows)
        text += f" Window by window, the gain was {listed(f'{lead:+.1f}' for lead in leads)}."
    return text


def rivals(found: dict[str, Any]) -> list[tuple[str, str]]:
    """The prefix and the name of each baseline, the strongest first.

    All time's bestsellers count only where they beat the recent ones, as in a small, steady shop.
    """
    names = {"popular_": bestsellers_name(found)}
    if found.get("all_time_hit_rate", 0) > found["popular_hit_rate"]:
        names["all_time_"] = "the bestsellers of all time"
    if "own_hit_rate" in found:
        names["own_"] = "each customer's own most bought"
    return sorted(names.items(), key=lambda rival: -found[f"{rival[0]}hit_rate"])


def _standing(found: dict[str, Any]) -> str:
    strongest, *others = rivals(found)
    rest = [
        f"{name[0].upper()}{name[1:]} reached {found[prefix + 'hit_rate']:.1%}."
        for prefix, name in others
    ]
    return " ".join([_against(found, *strongest), *rest])


def _with_repeats(found: dict[str, Any]) -> str:
    share = f" ({found['repeat_share']:.0%} of what was bought)" if "repeat_share" in found else ""
    return f"With repeats{share}, the lists are {_standing(found)}"


def verdict(found: dict[str, Any]) -> str:
    lines = [method(found)]
    if not found["users"]:
        lines.append("None is a new like, so lists of new items could not be tested.")
    elif "own_hit_rate" in found:
        lines.append(_with_repeats(found))
    else:
        subject = "For new items, the lists" if "with_repeats" in found else "The lists"
        lines.append(
            f"{subject} are {_standing(found)} The lists show {found['coverage']:.1%} of the "
            f"items, and the bestsellers {found['popular_coverage']:.1%}."
        )
    if "with_repeats" in found:
        lines.append(_with_repeats(found["with_repeats"]))
    if "rmse" in found:
        low, high = gain = found["rmse_gain_interval"]
        lines.append(
            f"The predicted ratings are {compared(gain, found['held_out'])} each item's mean: "
            f"they are off by {found['rmse']:.3f} (RMSE), against {found['item_mean_rmse']:.3f} "
            f"(a gain of {low:.3f} to {high:.3f})."
        )
    return "\n".join(lines)
