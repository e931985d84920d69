"""Checks of what users pass. Each error names the argument."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error, suggest


class ModelWarning(UserWarning):
    """A result that stands, but is degenerate or approximate."""


def numbers(name: str, values: Any, ndim: int | None = None) -> Floats:
    """A fresh array of finite floats."""
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError):
        raise Error(f"{name} must hold numbers only, in rows of one length.") from None
    if ndim is not None and array.ndim != ndim:
        raise Error(f"{name} must have {ndim} dimension{'s' * (ndim != 1)}, but its shape is {array.shape}.")
    if not np.isfinite(array).all():
        raise Error(f"{name} must be finite, with no blanks.")
    return array


def positive(name: str, values: Any, ndim: int | None = None, or_zero: bool = False) -> Floats:
    array = numbers(name, values, ndim)
    if array.size and (array.min() < 0 or (array.min() == 0 and not or_zero)):
        raise Error(f"{name} must {'not be negative' if or_zero else 'be positive'}, but holds {array.min():g}.")
    return array


def amount(name: str, value: Any, or_zero: bool = False) -> float:
    """One positive number."""
    if isinstance(value, float) and (0 < value < math.inf or (or_zero and value == 0)):
        return float(value)
    return float(positive(name, value, 0, or_zero))


def probabilities(name: str, values: Any, shape: tuple[int, ...] | None = None, axis: int | None = -1) -> Floats:
    """Non-negative numbers that sum to one along an axis, or altogether, allowing for typed decimals."""
    array = positive(name, values, or_zero=True)
    if array.ndim == 0 or (shape is not None and array.shape != shape):
        raise Error(f"{name} must have shape {shape or '(n,)'}, but its shape is {array.shape}.")
    totals = array.sum(axis, keepdims=True)
    if (errors := np.abs(totals - 1)).max() > 2e-3:
        raise Error(f"{name} must sum to 1, not {totals.flat[errors.argmax()]:g}.")
    # Saved models must load bit for bit.
    return array if errors.max() < 1e-12 else array / totals


def weights_for(name: str, values: Any, count: int, kind: str = "rows") -> Floats:
    """One weight for each observation; all 1 if none are given."""
    if values is None:
        return np.broadcast_to(1.0, count)
    if len(weights := positive(name, values, 1, or_zero=True)) != count:
        raise Error(f"{name} has length {len(weights)}, but X has {count} {kind}.")
    return weights


def floors(min_std: Any, width: int) -> None:
    if np.ndim(min_std) and np.shape(min_std) != (width,):
        raise Error(f"min_std must be a number, or one for each of the {width} columns.")


def whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise Error(f"{name} must be a whole number, at least {least}; it is {value!r}.")
    return int(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise Error(f"{name} cannot be {value!r}.{suggest(value, choices)}")
    return value


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise Error(f"random_state must be a seed or a NumPy generator; it is {random_state!r}.") from None
