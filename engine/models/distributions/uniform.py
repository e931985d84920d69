"""The uniform distribution."""

from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.summaries import Extremes
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import require_finite
from bayesloom.engine.models.distributions.base import ColumnwiseDistribution


class Uniform(ColumnwiseDistribution):
    """A uniform distribution for each of one or more independent columns.

    Parameters
    ----------
    low, high : float or array of shape (width,), optional
        The ends. Give both, or neither to learn them as the least and greatest values. They are kept as attributes.
    """

    parameter_names = ("low", "high")
    low: Any
    high: Any

    def __init__(self, low: Any = None, high: Any = None) -> None:
        self._init_parameters(
            low=None if low is None else checks.finite_array("low", low),
            high=None if high is None else checks.finite_array("high", high),
        )
        if low is not None and np.any(self.low >= self.high):
            raise Error("low must be below high.")

    def log_density(self, data: Floats) -> Floats:
        cells = np.where((data < self.low) | (data > self.high), -np.inf, -np.log(self.high - self.low))
        return np.asarray(np.where(np.isnan(data), 0, cells).sum(1))

    def statistics(self, data: Floats, weights: Floats) -> Extremes:
        require_finite(rows := data[weights > 0])
        return Extremes(np.fmin.reduce(rows, initial=np.nan), np.fmax.reduce(rows, initial=np.nan))

    def update(self, summary: Extremes) -> None:
        low, high = np.nan_to_num(summary.low), np.nan_to_num(summary.high, nan=1.0)
        margin = (low == high) * 1e-6 * np.where(low == 0, 1, np.abs(low))
        self._assign_parameters(~np.isnan(summary.low), low=low - margin, high=high + margin)

    def _draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.uniform(self.low, self.high, shape)

    def _mean_and_std(self) -> tuple[Any, Any]:
        return (self.low + self.high) / 2, (self.high - self.low) / np.sqrt(12)
