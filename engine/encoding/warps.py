"""Warps: monotone transforms, like a logarithm, from a number's support onto the line where models put Gaussians."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesloom.engine.arrays import Floats
from bayesloom.engine.encoding.heaping import Heaping
from bayesloom.engine.variables.calendars import Calendar

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
# A mixture of a few Gaussians stays within this many robust deviations; heavy tails do not.
_HEAVY_TAIL = 8.0
# The nats a row that a logarithm must gain to be worth bending straight relations for.
_LOGARITHM_GAIN = 0.1
# With a unit this many times the values' reach, an inverse hyperbolic sine is within 1% of a line.
_STRAIGHT_REACHES = 4.0


class Warp(NamedTuple):
    """The map x -> (shape((x - origin) / unit) - centre) / spread. A negative unit and spread mirror the shape."""

    shape: str
    origin: float
    unit: float
    centre: float = 0.0
    spread: float = 1.0
    # A tailed or logarithmic warp runs on straight past this many units, so that no draw is absurdly far from the data.
    limit: float = 0.0
    # With one, x is first put on its line, which gives each value of a grid the room that it needs.
    spacing: Calendar | Heaping | None = None

    def _scaled(self, values: Floats) -> Floats:
        values = self.spacing.forward(values) if self.spacing else values
        scaled = (values - self.origin) / self.unit
        if self.shape == "bounded":  # A value just short of the upper end must not be rounded onto it.
            scaled = np.where((scaled == 1) & (values < self.origin + self.unit), np.nextafter(1, 0), scaled)
        return scaled

    def forward(self, values: Floats) -> Floats:
        """Map values to points. Those at or past an end of the support map to an infinity."""
        scaled = self._scaled(values)
        with np.errstate(divide="ignore", over="ignore"):
            if self.shape == "tailed":
                within = np.clip(scaled, -self.limit, self.limit)
                scaled = np.arcsinh(within) + (scaled - within) / np.hypot(1, self.limit)
            elif self.shape == "positive":  # A logarithm below one unit, and a straight line above.
                scaled = scaled + np.log(-np.expm1(-np.maximum(scaled, 0)))
            elif self.shape == "logarithm":
                scaled = np.log(np.clip(scaled, 0, self.limit)) + np.maximum(scaled / self.limit - 1, 0)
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
        elif self.shape == "logarithm":
            within = np.minimum(scaled, np.log(self.limit))
            scaled = np.exp(within) + (scaled - within) * self.limit
        elif self.shape == "bounded":
            scaled = special.ndtr(scaled)
        values = self.origin + self.unit * scaled
        return self.spacing.inverse(values) if self.spacing else values

    def log_slope(self, values: Floats) -> Floats | float:
        """The log-derivative of `forward`, inside the support."""
        if self.spacing:
            return self.spacing.log_slope(values) + self._replace(spacing=None).log_slope(self.spacing.forward(values))
        constant = -float(np.log(abs(self.unit)) + np.log(abs(self.spread)))
        if self.shape == "linear":
            return constant
        scaled = self._scaled(values)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            if self.shape == "tailed":
                return constant - np.log(np.hypot(1, np.minimum(np.abs(scaled), self.limit)))
            if self.shape == "positive":
                return constant - np.log(-np.expm1(-scaled))
            if self.shape == "logarithm":
                return constant - np.log(np.minimum(scaled, self.limit))
            return np.asarray(constant + _LOG_ROOT_TWO_PI + 0.5 * special.ndtri(scaled) ** 2)


def choose_warp(values: Floats, low: float, high: float) -> Warp:
    """The warp of the interval (low, high) that suits `values`, scaled to give them unit variance."""
    if np.isfinite(high) and not np.isfinite(low):
        return _mirrored(choose_warp(-values, -high, np.inf))
    if not len(values):
        values = np.array([np.clip(0.0, low + min(1, (high - low) / 2), high)])
    candidates = [standardised(warp, values) for warp in _candidate_warps(values, low, high)]
    # With the variance fixed, the Gaussian likelihood of a warp is its mean log-slope.
    return max(candidates, key=lambda warp: np.mean(warp.log_slope(values)))


def choose_line_or_logarithm(values: Floats, low: float, high: float) -> Warp:
    """Like `choose_warp`, but a line unless the values are very skewed. Neither heeds a second end."""
    if np.isfinite(high) and not np.isfinite(low):
        return _mirrored(choose_line_or_logarithm(-values, -high, np.inf))
    if not len(values) or not np.ptp(values):
        return choose_warp(values, -np.inf, np.inf)
    line = _linear_warp(values)
    if not np.isfinite(low):
        return line
    logarithm = standardised(Warp("logarithm", low, float(values.max() - low), limit=1e100), values)
    return logarithm if np.mean(logarithm.log_slope(values)) - line.log_slope(values) > _LOGARITHM_GAIN else line


def _mirrored(warp: Warp) -> Warp:
    """The warp that is to -x what this one is to x, and still rises."""
    return warp._replace(origin=-warp.origin, unit=-warp.unit, spread=-warp.spread)


def _linear_warp(values: Floats) -> Warp:
    median = float(np.median(values))
    return standardised(Warp("linear", median, float(np.abs(values - median).max()) or 1.0), values)


def straight_and_curved(values: Floats) -> tuple[Warp, Warp]:
    """Two standardised scales that are defined everywhere. Sums are linear on the first, and products on the second."""
    if not len(values) or not np.ptp(values):
        return Warp("linear", 0.0, 1.0), Warp("linear", 0.0, 1.0)
    straight = _linear_warp(values)
    if values.max() <= 0:
        return straight, _mirrored(straight_and_curved(-values)[1])
    if values.min() < 0:
        usual = choose_warp(values, -np.inf, np.inf)
        return straight, usual if usual.shape == "tailed" else straight
    # An inverse hyperbolic sine is a logarithm that has room for zero.
    positive = values[values > 0]
    unit = float(positive.min() / 8 if len(positive) > 0.99 * len(values) else np.quantile(positive, 0.1))
    unit = max(unit, float(values.max()) * 1e-100)
    return straight, standardised(Warp("tailed", 0.0, unit, limit=float(values.max()) / unit), values)


def alternative_warps(warp: Warp, values: Floats) -> list[Warp]:
    """Other warps of the same support: one that is straight over all of `values`, and one that is a logarithm."""
    if spacing := warp.spacing:
        others = alternative_warps(warp._replace(spacing=None), spacing.forward(values))
        return [other._replace(spacing=spacing) for other in others]
    if warp.unit < 0:
        return [_mirrored(other) for other in alternative_warps(_mirrored(warp), -values)]
    if warp.shape == "positive":
        heights = values - warp.origin
        straight = Warp("positive", warp.origin, max(float(np.quantile(heights, 0.002)) / 4, heights.max() * 1e-100))
        logarithm = Warp("logarithm", warp.origin, float(heights.max()), limit=1.0)
        return [standardised(straight, values), standardised(logarithm, values)]
    return [_linear_warp(values)] if warp.shape == "tailed" else []


def straight_with_tails(warp: Warp, bulk: Floats, values: Floats) -> Warp:
    """A warp with the same spacing that is straight over the `bulk` of the values, and draws in the others."""
    spaced_bulk, spaced = (warp.spacing.forward(own) if warp.spacing else own for own in (bulk, values))
    median = float(np.median(spaced_bulk))
    unit = _STRAIGHT_REACHES * float(np.abs(spaced_bulk - median).max()) or 1.0
    limit = float(np.abs(spaced - median).max()) / unit
    return standardised(Warp("tailed", median, unit, limit=limit, spacing=warp.spacing), bulk)


def _candidate_warps(values: Floats, low: float, high: float) -> list[Warp]:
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


def standardised(warp: Warp, values: Floats) -> Warp:
    """The same warp, centred and scaled so that these values' points have a mean of 0 and a variance of 1."""
    points = warp.forward(values)
    centre = warp.centre + warp.spread * float(points.mean())
    return warp._replace(centre=centre, spread=warp.spread * (float(points.std()) or 1.0))
