"""The order that an ordinal's labels have when none is given."""

import re
from collections.abc import Sequence
from typing import Any

# Each scale rises from left to right; spellings of one step are joined by bars.
_SCALES = [
    "none, very low, low, medium|mid|moderate|middle|normal|norm|average, high, very high|extreme",
    "none, minimal, mild, moderate, severe, very severe, critical",
    "very poor|very bad|terrible, poor|bad, fair|average|ok, good, very good, excellent|premium, ideal",
    "never, rarely|seldom, occasionally, sometimes, often|frequently, very often|usually, always",
    "strongly disagree, disagree, somewhat disagree, neutral|neither agree nor disagree, somewhat agree, agree, "
    "strongly agree",
    "very dissatisfied, dissatisfied, neutral, satisfied, very satisfied",
    "xxs, xs|tiny, s|small, m|medium, l|large|big, xl|huge|extra large, xxl",
    "first, second, third, fourth, fifth, sixth",
    "mon|monday, tue|tuesday, wed|wednesday, thu|thur|thursday, fri|friday, sat|saturday, sun|sunday",
    "jan|january, feb|february, mar|march, apr|april, may, jun|june, jul|july, aug|august, sep|september, "
    "oct|october, nov|november, dec|december",
]
_NUMBER = re.compile(r"(?:(?<![\w.])-)?\d+(?:,\d{3})*(?:\.\d+)?")


def natural_order(labels: Sequence[Any]) -> list[Any]:
    """By a common scale such as low, medium, high; by the number in each, as in [5-10); or else as they came."""
    if not all(isinstance(label, str) for label in labels):
        return list(labels)
    words = {label: re.sub(r"[\s_-]+", " ", label).strip().lower() for label in labels}
    for scale in _SCALES:
        ranks = {word: rank for rank, step in enumerate(scale.split(", ")) for word in step.split("|")}
        if set(words.values()) <= ranks.keys():
            return sorted(labels, key=lambda label: ranks[words[label]])
    return sorted(labels, key=_by_number) if all(map(_NUMBER.search, labels)) else list(labels)


def _by_number(label: str) -> tuple[float, int]:
    first = float(_NUMBER.findall(label)[0].replace(",", ""))
    is_below = re.search(r"<|≤|under|less|below", label, re.IGNORECASE)
    is_above = re.search(r">|≥|\+|over|more|above", label, re.IGNORECASE)
    return first, bool(is_above) - bool(is_below)
