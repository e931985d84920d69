"""Distributions whose log-density is linear in a few features of each cell, and whose fit needs only their means."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.special import betaln, digamma, gammaln, polygamma

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.conditionals import Peaks
from bayesloom.engine.models.core.stack import Stack, labelled_moments, log, moments, shared_moments
from bayesloom.engine.models.core.summaries import Moments
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import as_floats
from bayesloom.engine.models.distributions.base import Columnwise, Distribution, require_finite_sums

# Stands for log(0) in a product, where zero times it must be zero.
_NEVER = -1e250
# Tied values would drive a concentration to infinity.
_MOST_CONCENTRATION = 1e9
_LOG_FACTORIALS = gammaln(np.arange(1, 4097))


def _log(values: Any) -> Floats:
    return np.maximum(log(values), _NEVER)


def _optional(name: str, value: Any, or_zero: bool = False) -> Floats | None:
    return None if value is None else checks.positive(name, value, or_zero=or_zero)


class _Linear(Columnwise):
    """log p(x) = sum(slope * feature(x)) + intercept + base(x)."""

    def features(self, rows: Floats) -> list[Floats]:
        return [rows]

    def coefficients(self) -> tuple[list[Any], Any]:
        """A slope for each feature, and the intercept."""
        raise NotImplementedError

    def log_base(self, rows: Floats) -> Any:
        return 0.0

    def solve(self, *means: Floats) -> dict[str, Floats]:
        """The parameters under which the features have these means."""
        raise NotImplementedError

    def reaches(self, rows: Floats) -> Bools:
        """Where the density is defined, which may include ends that no fit can take."""
        return self.allows(rows)

    def stack_with(self, members: Sequence[Any]) -> Stack[Any]:
        return _LinearStack(members)


class _LinearStack(Stack[_Linear]):
    def add_scores(self, data: Floats, scores: Floats) -> None:
        family, ones = self.members[0], np.ones(data.shape[1])
        is_inside = family.reaches(data) | np.isnan(data)
        rows = data if (is_plain := is_inside.all()) else np.where(is_inside, data, np.nan)
        slopes, intercepts = zip(*(member.coefficients() for member in self.members), strict=True)
        for position, feature in enumerate(family.features(rows)):
            slope = self.side_by_side([each[position] * ones for each in slopes])
            intercept = self.side_by_side([each * ones * (position == 0) for each in intercepts])
            kernels.add_linear_scores(as_floats(feature), slope, intercept, scores)
        if np.any(log_base := family.log_base(rows)):
            scores += log_base[:, None]
        if not is_plain:
            scores[~is_inside.all(1)] = -np.inf
        np.multiply(scores, np.inf, out=scores, where=np.abs(scores) > 1e200)

    def _features(self, rows: Floats, weights: Floats) -> Floats:
        family = self.members[0]
        if not (is_inside := family.allows(rows) | np.isnan(rows)).all():
            family.require_support(rows, weights)
            rows = np.where(is_inside, rows, np.nan)
        return np.hstack(features) if len(features := family.features(rows)) > 1 else features[0]

    def statistics(self, data: Floats, shares: Floats) -> Moments:
        return shared_moments(self._features(data, shares), shares, len(self.members))

    def labelled_statistics(self, data: Floats, labels: Ints, weights: Floats) -> Moments:
        return labelled_moments(self._features(data, weights[:, None]), labels, weights, len(self.members))

    def update(self, summary: Moments) -> None:
        require_finite_sums(summary)
        for member, weight, mean in zip(self.members, summary.weight, summary.mean, strict=False):
            if not member.frozen:
                is_seen = weight[: member.width] > 0
                # A column that was never seen is fitted to two values that every family allows.
                usual = [feature.mean() for feature in member.features(np.array([0.25, 0.75]))]
                means = np.where(is_seen, mean.reshape(len(usual), -1), np.array(usual)[:, None])
                member.assign(is_seen, **member.solve(*means))


class Exponential(_Linear):
    parameter_names = ("rate",)
    domain: ClassVar = "numbers that are not negative"
    rate: Any

    def __init__(self, rate: Any = None) -> None:
        self.set_parameters(rate=_optional("rate", rate))

    def allows(self, rows: Floats) -> Bools:
        return rows >= 0

    def coefficients(self) -> tuple[list[Any], Any]:
        return [-self.rate], np.log(self.rate)

    def solve(self, *means: Floats) -> dict[str, Floats]:
        return {"rate": 1 / np.maximum(means[0], 1e-100)}

    def draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.exponential(1 / self.rate, shape)

    def mean_and_std(self) -> tuple[Any, Any]:
        return 1 / self.rate, 1 / self.rate


class HalfNormal(_Linear):
    """The size of a normal number whose mean is zero, and whose std is `scale`."""

    parameter_names = ("scale",)
    domain: ClassVar = "numbers that are not negative"
    scale: Any

    def __init__(self, scale: Any = None) -> None:
        self.set_parameters(scale=_optional("scale", scale))

    def allows(self, rows: Floats) -> Bools:
        return rows >= 0

    def features(self, rows: Floats) -> list[Floats]:
        return [rows**2]

    def coefficients(self) -> tuple[list[Any], Any]:
        return [-0.5 / self.scale**2], np.log(2 / np.pi) / 2 - np.log(self.scale)

    def solve(self, *means: Floats) -> dict[str, Floats]:
        return {"scale": np.sqrt(np.maximum(means[0], 1e-100))}

    def draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self.scale * np.abs(rng.standard_normal(shape))

    def mean_and_std(self) -> tuple[Any, Any]:
        return self.scale * np.sqrt(2 / np.pi), self.scale * np.sqrt(1 - 2 / np.pi)


class Poisson(_Linear):
    parameter_names = ("rate",)
    is_discrete = True
    domain: ClassVar = "whole numbers that are not negative"
    rate: Any

    def __init__(self, rate: Any = None) -> None:
        self.set_parameters(rate=_optional("rate", rate, or_zero=True))

    def allows(self, rows: Floats) -> Bools:
        return np.asarray((rows >= 0) & (rows == np.floor(rows)))

    def coefficients(self) -> tuple[list[Any], Any]:
        return [_log(self.rate)], -self.rate

    def log_base(self, rows: Floats) -> Any:
        counts = np.fmax(rows, 0)
        is_small = counts.max(initial=0) < len(_LOG_FACTORIALS)
        return -np.einsum("ij->i", _LOG_FACTORIALS.take(counts.astype(np.intp)) if is_small else gammaln(counts + 1))

    def solve(self, *means: Floats) -> dict[str, Floats]:
        return {"rate": np.maximum(means[0], 1e-12)}

    def draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.poisson(self.rate, shape)

    def mean_and_std(self) -> tuple[Any, Any]:
        return self.rate, np.sqrt(self.rate)


class Bernoulli(_Linear):
    parameter_names = ("p",)
    is_discrete = True
    domain: ClassVar = "0 and 1"
    p: Any

    def __init__(self, p: Any = None) -> None:
        self.set_parameters(p=_optional("p", p, or_zero=True))
        if p is not None and np.max(self.p) > 1:
            raise Error(f"p must lie between 0 and 1, but holds {np.max(self.p):g}.")

    def allows(self, rows: Floats) -> Bools:
        return np.asarray((rows == 0) | (rows == 1))

    def features(self, rows: Floats) -> list[Floats]:
        return [rows, 1 - rows]

    def coefficients(self) -> tuple[list[Any], Any]:
        return [_log(self.p), _log(1 - self.p)], 0.0

    def solve(self, *means: Floats) -> dict[str, Floats]:
        # An outcome that was never seen is not thereby impossible.
        return {"p": np.clip(means[0], 1e-12, 1 - 1e-12)}

    def draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.random(shape) < self.p

    def mean_and_std(self) -> tuple[Any, Any]:
        return self.p, np.sqrt(self.p * (1 - self.p))


class Gamma(_Linear):
    parameter_names = ("shape", "rate")
    domain: ClassVar = "positive numbers"
    shape: Any
    rate: Any

    def __init__(self, shape: Any = None, rate: Any = None) -> None:
        self.set_parameters(shape=_optional("shape", shape), rate=_optional("rate", rate))

    def allows(self, rows: Floats) -> Bools:
        return rows > 0

    def reaches(self, rows: Floats) -> Bools:
        return rows >= 0

    def features(self, rows: Floats) -> list[Floats]:
        return [rows, _log(rows)]

    def coefficients(self) -> tuple[list[Any], Any]:
        return [-self.rate, self.shape - 1], self.shape * np.log(self.rate) - gammaln(self.shape)

    def solve(self, *means: Floats) -> dict[str, Floats]:
        shape = solve_gamma_shape(np.log(means[0]) - means[1])
        return {"shape": shape, "rate": shape / means[0]}

    def draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.gamma(self.shape, 1 / self.rate, shape)

    def mean_and_std(self) -> tuple[Any, Any]:
        return self.shape / self.rate, np.sqrt(self.shape) / self.rate


def solve_gamma_shape(gap: Floats) -> Floats:
    """Solve log(a) - digamma(a) = gap, by Newton's method on 1 / a."""
    gap = np.maximum(gap, 0.5 / _MOST_CONCENTRATION)
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(4):
        shape = 1 / (1 / shape + (np.log(shape) - digamma(shape) - gap) / (shape - shape**2 * polygamma(1, shape)))
    return np.asarray(shape)


