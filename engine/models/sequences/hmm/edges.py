"""A hidden Markov model's edges: reading them as the user gave them, and estimating them."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error, unknown
from bayesloom.engine.models.core.summaries import ratio
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.distributions.tables import table_from_mapping


class Terminal(enum.Enum):
    """The two places that are no state, for `add_edge`."""

    START = "start"
    END = "end"


def read_by_state(name: str, values: Any, states: Sequence[Any], ndim: int) -> Floats:
    """Read a vector or a matrix that is dense or sparse, or is a mapping by the states' names."""
    shape = (len(states),) * ndim
    if isinstance(values, Mapping):
        table, axes = table_from_mapping(values) if ndim > 1 else (list(values.values()), [list(values)])
        places = {state: place for place, state in enumerate(states)}
        for state in (state for axis in axes for state in axis if state not in places):
            raise unknown("state", state, states)
        values = np.zeros(shape)
        values[np.ix_(*([places[state] for state in axis] for axis in axes))] = table
    array = checks.positive_array(name, values.toarray() if hasattr(values, "toarray") else values, or_zero=True)
    if array.shape != shape:
        raise Error(f"{name} must have shape {shape}, to match the distributions, but its shape is {array.shape}.")
    return array


def normalize_edges(transitions: Floats, ends: Floats | None, states: Sequence[Any]) -> tuple[Floats, Floats | None]:
    """Check that each state's edges sum to one, and remove the rounding of typed decimals."""
    both = transitions if ends is None else np.column_stack([transitions, ends])
    worst = int(np.abs(both.sum(1) - 1).argmax())
    name = "Each state's transitions" if ends is None else "Each state's transitions and ends"
    try:
        both = checks.probability_array(name, both)
    except Error as error:
        raise checks.InvalidInput(f"{error.message} See the edges from {states[worst]!r}.") from None
    return (both, None) if ends is None else (both[:, :-1].copy(), both[:, -1].copy())


def estimate_edges(counts: Floats, old: Floats, pseudocount: float) -> Floats:
    """Turn counts into probabilities. A state that was never left keeps its edges; one never taken stays possible."""
    counts = counts + pseudocount * (old > 0)
    totals = counts.sum(-1, keepdims=True)
    return np.where(totals > 1e-200, np.maximum(ratio(counts, totals), np.minimum(old, 1e-100)), old)
