"""Predictive distributions: for one variable in each of many rows, point masses and a Gaussian mixture."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.encoding.coding import LOG_ASTONISHING, Coding
from bayesloom.engine.encoding.ranges import NEVER, draw_within
from bayesloom.engine.numerics.compiled import kernel
from bayesloom.engine.numerics.normal_mixtures import NormalMixtures, quantile_among_atoms
from bayesloom.engine.variables.variable import BLANK

# Gaussian tails are so thin that one outlier would swamp any score. So a density has this much of a Cauchy's.
OUTLIER_SHARE = 1e-4
# A rounding interval this narrow on the warped line is as good as a point, and its ends' cdfs would cancel.
_NARROW = 1e-6
# Off a grid, a heap's density is its mass spread over this much of the warped line. So it has the same units in a
# model that knows the heap as in one that does not.
RESOLUTION = 0.02


class Peaks(NamedTuple):
    """The components of a Gaussian mixture on the warped line, for each row.

    Each is (n_rows, n_peaks). The means and deviations may instead have one row for all.
    """

    weights: Any
    means: Any
    deviations: Any


class Predictive:
    """One variable's distribution in each row. A label has no peaks. A cyclic number's cdf rises by one each turn."""

    def __init__(self, coding: Coding, masses: Any, peaks: Peaks | None = None, atoms: Floats | None = None) -> None:
        """`masses` is (n_rows, n_atoms), for the coding's atoms, or for `atoms` that add heaps to those."""
        self.coding, self.masses = coding, masses
        self.atoms = coding.atoms if atoms is None else atoms
        self.peaks = peaks or Peaks(*np.empty((3, len(masses), 0)))

    def given_a_value(self) -> "Predictive":
        """The distribution where the variable is not blank."""
        masses = self.masses * (self.atoms != BLANK)
        total = np.maximum(masses.sum(1, keepdims=True) + self.peaks.weights.sum(1, keepdims=True), 1e-30)
        peaks = self.peaks._replace(weights=self.peaks.weights / total)
        return Predictive(self.coding, masses / total, peaks, self.atoms)

    @cached_property
    def _smooth(self) -> NormalMixtures:
        return NormalMixtures(*self.peaks)

    def cdf(self, values: Floats) -> Floats:
        coding, support = self.coding, self.coding.support
        assert support is not None
        unrolled = coding.unroll(values)
        turns = np.round((values - unrolled) / (support.high - support.low)) if support.wraps else 0.0
        edges = support.upper_edge(np.clip(unrolled, -1e300, 1e300))
        on_atoms = (self.masses * (coding.unroll(self.atoms) <= edges[:, None])).sum(1)
        return np.asarray(turns + self._smooth.cdf(coding.upper_points(edges)) + on_atoms)

    def quantile(self, level: float | Floats) -> Floats:
        coding, smooth = self.coding, self._smooth
        assert coding.support is not None
        order = np.flatnonzero(self.atoms != BLANK)
        order = order[np.argsort(coding.unroll(self.atoms[order]))]
        reached, wanted = quantile_among_atoms(level, coding.points(self.atoms[order]), self.masses[:, order], smooth)
        atoms = np.append(coding.support.snap(self.atoms[order]), np.nan)[reached]
        return np.where(reached < 0, coding.values(smooth.quantile(wanted)), atoms)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def log_density(self, values: Floats) -> Floats:
        """The log-density of each row's own number, per unit of the data.

        It is constant over all that rounds to one value of a grid. Without a grid, a spike gets its log-probability.
        """
        coding, support, warp = self.coding, self.coding.support, self.coding.warp
        assert support is not None
        assert warp is not None
        is_outside, is_past, values = coding.is_outside(values), coding.is_past_stop(values), coding.snap(values)
        is_atom = values[:, None] == self.atoms
        masses, unrolled = (self.masses * is_atom).sum(1, dtype=np.float64), coding.unroll(values)
        points, log_slopes = warp.forward(unrolled), warp.log_slope(unrolled)
        outliers = np.log(OUTLIER_SHARE / np.pi) - 2 * np.log(np.hypot(1, points))
        if support.step:
            lows, highs = (coding.upper_points(unrolled + side * support.step) for side in (-0.5, 0.5))
            smooth = np.maximum(self._smooth.cdf(highs) - self._smooth.cdf(lows), 0) / support.step
            if (is_narrow := ~(highs - lows > _NARROW)).any():
                smooth = np.where(is_narrow, self._smooth.density(points) * np.exp(log_slopes), smooth)
            logs = np.logaddexp(np.log(masses / support.step + smooth), outliers + log_slopes)
        else:
            is_heap = ~np.isin(self.atoms, coding.atoms)
            is_near = np.abs(points[:, None] - coding.points(self.atoms[is_heap])) < RESOLUTION / 2
            heaped = (self.masses[:, is_heap] * is_near).sum(1) / RESOLUTION
            logs = np.logaddexp(np.log(self._smooth.density(points) + heaped), outliers) + log_slopes
        has_mass = (values == BLANK) if support.step else np.isin(values, coding.atoms)
        logs = np.where(has_mass, np.log(masses + 1e-30), logs)
        return np.where(is_outside | np.isnan(logs), coding.log_outside, logs + LOG_ASTONISHING * is_past)

    def draw(self, rng: np.random.Generator) -> Floats:
        """One value for each row. A label that was never seen has no name to be drawn by."""
        (n_rows, n_atoms), (weights, means, deviations) = self.masses.shape, self.peaks
        if not n_atoms + weights.shape[1]:
            return np.full(n_rows, np.nan)
        chosen = np.empty(n_rows, np.intp)
        shares = np.hstack([self.masses, weights]) if weights.shape[1] else self.masses
        _draw_columns(shares, rng.random(n_rows), chosen)
        values = np.append(self.atoms, np.nan)[np.minimum(chosen, n_atoms)]
        if len(rows := np.flatnonzero(chosen >= n_atoms)):
            at = rows % len(means), chosen[rows] - n_atoms
            values[rows] = self.coding.values(means[at] + deviations[at] * rng.standard_normal(len(rows)))
        return np.asarray(values)

    def draw_in_region(self, region: Floats, uniforms: Floats) -> tuple[Floats, Floats]:
        """Each row's log-probability of a region, and a value within it, which the row's uniform picks."""
        masses, weights, means, deviations = (np.asarray(part, np.float64) for part in (self.masses, *self.peaks))
        with np.errstate(divide="ignore"):
            masses, weights = np.log(masses), np.log(weights)
        drawn = draw_within(self.coding, region, self.atoms, masses, weights, means, deviations, uniforms)
        return np.where(drawn.log_mass > NEVER / 2, drawn.log_mass, -np.inf), drawn.values


@kernel
def _draw_columns(shares: Any, uniforms: Floats, chosen: Ints) -> None:
    """For each row, the column that a uniform picks in proportion to the row's shares."""
    for row in range(len(shares)):
        total = 0.0
        for column in range(shares.shape[1]):
            total += shares[row, column]
        left, column = uniforms[row] * total - shares[row, 0], 0
        while left >= 0 and column + 1 < shares.shape[1]:
            column += 1
            left -= shares[row, column]
        chosen[row] = column
