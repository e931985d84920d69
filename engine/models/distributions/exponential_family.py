"""Distributions whose log-density is linear in a few features of each cell, and whose fit needs only their means."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.special import betaln, digamma, gammaln, polygamma

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.errors import Error
from bayesloom.engine.models.core import kernels
from bayesloom.engine.models.core.likelihoods import log
from bayesloom.engine.models.core.moments import labelled_moments, shared_moments
from bayesloom.engine.models.core.stack import Stack
from bayesloom.engine.models.core.summaries import Moments
from bayesloom.engine.models.data import checks
from bayesloom.engine.models.data.batches import as_floats
from bayesloom.engine.models.distributions.base import ColumnwiseDistribution, require_finite_sums

# Stands for log(0) in a product, where zero times it must be zero.
_LOG_OF_ZERO = -1e250
# Tied values would drive a concentration to infinity.
_MOST_CONCENTRATION = 1e9
_LOG_FACTORIALS = gammaln(np.arange(1, 4097))


def _finite_log(values: Any) -> Floats:
    return np.maximum(log(values), _LOG_OF_ZERO)


def _optional_positive(name: str, value: Any, or_zero: bool = False) -> Floats | None:
    return None if value is None else checks.positive_array(name, value, or_zero=or_zero)


class _ExponentialFamily(ColumnwiseDistribution):
    """A family with log p(x) = sum(natural parameter * sufficient statistic(x)) + intercept + log base measure(x)."""

    def _sufficient_statistics(self, rows: Floats) -> list[Floats]:
        return [rows]

    def _natural_parameters(self) -> tuple[list[Any], Any]:
        """Give the coefficient of each sufficient statistic, and the intercept, which is minus the log normalizer."""
        raise NotImplementedError

    def _log_base_measure(self, rows: Floats) -> Any:
        return 0.0

    def _parameters_from_means(self, *means: Floats) -> dict[str, Floats]:
        """Solve for the parameters under which the sufficient statistics have these means."""
        raise NotImplementedError

    def _has_density(self, rows: Floats) -> Bools:
        """Mark the cells where the density is defined, which may include ends of the support that no fit can take."""
        return self._is_in_support(rows)

    def _make_stack(self, members: Sequence[Any]) -> Stack[Any]:
        return _ExponentialFamilyStack(members)


class _ExponentialFamilyStack(Stack[_ExponentialFamily]):
    def add_scores(self, data: Floats, scores: Floats) -> None:
        family, ones = self.members[0], np.ones(data.shape[1])
        is_inside = family._has_density(data) | np.isnan(data)
        rows = data if (is_plain := is_inside.all()) else np.where(is_inside, data, np.nan)
        slopes, intercepts = zip(*(member._natural_parameters() for member in self.members), strict=True)
        for position, feature in enumerate(family._sufficient_statistics(rows)):
            slope = self.side_by_side([each[position] * ones for each in slopes])
            intercept = self.side_by_side([each * ones * (position == 0) for each in intercepts])
            kernels.add_linear_scores(as_floats(feature), slope, intercept, scores)
        if np.any(log_base := family._log_base_measure(rows)):
            scores += log_base[:, None]
        if not is_plain:
            scores[~is_inside.all(1)] = -np.inf
        np.multiply(scores, np.inf, out=scores, where=np.abs(scores) > 1e200)

    def _features(self, rows: Floats, weights: Floats) -> Floats:
        family = self.members[0]
        if not (is_inside := family._is_in_support(rows) | np.isnan(rows)).all():
            family._require_support(rows, weights)
            rows = np.where(is_inside, rows, np.nan)
        return np.hstack(features) if len(features := family._sufficient_statistics(rows)) > 1 else features[0]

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
                usual = [feature.mean() for feature in member._sufficient_statistics(np.array([0.25, 0.75]))]
                means = np.where(is_seen, mean.reshape(len(usual), -1), np.array(usual)[:, None])
                member._assign_parameters(is_seen, **member._parameters_from_means(*means))


class Exponential(_ExponentialFamily):
    """An exponential distribution for each of one or more independent columns of numbers that are not negative.

    Parameters
    ----------
    rate : float or array of shape (width,), optional
        One over the mean. Leave it out to learn it. It is kept as an attribute.
    """

    parameter_names = ("rate",)
    _support_in_words: ClassVar = "numbers that are not negative"
    rate: Any

    def __init__(self, rate: Any = None) -> None:
        self._init_parameters(rate=_optional_positive("rate", rate))

    def _is_in_support(self, rows: Floats) -> Bools:
        return rows >= 0

    def _natural_parameters(self) -> tuple[list[Any], Any]:
        return [-self.rate], np.log(self.rate)

    def _parameters_from_means(self, *means: Floats) -> dict[str, Floats]:
        return {"rate": 1 / np.maximum(means[0], 1e-100)}

    def _draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.exponential(1 / self.rate, shape)

    def _mean_and_std(self) -> tuple[Any, Any]:
        return 1 / self.rate, 1 / self.rate


class HalfNormal(_ExponentialFamily):
    """The size of a normal number whose mean is zero, in one or more independent columns.

    Parameters
    ----------
    scale : float or array of shape (width,), optional
        The standard deviation of that normal. Leave it out to learn it. It is kept as an attribute.
    """

    parameter_names = ("scale",)
    _support_in_words: ClassVar = "numbers that are not negative"
    scale: Any

    def __init__(self, scale: Any = None) -> None:
        self._init_parameters(scale=_optional_positive("scale", scale))

    def _is_in_support(self, rows: Floats) -> Bools:
        return rows >= 0

    def _sufficient_statistics(self, rows: Floats) -> list[Floats]:
        return [rows**2]

    def _natural_parameters(self) -> tuple[list[Any], Any]:
        return [-0.5 / self.scale**2], np.log(2 / np.pi) / 2 - np.log(self.scale)

    def _parameters_from_means(self, *means: Floats) -> dict[str, Floats]:
        return {"scale": np.sqrt(np.maximum(means[0], 1e-100))}

    def _draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self.scale * np.abs(rng.standard_normal(shape))

    def _mean_and_std(self) -> tuple[Any, Any]:
        return self.scale * np.sqrt(2 / np.pi), self.scale * np.sqrt(1 - 2 / np.pi)


class Poisson(_ExponentialFamily):
    """A Poisson distribution for each of one or more independent columns of counts.

    Parameters
    ----------
    rate : float or array of shape (width,), optional
        The mean. Leave it out to learn it. It is kept as an attribute.
    """

    parameter_names = ("rate",)
    is_discrete = True
    _support_in_words: ClassVar = "whole numbers that are not negative"
    rate: Any

    def __init__(self, rate: Any = None) -> None:
        self._init_parameters(rate=_optional_positive("rate", rate, or_zero=True))

    def _is_in_support(self, rows: Floats) -> Bools:
        return np.asarray((rows >= 0) & (rows == np.floor(rows)))

    def _natural_parameters(self) -> tuple[list[Any], Any]:
        return [_finite_log(self.rate)], -self.rate

    def _log_base_measure(self, rows: Floats) -> Any:
        counts = np.fmax(rows, 0)
        is_small = counts.max(initial=0) < len(_LOG_FACTORIALS)
        return -np.einsum("ij->i", _LOG_FACTORIALS.take(counts.astype(np.intp)) if is_small else gammaln(counts + 1))

    def _parameters_from_means(self, *means: Floats) -> dict[str, Floats]:
        return {"rate": np.maximum(means[0], 1e-12)}

    def _draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.poisson(self.rate, shape)

    def _mean_and_std(self) -> tuple[Any, Any]:
        return self.rate, np.sqrt(self.rate)


class Bernoulli(_ExponentialFamily):
    """One or more independent columns of zeros and ones.

    Parameters
    ----------
    p : float or array of shape (width,), optional
        The probability of a one. Leave it out to learn it. It is kept as an attribute.
    """

    parameter_names = ("p",)
    is_discrete = True
    _support_in_words: ClassVar = "0 and 1"
    p: Any

    def __init__(self, p: Any = None) -> None:
        self._init_parameters(p=_optional_positive("p", p, or_zero=True))
        if p is not None and np.max(self.p) > 1:
            raise Error(f"p must lie between 0 and 1, but holds {np.max(self.p):g}.")

    def _is_in_support(self, rows: Floats) -> Bools:
        return np.asarray((rows == 0) | (rows == 1))

    def _sufficient_statistics(self, rows: Floats) -> list[Floats]:
        return [rows, 1 - rows]

    def _natural_parameters(self) -> tuple[list[Any], Any]:
        return [_finite_log(self.p), _finite_log(1 - self.p)], 0.0

    def _parameters_from_means(self, *means: Floats) -> dict[str, Floats]:
        # An outcome that was never seen is not thereby impossible.
        return {"p": np.clip(means[0], 1e-12, 1 - 1e-12)}

    def _draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.random(shape) < self.p

    def _mean_and_std(self) -> tuple[Any, Any]:
        return self.p, np.sqrt(self.p * (1 - self.p))


class Gamma(_ExponentialFamily):
    """A gamma distribution for each of one or more independent columns of positive numbers.

    Parameters
    ----------
    shape, rate : float or array of shape (width,), optional
        The mean is `shape / rate`. Give both, or neither to learn them. They are kept as attributes.
    """

    parameter_names = ("shape", "rate")
    _support_in_words: ClassVar = "positive numbers"
    shape: Any
    rate: Any

    def __init__(self, shape: Any = None, rate: Any = None) -> None:
        self._init_parameters(shape=_optional_positive("shape", shape), rate=_optional_positive("rate", rate))

    def _is_in_support(self, rows: Floats) -> Bools:
        return rows > 0

    def _has_density(self, rows: Floats) -> Bools:
        return rows >= 0

    def _sufficient_statistics(self, rows: Floats) -> list[Floats]:
        return [rows, _finite_log(rows)]

    def _natural_parameters(self) -> tuple[list[Any], Any]:
        return [-self.rate, self.shape - 1], self.shape * np.log(self.rate) - gammaln(self.shape)

    def _parameters_from_means(self, *means: Floats) -> dict[str, Floats]:
        shape = solve_gamma_shape(np.log(means[0]) - means[1])
        return {"shape": shape, "rate": shape / means[0]}

    def _draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.gamma(self.shape, 1 / self.rate, shape)

    def _mean_and_std(self) -> tuple[Any, Any]:
        return self.shape / self.rate, np.sqrt(self.shape) / self.rate


def solve_gamma_shape(gap: Floats) -> Floats:
    """Solve log(a) - digamma(a) = gap, by Newton's method on 1 / a."""
    gap = np.maximum(gap, 0.5 / _MOST_CONCENTRATION)
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(4):
        shape = 1 / (1 / shape + (np.log(shape) - digamma(shape) - gap) / (shape - shape**2 * polygamma(1, shape)))
    return np.asarray(shape)


