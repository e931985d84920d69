"""Users' names and values as SQL text."""

from typing import Any

import numpy as np
import pandas as pd


def quote(name: str) -> str:
    """A name as a SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def literal(value: Any) -> str:
    """A truth value, number, duration or moment as SQL, for the places that take no parameter. All else is text."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, int | float | np.number):
        return str(value)
    if isinstance(value, pd.Timedelta):
        return f"to_microseconds({value // pd.Timedelta(microseconds=1)})"
    kind = ("TIMESTAMPTZ " if value.tz else "TIMESTAMP ") if isinstance(value, pd.Timestamp) else ""
    return kind + "'" + str(value).replace("'", "''") + "'"
