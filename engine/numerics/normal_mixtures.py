"""The cdf and quantiles of one mixture of normals for each of many rows."""

import math
from collections.abc import Callable

import numpy as np

from bayesloom.engine.arrays import Floats
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import inlined, kernel
from bayesloom.engine.numerics.lanes import DOUBLES

# Far past any component, and still safe to square.
_FARTHEST = 1e100


class NormalMixtures:
    """Masses are within 1e-7 of the truth. A row's weights may sum to less than one."""

    def __init__(self, weights: Floats, means: Floats, deviations: Floats) -> None:
        """Each is (n_rows, n_components). The means and deviations may instead have one row for all."""
        self._arrays = _in_lanes(weights, 0), _in_lanes(means, 0), _in_lanes(1 / deviations, 1)

    def cdf(self, points: Floats) -> Floats:
        """Each row's mass below its own point."""
        masses = np.empty(len(points))
        _cdf(*self._arrays, np.clip(points, -_FARTHEST, _FARTHEST), masses)
        return masses

    def quantile(self, masses: Floats) -> Floats:
        """The point below which each row has its own mass."""
        points = np.empty(len(masses))
        _quantile(*self._arrays, masses, points)
        return points


def pass_atoms(
    level: float, atoms: Floats, masses: Floats, smooth_cdf: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """Begin a quantile where sorted `atoms` have (n_rows, n_atoms) `masses`, and the rest has `smooth_cdf`.

    Returns the atom at which each row reaches the level, or NaN; and the mass that the rest must then make up.
    """
    wanted, reached = np.full(len(masses), level), np.full(len(masses), np.nan)
    for atom, mass in zip(atoms, masses.T, strict=True):
        shortfall = wanted - smooth_cdf(np.full(len(masses), atom))
        reached[np.isnan(reached) & (shortfall > 0) & (shortfall <= mass)] = atom
        wanted -= np.where(shortfall > mass, mass, 0)
    return reached, wanted


def _in_lanes(array: Floats, padding: float) -> Floats:
    if missing := -array.shape[1] % DOUBLES:
        array = np.pad(array, [(0, 0), (0, missing)], constant_values=padding)
    return np.ascontiguousarray(array, np.float64)


@inlined
def _cdf_and_density(weights: Floats, means: Floats, precisions: Floats, row: int, point: float) -> tuple[float, float]:
    """By Abramowitz and Stegun 26.2.17, which is within 7.5e-8 of the normal cdf. A precision is 1 / deviation."""
    cdf, density, width = lanes.splat(0.0), lanes.splat(0.0), weights.shape[1]
    for block in range(0, width, DOUBLES):
        weight = lanes.load(weights, row * width + block)
        precision = lanes.load(precisions, row % len(precisions) * width + block)
        z = (point - lanes.load(means, row % len(means) * width + block)) * precision
        height = lanes.exp(-0.5 * z * z) * (1 / math.sqrt(2 * math.pi))
        t = 1.0 / (1.0 + 0.2316419 * lanes.copysign(z, 1.0))
        series = 0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
        cdf += weight * (0.5 + lanes.copysign(0.5 - height * t * series, z))
        density += weight * height * precision
    return lanes.total(cdf), lanes.total(density)


@inlined
def _moments(weights: Floats, means: Floats, precisions: Floats, row: int) -> tuple[float, float, float]:
    """A row's total weight, mean and deviation."""
    totals, sums, squares, width = lanes.splat(1e-300), lanes.splat(0.0), lanes.splat(0.0), weights.shape[1]
    for block in range(0, width, DOUBLES):
        weight = lanes.load(weights, row * width + block)
        totals += weight
        sums += weight * lanes.load(means, row % len(means) * width + block)
    total = lanes.total(totals)
    mean = lanes.total(sums) / total
    for block in range(0, width, DOUBLES):
        gap = lanes.load(means, row % len(means) * width + block) - mean
        precision = lanes.load(precisions, row % len(precisions) * width + block)
        squares += lanes.load(weights, row * width + block) * (gap * gap + 1.0 / (precision * precision))
    return total, mean, math.sqrt(lanes.total(squares) / total)


@kernel
def _cdf(weights: Floats, means: Floats, precisions: Floats, points: Floats, masses: Floats) -> None:
    for row in range(len(weights)):
        masses[row] = _cdf_and_density(weights, means, precisions, row, points[row])[0]


@kernel
def _quantile(weights: Floats, means: Floats, precisions: Floats, masses: Floats, points: Floats) -> None:
    """Newton's method, bisecting where it would overshoot."""
    for row in range(len(weights)):
        total, mean, deviation = _moments(weights, means, precisions, row)
        level = min(max(masses[row] / total, 1e-7), 1 - 1e-7)
        odds = level / (1 - level)
        # Cantelli's inequality gives the bracket, and a logistic stand-in for the normal the start.
        low, high = mean - deviation / math.sqrt(odds), mean + deviation * math.sqrt(odds)
        point = mean + 0.55 * deviation * math.log(odds)
        for _ in range(100):
            mass, density = _cdf_and_density(weights, means, precisions, row, point)
            shortfall = level * total - mass
            if abs(shortfall) < 1e-7 or high - low < 1e-12 * deviation:
                break
            low, high = (point, high) if shortfall > 0 else (low, point)
            point += shortfall / density
            if not low < point < high:
                point = 0.5 * (low + high)
        points[row] = point
