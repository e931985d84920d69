"""Checks on the arguments of `CrossCat` and `synthesize`."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from bayesloom.engine.errors import Error

# Maps a column to a value, to a list of values, or to a range: `slice(low, high)` or a `pd.Interval`.
Given = Mapping[Any, Any] | None


def check_settings(stattypes: Any, max_seconds: Any) -> None:
    if not (max_seconds is None or (isinstance(max_seconds, Real) and 0 < float(max_seconds) < np.inf)):
        raise Error(f"max_seconds must be a positive number, or None; it is {max_seconds!r}.")
    if not isinstance(stattypes, Mapping | None):
        raise Error("stattypes must be a dict from columns to stattypes, such as {'age': 'numerical'}.")
