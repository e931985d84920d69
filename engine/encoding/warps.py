"""Monotone maps from a number's support onto the real line, where clusters are Gaussian."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
# A mixture of a few Gaussians stays within this many robust deviations; heavy tails do not.
_HEAVY_TAIL = 8.0


class Warp(NamedTuple):
    """x -> (shape((x - origin) / unit) - centre) / spread."""

    shape: str
    origin: float
    unit: float
    centre: float = 0.0
    spread: float = 1.0
    # A tailed warp runs on straight past this many units, so that no draw is absurdly far from the data.
    limit: float = 0.0

    def _scaled(self, values: Floats) -> Floats:
        scaled = (values - self.origin) / self.unit
        if self.shape == "bounded":  # A value just short of the upper end must not be rounded onto it.
            scaled = np.where((scaled == 1) & (values < self.origin + self.unit), np.nextafter(1, 0), scaled)
        return scaled

    def forward(self, values: Floats) -> Floats:
        """Values at or past an end of the support map to an infinity."""
        scaled = self._scaled(values)
        with np.errstate(divide="ignore", over="ignore"):
            if self.shape == "tailed":
                within = np.clip(scaled, -self.limit, self.limit)
                scaled = np.arcsinh(within) + (scaled - within) / np.hypot(1, self.limit)
            elif self.shape == "positive":  # A logarithm below one unit, and a straight line above.
                scaled = scaled + np.log(-np.expm1(-np.maximum(scaled, 0)))
            elif self.shape == "bounded":
                scaled = special.ndtri(np.clip(scaled, 0, 1))
        return (scaled - self.centre) / self.spread

    def inverse(self, points: Floats) -> Floats:
        scaled = points * self.spread + self.centre
        if self.shape == "tailed":
            within = np.clip(scaled, -np.arcsinh(self.limit), np.arcsinh(self.limit))
            scaled = np.sinh(within) + (scaled - within) * np.hypot(1, self.limit)
        elif self.shape == "positive":
            scaled = np.logaddexp(0, scaled)
        elif self.shape == "bounded":
            scaled = special.ndtr(scaled)
        return self.origin + self.unit * scaled

    def log_slope(self, values: Floats) -> Floats | float:
        """The log-derivative of `forward`, inside the support."""
        constant = -float(np.log(self.unit) + np.log(self.spread))
        if self.shape == "linear":
            return constant
        scaled = self._scaled(values)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            if self.shape == "tailed":
                return constant - np.log(np.hypot(1, np.minimum(np.abs(scaled), self.limit)))
            if self.shape == "positive":
                return constant - np.log(-np.expm1(-scaled))
            return np.asarray(constant + _LOG_ROOT_TWO_PI + 0.5 * special.ndtri(scaled) ** 2)


def choose_warp(values: Floats, low: float, high: float) -> Warp:
    """The warp of the interval (low, high) that suits `values`, scaled to give them unit variance."""
    if not len(values):
        values = np.array([np.clip(0.0, low + min(1, (high - low) / 2), high)])
    candidates = [_standardised(warp, values) for warp in _candidates(values, low, high)]
    # With the variance fixed, the Gaussian likelihood of a warp is its mean log-slope.
    return max(candidates, key=lambda warp: np.mean(warp.log_slope(values)))


def _candidates(values: Floats, low: float, high: float) -> list[Warp]:
    if np.isfinite(high):
        return [Warp("bounded", low, high - low)]
    lower, median, upper = map(float, np.quantile(values, [0.25, 0.5, 0.75]))
    reach = float(np.abs(values - median).max()) or abs(median) or 1.0
    deviation = (upper - lower) / 1.35 or reach
    # A million ranges above its bound, a number is as good as unbounded, and needs centring to keep its digits.
    if median - low < 1e6 * reach:
        units = (0.1 * (median - low), median - low, 3 * (median - low), values.max() - low)
        return [Warp("positive", low, float(unit)) for unit in units]
    if reach > _HEAVY_TAIL * deviation:
        return [Warp("tailed", median, unit, limit=reach / unit) for unit in (deviation / 4, deviation, deviation * 4)]
    # Any other warp would bend clusters that are Gaussian already.
    return [Warp("linear", median, reach)]


def _standardised(warp: Warp, values: Floats) -> Warp:
    points = warp.forward(values)
    return warp._replace(centre=float(points.mean()), spread=float(points.std()) or 1.0)
