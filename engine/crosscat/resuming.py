"""Laying a stored model over a table that may have changed since, so that it can be fitted further."""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Arrays, Bools, Ints
from bayesloom.engine.crosscat.sampler.constraints import Constraints
from bayesloom.engine.crosscat.sampler.state import State
from bayesloom.engine.crosscat.sampler.view import Chain, Columns, View
from bayesloom.engine.crosscat.stored import Stored, kind_of, read_header
from bayesloom.engine.variables.variable import Variable

# Sweeps cannot find the views that a much larger table shows; annealing can.
_FEWEST_KNOWN = 0.25


def is_outgrown(arrays: Arrays, rowids: Ints) -> bool:
    """Whether the model knows too few of today's rows to be worth keeping. One with constraints is always kept."""
    is_constrained = len(arrays["apart"]) or len(np.unique(arrays["unit_of"])) < len(arrays["unit_of"])
    return not is_constrained and bool(np.mean(Stored(arrays, []).clusters(0, rowids) >= 0) < _FEWEST_KNOWN)


def resume(arrays: Arrays, chain: Chain, variables: Sequence[Variable], rowids: Ints) -> tuple[State, Bools]:
    """The model's state, with clusters for the new rows; and which variables are new or retyped.

    A new variable is on its own. A retyped one keeps its view and what was ensured of it.
    """
    stored, header = Stored(arrays, []), read_header(arrays)
    position_of = {entry["key"]: position for position, entry in enumerate(header)}
    before = np.array([position_of.get(variable.key, -1) for variable in variables])
    is_same = np.array(
        [old >= 0 and header[old]["kind"] == kind_of(variable) for old, variable in zip(before, variables, strict=True)]
    )

    is_known = stored.clusters(0, rowids)[chain.order] >= 0
    chain.order = np.concatenate([chain.order[is_known], chain.order[~is_known]])
    known = rowids[chain.order[: is_known.sum()]]
    state = State(chain, _renumbered_constraints(arrays, before), len(known))
    state.view_concentration = float(arrays["view_concentration"])
    state.trace = [(iteration, score) for iteration, score in arrays["trace"].tolist()]
    state.alone.hypers[is_same] = stored.hypers[before[is_same]]
    for view in np.flatnonzero(stored.concentrations).tolist():
        if len(members := np.flatnonzero((before >= 0) & (stored.view_of[before] == view))):
            columns, hypers = Columns(chain.cells, members), state.alone.hypers[members]
            state.views.append(View(chain, columns, hypers, stored.clusters(view, known), stored.concentrations[view]))
    state.grow(chain.cells.n_rows)
    return state, ~is_same


def _renumbered_constraints(arrays: Arrays, before: Ints) -> Constraints:
    """`before` is the position that each of today's variables had in the model, or -1."""
    n_before = len(arrays["unit_of"])
    now = np.full(n_before, -1)
    now[before[before >= 0]] = np.flatnonzero(before >= 0)
    apart = now[arrays["apart"]]
    unit_of = np.where(before >= 0, arrays["unit_of"][before], n_before + np.arange(len(before)))
    return Constraints(np.unique(unit_of, return_inverse=True)[1], apart[(apart >= 0).all(1)])
