"""Finding a column's bounds: its sign, caps, and the ends of scales. A tail that merely thins out is left open."""

import numpy as np
import pandas as pd

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.variables.grids import ValueCounts
from bayesloom.engine.variables.support import Support

# An end is a cap if it has this many rows, and this many times those of any of the few values next to it.
_PILE_ROWS, _PILE_HEIGHT = 5, 3
# A scale has at most this many values, or the fewer if the column has blanks.
_LONG_SCALE, _SHORT_SCALE = 120, 32
# It stops at an end if its trend would have put this many rows past it, or fewer where scales often end.
_MISSED_ROWS, _MISSED_AT_USUAL_END, _MISSED_BY_RATING = 7.0, 3.0, 0.7
_USUAL_TOPS = (5, 7, 10, 12, 23, 31, 52, 59, 100, 365, 366)
_STRETCHES = 12
# Numbers are percentages if this many lie within 3 of 100, and none above.
_NEAR_HUNDRED = 15
# An end is judged from at least so many rows. At a sharp edge those are a tenth of all, up to the most.
_FEWEST_ROWS, _MOST_AT_EDGE = 20, 100
_USUAL_SPANS = (1, 2, 5, 1.8, 3.6)
# Blanks may hide a tail if a column that is correlated this much is so many standard errors from usual in their rows.
_TELLING_CORRELATION, _TELLING_ERRORS = 0.4, 2.8


def with_sign_bounds(grid: Support, tally: ValueCounts) -> Support:
    """The grid, bounded so that numbers keep their sign, and shares and percentages their range."""
    values, low, high = tally.values, -np.inf, np.inf
    if len(values) and values[0] >= 0:
        low = 0.0
        if 0.5 < values[-1] <= 1:
            high = 1.0
        # Percentages are told from other numbers below 100 by piling up against it.
        elif values[-1] <= 100 and tally.counts[values > 98].sum() >= 0.05 * tally.counts.sum():
            high = 100.0
    elif tally.counts[values < 0].sum() >= _PILE_ROWS and values[-1] <= 0:
        low, high = -1.0 if -1 <= values[0] < -0.5 else low, 0.0
    return bounded_grid(grid, low, high)._replace(inferred=True)


def bounded_grid(grid: Support, low: float, high: float) -> Support:
    """The grid, ending at the outermost of its values that lie within these bounds."""
    if grid.calendar and grid.calendar.clock.startswith("YYYY"):
        return grid
    return grid._replace(low=_first_inside(grid, low, 1), high=_first_inside(grid, high, -1))


def _first_inside(grid: Support, end: float, inward: int) -> float:
    """The grid's first value at or past an end, going up if `inward` is 1 and down if it is -1."""
    nearest = grid.snap(np.array([end]))
    return float((grid.beside(nearest, inward) if inward * nearest[0] < inward * end else nearest)[0])


def holds_years_or_dates(support: Support, values: Floats) -> bool:
    """Whether some numbers are years, or dates written as digits."""
    if support.calendar and support.calendar.clock.startswith("YYYY"):
        return True
    return support.has_only_multiples_of(1) and bool(values.min() >= 1800 and values.max() <= 2200)


def may_hide_tails(rows: Floats, doubted: list[int]) -> Bools:
    """For each `doubted` column, whether another suggests that its blanks are its largest or smallest values."""
    ranks = pd.DataFrame(rows).rank(pct=True).to_numpy()
    is_seen, scores = (~np.isnan(rows)).astype(np.float64), []
    # Blanks at one end shift the other's ranks, and blanks at both ends spread them.
    for part in (ranks, np.abs(ranks - 0.5)):
        centred = np.nan_to_num(part - np.nansum(part, 0) / np.maximum(is_seen.sum(0), 1))
        scores.append(centred / np.sqrt(np.maximum((centred**2).sum(0) / np.maximum(is_seen.sum(0), 1), 1e-12)))
    has_value = is_seen[:, doubted].T
    correlations = scores[0][:, doubted].T @ scores[0] / np.maximum(has_value @ is_seen, 1)
    errors = np.abs((1 - has_value) @ np.array(scores)).max(0) / np.sqrt(np.maximum((1 - has_value) @ is_seen, 1))
    return np.asarray(((np.abs(correlations) > _TELLING_CORRELATION) & (errors > _TELLING_ERRORS)).any(1))


