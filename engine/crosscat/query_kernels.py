"""The inner loops of queries, over mixtures whose components lie side by side in whole lanes."""

import math
from typing import NamedTuple

import numpy as np

from bayesloom.engine import lanes
from bayesloom.engine.arrays import Floats, Ints
from bayesloom.engine.compiled import inlined, kernel
from bayesloom.engine.lanes import DOUBLES

# A logarithm of zero that can still be added and subtracted.
NEVER = -1e250


class Terms(NamedTuple):
    """The factors of some views' mixtures: one for each view and each variable of it that a query mentions."""

    # For each view: its model, where its components start in `log_weights`, and its first term.
    owners: Ints
    weight_starts: Ints
    firsts: Ints
    # Where each view's components start in a row of the posterior. One more entry ends the last, as in `firsts`.
    bounds: Ints
    log_weights: Floats
    # For each term: its row of `codes` and `points`, and its place in `tables`.
    slots: Ints
    offsets: Ints
    strides: Ints
    # Each variable's table is rows of one stride: mean, -1 / (2 variance), and then log-factors.
    tables: Floats


class Rows(NamedTuple):
    # (n_slots, n_rows): a row of the slot's table, or 0 for a blank; and a point for its Gaussian, or NaN.
    codes: Ints
    points: Floats
    # Added to each row's components; or empty.
    adjustments: Floats


@inlined
def _score_tile(terms: Terms, view: int, rows: Rows, first: int, n_rows: int, scores: Floats) -> None:
    """Fill `scores` with the log-joint of each of a run of rows and each of a view's components."""
    width, stride = terms.bounds[view + 1] - terms.bounds[view], scores.shape[1]
    for block in range(0, width, DOUBLES):
        prior = lanes.load(terms.log_weights, terms.weight_starts[view] + block)
        for row in range(n_rows):
            lanes.store(scores, row * stride + block, prior)
        for row in range(n_rows if len(rows.adjustments) else 0):
            adjustment = (first + row) * rows.adjustments.shape[1] + terms.bounds[view] + block
            lanes.store(scores, row * stride + block, prior + lanes.load(rows.adjustments, adjustment))
        for term in range(terms.firsts[view], terms.firsts[view + 1]):
            slot, table, step = terms.slots[term], terms.offsets[term] + block, terms.strides[term]
            mean, curvature = lanes.load(terms.tables, table), lanes.load(terms.tables, table + step)
            for row in range(n_rows):
                code, point = rows.codes[slot, np.uintp(first + row)], rows.points[slot, np.uintp(first + row)]
                if code:
                    score = lanes.load(scores, row * stride + block) + lanes.load(terms.tables, table + code * step)
                    if not math.isnan(point):
                        score += (mean - point) * (mean - point) * curvature
                    lanes.store(scores, row * stride + block, score)


@kernel
def weigh_rows(terms: Terms, rows: Rows, scores: Floats, products: Floats, totals: Floats, posterior: Floats) -> None:
    """Add each view's log-density of each row to `totals[row, owner]`, and unless `posterior` is empty, fill it.

    `scores` and `products` are scratch for a tile of rows: enough for the processor to overlap
    their work, and few enough to stay in its first cache.
    """
    for first in range(0, len(totals), len(scores)):
        n_rows, n_factors = min(len(scores), len(totals) - first), 0
        for view in range(len(terms.owners)):
            _score_tile(terms, view, rows, first, n_rows, scores)
            owner, width = terms.owners[view], terms.bounds[view + 1] - terms.bounds[view]
            for row in range(n_rows):
                start, best, shares = row * scores.shape[1], lanes.splat(-math.inf), lanes.splat(0.0)
                for block in range(start, start + width, DOUBLES):
                    best = lanes.maximum(best, lanes.load(scores, block))
                log_scale = lanes.largest(best)
                for block in range(start, start + width, DOUBLES):
                    share = lanes.exp(lanes.load(scores, block) - log_scale)
                    lanes.store(scores, block, share)
                    shares += share
                total = lanes.total(shares)
                totals[first + row, owner] += log_scale
                products[row] = total * products[row] if n_factors else total
                for block in range(0, width if len(posterior) else 0, DOUBLES):
                    share = lanes.load(scores, start + block) * (1 / total)
                    lanes.store(posterior, (first + row) * posterior.shape[1] + terms.bounds[view] + block, share)
            # One logarithm serves several of an owner's views.
            n_factors += 1
            if n_factors == 32 or view + 1 == len(terms.owners) or terms.owners[view + 1] != owner:
                n_factors = 0
                for row in range(0, n_rows, DOUBLES):
                    lanes.store(products, row, lanes.log(lanes.load(products, row)))
                for row in range(n_rows):
                    totals[first + row, owner] += products[row]


