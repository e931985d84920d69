"""Student's t distribution."""

from typing import Any

import numpy as np
from scipy.special import digamma, gammaln

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.likelihoods import log
from bayesloom.engine.models.core.moments import moments
from bayesloom.engine.models.core.summaries import Moments, Summary, ratio
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import TrainingBatch
from bayesloom.engine.models.distributions.base import ColumnwiseDistribution, require_finite_sums
from bayesloom.engine.models.distributions.exponential_family import solve_gamma_shape


class StudentT(ColumnwiseDistribution):
    """Student's t distribution, for each of one or more independent columns with heavy tails.

    Parameters
    ----------
    df : float or array of shape (width,), optional
        The degrees of freedom. By default they are learned, starting from 5.
    loc, scale : float or array of shape (width,), optional
        The centre and the spread. Give both, or neither to learn them. All three are kept as attributes.
    fit_df : bool, optional
        Whether training changes `df`. By default it does only if none is given.
    """

    parameter_names = ("df", "loc", "scale")
    is_iterative = True
    loc: Any
    scale: Any

    def __init__(self, df: Any = None, loc: Any = None, scale: Any = None, fit_df: bool | None = None) -> None:
        self.fit_df = df is None if fit_df is None else fit_df
        self.df: Any = checks.positive_array("df", 5.0 if df is None else df)[()]
        self._init_parameters(
            loc=None if loc is None else checks.finite_array("loc", loc),
            scale=None if scale is None else checks.positive_array("scale", scale),
        )
        if self.width is not None and np.size(self.df) not in (1, self.width):
            raise Error("df must be a number, or a vector as long as loc.")

    def log_density(self, data: Floats) -> Floats:
        df, squares = self.df, ((data - self.loc) / self.scale) ** 2
        log_peak = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(np.sqrt(np.pi * df) * self.scale)
        return np.asarray(np.nansum(log_peak - (df + 1) / 2 * np.log1p(squares / df), axis=1))

    def _initialize(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        if not self.is_fitted:
            columns = moments(batch.data, batch.weights)
            self._assign_parameters(
                True, loc=columns.mean[0], scale=np.sqrt(columns.variance[0] + columns.variance_floor())
            )

    def statistics(self, data: Floats, weights: Floats) -> Summary:
        # A t is a normal whose precision is drawn from a gamma; these are the expectations over that.
        precisions = (self.df + 1) / (self.df + ((data - self.loc) / self.scale) ** 2)
        mean_logs = np.log(precisions) + digamma((self.df + 1) / 2) - np.log((self.df + 1) / 2)
        cells = weights[:, None] * precisions
        weight = np.nansum(cells, axis=0)
        mean = ratio(np.nansum(cells * data, axis=0), weight)
        scatter = np.nansum(cells * (data - mean) ** 2, axis=0)
        return Moments(weight[None], mean[None], scatter[None]), moments(mean_logs, weights)

    def update(self, summary: Summary) -> None:
        values, logs = summary
        require_finite_sums(values)
        # Letting the precisions' mean move too leads to the same maximum in far fewer steps.
        scale = np.sqrt(np.maximum(values.variance[0], values.variance_floor()))
        self._assign_parameters(logs.weight[0] > 0, loc=values.mean[0], scale=scale)
        if self.fit_df:
            gap = log(ratio(values.weight[0], logs.weight[0])) - logs.mean[0]
            self._assign_parameters(logs.weight[0] > 0, df=np.clip(2 * solve_gamma_shape(gap), 0.1, 1e6))

    def _draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self.loc + self.scale * rng.standard_t(self.df, shape)

    def _mean_and_std(self) -> tuple[Any, Any]:
        return self.loc, self.scale

    def _count_own_parameters(self) -> int:
        return int(np.size(self.loc)) * (2 + self.fit_df)
