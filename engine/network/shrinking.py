"""Shrinkage against overfitting: scaling each head's outputs towards zero, by a factor chosen on held-out rows.

At zero, a variable follows just its baseline and its anchor.

On a small table, training that is long enough for one variable has another's head learning noise. That happens far
sooner where many cells are known than where few are, so each case has a factor of its own.
"""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.network.kernels import FEW_CELLS
from bayesloom.engine.network.states import Committee, RowStates
from bayesloom.engine.variables.design import effective_rows

_FACTORS = np.array([1.0, 0.75, 0.5, 0.25, 0.0])
# A head is shrunk no more than it takes to come within this many nats of the best. The average of several networks
# needs less than each does.
_TOLERANCE = 4.0


def shrink_heads(
    committee: Committee, rows: Floats, weights: Floats | None, held_out: Sequence[Ints], rng: np.random.Generator
) -> None:
    """Set the networks' `trust` to the factors that best predict each one's held-out rows."""
    weights = np.ones(len(rows)) if weights is None else weights * effective_rows(weights) / weights.sum()
    scores = np.sum(
        [
            _held_out_scores(alone, rows[places], weights[places], rng)
            for alone, places in zip(committee.members(), held_out, strict=True)
        ],
        0,
    )
    for network in committee.networks:
        network.trust[:] = _FACTORS[(scores >= scores.max(2, keepdims=True) - _TOLERANCE).argmax(2)]


def _held_out_scores(committee: Committee, rows: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
    """The log-likelihood of each variable's cells, given all, half or a few of the others, under each factor.

    It is shaped (n_variables, 2, n_factors), by whether few cells are known or more.
    """
    [network], (n_rows, n_variables) = committee.networks, rows.shape
    shares, rows = np.repeat([1, 0.5, 1.5 / n_variables], n_rows), np.tile(rows, (3, 1))
    given = np.where(rng.random(rows.shape) < shares[:, None], rows, np.nan)
    states, is_given = RowStates(committee, given, len(rows)), ~np.isnan(given)
    cases = (is_given.sum(1, keepdims=True) - is_given > FEW_CELLS).astype(np.intp)
    scores = np.zeros((n_variables, 2, len(_FACTORS)))
    for place, factor in enumerate(_FACTORS):
        network.trust[:] = factor
        for variable in range(n_variables):
            logs = np.maximum(states.log_density(variable, rows[:, variable]), -1e6)
            scores[variable, :, place] = np.bincount(cases[:, variable], logs * np.tile(weights, 3), 2)
    return scores
