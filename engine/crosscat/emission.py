"""One variable's distribution in every component of an ensemble."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.crosscat.coding import Coding
from bayesloom.engine.crosscat.query_kernels import NEVER, draw_from_segments
from bayesloom.engine.variables.variable import BLANK

# The density of a value past bounds that were only inferred. It is never simulated.
_LOG_ASTONISHING = np.log(1e-9)
# Past the data by this many deviations, Gaussian tails give way to a power law.
TAIL = 8.0
# A rounding interval this narrow, in the sharpest component's deviations, is as good as a point.
_NARROW = 0.05


class Evidence(NamedTuple):
    """A column of values as factors over the components, in the form that `weigh_rows` reads."""

    codes: Ints
    points: Floats
    table: Floats
    # The part of each value's log-density that is the same in every component.
    shared: Floats | float


class Emission:
    def __init__(self, coding: Coding, shares: Floats, means: Floats, deviations: Floats) -> None:
        """`shares` is (n_symbols, n_components). The Gaussians are over the warped line."""
        self.coding = coding
        self.shares = shares
        self.means = means
        self.deviations = deviations

    @cached_property
    def _table(self) -> Floats:
        """Means, curvatures, and each symbol's log-probability; the rest's includes the Gaussian's height."""
        log_shares = np.log(self.shares)
        if self.coding.warp is not None:
            log_shares[-1] -= np.log(self.deviations * np.sqrt(2 * np.pi))
        return np.vstack([self.means, -0.5 / self.deviations**2, log_shares])

    def evidence(self, values: Floats) -> Evidence:
        """Labels have mass. Numbers have density per data unit, constant over what rounds to one value."""
        coding, support, warp = self.coding, self.coding.support, self.coding.warp
        if support is None or warp is None:
            return self._trimmed(coding.symbols(values), np.full(len(values), np.nan), 0.0)
        is_outside = ~np.isfinite(values) if support.wraps else (values < support.low) | (values > support.high)
        is_outside = (is_outside | np.isinf(values)) & ~np.isnan(values)
        if coding.rest and coding.atoms[0] == BLANK:
            is_outside &= values != BLANK
        if support.step or support.wraps:
            values = np.where(np.isfinite(values), support.snap(np.nan_to_num(values)), values)
        symbols = coding.symbols(values) if coding.rest else np.where(np.isnan(values), -1, 0)
        unrolled = coding.unroll(values)
        points, shared = warp.forward(unrolled), warp.log_slope(unrolled)
        is_outside |= np.isinf(points) & (symbols == coding.rest)
        symbols[is_outside] = -1

        has_point, table = symbols == coding.rest, self._table
        if support.step:
            with np.errstate(invalid="ignore"):
                is_wide = shared + np.log(support.step) > np.log(_NARROW * self.deviations.min())
            is_rounded = (symbols >= 0) & (values != BLANK) & (is_wide | ~has_point)
            codes, distinct = pd.factorize(values[is_rounded])
            table = np.vstack([table, self._log_rounded(distinct) - np.log(support.step)])
            symbols[is_rounded] = len(coding.shares) + codes
            has_point &= ~is_rounded
        points = np.where(has_point, points, np.nan)
        shared = np.where(has_point, shared, 0.0)
        reach = coding.reach + TAIL
        if (is_far := np.abs(points) > reach).any():
            shared[is_far] -= 2 * np.log(np.abs(points[is_far]) / reach)
            points = np.clip(points, -reach, reach)
        shared[is_outside] = _LOG_ASTONISHING if support.inferred else -np.inf
        return Evidence(np.where(symbols < 0, 0, symbols + 2), points, table, shared)

    def _trimmed(self, symbols: Ints, points: Floats, shared: float) -> Evidence:
        """Leave the table's unused rows out when there are fewer values than symbols."""
        codes = np.where(symbols < 0, 0, symbols + 2)
        if len(codes) >= len(self._table):
            return Evidence(codes, points, self._table, shared)
        table = self._table[np.concatenate([[0, 1], codes])]
        return Evidence(np.where(codes, np.arange(len(codes)) + 2, 0), points, table, shared)

    def _log_rounded(self, values: Floats) -> Floats:
        """The log-probability of each of some values on the grid, shaped (n_values, n_components)."""
        coding = self.coding
        assert coding.support is not None
        assert coding.warp is not None
        edges = coding.unroll(values)[:, None] + [-coding.support.step / 2, coding.support.step / 2]
        log_masses = self._log_between(coding.warp.forward(edges))
        symbols = coding.symbols(values)
        is_atom = symbols != coding.rest
        log_masses[is_atom] = np.logaddexp(log_masses[is_atom], self._table[2 + symbols[is_atom]])
        return log_masses

    def label_probabilities(self, n_labels: int) -> Floats:
        """Shaped (n_labels, n_components). A label newer than the models has the chance of any unseen one."""
        labels = np.arange(n_labels, dtype=np.float64)
        if self.coding.warp is None:
            return self.shares[self.coding.symbols(labels)]
        return np.asarray(np.exp(self._log_rounded(labels)))

    def _log_between(self, edges: Floats) -> Floats:
        """The log-probability that the symbol is the rest and the point lies in each of (n, 2) intervals."""
        low, high = _mirrored((edges[:, :, None] - self.means) / self.deviations)[:2]
        log_high = special.log_ndtr(high)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_masses = log_high + np.log(-np.expm1(special.log_ndtr(low) - log_high))
        return np.asarray(np.fmax(log_masses, NEVER) + np.log(self.shares[-1]))

    def _pieces(self, region: Floats) -> tuple[Floats, Floats, Floats]:
        """A region's atoms, its intervals on the warped line, and the log-probability of each of both."""
        coding, support = self.coding, self.coding.support
        is_inside = ((coding.atoms >= region[:, :1]) & (coding.atoms <= region[:, 1:])).any(0)
        is_inside &= (coding.atoms != BLANK) | (region[:, 1] == BLANK).any()
        log_masses = self._table[2:-1][is_inside]
        if support is None or coding.warp is None:
            return coding.atoms[is_inside], np.empty((0, 2)), log_masses
        edges = support.edges(region)
        if support.wraps:
            edges = np.concatenate([edges + turns * coding.warp.unit for turns in (-1, 0, 1)])
        edges = coding.warp.forward(edges)
        return coding.atoms[is_inside], edges, np.vstack([log_masses, self._log_between(edges)])

    def event_evidence(self, region: Floats, n_rows: int) -> Evidence:
        """The same factor for every row: that the value lies in `region`."""
        log_masses = np.logaddexp.reduce(self._pieces(region)[2], axis=0, initial=NEVER)
        return Evidence(np.full(n_rows, 2), np.full(n_rows, np.nan), np.vstack([self._table[:2], log_masses]), 0.0)

    @cached_property
    def _cumulative_shares(self) -> Floats:
        # A label that was never seen has no name to be simulated by.
        return np.ascontiguousarray(np.cumsum(self.shares if self.coding.warp else self.shares[:-1], axis=0).T)

    def sample(self, components: Ints, rng: np.random.Generator, region: Floats | None = None) -> Floats:
        """One value from each of these components, within `region` if one is given."""
        coding, n_draws = self.coding, len(components)
        if region is None:
            atoms, cumulative = coding.atoms, self._cumulative_shares
        else:
            atoms, edges, log_masses = self._pieces(region)
            cumulative = np.ascontiguousarray(np.cumsum(np.exp(log_masses - log_masses.max(0)), axis=0).T)
        n_pieces = cumulative.shape[1]
        pieces = np.zeros(n_draws, np.intp)
        if n_pieces > 1:
            draw_from_segments(
                cumulative.ravel(),
                components * n_pieces,
                np.full(n_draws, n_pieces),
                rng.random(n_draws),
                pieces,
            )
        if coding.support is None or coding.warp is None:
            return np.append(atoms, np.nan)[pieces]

        means, deviations = self.means[components], self.deviations[components]
        if region is None:
            normals = rng.standard_normal(n_draws)
        else:
            intervals = np.append(edges, [[-1, 1]], axis=0)[np.maximum(pieces - len(atoms), -1)]
            normals = _truncated_normals(((intervals.T - means) / deviations)[None], rng)[0]
        values = coding.support.snap(coding.warp.inverse(means + deviations * normals))
        return (
            np.where(pieces < len(atoms), np.append(atoms, np.nan).take(pieces, mode="clip"), values)
            if len(atoms)
            else values
        )


def _mirrored(edges: Floats) -> tuple[Floats, Floats, Floats]:
    """Reflect intervals, along axis 1, into the lower tail, where the normal cdf keeps its digits."""
    low, high = edges[:, 0], edges[:, 1]
    is_upper = low > 0
    return np.where(is_upper, -high, low), np.where(is_upper, -low, high), np.where(is_upper, -1.0, 1.0)


def _truncated_normals(edges: Floats, rng: np.random.Generator) -> Floats:
    low, high, sign = _mirrored(edges)
    uniforms = rng.uniform(1e-12, 1, low.shape)
    log_cdf = np.logaddexp(special.log_ndtr(low) + np.log1p(-uniforms), special.log_ndtr(high) + np.log(uniforms))
    return np.asarray(sign * np.clip(special.ndtri_exp(log_cdf), low, high))