@kernel
def draw_from_segments(cumulative: Floats, starts: Ints, widths: Ints, uniforms: Floats, drawn: Ints) -> None:
    """Draw a position within each segment of a flat array, each of which holds its own running sums."""
    for draw in range(len(drawn)):
        start, width = starts[draw], widths[draw]
        threshold, low = uniforms[draw] * cumulative[start + width - 1], start
        while width > 1:
            half = width >> 1
            low += half * (cumulative[low + half - 1] <= threshold)
            width -= half
        drawn[draw] = low - start


@inlined
def _cdf_and_density(weights: Floats, row: int, means: Floats, precisions: Floats, point: float) -> tuple[float, float]:
    """By Abramowitz and Stegun 26.2.17, which is within 7.5e-8 of the normal cdf."""
    cdf, density = lanes.splat(0.0), lanes.splat(0.0)
    width, own = weights.shape[1], row % len(means) * weights.shape[1]
    for block in range(0, width, DOUBLES):
        weight, precision = lanes.load(weights, row * width + block), lanes.load(precisions, own + block)
        z = (point - lanes.load(means, own + block)) * precision
        height = lanes.exp(-0.5 * z * z) * (1 / math.sqrt(2 * math.pi))
        t = 1.0 / (1.0 + 0.2316419 * lanes.copysign(z, 1.0))
        tail = (
            height * t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
        )
        cdf += weight * (0.5 + lanes.copysign(0.5 - tail, z))
        density += weight * height * precision
    return lanes.total(cdf), lanes.total(density)


@kernel
def mixture_cdf(weights: Floats, means: Floats, precisions: Floats, points: Floats, masses: Floats) -> None:
    """Each row's Gaussian mixture's mass below its point.

    A precision is 1 / standard deviation. Means and precisions have one row for all, or one for each.
    """
    for row in range(len(weights)):
        masses[row] = _cdf_and_density(weights, row, means, precisions, points[row])[0]


@kernel
def mixture_quantile(
    weights: Floats, means: Floats, precisions: Floats, masses: Floats, reach: float, points: Floats
) -> None:
    """Invert `mixture_cdf` between -reach and reach: Newton's method, bisecting where it would overshoot."""
    for row in range(len(weights)):
        centre, total = lanes.splat(0.0), lanes.splat(1e-300)
        for block in range(0, weights.shape[1], DOUBLES):
            weight = lanes.load(weights, row * weights.shape[1] + block)
            centre += weight * lanes.load(means, row % len(means) * weights.shape[1] + block)
            total += weight
        low, high, point = -reach, reach, lanes.total(centre) / lanes.total(total)
        for _ in range(100):
            mass, density = _cdf_and_density(weights, row, means, precisions, point)
            if abs(mass - masses[row]) < 1e-7 or high - low < 1e-9:
                break
            low, high = (point, high) if mass < masses[row] else (low, point)
            point += (masses[row] - mass) / density
            if not low < point < high:
                point = 0.5 * (low + high)
        points[row] = point
