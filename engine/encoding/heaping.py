"""Heaping, or digit preference: only some values were rounded, as incomes to the thousand or times to the hour.

Each round value is given a wider stretch of the line, at the cost of those around it. A smooth density on that line
then has the column's heaps, however few rows each one holds.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.variables.support import Support

_TIME_UNITS = (60.0, 300.0, 900.0, 1800.0, 3600.0, 86_400.0)
_FEWEST_ROWS, _MOST_ROWS, _ROWS_A_BAND, _MOST_BANDS = 40, 20_000, 100, 6
# Stretching moves other values by up to half a unit. So a unit may be only this share of the column's spread.
_COARSEST = 0.35
# Round values must outnumber their neighbours in so many places that it is this many standard errors from chance.
_EVIDENCE = 3.3
_MOST_HEAPED = 0.995


class Heaping(NamedTuple):
    """A monotone, piecewise-linear map that widens the room of round values."""

    # The grid's step, and then ever coarser units, each a multiple of the last.
    units: list[float]
    # Larger numbers are rounded more, so values fall into bands at these sizes.
    edges: list[float]
    # For each unit and band, the width of line that a multiple of the unit is given.
    widths: list[list[float]]

    def _nearest_multiples(self, level: int, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Each value's nearest multiple of one unit, and the half-widths of that before and after it is stretched."""
        centres = np.round(np.where(np.isfinite(values), values, 0) / self.units[level]) * self.units[level]
        bands = np.searchsorted(self.edges, np.abs(centres))
        # Small numbers need the room near zero.
        before, after = (np.where(centres, np.take(self.widths[at], bands), self.units[0]) for at in (level - 1, level))
        return centres, before / 2, after / 2

    def _stretch(self, level: int, values: Floats, is_undone: bool = False) -> tuple[Floats, Floats]:
        """Widen the multiples of one unit, giving the moved values and the slopes. Half-way points stay in place."""
        centres, before, after = self._nearest_multiples(level, values)
        before, after = (after, before) if is_undone else (before, after)
        offsets, half = values - centres, self.units[level] / 2
        inner, outer, within = after / before, (half - after) / (half - before), offsets.clip(-before, before)
        return centres + within * inner + (offsets - within) * outer, np.where(offsets == within, inner, outer)

    def forward(self, values: Floats) -> Floats:
        for level in range(1, len(self.units)):
            values = self._stretch(level, values)[0]
        return values

    def inverse(self, points: Floats) -> Floats:
        for level in range(len(self.units) - 1, 0, -1):
            points = self._stretch(level, points, is_undone=True)[0]
        return points

    def log_slope(self, values: Floats) -> Floats:
        product = np.ones(np.shape(values))
        for level in range(1, len(self.units)):
            values, slopes = self._stretch(level, values)
            product *= slopes
        return np.log(product)

    @classmethod
    def learn(
        cls, values: Floats, support: Support, is_time: bool, log_slope: Callable[[Floats], Floats | float]
    ) -> Self | None:
        """Detect heaping in a column; None if it has none. `log_slope` is that of a warp to unit variance."""
        if not support.step or support.origin or support.wraps or support.calendar or len(values) < _FEWEST_ROWS:
            return None
        values = values[:: len(values) // _MOST_ROWS + 1]
        coarsest = _COARSEST * np.exp(-np.broadcast_to(log_slope(values), values.shape))
        units = [support.step, *_heaped_units(values, support.step, is_time, float(np.quantile(coarsest, 0.9)))]
        if len(units) == 1:
            return None
        n_bands = int(np.clip(len(values) // _ROWS_A_BAND, 1, _MOST_BANDS))
        sizes = np.unique(np.quantile(np.abs(values), np.arange(1, n_bands) / n_bands, method="lower"))
        # An edge lies between two values of the grid, so that rounding error cannot carry one across it.
        edges = sizes[sizes < np.abs(values).max()] + support.step / 2
        bands = np.searchsorted(edges, np.abs(values))
        widths = [
            _widths(values[bands == band], units, float(np.quantile(coarsest[bands == band], 0.25)))
            for band in range(len(edges) + 1)
        ]
        return cls(units, edges.tolist(), np.transpose(widths).tolist())


def _is_multiple(values: Floats, unit: float, step: float) -> Bools:
    return np.asarray(np.round(values / step) % round(unit / step) == 0)


def _heaped_units(values: Floats, step: float, is_time: bool, coarsest: float) -> Iterator[float]:
    """The units whose multiples outnumber their neighbours, by a sign test. One common value is no heaping."""
    powers = 10.0 ** (np.floor(np.log10(step)) + np.arange(12))
    places, counts = np.unique(np.round(values / step), return_counts=True)
    finer = 1

    def count_at(wanted: Floats) -> Floats:
        at = np.minimum(np.searchsorted(places, wanted), len(places) - 1)
        return np.where(places[at] == wanted, counts[at], 0)

    for unit in _TIME_UNITS if is_time else np.outer(powers, [1, 5]).ravel().tolist():
        if unit > coarsest:
            return
        if (size := round(unit / step)) <= finer or size % finer or abs(unit / step - size) > 1e-6:
            continue
        centres = np.unique(np.round(places / size)) * size
        signs = np.sign(count_at(centres) - np.maximum(count_at(centres - finer), count_at(centres + finer)))
        if signs.sum() > _EVIDENCE * np.sqrt(np.count_nonzero(signs)):
            finer = size
            yield size * step


def _widths(values: Floats, units: list[float], coarsest: float) -> list[float]:
    """For one band, the widths that give each unit's multiples their share of the values."""
    step, coarser = units[0], None
    widths = np.full(len(units), step)
    for level in reversed([level for level in range(1, len(units)) if units[level] <= coarsest]):
        unit = units[level]
        is_round = _is_multiple(values, unit, step)
        share = min((is_round.sum() + step / unit) / (len(values) + 1), _MOST_HEAPED)
        # The share is among the values that the coarser unit has left.
        widths[level] = share * unit if coarser is None else share * coarser / (coarser / unit - 1 + share)
        values, coarser = values[~is_round], unit
    return list(map(float, np.maximum.accumulate(widths)))
