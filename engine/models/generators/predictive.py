"""One variable's distribution in each of many rows: masses on its atoms, and normal peaks for the rest."""

from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bayesloom.engine.arrays import Floats
from bayesloom.engine.models.core.conditionals import Peaks
from bayesloom.engine.models.core.stack import log
from bayesloom.engine.models.core.summaries import ratio
from bayesloom.engine.models.generators.coding import Coding
from bayesloom.engine.numerics.normal_mixtures import NormalMixtures, pass_atoms
from bayesloom.engine.protocol import is_within
from bayesloom.engine.variables.variable import BLANK, Support


class Predictive:
    """`masses` is shaped (n, n_atoms); the peaks' weights make up the rest of each row's probability.

    A draw from a peak is rounded and clipped to the support, so the ends take all the mass beyond them.
    """

    def __init__(self, coding: Coding, support: Support, masses: Floats, peaks: Peaks) -> None:
        self._coding, self._support, self._atoms = coding, support, coding.atom_values
        self.masses, self._peaks = masses, peaks

    @property
    def members(self) -> list[tuple[float, "Predictive"]]:
        return [(1.0, self)]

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

    @cached_property
    def _smooth(self) -> NormalMixtures:
        return NormalMixtures(*self._peaks)

    def cdf(self, values: Floats) -> Floats:
        on_atoms = (self.masses * (self._atoms <= values[:, None])).sum(1)
        return np.asarray(self._smooth.cdf(self._edges(values)) + on_atoms)

    def quantile(self, level: float) -> Floats:
        forward, smooth = self._coding.forward, self._smooth
        spikes, wanted = pass_atoms(level, self._atoms, self.masses, lambda values: smooth.cdf(forward(values)))
        return np.where(np.isnan(spikes), self._support.snap(self._coding.inverse(smooth.quantile(wanted))), spikes)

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
        is_inside = is_within(self._atoms, region) & (self._atoms != BLANK)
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
