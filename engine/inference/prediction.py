"""What belongs in a cell, given the rest of its row."""

from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.protocol import Density
from bayesloom.engine.variables.variable import BLANK, Variable

_CHUNK = 2048


class Prediction(NamedTuple):
    """Encoded values, one for each row."""

    values: Floats
    confidence: Floats
    # The ends of a central interval; NaN for labels, and when no interval was asked for.
    low: Floats
    high: Floats


def predict(
    density: Density,
    rows: Floats,
    target: int,
    variable: Variable,
    tolerance: float = 0.0,
    interval: float | None = None,
) -> Prediction:
    """A label's mode with its probability, or a number's median with the chance of being within `tolerance`.

    Where blanks are informative and one is more likely than not, the prediction is a blank.
    """
    chunks = np.array_split(rows, len(rows) // _CHUNK + 1)
    return Prediction(*np.hstack([_predict(density, chunk, target, variable, tolerance, interval) for chunk in chunks]))


def _predict(
    density: Density, rows: Floats, target: int, variable: Variable, tolerance: float, interval: float | None
) -> Floats:
    result = np.full((4, len(rows)), np.nan)
    values, confidence, low, high = result
    if variable.labels is None:
        marginals = density.predict_numbers(rows, target)
        median = marginals.quantile(0.5)
        values[:] = variable.support.snap(median) if variable.support else median
        if tolerance:
            below = marginals.cdf(np.nextafter(values - tolerance, -np.inf))
            confidence[:] = np.clip(marginals.cdf(values + tolerance) - below, 0, 1)
        else:
            confidence[:] = 1.0
        if interval is not None:
            low[:], high[:] = marginals.quantile(0.5 - interval / 2), marginals.quantile(0.5 + interval / 2)
    elif len(variable.labels):
        probabilities = density.predict_labels(rows, target)
        values[:], confidence[:] = probabilities.argmax(1), probabilities.max(1)
    if variable.informative_blanks:
        is_target = np.arange(rows.shape[1]) == target
        with_blank, without = (density.log_probability(np.where(is_target, cell, rows)) for cell in (BLANK, np.nan))
        blank = np.exp(with_blank - without)
        result[:, blank > 0.5] = np.nan
        confidence[blank > 0.5] = blank[blank > 0.5]
    return result
