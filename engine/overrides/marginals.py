"""The `Marginals` that an overridden ensemble predicts with: histograms, mixtures, and several of those together."""

from collections.abc import Sequence

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.numerics.bisection import bisect_cdf
from bayesloom.engine.protocol import Marginals
from bayesloom.engine.variables.support import Support


def _quantile(marginals: Marginals, level: float | Floats, least: Floats, landmarks: Floats) -> Floats:
    """Each row's quantile, between `least` and its last landmark. A landmark, such as a spike, is given exactly."""
    low, high = bisect_cdf(marginals.cdf, level, np.nextafter(least, -np.inf), np.fmax.reduce(landmarks, 1))
    is_within = (landmarks > low[:, None]) & (landmarks <= high[:, None])
    return np.asarray(np.where(is_within, landmarks, high[:, None]).min(1))


class HistogramMarginals:
    """A histogram for each row. A weight is spread from above its low up to its high; all are (n_rows, n_bins)."""

    def __init__(self, lows: Floats, highs: Floats, weights: Floats, support: Support) -> None:
        self._lows, self._highs, self._weights, self._support = lows, highs, weights, support

    def cdf(self, values: Floats) -> Floats:
        last = (self._support.upper_edge(values) - self._support.step / 2)[:, None]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            shares = np.clip((last - self._lows) / (self._highs - self._lows), 0, 1)
        return np.asarray(
            (self._weights * np.where(self._highs > self._lows, shares, values[:, None] >= self._highs)).sum(1)
        )

    def quantile(self, level: float | Floats) -> Floats:
        return self._support.round(_quantile(self, level, self._lows.min(1), self._highs))


class MixtureMarginals:
    """A mixture for each row, over its run of `members`, with weights (n_rows, n_members). NaN members are left out."""

    def __init__(self, members: Marginals, weights: Floats) -> None:
        self._members, self._weights = members, weights

    def cdf(self, values: Floats) -> Floats:
        shares = self._members.cdf(values.repeat(self._weights.shape[1])).reshape(self._weights.shape)
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nansum(self._weights * shares, 1) / (self._weights * ~np.isnan(shares)).sum(1))

    def quantile(self, level: float | Floats) -> Floats:
        levels = np.repeat(level, self._weights.shape[1]) if np.ndim(level) else level
        quantiles = self._members.quantile(levels).reshape(self._weights.shape)
        return _quantile(self, level, np.fmin.reduce(quantiles, 1), quantiles)


class JoinedMarginals:
    """The distributions of several sets of rows, each at its own places."""

    def __init__(self, parts: Sequence[tuple[Ints, Marginals]]) -> None:
        self._parts, self._n_rows = parts, sum(len(places) for places, _ in parts)

    def cdf(self, values: Floats) -> Floats:
        shares = np.empty(self._n_rows)
        for places, part in self._parts:
            shares[places] = part.cdf(values[places])
        return shares

    def quantile(self, level: float | Floats) -> Floats:
        values = np.empty(self._n_rows)
        for places, part in self._parts:
            values[places] = part.quantile(level[places] if isinstance(level, np.ndarray) and level.ndim else level)
        return values
