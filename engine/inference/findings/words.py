"""Values and shares, as a sentence gives them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesloom.engine.variables.variable import BLANK, Variable


def spell(variable: Variable, encoded: float) -> str:
    """One of a variable's own values. A whole number is never rounded."""
    if encoded == BLANK:
        return "blank"
    if variable.labels is not None:
        return str(variable.labels[int(encoded)])
    return _spell_value(variable.decode(np.array([encoded])).iloc[0], 12)


def spell_roughly(variable: Variable, encoded: float) -> str:
    """A number that is worked out, such as a mean, to a few digits."""
    value = variable.decode(np.array([encoded])).iloc[0]
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return _spell_value(value.round("D" if variable.support and variable.support.step >= 86_400 else "s"), 0)
    return _spell_value(float(encoded), max(3, min(len(f"{abs(encoded):.0f}"), 6)))


def cell_words(value: Any) -> str:
    """A cell of any type, with a long fraction cut short."""
    return _spell_value(value, 6)


def _spell_value(value: Any, n_digits: int) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float | np.number):
        return str(value).removesuffix(" 00:00:00")
    rounded = float(value if n_digits > 3 and float(value).is_integer() else f"{value:.{n_digits}g}")
    # A year takes no comma.
    return f"{rounded + 0.0:{',' if abs(rounded) >= 10_000 else ''}.15g}"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def series(texts: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))
