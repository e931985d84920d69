"""The cdf and quantiles of one mixture of normals for each of many rows."""

import math

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import inlined, kernel
from bayesloom.engine.numerics.lanes import DOUBLES

# Far past any component, and still safe to square.
_FARTHEST = 1e100


class NormalMixtures:
    """A Gaussian mixture for each row. Masses are within 1e-7 of the truth, and weights may sum to less than one."""

    def __init__(self, weights: Floats, means: Floats, deviations: Floats) -> None:
        """Each is (n_rows, n_components). The means and deviations may instead have one row for all."""
        self._arrays = _padded_to_lanes(weights, 0), _padded_to_lanes(means, 0), _padded_to_lanes(1 / deviations, 1)

    def cdf(self, points: Floats) -> Floats:
        """Each row's mass below its own point."""
        return self._evaluate(points)[0]

    def density(self, points: Floats) -> Floats:
        return self._evaluate(points)[1]

    def _evaluate(self, points: Floats) -> tuple[Floats, Floats]:
        masses, densities = np.empty((2, len(points)))
        _evaluate(*self._arrays, np.clip(points, -_FARTHEST, _FARTHEST), masses, densities)
        return masses, densities

    def quantile(self, masses: Floats) -> Floats:
        """The point below which each row has its own mass."""
        points = np.empty(len(masses))
        _quantile(*self._arrays, masses, points)
        return points


def quantile_among_atoms(
    level: float | Floats, atoms: Floats, masses: Floats, smooth: NormalMixtures
) -> tuple[Ints, Floats]:
    """Find whether each row's quantile is a point mass, in a distribution of point masses and a `smooth` mixture.

    The sorted points `atoms` have `masses`, shaped (n_rows, n_atoms). Returns the atom at which each row reaches the
    level, or -1; and the mass that the mixture must then make up.
    """
    rows, atoms = np.arange(len(masses)), np.append(atoms, np.inf)
    totals = np.column_stack([np.zeros(len(rows)), masses, np.zeros(len(rows))]).cumsum(1)
    # Bisect for the first atom whose cdf reaches the level.
    low, high = np.zeros(len(rows), np.intp), np.full(len(rows), len(atoms) - 1)
    for _ in range((len(atoms) - 1).bit_length()):
        middle = (low + high) // 2
        is_reached = (smooth.cdf(atoms[middle]) + totals[rows, middle + 1] >= level) | (low == high)
        low, high = np.where(is_reached, low, middle + 1), np.where(is_reached, middle, high)
    wanted = level - totals[rows, low]
    is_at_atom = (low < len(atoms) - 1) & (smooth.cdf(atoms[low]) < wanted) if len(atoms) > 1 else False
    return np.where(is_at_atom, low, -1), wanted


def _padded_to_lanes(array: Floats, padding: float) -> Floats:
    if missing := -array.shape[1] % DOUBLES:
        array = np.pad(array, [(0, 0), (0, missing)], constant_values=padding)
    return np.ascontiguousarray(array, np.float64)


@inlined
def _cdf_and_density(weights: Floats, means: Floats, precisions: Floats, row: int, point: float) -> tuple[float, float]:
    """One row's cdf and density at a point. A precision is 1 / deviation.

    The normal cdf is by Abramowitz and Stegun 26.2.17, which is within 7.5e-8.
    """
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
def _evaluate(
    weights: Floats, means: Floats, precisions: Floats, points: Floats, masses: Floats, densities: Floats
) -> None:
    for row in range(len(weights)):
        masses[row], densities[row] = _cdf_and_density(weights, means, precisions, row, points[row])


@kernel
def _quantile(weights: Floats, means: Floats, precisions: Floats, masses: Floats, points: Floats) -> None:
    """Find each row's quantile by Newton's method, bisecting where that would overshoot."""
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
