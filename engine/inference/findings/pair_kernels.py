"""The inner loop of `strength`. Import this where it is used: numba is slow to load."""

import math
from typing import NamedTuple

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.numerics.compiled import inlined, kernel

# A table's estimate is mixed with independence in the best of these proportions.
SMOOTHINGS = (0.003, 0.03, 0.15, 0.45, 0.8)
# The figures of a pair.
N_ROWS, N_EFFECTIVE, BY_TABLE, BY_LINE, ENTROPY, N_FIGURES = range(6)


class Binned(NamedTuple):
    """The variables as bins and as normal scores. Each field has one entry for each variable."""

    # Each row's finest bin, from 1; 0 is a blank.
    bins: Ints
    # Each row's normal score, if the variable `has_scores`.
    scores: Singles
    has_scores: Ints
    # For each level of detail, the bin at that level of each finest one.
    coarsenings: Ints
    n_levels: Ints
    n_bins: Ints


class SparseCounts(NamedTuple):
    """A contingency table that is mostly empty, and is all zeros between uses."""

    # For each cell: the sum of its rows' weights, and of their squares.
    sums: Floats
    # The cells that are not empty.
    filled: Ints
    # The sums of weights for each bin of the first variable, and of the second.
    margins: Floats


@inlined
def _add(table: SparseCounts, n_filled: int, cell: int, weight: float, square: float) -> int:
    """Add a weight to a cell of the table, and return the new number of cells that are not empty."""
    if table.sums[cell, 0] == 0:
        table.filled[n_filled] = cell
        n_filled += 1
    table.sums[cell, 0] += weight
    table.sums[cell, 1] += square
    return n_filled


@inlined
def _sum_margins(table: SparseCounts, n_filled: int, height: int, width: int) -> None:
    table.margins[0, :height] = 0
    table.margins[1, :width] = 0
    for cell in table.filled[:n_filled]:
        table.margins[0, cell // width] += table.sums[cell, 0]
        table.margins[1, cell % width] += table.sums[cell, 0]


@inlined
def _entropy(margin: Floats, total: float) -> float:
    entropy = 0.0
    for weight in margin:
        entropy -= weight / total * math.log(weight / total) if weight > 0 else 0.0
    return entropy


@inlined
def _leave_one_out_gain(table: SparseCounts, n_filled: int, width: int, total: float, gains: Floats) -> float:
    """In nats a row: how much better than independence the other rows' table predicts each row. Empties the table."""
    gains[:] = 0
    unmatched = 0.0
    for cell in table.filled[:n_filled]:
        weight, own = table.sums[cell, 0], table.sums[cell, 1] / table.sums[cell, 0]
        down, across = table.margins[0, cell // width] - own, table.margins[1, cell % width] - own
        table.sums[cell, 0] = table.sums[cell, 1] = 0
        # A row that is alone in its bin of either variable says nothing.
        if min(down, across) < 1e-6 * own:
            continue
        if weight - own < 1e-6 * own:
            unmatched += weight
            continue
        ratio = (weight - own) * (total - own) / (down * across)
        for place in range(len(SMOOTHINGS)):
            gains[place] += weight * math.log(SMOOTHINGS[place] + (1 - SMOOTHINGS[place]) * ratio)
    best = 0.0
    for place in range(len(SMOOTHINGS)):
        best = max(best, gains[place] + unmatched * math.log(SMOOTHINGS[place]))
    return best / total


@inlined
def _squared_correlation(binned: Binned, weights: Singles, first: int, second: int) -> float:
    total = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
    for row in range(len(weights)):
        weight = float(weights[row]) * (binned.bins[first, row] > 0) * (binned.bins[second, row] > 0)
        x, y = float(binned.scores[first, row]), float(binned.scores[second, row])
        total, sum_x, sum_y = total + weight, sum_x + weight * x, sum_y + weight * y
        sum_xx, sum_yy, sum_xy = sum_xx + weight * x * x, sum_yy + weight * y * y, sum_xy + weight * x * y
    spread_x, spread_y = sum_xx - sum_x * sum_x / total, sum_yy - sum_y * sum_y / total
    if min(spread_x, spread_y) < 1e-9 * total:
        return 0.0
    return (sum_xy - sum_x * sum_y / total) ** 2 / (spread_x * spread_y)


@kernel
def measure_pairs(
    binned: Binned,
    weights: Singles,
    pairs: Ints,
    fine: SparseCounts,
    coarse: SparseCounts,
    gains: Floats,
    figures: Floats,
) -> None:
    """Fill a row of `figures` for each pair of variables. The tables and `gains` are scratch."""
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        height, width, n_filled, n_rows = binned.n_bins[first], binned.n_bins[second], 0, 0
        for row in range(len(weights)):
            down, across = int(binned.bins[first, row]), int(binned.bins[second, row])
            if down > 0 and across > 0 and weights[row] > 0:
                n_filled = _add(fine, n_filled, down * width + across, weights[row], float(weights[row]) ** 2)
                n_rows += 1
        if not n_rows:
            continue
        total = squares = 0.0
        for cell in fine.filled[:n_filled]:
            total, squares = total + fine.sums[cell, 0], squares + fine.sums[cell, 1]
        _sum_margins(fine, n_filled, height, width)
        figures[pair, N_ROWS], figures[pair, N_EFFECTIVE] = n_rows, total * total / squares
        figures[pair, ENTROPY] = min(
            _entropy(fine.margins[0, :height], total), _entropy(fine.margins[1, :width], total)
        )
        if binned.has_scores[first] and binned.has_scores[second]:
            figures[pair, BY_LINE] = _squared_correlation(binned, weights, first, second)

        for downs in binned.coarsenings[first, : binned.n_levels[first]]:
            for acrosses in binned.coarsenings[second, : binned.n_levels[second]]:
                n_coarse = 0
                for cell in fine.filled[:n_filled]:
                    merged = downs[cell // width] * width + acrosses[cell % width]
                    n_coarse = _add(coarse, n_coarse, merged, fine.sums[cell, 0], fine.sums[cell, 1])
                _sum_margins(coarse, n_coarse, height, width)
                gain = _leave_one_out_gain(coarse, n_coarse, width, total, gains)
                figures[pair, BY_TABLE] = max(figures[pair, BY_TABLE], gain)
        for cell in fine.filled[:n_filled]:
            fine.sums[cell, 0] = fine.sums[cell, 1] = 0
