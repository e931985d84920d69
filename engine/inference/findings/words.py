"""Formatting values, shares, counts and lists for the sentences of findings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.variables.variable import BLANK, Variable


def format_value(variable: Variable, encoded: float) -> str:
    """One of a variable's own values, as text. A whole number is never rounded."""
    if encoded == BLANK:
        return "blank"
    if variable.labels is not None:
        return str(variable.labels[int(encoded)])
    return _format(variable.decode(np.array([encoded])).iloc[0], 12)


def format_estimate(variable: Variable, encoded: float) -> str:
    """A number that is worked out, such as a mean, as text with a few digits."""
    value = variable.parsed(variable.decode(np.array([encoded]))).iloc[0]
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return _format(value.round("D" if variable.support and variable.support.step >= 86_400 else "s"), 0)
    return _format(float(encoded), max(3, min(len(f"{abs(encoded):.0f}"), 6)))


def format_cell(value: Any) -> str:
    """A decoded cell of any type, as text, with a long fraction cut short."""
    return _format(value, 6)


def _format(value: Any, n_digits: int) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float | np.number):
        return str(value).removesuffix(" 00:00:00")
    rounded = float(value if n_digits > 3 and float(value).is_integer() else f"{value:.{n_digits}g}")
    # A year takes no comma.
    return f"{rounded + 0.0:{',' if abs(rounded) >= 10_000 else ''}.15g}"


def percent(share: float) -> str:
    """A share as a whole percentage. Only none is 0%, and only all is 100%."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def count(number: int, noun: str) -> str:
    """A number with its noun, as in "1 row" and "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def series(texts: Sequence[str], conjunction: str = "and") -> str:
    """Some texts as a list in prose, as in "a, b and c"."""
    return f" {conjunction} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))
