"""The inner loops of the full-covariance Gaussian. Its vectors and matrices are padded to pairs of lanes."""

import math

from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.models.core.lane_pairs import PAIR, add_pair, load_pair, store_pair
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import inlined, kernel
from bayesloom.engine.numerics.lanes import DOUBLES

TILE = 64


@inlined
def _add_squares(total: Floats, pair: tuple[Floats, Floats]) -> Floats:
    return total + pair[0] * pair[0] + pair[1] * pair[1]


@kernel
def add_scores(rows: Floats, panels: Floats, origin: Floats, log_peak: float, scores: Floats, component: int) -> None:
    """Add log_peak - |x W + origin|**2 / 2, where W is upper triangular and `panels` holds it 16 columns at a time."""
    width, last = rows.shape[1], len(rows) - 1
    for first in range(0, len(rows), 4):
        # Four rows by two vectors keep eight sums in flight, which is what the multipliers can take.
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        sum_a = sum_b = sum_c = sum_d = lanes.splat(0.0)
        for panel in range(len(panels)):
            a = b = c = d = load_pair(origin, panel * PAIR)
            for column in range(min((panel + 1) * PAIR, width)):
                low, high = load_pair(panels, (panel * width + column) * PAIR)
                a, b = add_pair(a, low, high, rows[first, column]), add_pair(b, low, high, rows[second, column])
                c, d = add_pair(c, low, high, rows[third, column]), add_pair(d, low, high, rows[fourth, column])
            sum_a, sum_b = _add_squares(sum_a, a), _add_squares(sum_b, b)
            sum_c, sum_d = _add_squares(sum_c, c), _add_squares(sum_d, d)
        squares = lanes.total(sum_a), lanes.total(sum_b), lanes.total(sum_c), lanes.total(sum_d)
        for row in range(first, fourth + 1):
            scores[row, component] += log_peak - 0.5 * squares[row - first]


