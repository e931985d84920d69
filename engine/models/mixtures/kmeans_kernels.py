"""One pass of Lloyd's algorithm.

Centres are ranked in single precision, which doubles the lanes. Wherever rounding could have changed the winner, the
row is done again in doubles, so the result is that of double precision.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesloom.engine.arrays import Floats, Ints, Singles
from bayesloom.engine.models.core.lane_pairs import add_pair
from bayesloom.engine.numerics import lanes
from bayesloom.engine.numerics.compiled import index, inlined, kernel, single
from bayesloom.engine.numerics.lanes import DOUBLES, HAS_AVX512, SINGLES, round_up

# The rows that lie side by side in lanes, and the centres that are scored together: eight sums in flight.
TILE, GROUP = 2 * SINGLES, 4


class KMeansScratch(NamedTuple):
    """Zeroed arrays to work in. Singles are measured from `origin`, and have centres padded to whole groups."""

    # The nearest centre has the greatest x . slope + intercept.
    slopes: Singles
    intercepts: Singles
    # A tile's cells, end to end and then by column, and its scores by centre.
    flat: Singles
    tile: Singles
    scores: Singles
    # For each row of the tile: its squared length, its best centre, that one's score, and the second best score.
    ranking: Singles
    # Repeated for each row of a tile.
    origin: Floats
    # The centres with their columns padded to whole lanes, and 1 for each column that is not padding.
    points: Floats
    mask: Floats


class ClusterTotals(NamedTuple):
    """For each cluster: the weighted sum of its rows' offsets from the centre, their weight, and that of blanks."""

    offsets: Floats
    masses: Floats
    blanks: Floats


@inlined
def _squared_distance(values: Floats, point: Floats) -> float:
    """Over the values that are not blank."""
    total = 0.0
    for column in range(len(values)):
        gap = values[column] - point[column]
        total += 0.0 if math.isnan(gap) else gap * gap
    return total


@inlined
def _fill_scratch(centres: Floats, scratch: KMeansScratch) -> float:
    """Fill the scratch, and return what its singles are multiplied by: the farthest centre is one from the origin."""
    (count, width), middle, least, most = centres.shape, 0, math.inf, 1e-300
    for centre in range(count):
        for column in range(width):
            scratch.points[centre, column], scratch.mask[column] = centres[centre, column], 1.0
            scratch.origin[column] += centres[centre, column] / count
    # Measuring from one of the centres keeps the products precise, however far the data lies from zero.
    for centre in range(count):
        distance = _squared_distance(centres[centre], scratch.origin)
        middle, least = (centre, distance) if distance < least else (middle, least)
    for line in range(TILE):
        for column in range(width):
            scratch.origin[line * width + column] = centres[middle, column]
    for centre in range(count):
        most = max(most, _squared_distance(centres[centre], scratch.origin))
    scale = 1 / math.sqrt(most)
    for centre in range(count):
        scratch.intercepts[centre] = -0.5 * _squared_distance(centres[centre], scratch.origin) / most
        for column in range(width):
            scratch.slopes[column, centre] = (centres[centre, column] - scratch.origin[column]) * scale
    return scale


@inlined
def _score_group(scratch: KMeansScratch, first: int) -> None:
    width, tile = len(scratch.tile), scratch.tile
    a = b = c = d = lanes.splat(single(0)), lanes.splat(single(0))
    for column in range(width):
        low, high = lanes.load(tile, column * TILE), lanes.load(tile, column * TILE + SINGLES)
        slopes = scratch.slopes[column, first:]
        a, b = add_pair(a, low, high, slopes[0]), add_pair(b, low, high, slopes[1])
        c, d = add_pair(c, low, high, slopes[2]), add_pair(d, low, high, slopes[3])
    sums = a, b, c, d
    for place in range(GROUP):
        intercept, at = scratch.intercepts[first + place], (first + place) * TILE
        lanes.store(scratch.scores, at, sums[place][0] + intercept)
        lanes.store(scratch.scores, at + SINGLES, sums[place][1] + intercept)


