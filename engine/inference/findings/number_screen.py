"""Screening a column of numbers for outliers: values that are off its grid, or beyond a wide gap from its bulk."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.inference.findings.conversions import SCALE_MISTAKES, unit_conversions
from bayesloom.engine.inference.findings.screens import Slip
from bayesloom.engine.variables.stattypes import describe
from bayesloom.engine.variables.support import Support
from bayesloom.engine.variables.values import is_duration
from bayesloom.engine.variables.variable import Variable

_CODES_FOR_BLANKS = [0, -1, -9, *(sign * (10**digits - 1) for digits in range(2, 10) for sign in (1, -1))]
_CODE_RATE, _ZERO_AS_CODE = 5e-5, 0.1
# The prior chance that a cell holds a stray value that is true; and how many a column with a long tail has in all.
_TRUE_STRAY_RATE, _TRUE_STRAYS = 2e-5, 0.5
# No more of a column than these shares is doubted: for being off its grid, and for lying beyond a gap at either end.
_MOST_OFF_GRID, _MOST_BEYOND_GAP = 0.03, 0.1
_FEWEST_VALUES, _MOST_VALUES, _MOST_DECIMALS = 20, 200_000, 9
# A number with no grid is taken as known to this share of its size.
_PRECISION = 1e-4
# On a coarser grid, some conversion would turn nearly any value into nearly any other.
_FEWEST_STEPS_TO_CONVERT = 20
# Far values keep each other company if their logarithms are this close.
_NEAR = 0.75
_SIMILAR_SIZE, _NEAR_ZERO = 3.0, 0.4
# A gap is wide at this share of the bulk's width; or at the second, if the values inside it are so many times closer.
_WIDE_GAP, _GAP_AT_EDGE, _SHARP_EDGE = 0.75, 0.2, 5
# A mistake is often copied to a row or two, so that many others are no company.
_COPIES = 1.5


class NumberScreen:
    """The `Screen` of a column of numbers."""

    def __init__(self, variable: Variable, column: Floats) -> None:
        assert variable.support is not None
        values = column[np.isfinite(column)]
        has_blanks, values = len(values) < len(column), np.sort(values[:: len(values) // _MOST_VALUES + 1])
        is_time = variable.is_time or is_duration(variable.dtype)
        self._is_quantity = not is_time and not variable.support.wraps
        # Other stattypes state their own support.
        is_learnt = self._is_quantity and variable.stattype != "numericalranged"

        self.variable, self._most_decimals, self._fences = variable, _MOST_DECIMALS, (-np.inf, np.inf)
        decimals, self._nears_zero = _count_decimals(values), True
        if len(values) >= _FEWEST_VALUES and not variable.support.wraps:
            # In a column that comes near to zero, zero and less are natural, and so is a long tail.
            others = values[values != 0]
            self._nears_zero = len(others) < _FEWEST_VALUES or np.quantile(others, 0.05) < _NEAR_ZERO * np.median(
                others
            )
            self._fences = _find_fences(
                others if self._nears_zero and len(others) >= _FEWEST_VALUES else values, self._nears_zero
            )
            if is_learnt:
                self._most_decimals = int(np.quantile(decimals, 1 - _MOST_OFF_GRID, method="higher"))
        if is_learnt and (is_doubted := self.doubts(values)).any():
            kept = pd.Series(np.append(values[~is_doubted], [np.nan] * has_blanks))
            self.variable = replace(variable, support=describe(variable.name, variable.stattype, kept, 0).support)

        self._sizes = np.sort(np.abs(values))
        self._off_grid_sizes = np.sort(np.abs(values[decimals > self._most_decimals]))
        distinct, counts = np.unique(values, return_counts=True)
        self._common = distinct[counts >= max(5, 0.01 * len(values))]
        low, self._centre, high = np.quantile(distinct, [0.25, 0.5, 0.75]) if len(values) else np.zeros(3)
        self._scale = (high - low) or 1.0

    @property
    def _support(self) -> Support:
        assert self.variable.support is not None
        return self.variable.support

    def _is_far(self, values: Floats) -> Bools:
        """Whether each value lies beyond the fences."""
        is_beyond = (values < self._fences[0]) | (values > self._fences[1])
        return np.asarray(np.isfinite(values) & is_beyond & ~((values == 0) & self._nears_zero))

    def doubts(self, values: Floats) -> Bools:
        return self._is_far(values) | (np.isfinite(values) & (_count_decimals(values) > self._most_decimals))

    def _resolutions(self, values: Floats) -> tuple[Floats, Bools]:
        """How finely each value is written, and whether it is on the column's grid."""
        if not (step := self._support.step):
            return _PRECISION * np.maximum(np.abs(values), _PRECISION * self._scale), np.ones(len(values), bool)
        is_on_grid = np.abs(self._support.round(values) - values) <= 1e-6 * step
        return np.where(is_on_grid, step, np.minimum(10.0 ** -_count_decimals(values), step)), is_on_grid

    def _widths(self, values: Floats) -> Floats:
        """The factor that turns a density into the chance that each value is written just so."""
        resolutions, is_on_grid = self._resolutions(values)
        # Small numbers are often written with more decimals, so only those of about the same size are counted.
        sizes, step = np.abs(values), self._support.step
        ends = sizes / _SIMILAR_SIZE - step, _SIMILAR_SIZE * (sizes + step)
        n_off, n_all = (np.ptp(np.searchsorted(own, ends), axis=0) for own in (self._off_grid_sizes, self._sizes))
        return resolutions * np.where(is_on_grid, 1.0, np.maximum(n_off - 1, 0.3) / np.maximum(n_all, 1))

    def as_modelled(self, values: Floats) -> Floats:
        return np.where(self._is_far(values) | self._resolutions(values)[1], values, self._support.snap(values))

    def true_density(self, values: Floats, modelled: Floats) -> Floats:
        rate = max(_TRUE_STRAYS * self._nears_zero / max(len(self._sizes), 1), _TRUE_STRAY_RATE)
        return modelled + rate * self.stray_density(values)

    def stray_density(self, values: Floats) -> Floats:
        """A Cauchy density, on a scale that is logarithmic far from the centre."""
        standard = (values - self._centre) / self._scale
        density = 1 / (np.pi * (1 + np.arcsinh(standard) ** 2) * np.hypot(1, standard) * self._scale)
        # Off a grid, the models give a spike a probability, which no density can be set against.
        is_spike = np.isin(values, self._common) | ((values == 0) & (not self._support.step))
        return np.where(is_spike & ~self._is_far(values), 0.0, density)

    def remoteness(self, values: Floats) -> Floats:
        return np.asarray(4 * np.log(np.hypot(1, (values - self._centre) / self._scale)) * self._is_far(values))

    def neighbour_density(self, values: Floats, weights: Floats) -> Floats:
        """For each far value, the density of the others' weights: half for the very same value, and half around it."""
        density = np.zeros(len(values))
        for side in (-1, 0, 1):
            places = np.flatnonzero(self._is_far(values) & (np.sign(values) == side))
            places = places[np.argsort(np.abs(values[places]))]
            sizes, totals = np.abs(values[places]), np.append(0, weights[places].cumsum())
            same, near = (
                totals[np.searchsorted(sizes, sizes * reach, "right")] - totals[np.searchsorted(sizes, sizes / reach)]
                for reach in (1.0, np.exp(_NEAR))
            )
            same, near = (np.maximum(total - weights[places] - _COPIES, 0) for total in (same, near))
            widths = self._widths(values[places])
            density[places] = same / widths + near / (2 * _NEAR * sizes + widths)
        return density / 2

    def slips(self, values: Floats) -> Iterator[Slip]:
        if not self._is_quantity:
            return
        support, resolutions, widths = self._support, self._resolutions(values)[0], self._widths(values)
        for conversion in (*SCALE_MISTAKES, *unit_conversions(self.variable.name)):
            exact, blur = (values - conversion.offset) / conversion.factor, resolutions / abs(conversion.factor)
            meant = support.round(exact)
            is_possible = (np.abs(meant - exact) <= blur / 2) & (meant != values) & (values != 0) & (meant != 0)
            is_possible &= (meant >= support.ends[0]) & (meant <= support.ends[1]) & ~self._is_far(meant)
            if conversion not in SCALE_MISTAKES:
                is_possible &= np.maximum(np.abs(meant), np.abs(values)) >= _FEWEST_STEPS_TO_CONVERT * support.step
            factors = np.maximum(blur, support.step) / widths
            yield Slip(conversion.words, conversion.rate, np.where(is_possible, meant, np.nan), factors)
        # A far zero that several rows share is more often a true one.
        chances = self._is_far(values) * np.isin(values, _CODES_FOR_BLANKS) * np.where(values == 0, _ZERO_AS_CODE, 1)
        yield Slip("a code for a blank", _CODE_RATE, np.full(len(values), np.nan), chances / widths, False)


