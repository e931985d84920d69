"""Arithmetic on log-densities, and the check that data are possible under a model."""

from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.data.batches import TrainingBatch, as_floats, require_finite


def log(probabilities: Any) -> Floats:
    """Take logarithms, with -inf and no warning for a zero."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probabilities))


def add_priors(scores: Floats, priors: Floats | None) -> None:
    """Multiply each component's probability in each row, if there are priors."""
    if priors is not None:
        kernels.add_rows(as_floats(log(priors)), scores)


def normalize(scores: Floats, weights: Floats | None = None) -> Floats:
    """Turn scores into shares of each row's weight, in place, and return each row's log-density."""
    shifts, totals = np.empty((2, len(scores)))
    kernels.normalize(scores, as_floats(np.ones(len(scores)) if weights is None else weights), shifts, totals)
    return np.asarray(shifts + log(totals))


def require_possible(log_densities: Floats, name: str = "X") -> None:
    if not (log_densities > -np.inf).all():
        raise Error(f"{name} holds values that the model gives probability zero: they lie outside its support.")


def log_likelihood(log_densities: Floats, batch: TrainingBatch) -> float:
    """Sum log-densities by the batch's weights. Every observation that has weight must be possible."""
    total = float((log_densities * batch.weights).sum())
    if not np.isfinite(total):
        require_finite(batch.data)
        counted: Ints = np.flatnonzero(batch.weights > 0)
        require_possible(log_densities[counted])
        total = float((log_densities[counted] * batch.weights[counted]).sum())
    return total
