"""The inner loops over rows and components.

`scores` and `shares` have a row for each observation, and a column for each component, padded to
whole lanes. Parameters are laid out [column, component] to match. NaN cells are skipped.
"""

import math

from bayesloom.engine.arrays import Bools, Floats, Ints
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import index, inlined, kernel
from bayesloom.engine.numerics.lanes import DOUBLES


@kernel
def fill_rows(line: Floats, scores: Floats) -> None:
    """Set every row to `line`. NumPy is slow to broadcast such short rows."""
    for row in range(len(scores)):
        for block in range(0, len(line), DOUBLES):
            lanes.store(scores, row * len(line) + block, lanes.load(line, block))


@kernel
def add_rows(terms: Floats, scores: Floats) -> None:
    """Add to the first columns of each row, which NumPy is slow to do too."""
    for row in range(len(terms)):
        for column in range(terms.shape[1]):
            scores[row, column] += terms[row, column]


@inlined
def _distances(rows: Floats, row: int, means: Floats, scales: Floats, block: int, blank: Floats) -> Floats:
    """One row's scaled squared distance from eight components. Each blank cell counts `blank` instead."""
    total, stride = lanes.splat(0.0), means.shape[1]
    for column in range(rows.shape[1]):
        value, at = rows[row, column], column * stride + block
        if math.isnan(value):
            total += lanes.load(blank, at)
        else:
            gap = (lanes.load(means, at) - value) * lanes.load(scales, at)
            total += gap * gap
    return total  # type: ignore[no-any-return]


@kernel
def add_normal_scores(
    rows: Floats, means: Floats, scales: Floats, log_peaks: Floats, total_peaks: Floats, scores: Floats
) -> None:
    """Add the sum of log_peak - ((x - mean) * scale)**2 over each row's cells."""
    stride = scores.shape[1]
    for row in range(len(rows)):
        for block in range(0, stride, DOUBLES):
            score = lanes.load(total_peaks, block) - _distances(rows, row, means, scales, block, log_peaks)
            lanes.store(scores, row * stride + block, lanes.load(scores, row * stride + block) + score)


@kernel
def add_linear_scores(rows: Floats, slopes: Floats, intercepts: Floats, scores: Floats) -> None:
    """Add the sum of slope * x + intercept over each row's cells."""
    stride = scores.shape[1]
    for row in range(len(rows)):
        for block in range(0, stride, DOUBLES):
            score = lanes.load(scores, row * stride + block)
            for column in range(rows.shape[1]):
                if not math.isnan(rows[row, column]):
                    at = column * stride + block
                    score += lanes.load(slopes, at) * rows[row, column] + lanes.load(intercepts, at)
            lanes.store(scores, row * stride + block, score)


@inlined
def _slot(code: float, firsts: Ints, place: int) -> int:
    """Each column of labels has a slot for a blank, one for each label, and one for all codes past those."""
    return min(index(firsts[place]) + index(0.0 if math.isnan(code) else code + 1), index(firsts[place + 1]) - 1)


@kernel
def add_label_scores(rows: Floats, columns: Ints, firsts: Ints, table: Floats, slots: Ints, scores: Floats) -> None:
    """Add the lines of `table` at each row's slots."""
    stride = scores.shape[1]
    for row in range(len(rows)):
        for place in range(len(columns)):
            slots[place] = _slot(rows[row, columns[place]], firsts, place) * stride
        for block in range(0, stride, DOUBLES):
            score = lanes.load(scores, row * stride + block)
            for start in slots:
                score += lanes.load(table, start + block)
            lanes.store(scores, row * stride + block, score)


@kernel
def normalize(scores: Floats, weights: Floats, shifts: Floats, totals: Floats) -> None:
    """Turn log-scores into shares of each row's weight, and write their sum as `totals` times exp(`shifts`).

    An impossible row gets no shares, and a total of zero.
    """
    stride = scores.shape[1]
    for row in range(len(scores)):
        start = row * stride
        best = lanes.splat(-1e300)
        for at in range(start, start + stride, DOUBLES):
            best = lanes.maximum(lanes.load(scores, at), best)
        shift, mass = lanes.largest(best), lanes.splat(0.0)
        for at in range(start, start + stride, DOUBLES):
            share = lanes.exp(lanes.load(scores, at) - shift)
            lanes.store(scores, at, share)
            mass += share
        total = lanes.total(mass)
        factor = weights[row] / total if total > 0 else 0.0
        for at in range(start, start + stride, DOUBLES):
            lanes.store(scores, at, lanes.load(scores, at) * factor)
        shifts[row], totals[row] = shift, total


@kernel
def find_best(scores: Floats, count: int, best: Ints) -> bool:
    """Write the first place of each row's greatest score, and return whether every row has one above -inf."""
    is_possible = True
    for row in range(len(scores)):
        place, top = 0, scores[row, 0]
        for other in range(1, count):
            place = other if scores[row, other] > top else place
            top = max(top, scores[row, other])
        best[row], is_possible = place, is_possible & (top > -math.inf)
    return is_possible


