"""The Dirichlet distribution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.conditionals import ConditionalPeaks
from bayesloom.engine.models.core.moments import moments
from bayesloom.engine.models.core.summaries import Moments
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.distributions.base import Distribution
from bayesloom.engine.models.distributions.exponential_family import solve_dirichlet


class Dirichlet(Distribution):
    """Rows of positive shares that sum to one. Blank cells share what the others leave.

    Parameters
    ----------
    alpha : array of shape (width,), optional
        The concentration of each of two or more columns. Leave it out to learn it. It is kept as an attribute.
    """

    parameter_names = ("alpha",)

    def __init__(self, alpha: Any = None) -> None:
        self.alpha: Any = None if alpha is None else checks.positive_array("alpha", alpha, 1)
        if alpha is not None:
            self._init_columns([False] * len(alpha))

    def _init_columns(self, is_label: Sequence[bool]) -> None:
        super()._init_columns(is_label)
        if self.width == 1:
            raise Error("A Dirichlet needs at least two columns in X, and a value of alpha for each.")

    def supports(self, data: Floats) -> Bools:
        rest = 1 - np.nansum(data, axis=1)
        return np.asarray(~(data <= 0).any(1) & np.where(np.isnan(data).any(1), rest > 0, np.abs(rest) < 1e-6))

    def _has_latents(self, data: Floats) -> bool:
        return bool(np.isnan(data).any())

    def _remainders(self, rows: Floats, alpha: Floats) -> tuple[Floats, Floats]:
        """The share and concentration of each row's blanks together; both 1 if it has none."""
        pooled = (np.isnan(rows) * alpha).sum(1, keepdims=True)
        return np.where(pooled > 0, 1 - np.nansum(rows, axis=1, keepdims=True), 1), np.where(pooled > 0, pooled, 1)

    def log_density(self, data: Floats) -> Floats:
        is_inside = self.supports(data)
        rows = np.where(is_inside[:, None], data, np.nan)
        rest, pooled = self._remainders(rows, self.alpha)
        cells = np.hstack([(self.alpha - 1) * np.log(rows) - gammaln(self.alpha), (pooled - 1) * np.log(rest)])
        return np.where(is_inside, gammaln(self.alpha.sum()) + np.nansum(cells, 1) - gammaln(pooled[:, 0]), -np.inf)

    def statistics(self, data: Floats, weights: Floats) -> Moments:
        rows, weights = data[weights > 0], weights[weights > 0]
        if not (is_inside := self.supports(rows)).all():
            raise Error(f"X holds {rows[~is_inside][0]}, outside the support of Dirichlet: positive, with sum 1.")
        alpha = np.ones(rows.shape[1]) if self.alpha is None else self.alpha
        rest, pooled = self._remainders(rows, alpha)
        return moments(np.where(np.isnan(rows), np.log(rest) + digamma(alpha) - digamma(pooled), np.log(rows)), weights)

    def update(self, summary: Moments) -> None:
        self.alpha = solve_dirichlet(summary.mean[0])

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        drawn = np.isnan(rows) * np.maximum(rng.gamma(self.alpha, size=rows.shape), 1e-300)
        shares = drawn / np.maximum(drawn.sum(1, keepdims=True), 1e-300)
        return np.where(np.isnan(rows), shares * self._remainders(rows, self.alpha)[0], rows)

    def conditional(self, rows: Floats, column: int) -> ConditionalPeaks:
        rest, pooled = self._remainders(rows, self.alpha)
        share = self.alpha[column] / pooled
        return ConditionalPeaks(np.ones_like(rest), rest * share, rest * np.sqrt(share * (1 - share) / (pooled + 1)))