def with_observed_ends(support: Support, tally: ValueCounts, has_blanks: bool) -> Support:
    """The support with the `least` and `most` at which the data stop.

    If the column `has_blanks`, which may be values past an end, that takes more evidence.
    """
    values, counts = tally
    clock = support.calendar.clock if support.calendar else ""
    # Time goes on.
    if len(values) < 2 or holds_years_or_dates(support, values) or not np.abs(values).max() < 1e100:
        return support
    least, most = (_cap_or_scale_end(support, tally, has_blanks, side) for side in (-1, 1))
    if np.isinf([least, most]).any():
        edges = [side * _round_edge(support, tally, side) for side in (-1, 1)]
        span = min(edges[1], most) - max(edges[0], least, 0 if values[0] >= 0 else -np.inf)
        is_usual = np.isfinite(span) and np.isclose(span / 10 ** np.floor(np.log10(span)), _USUAL_SPANS).any()
        if is_usual or not has_blanks:
            least, most = max(least, edges[0]), min(most, edges[1])
    if not has_blanks and values[0] >= 0 and values[-1] <= 100 and counts[values > 97].sum() >= _NEAR_HUNDRED:
        most = min(most, _first_inside(support, 100, -1))
    if clock:
        midnight = 24 * 10.0 ** (len(clock) - 2)
        most = min(most, max(float(values[-1]), _first_inside(support, midnight - 1, -1)))
    return support._replace(
        least=least if least > support.low else -np.inf, most=most if most < support.high else np.inf
    )


def _cap_or_scale_end(support: Support, tally: ValueCounts, has_blanks: bool, side: int) -> float:
    """The greatest value, or with a side of -1 the least, if it is a cap or the end of a scale; else an infinity."""
    values, counts = tally.values[::-side], tally.counts[::-side]
    is_cap = len(values) > 6 and counts[0] >= max(_PILE_ROWS, _PILE_HEIGHT * (counts[1:6].max() + 1))
    if is_cap or not support.step:
        return float(values[0]) if is_cap else side * np.inf
    places = support.calendar.counts(values) if support.calendar else values / support.step
    places = np.round(np.abs(places - places[0]))
    first, last = tally.values[[0, -1]]
    is_from_one = first in (0, 1, support.step)
    is_usual = (is_from_one and last in _USUAL_TOPS) or first == -last
    # Whether a count can be zero does not depend on how high it goes.
    is_usual_end = is_usual or (side < 0 and is_from_one)
    if places[-1] >= (_SHORT_SCALE if has_blanks else _LONG_SCALE) and not is_usual_end:
        return side * np.inf
    # The counts are taken to go on falling as they do between the last two stretches.
    stretches = places // max(min(places[-1], _LONG_SCALE) // _STRETCHES, 1)
    outer, inner = counts[stretches == 0].sum(), counts[stretches == 1].sum()
    missed = outer * min(outer / inner, 1) if inner else outer / stretches[stretches > 0][0]
    needed = _MISSED_AT_USUAL_END if is_usual_end else _MISSED_ROWS
    if is_usual and 0 < first <= 1 and last <= 10:
        needed = _MISSED_BY_RATING if side > 0 else 0
    return float(values[0]) if missed >= needed and counts.sum() >= _FEWEST_ROWS else side * np.inf


def _round_edge(support: Support, tally: ValueCounts, side: int) -> float:
    """The round number that the values, times a side of 1 or -1, run up to at full density; or else infinity."""
    values, counts = side * tally.values[::side], tally.counts[::side]
    n_near = min(counts.sum() // 10, _MOST_AT_EDGE)
    if n_near < _FEWEST_ROWS:
        return np.inf
    unit = 10.0 ** np.floor(np.log10(np.ptp(values) / 4))
    edge = float(Support(step=unit).round(np.ceil(values[-1] / unit - 1e-9) * unit))
    # How far short of the edge lie the first row, the tenth, and the last of those near it.
    ranks = np.searchsorted(counts[::-1].cumsum(), [1, 10, n_near])
    first, tenth, last = edge - values[::-1][ranks] + support.step / 2
    gap = last / n_near
    is_sharp = first - 1.5 * support.step <= 7 * gap and tenth - 1.5 * support.step <= 22 * gap
    # A tail passes near some round number by chance, so the rows must be dense beside the space between those.
    if not is_sharp or 7 * gap + support.step > 0.3 * unit or gap > 4 * np.ptp(values) / counts.sum():
        return np.inf
    if not support.step:
        return max(edge, float(values[-1]))
    # Whether the round number is itself possible is not known until it is seen.
    return max(side * _first_inside(support, side * (edge - support.step / 2), -side), float(values[-1]))