def _count_decimals(values: Floats) -> Ints:
    """How many decimals each value is written with, up to a limit."""
    decimals = np.full(len(values), _MOST_DECIMALS)
    with np.errstate(over="ignore", invalid="ignore"):
        for count in reversed(range(_MOST_DECIMALS)):
            decimals[np.abs(np.round(values, count) - values) <= 1e-12 * np.abs(values)] = count
    return decimals


def _find_fences(ordered: Floats, nears_zero: bool) -> tuple[float, float]:
    """The low and high fences: where wide gaps part the bulk of some sorted values from the others, or infinities."""
    n_tail = int(_MOST_BEYOND_GAP * len(ordered))
    low, high = ordered[n_tail], ordered[-1 - n_tail]
    if low == high:
        return -np.inf, np.inf
    # On these scales a long tail has no gaps. Among positive numbers, any other is placed as a very small one is.
    if ordered[0] > 0 or (low > 0 and not nears_zero):
        points = np.log(np.maximum(ordered, low / 1000))
    else:
        points = np.arcsinh(2 * (ordered - np.median(ordered)) / (high - low))
    bulk, usual_step = points[-1 - n_tail] - points[n_tail], np.median(np.diff(np.unique(points[n_tail:-n_tail])))
    finest_step = np.diff(np.unique(ordered[n_tail:-n_tail])).min()

    def fence(inward: Floats, values: Floats) -> float:
        """From the points and values in order from one end; NaN if there is none."""
        gaps, n_beyond = np.abs(np.diff(inward[: n_tail + 1])), np.arange(1, n_tail + 1)
        edges = np.abs(inward[np.maximum(3 * n_beyond, n_beyond + 10)] - inward[n_beyond])
        is_wide = (gaps > _WIDE_GAP * bulk) | ((gaps > _GAP_AT_EDGE * bulk) & (gaps > _SHARP_EDGE * edges))
        # The step of a coarse grid is no gap.
        is_wide &= (gaps > 3 * usual_step) & (np.abs(np.diff(values[: n_tail + 1])) > 3 * finest_step)
        if not len(found := np.flatnonzero(is_wide)):
            return np.nan
        return float(values[found[-1]] / 2 + values[found[-1] + 1] / 2)

    return np.fmax(fence(points, ordered), -np.inf), np.fmin(fence(points[::-1], ordered[::-1]), np.inf)
