"""A condition on a column in the What if panel: as it is typed, as it is shown, and as BQL."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd

from bayesloom.engine.errors import Error
from bayesloom.engine.facade import literal, quote
from bayesloom.engine.variables.variable import Variable
from bayesloom.widgets.text import cell_text

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


@dataclass(frozen=True)
class Bound:
    """A range with one end, such as > 50."""

    operator: str
    end: Any


def parse_condition(text: str, variable: Variable) -> Any:
    """Read what was typed for a column of numbers or times: a value, a (low, high) range or a `Bound`."""
    bounded = re.fullmatch(r"([<>]=?)\s*(.*)", tidy := text.strip().replace("≤", "<=").replace("≥", ">="))
    try:
        if bounded:
            return Bound(bounded[1], _value(bounded[2], variable))
        low, *high = (_value(end, variable) for end in re.split(r"\s+to\s+", tidy, maxsplit=1))
    except ValueError:
        raise Error(
            f"{text!r} is no value for {variable.name}. Type one value, or a range such as 3 to 8, or > 50."
        ) from None
    return (low, *high) if high else low


def _value(text: str, variable: Variable) -> Any:
    number = text.replace(",", "") if _GROUPED.fullmatch(text) else text
    if pd.isna(value := pd.Timestamp(text) if variable.is_time else float(number)):
        raise ValueError
    return value


def range_of(supposed: Any, lowest: Any, highest: Any) -> tuple[Any, Any]:
    """The range that is supposed, with `lowest` or `highest` for an end that it leaves open."""
    if isinstance(supposed, Bound):
        return (lowest, supposed.end) if "<" in supposed.operator else (supposed.end, highest)
    return supposed if isinstance(supposed, tuple) else (supposed, supposed)


def condition_text(supposed: Any) -> str:
    """A condition as it is shown, in full, so that `parse_condition` can read it back."""
    if isinstance(supposed, Bound):
        return f"{supposed.operator} {condition_text(supposed.end)}"
    ends = supposed if isinstance(supposed, tuple) else [supposed]
    texts = (str(end).removesuffix(".0") if isinstance(end, Real) else cell_text(end) for end in ends)
    return " to ".join(dict.fromkeys(texts))


def condition_bql(name: str, supposed: Any) -> str:
    """A condition as it stands after GIVEN, or after WHERE."""
    if isinstance(supposed, Bound):
        return f"{quote(name)} {supposed.operator} {literal(supposed.end)}"
    low, high = sorted(supposed) if isinstance(supposed, tuple) else (supposed, supposed)
    return f"{quote(name)} " + (f"= {literal(low)}" if low == high else f"BETWEEN {literal(low)} AND {literal(high)}")
