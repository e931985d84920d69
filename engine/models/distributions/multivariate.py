"""The multivariate normal distribution."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core.conditionals import ConditionalPeaks
from bayesloom.engine.models.core.device_rows import DeviceRows
from bayesloom.engine.models.core.lane_pairs import PAIR
from bayesloom.engine.models.core.moments import moments
from bayesloom.engine.models.core.stack import Stack
from bayesloom.engine.models.core.summaries import Moments
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import TrainingBatch, as_floats, sort_patterns
from bayesloom.engine.models.distributions import gaussian_kernels
from bayesloom.engine.models.distributions.base import COLLAPSED_WARNING, Distribution, require_finite_sums
from bayesloom.engine.models.distributions.gaussian_kernels import TILE
from bayesloom.engine.models.distributions.normal import LOG_ROOT_TAU, NormalStack
from bayesloom.engine.numerics.lanes import DOUBLES, aligned_zeros, round_up

_COVARIANCE_TYPES = {"full": "full", "diagonal": "diagonal", "diag": "diagonal", "spherical": "spherical"}
# Past this many columns, one matrix product for each component is quicker.
_WIDEST_DRAWN_BY_ROW = 32


class CovarianceFactors:
    """What scoring and drawing need of a full covariance."""

    def __init__(self, covariance: Floats) -> None:
        self.root = np.linalg.cholesky(covariance)
        # Upper triangular, with (x - mean) @ whitener standard normal.
        self.whitener = np.linalg.inv(self.root.T)
        self.log_peak = float(-np.log(self.root.diagonal()).sum() - len(covariance) * LOG_ROOT_TAU)

    @cached_property
    def panels(self) -> Floats:
        """The whitener, a pair of lanes of columns at a time."""
        width = len(self.whitener)
        padded = np.zeros((round_up(width, PAIR), width))
        padded[:width] = self.whitener.T
        panels: Floats = aligned_zeros((len(padded) // PAIR, width, PAIR), np.float64)
        panels[:] = padded.reshape(-1, PAIR, width).transpose(0, 2, 1)
        return panels

    @cached_property
    def precision(self) -> Floats:
        """Padded to whole lanes."""
        precision = np.zeros((width := len(self.whitener), round_up(width, DOUBLES)))
        precision[:, :width] = self.whitener @ self.whitener.T
        return precision


class CompletedRows(NamedTuple):
    """Rows with their blanks filled; see `complete_rows`."""

    rows: Floats
    log_volumes: Floats
    variances: Floats
    covariance: Floats


class MultivariateNormal(Distribution):
    """A normal distribution over several columns together. Training fills in for blanks by EM.

    Parameters
    ----------
    mean : array of shape (width,), optional
        Give it with `covariance`, or neither to learn them. Both are kept as attributes.
    covariance : float, or array of shape (width,) or (width, width), optional
        One variance for all columns, one for each, or a matrix.
    covariance_type : {"full", "diagonal", "spherical"}, optional
        By default that of `covariance`, or "full".
    min_std : float or array of shape (width,), default 0
        Training keeps the standard deviation in every direction at or above this.
    prior_std : float, default 0
        It is also kept at or above this divided by the rows' total weight, which steadies a component of few rows.
    """

    parameter_names = ("mean", "covariance")
    _is_collapsed = False

    def __init__(
        self,
        mean: Any = None,
        covariance: Any = None,
        covariance_type: str | None = None,
        min_std: Any = 0.0,
        prior_std: float = 0.0,
    ) -> None:
        self.prior_std = checks.positive_number("prior_std", prior_std, or_zero=True)
        self.min_std = checks.positive_array("min_std", min_std, or_zero=True)[()]
        if (mean is None) != (covariance is None):
            raise Error("MultivariateNormal needs mean and covariance, or neither if they are to be learned.")
        self.mean: Any = None if mean is None else checks.finite_array("mean", mean, 1)
        spread = None if covariance is None else checks.finite_array("covariance", covariance)
        implied = "full" if spread is None else {0: "spherical", 1: "diagonal"}.get(spread.ndim, "full")
        self.covariance_type = _COVARIANCE_TYPES[
            checks.one_of("covariance_type", covariance_type or implied, _COVARIANCE_TYPES)
        ]
        if spread is not None:
            self.width = len(mean)
            shape = (self.width,) * {"spherical": 0, "diagonal": 1, "full": 2}[self.covariance_type]
            if spread.shape != shape:
                raise Error(f"A {self.covariance_type} covariance must have shape {shape}, not {spread.shape}.")
            if spread.ndim < 2:
                checks.positive_array("covariance", spread)
            elif np.abs(spread - spread.T).max() > 1e-8 * np.abs(spread).max():
                raise Error("covariance must be symmetric.")
        try:
            self.covariance = None if spread is None else spread[()]
        except np.linalg.LinAlgError:
            raise Error("covariance must be positive definite.") from None

    @property
    def covariance(self) -> Any:
        """A matrix, a variance for each column, or one for all, as `covariance_type` says."""
        return self._covariance

    @covariance.setter
    def covariance(self, covariance: Any) -> None:
        if np.ndim(covariance) == 2:
            self.factors = CovarianceFactors(covariance := as_floats(covariance))
        self._covariance = covariance

    @property
    def _is_full(self) -> bool:
        return self.covariance_type == "full"

    @property
    def _runs_on_gpu(self) -> bool:
        return self._is_full and type(self) is MultivariateNormal

    @property
    def std(self) -> Floats:
        """Each column's standard deviation."""
        return np.asarray(np.sqrt(self.covariance.diagonal() if self._is_full else self.covariance) + 0 * self.mean)

    def _least_variance(self, weight: Any) -> Floats:
        return np.asarray(np.maximum(self.min_std, self.prior_std / np.maximum(weight, 1)) ** 2)

    def _init_columns(self, is_label: Sequence[bool]) -> None:
        super()._init_columns(is_label)
        checks.require_min_std_shape(self.min_std, len(is_label))

    def _make_stack(self, members: Sequence[Any]) -> Stack[Any]:
        if any(member._is_full != self._is_full for member in members):
            return Stack(members)
        return FullCovarianceStack(members) if self._is_full else _DiagonalStack(members)

    def _has_latents(self, data: Floats) -> bool:
        return self._is_full and not isinstance(data, DeviceRows) and bool(np.isnan(data).any())

    def _initialize(self, batch: TrainingBatch, rng: np.random.Generator) -> None:
        if self.is_fitted:
            return
        if self._has_latents(batch.data):
            # Blanks are filled under the present parameters, so some are needed first.
            columns = moments(batch.data, batch.weights)
            self.mean = columns.mean[0]
            self.covariance = np.diag(np.maximum(columns.variance[0], columns.variance_floor()))
        self.update(self.statistics(batch.data, batch.weights))

    def _complete_rows(
        self,
        rows: Floats,
        patterns: tuple[Ints, Ints] | None = None,
        weights: Floats | None = None,
        noise: Floats | None = None,
    ) -> CompletedRows:
        """Fill each row's blanks with their conditional means, or with standard normal `noise`, with draws.

        `patterns` is `sort_patterns` of the blanks. Training passes it to save time, and then gets no variances.
        """
        (n_rows, width), stride = rows.shape, self.factors.precision.shape[1]
        variances = np.zeros((0, 0) if patterns else rows.shape)
        done = CompletedRows(rows.copy(), np.empty(n_rows), variances, np.zeros((width, width)))
        order, bounds = patterns or sort_patterns(np.isnan(rows))
        gaussian_kernels.complete_rows(
            done.rows,
            order,
            bounds,
            as_floats(self.mean),
            self.factors.precision,
            as_floats(np.zeros(n_rows) if weights is None else weights),
            np.empty((0, 0)) if noise is None else noise,
            (np.empty(width, np.intp), np.empty((width, width)), np.empty(width), np.zeros(stride)),
            *done[1:],
        )
        return done

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((n, len(self.mean)))
        drawn: Floats = noise @ self.factors.root.T if self._is_full else noise * self.std
        drawn += self.mean
        return drawn

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        if not self._is_full:
            return np.where(np.isnan(rows), self.draw(len(rows), rng), rows)
        return self._complete_rows(rows, noise=rng.standard_normal(rows.shape)).rows

    def conditional(self, rows: Floats, column: int) -> ConditionalPeaks:
        ones = np.ones((len(rows), 1))
        if not self._is_full:
            return ConditionalPeaks(ones, ones * self.mean[column], ones * self.std[column])
        done = self._complete_rows(rows)
        return ConditionalPeaks(ones, done.rows[:, [column]], np.sqrt(done.variances[:, [column]]))

    def _count_own_parameters(self) -> int:
        width = len(self.mean)
        return width + (width * (width + 1) // 2 if self._is_full else np.size(self.covariance))

    def _fit_warnings(self) -> list[str]:
        return [COLLAPSED_WARNING] if self._is_collapsed else []


def _blank_patterns(rows: Floats) -> tuple[Ints, Ints] | None:
    return sort_patterns(is_blank) if (is_blank := np.isnan(rows)).any() else None


def _mirror_lower_triangle(lower: Floats) -> Floats:
    return np.where(np.tri(lower.shape[1], dtype=bool), lower, lower.transpose(0, 2, 1))


def _narrow_moments(rows: Floats, shares: Floats, count: int) -> Moments:
    width = rows.shape[1]
    sums = aligned_zeros((width + 2, width, shares.shape[1]), np.float64)
    gaps = aligned_zeros((width, PAIR), np.float64)
    gaussian_kernels.narrow_moments(as_floats(rows), shares, gaps, sums[0, 0], sums[1], sums[2:])
    by_component = sums[:, :, :count].transpose(2, 0, 1)
    return Moments(
        by_component[:, 0, :1].repeat(width, 1), by_component[:, 1], _mirror_lower_triangle(by_component[:, 2:])
    )


class FullCovarianceStack(Stack[MultivariateNormal]):
    def add_scores(self, data: Floats | DeviceRows, scores: Floats) -> None:
        if isinstance(data, DeviceRows):
            every = [member.factors for member in self.members]
            squares = data.squared_distances([m.mean for m in self.members], [each.whitener for each in every])
            scores[:, : len(every)] += np.array([each.log_peak for each in every]) - squares / 2
            return
        if (
            not (patterns := _blank_patterns(data))
            and len(self.members) > 1
            and data.shape[1] <= min(32, 5 * len(self.members))
        ):
            self._add_narrow_scores(data, scores)
            return
        for position, member in enumerate(self.members):
            rows, factors = data, member.factors
            if patterns:
                rows, log_volumes, _, _ = member._complete_rows(data, patterns)
                scores[:, position] += log_volumes
            origin = np.zeros(len(factors.panels) * PAIR)
            origin[: data.shape[1]] = -np.einsum("i,ij->j", member.mean, factors.whitener)
            gaussian_kernels.add_scores(as_floats(rows), factors.panels, origin, factors.log_peak, scores, position)

    def _add_narrow_scores(self, rows: Floats, scores: Floats) -> None:
        width = rows.shape[1]
        # Each member's whitener, then its origin, then its log peak.
        table = aligned_zeros((width + 2, width, self.stride), np.float64)
        own = table[:, :, : len(self.members)].transpose(2, 0, 1)
        own[:, :width] = [member.factors.whitener for member in self.members]
        own[:, width] = -np.einsum("ki,kij->kj", [member.mean for member in self.members], own[:, :width])
        own[:, -1, 0] = [member.factors.log_peak for member in self.members]
        gaussian_kernels.add_narrow_scores(as_floats(rows), table[:width], table[width], table[-1, 0], scores)

    def draw_given_row(self, row: Floats, chosen: Ints, rng: np.random.Generator) -> Floats:
        if not np.isnan(row).all() or (width := row.shape[1]) > _WIDEST_DRAWN_BY_ROW:
            return super().draw_given_row(row, chosen, rng)
        # Each member's transposed root, and then its mean.
        tables = aligned_zeros((len(self.members), width + 1, round_up(width, DOUBLES)), np.float64)
        tables[:, :width, :width] = [member.factors.root.T for member in self.members]
        tables[:, width, :width] = [member.mean for member in self.members]
        drawn = rng.standard_normal((len(chosen), width))
        gaussian_kernels.colour_noise(drawn, chosen, tables, np.empty(tables.shape[2]))
        return drawn

    def statistics(self, data: Floats | DeviceRows, shares: Floats) -> Moments:
        if isinstance(data, DeviceRows):
            return data.moments(shares[:, : len(self.members)])
        count, width, patterns = len(self.members), data.shape[1], _blank_patterns(data)
        if not patterns and count > 1 and width <= min(12, 2 * count):
            return _narrow_moments(data, shares, count)
        stride = round_up(width, PAIR)
        rows, tile = (aligned_zeros((height, stride), np.float64) for height in (len(data), TILE))
        weights, means = np.empty((count, width)), np.zeros((count, stride))
        lower, hidden = aligned_zeros((count, round_up(width, 4), stride), np.float64), np.zeros((count, width, width))
        rows[:, :width] = data
        for position, member in enumerate(self.members):
            if patterns:
                rows[:, :width], _, _, hidden[position] = member._complete_rows(data, patterns, shares[:, position])
            weights[position] = gaussian_kernels.moments(rows, shares, position, tile, means[position], lower[position])
        return Moments(weights, means[:, :width], _mirror_lower_triangle(lower[:, :width, :width]) + hidden)

    def update(self, summary: Moments) -> None:
        require_finite_sums(summary)
        floor = summary.variance_floor()
        for member, weight, mean, scatter in zip(
            self.members, summary.weight[:, 0], summary.mean, summary.scatter, strict=False
        ):
            if weight > 0 and not member.frozen:
                member.mean = mean.copy()
                self._set_covariance(
                    member, (scatter + scatter.T) / (2 * weight), floor, member._least_variance(weight)
                )

    @staticmethod
    def _set_covariance(member: MultivariateNormal, covariance: Floats, floor: Floats, chosen: Floats) -> None:
        """No direction may be narrower than the floors of the columns that it runs through."""
        least = np.maximum(floor, 1e-10 * covariance.diagonal())
        units = np.sqrt(np.maximum(least, chosen))
        scaled = covariance / units / units[:, None]
        try:
            np.linalg.cholesky(scaled - np.eye(len(units)))
            member.covariance, member._is_collapsed = covariance, False
        except np.linalg.LinAlgError:
            variances, axes = np.linalg.eigh(scaled)
            scaled = (axes * np.maximum(variances, 1)) @ axes.T
            member.covariance = (scaled + scaled.T) / 2 * np.outer(units, units)
            member._is_collapsed = bool((least > chosen).any())


class _DiagonalStack(NormalStack):
    members: Sequence[Any]

    def update(self, summary: Moments) -> None:
        require_finite_sums(summary)
        floors = summary.variance_floor()
        for member, weight, mean, variance in zip(
            self.members, summary.weight, summary.mean, summary.variance, strict=False
        ):
            if member.frozen or (member.is_fitted and not weight.any()):
                continue
            old_mean, old_variance = (member.mean, member.covariance) if member.is_fitted else (0.0, 1.0)
            variance = np.maximum(np.where(weight > 0, variance, old_variance), member._least_variance(weight))
            floor = floors
            if member.covariance_type == "spherical":
                variance, floor = np.average(variance, weights=weight + 1e-300), floors.mean()
            member.mean, member.covariance = np.where(weight > 0, mean, old_mean), np.maximum(variance, floor)
            member._is_collapsed = bool(np.any(variance < floor))