@inlined
def _score_group_by_halves(scratch: KMeansScratch, first: int) -> None:
    """The same with four sums in flight, since eight fill every register of a processor without AVX-512."""
    for half in range(0, TILE, SINGLES):
        a = b = c = d = lanes.splat(single(0))
        for column in range(len(scratch.tile)):
            cells, slopes = lanes.load(scratch.tile, column * TILE + half), scratch.slopes[column, first:]
            a, b, c, d = a + cells * slopes[0], b + cells * slopes[1], c + cells * slopes[2], d + cells * slopes[3]
        sums = a, b, c, d
        for place in range(GROUP):
            lanes.store(scratch.scores, (first + place) * TILE + half, sums[place] + scratch.intercepts[first + place])


@inlined
def _score_tile(cells: Floats, start: int, scale: float, scratch: KMeansScratch) -> None:
    width, flat, tile = len(scratch.tile), scratch.flat, scratch.tile
    own = cells[start * width : (start + TILE) * width]
    for at in range(len(own)):
        flat[at] = (own[at] - scratch.origin[at]) * scale
    for column in range(width):
        # Fetching the next tile a little at a time keeps the memory as busy as the processor.
        for line in range(0, TILE, DOUBLES):
            lanes.prefetch(cells, (start + TILE) * width + column * TILE + line)
        for line in range(TILE):
            tile[column, line] = flat[np.uint64(line * width + column)]
    for first in range(0, len(scratch.intercepts), GROUP):
        if HAS_AVX512:
            _score_group(scratch, first)
        else:
            _score_group_by_halves(scratch, first)


@inlined
def _rank_tile(scratch: KMeansScratch) -> None:
    for half in range(0, TILE, SINGLES):
        squares = nearest = lanes.splat(single(0))
        top = second = lanes.splat(single(-math.inf))
        for column in range(len(scratch.tile)):
            cell = lanes.load(scratch.tile, column * TILE + half)
            squares += cell * cell
        for centre in range(len(scratch.points)):
            score = lanes.load(scratch.scores, centre * TILE + half)
            nearest = lanes.maximum(lanes.copysign(lanes.splat(single(centre)), score - top), nearest)
            second = lanes.maximum(0.0 - lanes.maximum(0.0 - score, 0.0 - top), second)
            top = lanes.maximum(score, top)
        lanes.store(scratch.ranking, half, squares)
        lanes.store(scratch.ranking, TILE + half, nearest)
        lanes.store(scratch.ranking, 2 * TILE + half, top)
        lanes.store(scratch.ranking, 3 * TILE + half, second)


@inlined
def _rounding_bound(squares: float, width: int) -> float:
    """How far rounding can move two scores of a row of this squared length; NaN if the singles overflowed."""
    length = math.sqrt(squares)
    # A centre that is nearer to the row than the origin is lies within twice the row's length of the origin.
    reach = min(2 * length, 1.0)
    return (width + 8) * 2.0**-23 * reach * (length + reach) + 1e-18 + (length - length)


@inlined
def _assign_slowly(
    values: Floats, weight: float, scores: Singles, floor: float, scratch: KMeansScratch, totals: ClusterTotals
) -> tuple[int, float]:
    """Among the centres whose score is not below `floor`."""
    nearest, least = 0, math.inf
    for cluster in range(len(scratch.points)):
        distance = math.inf if scores[cluster] < floor else _squared_distance(values, scratch.points[cluster])
        nearest, least = (cluster, distance) if distance < least else (nearest, least)
    for column in range(len(values)):
        if math.isnan(values[column]):
            totals.blanks[nearest, column] += weight
        else:
            totals.offsets[nearest, column] += weight * (values[column] - scratch.points[nearest, column])
    return nearest, least


