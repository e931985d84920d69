"""Writing one variable's values into a model's columns. What turns a density into the data's units is added up."""

import math
from typing import NamedTuple

from bayesloom.engine.arrays import Floats
from bayesloom.engine.numerics.compiled import kernel
from bayesloom.engine.variables.variable import BLANK


class Scale(NamedTuple):
    """How a number is coded; see `Coding`."""

    atoms: Floats
    # The log-density that a spike's mass is spread to.
    log_height: float
    # Values outside these are impossible.
    low: float
    high: float
    # NaN if there is none.
    pole: float
    centre: float
    unit: float


@kernel
def encode_labels(
    values: Floats, n_labels: int, n_symbols: int, coded: Floats, column: int, adjustments: Floats
) -> None:
    """A label that is newer than the model is summed out, at a price. The symbol after the labels is the blank's."""
    price = math.log(1e-3 / n_symbols)
    for row in range(len(values)):
        symbol = n_labels if values[row] == BLANK else values[row]
        is_new = (values[row] >= n_labels) | (symbol >= n_symbols)
        coded[row, column] = math.nan if is_new else symbol
        adjustments[row] += price if is_new else 0.0


@kernel
def encode_numbers(values: Floats, scale: Scale, coded: Floats, column: int, adjustments: Floats) -> None:
    """If there are atoms, their symbols go in the column before."""
    n_atoms, log_unit = len(scale.atoms), math.log(scale.unit)
    for row in range(len(values)):
        value, symbol, number = values[row], n_atoms, math.nan
        for atom in range(n_atoms):
            symbol = atom if value == scale.atoms[atom] else symbol
        if symbol < n_atoms:
            adjustments[row] += scale.log_height if value != BLANK else 0.0
        elif value < scale.low or value > scale.high or math.isinf(value):
            adjustments[row] = -math.inf
        elif not math.isnan(value):
            if not math.isnan(scale.pole):
                value = math.log(max(value - scale.pole, 1e-300))
                adjustments[row] -= value
            number = min(max((value - scale.centre) / scale.unit, -1e9), 1e9)
            adjustments[row] -= log_unit
        coded[row, column] = number
        if n_atoms:
            coded[row, column - 1] = math.nan if math.isnan(value) else symbol
