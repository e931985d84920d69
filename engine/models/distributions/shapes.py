"""The uniform distribution, Student's t, and kernel densities."""

from typing import Any

import numpy as np
from scipy.special import digamma, gammaln

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.conditionals import Peaks
from bayesloom.engine.models.core.stack import Stack, draw_indices, draw_many, log, moments, normalize
from bayesloom.engine.models.core.summaries import Extremes, Moments, Points, Summary, ratio
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import Batch, require_finite
from bayesloom.engine.models.distributions.base import Columnwise, Distribution, require_finite_sums
from bayesloom.engine.models.distributions.exponential_family import solve_gamma_shape
from bayesloom.engine.models.distributions.normal import add_normal_scores


class Uniform(Columnwise):
    parameter_names = ("low", "high")
    low: Any
    high: Any

    def __init__(self, low: Any = None, high: Any = None) -> None:
        self.set_parameters(
            low=None if low is None else checks.numbers("low", low),
            high=None if high is None else checks.numbers("high", high),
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
        self.assign(~np.isnan(summary.low), low=low - margin, high=high + margin)

    def draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.uniform(self.low, self.high, shape)

    def mean_and_std(self) -> tuple[Any, Any]:
        return (self.low + self.high) / 2, (self.high - self.low) / np.sqrt(12)


class StudentT(Columnwise):
    """Training learns the degrees of freedom only if `df` is not given, or `fit_df` is set."""

    parameter_names = ("df", "loc", "scale")
    is_iterative = True
    loc: Any
    scale: Any

    def __init__(self, df: Any = None, loc: Any = None, scale: Any = None, fit_df: bool | None = None) -> None:
        self.fit_df = df is None if fit_df is None else fit_df
        self.df: Any = checks.positive("df", 5.0 if df is None else df)[()]
        self.set_parameters(
            loc=None if loc is None else checks.numbers("loc", loc),
            scale=None if scale is None else checks.positive("scale", scale),
        )
        if self.width is not None and np.size(self.df) not in (1, self.width):
            raise Error("df must be a number, or a vector as long as loc.")

    def log_density(self, data: Floats) -> Floats:
        df, squares = self.df, ((data - self.loc) / self.scale) ** 2
        log_peak = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(np.sqrt(np.pi * df) * self.scale)
        return np.asarray(np.nansum(log_peak - (df + 1) / 2 * np.log1p(squares / df), axis=1))

    def initialize(self, batch: Batch, rng: np.random.Generator) -> None:
        if not self.is_fitted:
            columns = moments(batch.data, batch.weights)
            self.assign(True, loc=columns.mean[0], scale=np.sqrt(columns.variance[0] + columns.variance_floor()))

    def statistics(self, data: Floats, weights: Floats) -> Summary:
        """A t is a normal whose precision is drawn from a gamma; these are the expectations over that."""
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
        self.assign(logs.weight[0] > 0, loc=values.mean[0], scale=scale)
        if self.fit_df:
            gap = log(ratio(values.weight[0], logs.weight[0])) - logs.mean[0]
            self.assign(logs.weight[0] > 0, df=np.clip(2 * solve_gamma_shape(gap), 0.1, 1e6))

    def draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self.loc + self.scale * rng.standard_t(self.df, shape)

    def mean_and_std(self) -> tuple[Any, Any]:
        return self.loc, self.scale

    def n_own_parameters(self) -> int:
        return int(np.size(self.loc)) * (2 + self.fit_df)


class KernelDensity(Distribution):
    """A kernel on each point: "gaussian", "uniform" or "triangle", with `bandwidth` as its std or half-width.

    Without a bandwidth, each fit chooses one for each column by Scott's rule.
    """

    _STDS = {"gaussian": 1.0, "uniform": 3**-0.5, "triangle": 6**-0.5}  # noqa: RUF012

    def __init__(
        self, points: Any = None, bandwidth: Any = None, kernel: str = "gaussian", weights: Any = None
    ) -> None:
        self.kernel = checks.choice("kernel", kernel, self._STDS)
        self.bandwidth: Any = None if bandwidth is None else checks.positive("bandwidth", bandwidth)[()]
        self.points: Any = None
        if points is not None:
            rows = checks.numbers("points", points)
            shares = np.ones(len(rows)) if weights is None else checks.positive("weights", weights, 1, or_zero=True)
            if len(shares) != len(rows) or not shares.any():
                raise Error("weights must have one value for each of the points, and not all zero.")
            self.update(Points(rows.reshape(len(rows), -1), shares))

    @property
    def is_fitted(self) -> bool:
        return self.points is not None

    def statistics(self, data: Floats, weights: Floats) -> Points:
        require_finite(data)
        kept = (weights > 0) & ~np.isnan(data).any(1)
        return Points(data[kept], weights[kept])

    def update(self, summary: Points) -> None:
        if not len(summary.rows):
            raise Error("A kernel density needs a row of X with no blanks.")
        self.points, self.weights, self.width = summary.rows, summary.weights, summary.rows.shape[1]
        if np.size(self.bandwidth) not in (1, self.width):
            raise Error(f"bandwidth must be a number, or one for each of the {self.width} columns.")
        self._shares = self.weights / self.weights.sum()
        columns, count = moments(self.points, self._shares), 1 / (self._shares**2).sum()
        std = np.sqrt(np.maximum(columns.variance[0] * count / max(count - 1, 1e-9), columns.variance_floor()))
        scott = std * count ** (-1 / (self.width + 4)) / self._STDS[self.kernel]
        self._widths = scott if self.bandwidth is None else np.broadcast_to(self.bandwidth, scott.shape)

    def _posterior(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each row's log-density, and each point's share of it."""
        stack = Stack([self] * len(self.points))
        scores = np.full((len(rows), stack.stride), -np.inf)
        own = scores[:, : len(self.points)]
        own[:] = log(self._shares)
        if self.kernel == "gaussian":
            add_normal_scores(stack, rows, self.points, np.broadcast_to(self._widths, self.points.shape), scores)
        else:
            for values, points, width in zip(rows.T, self.points.T, self._widths, strict=True):
                gaps = np.abs(values[:, None] - points) / width
                heights = (gaps <= 1) / 2 if self.kernel == "uniform" else np.maximum(1 - gaps, 0)
                own += np.where(np.isnan(gaps), 0, log(heights / width))
        return normalize(scores), own

    def _blocks(self, rows: Floats) -> list[Floats]:
        return np.array_split(rows, len(rows) * len(self.points) // (1 << 20) + 1)

    def log_density(self, data: Floats) -> Floats:
        return np.concatenate([self._posterior(block)[0] for block in self._blocks(data)])

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        if np.isnan(rows).all():
            chosen = draw_many(self._shares, rng, len(rows))
        else:
            chosen = np.concatenate([draw_indices(self._posterior(block)[1], rng) for block in self._blocks(rows)])
        if self.kernel == "gaussian":
            noise = rng.standard_normal(rows.shape)
        else:
            noise = rng.uniform(-1, 1, rows.shape) if self.kernel == "uniform" else rng.triangular(-1, 0, 1, rows.shape)
        return np.where(np.isnan(rows), self.points[chosen] + self._widths * noise, rows)

    def conditional(self, rows: Floats, column: int) -> Peaks:
        values = self.points[:, column]
        powers = np.column_stack([values, values**2])
        mean, square = np.concatenate([self._posterior(block)[1] @ powers for block in self._blocks(rows)]).T[..., None]
        variance = np.maximum(square - mean**2, 0) + (self._widths[column] * self._STDS[self.kernel]) ** 2
        return Peaks(np.ones_like(mean), mean, np.sqrt(variance))

    def chunk_size(self, scored: bool) -> int:
        return 1024 if scored else super().chunk_size(scored)

    def n_own_parameters(self) -> int:
        return int(self.points.size)
