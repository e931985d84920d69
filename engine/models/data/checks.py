"""Checks of what users pass. Each error names the argument."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error, suggest

# Larger numbers would overflow NumPy's integers.
_LARGEST_WHOLE_NUMBER = 2**62
NOTHING_TO_LEARN = "There is nothing to learn from: X is empty, or all its weights are zero."


class InvalidInput(Error, ValueError):
    """A bad argument or table, in the class that scikit-learn's tools expect of one."""


class ModelWarning(UserWarning):
    """The category of warnings about a model's result that stands, but is degenerate or approximate."""


def finite_array(name: str, values: Any, ndim: int | None = None) -> Floats:
    """A fresh array of finite floats."""
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError):
        raise InvalidInput(f"{name} must hold numbers only, in rows of one length.") from None
    if ndim is not None and array.ndim != ndim:
        raise InvalidInput(f"{name} must have {ndim} dimension{'s' * (ndim != 1)}, but its shape is {array.shape}.")
    if not np.isfinite(array).all():
        raise InvalidInput(f"{name} must be finite, with no blanks.")
    return array


def positive_array(name: str, values: Any, ndim: int | None = None, or_zero: bool = False) -> Floats:
    array = finite_array(name, values, ndim)
    if array.size and (array.min() < 0 or (array.min() == 0 and not or_zero)):
        raise InvalidInput(f"{name} must {'not be negative' if or_zero else 'be positive'}, but holds {array.min():g}.")
    return array


def positive_number(name: str, value: Any, or_zero: bool = False) -> float:
    """One positive number."""
    if isinstance(value, float) and (0 < value < math.inf or (or_zero and value == 0)):
        return float(value)
    return float(positive_array(name, value, 0, or_zero))


def proportion(name: str, value: Any) -> float:
    if (number := positive_number(name, value, or_zero=True)) > 1:
        raise InvalidInput(f"{name} must lie between 0 and 1; it is {number:g}.")
    return number


def probability_array(name: str, values: Any, shape: tuple[int, ...] | None = None, axis: int | None = -1) -> Floats:
    """Non-negative numbers that sum to one along an axis, or altogether, allowing for typed decimals."""
    array = positive_array(name, values, or_zero=True)
    if array.ndim == 0 or (shape is not None and array.shape != shape):
        raise InvalidInput(f"{name} must have shape {shape or '(n,)'}, but its shape is {array.shape}.")
    totals = array.sum(axis, keepdims=True)
    if (errors := np.abs(totals - 1)).max() > 2e-3:
        raise InvalidInput(f"{name} must sum to 1, not {totals.flat[errors.argmax()]:g}.")
    # Saved models must load bit for bit.
    return array if errors.max() < 1e-12 else array / totals


def weights_for(name: str, values: Any, count: int, kind: str = "rows") -> Floats:
    """One weight for each observation; all 1 if none are given."""
    if values is None:
        return np.broadcast_to(1.0, count)
    if len(weights := positive_array(name, values, 1, or_zero=True)) != count:
        raise InvalidInput(f"{name} has length {len(weights)}, but X has {count} {kind}.")
    return weights


def priors_for(values: Any, count: int, size: int | None, kind: str = "rows") -> Floats:
    """A row for each observation, and a column for each of `size` components if that is known."""
    priors = positive_array("priors", values, 2, or_zero=True)
    if priors.shape != (shape := (count, size or priors.shape[1])):
        raise InvalidInput(
            f"priors must have shape {shape}, for the {kind} of X and the model's names, not {priors.shape}."
        )
    if not (is_open := np.einsum("ij->i", priors) > 0).all():
        raise InvalidInput(f"Row {is_open.argmin()} of priors is all zeros. To say nothing of it, give equal numbers.")
    return priors


def require_min_std_shape(min_std: Any, width: int) -> None:
    if np.ndim(min_std) and np.shape(min_std) != (width,):
        raise InvalidInput(f"min_std must be a number, or one for each of the {width} columns.")


def whole_number(name: str, value: Any, least: int = 1, most: int = _LARGEST_WHOLE_NUMBER) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InvalidInput(f"{name} must be a whole number of {least} or more; it is {value!r}.")
    if value > most:
        raise InvalidInput(f"{name} must be a whole number from {least} to {most:,}; it is {value!r}.")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InvalidInput(f"{name} cannot be {value!r}.{suggest(value, choices)}")
    return value


def random_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InvalidInput(f"random_state must be a seed or a NumPy generator; it is {random_state!r}.") from None
