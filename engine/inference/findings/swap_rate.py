"""Estimating the share of a column's cells that hold another row's value, as Storey estimates the share of true nulls.

A model that was fitted to a dirty column learns to expect its mistakes, so the likelihood cannot count them. Their
pattern can. Shuffling the column shows how well other rows' values fit, and swapped cells are spread evenly over that
range. True values that fit badly thin out towards its worst end.
"""

from collections.abc import Callable

import numpy as np

from bayesloom.engine.arrays import Floats, Ints

_FEWEST_CELLS, _MOST_SHUFFLED = 50, 1000
# True values are taken to be at least this many times as common in the second worst quarter as in the worst.
_THINNING = 3.0
# With fewer cells in the worst half, each would be much of the evidence against itself.
_FEWEST_MISFITS = 10
# More than this only shows that the rest of a row says little about the column.
_HIGHEST_RATE = 0.25


def estimate_swap_rate(
    cells: Ints, values: Floats, true: Floats, marginal: Floats, density: Callable[[Ints, Floats], Floats]
) -> float:
    """A cautious estimate from some `cells` of a column; 0 unless there is evidence of swaps.

    `true` is each value's density given its row, and `marginal` that given nothing. `density` gives the first for any
    values in any of the cells.
    """
    if len(cells := cells[marginal[cells] > 0]) < _FEWEST_CELLS:
        return 0.0
    takers, givers = np.random.default_rng(0).choice(cells, (2, _MOST_SHUFFLED))
    edges = np.quantile(density(takers, values[givers]) / marginal[givers], [0.25, 0.5])
    worst, second = np.diff(np.sum(true[cells, None] / marginal[cells, None] <= edges, 0), prepend=0)
    if not _FEWEST_MISFITS <= worst + second <= _HIGHEST_RATE * len(cells) / 2:
        return 0.0
    # Each quarter holds as many swaps as the other. One standard error is taken off.
    n_swaps = (_THINNING * worst - second - np.sqrt(_THINNING**2 * worst + second)) / (_THINNING - 1)
    return float(4 * np.clip(n_swaps, 0, (worst + second) / 2) / len(cells))
