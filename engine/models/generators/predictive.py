"""One variable's distribution in each of many rows: masses on its atoms, and normal peaks for the rest."""

import math

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from bayesloom.engine.arrays import Floats
from bayesloom.engine.compiled import kernel
from bayesloom.engine.models.core.conditionals import Peaks
from bayesloom.engine.models.core.stack import log
from bayesloom.engine.models.core.summaries import ratio
from bayesloom.engine.models.data.batches import as_floats
from bayesloom.engine.models.generators.coding import Coding
from bayesloom.engine.variables.variable import BLANK, Support


@kernel
def _quantiles(weights: Floats, means: Floats, stds: Floats, wanted: Floats, points: Floats) -> None:
    """Where each row's mixture reaches a mass: Newton's method, kept inside a shrinking bracket."""
    for row in range(len(points)):
        low, high, point, top = math.inf, -math.inf, 0.0, -1.0
        for peak in range(weights.shape[1]):
            low, high = (
                min(low, means[row, peak] - 9 * stds[row, peak]),
                max(high, means[row, peak] + 9 * stds[row, peak]),
            )
            point, top = (means[row, peak], weights[row, peak]) if weights[row, peak] > top else (point, top)
        for _ in range(100):
            excess, density = -wanted[row], 0.0
            for peak in range(weights.shape[1]):
                if weights[row, peak] > 1e-14:
                    z = (point - means[row, peak]) / stds[row, peak]
                    excess += weights[row, peak] * 0.5 * math.erfc(-z / math.sqrt(2))
                    density += weights[row, peak] * math.exp(-z * z / 2) / (stds[row, peak] * math.sqrt(2 * math.pi))
            if abs(excess) < 1e-11:
                break
            low, high = (low, point) if excess > 0 else (point, high)
            point -= excess / density
            point = point if low < point < high else (low + high) / 2
        points[row] = point


class Predictive:
    """`masses` is shaped (n, n_atoms); the peaks' weights make up the rest of each row's probability.

    A draw from a peak is rounded and clipped to the support, so the ends take all the mass beyond them.
    """

    def __init__(self, coding: Coding, support: Support, masses: Floats, peaks: Peaks) -> None:
        self._coding, self._support, self._atoms = coding, support, coding.atom_values
        self.masses, self._peaks = masses, peaks

    @property
    def members(self) -> list["Predictive"]:
        return [self]

    def given_a_value(self) -> "Predictive":
        masses = self.masses * (self._atoms != BLANK)
        total = masses.sum(1, keepdims=True) + self._peaks.weights.sum(1, keepdims=True)
        peaks = self._peaks._replace(weights=ratio(self._peaks.weights, total))
        return Predictive(self._coding, self._support, ratio(masses, total), peaks)

    def _edges(self, values: Floats) -> Floats:
        """The number below which a draw ends up at or below each value."""
        support, (low, high) = self._support, self._support[:2]
        edges = self._coding.forward(support.upper_edge(np.clip(values, -1e300, 1e300)))
        return edges if support.wraps else np.where(values < low, -np.inf, np.where(values >= high, np.inf, edges))

    def _smooth_cdf(self, edges: Floats) -> Floats:
        weights, means, stds = self._peaks
        return np.asarray((weights * ndtr((edges[:, None] - means) / stds)).sum(1))

    def cdf(self, values: Floats) -> Floats:
        return np.asarray(
            self._smooth_cdf(self._edges(values)) + (self.masses * (self._atoms <= values[:, None])).sum(1)
        )

    def quantile(self, level: float) -> Floats:
        n_rows = len(self.masses)
        wanted, spikes, points = np.full(n_rows, level), np.full(n_rows, np.nan), np.empty(n_rows)
        for atom, masses in zip(self._atoms, self.masses.T, strict=True):
            shortfall = wanted - self._smooth_cdf(self._coding.forward(np.full(n_rows, atom)))
            spikes[np.isnan(spikes) & (shortfall > 0) & (shortfall <= masses)] = atom
            wanted -= np.where(shortfall > masses, masses, 0)
        weights, means, stds = map(as_floats, self._peaks)
        _quantiles(weights, means, stds, wanted, points)
        return np.where(np.isnan(spikes), self._support.snap(self._coding.inverse(points)), spikes)

    def restrict(self, region: Floats, uniforms: Floats) -> tuple[Floats, Floats]:
        """Each row's log-probability of lying in closed intervals, and the value there that a uniform picks."""
        n_rows, (weights, means, stds) = len(self.masses), self._peaks
        lows, highs = self._edges(np.nextafter(region[:, 0], -np.inf)), self._edges(region[:, 1])
        if self._support.wraps:
            turns = np.arange(-1, 2)[:, None] * (self._support.high - self._support.low) / self._coding.unit
            lows, highs = (self._coding.forward(self._support.edges(region)).T[:, None] + turns).reshape(2, -1)
        near, far = ((ends[:, None] - means[:, None]) / stds[:, None] for ends in (lows, highs))
        # The lower tail keeps its precision however far out it is, so mirror the upper one.
        signs = np.where(near > 0, -1.0, 1.0)
        near, far = log_ndtr(np.minimum(near * signs, far * signs)), log_ndtr(np.maximum(near * signs, far * signs))
        with np.errstate(invalid="ignore"):
            spans = np.where(far > near, -np.expm1(near - far), 0)
        is_inside = ((self._atoms >= region[:, :1]) & (self._atoms <= region[:, 1:])).any(0) & (self._atoms != BLANK)
        smooth = (log(weights[:, None] * spans) + far).reshape(n_rows, -1)
        logs = np.hstack([log(self.masses * is_inside), smooth, np.full((n_rows, 1), -np.inf)])

        top = np.maximum(logs.max(1, keepdims=True), -1e300)
        shares = np.exp(logs - top)
        cumulative, each = shares.cumsum(1), np.arange(n_rows)
        thresholds = uniforms * cumulative[:, -1]
        picks = np.minimum((cumulative <= thresholds[:, None]).sum(1), logs.shape[1] - 1)
        values = np.append(self._atoms, np.nan)[np.minimum(picks, len(self._atoms))]
        if len(rows := np.flatnonzero((picks >= len(self._atoms)) & (cumulative[:, -1] > 0))):
            rest = np.clip(ratio(cumulative[each, picks] - thresholds, shares[each, picks])[rows], 1e-12, 1 - 1e-12)
            interval, peak = np.divmod(picks[rows] - len(self._atoms), weights.shape[1])
            at = rows, interval, peak
            z = signs[at] * ndtri_exp(far[at] + np.log1p(-rest * spans[at]))
            values[rows] = self._support.snap(self._coding.inverse(means[rows, peak] + stds[rows, peak] * z))
            if not (self._support.step or self._support.wraps):
                values[rows] = np.clip(values[rows], *region[interval].T)
        return top[:, 0] + log(cumulative[:, -1]), values
