"""Finding the few stray values that hide a column's grid or calendar, such as 3.27 among half stars.

Patterns are sought in separate samples of the rows, as in RANSAC. There is one more sample than there may be strays, so
one is free of them. The strays are the values which that sample's pattern leaves out.
"""

from collections.abc import Callable

import numpy as np

from bayesloom.engine.arrays import Bools, Floats
from bayesloom.engine.variables.calendars import DIGITS
from bayesloom.engine.variables.grids import ValueCounts
from bayesloom.engine.variables.support import Support

# One stray row is allowed for so many others, up to the most; or else this share of a long column's rows.
_ROWS_FOR_A_STRAY, _MOST_STRAYS, _SHARE_OF_MANY = 50, 3, 5e-4
# A pattern must hold this many values for each that it leaves out, or those are just the rarer ones of a few.
_VALUES_FOR_A_STRAY = 4
# Among dates in digits, a code such as 0 or 99999999 may fill this share of the rows.
_MOST_CODED = 0.1
_SAMPLE_SIZE, _HEAPED_SHARE = 500, 0.8


def count_allowed_strays(n_rows: int) -> int:
    """How many of so many rows are few enough to be taken for strays."""
    return int(max(min(n_rows // _ROWS_FOR_A_STRAY, _MOST_STRAYS), _SHARE_OF_MANY * n_rows))


def grid_despite_strays(
    tally: ValueCounts, find_grid: Callable[[ValueCounts], Support], precision: float = 0.0
) -> tuple[Support, ValueCounts]:
    """The grid and calendar of all but a few stray values, and the counts of the values that are no strays."""
    grid, n_rows = find_grid(tally), tally.counts.sum()
    # The commonest value is on any grid that is found, so its rows are no evidence for one.
    n_telling = n_rows - tally.counts.max(initial=0)
    if not (n_allowed := min(n_telling // _ROWS_FOR_A_STRAY, _MOST_STRAYS)) or len(tally.values) <= _VALUES_FOR_A_STRAY:
        return grid, tally
    samples, is_stray = _separate_samples(tally, n_allowed + 1), np.zeros(len(tally.values), bool)
    for proposed in dict.fromkeys(find_grid(ValueCounts.of(sample)) for sample in samples):
        if proposed != grid and proposed.step and not _is_heaped(tally, proposed):
            tidied = proposed.tidy(tally.values, precision)
            is_off = proposed.snap(tidied) != tidied
            n_off = tally.counts[is_off & ~_are_codes(tally, proposed)].sum()
            is_few = n_off <= count_allowed_strays(n_telling)
            if is_few and is_stray.sum() < is_off.sum() <= np.sum(~is_off) / _VALUES_FOR_A_STRAY:
                is_stray = is_off
    if not is_stray.any():
        return grid, tally
    kept = ValueCounts(tally.values[~is_stray], tally.counts[~is_stray])
    return find_grid(kept), kept


def _separate_samples(tally: ValueCounts, n_samples: int) -> list[Floats]:
    """Samples that share no row, always the same ones. They lack the least and greatest values, which may be codes."""
    values, last_rows = tally.values[1:-1], tally.counts[1:-1].cumsum()
    rows = np.random.default_rng(0).choice(last_rows[-1], min(last_rows[-1], n_samples * _SAMPLE_SIZE), replace=False)
    return np.array_split(values[np.searchsorted(last_rows, rows, "right")], n_samples)


def _is_heaped(tally: ValueCounts, grid: Support) -> bool:
    """Whether most rows are on every second or fifth value of a grid. A few finer values are then to be expected."""
    if grid.calendar and grid.calendar.clock:
        return False
    places = np.round((tally.values - grid.origin) / grid.step)
    return any(tally.counts[places % every == 0].sum() > _HEAPED_SHARE * tally.counts.sum() for every in (2, 5))


def _are_codes(tally: ValueCounts, grid: Support) -> Bools:
    """Whether each value could be a code for a blank: the least or the greatest, among dates or times in digits."""
    is_code = np.zeros(len(tally.values), bool)
    if grid.calendar and grid.calendar.clock in DIGITS:
        is_code[[0, -1]] = tally.counts[[0, -1]] < _MOST_CODED * tally.counts.sum()
    return is_code