def _solve_dirichlet(mean_logs: Floats) -> Floats:
    """The concentrations, along the first axis, that give these means of log x; by Newton's method."""
    geometric = np.exp(mean_logs)
    gap = np.maximum(1 - geometric.sum(0), 0.5 / _MOST_CONCENTRATION)
    alpha = 0.5 + geometric * (len(geometric) - 1) / (2 * gap)
    for _ in range(100):
        slope, curvature = digamma(alpha.sum(0)) - digamma(alpha) + mean_logs, polygamma(1, alpha)
        shared = (slope / curvature).sum(0) / ((1 / curvature).sum(0) - 1 / polygamma(1, alpha.sum(0)))
        step = np.where(gap > 1 / _MOST_CONCENTRATION, (slope - shared) / curvature, 0)
        alpha = np.maximum(alpha + step, alpha / 4)
        if (np.abs(step) < 1e-10 * alpha).all():
            break
    return np.asarray(alpha)


class Beta(_Linear):
    parameter_names = ("alpha", "beta")
    domain: ClassVar = "numbers strictly between 0 and 1"
    alpha: Any
    beta: Any

    def __init__(self, alpha: Any = None, beta: Any = None) -> None:
        self.set_parameters(alpha=_optional("alpha", alpha), beta=_optional("beta", beta))

    def allows(self, rows: Floats) -> Bools:
        return (rows > 0) & (rows < 1)

    def reaches(self, rows: Floats) -> Bools:
        return (rows >= 0) & (rows <= 1)

    def features(self, rows: Floats) -> list[Floats]:
        return [_log(rows), _log(1 - rows)]

    def coefficients(self) -> tuple[list[Any], Any]:
        return [self.alpha - 1, self.beta - 1], -betaln(self.alpha, self.beta)

    def solve(self, *means: Floats) -> dict[str, Floats]:
        return dict(zip(self.parameter_names, _solve_dirichlet(np.array(means)), strict=True))

    def draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.beta(self.alpha, self.beta, shape)

    def mean_and_std(self) -> tuple[Any, Any]:
        mean = self.alpha / (self.alpha + self.beta)
        return mean, np.sqrt(mean * (1 - mean) / (self.alpha + self.beta + 1))


