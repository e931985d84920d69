"""Ensembles that are built from others: a weighted average of several, and the base of those that wrap one."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Impossible
from bayesloom.engine.numerics.bisection import bisect_cdf
from bayesloom.engine.protocol import Density, Ensemble, Event, Marginals, Partition

_BISECTIONS = 44


def log_mean(log_values: Floats, weights: Floats) -> Floats:
    """The logarithm of a weighted mean along the last axis, without underflow."""
    best = np.maximum(log_values.max(-1), -1e300)
    with np.errstate(divide="ignore"):
        return np.asarray(best + np.log((np.exp(log_values - best[..., None]) * weights).sum(-1)))


def draw_members(log_likelihoods: Floats, weights: Floats, n_draws: int, rng: np.random.Generator) -> Ints:
    """Draw indices with probability in proportion to weight times likelihood, as of a mixture's components.

    `log_likelihoods` has one row for all draws, or one for each.
    """
    best = log_likelihoods.max(1, keepdims=True)
    if np.isneginf(best).any():
        raise Impossible
    cumulative = np.cumsum(weights * np.exp(log_likelihoods - best), axis=1)
    thresholds = rng.random(n_draws) * cumulative[:, -1]
    if len(cumulative) == 1:
        return np.asarray(np.searchsorted(cumulative[0, :-1], thresholds, side="right"))
    return np.asarray((cumulative[:, :-1] <= thresholds[:, None]).sum(1))


class PooledEnsemble(Ensemble):
    """A mixture of ensembles, with equal weights by default."""

    def __init__(self, members: Sequence[Ensemble], weights: Sequence[float] | None = None) -> None:
        self._members = members
        self._shares = np.ones(len(members)) if weights is None else np.array(weights, np.float64)
        self._shares /= self._shares.sum()

    @property
    def models(self) -> Sequence[Density]:
        return [model for member in self._members for model in member.models]

    @property
    def weights(self) -> Floats:
        return np.concatenate(
            [share * member.weights for share, member in zip(self._shares, self._members, strict=True)]
        )

    @property
    def distinct(self) -> Sequence[tuple[float, Density]]:
        parts = zip(self._shares.tolist(), self._members, strict=True)
        return [(share * weight, model) for share, member in parts for weight, model in member.distinct]

    @property
    def reads_blanks(self) -> bool:
        return any(member.reads_blanks for member in self._members)

    def _log_probabilities(self, rows: Floats, event: Event | None) -> Floats:
        return np.column_stack([member.log_probability(rows, event) for member in self._members])

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        return log_mean(self._log_probabilities(rows, event), self._shares)

    def log_conditional(self, rows: Floats, event: Event, given: Floats, condition: Event) -> Floats:
        logs = np.column_stack([member.log_conditional(rows, event, given, condition) for member in self._members])
        if len(self._members) == 1:
            return logs[:, 0]
        evidence = self._log_probabilities(given, condition)
        with np.errstate(invalid="ignore"):
            joint = log_mean(np.where(evidence > -np.inf, logs + evidence, -np.inf), self._shares)
            return joint - log_mean(evidence, self._shares)

    def surprisals(self, rows: Floats, targets: Sequence[int]) -> Floats:
        return np.tensordot(self._shares, [member.surprisals(rows, targets) for member in self._members], 1)

    def sample(
        self,
        n_rows: int,
        rng: np.random.Generator,
        given: Floats | None = None,
        event: Event | None = None,
        targets: Sequence[int] | None = None,
    ) -> Floats:
        if given is None:
            given = np.full_like(self._members[0].sample(1, rng), np.nan)
        chosen = draw_members(self._log_probabilities(given, event), self._shares, n_rows, rng)
        drawn = np.empty((n_rows, given.shape[1] if targets is None else len(targets)))
        for member in np.unique(chosen):
            rows = np.flatnonzero(chosen == member)
            drawn[rows] = self._members[member].sample(
                len(rows), rng, given if len(given) == 1 else given[rows], event, targets
            )
        return drawn

    def predict_labels(self, rows: Floats, target: int) -> Floats:
        return np.tensordot(self._shares, [member.predict_labels(rows, target) for member in self._members], 1)

    def predict_numbers(self, rows: Floats, target: int) -> Marginals:
        return PooledMarginals([member.predict_numbers(rows, target) for member in self._members], self._shares)


class SingleModelEnsemble(PooledEnsemble):
    """One model, standing as an ensemble."""

    def __init__(self, model: Density) -> None:
        super().__init__([cast(Ensemble, model)])

    @property
    def models(self) -> Sequence[Density]:
        return self._members

    @property
    def weights(self) -> Floats:
        return self._shares

    @property
    def distinct(self) -> Sequence[tuple[float, Density]]:
        return [(1.0, self._members[0])]


class EnsembleWrapper(Ensemble):
    """Base of the ensembles that change another's answers about values, and leave its models and views as they are."""

    def __init__(self, wrapped: Ensemble) -> None:
        self._wrapped = wrapped

    @abstractmethod
    def _wrap(self, model: Ensemble) -> Ensemble:
        """Change one model's answers in the same way."""

    @abstractmethod
    def log_conditional(self, rows: Floats, event: Event, given: Floats, condition: Event) -> Floats: ...

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        return self.log_conditional(rows, event or {}, np.full((1, rows.shape[1]), np.nan), {})

    @cached_property
    def models(self) -> Sequence[Density]:
        return [self._wrap(cast(Ensemble, model)) for model in self._wrapped.models]

    @property
    def weights(self) -> Floats:
        return self._wrapped.weights

    @property
    def distinct(self) -> Sequence[tuple[float, Density]]:
        """Information is measured on the unwrapped models, since that between an equation's members is infinite."""
        return self._wrapped.distinct

    @property
    def partition(self) -> Partition | None:
        return self._wrapped.partition


class PooledMarginals:
    """A mixture of several distributions of one number, for each row."""

    def __init__(self, pooled: Sequence[Marginals], shares: Floats) -> None:
        self._pooled = pooled
        self._shares = shares

    def cdf(self, values: Floats) -> Floats:
        return np.asarray(self._shares @ [pooled.cdf(values) for pooled in self._pooled])

    def quantile(self, level: float | Floats) -> Floats:
        """Each row's quantile, by bisection between those of the members."""
        quantiles = np.array([pooled.quantile(level) for pooled in self._pooled])
        if len(quantiles) == 1:
            return np.asarray(quantiles[0])
        low, high = bisect_cdf(self.cdf, level, np.nextafter(quantiles.min(0), -np.inf), quantiles.max(0), _BISECTIONS)
        # Where the answer is a member's own, such as a spike, it is given exactly.
        return np.asarray(np.where((quantiles > low) & (quantiles <= high), quantiles, high).min(0))
