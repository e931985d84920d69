"""Point predictions of a cell given the rest of its row, with confidences and intervals."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.inference.conditions import Cells, as_rows, count_rows, select
from bayesloom.engine.inference.densities import rows_at_once
from bayesloom.engine.inference.pooling import checked_interval
from bayesloom.engine.protocol import Dataset, Ensemble, Marginals
from bayesloom.engine.running.progress import in_steps, parts_of
from bayesloom.engine.variables.support import Support
from bayesloom.engine.variables.variable import BLANK, Variable

_MOST_ROWS_AT_ONCE = 2048
_N_QUANTILES, _FARTHEST_SCORE = 25, 3.0


class Prediction(NamedTuple):
    """An encoded prediction for each row."""

    values: Floats
    confidence: Floats
    # The ends of a central interval; NaN for labels, and when no interval was asked for.
    low: Floats
    high: Floats


def predict(
    ensemble: Ensemble,
    variables: Sequence[Variable],
    cells: Cells,
    target: int,
    tolerance: float = 0.0,
    interval: float | None = None,
) -> Prediction:
    """A label's mode with its probability, or a number's median with the chance of being within `tolerance`.

    It is a blank where a rule says so, and where blanks are informative and one is more likely than not.
    """
    if interval is not None:
        checked_interval(interval)
    parts = _map_batches(
        lambda rows: _predict_batch(ensemble, rows, target, variables[target], tolerance, interval),
        cells,
        len(variables),
    )
    return Prediction(*np.hstack([np.empty((len(Prediction._fields), 0)), *parts]))


def label_chances(ensemble: Ensemble, variables: Sequence[Variable], cells: Cells, target: int) -> Floats:
    """Each label's probability given that a row has one of them, shaped (n_rows, n_labels)."""
    labels = variables[target].labels
    assert labels is not None
    parts = _map_batches(lambda rows: ensemble.predict_labels(rows, target), cells, len(variables))
    chances = np.vstack([np.empty((0, len(labels))), *parts]) + 1e-300
    return np.asarray(chances / chances.sum(1, keepdims=True))


def predict_mean(ensemble: Ensemble, variables: Sequence[Variable], cells: Cells, target: int) -> Floats:
    """A number's mean in each row, as an integral of its quantiles over evenly spaced normal scores."""
    scores = np.linspace(-_FARTHEST_SCORE, _FARTHEST_SCORE, _N_QUANTILES)
    shares = special.softmax(-(scores**2) / 2)

    def integrate(rows: Floats) -> Floats:
        marginals = ensemble.predict_numbers(rows, target)
        return np.asarray(shares @ [marginals.quantile(level) for level in special.ndtr(scores)])

    return np.concatenate([np.empty(0), *_map_batches(integrate, cells, len(variables))])


def _map_batches(answer: Callable[[Floats], Floats], cells: Cells, n_variables: int) -> Iterable[Floats]:
    """Answer for batches of the rows, in parallel, with each batch a step of progress."""
    n_rows, size = count_rows(cells), min(rows_at_once(n_variables), _MOST_ROWS_AT_ONCE)
    parts = parts_of(n_rows, size)
    return in_steps(lambda part: answer(as_rows(select(cells, part), n_variables)), parts) if n_rows else []


def checked_confidence(least: object) -> float:
    """Check that the least confidence at which a blank is to be filled is a number from 0 to 1, and return it."""
    if not isinstance(least, Real) or isinstance(least, bool) or not 0 <= float(least) <= 1:
        raise Error(f"A confidence must be a number from 0 to 1, such as 0.8 for 80%; this is {least!r}.")
    return float(least)


def tolerance_of(dataset: Dataset, target: int) -> float:
    """How near to a predicted number counts as right: a quarter of its column's standard deviation."""
    if dataset.variables[target].labels is not None:
        return 0.0
    column = dataset.column(target)
    values = column[np.isfinite(column)]
    # Scaled first, since the squares of very large or very small numbers do not fit a float.
    return float((values / scale).std() * scale / 4) if (scale := np.abs(values).max(initial=0)) else 0.0


def _predict_batch(
    ensemble: Ensemble, rows: Floats, target: int, variable: Variable, tolerance: float, interval: float | None
) -> Floats:
    """The four fields of a `Prediction` for some rows, shaped (4, n_rows)."""
    result = np.full((4, len(rows)), np.nan)
    values, confidence, low, high = result
    if variable.unobserved:
        confidence[:] = 0
    elif variable.labels is None:
        marginals = ensemble.predict_numbers(rows, target)
        median = marginals.quantile(0.5)
        # Models keep to where the data stop, but an override's law may run on.
        median = variable.support._replace(least=-np.inf, most=np.inf).snap(median) if variable.support else median
        values[:] = ensemble.reconcile(rows, target, median)
        middle = np.where(np.isnan(values), median, values)
        if tolerance:
            below = marginals.cdf(np.nextafter(middle - tolerance, -np.inf))
            confidence[:] = np.clip(marginals.cdf(middle + tolerance) - below, 0, 1)
        else:
            confidence[:] = 1.0
        if interval is not None:
            ends = _central_interval(marginals, (1 - interval) / 2, median, variable.support)
            # On a circle the interval runs up from its low end, and may pass the point where the numbers start again.
            wraps = variable.support is not None and variable.support.wraps
            low[:], high[:] = ends if wraps else (np.minimum(ends[0], values), np.maximum(ends[1], values))
    elif len(variable.labels):
        probabilities = ensemble.predict_labels(rows, target)
        values[:] = ensemble.reconcile(rows, target, probabilities.argmax(1).astype(np.float64))
        confidence[:] = probabilities[np.arange(len(rows)), np.nan_to_num(values).astype(np.intp)]
    if not variable.unobserved:
        confidence[np.isnan(values)] = 1.0
        result[2:, np.isnan(values)] = np.nan
    if variable.informative_blanks:
        is_target = np.arange(rows.shape[1]) == target
        with_blank, without = (ensemble.log_probability(np.where(is_target, cell, rows)) for cell in (BLANK, np.nan))
        with np.errstate(invalid="ignore"):
            blank = np.nan_to_num(np.exp(with_blank - without))
        # A number's marginals are given that it is not blank, and a label's probabilities are not.
        if variable.labels is None:
            confidence *= 1 - blank
        result[:, blank > 0.5] = np.nan
        confidence[blank > 0.5] = blank[blank > 0.5]
    return result


def _central_interval(
    marginals: Marginals, tail: float, median: Floats, support: Support | None
) -> tuple[Floats, Floats]:
    """The interval that leaves `tail` on each side.

    On a grid the quantiles hold too much, since both are included. So each end steps in where that errs less.
    """
    low, high = marginals.quantile(tail), marginals.quantile(1 - tail)
    if support is None or not support.step or support.wraps:
        return low, high
    below, above = support.beside(low, 1), support.beside(high, -1)
    raises = (low < median) & (marginals.cdf(low) + marginals.cdf(low - support.step) < 2 * tail)
    lowers = (high > median) & (2 - marginals.cdf(high) - marginals.cdf(above) < 2 * tail)
    return np.where(raises, below, low), np.where(lowers, above, high)
