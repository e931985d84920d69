"""A normal linear regression, as a distribution of its last column given the others."""

from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.conditionals import ConditionalPeaks
from bayesloom.engine.models.core.summaries import Moments
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.distributions.base import COLLAPSED_WARNING, Distribution, require_finite_sums
from bayesloom.engine.models.distributions.multivariate import FullCovarianceStack
from bayesloom.engine.models.distributions.normal import LOG_ROOT_TAU


class LinearGaussian(Distribution):
    """The last column given the others: normal, about an intercept plus a multiple of each.

    It serves as a numeric node of a `BayesianNetwork`. Alone, it gives a log-density of zero to a row with any blank,
    since only a network knows how the other columns are distributed.

    Parameters
    ----------
    intercept : float, optional
        The mean where the other columns are zero.
    coefficients : array of shape (width - 1,), optional
        One for each of the other columns.
    std : float, optional
        The residuals' standard deviation. Leave out these three to learn them. They are kept as attributes.
    min_std : float, default 0
        Training keeps `std` at or above this.
    """

    parameter_names = ("intercept", "coefficients", "std")
    _is_collapsed = False

    def __init__(self, intercept: Any = None, coefficients: Any = None, std: Any = None, min_std: float = 0.0) -> None:
        self.min_std = checks.positive_number("min_std", min_std, or_zero=True)
        self.intercept: Any = None if intercept is None else float(checks.finite_array("intercept", intercept, 0))
        self.coefficients: Any = (
            None if coefficients is None else checks.finite_array("coefficients", coefficients).ravel()
        )
        self.std: Any = None if std is None else checks.positive_number("std", std)
        self.width = None if coefficients is None else np.size(coefficients) + 1

    def _means(self, rows: Floats) -> Floats:
        return np.asarray(self.intercept + (rows[:, :-1] * self.coefficients).sum(1))

    def log_density(self, data: Floats) -> Floats:
        squares = ((data[:, -1] - self._means(data)) / self.std) ** 2
        return np.where(np.isnan(squares), 0.0, -squares / 2 - np.log(self.std) - LOG_ROOT_TAU)

    def statistics(self, data: Floats, weights: Floats) -> Moments:
        is_whole = ~np.isnan(data).any(1)
        return FullCovarianceStack([self]).statistics(data[is_whole], weights[is_whole, None])  # type: ignore[list-item]

    def update(self, summary: Moments) -> None:
        require_finite_sums(summary)
        weight, mean, floor = summary.weight[0, 0], summary.mean[0], summary.variance_floor()
        if not weight > 0 and self.is_fitted:
            return
        covariance = summary.scatter[0] / weight if weight > 0 else np.eye(len(mean))
        units = np.sqrt(np.maximum(covariance.diagonal(), floor))
        scaled = covariance / units / units[:, None]
        slopes = np.linalg.solve(scaled[:-1, :-1] + 1e-12 * np.eye(len(mean) - 1), scaled[:-1, -1])
        self.coefficients = slopes * units[-1] / units[:-1]
        self.intercept = float(mean[-1] - self.coefficients @ mean[:-1])
        variance = max(covariance[-1, -1] - self.coefficients @ covariance[:-1, -1], self.min_std**2)
        self.std, self._is_collapsed = float(np.sqrt(max(variance, floor[-1]))), bool(variance < floor[-1])

    def conditional(self, rows: Floats, column: int) -> ConditionalPeaks:
        if np.isnan(rows[:, :-1]).any():
            raise Error("A LinearGaussian predicts only its last column, so the others must be given.")
        ones = np.ones((len(rows), 1))
        return ConditionalPeaks(ones, self._means(rows)[:, None], ones * self.std)

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        if np.isnan(rows[:, :-1]).any():
            raise Error("A LinearGaussian draws only its last column, so the others must be given.")
        drawn = self._means(rows) + self.std * rng.standard_normal(len(rows))
        return np.column_stack([rows[:, :-1], np.where(np.isnan(rows[:, -1]), drawn, rows[:, -1])])

    def _fit_warnings(self) -> list[str]:
        return [COLLAPSED_WARNING] if self._is_collapsed else []
