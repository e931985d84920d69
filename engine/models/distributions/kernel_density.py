"""Kernel density estimates."""

from typing import Any

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.conditionals import ConditionalPeaks
from bayesloom.engine.models.core.drawing import draw_from_rows, draw_from_vector
from bayesloom.engine.models.core.likelihoods import log, normalize
from bayesloom.engine.models.core.moments import moments
from bayesloom.engine.models.core.stack import Stack
from bayesloom.engine.models.core.summaries import WeightedRows
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import require_finite
from bayesloom.engine.models.distributions.base import Distribution
from bayesloom.engine.models.distributions.normal import add_normal_scores


class KernelDensity(Distribution):
    """A kernel density estimate: a small bump on each of some points. A fit takes its rows that have no blank.

    Parameters
    ----------
    points : array of shape (n_points,) or (n_points, width), optional
        Leave them out to take them from a fit. They are kept as an attribute, with a row for each.
    bandwidth : float or array of shape (width,), optional
        A gaussian kernel's standard deviation, or another's half-width. By default Scott's rule sets it for each
        column.
    kernel : {"gaussian", "uniform", "triangle"}, default "gaussian"
        The bump's shape.
    weights : array of shape (n_points,), optional
        The points' weights, on any scale.
    """

    _STDS = {"gaussian": 1.0, "uniform": 3**-0.5, "triangle": 6**-0.5}  # noqa: RUF012

    def __init__(
        self, points: Any = None, bandwidth: Any = None, kernel: str = "gaussian", weights: Any = None
    ) -> None:
        self.kernel = checks.one_of("kernel", kernel, self._STDS)
        self.bandwidth: Any = None if bandwidth is None else checks.positive_array("bandwidth", bandwidth)[()]
        self.points: Any = None
        if points is not None:
            rows = checks.finite_array("points", points)
            shares = (
                np.ones(len(rows)) if weights is None else checks.positive_array("weights", weights, 1, or_zero=True)
            )
            if len(shares) != len(rows) or not shares.any():
                raise Error("weights must have one value for each of the points, and not all zero.")
            self.update(WeightedRows(rows.reshape(len(rows), -1), shares))

    @property
    def is_fitted(self) -> bool:
        return self.points is not None

    def statistics(self, data: Floats, weights: Floats) -> WeightedRows:
        require_finite(data)
        kept = (weights > 0) & ~np.isnan(data).any(1)
        return WeightedRows(data[kept], weights[kept])

    def update(self, summary: WeightedRows) -> None:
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
            chosen = draw_from_vector(self._shares, rng, len(rows))
        else:
            chosen = np.concatenate([draw_from_rows(self._posterior(block)[1], rng) for block in self._blocks(rows)])
        if self.kernel == "gaussian":
            noise = rng.standard_normal(rows.shape)
        else:
            noise = rng.uniform(-1, 1, rows.shape) if self.kernel == "uniform" else rng.triangular(-1, 0, 1, rows.shape)
        return np.where(np.isnan(rows), self.points[chosen] + self._widths * noise, rows)

    def conditional(self, rows: Floats, column: int) -> ConditionalPeaks:
        values = self.points[:, column]
        powers = np.column_stack([values, values**2])
        mean, square = np.concatenate([self._posterior(block)[1] @ powers for block in self._blocks(rows)]).T[..., None]
        variance = np.maximum(square - mean**2, 0) + (self._widths[column] * self._STDS[self.kernel]) ** 2
        return ConditionalPeaks(np.ones_like(mean), mean, np.sqrt(variance))

    def _chunk_size(self, scored: bool) -> int:
        return 1024 if scored else super()._chunk_size(scored)

    def _count_own_parameters(self) -> int:
        return int(self.points.size)