class Dirichlet(Distribution):
    """Rows of positive shares that sum to one. Blank cells share what the others leave."""

    parameter_names = ("alpha",)

    def __init__(self, alpha: Any = None) -> None:
        self.alpha: Any = None if alpha is None else checks.positive("alpha", alpha, 1)
        if alpha is not None:
            self.allocate([False] * len(alpha))

    def allocate(self, is_label: Sequence[bool]) -> None:
        super().allocate(is_label)
        if self.width == 1:
            raise Error("A Dirichlet needs at least two columns in X, and a value of alpha for each.")

    def supports(self, data: Floats) -> Bools:
        rest = 1 - np.nansum(data, axis=1)
        return np.asarray(~(data <= 0).any(1) & np.where(np.isnan(data).any(1), rest > 0, np.abs(rest) < 1e-6))

    def has_latents(self, data: Floats) -> bool:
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
        self.alpha = _solve_dirichlet(summary.mean[0])

    def fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        drawn = np.isnan(rows) * np.maximum(rng.gamma(self.alpha, size=rows.shape), 1e-300)
        shares = drawn / np.maximum(drawn.sum(1, keepdims=True), 1e-300)
        return np.where(np.isnan(rows), shares * self._remainders(rows, self.alpha)[0], rows)

    def conditional(self, rows: Floats, column: int) -> Peaks:
        rest, pooled = self._remainders(rows, self.alpha)
        share = self.alpha[column] / pooled
        return Peaks(np.ones_like(rest), rest * share, rest * np.sqrt(share * (1 - share) / (pooled + 1)))
