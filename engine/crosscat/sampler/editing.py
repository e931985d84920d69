"""Applying ALTER GENERATOR's changes to a state. What is said of variables becomes a lasting constraint."""

import itertools

import numpy as np

from bayesloom.engine.arrays import Ints
from bayesloom.engine.crosscat.sampler.state import ALONE, State
from bayesloom.engine.crosscat.sampler.view import View
from bayesloom.engine.edits import (
    Edit,
    EnsureDependent,
    EnsureIndependent,
    EnsureSingletonView,
    MoveRows,
    SetConcentration,
)
from bayesloom.engine.errors import Error


def apply(state: State, edit: Edit, rowids: Ints) -> None:
    """`rowids` are those of the table's rows, in table order."""
    constraints = state.constraints
    match edit:
        case EnsureDependent(variables, None):
            state.constraints = constraints.tie(variables)
            homes = state.homes()[list(variables)]
            _gather(state, variables[int((homes[:, None] == homes).sum(1).argmax())])
        case EnsureDependent(variables, int(anchor)):
            state.constraints = constraints.release([v for v in variables if v != anchor]).tie([*variables, anchor])
            _gather(state, anchor)
        case EnsureIndependent(variables):
            state.constraints = constraints.separate(list(itertools.combinations(variables, 2)))
        case EnsureSingletonView(variables):
            others = np.setdiff1d(np.arange(len(constraints.unit_of)), variables)
            state.constraints = (
                constraints.release(variables).tie(variables).separate([(variables[0], v) for v in others])
            )
            _gather(state, variables[0])
        case MoveRows(moved, variable, anchor):
            view = _view_of(state, variable)
            cluster = None if anchor is None else int(view.clusters[_positions(state, rowids, [anchor])[0]])
            view.move(_positions(state, rowids, list(moved)), cluster)
        case SetConcentration(value, None):
            state.view_concentration = value
        case SetConcentration(value, int(variable)):
            _view_of(state, variable).concentration = value
    _separate_rivals(state)


def _positions(state: State, rowids: Ints, wanted: list[int]) -> Ints:
    if len(absent := np.setdiff1d(wanted, rowids)):
        raise Error(f"The generator has no row {absent[0]}.")
    return np.flatnonzero(np.isin(rowids[state.chain.order], wanted))


def _view_of(state: State, variable: int) -> View:
    """The variable's view. One that is on its own gets a view that can hold more than one cluster."""
    if state.homes()[variable] == ALONE:
        state.views.append(view := state.view_alone(np.array([variable])))
        view.concentration = 1.0
    return state.views[int(state.homes()[variable])]


def _gather(state: State, anchor: int) -> None:
    """Move all that is tied to the anchor into its view."""
    is_tied = state.constraints.unit_of == state.constraints.unit_of[anchor]
    if is_tied.sum() > 1:
        _view_of(state, anchor)
        homes = state.homes()
        state.assign_views(np.where(is_tied, homes[anchor], homes), state.views)


def _separate_rivals(state: State) -> None:
    """Give each unit that shares a view with a rival a copy of that view's partition."""
    homes, partitions = state.homes(), list(state.views)
    # Moving the most quarrelsome first disturbs the fewest.
    for unit in sorted(state.constraints.units, key=lambda unit: -len(state.constraints.rivals(unit))):
        if (home := homes[unit[0]]) != ALONE and home in homes[state.constraints.rivals(unit)]:
            homes[unit] = len(partitions)
            partitions.append(partitions[home].with_variables(unit, state.hypers()[unit]))
    if len(partitions) > len(state.views):
        state.assign_views(homes, partitions)
