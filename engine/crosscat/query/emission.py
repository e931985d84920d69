"""One variable's distribution in every component of an ensemble."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat.query.kernels import draw_from_segments
from bayesloom.engine.encoding.coding import LOG_ASTONISHING, Coding
from bayesloom.engine.encoding.ranges import NEVER, draw_within, log_normal_mass
from bayesloom.engine.protocol import is_within
from bayesloom.engine.variables.variable import BLANK

# Past the data by this many deviations, Gaussian tails give way to a power law.
_TAIL = 8.0
# A rounding interval this narrow, in the sharpest component's deviations, is as good as a point.
_NARROW = 0.05
_MOST_FLOATS_KEPT = 1 << 16


class LikelihoodFactors(NamedTuple):
    """A column of values as factors over the components, in the form that `weigh_rows` reads."""

    codes: Ints
    points: Floats
    table: Floats
    # The part of each value's log-density that is the same in every component.
    shared: Floats | float
    # The points again, with those of rounded values too, whose masses `table` holds.
    block_points: Floats


class Emission:
    """One variable's posterior predictive distribution in each component."""

    def __init__(self, coding: Coding, shares: Floats, means: Floats, deviations: Floats) -> None:
        """`shares` is (n_symbols, n_components). The Gaussians are over the warped line."""
        self.coding = coding
        self.shares = shares
        self.means = means
        self.deviations = deviations
        self._rounded: dict[float, Floats] = {}

    @cached_property
    def _table(self) -> Floats:
        """Means, curvatures, and each symbol's log-probability; the rest's includes the Gaussian's height."""
        log_shares = np.log(self.shares)
        if self.coding.warp is not None:
            log_shares[-1] -= np.log(self.deviations * np.sqrt(2 * np.pi))
        return np.vstack([self.means, -0.5 / self.deviations**2, log_shares])

    @np.errstate(over="ignore")
    def likelihood_factors(self, values: Floats) -> LikelihoodFactors:
        """Each value's likelihood in each component.

        Labels have mass. Numbers have density per data unit, constant over what rounds to one value.
        """
        coding, support, warp = self.coding, self.coding.support, self.coding.warp
        if support is None or warp is None:
            return self._label_factors(coding.symbols(values))
        given, is_outside, values = values, coding.is_outside(values), coding.snap(values)
        symbols = coding.symbols(values) if coding.rest else -1 * np.isnan(values)
        unrolled = coding.unroll(values)
        points, shared = warp.forward(unrolled), warp.log_slope(unrolled)
        is_outside |= np.isinf(points) & (symbols == coding.rest)
        symbols[is_outside] = -1

        has_point, table, reach = symbols == coding.rest, self._table, coding.reach + _TAIL
        if (is_far := has_point & (np.abs(points) > reach)).any():
            shared = shared - 2 * np.log(np.where(is_far, np.abs(points) / reach, 1))
            points = np.clip(points, -reach, reach)
        block_points = points = np.where(has_point, points, np.nan)
        if support.step:
            # A value between those of the grid, or past a stop, still moves its covariance block by its own amount.
            if not support.wraps and (is_off := has_point & (given != values)).any():
                block_points = np.where(is_off, warp.forward(given).clip(-reach, reach), points)
            with np.errstate(invalid="ignore"):
                is_wide = ~is_far & (shared + np.log(support.step) > np.log(_NARROW * self.deviations.min()))
            is_rounded = (symbols >= 0) & (values != BLANK) & (is_wide | ~has_point)
            codes, distinct = pd.factorize(values[is_rounded])
            table = np.vstack([table, self._recall_rounded(distinct) - np.log(support.step)])
            symbols[is_rounded] = len(coding.shares) + codes
            has_point &= ~is_rounded
            points = np.where(has_point, points, np.nan)
        shared = np.where(has_point, shared, 0.0) + LOG_ASTONISHING * coding.is_past_stop(given)
        shared[is_outside] = coding.log_outside
        return LikelihoodFactors((symbols + 2) * (symbols >= 0), points, table, shared, block_points)

    def _label_factors(self, symbols: Ints) -> LikelihoodFactors:
        codes, table, nowhere = (symbols + 2) * (symbols >= 0), self._table, np.full(len(symbols), np.nan)
        # Copying a large table for the sake of a few rows would be most of a small query's cost.
        if len(codes) < len(table):
            codes, table = np.where(codes, np.arange(len(codes)) + 2, 0), table[np.concatenate([[0, 1], codes])]
        return LikelihoodFactors(codes, nowhere, table, 0.0, nowhere)

    def _recall_rounded(self, values: Floats) -> Floats:
        """`_log_rounded` with a cache: it is slow, and a column of counts asks for the same few values each time."""
        known, wanted = self._rounded, values.tolist()
        new = [value for value in wanted if value not in known]
        if (len(known) + len(new)) * len(self.means) > _MOST_FLOATS_KEPT or not wanted:
            return self._log_rounded(values)
        if new:
            known.update(zip(new, self._log_rounded(np.array(new)), strict=True))
        return np.array([known[value] for value in wanted])

    def _log_rounded(self, values: Floats) -> Floats:
        """The log-probability of each of some values on the grid, shaped (n_values, n_components)."""
        coding = self.coding
        assert coding.support is not None
        assert coding.warp is not None
        edges = coding.unroll(values)[:, None] + [-coding.support.step / 2, coding.support.step / 2]
        log_masses = self._log_between(coding.upper_points(edges))
        symbols = coding.symbols(values)
        is_atom = symbols != coding.rest
        log_masses[is_atom] = np.logaddexp(log_masses[is_atom], self._table[2 + symbols[is_atom]])
        return log_masses

    def label_probabilities(self, n_labels: int) -> Floats:
        """Each label's chance in each component. A label newer than the models has that of any unseen one."""
        labels = np.arange(n_labels, dtype=np.float64)
        if self.coding.warp is None:
            return self.shares[self.coding.symbols(labels)]
        return np.asarray(np.exp(self._log_rounded(labels)))

    @cached_property
    def roundings(self) -> Floats:
        """The width of the interval that rounds to one value, at each component's mean and in its deviations."""
        support, warp = self.coding.support, self.coding.warp
        assert support is not None
        assert warp is not None
        centres = support.snap(warp.inverse(self.means)) if support.step else warp.inverse(np.zeros(1))
        return np.asarray(support.step * np.exp(warp.log_slope(centres)) / self.deviations)

    @np.errstate(over="ignore")
    def log_mass(self, region: Floats) -> Floats:
        """Each component's log-probability that the value lies in `region`."""
        symbols, edges = np.flatnonzero(is_within(self.coding.atoms, region)), self.coding.edges(region)
        log_masses = np.vstack([self._table[2 + symbols], self._log_between(edges)])
        return np.asarray(np.logaddexp.reduce(log_masses, axis=0, initial=NEVER))

    def _log_between(self, edges: Floats) -> Floats:
        """The log-probability that the symbol is the rest and the point lies in each of (n, 2) intervals."""
        low, high = (edges.T[:, :, None] - self.means) / self.deviations
        return np.asarray(log_normal_mass(low, high) + np.log(self.shares[-1]))

    def event_factors(self, region: Floats, n_rows: int) -> LikelihoodFactors:
        """The same factor for every row: that the value lies in `region`."""
        nowhere = np.full(n_rows, np.nan)
        return LikelihoodFactors(
            np.full(n_rows, 2), nowhere, np.vstack([self._table[:2], self.log_mass(region)]), 0.0, nowhere
        )

    @cached_property
    def _cumulative_shares(self) -> Floats:
        # A label that was never seen has no name to be simulated by.
        return np.ascontiguousarray(np.cumsum(self.shares if self.coding.warp else self.shares[:-1], axis=0).T)

    def sample(self, components: Ints, rng: np.random.Generator, region: Floats | None = None) -> Floats:
        """One value from each of these components, within `region` if one is given."""
        n_draws = len(components)
        if self.coding.warp is None:
            cumulative = self._cumulative_shares
            if region is not None:
                is_inside = is_within(self.coding.atoms, region)
                cumulative = np.ascontiguousarray(np.cumsum(self.shares[:-1].T * is_inside, axis=1))
            return np.append(self.coding.atoms, np.nan)[_draw_symbols(cumulative, components, rng.random(n_draws))]
        means, deviations = self.means[components], self.deviations[components]
        if region is not None:
            return self.draw(components, means, deviations, region, rng.uniform(1e-12, 1, (2, n_draws)))[0]
        symbols = _draw_symbols(self._cumulative_shares, components, rng.random(n_draws if self.coding.rest else 0))
        return self._values(symbols, means + deviations * rng.standard_normal(n_draws))

    @np.errstate(over="ignore")
    def draw(
        self, components: Ints, means: Floats, deviations: Floats, region: Floats | None, uniforms: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Turn two uniforms into a number within `region`, from components whose Gaussians are replaced.

        Returns the values, the standard normals behind them, and the region's log-mass. All broadcast.
        """
        if region is None:
            chosen = (self._cumulative_shares[components, :-1] <= uniforms[0][..., None]).sum(-1)
            normals = special.ndtri(uniforms[1])
            return self._values(chosen, means + deviations * normals), normals, np.zeros(1)
        log_shares = np.moveaxis(np.log(self.shares[:, components]), 0, -1)
        peak = log_shares[..., -1:], *np.broadcast_arrays(means[..., None], deviations[..., None])
        return draw_within(self.coding, region, self.coding.atoms, log_shares[..., :-1], *peak, *uniforms)

    def _values(self, symbols: Ints, points: Floats) -> Floats:
        coding = self.coding
        values = coding.values(points)
        return (
            np.where(symbols < coding.rest, coding.atoms.take(symbols, mode="clip"), values) if coding.rest else values
        )


def _draw_symbols(cumulative: Floats, components: Ints, uniforms: Floats) -> Ints:
    width, symbols = cumulative.shape[1], np.zeros(len(components), np.intp)
    if width > 1:
        draw_from_segments(cumulative.ravel(), components * width, np.full(len(components), width), uniforms, symbols)
    return symbols