@kernel
def shared_counts(rows: Floats, columns: Ints, firsts: Ints, shares: Floats, counts: Floats) -> None:
    """Add each row's shares to the lines of `counts` at its slots."""
    stride = shares.shape[1]
    for row in range(len(rows)):
        for place in range(len(columns)):
            start = _slot(rows[row, columns[place]], firsts, place) * stride
            for block in range(0, stride, DOUBLES):
                share = lanes.load(shares, row * stride + block)
                lanes.store(counts, start + block, lanes.load(counts, start + block) + share)


@kernel
def labelled_counts(rows: Floats, columns: Ints, firsts: Ints, labels: Ints, weights: Floats, counts: Floats) -> None:
    """The same, when each row's weight goes wholly to one component."""
    for row in range(len(rows)):
        for place in range(len(columns)):
            counts[_slot(rows[row, columns[place]], firsts, place), labels[row]] += weights[row]


@kernel
def shared_moments(rows: Floats, shares: Floats, weight: Floats, mean: Floats, scatter: Floats) -> None:
    """Each component's moments of each column, in two passes, into zeroed [column, component] arrays."""
    stride = shares.shape[1]
    for row in range(len(rows)):
        for block in range(0, stride, DOUBLES):
            share = lanes.load(shares, row * stride + block)
            for column in range(rows.shape[1]):
                if not math.isnan(rows[row, column]):
                    at = column * stride + block
                    lanes.store(weight, at, lanes.load(weight, at) + share)
                    lanes.store(mean, at, lanes.load(mean, at) + share * rows[row, column])
    for at in range(0, mean.size, DOUBLES):
        lanes.store(mean, at, lanes.load(mean, at) / lanes.maximum(lanes.load(weight, at), 5e-324))
    for row in range(len(rows)):
        for block in range(0, stride, DOUBLES):
            share = lanes.load(shares, row * stride + block)
            for column in range(rows.shape[1]):
                if not math.isnan(rows[row, column]):
                    at = column * stride + block
                    gap = lanes.load(mean, at) - rows[row, column]
                    lanes.store(scatter, at, lanes.load(scatter, at) + share * gap * gap)


@kernel
def labelled_moments(
    rows: Floats, labels: Ints, weights: Floats, origin: Floats, weight: Floats, first: Floats, second: Floats
) -> None:
    """Each label's sums of powers of x - origin, in one pass, into zeroed [label, column] arrays.

    The origin is the first value met, which is near enough to the mean to keep the precision.
    """
    for row in range(len(rows)):
        label, share = labels[row], weights[row]
        if share > 0:
            values, origins = rows[row], origin[label]
            masses, sums, squares = weight[label], first[label], second[label]
            for column in range(len(values)):
                value = values[column]
                is_blank = math.isnan(value)
                start = value if (masses[column] == 0) & (not is_blank) else origins[column]
                gap = 0.0 if is_blank else value - start
                origins[column] = start
                masses[column] += 0.0 if is_blank else share
                sums[column] += share * gap
                squares[column] += share * gap * gap


@kernel
def set_zeros_aside(rows: Floats, weights: Floats, others: Floats, has_others: Bools, counts: Floats) -> None:
    """Copy the rows with their zeros blank, and add each column's weight of zeros, and of other values, to `counts`."""
    for row in range(len(rows)):
        found = False
        for column in range(rows.shape[1]):
            value = rows[row, column]
            is_other = abs(value) > 0
            others[row, column], found = value if is_other else math.nan, found | is_other
            counts[0, column] += weights[row] * (value == 0)
            counts[1, column] += weights[row] * is_other
        has_others[row] = found


@kernel
def find_cells(rows: Floats | Ints, columns: Ints, shape: Ints, cells: Ints) -> None:
    """Each row's flat place in a table with an axis for each of the columns; -1 for a blank, or a code too large."""
    for row in range(len(rows)):
        cell, is_known = 0, True
        for axis in range(len(columns)):
            code = rows[row, columns[axis]]
            is_known &= code < shape[axis]
            cell = cell * shape[axis] + index(code if is_known else 0)
        cells[row] = cell if is_known else -1


@kernel
def pick(masses: Floats, lines: Ints, uniforms: Floats, picks: Ints) -> None:
    """Turn each uniform into a place in its line of `masses`, in proportion to the entries."""
    for row in range(len(picks)):
        line, total, place = masses[lines[row]], 0.0, 0
        for mass in line:
            total += mass
        threshold, total = uniforms[row] * total, 0.0
        for entry in range(len(line) - 1):
            total += line[entry]
            place += total <= threshold
        picks[row] = place


@kernel
def count_passed(thresholds: Floats, values: Floats, counts: Ints) -> None:
    """Add how many thresholds each value reaches. For a few, that is quicker than a search, whose branches mislead."""
    for threshold in thresholds:
        for row in range(len(values)):
            counts[row] += values[row] >= threshold