@kernel
def add_narrow_scores(rows: Floats, whiteners: Floats, origins: Floats, log_peaks: Floats, scores: Floats) -> None:
    """The same for all components at once, side by side in lanes, which is quicker for a few columns."""
    width, stride, last = rows.shape[1], scores.shape[1], len(rows) - 1
    for first in range(0, len(rows), 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for block in range(0, stride, DOUBLES):
            sum_a = sum_b = sum_c = sum_d = lanes.splat(0.0)
            for axis in range(width):
                a = b = c = d = lanes.load(origins, axis * stride + block)
                for column in range(axis + 1):
                    slopes = lanes.load(whiteners, (column * width + axis) * stride + block)
                    a, b = a + slopes * rows[first, column], b + slopes * rows[second, column]
                    c, d = c + slopes * rows[third, column], d + slopes * rows[fourth, column]
                sum_a, sum_b, sum_c, sum_d = sum_a + a * a, sum_b + b * b, sum_c + c * c, sum_d + d * d
            squares = sum_a, sum_b, sum_c, sum_d
            for row in range(first, fourth + 1):
                score = lanes.load(log_peaks, block) - 0.5 * squares[row - first]
                lanes.store(scores, row * stride + block, lanes.load(scores, row * stride + block) + score)


@kernel
def colour_noise(rows: Floats, chosen: Ints, tables: Floats, line: Floats) -> None:
    """Turn standard normal rows, in place, into draws from the chosen components. `line` is room for one.

    A component's table is an upper triangular matrix to multiply by, and then a mean to add.
    """
    width, stride = rows.shape[1], len(line)
    for row in range(len(rows)):
        noise, table = rows[row], tables[chosen[row]]
        for block in range(0, stride, DOUBLES):
            total = lanes.load(table, width * stride + block)
            for column in range(min(block + DOUBLES, width)):
                total += lanes.load(table, column * stride + block) * noise[column]
            lanes.store(line, block, total)
        for column in range(width):
            noise[column] = line[column]


@kernel
def moments(rows: Floats, shares: Floats, component: int, tile: Floats, mean: Floats, scatter: Floats) -> float:
    """Fill a zeroed mean and the lower triangle of a zeroed scatter, and return the total weight.

    `rows` is padded like them. Rows whose share is lost in rounding are skipped: in many dimensions, most are.
    """
    stride, weight = rows.shape[1], 0.0
    for row in range(len(rows)):
        weight += shares[row, component]
    if not weight > 0:
        return 0.0
    least = weight * 1e-22
    for block in range(0, stride, PAIR):
        sums = lanes.splat(0.0), lanes.splat(0.0)
        for row in range(len(rows)):
            if shares[row, component] > least:
                low, high = load_pair(rows, row * stride + block)
                sums = add_pair(sums, low, high, shares[row, component])
        store_pair(mean, block, (sums[0] / weight, sums[1] / weight))
    count = 0
    for row in range(len(rows)):
        if shares[row, component] > least:
            root = math.sqrt(shares[row, component])
            for block in range(0, stride, DOUBLES):
                gap = lanes.load(rows, row * stride + block) - lanes.load(mean, block)
                lanes.store(tile, count * stride + block, gap * root)
            count += 1
        if count == TILE or row == len(rows) - 1:
            _add_products(tile, count, scatter)
            count = 0
    return weight


@inlined
def _add_products(tile: Floats, count: int, scatter: Floats) -> None:
    stride = tile.shape[1]
    for block in range(0, stride, PAIR):
        for top in range(block, len(scatter), 4):
            at = top * stride + block
            a, b = load_pair(scatter, at), load_pair(scatter, at + stride)
            c, d = load_pair(scatter, at + 2 * stride), load_pair(scatter, at + 3 * stride)
            for row in range(count):
                low, high = load_pair(tile, row * stride + block)
                a, b = add_pair(a, low, high, tile[row, top]), add_pair(b, low, high, tile[row, top + 1])
                c, d = add_pair(c, low, high, tile[row, top + 2]), add_pair(d, low, high, tile[row, top + 3])
            store_pair(scatter, at, a)
            store_pair(scatter, at + stride, b)
            store_pair(scatter, at + 2 * stride, c)
            store_pair(scatter, at + 3 * stride, d)


@kernel
def narrow_moments(rows: Floats, shares: Floats, gaps: Floats, weight: Floats, mean: Floats, scatter: Floats) -> None:
    """The moments of all components at once, side by side in lanes, which is quicker for a few columns.

    The zeroed outputs end in an axis of components; `scatter` gets lower triangles.
    """
    width, stride = rows.shape[1], shares.shape[1]
    for block in range(0, stride, DOUBLES):
        total = lanes.splat(0.0)
        for row in range(len(rows)):
            share = lanes.load(shares, row * stride + block)
            total += share
            for i in range(width):
                lanes.store(mean, i * stride + block, lanes.load(mean, i * stride + block) + share * rows[row, i])
        lanes.store(weight, block, total)
        for i in range(width):
            lanes.store(mean, i * stride + block, lanes.load(mean, i * stride + block) / lanes.maximum(total, 5e-324))
        # Two rows at a time halve the traffic to the sums.
        for row in range(0, len(rows), 2):
            other = min(row + 1, len(rows) - 1)
            share = lanes.load(shares, row * stride + block)
            other_share = lanes.load(shares, other * stride + block) * (1.0 if other > row else 0.0)
            for i in range(width):
                centre = lanes.load(mean, i * stride + block)
                pair = centre - rows[row, i], centre - rows[other, i]
                store_pair(gaps, i * PAIR, pair)
                first, second = pair[0] * share, pair[1] * other_share
                for j in range(i + 1):
                    at, (low, high) = (i * width + j) * stride + block, load_pair(gaps, j * PAIR)
                    lanes.store(scatter, at, lanes.load(scatter, at) + first * low + second * high)


@inlined
def _invert_root(precision: Floats, blanks: Ints, block: Floats, vector: Floats) -> float:
    """Set `block` to the inverse Cholesky factor of the blanks' precision, and return their log volume."""
    log_volume = 0.0
    for i in range(len(blanks)):
        pivot = precision[blanks[i], blanks[i]]
        for j in range(i):
            vector[j] = 0.0
            for k in range(j + 1):
                vector[j] += block[j, k] * precision[blanks[i], blanks[k]]
            pivot -= vector[j] * vector[j]
        block[i, i] = 1 / math.sqrt(max(pivot, 1e-15 * precision[blanks[i], blanks[i]]))
        log_volume += math.log(block[i, i] * math.sqrt(2 * math.pi))
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total += vector[k] * block[k, j]
            block[i, j] = -total * block[i, i]
    return log_volume


@kernel
def complete_rows(
    rows: Floats,
    order: Ints,
    bounds: Ints,
    mean: Floats,
    precision: Floats,
    weights: Floats,
    noise: Floats,
    scratch: tuple[Ints, Floats, Floats, Floats],
    log_volumes: Floats,
    variances: Floats,
    covariance: Floats,
) -> None:
    """Replace blanks, in place, by their conditional mean, or by a draw if there is `noise`.

    `order` lists the rows, with those between two `bounds` having the same blanks. Writes what integrating
    over a row's blanks adds to its log-density and, if there is room, their conditional variances. Their
    conditional covariance, times the row's weight, is added to `covariance`. `precision` is padded to whole lanes.
    """
    (blanks, block, vector, gaps), width, stride = scratch, len(mean), precision.shape[1]
    for group in range(len(bounds) - 1):
        members, count, weight = order[bounds[group] : bounds[group + 1]], 0, 0.0
        for column in range(width):
            if math.isnan(rows[members[0], column]):
                blanks[count], count = column, count + 1
        log_volume = _invert_root(precision, blanks[:count], block, vector)
        for row in members:
            log_volumes[row], weight = log_volume, weight + weights[row]
            for i in range(count):
                rows[row, blanks[i]] = mean[blanks[i]]
            for column in range(width if count else 0):
                gaps[column] = mean[column] - rows[row, column]
            for i in range(count):
                pull = lanes.splat(0.0)
                for at in range(0, stride, DOUBLES):
                    pull += lanes.load(precision, blanks[i] * stride + at) * lanes.load(gaps, at)
                vector[i] = lanes.total(pull)
            for i in range(count):
                step = noise[row, i] if len(noise) else 0.0
                for j in range(i + 1):
                    step += block[i, j] * vector[j]
                for j in range(i + 1):
                    rows[row, blanks[j]] += block[i, j] * step
                for j in range(i + 1 if len(variances) else 0):
                    variances[row, blanks[j]] += block[i, j] * block[i, j]
        for i in range(count if weight > 0 else 0):
            for j in range(i + 1):
                for k in range(i + 1):
                    covariance[blanks[j], blanks[k]] += weight * block[i, j] * block[i, k]
