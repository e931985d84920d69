"""Loopy belief propagation, for models too densely connected for exact inference."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import entr, xlogy

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.summaries import ratio

_MOST_SWEEPS = 100
_TOLERANCE = 1e-7


def _normalize(masses: Floats) -> Floats:
    return ratio(masses, masses.sum(tuple(range(1, masses.ndim)), keepdims=True))


def _combine(table: Floats, messages: Sequence[Floats], kept: Sequence[int], skip: int = -1) -> Floats:
    """The table times a message on each axis but `skip`, summed onto the axes `kept`. Axis 0 is the rows."""
    operands: list[Any] = [table, range(table.ndim)]
    for axis, message in enumerate(messages):
        operands += [] if axis == skip else [message, [0, axis + 1]]
    return _normalize(np.einsum(*operands, [0, *(axis + 1 for axis in kept)]))


def propagate(
    sizes: Mapping[int, int],
    fixed: Sequence[Any],
    varying: Sequence[Any],
    rows: Floats,
    wanted: Sequence[tuple[int, ...]],
    weights: Floats | None,
) -> tuple[Floats, list[Floats]]:
    """Bethe's estimate of each row's log mass, and beliefs over scopes that each lie within one factor."""
    scopes = [factor.scope for factor in (*fixed, *varying)]
    tables = [np.broadcast_to(factor.table, (len(rows), *factor.table.shape)) for factor in fixed]
    tables += [factor.table.reshape(len(rows), *(sizes[variable] for variable in factor.scope)) for factor in varying]
    evidence = {v: 1.0 * (np.isnan(rows[:, [v]]) | (rows[:, [v]] == np.arange(size))) for v, size in sizes.items()}
    incoming: dict[int, dict[int, Floats]] = {variable: {} for variable in sizes}
    for number, scope in enumerate(scopes):
        for variable in scope:
            incoming[variable][number] = np.full((len(rows), sizes[variable]), 1 / sizes[variable])

    def belief(variable: int, without: int = -1) -> Floats:
        product = evidence[variable]
        for number, message in incoming[variable].items():
            product = product if number == without else _normalize(product * message)
        return _normalize(product)

    for sweep in range(_MOST_SWEEPS):
        change = 0.0
        # Alternating the direction carries evidence along a chain in one sweep, whichever way it runs.
        for number in range(len(scopes))[:: -1 if sweep % 2 else 1]:
            outgoing = [belief(variable, number) for variable in scopes[number]]
            for axis, variable in enumerate(scopes[number]):
                old, new = incoming[variable][number], _combine(tables[number], outgoing, [axis], skip=axis)
                change = max(change, np.abs(new - old).max())
                incoming[variable][number] = new if sweep < 10 else (old + new) / 2
        if change < _TOLERANCE:
            break

    def joint(number: int, kept: Sequence[int]) -> Floats:
        outgoing = [belief(variable, number) for variable in scopes[number]]
        return _combine(tables[number], outgoing, [scopes[number].index(v) for v in kept]).reshape(len(rows), -1)

    log_masses = np.zeros(len(rows))
    for number, (scope, table) in enumerate(zip(scopes, tables, strict=True)):
        cells = joint(number, scope)
        log_masses += np.where(cells.any(1), (xlogy(cells, table.reshape(cells.shape)) + entr(cells)).sum(1), -np.inf)
    for variable, messages in incoming.items():
        log_masses -= (len(messages) - 1) * entr(belief(variable)).sum(1)
    marginals = []
    for scope in wanted:
        number = next((number for number in incoming[scope[0]] if set(scope) <= set(scopes[number])), -1)
        if number < 0:
            raise Error("Exact inference would not fit in memory for this model, and this query has no approximation.")
        marginals.append(joint(number, scope))
    return log_masses, marginals if weights is None else [weights[None] @ marginal for marginal in marginals]
