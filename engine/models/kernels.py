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
def normalize(scores: Floats, weights: Floats, totals: Floats) -> None:
    """Turn log-scores into shares of each row's weight, and write the log of their sum to `totals`.

    An impossible row gets no shares, and a total of -inf.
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
        totals[row] = shift + math.log(total)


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


@inlined
def _closer(rows: Floats, row: int, column: int, centre: Floats, total: Floats) -> Floats:
    gap = centre - rows[row, column]
    return total - gap * gap  # type: ignore[no-any-return]


@kernel
def nearest_centres(rows: Floats, centres: Floats, scratch: Floats, nearest: Ints, distances: Floats) -> None:
    """Each row's nearest centre and squared distance. Padding centres are infinite; `scratch` has four rows."""
    stride, last = centres.shape[1], len(rows) - 1
    for first in range(0, len(rows), 4):
        # Four rows at once share each load of the centres, and hide the latency of the sums.
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for block in range(0, stride, DOUBLES):
            a = b = c = d = lanes.splat(0.0)
            for column in range(rows.shape[1]):
                centre = lanes.load(centres, column * stride + block)
                a, b = _closer(rows, first, column, centre, a), _closer(rows, second, column, centre, b)
                c, d = _closer(rows, third, column, centre, c), _closer(rows, fourth, column, centre, d)
            lanes.store(scratch, block, a)
            lanes.store(scratch, stride + block, b)
            lanes.store(scratch, 2 * stride + block, c)
            lanes.store(scratch, 3 * stride + block, d)
        for row in range(first, fourth + 1):
            start = (row - first) * stride
            if math.isnan(scratch[row - first, 0]):
                for block in range(0, stride, DOUBLES):
                    a = lanes.splat(0.0)
                    for column in range(rows.shape[1]):
                        if not math.isnan(rows[row, column]):
                            a = _closer(rows, row, column, lanes.load(centres, column * stride + block), a)
                    lanes.store(scratch, start + block, a)
            best = lanes.load(scratch, start)
            for block in range(DOUBLES, stride, DOUBLES):
                best = lanes.maximum(lanes.load(scratch, start + block), best)
            top, winner = lanes.largest(best), 0
            for block in range(stride - DOUBLES, -1, -DOUBLES):
                # The lanes before the first best one are those where no best one has been counted yet.
                is_best = lanes.copysign(0.5, lanes.load(scratch, start + block) - top) + 0.5
                lane = lanes.count_at_most(lanes.running_sum(is_best), 0.5)
                winner = block + lane if lane < DOUBLES else winner
            nearest[row], distances[row] = winner, -top


@kernel
def assign_rows(
    rows: Floats,
    weights: Floats,
    centres: Floats,
    scratch: Floats,
    nearest: Ints,
    distances: Floats,
    sums: Floats,
    blanks: Floats,
    masses: Floats,
) -> None:
    """One pass of Lloyd's algorithm: sum each cluster's rows, weight and blanks' weight while they are in cache."""
    width = rows.shape[1]
    for start in range(0, len(rows), 64):
        end = min(start + 64, len(rows))
        nearest_centres(rows[start:end], centres, scratch, nearest[start:end], distances[start:end])
        for row in range(start, end):
            cluster, weight = nearest[row], weights[row]
            masses[cluster] += weight
            if row + 64 < len(rows):
                for at in range((row + 64) * width, (row + 65) * width, DOUBLES):
                    lanes.prefetch(rows, at)
            done = 0
            while done + DOUBLES <= width:
                values = lanes.load(rows, row * width + done)
                if lanes.count_at_most(values, math.inf) < DOUBLES:
                    break
                at = cluster * sums.shape[1] + done
                lanes.store(sums, at, lanes.load(sums, at) + values * weight)
                done += DOUBLES
            for column in range(done, width):
                if math.isnan(rows[row, column]):
                    blanks[cluster, column] += weight
                else:
                    sums[cluster, column] += weight * rows[row, column]
