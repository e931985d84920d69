"""How one variable's values become what a model knows: a symbol, a point on a line, or both.

Labels and a number's most frequent values are *atoms*, each with a symbol. One more symbol, the
*rest*, stands for everything else: an unseen label, or a number that then has a point too.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.encoding.gaps import find_codes
from bayesloom.engine.encoding.heaping import Heaping
from bayesloom.engine.encoding.warps import Warp, choose_line_or_logarithm, choose_warp
from bayesloom.engine.numerics.ranking import descending_order
from bayesloom.engine.variables.calendars import Calendar
from bayesloom.engine.variables.support import Support
from bayesloom.engine.variables.values import is_duration
from bayesloom.engine.variables.variable import BLANK, Variable

# A value is a spike, which no Gaussian fits, if it is this common and either towers over its
# neighbours or is one of few.
_ATOM_SHARE = 0.1
_ATOM_COUNT = 5
_ATOM_HEIGHT = 3
_FEW_VALUES = 6
_SAMPLE_SIZE = 4096
# A heap has this many rows, and stands this high above the grid's values around it.
_HEAP_COUNT, _HEAP_HEIGHT = 8, 1.2
_MOST_HEAPS = 96
# The density of a value past bounds that were only inferred. It is never simulated.
LOG_ASTONISHING = np.log(1e-9)


@dataclass(frozen=True, eq=False)
class Coding:
    """The encoding of one variable: its atoms and, for a number, its warp onto the real line."""

    atoms: Floats
    # The whole column's frequency of each atom and then of the rest; the base of every cluster's prior.
    shares: Floats
    # Both None for labels that have no order.
    support: Support | None = None
    warp: Warp | None = None
    # How far from zero the column's farthest point lies.
    reach: float = 0.0
    # Values that recur far from all others, and so have no part in the scale. Those on the grid are atoms.
    codes: tuple[float, ...] = ()

    @classmethod
    def learn(cls, variable: Variable, values: Floats, rng: np.random.Generator, keeps_lines: bool = False) -> Self:
        """Learn a variable's encoding from its column.

        A model that has few Gaussians to bend with asks for a warp that `keeps_lines` straight.
        """
        values = values[~np.isnan(values)]
        blank = [BLANK] if variable.informative_blanks else []
        # An ordinal with no labels has no line to put a point on.
        if variable.support is None or (variable.labels is not None and not len(variable.labels)):
            assert variable.labels is not None
            atoms = np.concatenate([blank, np.arange(len(variable.labels))])
            counts = np.bincount(np.maximum(values, -1).astype(np.intp) + len(blank), minlength=len(atoms))
            # In an open set, labels seen once tell how often a new one comes (Good-Turing).
            unseen = 1 + np.sum(counts == 1) if variable.open_ended else 0.05
            return cls(atoms, _normalised(np.append(np.maximum(counts, 0.5), unseen)))

        numbers = values[values != BLANK] if blank else values
        sample = numbers if len(numbers) <= _SAMPLE_SIZE else rng.choice(numbers, _SAMPLE_SIZE)
        codes = find_codes(sample, numbers, variable.support) if variable.labels is None else np.empty(0)
        if len(stray_codes := codes[variable.support.snap(codes) != codes]):
            values, numbers, sample = (own[~np.isin(own, stray_codes)] for own in (values, numbers, sample))
        spikes = _find_spikes(sample, numbers, variable.support)
        atoms = np.union1d([*blank, *np.setdiff1d(codes, stray_codes)], spikes)
        counts = np.array([np.sum(values == atom) for atom in atoms])
        shares = _normalised(np.maximum(np.append(counts, len(values) - counts.sum()), 0.5))
        # Atoms on a grid sit among the other values, and so help to set the scale. Codes do not.
        sample = sample[~np.isin(sample, codes if variable.support.step else atoms)]
        low, high = _dequantized_range(variable.support, sample)
        unwarped = cls(atoms, shares, variable.support, Warp("bounded", low, high - low))
        choose = choose_line_or_logarithm if keeps_lines and not variable.support.wraps else choose_warp
        spread, ends = unwarped.spread_out(sample, rng), np.array([low, high])

        def spaced(spacing: Calendar | Heaping | None) -> Warp:
            line = Warp("linear", 0.0, 1.0, spacing=spacing)
            return choose(line.forward(spread), *line.forward(ends).tolist())._replace(spacing=spacing)

        warp = spaced(variable.support.calendar)
        is_time = variable.stattype == "datetime" or is_duration(variable.dtype)
        rest = numbers[~np.isin(numbers, atoms)] if variable.labels is None else numbers[:0]
        if heaping := Heaping.learn(rest, variable.support, is_time, warp.log_slope):
            warp = spaced(heaping)
        inside = values[(values > low) & (values < high) & ~np.isin(values, codes)]
        extremes = warp.forward(np.array([inside.min(), inside.max()]) if len(inside) else inside)
        reach = float(np.abs(extremes).max(initial=0))
        return cls(atoms, shares, variable.support, warp, reach, tuple(codes.tolist()))

    def rescaled(self, values: Floats, rng: np.random.Generator) -> Self:
        """A number's coding with a warp that suits just these finite values. Its atoms and spacing stay."""
        assert self.support is not None
        assert self.warp is not None
        values = values[:: 1 + len(values) // _SAMPLE_SIZE]
        values = values if self.support.step else values[~np.isin(values, self.atoms)]
        line = Warp("linear", 0.0, 1.0, spacing=self.warp.spacing)
        ends = line.forward(np.array(_dequantized_range(self.support, values))).tolist()
        warp = choose_warp(line.forward(self.spread_out(values, rng)), *ends)
        return replace(self, warp=warp._replace(spacing=line.spacing))

    @property
    def rest(self) -> int:
        """The symbol of every value that is no atom, which is also the number of atoms."""
        return len(self.atoms)

    @property
    def has_blank(self) -> bool:
        """Whether being blank is modelled. It is then the first atom."""
        return bool(self.rest and self.atoms[0] == BLANK)

    @property
    def has_symbols(self) -> bool:
        return self.rest > 0 or self.warp is None

    def symbols(self, values: Floats) -> Ints:
        """Each value's symbol, or -1 for NaN."""
        if self.support is None and not self.has_blank:
            return np.where(np.isnan(values), -1, np.minimum(values, self.rest)).astype(np.int32)
        nearest = np.searchsorted(self.atoms, values)
        symbols = np.where(np.append(self.atoms, np.nan)[nearest] == values, nearest, self.rest)
        return np.where(np.isnan(values), -1, symbols).astype(np.int32)

    def blank_stray_codes(self, values: Floats) -> Floats:
        """The values, with NaN for a code that is off the grid, like 99999999 among dates. No model learns those."""
        stray_codes = [code for code in self.codes if code not in self.atoms]
        return np.where(np.isin(values, stray_codes), np.nan, values) if stray_codes else values

    def is_outside(self, values: Floats) -> Bools:
        """Whether each value is one that the number cannot take."""
        assert self.support is not None
        is_outside = np.isinf(values)
        if not self.support.wraps:
            is_outside |= (values < self.support.low) | (values > self.support.high)
        return is_outside & (values != BLANK) if self.has_blank else is_outside

    def is_past_stop(self, values: Floats) -> Bools:
        """Whether each value lies past where the data stop. That is astonishing, yet it still tells of other cells."""
        assert self.support is not None
        return np.isfinite(values) & ((values < self.support.least) | (values > self.support.most))

    @property
    def log_outside(self) -> float:
        """The log-density of a value outside the support."""
        return LOG_ASTONISHING if self.support and self.support.inferred else -np.inf

    def snap(self, values: Floats) -> Floats:
        """Round the finite values onto the number's grid, and into its turn."""
        if self.support is None or not (self.support.step or self.support.wraps):
            return values
        is_finite = np.isfinite(values)
        return np.where(is_finite, self.support.snap(np.where(is_finite, values, 0)), values)

    def unroll(self, values: Floats) -> Floats:
        """Move cyclic values by whole turns into the one turn that the warp covers. Others are unchanged."""
        assert self.support is not None
        assert self.warp is not None
        if not self.support.wraps:
            return values
        start = self.warp.origin if self.warp.shape == "bounded" else self.support.low
        with np.errstate(invalid="ignore"):
            return start + (values - start) % (self.support.high - self.support.low)

    def without_calendar_gaps(self, values: Floats) -> Floats:
        """The values on a line without the gaps of the number's calendar, such as weekends, if it has one."""
        return self.support.calendar.forward(values) if self.support and self.support.calendar else values

    def points(self, values: Floats) -> Floats:
        """The values' places on the warped line."""
        assert self.warp is not None
        return self.warp.forward(self.unroll(values))

    def values(self, points: Floats) -> Floats:
        """The reverse of `points`, rounded. Where a warp runs past an end of the support, the end takes all beyond."""
        assert self.support is not None
        assert self.warp is not None
        return self.support.snap(self.warp.inverse(points))

    def values_within(self, points: Floats, region: Floats) -> Floats:
        """Like `values`, for points between a region's `edges`. Rounding error cannot carry them out of the region."""
        assert self.support is not None
        values = self.values(points)
        is_exact = self.support.step or self.support.wraps or not len(region)
        return values if is_exact else np.clip(values, region.min(), region.max())

    def upper_points(self, edges: Floats) -> Floats:
        """The point below which `values` gives at most each edge. A cyclic number's edges must be unrolled."""
        assert self.support is not None
        assert self.warp is not None
        points, (low, high) = self.warp.forward(edges), self.support.ends
        return points if self.support.wraps else np.where(edges < low, -np.inf, np.where(edges >= high, np.inf, points))

    def edges(self, region: Floats) -> Floats:
        """A region's intervals on the warped line, shaped (n, 2)."""
        if self.support is None or self.warp is None:
            return np.empty((0, 2))
        edges = self.support.edges(region)
        if self.support.wraps:
            # The warp's turn starts at the cut, which can lie half a turn past the support's end.
            period = self.support.high - self.support.low
            return self.warp.forward(np.concatenate([edges + turns * period for turns in range(-1, 3)]))
        return np.where(edges <= self.support.ends[0], -np.inf, self.upper_points(edges))

    def spread_out(self, values: Floats, rng: np.random.Generator) -> Floats:
        """Dequantize: replace each value on a grid with a uniform draw from the interval that rounds to it."""
        assert self.support is not None
        if self.support.step:
            values = values + self.support.step * rng.uniform(-0.499, 0.499, len(values))
        return self.unroll(values)

    def to_json(self) -> dict[str, Any]:
        return {
            "atoms": self.atoms.tolist(),
            "shares": self.shares.tolist(),
            "support": self.support,
            "warp": self.warp and self.warp._replace(spacing=None),
            "heaping": self.warp.spacing if self.warp and isinstance(self.warp.spacing, Heaping) else None,
            "reach": self.reach,
            "codes": self.codes,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        atoms, shares = np.array(stored["atoms"], np.float64), np.array(stored["shares"])
        if stored["support"] is None:
            return cls(atoms, shares)
        support = Support.from_json(stored["support"])
        spacing = Heaping(*stored["heaping"]) if stored.get("heaping") else support.calendar
        warp = Warp(*stored["warp"])._replace(spacing=spacing)
        return cls(atoms, shares, support, warp, stored["reach"], tuple(stored.get("codes", ())))


def _normalised(counts: Floats) -> Floats:
    return np.asarray(counts / counts.sum())


def _find_spikes(sample: Floats, values: Floats, support: Support) -> Floats:
    """The values that are so common that they need point masses of their own."""
    distinct, counts = np.unique(sample, return_counts=True)
    neighbours = np.maximum(np.append(0, counts)[:-1], np.append(counts, 0)[1:])
    stands_out = (counts > _ATOM_HEIGHT * neighbours) | (len(distinct) <= _FEW_VALUES)
    spikes = distinct[stands_out & (counts >= max(_ATOM_SHARE * len(sample), _ATOM_COUNT))]
    if support.wraps:
        return np.compress(spikes == support.snap(spikes), spikes)
    # A continuous density has nothing at its very ends, so one value there already makes a spike.
    ends = [end for end in (support.low, support.high) if not support.step and (values == end).any()]
    return np.asarray(np.union1d(spikes, ends), np.float64)


def find_heaps(values: Floats, coding: Coding) -> Floats:
    """The values, short of spikes, that recur more than their neighbours: round prices, say, or codes."""
    assert coding.support is not None
    distinct, counts = np.unique(coding.snap(values), return_counts=True)
    # On the spaced line, a calendar's gaps are closed and a round value has the room that explains its count.
    line = Warp("linear", 0.0, 1.0, spacing=coding.warp and coding.warp.spacing)
    places, widths = line.forward(distinct), coding.support.step * np.exp(line.log_slope(distinct))
    reach, totals = 2.5 * widths, np.append(0, counts.cumsum())
    around = totals[np.searchsorted(places, places + reach, "right")] - totals[np.searchsorted(places, places - reach)]
    usual = np.maximum(around - counts, 0) / 4
    excess = counts - _HEAP_HEIGHT * usual - 3 * np.sqrt(usual)
    is_heap = (excess > 0) & (counts >= _HEAP_COUNT) & ~np.isin(distinct, coding.atoms)
    # A stray value that recurs is snapped onto one that no row has.
    is_heap &= np.isfinite(coding.points(distinct)) & np.isin(distinct, values)
    return np.sort(distinct[is_heap][descending_order(excess[is_heap])[:_MOST_HEAPS]])


def _dequantized_range(support: Support, sample: Floats) -> tuple[float, float]:
    """The interval that values cover once rounding is undone."""
    low, high = support.low - support.step / 2, support.high + support.step / 2
    if not support.wraps:
        return low, high
    # Cut the circle where it is emptiest, so that the cut splits as few clusters as can be.
    period = support.high - support.low
    around = np.unique(support.snap(sample)) if len(sample) else np.array([support.low])
    gaps = np.diff(around, append=around[0] + period)
    cut = around[gaps.argmax()] + gaps.max() / 2
    if support.step:
        cut = (np.ceil(cut / support.step) - 0.5) * support.step
    return float(cut), float(cut + period)