def scratch_sizes(count: int, width: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """The shapes of the zeroed singles and doubles that `assign_rows` carves its scratch and totals from."""
    padded, stride = round_up(count, GROUP), round_up(width, DOUBLES)
    n_singles, n_doubles = 2 * width + 4 + padded + -(-(width + 1) * padded // TILE), 3 * count + 1 + TILE
    return (n_singles, TILE), (n_doubles + -(-count // stride), stride)


@inlined
def _split_scratch(singles: Singles, doubles: Floats, count: int, width: int) -> tuple[KMeansScratch, ClusterTotals]:
    """Taking these views in Python would outlast a small pass. The totals' offsets and blanks come first."""
    padded = -(-count // GROUP) * GROUP
    ranked = 2 * width + padded
    spare, origin = singles[ranked + 4 :].reshape(-1), doubles[3 * count + 1 :].reshape(-1)
    scratch = KMeansScratch(
        spare[: width * padded].reshape(width, padded),
        spare[width * padded : (width + 1) * padded],
        singles[:width].reshape(-1),
        singles[width : 2 * width],
        singles[2 * width : ranked],
        singles[ranked : ranked + 4],
        origin[: TILE * width],
        doubles[2 * count : 3 * count],
        doubles[3 * count],
    )
    return scratch, ClusterTotals(
        doubles[:count], origin[TILE * width : TILE * width + count], doubles[count : 2 * count]
    )


@kernel
def assign_rows(
    cells: Floats, weights: Floats, centres: Floats, singles: Singles, doubles: Floats, nearest: Ints, distances: Floats
) -> None:
    """Find each row's nearest centre and squared distance, and add it to the totals while it is in cache.

    `cells` holds the rows end to end. With no weights, only the nearest centres and infinite distances are sure.
    `doubles` comes to start with each cluster's summed offsets, and then each one's weight in each column.
    """
    scratch, totals = _split_scratch(singles, doubles, len(centres), centres.shape[1])
    width, stride, scale = centres.shape[1], len(scratch.mask), _fill_scratch(centres, scratch)
    squares, best, top, second = scratch.ranking[0], scratch.ranking[1], scratch.ranking[2], scratch.ranking[3]
    for start in range(0, len(nearest), TILE):
        _score_tile(cells, start, scale, scratch)
        _rank_tile(scratch)
        for line in range(TILE):
            top[line] -= _rounding_bound(squares[line], width)
        for line in range(min(TILE, len(nearest) - start)):
            row = start + line
            cluster, weight, at = index(best[line]), weights[row] if len(weights) else 0.0, row * width
            is_clear = second[line] < top[line]
            if is_clear and not len(weights):
                distance = 0.0
            # A row's last lanes run into the next rows, of which the last has none.
            elif is_clear and at + stride <= len(cells):
                total = lanes.splat(0.0)
                for block in range(0, stride, DOUBLES):
                    own = cluster * stride + block
                    gap = lanes.load(cells, at + block) - lanes.load(scratch.points, own)
                    total += lanes.maximum(gap * gap * lanes.load(scratch.mask, block), 0.0)
                    lanes.store(totals.offsets, own, lanes.load(totals.offsets, own) + gap * weight)
                distance = lanes.total(total)
            else:
                cluster, distance = _assign_slowly(
                    cells[at : at + width], weight, scratch.scores[:, line], top[line], scratch, totals
                )
            nearest[row], distances[row] = cluster, distance
            if weight:
                totals.masses[cluster] += weight
    for cluster in range(len(centres)):
        for column in range(width):
            totals.blanks[cluster, column] = totals.masses[cluster] - totals.blanks[cluster, column]


@kernel
def move_centres(centres: Floats, sums: Floats, masses: Floats, cost: float) -> tuple[int, float]:
    """Move each centre to its rows' mean. Return the first that has none, or -1, and a cell's variance about its own.

    `cost` is the sum of squared distances from the centres as they were.
    """
    total, empty, spread, size = 0.0, -1, 0.0, 0.0
    for cluster in range(len(centres)):
        for mass in masses[cluster]:
            total += mass
    for cluster in range(len(centres) - 1, -1, -1):
        centre, is_seen = centres[cluster], False
        for column in range(len(centre)):
            mass = masses[cluster, column]
            if mass > 1e-13 * total / masses.size:
                mean = sums[cluster, column] / mass
                cost -= mass * (mean - centre[column]) ** 2
                centre[column], is_seen = mean, True
            spread += (centre[column] - centres[-1, column]) ** 2
            size += centre[column] ** 2
        empty = empty if is_seen else cluster
    # Rows that all lie on their centres still need a density.
    scale = spread if spread > 0 else size if size > 0 else 1.0
    return empty, max(cost / total if total > 0 else 0.0, 1e-12 * scale / centres.size)