def solve_dirichlet(mean_logs: Floats) -> Floats:
    """Solve for the concentrations, along the first axis, that give these means of log x, by Newton's method."""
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


class Beta(_ExponentialFamily):
    """A beta distribution for each of one or more independent columns of numbers between 0 and 1.

    Parameters
    ----------
    alpha, beta : float or array of shape (width,), optional
        The mean is `alpha / (alpha + beta)`. Give both, or neither to learn them. They are kept as attributes.
    """

    parameter_names = ("alpha", "beta")
    _support_in_words: ClassVar = "numbers strictly between 0 and 1"
    alpha: Any
    beta: Any

    def __init__(self, alpha: Any = None, beta: Any = None) -> None:
        self._init_parameters(alpha=_optional_positive("alpha", alpha), beta=_optional_positive("beta", beta))

    def _is_in_support(self, rows: Floats) -> Bools:
        return (rows > 0) & (rows < 1)

    def _has_density(self, rows: Floats) -> Bools:
        return (rows >= 0) & (rows <= 1)

    def _sufficient_statistics(self, rows: Floats) -> list[Floats]:
        return [_finite_log(rows), _finite_log(1 - rows)]

    def _natural_parameters(self) -> tuple[list[Any], Any]:
        return [self.alpha - 1, self.beta - 1], -betaln(self.alpha, self.beta)

    def _parameters_from_means(self, *means: Floats) -> dict[str, Floats]:
        return dict(zip(self.parameter_names, solve_dirichlet(np.array(means)), strict=True))

    def _draw_cells(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.beta(self.alpha, self.beta, shape)

    def _mean_and_std(self) -> tuple[Any, Any]:
        mean = self.alpha / (self.alpha + self.beta)
        return mean, np.sqrt(mean * (1 - mean) / (self.alpha + self.beta + 1))
