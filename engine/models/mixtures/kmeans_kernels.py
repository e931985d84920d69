"""One pass of Lloyd's algorithm."""

import math
from typing import NamedTuple

from bayesloom.engine import lanes
from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.compiled import index, inlined, kernel
from bayesloom.engine.lanes import DOUBLES
from bayesloom.engine.models.core.pairs import PAIR, add_pair, store_pair

TILE = 32


class Centres(NamedTuple):
    """The nearest centre has the greatest x . slope + intercept. Centres are padded to pairs of lanes."""

    # (n_columns, n_centres), (n_centres,), and the same counting down to one.
    slopes: Floats
    intercepts: Floats
    ranks: Floats
    # The centres themselves, padded to whole lanes of columns; and 1 for each real column, 0 for the padding.
    points: Floats
    mask: Floats


class Totals(NamedTuple):
    """For each cluster: the weighted sum of its rows' offsets from the centre, their weight, and that of blanks."""

    offsets: Floats
    masses: Floats
    blanks: Floats


@inlined
def _score_tile(rows: Floats, start: int, end: int, centres: Centres, scores: Floats) -> None:
    stride, width = scores.shape[1], rows.shape[1]
    for block in range(0, stride, PAIR):
        # Four rows by two vectors keep eight sums in flight, which is what the multipliers can take.
        for first in range(start, end, 4):
            one, two, three, four = (
                rows[first],
                rows[min(first + 1, end - 1)],
                rows[min(first + 2, end - 1)],
                rows[min(first + 3, end - 1)],
            )
            a = b = c = d = lanes.load(centres.intercepts, block), lanes.load(centres.intercepts, block + DOUBLES)
            for column in range(width):
                # Fetching the next tile a little at a time keeps the memory as busy as the multipliers.
                lanes.prefetch(rows, (first + TILE) * width + 4 * column)
                at = column * stride + block
                low, high = lanes.load(centres.slopes, at), lanes.load(centres.slopes, at + DOUBLES)
                a, b = add_pair(a, low, high, one[column]), add_pair(b, low, high, two[column])
                c, d = add_pair(c, low, high, three[column]), add_pair(d, low, high, four[column])
            at = (first - start) * stride + block
            store_pair(scores, at, a)
            store_pair(scores, at + stride, b)
            store_pair(scores, at + 2 * stride, c)
            store_pair(scores, at + 3 * stride, d)


@inlined
def _best(scores: Floats, row: int, ranks: Floats) -> int:
    """The first place of a row's greatest score."""
    stride = scores.shape[1]
    best = lanes.maximum(lanes.load(scores, row * stride), lanes.load(scores, row * stride + DOUBLES))
    for block in range(PAIR, stride, DOUBLES):
        best = lanes.maximum(lanes.load(scores, row * stride + block), best)
    top, rank = lanes.largest(best), lanes.splat(0.0)
    for block in range(0, stride, DOUBLES):
        rank = lanes.maximum(
            lanes.copysign(lanes.load(ranks, block), lanes.load(scores, row * stride + block) - top), rank
        )
    return index(stride - lanes.largest(rank))


@inlined
def _assign_slowly(values: Floats, weight: float, centres: Centres, totals: Totals) -> tuple[int, float]:
    """For a row with blanks, or one that lanes cannot be loaded from."""
    nearest, least = 0, math.inf
    for cluster in range(len(centres.points)):
        distance = 0.0
        for column in range(len(values)):
            gap = values[column] - centres.points[cluster, column]
            distance += 0.0 if math.isnan(gap) else gap * gap
        nearest, least = (cluster, distance) if distance < least else (nearest, least)
    for column in range(len(values)):
        if math.isnan(values[column]):
            totals.blanks[nearest, column] += weight
        else:
            totals.offsets[nearest, column] += weight * (values[column] - centres.points[nearest, column])
    return nearest, least


@kernel
def assign_rows(
    rows: Floats, weights: Floats, centres: Centres, scores: Floats, totals: Totals, nearest: Ints, distances: Floats
) -> None:
    """Find each row's nearest centre and squared distance, and add it to the totals while it is in cache."""
    width, stride = rows.shape[1], centres.points.shape[1]
    for start in range(0, len(rows), TILE):
        end = min(start + TILE, len(rows))
        _score_tile(rows, start, end, centres, scores)
        for row in range(start, end):
            nearest[row] = _best(scores, row - start, centres.ranks)
        for row in range(start, end):
            cluster, weight, distance = nearest[row], weights[row], math.nan
            # The last vector of a row runs into the next ones.
            if 0 <= cluster < len(centres.points) and row * width + stride <= rows.size:
                squares = lanes.splat(0.0)
                for at in range(0, stride, DOUBLES):
                    gap = lanes.load(rows, row * width + at) - lanes.load(centres.points, cluster * stride + at)
                    squares += gap * gap * lanes.load(centres.mask, at)
                distance = lanes.total(squares)
            if distance < math.inf:
                for at in range(0, stride, DOUBLES):
                    own = cluster * stride + at
                    gap = lanes.load(rows, row * width + at) - lanes.load(centres.points, own)
                    lanes.store(totals.offsets, own, lanes.load(totals.offsets, own) + gap * weight)
            else:
                cluster, distance = _assign_slowly(rows[row], weight, centres, totals)
            nearest[row], distances[row] = cluster, distance
            totals.masses[cluster] += weight
