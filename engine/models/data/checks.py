"""Checks of what users pass. Each error names the argument."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error, suggest

NOTHING_TO_LEARN = "There is nothing to learn from: X is empty, or all its weights are zero."


class Invalid(Error, ValueError):
    """A bad argument or table, in the class that scikit-learn's tools expect of one."""


class ModelWarning(UserWarning):
    """A result that stands, but is degenerate or approximate."""


def numbers(name: str, values: Any, ndim: int | None = None) -> Floats:
    """A fresh array of finite floats."""
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError):
        raise Invalid(f"{name} must hold numbers only, in rows of one length.") from None
    if ndim is not None and array.ndim != ndim:
        raise Invalid(f"{name} must have {ndim} dimension{'s' * (ndim != 1)}, but its shape is {array.shape}.")
    if not np.isfinite(array).all():
        raise Invalid(f"{name} must be finite, with no blanks.")
    return array


def positive(name: str, values: Any, ndim: int | None = None, or_zero: bool = False) -> Floats:
    array = numbers(name, values, ndim)
    if array.size and (array.min() < 0 or (array.min() == 0 and not or_zero)):
        raise Invalid(f"{name} must {'not be negative' if or_zero else 'be positive'}, but holds {array.min():g}.")
    return array


def amount(name: str, value: Any, or_zero: bool = False) -> float:
    """One positive number."""
    if isinstance(value, float) and (0 < value < math.inf or (or_zero and value == 0)):
        return float(value)
    return float(positive(name, value, 0, or_zero))


def share(name: str, value: Any) -> float:
    if (number := amount(name, value, or_zero=True)) > 1:
        raise Invalid(f"{name} must lie between 0 and 1; it is {number:g}.")
    return number


def probabilities(name: str, values: Any, shape: tuple[int, ...] | None = None, axis: int | None = -1) -> Floats:
    """Non-negative numbers that sum to one along an axis, or altogether, allowing for typed decimals."""
    array = positive(name, values, or_zero=True)
    if array.ndim == 0 or (shape is not None and array.shape != shape):
        raise Invalid(f"{name} must have shape {shape or '(n,)'}, but its shape is {array.shape}.")
    totals = array.sum(axis, keepdims=True)
    if (errors := np.abs(totals - 1)).max() > 2e-3:
        raise Invalid(f"{name} must sum to 1, not {totals.flat[errors.argmax()]:g}.")
    # Saved models must load bit for bit.
    return array if errors.max() < 1e-12 else array / totals


def weights_for(name: str, values: Any, count: int, kind: str = "rows") -> Floats:
    """One weight for each observation; all 1 if none are given."""
    if values is None:
        return np.broadcast_to(1.0, count)
    if len(weights := positive(name, values, 1, or_zero=True)) != count:
        raise Invalid(f"{name} has length {len(weights)}, but X has {count} {kind}.")
    return weights


def priors_for(values: Any, count: int, size: int | None, kind: str = "rows") -> Floats:
    """A row for each observation, and a column for each of `size` components if that is known."""
    priors = positive("priors", values, 2, or_zero=True)
    if priors.shape != (shape := (count, size or priors.shape[1])):
        raise Invalid(f"priors must have shape {shape}, for the {kind} of X and the model's names, not {priors.shape}.")
    if not (is_open := np.einsum("ij->i", priors) > 0).all():
        raise Invalid(f"Row {is_open.argmin()} of priors is all zeros. To say nothing of it, give equal numbers.")
    return priors


def floors(min_std: Any, width: int) -> None:
    if np.ndim(min_std) and np.shape(min_std) != (width,):
        raise Invalid(f"min_std must be a number, or one for each of the {width} columns.")


def whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise Invalid(f"{name} must be a whole number, at least {least}; it is {value!r}.")
    return int(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise Invalid(f"{name} cannot be {value!r}.{suggest(value, choices)}")
    return value


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise Invalid(f"random_state must be a seed or a NumPy generator; it is {random_state!r}.") from None
