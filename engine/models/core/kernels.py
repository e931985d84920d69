"""The inner loops over rows and components.

`scores` and `shares` have a row for each observation, and a column for each component, padded to
whole lanes. Parameters are laid out [column, component] to match. NaN cells are skipped.
"""

import math

from bayesloom.engine import lanes
from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.compiled import index, inlined, kernel
from bayesloom.engine.lanes import DOUBLES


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


@kernel
def add_label_scores(codes: Floats, table: Floats, scores: Floats) -> None:
    """Add the row of `table` that each code picks. Its last row serves for all codes past it."""
    stride = scores.shape[1]
    for row in range(len(codes)):
        if not math.isnan(codes[row]):
            start = min(index(codes[row]), len(table) - 1) * stride
            for block in range(0, stride, DOUBLES):
                at = row * stride + block
                lanes.store(scores, at, lanes.load(scores, at) + lanes.load(table, start + block))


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
def count_labels(codes: Floats, shares: Floats, counts: Floats) -> None:
    """Add each row's shares to the row of `counts` that its code picks."""
    stride = shares.shape[1]
    for row in range(len(codes)):
        if codes[row] < len(counts):
            for block in range(0, stride, DOUBLES):
                at = index(codes[row]) * stride + block
                lanes.store(counts, at, lanes.load(counts, at) + lanes.load(shares, row * stride + block))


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
            values, origins, masses, sums, squares = (
                rows[row],
                origin[label],
                weight[label],
                first[label],
                second[label],
            )
            for column in range(len(values)):
                value = values[column]
                is_blank = math.isnan(value)
                start = value if (masses[column] == 0) & (not is_blank) else origins[column]
                gap = 0.0 if is_blank else value - start
                origins[column] = start
                masses[column] += 0.0 if is_blank else share
                sums[column] += share * gap
                squares[column] += share * gap * gap
