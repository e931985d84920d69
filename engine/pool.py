"""A weighted average of ensembles, which is an ensemble again."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.errors import Impossible
from bayesloom.engine.protocol import Density, Ensemble, Event, Marginals


def log_mean(log_values: Floats, weights: Floats) -> Floats:
    """The logarithm of a weighted mean along the last axis, without underflow."""
    best = np.maximum(log_values.max(-1), -1e300)
    with np.errstate(divide="ignore"):
        return np.asarray(best + np.log((np.exp(log_values - best[..., None]) * weights).sum(-1)))


def draw_members(log_likelihoods: Floats, weights: Floats, n_draws: int, rng: np.random.Generator) -> Ints:
    """Draw by weight times likelihood, from one row of `log_likelihoods` for all draws or from one for each."""
    best = log_likelihoods.max(1, keepdims=True)
    if np.isneginf(best).any():
        raise Impossible
    cumulative = np.cumsum(weights * np.exp(log_likelihoods - best), axis=1)
    thresholds = rng.random(n_draws) * cumulative[:, -1]
    if len(cumulative) == 1:
        return np.asarray(np.searchsorted(cumulative[0, :-1], thresholds, side="right"))
    return np.asarray((cumulative[:, :-1] <= thresholds[:, None]).sum(1))


class Pool:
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

    def _log_probabilities(self, rows: Floats, event: Event | None) -> Floats:
        return np.column_stack([member.log_probability(rows, event) for member in self._members])

    def log_probability(self, rows: Floats, event: Event | None = None) -> Floats:
        return log_mean(self._log_probabilities(rows, event), self._shares)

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
        return _PooledMarginals([member.predict_numbers(rows, target) for member in self._members], self._shares)


class Alone(Pool):
    """One model, standing as an ensemble."""

    def __init__(self, model: Density) -> None:
        super().__init__([cast(Ensemble, model)])

    @property
    def models(self) -> Sequence[Density]:
        return self._members

    @property
    def weights(self) -> Floats:
        return self._shares


class _PooledMarginals:
    def __init__(self, pooled: Sequence[Marginals], shares: Floats) -> None:
        self._pooled = pooled
        self._shares = shares

    @property
    def members(self) -> Sequence[tuple[float, Marginals]]:
        parts = zip(self._shares, self._pooled, strict=True)
        return [(share * weight, member) for share, pooled in parts for weight, member in pooled.members]

    def cdf(self, values: Floats) -> Floats:
        return np.asarray(self._shares @ [pooled.cdf(values) for pooled in self._pooled])

    def quantile(self, level: float) -> Floats:
        """Bisect between the members' quantiles, until the ends are neighbouring floats."""
        quantiles = np.array([pooled.quantile(level) for pooled in self._pooled])
        if len(quantiles) == 1:
            return np.asarray(quantiles[0])
        low, high = np.nextafter(quantiles.min(0), -np.inf), quantiles.max(0)
        for _ in range(64):
            middle = low + (high - low) / 2
            is_reached = self.cdf(middle) >= level
            low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)
        return np.asarray(high)
