"""Checks on the arguments of `CrossCat` and `synthesize`."""

from collections.abc import Mapping
from numbers import Integral, Real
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


def check_whole(name: str, value: Any, least: int, most: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        limit = f"from {least} to {most:,}" if most < 2**62 else f"of {least} or more"
        raise Error(f"{name} must be a whole number {limit}; it is {value!r}.")


def as_generator(random_state: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise Error(
            f"random_state must be a whole number, a NumPy Generator or None; it is {random_state!r}."
        ) from None
